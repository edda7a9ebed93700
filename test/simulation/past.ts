// Every state that the documents have been in, as the oracle reads them. The rules are judged against this.
import { MAX_SKEW } from './instance.ts';
import { wishesOf, type Wishes } from './oracle.ts';

/** From the last look at the documents to the write that it allows, without a stall. */
export const LAST_LOOK = 2500;
/** From the first read of a run to its last write, without a stall. */
export const ONE_RUN = 40_000;
export const SKEW = 2 * MAX_SKEW;

export type State = Wishes & { from: number; entries: string[] };

const isRefused = (status) => status?.conditions?.[0]?.reason === 'AlreadyDeclared';

export function watchPast({ clock, stores, stalls, wellFormed }) {
  const states: State[] = [];
  function remember() {
    const documents = stores.services.all();
    const entries = documents.flatMap(({ kind, spec, status }) =>
      kind === 'KeycloakUser' && !isRefused(status) ? `${spec.realm}/${spec.username}` : [],
    );
    states.push({ ...wishesOf(documents), entries, from: clock.now() });
  }
  remember();
  const said = (each) =>
    each &&
    JSON.stringify([
      each.spec,
      each.metadata.deletionTimestamp,
      each.metadata.labels,
      isRefused(each.status),
    ]);
  stores.services.listeners.push((before, after) => {
    if (wellFormed && said(before) !== said(after)) remember();
  });

  /** `ms` ago, or before a stall that has ended since. */
  function ago(ms) {
    let from = clock.now() - ms;
    for (const stall of stalls.toSorted((a, b) => b.to - a.to))
      if (stall.to >= from && stall.to <= clock.now()) from = Math.min(from, stall.from - ms);
    return from;
  }
  const wishesIn = (some = states) => some.flatMap(({ wishes }) => wishes);
  const versions = (id, some = states) => wishesIn(some).filter((wish) => wish.id === id);
  return {
    states,
    now: () => states.at(-1)!,
    ago,
    isLate: (ms) => ago(ms) < clock.now() - ms,
    /** Every state that they have been in since then. */
    since: (time) =>
      states.slice(
        Math.max(
          0,
          states.findLastIndex(({ from }) => from < time),
        ),
      ),
    wishesIn,
    versions,
    /** The ids of the documents that have ever named this user. */
    claimants: (name) => [...new Set(wishesIn().flatMap((wish) => (wish.name === name ? wish.id : [])))],
    retains: (id) => versions(id).some(({ fields }) => fields.deletionPolicy === 'retain'),
    hasMoved: (id) => new Set(versions(id).map(({ environment }) => environment)).size > 1,
  };
}

export type Past = ReturnType<typeof watchPast>;

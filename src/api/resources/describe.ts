// All that is known of one resource, for `idsync describe` and for its page.
import { Cron } from 'croner';
import { span } from '../../contract/age.ts';
import type { Detail } from '../../contract/replies.ts';
import type { Observation, Trouble } from '../../kind/kind.ts';
import { timestamp } from '../../reconcile/time.ts';
import type { Document } from '../../runtime/store.ts';
import type { ApiKind, Backend } from '../backend.ts';
import { withKinds, type Found } from './related.ts';

export type Observed = Observation & Found;

/** A resource that is only waiting is in trouble once that has lasted for `HEALTH_MAX_WAIT`. */
export async function observe(
  backend: Backend,
  kind: ApiKind,
  documents: readonly Document[],
): Promise<Observed[]> {
  const now = backend.runtime.clock.now();
  function lasting(trouble: Trouble | undefined): Trouble | undefined {
    if (trouble?.waitingSince === undefined) return trouble;
    const waited = now - trouble.waitingSince;
    return waited > backend.settings.healthMaxWait
      ? { ...trouble, message: `for ${span(waited)}: ${trouble.message}` }
      : undefined;
  }
  return (await kind.observe(backend, documents)).map((each) => ({
    ...each,
    kind,
    trouble: lasting(each.trouble),
  }));
}

export async function describe(backend: Backend, { kind, document }: Found): Promise<Detail> {
  const [[observed], facts] = await Promise.all([
    observe(backend, kind, [document]),
    kind.facts(backend, document),
  ]);
  if (observed === undefined) throw new Error(`the kind ${kind.kind} said nothing of ${document.id}`);
  const { detail, trouble } = observed;
  if (trouble === undefined) return { ...detail, facts };
  const { fix, dueAt } = (await originOf(backend, observed)) ?? trouble;
  return { ...detail, facts, problem: { message: trouble.message, fix, retryAt: tickFor(backend, dueAt) } };
}

/** A failed action is not what is tried again: its entry is. Of several such sources, this is the first that is due. */
async function originOf(
  backend: Backend,
  { kind, document, trouble }: Observed,
  depth = 3,
): Promise<Trouble | undefined> {
  if (!trouble?.isEcho || depth === 0) return trouble;
  const sources = withKinds(backend, await kind.sources(backend.runtime.stores, document));
  const observed: Observed[] = [];
  for (const each of new Set(sources.map((source) => source.kind))) {
    const documents = sources.flatMap((source) => (source.kind === each ? source.document : []));
    observed.push(...(await observe(backend, each, documents)).filter((source) => source.trouble));
  }
  const dueAt = (source: Observed): number => source.trouble?.dueAt ?? Number.MAX_VALUE;
  const [first] = observed.sort((a, b) => dueAt(a) - dueAt(b));
  return first ? originOf(backend, first, depth - 1) : trouble;
}

/** A key that is due runs at the timer's next tick. */
export function tickFor({ settings }: Backend, dueAt: number | undefined): string | undefined {
  const due = new Date((dueAt ?? NaN) - 1);
  const tick = Number.isNaN(due.getTime())
    ? null
    : new Cron(settings.schedule, { utcOffset: 0 }).nextRun(due);
  return tick ? timestamp(tick.getTime()) : undefined;
}

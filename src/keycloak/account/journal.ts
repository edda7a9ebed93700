// What one run has to tell the history of one account. Until it is told, it rides along in the account's record, which
// is written before and after the steps anyway. So no crash loses it, and the history costs one write.
import * as z from 'zod';
import type { Happening, Origin } from '../../contract/history.ts';
import { at, sameJson, union } from '../../reconcile/json.ts';
import { nameInId } from '../../reconcile/names.ts';
import { digest } from '../../runtime/digest.ts';
import { filingSchema, newNonce, timeNow, type Filing } from '../../runtime/history.ts';
import type { Runtime } from '../../runtime/pass.ts';
import type { Document } from '../../runtime/store.ts';
import { ACTION, USER } from '../kinds.ts';
import { userDigest } from '../names.ts';
import { describeWrite, isToServer, type Step } from './plan/steps.ts';
import type { UserRecord } from './record.ts';

/** `isHeld`: it has nothing but unanswered steps, which will be tried again. An outage must not fill the history. */
const unfiledSchema = filingSchema.extend({ isHeld: z.boolean().optional() });
type Unfiled = z.infer<typeof unfiledSchema>;

interface Item {
  readonly lines: readonly string[];
  readonly origin: Origin;
  state: 'planned' | 'sent' | 'done' | 'refused';
}

/** What the history finds an account's happenings by: the document that has it, or had it last. */
export function subjectOf(
  namespace: string,
  record: UserRecord,
): Pick<Filing, 'entry' | 'action' | 'slice' | 'environment'> & {
  about: Pick<Happening, 'namespace' | 'document' | 'account'>;
} {
  const { keycloak, realm, username, environment, life } = record;
  const { entry, action, slice } = record.owner ?? record.formerOwner ?? {};
  const own = entry === undefined ? undefined : { kind: USER.kind, name: nameInId(entry) };
  const document = action === undefined ? own : { kind: ACTION.kind, name: action };
  const about = { namespace, document, account: { keycloak, realm, username, id: life.id } };
  return { entry, action, slice, environment, about };
}

export class Journal {
  readonly #runtime: Runtime;
  readonly #namespace: string;
  readonly #items = new Map<Step, Item>();
  #earlier: Unfiled[];
  #stamp: { nonce: string; time: string } | undefined;

  /** `stored` is the account's record. */
  constructor(runtime: Runtime, namespace: string, stored: Document | undefined) {
    this.#runtime = runtime;
    this.#namespace = namespace;
    this.#earlier = z.array(unfiledSchema).safeParse(at(stored, 'untold') ?? []).data ?? [];
  }

  plan(step: Step, origin: Origin): void {
    const { note, write } = step;
    const lines = [
      ...(note ? [note.message, ...(note.history ?? [])] : []),
      ...(write && isToServer(write) ? describeWrite(write) : []),
    ];
    if (lines.length > 0) this.#items.set(step, { lines, origin, state: 'planned' });
  }

  mark(step: Step, state: Item['state']): void {
    const item = this.#items.get(step);
    if (item) item.state = state;
  }

  /** What the history must get if this run is never heard of again. */
  pending(record: UserRecord): Unfiled[] {
    return this.#untold(record, [...this.#items.values()]);
  }

  /** Gives up what has been tried, to be told. Unless `all`, it keeps what is to be held. */
  take(record: UserRecord, { all }: { all: boolean }): Unfiled[] {
    const tried = [...this.#items].filter(([, { state }]) => state !== 'planned');
    const untold = this.#untold(
      record,
      tried.map(([, item]) => item),
    );
    const isHeld = ({ nonce, happening }: Unfiled): boolean =>
      !all && happening.what.length === 0 && !this.#earlier.some((each) => each.nonce === nonce);
    const [held, told] = [untold.filter(isHeld), untold.filter((each) => !isHeld(each))];
    for (const [step] of tried) this.#items.delete(step);
    this.#earlier = held.map((each) => ({ ...each, isHeld: true }));
    this.#stamp = undefined;
    return told;
  }

  /** The steps that were planned and not reached are planned again from new facts. */
  forgetPlans(): void {
    for (const [step, { state }] of this.#items) if (state === 'planned') this.#items.delete(step);
  }

  #untold(record: UserRecord, items: readonly Item[]): Unfiled[] {
    const live = items.filter(({ state }) => state !== 'refused');
    const merged = new Set<Unfiled>();
    const present = union(live.map(({ origin }) => origin)).map((origin): Unfiled => {
      const { nonce, time } = (this.#stamp ??= {
        nonce: newNonce(this.#runtime, userDigest(record)),
        time: timeNow(this.#runtime),
      });
      const linesOf = (isDone: boolean): string[] =>
        live.flatMap((item) =>
          sameJson(item.origin, origin) && (item.state === 'done') === isDone ? item.lines : [],
        );
      const tries = this.#earlier.filter(
        ({ isHeld, happening }) =>
          isHeld &&
          sameJson(happening, {
            ...happening,
            key: undefined,
            principal: undefined,
            reason: undefined,
            ...origin,
          }),
      );
      for (const each of tries) merged.add(each);
      const what = linesOf(true);
      const tried = tries
        .flatMap(({ happening }) => happening.perhaps ?? [])
        .filter((line) => !what.includes(line));
      const perhaps = union(tried, linesOf(false));
      const { about, ...foundBy } = subjectOf(this.#namespace, record);
      return {
        nonce: `${nonce}-${digest(origin).slice(0, 8)}`,
        ...foundBy,
        happening: {
          time,
          type: 'change',
          ...about,
          ...origin,
          what,
          perhaps: perhaps.length > 0 ? perhaps : undefined,
        },
      };
    });
    return [...this.#earlier.filter((each) => !merged.has(each)), ...present];
  }
}

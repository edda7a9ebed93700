import { setCondition, type Condition } from './conditions.ts';
import type { FailedCall } from './failed-call.ts';
import { at, listAt, objectAt, textAt, type JsonObject } from './json.ts';
import { generationOf } from './resource.ts';
import { truncate } from './text.ts';
import { timestamp } from './time.ts';

export type Phase = 'in-progress' | 'complete' | 'failed' | 'blocked';

/** What a run found. The whole status is derived from it. */
export interface Verdict {
  readonly phase: Phase;
  readonly reason: string;
  readonly message: string;
  /** The call that it is about. The schedule record keeps it, and the status does not. */
  readonly failedCall?: FailedCall;
  /** Status fields of the kind's own. An undefined value removes one. */
  readonly fields?: JsonObject;
  /** Conditions of the kind's own, each of which replaces the one of its type. */
  readonly conditions?: readonly Pick<Condition, 'type' | 'status' | 'reason' | 'message'>[];
  /** When to run again: in milliseconds, or after a backoff. By default, when the phase suggests. */
  readonly after?: number | 'backoff';
}

export interface ResourceEvent {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

/** The reason while a run is failing on something that should pass. `Ready` is then False. */
export const RETRYING = 'Retrying';

export function blocked(message: string): Verdict {
  return { phase: 'blocked', reason: 'Blocked', message };
}

const MAX_EVENTS = 10;
const MAX_MESSAGE = 1024;

const CONDITIONS: Record<
  Phase,
  { ready: Condition['status']; processing: Condition['status']; why: string }
> = {
  'in-progress': { ready: 'Unknown', processing: 'True', why: 'Working' },
  complete: { ready: 'True', processing: 'False', why: 'Done' },
  failed: { ready: 'False', processing: 'False', why: 'Done' },
  blocked: { ready: 'False', processing: 'False', why: 'Blocked' },
};

/** The status that a verdict implies. Giving the same verdict again changes nothing. */
export function deriveStatus(
  document: JsonObject,
  verdict: Verdict,
  specHash: string,
  now: number,
): JsonObject {
  const previous = objectAt(document, 'status');
  const { phase, reason } = verdict;
  const message = truncate(verdict.message, MAX_MESSAGE);
  const observedGeneration = generationOf(document);
  const { ready, processing, why } = CONDITIONS[phase];
  const conditions = [
    {
      type: 'Ready',
      status: reason === RETRYING && ready === 'Unknown' ? 'False' : ready,
      reason,
      message,
    } as const,
    { type: 'Processing', status: processing, reason: why, message },
    ...(verdict.conditions ?? []).map((own) => ({ ...own, message: truncate(own.message, MAX_MESSAGE) })),
  ].reduce(
    (all, next) => setCondition(all, { ...next, observedGeneration }, now),
    standing(previous, verdict),
  );
  const status = { ...previous, ...verdict.fields, phase, message, specHash, observedGeneration, conditions };
  const wentWrong = ready === 'False' || reason === RETRYING;
  return wentWrong && message !== previous.message
    ? withEvents(status, [{ type: 'Warning', reason, message }], now)
    : status;
}

/** Whether a condition follows from the phase, and so is not a handler's to set. */
export function isDerived(condition: unknown): boolean {
  return ['Ready', 'Processing'].includes(textAt(condition, 'type') ?? '');
}

/** The conditions that a verdict adds to. A list among its `fields` replaces all but the derived ones. */
function standing(previous: JsonObject, { fields }: Verdict): readonly unknown[] {
  const stored = listAt(previous, 'conditions');
  if (!Array.isArray(fields?.conditions)) return stored;
  return [...listAt(fields, 'conditions').filter((each) => !isDerived(each)), ...stored.filter(isDerived)];
}

/** Without the events and the messages that runs have put there. The next run tells how things stand. */
export function withoutMessages(status: JsonObject): JsonObject {
  const { events: _, message: __, ...rest } = status;
  return { ...rest, conditions: listAt(status, 'conditions').filter((each) => !isDerived(each)) };
}

export function withEvents(status: JsonObject, events: readonly ResourceEvent[], now: number): JsonObject {
  if (events.length === 0) return status;
  const time = timestamp(now);
  const added = events.map((event) => ({ ...event, message: truncate(event.message, MAX_MESSAGE), time }));
  return { ...status, events: [...listAt(status, 'events'), ...added].slice(-MAX_EVENTS) };
}

/** The verdict that a status records, unless it belongs to an older spec. */
export function currentVerdict(document: unknown, specHash: string): Verdict | undefined {
  if (at(document, 'status', 'specHash') !== specHash) return undefined;
  const conditions = listAt(document, 'status', 'conditions');
  const [ready, processing] = ['Ready', 'Processing'].map((type) =>
    conditions.find((c) => at(c, 'type') === type),
  );
  const phase = (['in-progress', 'complete', 'failed', 'blocked'] as const).find(
    (name) =>
      CONDITIONS[name].why === at(processing, 'reason') &&
      [CONDITIONS[name].ready, name === 'in-progress' && 'False'].some(
        (each) => each === at(ready, 'status'),
      ),
  );
  return phase && { phase, reason: textAt(ready, 'reason') ?? '', message: textAt(ready, 'message') ?? '' };
}

// Takes a plan's steps: for each, it holds the lease, makes one outside write and records it. It makes no choices.
import { ConflictError, isConflict } from '../../reconcile/errors.ts';
import type { ResourceEvent, Verdict } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import { RefusedError } from '../ports.ts';
import { verdictOnError } from '../reasons.ts';
import type { Context } from '../server/context.ts';
import { Ledger } from './ledger.ts';
import type { Documents, Model, Name, Reconciler, Round, SentOf, StepOf } from './reconciler.ts';

export interface Job<M extends Model> {
  readonly reconciler: Reconciler<M>;
  readonly context: Context;
  readonly ledger: Ledger<M>;
  readonly progress: {
    readonly forced: boolean;
    readonly sent: SentOf<M>[];
    readonly refusals: (readonly string[])[];
  };
  readonly events: ResourceEvent[];
  confirm(this: void, step: StepOf<M>): Promise<void>;
  holdLease(this: void): Promise<void>;
}

interface Taken {
  /** The first. */
  readonly failure?: Verdict;
  /** If so, the facts must be read again before anything more is done or said. */
  readonly wrote: boolean;
}

export function takeSteps<M extends Model>(
  job: Job<M>,
  facts: M['facts'],
  steps: readonly StepOf<M>[],
): Promise<Taken> {
  const {
    reconciler: { records, wording },
    context,
    ledger,
    holdLease,
  } = job;
  const round: Round = { context, holdLease, shared: new Map() };
  for (const step of steps) {
    const { note, write } = step;
    const lines = [
      ...(note ? [note.message, ...(note.history ?? [])] : []),
      ...(write && wording.isToServer(write) ? wording.describe(write) : []),
    ];
    if (lines.length > 0)
      ledger.journalOf(step.subject).plan(step, lines, wording.originOf(facts, step), step.source);
  }
  return ledger.keep(async () => {
    let failure: Verdict | undefined;
    let [wrote, isUnseen, isStopped] = [false, false, false];
    const troubled = new Set<string>();
    for (const step of steps) {
      if (isStopped && !step.urgent) continue;
      if (step.waits && isUnseen) break;
      const id = records.idOf(step.subject);
      // A sign-out after a refused lock must not put the lock-out on record as done.
      const verdict = await take(job, round, step, troubled.has(id) ? undefined : step.done);
      if (verdict) troubled.add(id);
      failure ??= verdict;
      isStopped ||= verdict !== undefined && !step.isApart;
      wrote ||= step.write !== undefined;
      isUnseen ||= step.write !== undefined && wording.isToServer(step.write);
    }
    return { failure, wrote };
  });
}

/** Returns a verdict if the write fails. Cosmos's errors are thrown. */
async function take<M extends Model>(
  job: Job<M>,
  round: Round,
  step: StepOf<M>,
  done: StepOf<M>['done'],
): Promise<Verdict | undefined> {
  const { reconciler, ledger, progress, events } = job;
  const { wording } = reconciler;
  const { subject, intent, write, note } = step;
  const journal = ledger.journalOf(subject);
  const tell = (reason: string, what: string): void =>
    void events.push({ type: 'Normal', reason, message: `${labelOf(wording.nameOf(subject))}: ${what}` });

  await job.confirm(step);
  if (step.record) ledger.put(step.record);
  if (intent) ledger.note(subject, intent);
  const intends = (step.record ?? intent) !== undefined;
  if (write) {
    const record = await ledger.beforeWrite(subject, write, intends);
    try {
      const learnt = await reconciler.send(round, record, write);
      if (learnt) ledger.note(subject, learnt);
      progress.sent.push({ subject, write, learnt });
    } catch (error) {
      if (isConflict(error)) throw error;
      const isRefused = error instanceof RefusedError;
      journal.mark(step, isRefused ? 'refused' : 'sent');
      if (!isRefused) ledger.doubt(subject);
      if (isRefused && step.urgent && error.fields.length > 0) progress.refusals.push(error.fields);
      for (const each of (isRefused && step.ifRefused) || []) await take(job, round, each, each.done);
      return reconciler.explain?.(round, record, write, error) ?? verdictOnError(error);
    }
    const reason = wording.eventOf?.(record, write, progress.sent);
    if (reason && !step.source) tell(reason, wording.describe(write).join(', '));
  } else if (intends) await ledger.store(subject);

  journal.mark(step, 'done');
  if (note) tell(note.reason, note.message);
  if (done === 'drop') await ledger.drop(subject);
  else if (done) ledger.note(subject, done);
  return undefined;
}

export function labelOf({ username, isClient }: Name): string {
  return `${isClient ? 'client' : 'user'} ${quote(username)}`;
}

/** Throws `ConflictError` if the key's document has changed since the run read it. */
export async function confirmDocument(
  { stores, namespace }: Context,
  { id, document }: Documents<unknown>,
): Promise<void> {
  const latest = await stores.services.read(namespace, id);
  if (latest?._etag !== document?._etag) throw new ConflictError('the document changed');
}

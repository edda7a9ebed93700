// One run on one KeycloakUser: read the facts, plan, apply, and read again until there is nothing left to do.
import { classify, ConflictError } from '../../reconcile/errors.ts';
import type { JsonObject } from '../../reconcile/json.ts';
import { withFinalizer } from '../../reconcile/resource.ts';
import type { Outcome } from '../../reconcile/schedule.ts';
import type { ResourceEvent, Verdict } from '../../reconcile/status.ts';
import type { Key } from '../../reconcile/wakes.ts';
import { outcomeOf, verdictOn } from '../../runtime/controller.ts';
import type { Run } from '../../runtime/pass.ts';
import { report } from '../../runtime/report.ts';
import { release } from '../../runtime/scoped-client.ts';
import { save } from '../../runtime/store.ts';
import type { KeycloakOptions, Servers } from '../server/servers.ts';
import { alsoFailing, isFor } from '../reasons.ts';
import { apply, type Job } from './send.ts';
import { readDocuments, type Read } from './documents.ts';
import { rememberRefusal, standingRefusal, type Entry } from './entry.ts';
import { readFacts } from './facts.ts';
import { Ledger } from './ledger.ts';
import { sameUser } from '../access/ceiling.ts';
import { expiryOf } from './plan/lock-out.ts';
import { originOfStep } from './plan/origins.ts';
import { claimOf, type OnRecord } from './plan/ownership.ts';
import { planUser } from './plan/plan.ts';
import { beginRun } from '../server/context.ts';
import { storeUpgrades } from './records.ts';
import { accessEndsAt } from './urgency.ts';

/** How often in one run a profile is repaired anew, for a lock-out that Keycloak goes on refusing. */
const MAX_REFUSALS = 4;

export async function reconcileUser(
  options: KeycloakOptions,
  servers: Servers,
  key: Key,
  run: Run<'services'>,
): Promise<Outcome> {
  const { runtime } = options;
  const { clock, stores } = runtime;
  const { holdLease } = run;
  let { document, context } = await beginRun(options, servers, key, run);
  const events: ResourceEvent[] = [];

  try {
    const stored = await readDocuments(context, key.name, document);
    await storeUpgrades(runtime, key.name, stored.stored);
    const entry = { ...stored.entry, refusal: standingRefusal(document, run.memo) };
    const read = { ...stored, entry };
    const { account, refusal } = claimOf(entry, read.records);
    if (document && (entry.type === 'declared' || account))
      document = await save(run.store, document, withFinalizer(document));
    await rememberRefusal(run, document, refusal);

    const expiry = expiryOf({ entry, known: account }) ?? 0;
    if (expiry > clock.now()) run.dueBy(expiry);

    const ledger = new Ledger(runtime, key.partition, holdLease, read);
    const verdict = await settle(read, run, {
      context,
      ledger,
      progress: { sent: [], refusals: [] },
      event: (reason, message) => void events.push({ type: 'Normal', reason, message }),
      async confirmEntry() {
        const latest = await stores.services.read(key.partition, key.name);
        if (latest?._etag !== document?._etag) throw new ConflictError('the entry changed');
      },
    });
    if (isFor(verdict, 'AlreadyDeclared') && !refusal) await rememberRefusal(run, document, verdict);

    if (verdict === undefined) {
      await holdLease();
      if (document) await release(run.store, document);
      return { type: 'gone' };
    }
    const fields = statusFields({ ...entry, refusal }, ledger.records);
    await report(run, document, { ...verdict, fields }, events, clock.now());
    // A settled user is not looked at again until something changes. The audit finds drift for less.
    return verdict.phase === 'complete' && verdict.after === undefined
      ? { type: 'rest' }
      : outcomeOf(verdict);
  } catch (error) {
    const outcome = classify(error);
    const verdict = outcome.type === 'conflict' ? undefined : verdictOn(outcome);
    await report(run, document, verdict, events, clock.now());
    throw error;
  }
}

async function settle(read: Read, run: Run<'services'>, job: Job): Promise<Verdict | undefined> {
  const { forced } = run;
  const { ledger, progress } = job;
  for (;;) {
    const facts = await readFacts(job.context, { ...read, records: ledger.records }, { forced, ...progress });
    const { steps, verdict } = planUser(facts);
    run.endsAccessFrom(accessEndsAt(facts, steps));
    const refusals = progress.refusals.length;
    const applied = await apply(job, steps, (step) => originOfStep(facts, step));
    if (applied.type === 'done') return verdict;
    const mayRepair = progress.refusals.length > refusals && refusals < MAX_REFUSALS;
    if (applied.type === 'failed' && !mayRepair) return alsoFailing(verdict, applied.verdict);
    // The sign-out that followed a refused lock-out is needed again, and was not ignored.
    if (mayRepair) progress.sent.length = 0;
  }
}

/** Which account the entry has, and where its password is. */
function statusFields(entry: Entry, records: readonly OnRecord[]): JsonObject {
  const obsolete = { queuedFor: undefined, queuedAt: undefined };
  const { account, takes } = claimOf(entry, records);
  if (account?.record.life.id !== undefined && !takes) {
    const { keycloak, realm, username, credential } = account.record;
    const { name, vault } = credential.secret ?? {};
    return { ...obsolete, account: { keycloak, realm, username }, secretName: name, vault };
  }
  // With no record at all, the status is the last trace of the account.
  const isAnothers =
    isFor(entry.refusal, 'AlreadyDeclared') ||
    records.some((each) => each !== account && entry.account && sameUser(each.record, entry.account));
  return isAnothers
    ? { ...obsolete, account: undefined, secretName: undefined, vault: undefined }
    : { ...obsolete, account: entry.account };
}

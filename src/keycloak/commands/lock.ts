// `idsync lock` and `unlock`. They only mark the records. The account's key does the work, and is run on the spot.
import pMap from 'p-map';
import type { Origin } from '../../contract/history.ts';
import type { LockProgress } from '../../contract/replies.ts';
import type { KindContext } from '../../kind/kind.ts';
import { Refusal } from '../../kind/refusal.ts';
import { isBusy } from '../../reconcile/schedule.ts';
import { RETRYING } from '../../reconcile/status.ts';
import { quote } from '../../reconcile/text.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { readSchedule, requestRun } from '../../runtime/records.ts';
import { verdictOf } from '../../runtime/resources.ts';
import { runKey } from '../../runtime/runner.ts';
import { KEYCLOAK } from '../kinds.ts';
import { HOPELESS, isFor } from '../reasons.ts';
import type { Lockable } from './people.ts';
import type { UserRecord } from '../account/record.ts';
import { findRecords, keyOf, readRecord, saveRecord } from '../account/records.ts';

type Verb = 'lock' | 'unlock';

/** Throws `ConflictError` if a record has changed. `announce` comes before the first write. */
export async function setLock(
  { stores }: Runtime,
  { namespace, record: meant }: Lockable,
  verb: Verb,
  by: Origin,
  announce?: () => Promise<void>,
): Promise<void> {
  const stored = await readRecord(stores, namespace, meant);
  const record = stored ?? meant;
  // In the middle of a rename the account has two records.
  const same =
    record.owner && record.life.id
      ? await findRecords(stores, namespace, ['userId', '=', record.life.id])
      : [];
  const twins = same.filter(
    ({ username, owner }) => username !== record.username && owner?.entry === record.owner?.entry,
  );
  if (stored === undefined && twins.length === 0 && record.life.stage !== 'stranger')
    throw new Refusal(409, `the account of user ${quote(record.username)} has just gone; try again`);
  if (verb === 'unlock' && !record.lock && !record.owner) return;
  await announce?.();
  if (stored ?? twins.length === 0)
    await saveRecord(stores.state, namespace, stored, marked(record, verb, by));
  for (const twin of twins) await saveRecord(stores.state, namespace, twin, marked(twin, verb, by));
}

/** Locking again looks again, and signs out again. Unlocking also ends an administrator's disabling, which counts as a lock. */
function marked(record: UserRecord, verb: Verb, by: Origin): UserRecord {
  const { lockOut } = record;
  return verb === 'lock'
    ? {
        ...record,
        lock: { by, isSeen: false },
        unlockedBy: undefined,
        lockOut: lockOut && { ...lockOut, progress: 'begun' },
      }
    : {
        ...record,
        lock: undefined,
        unlockedBy: by,
        lockOut: { progress: lockOut?.progress ?? 'paused', undo: 'whenOver' },
      };
}

const RUNS = 3;
const PAUSE = 300;

/** A run that fails on something else ends before it has seen the lock hold, so there may be several. */
export async function carryOut(
  context: KindContext & { isDisabled(name: string): boolean },
  accounts: readonly Lockable[],
  verb: Verb,
): Promise<LockProgress> {
  const { runtime } = context;
  // Whoever has switched the pass off, for a restore say, wants nothing run.
  const pass = context.passes.find(
    ({ name }) => name === KEYCLOAK.kind && !context.isDisabled(`${name}Timer`),
  );
  async function one(account: Lockable): Promise<Look> {
    const key = { partition: account.namespace, name: keyOf(account.record) };
    for (let run = 1; ; run++) {
      await requestRun(runtime, KEYCLOAK.kind, key, { urgent: verb === 'lock' });
      if (pass) await runKey(runtime, pass, key, []);
      const progress = await look(runtime, account, verb);
      if (progress.done || progress.isOutage || run === RUNS) return progress;
      await runtime.clock.sleep(PAUSE);
    }
  }
  return summed(await pMap(accounts, one, { concurrency: 10 }));
}

export async function progressOf(
  runtime: Runtime,
  accounts: readonly Lockable[],
  verb: Verb,
): Promise<LockProgress> {
  return summed(await pMap(accounts, (account) => look(runtime, account, verb), { concurrency: 10 }));
}

type Look = LockProgress & { readonly isOutage: boolean };

function summed(looks: readonly Look[]): LockProgress {
  const undone = looks.filter(({ done }) => !done);
  return {
    accounts: looks.flatMap(({ accounts }) => accounts),
    locked: looks.some(({ locked }) => locked),
    done: undone.length === 0,
    stuck: undone.length > 0 && undone.every(({ stuck }) => stuck),
    message: [...new Set((undone.length > 0 ? undone : looks).map(({ message }) => message))].join('; '),
  };
}

async function look(
  { stores, clock }: Runtime,
  { namespace, record: meant }: Lockable,
  verb: Verb,
): Promise<Look> {
  // The schedule first: once it says that the run is over, the rest shows what that did.
  const schedule = await readSchedule(stores.state, KEYCLOAK.kind, {
    partition: namespace,
    name: keyOf(meant),
  });
  const record = await readRecord(stores, namespace, meant);
  const { keycloak, realm, username, life } = meant;
  const accounts = [{ keycloak, realm, username }];
  if (record === undefined) {
    const done = verb === 'unlock' && life.stage === 'stranger';
    const message = done
      ? 'no document has them, so idsync leaves them alone'
      : 'idsync has deleted or let go of the account meanwhile, so look for it in Keycloak';
    return { accounts, locked: false, done, stuck: !done, message, isOutage: false };
  }
  const document = record.owner && (await stores.services.read(namespace, record.owner.entry));
  const verdict = document && verdictOf(document);
  const { reason = '', phase } = verdict ?? {};
  const isIdle = !isBusy(schedule, clock.now());

  const locked = record.lock !== undefined;
  const done =
    verb === 'lock'
      ? record.lock?.isSeen === true
      : !locked && isIdle && !record.unlockedBy && reason !== 'LockedOut';
  const isUndone = locked !== (verb === 'lock');
  const isWaiting =
    reason !== 'Suspended' && (verdict ? phase === 'in-progress' : schedule?.state === 'failing');
  const isFailing = isFor(verdict, ...HOPELESS, 'AccountUnknown') || (verb === 'unlock' && !isWaiting);
  const stage = `they are ${record.life.stage === 'stranger' ? 'a stranger' : record.life.stage}`;
  const said = verdict?.message ?? schedule?.message ?? (record.owner ? 'their document is missing' : stage);
  // A suspension is all that a status then says, though it has not held this back.
  const outcome = !record.owner ? stage : reason === 'Suspended' ? 'any edits wait for the suspension' : said;
  const standing = done ? outcome : said;
  return {
    accounts,
    locked,
    done,
    stuck: !done && (isUndone || (isIdle && isFailing)),
    message: isIdle ? standing : 'their account has yet to be looked at',
    isOutage: isIdle && (reason === RETRYING || (!verdict && schedule?.state === 'failing')),
  };
}

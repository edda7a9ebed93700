// `idsync lock` and `unlock`. They only mark a record. Its key does the work, and is run on the spot.
import pMap from 'p-map';
import type { Origin } from '../../contract/history.ts';
import type { LockProgress } from '../../contract/replies.ts';
import type { KindContext } from '../../kind/kind.ts';
import { Refusal } from '../../kind/refusal.ts';
import { isConflict } from '../../reconcile/errors.ts';
import { textAt } from '../../reconcile/json.ts';
import { nameInId } from '../../reconcile/names.ts';
import { environmentOf } from '../../reconcile/resource.ts';
import { quote } from '../../reconcile/text.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { requestRun } from '../../runtime/records.ts';
import { runKey } from '../../runtime/runner.ts';
import type { Stores } from '../../runtime/store.ts';
import { documentOf } from '../account/plan/ownership.ts';
import type { UserRecord } from '../account/record.ts';
import { findRecords, readRecord, saveRecord } from '../account/records.ts';
import { subjectOf } from '../account/wording.ts';
import { readLock, saveLock, type DocumentLock } from '../engine/document-lock.ts';
import type { Subject } from '../engine/reconciler.ts';
import { ACTION, KEYCLOAK, WORKLOAD } from '../kinds.ts';
import type { KeycloakOptions } from '../server/servers.ts';
import { look, summed, type Look, type Verb } from './lock-progress.ts';
import { keyToRun, type Lockable } from './lockables.ts';

/** Throws `ConflictError` if a record has changed. `announce` comes before the first write. */
export async function setLock(
  { stores }: Runtime,
  lockable: Lockable,
  verb: Verb,
  by: Origin,
  announce?: () => Promise<void>,
): Promise<void> {
  const { namespace } = lockable;
  if ('record' in lockable) return markAccount(stores, namespace, lockable.record, verb, by, announce);
  const { document } = lockable;
  if (verb === 'unlock' && !(await readLock(stores.state, namespace, document.id))) return;
  await announce?.();
  await markDocument(stores, namespace, document.id, {
    verb,
    by,
    environment: environmentOf(document) ?? '',
  });
}

async function markDocument(
  { state }: Stores,
  namespace: string,
  id: string,
  lock: Omit<DocumentLock, 'stored'>,
): Promise<void> {
  await unlessDoneMeanwhile(
    saveLock(state, namespace, id, await readLock(state, namespace, id), lock),
    async () => ((await readLock(state, namespace, id))?.verb ?? 'unlock') === lock.verb,
  );
}

/** Of many who ask for the same at once, one has to get through. */
async function unlessDoneMeanwhile(write: Promise<unknown>, isDone: () => Promise<boolean>): Promise<void> {
  await write.catch(async (error: unknown) => {
    if (!isConflict(error) || !(await isDone())) throw error;
  });
}

async function markAccount(
  stores: Stores,
  namespace: string,
  meant: UserRecord,
  verb: Verb,
  by: Origin,
  announce: (() => Promise<void>) | undefined,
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
  // A record that has no account yet goes if its document is corrected, so until then the document has the lock too.
  const owner = record.owner && documentOf(record.owner);
  if (owner && (record.life.id === undefined || (await readLock(stores.state, namespace, owner))))
    await markDocument(stores, namespace, owner, { verb, by, environment: record.environment });
  for (const each of [...((stored ?? twins.length === 0) ? [stored] : []), ...twins]) {
    await unlessDoneMeanwhile(
      saveRecord(stores.state, namespace, each, marked(each ?? meant, verb, by)),
      async () => {
        const latest = await readRecord(stores, namespace, each ?? meant);
        return (
          latest !== undefined &&
          (verb === 'lock'
            ? latest.lock !== undefined
            : !latest.lock && (each?.lock ?? latest.unlockedBy) !== undefined)
        );
      },
    );
  }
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

/** What the history finds a request by. */
export function subjectOfLock(lockable: Lockable): Subject {
  const { namespace } = lockable;
  if ('record' in lockable) return subjectOf(namespace, lockable.record);
  const { document, name } = lockable;
  const written = { kind: String(document.kind), name: nameInId(document.id) };
  return {
    entry: keyToRun(lockable).name,
    action: written.kind === ACTION.kind ? written.name : undefined,
    slice: textAt(document, 'spec', 'slice'),
    environment: environmentOf(document),
    about: {
      namespace,
      document: written,
      account: written.kind === WORKLOAD.kind || name.realm === '' ? undefined : name,
    },
  };
}

const RUNS = 3;
const PAUSE = 300;

/** A run that fails on something else ends before it has seen the lock hold, so there may be several. */
export async function carryOut(
  context: KindContext & { readonly keycloak: KeycloakOptions; isDisabled(name: string): boolean },
  accounts: readonly Lockable[],
  verb: Verb,
): Promise<LockProgress> {
  const { runtime } = context;
  // Whoever has switched the pass off, for a restore say, wants nothing run.
  const pass = context.passes.find(
    ({ name }) => name === KEYCLOAK.kind && !context.isDisabled(`${name}Timer`),
  );
  async function one(account: Lockable): Promise<Look> {
    const key = keyToRun(account);
    for (let run = 1; ; run++) {
      await requestRun(runtime, KEYCLOAK.kind, key, { urgent: verb === 'lock' });
      if (pass) await runKey(runtime, pass, key, []);
      const progress = await look(context.keycloak, account, verb);
      if (progress.done || progress.isOutage || run === RUNS) return progress;
      await runtime.clock.sleep(PAUSE);
    }
  }
  return summed(await pMap(accounts, one, { concurrency: 10 }));
}

// Whether a lock or an unlock has taken effect, and if not, why.
import pMap from 'p-map';
import type { LockProgress } from '../../contract/replies.ts';
import { isBusy } from '../../reconcile/schedule.ts';
import { RETRYING } from '../../reconcile/status.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { readSchedule } from '../../runtime/records.ts';
import { verdictOf } from '../../runtime/resources.ts';
import type { Document } from '../../runtime/store.ts';
import { ceilingOf } from '../access/ceiling.ts';
import { documentOf } from '../account/plan/ownership.ts';
import type { UserRecord } from '../account/record.ts';
import { keyOf, readRecord } from '../account/records.ts';
import { observe } from '../client/observe.ts';
import { isOpen, isUnseen } from '../client/plan.ts';
import { clients } from '../client/reconciler.ts';
import { readLock } from '../engine/document-lock.ts';
import { readKey } from '../engine/preview.ts';
import { KEYCLOAK, WORKLOAD } from '../kinds.ts';
import { HOPELESS, isFor } from '../reasons.ts';
import { requestContext } from '../server/context.ts';
import type { KeycloakOptions } from '../server/servers.ts';
import { keyToRun, ownRecordOf, type Lockable } from './lockables.ts';

export type Verb = 'lock' | 'unlock';

export async function progressOf(
  options: KeycloakOptions,
  accounts: readonly Lockable[],
  verb: Verb,
): Promise<LockProgress> {
  return summed(await pMap(accounts, (account) => look(options, account, verb), { concurrency: 10 }));
}

export type Look = LockProgress & { readonly isOutage: boolean };

export function summed(looks: readonly Look[]): LockProgress {
  const undone = looks.filter(({ done }) => !done);
  return {
    accounts: looks.flatMap(({ accounts }) => accounts),
    locked: looks.some(({ locked }) => locked),
    done: undone.length === 0,
    stuck: undone.length > 0 && undone.every(({ stuck }) => stuck),
    message: [...new Set((undone.length > 0 ? undone : looks).map(({ message }) => message))].join('; '),
  };
}

export async function look(options: KeycloakOptions, lockable: Lockable, verb: Verb): Promise<Look> {
  const { runtime } = options;
  const { stores, clock } = runtime;
  const { namespace } = lockable;
  if ('record' in lockable) return atAccount(runtime, namespace, lockable.record, verb);
  const { id, kind } = lockable.document;
  const isClient = kind === WORKLOAD.kind;
  // The schedule first: once it says that the run is over, the rest shows what that did.
  const isIdle = !isBusy(await readSchedule(stores.state, KEYCLOAK.kind, keyToRun(lockable)), clock.now());
  const record = isClient ? undefined : await ownRecordOf(stores, namespace, id);
  if (record) return atAccount(runtime, namespace, record, verb);

  const document = await stores.services.read(namespace, id);
  const lock = await readLock(stores.state, namespace, id);
  const verdict = document && verdictOf(document);
  const locked = lock?.verb === 'lock';
  const isOut = (): Promise<boolean> =>
    isClient ? areClientsOut(options, namespace, id) : Promise.resolve(!takesAccount(document));
  const done = verb === 'lock' ? locked && (await isOut()) : isClient ? !lock && isIdle : !locked;
  const said = verdict?.message ?? (document ? 'it has yet to be looked at' : 'its document is gone');
  return {
    accounts: [{ ...lockable.name, ...(isClient ? { isClient } : { isPending: true }) }],
    locked,
    done,
    stuck: !done && (locked !== (verb === 'lock') || (isIdle && isFor(verdict, ...HOPELESS, 'Suspended'))),
    message: done && !isClient ? 'they have no account yet' : said,
    isOutage: isIdle && isFor(verdict, RETRYING),
  };
}

/** Then somebody may be able to sign in already. */
function takesAccount(document: Document | undefined): boolean {
  const { movedFrom, adopts } = ceilingOf(document);
  return movedFrom !== undefined || adopts === true;
}

async function areClientsOut(options: KeycloakOptions, namespace: string, id: string): Promise<boolean> {
  const context = requestContext(options, namespace);
  const facts = await observe(context, await readKey(clients, context, id), {});
  return !facts.places.some(isOpen) && !isUnseen(facts);
}

async function atAccount(
  { stores, clock }: Runtime,
  namespace: string,
  meant: UserRecord,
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

  const early =
    record.owner && !record.lock
      ? await readLock(stores.state, namespace, documentOf(record.owner))
      : undefined;
  const locked = record.lock !== undefined || early?.verb === 'lock';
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

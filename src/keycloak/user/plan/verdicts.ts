import { classify } from '../../../reconcile/errors.ts';
import { RETRYING, type Verdict } from '../../../reconcile/status.ts';
import { ConnectionError, RefusedError } from '../../ports.ts';

/** Something that an entry asks for and cannot have. */
export interface Fault {
  readonly reason: string;
  readonly message: string;
}

/** The Functions host ends a run after this long, so no write of a stalled one comes later. */
export const DOUBT = 30 * 60_000;

export const ACCOUNT_CHANGED = 'AccountChanged';
/** A request that has this reason stays refused until its spec is edited. */
export const ALREADY_DECLARED = 'AlreadyDeclared';
export const SERVER_CHANGED = 'ServerChanged';
export const WAITING_FOR_NAME = 'WaitingForName';
export const ACCOUNT_GONE = 'AccountGone';
export const CANNOT_LOCK_OUT = 'CannotLockOut';
export const CANNOT_RENAME = 'CannotRename';
export const DIRECTORY_OFF = 'DirectoryOff';
export const CONNECTION_FAILED = 'ConnectionFailed';
export const ENVIRONMENT_CHANGED = 'EnvironmentChanged';
export const REALM_NOT_FOUND = 'RealmNotFound';
export const REALM_NOT_LISTED = 'RealmNotListed';
export const UNKNOWN_VAULT = 'UnknownVault';
export const NOT_KEPT = 'NotKept';
/** The reason of an entry that its pass has yet to look at. */
export const QUEUED = 'Queued';

/** No document changes when somebody makes the missing role or realm, so a failure is tried again. */
export function failed(...faults: readonly Fault[]): Verdict {
  const message = faults.map((fault) => fault.message).join('; ');
  return { phase: 'failed', reason: faults[0]?.reason ?? '', message, after: 'backoff' };
}

/** What a failed call means for the resource. A conflict is no failure, and is thrown again. */
export function verdictOnError(error: unknown): Verdict {
  const outcome = classify(error);
  if (outcome.type === 'conflict') throw error;
  const { message } = outcome;
  if (error instanceof ConnectionError) return failed({ reason: CONNECTION_FAILED, message });
  // What was there a moment ago is gone, and the next try will read why.
  if (error instanceof RefusedError && error.status !== 404) return failed({ reason: 'Refused', message });
  const after = outcome.type === 'delay' ? outcome.after : 'backoff';
  return { phase: 'in-progress', reason: RETRYING, message, after };
}

/** The entry's own fault, with what else has held its accounts back. */
export function besides(verdict: Verdict, obstacle: Verdict): Verdict {
  if (verdict.message === obstacle.message) return verdict;
  return { ...verdict, message: `${verdict.message}; ${obstacle.message}`, after: 'backoff' };
}

/** What a plan's verdict comes to when one of its steps fails. */
export function alsoFailing(verdict: Verdict | undefined, failure: Verdict): Verdict {
  // A write that is refused during an outage may be refused because of it.
  const stands = verdict?.phase === 'failed' || verdict?.phase === 'blocked' || verdict?.reason === RETRYING;
  return stands ? besides(verdict, failure) : failure;
}

/** Whether the document cannot be told to be about any realm. */
export function isMisplaced({ phase, reason }: Verdict): boolean {
  return phase === 'blocked' || reason === REALM_NOT_LISTED || reason === REALM_NOT_FOUND;
}

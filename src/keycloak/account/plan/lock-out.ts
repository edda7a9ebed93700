// Why an account must be disabled, the steps that stop it from signing in as far as its home allows, and who may enable it.
import { quote } from '../../../reconcile/text.ts';
import { sameUser } from '../../names.ts';
import type { Fault } from '../../reasons.ts';
import type { Facts, Found, Known } from '../facts.ts';
import type { LockOut, UserRecord } from '../record.ts';
import { canLock, cannotLockOut, canSetPassword, located, losesLock } from './home.ts';
import type { Patch } from './patch.ts';
import { repairsOf } from './profile.ts';
import { note, type Step } from './steps.ts';

type Subject = Pick<Facts, 'access' | 'lock'> & { readonly known?: Pick<Known, 'record'> };

/** What would undo the lock-out. Undefined if nothing holds the account. */
export function holdOf(facts: Subject): Exclude<LockOut['undo'], 'never'> | undefined {
  if (facts.access.isDisabled) return 'whenDeclared';
  return facts.known?.record.lock || facts.lock || facts.access.hasExpired || facts.access.isEarly
    ? 'whenOver'
    : undefined;
}

/** The lock-out that a hold calls for. */
export function heldOut(facts: Facts, known: Known): Step[] {
  const undo = holdOf({ ...facts, known });
  return undo ? lockOut(facts, known, undo) : [];
}

/** `idsync lock` returns once the record says that the server has been seen to agree. */
export function lockSeen({ entry, known, takes, wanted }: Facts): Step[] {
  if (known?.record.lock?.isSeen !== false || takes) return [];
  const { record: user, seen } = known;
  // Whoever has the name that the entry declares is among the facts about that name.
  const isWanted = entry.type === 'declared' && sameUser(user, entry.spec);
  const hasOpenNamesake = isWanted && (wanted?.type !== 'reachable' || wanted.namesake?.account.enabled);
  const isOut =
    seen.type === 'found'
      ? !seen.account.enabled && !seen.unread && user.lockOut?.progress === 'done'
      : seen.type === 'absent' && !seen.namesakeCanSignIn && !hasOpenNamesake;
  return isOut ? [{ subject: user, intent: { lock: { ...known.record.lock, isSeen: true } } }] : [];
}

/** Disabling alone only pauses sessions and offline tokens. `asked` says what would undo it. */
export function lockOut({ refusals }: Facts, { record: user, seen }: Known, asked: LockOut['undo']): Step[] {
  if (seen.type !== 'found' || seen.hasLeft) return [];
  const { account, rules } = seen;
  // What was disabled already is not idsync's to enable, unless it was idsync that did it.
  const earlier = user.life.stage === 'creating' ? asked : (user.lockOut?.undo ?? 'never');
  const undo = account.enabled || earlier === 'whenOver' ? asked : earlier;
  const at = (progress: LockOut['progress']): Patch => ({ lockOut: { progress, undo } });
  const { progress } = user.lockOut ?? {};
  const intent = { ...located(user, seen), ...at('begun') };
  const signOut: Step = { subject: user, write: { type: 'signOut' }, done: at('done'), urgent: true };
  // Keycloak 26.4 accepts a lock during an outage, drops it, and goes on showing it from its cache.
  if (seen.isSilent)
    return progress ? note(user, at('begun'), { urgent: true }) : [{ ...signOut, done: at('begun') }];
  if (canLock(seen.directory)) {
    if (progress && progress !== 'begun' && !account.enabled) return note(user, at(progress));
    const repairs = rules && repairsOf(account, rules, refusals);
    return [{ subject: user, intent, write: { type: 'disable', repairs }, urgent: true }, signOut];
  }

  // Somebody's own password opens more than this realm, and is not idsync's to destroy.
  if (!canSpoil(user, seen)) return progress === 'done' ? [] : [{ ...signOut, intent }];
  const spoil: Step = {
    subject: user,
    intent: { ...intent, credential: { password: 'pending' } },
    write: { type: 'spoilPassword' },
    urgent: true,
  };
  return progress === 'done' && user.credential.password === 'pending' ? [] : [spoil, signOut];
}

/**
 * For an account that nothing holds. It is enabled only if it is new, or its record shows that idsync disabled it, for a
 * reason that has gone. `declared` is the document's `enabled`.
 */
export function enabling(
  { record: user, seen }: Known,
  declared: boolean | undefined,
): { steps: Step[]; faults: Fault[] } {
  if (seen.type !== 'found' || seen.account.enabled || !canLock(seen.directory))
    return { steps: [], faults: [] };
  const isNew = user.life.stage === 'creating';
  const { undo = 'never', progress = 'done' } = user.lockOut ?? {};
  const isOurs = isNew || undo === 'whenOver' || (undo === 'whenDeclared' && declared);
  if (seen.account.lockedOut && (isOurs || declared)) {
    const message = `Keycloak has locked user ${quote(seen.account.username)} for good after failed sign-ins, and idsync leaves that lock; an administrator can enable them in Keycloak`;
    return { steps: [], faults: [{ reason: 'LockedOut', message }] };
  }
  if (!isOurs) return { steps: [], faults: [] };
  const enable: Step = {
    subject: user,
    // It also stores the id of a new account, which nothing else could tell from a stranger's once it is enabled.
    intent: { lockOut: user.lockOut && { progress: 'begun', undo } },
    write: { type: 'enable' },
    done: { lockOut: undefined, unlockedBy: undefined, ...(isNew && { life: { stage: 'live' } }) },
  };
  // Unless they were ended, the old tokens would work again.
  return {
    steps: progress === 'done' ? [enable] : [{ subject: user, write: { type: 'signOut' } }, enable],
    faults: [],
  };
}

/** An administrator's disabling counts as a lock, so it ends sessions too. Anybody can make sign-ins fail, so that ends none. */
export function afterAdministrator({ record: user, seen }: Known): Step[] {
  if (seen.type !== 'found' || seen.account.enabled || user.lockOut || user.life.stage !== 'live') return [];
  const done = { lockOut: { progress: 'done', undo: 'never' } } as const;
  const isSure = !seen.isBarred && !seen.account.lockedOut && !seen.unread;
  return isSure ? [{ subject: user, write: { type: 'signOut' }, done, urgent: true }] : [];
}

function canSpoil({ credential: { password } }: UserRecord, { directory }: Found): boolean {
  // Somebody who was left with no password may have been given one in the directory since.
  return password !== 'own' && canSetPassword(directory);
}

/** Whether somebody can still sign in after `lockOut`, or will soon. */
export function staysOpen({ record, seen }: Known): boolean {
  if (seen.type !== 'found' || seen.hasLeft) return false;
  if (canLock(seen.directory)) return losesLock(seen.directory);
  return seen.account.enabled && !canSpoil(record, seen);
}

/** For an account that `lockOut` does not leave disabled for good. */
export function lockOutFault(known: Known, wayOn = ''): Fault | undefined {
  const { seen } = known;
  if (seen.type !== 'found' || !seen.directory) return undefined;
  const fault = (outcome: string): Fault | undefined =>
    seen.directory && cannotLockOut(seen.directory, seen.account.username, outcome);
  if (canLock(seen.directory))
    return staysOpen(known)
      ? fault(`so they can sign in again after its next sync, which undoes the lock${wayOn}`)
      : undefined;
  if (!seen.account.enabled) return undefined;
  return staysOpen(known)
    ? fault(`so they can still sign in${wayOn}`)
    : fault(
        'so idsync has only ended their sessions and left them no password that anybody knows; a new one set there would let them in',
      );
}

/** A sign-out ends the sessions of somebody who has left a directory, and makes Keycloak drop them from its cache. */
export function eviction(facts: Facts, { record: user, seen }: Known): Step[] {
  const isDue = seen.type === 'found' && seen.hasLeft && !hasSignedOut(facts, user);
  return isDue ? [{ subject: user, write: { type: 'signOut' }, urgent: true }] : [];
}

/** Whether this run has. */
export function hasSignedOut({ sent }: Facts, user: UserRecord): boolean {
  return sent.some((each) => sameUser(each.subject, user) && each.write.type === 'signOut');
}

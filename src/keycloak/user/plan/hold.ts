// Why an account must be disabled: its document says so, it has expired, or it is locked.
import type { Facts, Known } from '../facts.ts';
import type { LockOut } from '../record.ts';
import { sameUser } from './ceiling.ts';
import { lockOut } from './lock-out.ts';
import type { Step } from './steps.ts';

type Subject = Pick<Facts, 'entry' | 'now'> & { readonly known?: Pick<Known, 'record'> };

/** What would undo the lock-out. Undefined if nothing holds the account. */
export function holdOf(facts: Subject): Exclude<LockOut['undo'], 'never'> | undefined {
  if (facts.entry.ceiling.lockOut) return 'whenDeclared';
  return facts.known?.record.lock || hasExpired(facts) ? 'whenOver' : undefined;
}

/** A document that is missing or malformed takes no date back. */
export function expiryOf({ entry, known }: Omit<Subject, 'now'>): number | undefined {
  return (
    entry.ceiling.expiresAt ?? (entry.type === 'declared' ? undefined : known?.record.accepted.expiresAt)
  );
}

export function hasExpired(facts: Subject): boolean {
  return (expiryOf(facts) ?? Infinity) <= facts.now;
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
  return isOut ? [{ user, intent: { lock: { ...known.record.lock, isSeen: true } } }] : [];
}

// What the status says of an entry whose account is as it should be.
import { at, textAt } from '../../../reconcile/json.ts';
import type { Verdict } from '../../../reconcile/status.ts';
import { quote } from '../../../reconcile/text.ts';
import { timestamp } from '../../../reconcile/time.ts';
import type { Facts, Known, Reachable } from '../facts.ts';
import { hasExpired } from './hold.ts';
import { canLock, describePlace } from './home.ts';
import { describeInvitation } from './invitation.ts';
import { placeOf } from './limits.ts';

/** `known` is as it will be. */
export function ready(facts: Facts, wanted: Reachable, known: Known): Verdict {
  const { target, required } = wanted;
  const { record, seen } = known;
  const { lock, lockOut, credential } = record;
  const { expiresAt } = facts.entry.ceiling;
  const place = placeOf(known, wanted);
  const account = seen.type === 'found' ? seen.account : undefined;
  const missing = required.filter((name) => !textAt(account, name) && !at(account?.attributes, name));
  const held = lock ? 'UserLocked' : hasExpired(facts) ? 'UserExpired' : undefined;
  const isDisabled = account?.enabled === false;
  const isLeftDisabled = isDisabled && !held && target.enabled !== false;
  const parts = [
    `user ${quote(target.username)} is ${isDisabled ? 'disabled' : 'ready'} in realm ${quote(record.realm)}`,
    lock && 'they are locked until idsync unlock',
    expiresAt !== undefined &&
      `their access ${hasExpired(facts) ? 'expired' : 'expires'} at ${timestamp(expiresAt)}`,
    isLeftDisabled &&
      (account.lockedOut || (seen.type === 'found' && seen.isBarred)
        ? 'Keycloak locked them after failed sign-ins'
        : lockOut?.undo === 'whenDeclared'
          ? 'enabled is not declared'
          : 'they were disabled in Keycloak, and stay so until idsync unlock, or until an administrator enables them'),
    place &&
      `they live in ${describePlace(place)}${canLock(place) ? '' : ', where idsync cannot disable them'}`,
    describeInvitation(target, record, isDisabled),
    target.password === 'none' && credential.password === 'own' && 'they keep their own password',
    credential.secret &&
      `the password is in secret ${credential.secret.name}${credential.secret.vault ? ` of vault ${credential.secret.vault}` : ''}`,
    missing.length > 0 && `Keycloak will ask for the profile (${missing.join(', ')}) at the first sign-in`,
  ];
  const reason = held ?? (isLeftDisabled ? 'UserDisabled' : 'UserReady');
  return { phase: 'complete', reason, message: parts.filter(Boolean).join('; ') };
}

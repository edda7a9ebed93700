// What an entry asks for that its account's directory cannot do. It is known before anything is changed.
import { quote } from '../../../reconcile/text.ts';
import type { Declared } from '../entry.ts';
import type { Known, Reachable } from '../facts.ts';
import type { Target } from '../target.ts';
import { profileChange } from './changes.ts';
import { passwordWork } from './credentials.ts';
import {
  canGrant,
  canLock,
  cannotLockOut,
  canSetPassword,
  describePlace,
  keeps,
  partOf,
  type Place,
} from './home.ts';
import { choosesPassword, isInviteDue } from './invitation.ts';
import { newRecord } from './patch.ts';
import { changedFields, describeGrant } from './steps.ts';
import type { Fault } from './verdicts.ts';

/** Where the account is, or where Keycloak would make it. */
export function placeOf({ seen }: Known, { nursery }: Reachable): Place {
  return seen.type === 'found' ? seen.directory : nursery?.directory;
}

export function beyondPlace(entry: Declared, wanted: Reachable, known: Known, isHeld: boolean): Fault[] {
  const directory = placeOf(known, wanted);
  if (directory === undefined) return [];
  const { target } = wanted;
  const { username } = target;
  const found = known.seen.type === 'found' ? known.seen : undefined;
  const record = found ? known.record : newRecord(known.record, { stage: 'creating' });
  const account = found?.account ?? { username, attributes: {} };
  const change = profileChange(target, record.given, account, entry.limits);
  const work = passwordWork(target, record);

  const impossible = [
    ...(change ? changedFields(partOf(directory, change, false)).map((field) => `set ${field}`) : []),
    ...target.grants
      .filter((grant) => !canGrant(directory, grant) && !found?.held.some(({ id }) => id === grant.id))
      .map((grant) => `add ${describeGrant(grant)}`),
    ...(work && !canTakePassword(directory, target)
      ? [work === 'remove' ? 'remove the password' : `set a ${target.password ?? 'generated'} password`]
      : []),
    ...(choosesPassword(target) && isInviteDue(target, record) && !canSetPassword(directory)
      ? ['let them choose a password']
      : []),
    ...(target.enabled && !isHeld && found?.account.enabled === false && !canLock(directory)
      ? ['enable them']
      : []),
  ];
  const where = describePlace(directory);
  const faults: Fault[] = [];
  if (impossible.length > 0) {
    const message = `for user ${quote(username)} in ${where}, Keycloak cannot ${impossible.join(', or ')}`;
    faults.push({ reason: 'DirectoryLimit', message });
  }
  if (!found && wanted.nursery?.isHidden) {
    const message = `user ${quote(username)} is not made, since the user filter of ${where} would hide them from Keycloak; declare the group or the attribute that it asks for, and have such an attribute in the realm's user profile`;
    faults.push({ reason: 'DirectoryLimit', message });
  }
  if (!found && isHeld && !canLock(directory))
    faults.push(cannotLockOut(directory, username, 'so they are not made'));
  return faults;
}

/** A temporary password that cannot be marked as one would be a lasting one. */
export function canTakePassword(place: Place, { password }: Target): boolean {
  return canSetPassword(place) && (password !== 'temporary' || keeps(place, 'UPDATE_PASSWORD'));
}

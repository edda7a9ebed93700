// Where an account lives, and what idsync can and may do to it there.
import { quote } from '../../../reconcile/text.ts';
import type { Access } from '../../access/effective.ts';
import { describeGrant } from '../../access/grants.ts';
import type { Account, Directory, Grant, Profile } from '../../ports.ts';
import type { Fault } from '../../reasons.ts';
import type { Declared } from '../entry.ts';
import type { Found, Known, Reachable } from '../facts.ts';
import type { Home, UserRecord } from '../record.ts';
import type { Target } from '../target.ts';
import { passwordWork } from './credentials.ts';
import { choosesPassword, isInviteDue } from './invitation.ts';
import { newRecord, type Patch } from './patch.ts';
import { profileChange } from './profile.ts';
import { changedFields, type ProfileChange } from './steps.ts';

/** Undefined is the realm's own database. */
type Place = Directory | undefined;

type InDirectory = Extract<Home, { type: 'directory' }>;

export function homeIn(
  place: Place,
  entry: Pick<InDirectory, 'made' | 'entryId' | 'entryMadeAt' | 'attempt'>,
): Home {
  if (place === undefined) return { type: 'local' };
  const { id, name, editMode, imports } = place;
  return { type: 'directory', id, name, editMode, imported: imports, ...entry };
}

/** What the directory knows an account by. */
export function knownBy({ link }: Account): Pick<InDirectory, 'entryId' | 'entryMadeAt'> {
  const isUnique = /^[\da-f]{8}(-?[\da-f]{4,8}){3}/i.test(link?.entryId ?? '');
  return { entryId: link?.entryId, entryMadeAt: isUnique ? undefined : link?.createdAt };
}

export function directoryOf({ home }: UserRecord): InDirectory | undefined {
  return home?.type === 'directory' ? home : undefined;
}

/** What the record must say of the account as it has now been seen. */
export function located(record: UserRecord, { account, directory, server }: Found): Patch {
  const before = directoryOf(record);
  const { entryId, entryMadeAt } = account.link?.entryId === undefined ? (before ?? {}) : knownBy(account);
  const home: Home = directory
    ? homeIn(directory, { made: wasMadeThere(record), entryId, entryMadeAt })
    : { type: 'local', wasLinked: wasLinked(record) || undefined };
  // An UNSYNCED password goes with Keycloak's copy of the user, and any other with the link to the directory.
  const isLost = before?.editMode === 'UNSYNCED' ? account.id !== record.life.id : before && !directory;
  const had = record.credential.password;
  const password = had === 'none' ? (directory ? 'own' : 'none') : 'pending';
  const credential = isLost && had !== 'own' ? ({ password } as const) : {};
  return { id: account.id, server, home, credential, underWay: { creationAt: undefined } };
}

function wasLinked({ home, life }: UserRecord): boolean {
  return home?.type === 'directory' ? life.id !== undefined : home?.wasLinked === true;
}

function wasMadeThere({ home, isAdopted }: UserRecord): boolean {
  return home === undefined ? !isAdopted : home.type === 'directory' && home.made;
}

/** A directory gives each person an id of their own, and may give a leaver's name to somebody else. */
export function isSamePerson(record: UserRecord, { link }: Account): boolean | undefined {
  const { entryId, entryMadeAt } = directoryOf(record) ?? {};
  if (entryId === undefined || link?.entryId === undefined) return undefined;
  return entryId === link.entryId && (entryMadeAt ?? link.createdAt) === (link.createdAt ?? entryMadeAt);
}

/** Keycloak's clock, or a directory's, stamps an account, and ours the intent. */
const CLOCK_SKEW = 30_000;

/** Whether an account found by name is the one that an interrupted attempt made. */
export function isOurAttempt(record: UserRecord, account: Account): boolean {
  const { enabled, createdAt, link } = account;
  const { creationAt: intendedAt } = record.underWay;
  if (intendedAt === undefined) return false;
  if (link === undefined) return !enabled && createdAt >= intendedAt - CLOCK_SKEW;
  // Keycloak's own stamp says only when it first saw the entry.
  const home = directoryOf(record);
  if (link.directory !== home?.id || link.createdAt === undefined) return false;
  if (link.createdAt < intendedAt - CLOCK_SKEW) return false;
  if (!enabled) return true;
  // An attempt is enabled where the directory does not keep that, or if Keycloak got no further than the name.
  const { attempt: sent = [] } = home;
  const isAlike = traitsOf(account).every((trait, index) => trait === '' || trait === (sent[index] || trait));
  return isAlike && !(home.imported && account.email) && link.createdAt <= intendedAt + CLOCK_SKEW;
}

/** What tells one new directory entry from another of the same name. */
export function traitsOf({
  email = '',
  firstName = '',
  lastName = '',
}: Omit<Profile, 'attributes'>): string[] {
  return [email.toLowerCase(), `${firstName} ${lastName}`.trim()];
}

/** Elsewhere a deletion would destroy what is not idsync's, or remove only a copy that the next sign-in brings back. */
export function mayDelete({ home }: UserRecord): boolean {
  if (home?.type !== 'directory') return !home?.wasLinked;
  return home.made && (home.editMode ?? 'WRITABLE') === 'WRITABLE';
}

/** Of a provider that is not LDAP, nothing is known beforehand. */
function hasCopy(place: Place): boolean {
  return place?.editMode === undefined || place.imports;
}

/** For what is kept in Keycloak's copy where there is one: `enabled`, `emailVerified` and required actions. */
export function keeps(place: Place, flag: string): boolean {
  return hasCopy(place) || place?.writes.includes(flag) === true;
}

export function canLock(place: Place): boolean {
  return keeps(place, 'enabled');
}

/** A mapper reads `enabled` from the directory and cannot write it, so each sync undoes a lock in the copy. */
export function losesLock(place: Place): boolean {
  return place?.attributes.includes('enabled') === true && !place.writes.includes('enabled');
}

export function canSetPassword(place: Place): boolean {
  return place?.editMode !== 'READ_ONLY';
}

export function canGrant(place: Place, grant: Grant): boolean {
  const client = grant.type === 'clientRole' ? grant.client.name : undefined;
  return (
    hasCopy(place) ||
    place?.grants.some((each) => each.type === grant.type && each.client === client) === true
  );
}

/** The part of a change that can be stored there, or with `stored` false the rest. */
export function partOf(
  place: Place,
  { fields, attributes, ask }: ProfileChange,
  stored: boolean,
): ProfileChange {
  const edits = (name: string): boolean =>
    // A directory's name for somebody is used by other systems too, so idsync never changes it.
    name === 'username'
      ? place?.editMode === undefined
      : keeps(place, name) && (name === 'emailVerified' || place?.editMode !== 'READ_ONLY');
  return {
    fields: Object.fromEntries(Object.entries(fields).filter(([name]) => edits(name) === stored)),
    attributes: attributes.filter(([name]) => edits(name) === stored),
    ask: ask.filter((action) => keeps(place, action) === stored),
  };
}

export function describePlace({ name, editMode, imports }: Directory): string {
  return `directory ${quote(name)}${editMode ? ` (${editMode}${imports ? '' : ', not imported'})` : ''}`;
}

export function cannotLockOut(directory: Directory, username: string, outcome: string): Fault {
  const message = `user ${quote(username)} cannot be disabled in ${describePlace(directory)}, ${outcome}`;
  return { reason: 'CannotLockOut', message };
}

/** Where the account is, or where Keycloak would make it. */
export function placeOf({ seen }: Known, { destination }: Reachable): Place {
  return seen.type === 'found' ? seen.directory : destination.directory;
}

/** What an entry asks for that its account's directory cannot do. It is known before anything is changed. */
export function beyondPlace(
  entry: Declared,
  access: Access,
  wanted: Reachable,
  known: Known,
  isHeld: boolean,
): Fault[] {
  const directory = placeOf(known, wanted);
  if (directory === undefined) return [];
  const { target } = wanted;
  const { username } = target;
  const found = known.seen.type === 'found' ? known.seen : undefined;
  const record = found ? known.record : newRecord(known.record, { stage: 'creating' });
  const account = found?.account ?? { username, attributes: {} };
  const change = profileChange(target, record.given, account, access.limits?.lists);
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
  if (!found && wanted.destination.isHidden) {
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

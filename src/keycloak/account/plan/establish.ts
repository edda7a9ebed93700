// How a declared entry comes by its account: it has it, takes it, renames it, adopts a stranger, or makes one.
import { at, sameJson } from '../../../reconcile/json.ts';
import type { Verdict } from '../../../reconcile/status.ts';
import { quote } from '../../../reconcile/text.ts';
import { describeGrant } from '../../access/grants.ts';
import { sameRealm } from '../../names.ts';
import { failed, inProgress, type Fault } from '../../reasons.ts';
import type { Declared } from '../entry.ts';
import type { Facts, Found, Known, Reachable } from '../facts.ts';
import type { UserRecord } from '../record.ts';
import { withinLimits } from './grants.ts';
import {
  beyondPlace,
  canLock,
  cannotLockOut,
  describePlace,
  directoryOf,
  homeIn,
  isSamePerson,
  knownBy,
  located,
} from './home.ts';
import { inviteFaults } from './invitation.ts';
import { namesakeIn } from './leaving.ts';
import { holdOf } from './lock-out.ts';
import { asOwner, changed, nameTaken, notOurs, ownerName, type Claim } from './ownership.ts';
import { newRecord, patched } from './patch.ts';
import { note, recordAfter, type Step } from './steps.ts';
import { withdrawals } from './upkeep.ts';

export interface Established {
  /** They make the account the entry's, under the name that it asks for, and end what access it no longer gives. */
  readonly steps: readonly Step[];
  readonly wanted: Reachable;
  /** As it is after them. */
  readonly account: Known;
}

type Refused = { readonly refusal: Verdict };
type Way = Omit<Established, 'wanted'>;

export function establish(
  facts: Facts,
  entry: Declared,
  asked: NonNullable<Facts['wanted']>,
): Established | Refused {
  const { known, takes } = facts;
  if (known && !sameRealm(known.record, entry.spec)) return refuse(changed(known.record, entry.spec));
  if (asked.type !== 'reachable') return { refusal: asked.obstacle };
  const way = wayIn(facts, entry, asked);
  if ('refusal' in way) return way;

  const { account } = way;
  const isHeld = holdOf({ ...facts, known: account }) !== undefined;
  const wanted = withinLimits(facts.access, asked, account);
  const faults = [
    ...wanted.faults,
    ...beyondPlace(entry, facts.access, wanted, account, isHeld),
    ...inviteFaults(wanted, account),
  ];
  // An account that is in use gets what it can, and one that is to be locked out is taken over for that.
  // No other is touched for an entry that has a fault.
  const { seen } = account;
  const wasLive = !takes && known?.record.life.stage === 'live' && known.seen.type === 'found';
  const isInUse = wasLive && known.record.username === entry.spec.username;
  const isUrgent = isHeld && !wasLive && seen.type === 'found' && account.record.life.stage === 'live';
  if (isUrgent && !takes && seen.account.enabled && seen.directory && !canLock(seen.directory))
    return refuse(cannotLockOut(seen.directory, entry.spec.username, 'so they can still sign in'));
  if (faults.length > 0 && !isInUse && !isUrgent) return refuse(...faults);
  if (wanted.ban && !isInUse) return refuse(wanted.ban);
  return { ...way, wanted: { ...wanted, faults } };
}

function refuse(...faults: Fault[]): Refused {
  return { refusal: failed(...faults) };
}

function wayIn(facts: Facts, entry: Declared, wanted: Reachable): Way | Refused {
  const { known, takes } = facts;
  if (known === undefined) return withoutAccount(facts, entry, wanted);
  const { seen } = known;
  if (seen.type === 'unknown' || seen.type === 'noRealm') return { refusal: seen.obstacle };
  const obstacle = known.move ?? (seen.type === 'found' ? seen.unread : undefined);
  if (obstacle) return { refusal: obstacle };

  const taken = takes ? [taking(entry, known.record, takes, seen.type === 'found' ? seen : undefined)] : [];
  const record = patched(known.record, taken[0]?.intent);
  const isRenamed = record.username !== entry.spec.username;
  const mayRename =
    entry.ceiling.renamedFrom === record.username ||
    (seen.type === 'found' && seen.account.username === entry.spec.username);
  if (isRenamed && !mayRename) return refuse(changed(record, entry.spec));
  if (seen.type === 'absent') {
    const loss = lossOf(record, wanted);
    if (loss) return refuse(loss);
    if (!isRenamed) return after(taken, withoutAccount(facts, entry, wanted, { ...known, record }));
    const unknown = namesakeIn(known);
    if (unknown) return { refusal: unknown };
  }

  const noted = seen.type === 'found' ? note(record, located(record, seen)) : [];
  const account = { ...known, record: patched(record, noted[0]?.intent) };
  const way = after([...taken, ...noted], withdrawing(facts, account, wanted));
  return isRenamed ? after(way.steps, renaming(facts, entry, wanted, way.account)) : way;
}

function after<T extends Way | Refused>(steps: readonly Step[], way: T): T {
  return 'refusal' in way ? way : { ...way, steps: [...steps, ...way.steps] };
}

/** What ends access comes before all else. */
function withdrawing(facts: Facts, known: Known, { target }: Reachable): Way {
  const steps = withdrawals({ ...facts, known }, known, target);
  return { steps, account: { ...known, record: recordAfter(known.record, steps) } };
}

/** The step by which an account that is on record passes to the entry. It keeps its password, whatever the revision. */
export function taking(
  entry: Declared,
  record: UserRecord,
  how: NonNullable<Claim['takes']>,
  seen?: Found,
): Step {
  const { owner, formerOwner, life } = record;
  const from = ownerName(entry, owner ?? formerOwner);
  const notes = {
    back: { reason: 'Restored', message: `bring back the ${life.stage} user` },
    moved: { reason: 'Moved', message: `take the user over from ${from}` },
    adopted: adoptionNote(entry, seen),
  };
  const intent = {
    owner: asOwner(entry),
    formerOwner: how === 'back' ? undefined : (owner ?? formerOwner),
    life: life.stage === 'creating' ? life : ({ stage: 'live' } as const),
    credential: how === 'back' ? {} : { revision: entry.spec.passwordRevision?.toString() },
  };
  return { subject: record, intent, note: notes[how] };
}

/** `lost` is the entry's record, whose account is gone. */
function withoutAccount(facts: Facts, entry: Declared, wanted: Reachable, lost?: Known): Way | Refused {
  const { namesake, identity, target, deleteAfter } = wanted;
  const owner = asOwner(entry, lost?.record.owner);
  const lock = lost?.record.lock ?? facts.lock;
  if (namesake === undefined) {
    if (target.username.startsWith('service-account-')) {
      const message = `username ${quote(target.username)} is refused: Keycloak gives such names to clients' service accounts`;
      return refuse({ reason: 'ReservedName', message });
    }
    const record = {
      ...(lost?.record ?? newRecord(identity, { stage: 'creating' })),
      ...identity,
      owner,
      lock,
    };
    return {
      steps: [],
      account: { ...lost, record, deleteAfter, seen: { type: 'absent', namesakeCanSignIn: false } },
    };
  }

  if (wanted.namesakeRecord) return { refusal: nameTaken(entry, { record: wanted.namesakeRecord }) };
  const isOpen = holdOf(facts) && namesake.account.enabled ? ', so they can still sign in' : '';
  const why = [
    !target.adopt && `idsync did not make it${isOpen}; choose another name, or set adopt: true`,
    namesake.account.serviceAccount && 'is a service account, which cannot be adopted',
    wanted.namesakeIsIdsync && 'is the account that idsync signs in as, which cannot be adopted',
  ].find(Boolean);
  if (why) return refuse(notOurs(identity, why));

  const { secret, copies } = lost?.record.credential ?? {};
  const record = patched(newRecord(identity, { stage: 'live', id: namesake.account.id }), {
    owner,
    home: homeIn(namesake.directory, { made: false, ...knownBy(namesake.account) }),
    lock,
    // Adopting somebody who is disabled changes nothing about them.
    lockOut: namesake.account.enabled ? undefined : { progress: 'begun', undo: 'never' },
    credential: { secret, copies, revision: target.passwordRevision },
  });
  const adoption = { subject: record, record, note: adoptionNote(entry, namesake) };
  return after([adoption], withdrawing(facts, { record, deleteAfter, seen: namesake }, wanted));
}

/** The history gets what the account had, so that a mistaken adoption can be put right. */
function adoptionNote({ spec }: Declared, seen: Found | undefined): Step['note'] {
  const note = { reason: 'Adopted', message: 'adopt the existing user' };
  if (seen === undefined) return note;
  const { account, held, defaults, links = [] } = seen;
  const fields = ['email', 'emailVerified', 'firstName', 'lastName'] as const;
  const had = [
    account.enabled ? 'been enabled' : 'been disabled',
    ...fields.flatMap((name) =>
      account[name] === undefined ? [] : `${name} ${JSON.stringify(account[name])}`,
    ),
    ...held.filter(({ id }) => !defaults.includes(id)).map(describeGrant),
    ...links.map(({ alias, userId }) => `link ${quote(userId)} of identity provider ${quote(alias)}`),
    // Any attribute may be private, so only those that are about to be overwritten are kept.
    ...Object.entries(account.attributes)
      .filter(([name, values]) => !sameJson([at(spec.attributes, name) ?? values].flat(), values))
      .map(([name, values]) => `attribute ${quote(name)} ${JSON.stringify(values)}`),
  ];
  return { ...note, history: had.map((line) => `had ${line}`) };
}

/** Why an entry whose account is gone gets no other, if it does not. */
function lossOf(record: UserRecord, { namesake, destination }: Reachable): Fault | undefined {
  const home = directoryOf(record);
  const where = home ? `directory ${quote(home.name)}` : `realm ${quote(record.realm)}`;
  const gone = (why: string): Fault => ({
    reason: 'AccountGone',
    message: `user ${quote(record.username)} is no longer in ${where}, ${why}`,
  });
  if (namesake)
    return isSamePerson(record, namesake.account) === false
      ? gone('and somebody else has that name now')
      : undefined;
  if (record.isAdopted) return gone('and idsync does not make again an account that it adopted');
  if (home === undefined || record.life.id === undefined) return undefined;
  if (destination.directory?.id !== home.id) return gone('which takes no new users now');
  return destination.directory.wouldHide && gone('or its user filter hides them');
}

/** The server comes first. The record follows once the account has been seen with the name. */
function renaming(
  { leftovers }: Facts,
  entry: Declared,
  wanted: Reachable,
  known: Known,
): { steps: Step[]; account: Known } | { refusal: Verdict } {
  const { record: user, seen } = known;
  const { info, namesake, namesakeRecord, target } = wanted;
  const { username, emailVerified = false } = target;
  if (leftovers.length > 0) {
    const message = `finishing the rename of user ${quote(user.username)}`;
    return { refusal: inProgress('WaitingForName', message, 1000) };
  }
  if (namesakeRecord) return { refusal: nameTaken(entry, { record: namesakeRecord }) };
  const found = seen.type === 'found' && seen.account.username !== username ? seen : undefined;
  const why = [
    found &&
      !info.editsUsernames &&
      !info.emailAsUsername &&
      `realm ${quote(info.name)} has "Edit username" (editUsernameAllowed) off`,
    found?.directory &&
      `they live in ${describePlace(found.directory)}; rename them there, and idsync follows`,
    (namesake ?? wanted.rival) && 'another user has that name',
    username.startsWith('service-account-') && "Keycloak gives such names to clients' service accounts",
  ].find(Boolean);
  if (why) {
    const message = `user ${quote(user.username)} cannot be renamed ${quote(username)}: ${why}`;
    return { refusal: failed({ reason: 'CannotRename', message }) };
  }

  const fields = info.emailAsUsername ? { username, email: username, emailVerified } : { username };
  const record = patched(user, { username, underWay: { renameTo: undefined } });
  const where = entry.ceiling.renamedFrom === user.username ? '' : ' in Keycloak';
  const update: Step = {
    subject: user,
    write: { type: 'update', change: { fields, attributes: [], ask: [] } },
  };
  return {
    steps: [
      ...(found ? [update] : []),
      // The mark loses to whoever has changed the record meanwhile, and keeps `movedFrom` off it from then on.
      { subject: user, intent: { underWay: { renameTo: username } }, waits: true },
      {
        subject: record,
        record,
        note: { reason: 'Renamed', message: `renamed${where} from ${quote(user.username)}` },
      },
    ],
    account: {
      ...known,
      record,
      seen: found ? { ...found, account: { ...found.account, ...fields } } : seen,
    },
  };
}

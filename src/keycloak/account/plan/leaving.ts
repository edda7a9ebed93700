// What becomes of an account whose document is gone. Nothing is destroyed at once, and only what idsync made, unless told.
// A document that is being deleted lets go of its account last, once the server has been seen to agree.
import type { Origin } from '../../../contract/history.ts';
import { RETRYING, type Verdict } from '../../../reconcile/status.ts';
import { quote } from '../../../reconcile/text.ts';
import { timestamp } from '../../../reconcile/time.ts';
import { failed, inProgress } from '../../reasons.ts';
import type { Policy } from '../entry.ts';
import type { Facts, Known } from '../facts.ts';
import type { Life, Retirement, UserRecord } from '../record.ts';
import { deleteSecrets, tidying } from './credentials.ts';
import { lentRevocations } from './holdings.ts';
import { canLock, describePlace, directoryOf, located, mayDelete } from './home.ts';
import { enabling, eviction, hasSignedOut, heldOut, lockOut, lockOutFault, staysOpen } from './lock-out.ts';
import { patched, retirementOf, type Patch } from './patch.ts';
import { isToServer, note, recordAfter, type Plan, type Step } from './steps.ts';
import { withdrawals } from './upkeep.ts';

export const DELETE_AFTER = 7 * 86_400_000;

interface Departure extends Pick<Retirement, 'cause' | 'email'> {
  readonly policy: UserRecord['accepted']['deletionPolicy'];
  /** The realm's, if a Keycloak resource lists it. */
  readonly deleteAfter: number | undefined;
  readonly now: number;
  readonly by?: Origin;
}

export function fateOf(record: UserRecord, { policy, cause, email, now, by, ...realm }: Departure): Patch {
  // An account that was never finished is of no use to anyone.
  if (record.life.id === undefined) return { life: { stage: 'deleting', by } };
  if (policy === 'retain') return RELEASED;
  const grace = realm.deleteAfter ?? record.accepted.deleteAfter ?? DELETE_AFTER;
  const isTold = !record.isAdopted || policy === 'delete';
  // Pruning deletes nothing from a directory.
  const isDated = isTold && mayDelete(record) && !(cause === 'pruning' && directoryOf(record));
  if (isDated && grace === 0) return { life: { stage: 'deleting', by } };
  const retirement = { retiredAt: now, until: isDated ? now + grace : undefined, cause, email };
  // One that is half made is disabled by idsync's own doing.
  const lockOut =
    record.life.stage === 'creating' ? ({ progress: 'begun', undo: 'whenOver' } as const) : undefined;
  return { life: { stage: 'retired', retirement, by }, lockOut: record.lockOut ?? lockOut };
}

/** The account is the user's own from then on, and so is its password. */
export const RELEASED: Patch = {
  life: { stage: 'released' },
  isAdopted: true,
  credential: { password: 'own' },
};

export function disowned({ owner, formerOwner }: UserRecord): Patch {
  return { owner: undefined, formerOwner: owner ?? formerOwner };
}

/** A longer `deleteAfter` holds at once. A shorter one may be a slip, so the account keeps its date. */
export function keptUntilOf({
  record,
  deleteAfter = 0,
}: Pick<Known, 'record' | 'deleteAfter'>): number | undefined {
  const { until, retiredAt = 0, cause } = retirementOf(record) ?? {};
  return until === undefined || cause === 'replacement' ? until : Math.max(until, retiredAt + deleteAfter);
}

/** For how long a realm must stay missing to count as gone. */
export const REALM_GONE_AFTER = 15_000;

export const LEFT = { reason: 'Retained', message: 'leave in the realm, no longer managed' };

/** What the deletion of its document does to an account. Here too, a verdict says why it cannot be finished now. */
export function departure(facts: Facts, known: Known, asked: Policy | undefined): Plan {
  const { record: user, seen, deleteAfter } = known;
  if (seen.type !== 'found' || (seen.hasLeft && !seen.account.enabled)) return removal(facts, known);
  const policy = asked === 'default' ? undefined : (asked ?? user.accepted.deletionPolicy);
  // An attempt that was cut short is nobody's account yet.
  const isRetained = policy === 'retain' && user.life.id !== undefined;
  const obstacle = isRetained ? seen.unread : (doubtAbout(known) ?? stillOpen(known));
  const first = isRetained ? withdrawals(facts, known) : [];
  if (obstacle) {
    const ending = isRetained ? first : shutOut(facts, known);
    return { steps: ending, verdict: obstacle };
  }

  const { email } = seen.account;
  const home = user.life.id === undefined ? {} : located(user, seen);
  const before = patched(recordAfter(user, first), home);
  const fate = fateOf(before, { policy, cause: 'deletion', email, deleteAfter, now: facts.now });
  const intent = {
    ...located(user, seen),
    ...fate,
    ...(isRetained && { accepted: { expiresAt: facts.access.expiresAt } }),
  };
  const leaver = { ...known, record: patched(before, intent) };
  const { steps, verdict } = planLeaver(facts, leaver, { isNews: true });
  // Whoever keeps an account and locks it at one stroke gets both.
  const rest = steps.filter(({ write }) => !isRetained || !write || !isToServer(write));
  return {
    steps: [...first, { subject: user, intent, waits: isRetained, note: newsOf(leaver) }, ...rest],
    verdict,
  };
}

function shutOut(facts: Facts, known: Known): Step[] {
  return [...eviction(facts, known), ...lockOut(facts, known, 'whenOver'), ...lentRevocations(facts, known)];
}

function newsOf(known: Known): Step['note'] {
  const { life } = known.record;
  if (life.stage !== 'retired') return life.stage === 'deleting' ? undefined : LEFT;
  const until = keptUntilOf(known);
  return {
    reason: 'Retired',
    message: `retire: keep until ${until === undefined ? 'purged' : timestamp(until)}`,
  };
}

export function planLeaver(facts: Facts, known: Known, { isNews = false } = {}): Plan {
  const { record: user, seen } = known;
  const { life } = user;
  // A slip in a document that is applied again must not cost the person their account.
  const isDue = life.stage === 'retired' && !facts.isAwaited && (keptUntilOf(known) ?? Infinity) <= facts.now;
  const isGone = life.stage !== 'retired' && seen.type !== 'found' && !isSuspect(known);
  if (life.stage === 'deleting' || isDue || isGone) return removal(facts, known, { isNews });

  const { steps, verdict } =
    life.stage === 'retired' ? whileRetired(facts, known, life, isNews) : whileFree(facts, known);
  if (steps.some(({ done }) => done === 'drop')) return { steps, verdict };
  const tidied = tidying(facts, { ...known, record: recordAfter(user, steps) });
  const obstacle = verdict ?? tidied.verdict;
  const isOver = seen.type !== 'unknown' && (user.underWay.doubtUntil ?? Infinity) <= facts.now;
  const last = obstacle ? {} : { ...disowned(user), ...(isOver && { underWay: { doubtUntil: undefined } }) };
  return { steps: [...steps, ...tidied.steps, ...note(user, last, { waits: true })], verdict: obstacle };
}

/** A lock must not be forgotten while somebody of that name can sign in. */
function isSuspect(known: Known): boolean {
  return known.record.lock !== undefined && namesakeIn(known) !== undefined;
}

function whileRetired(
  facts: Facts,
  known: Known,
  life: Extract<Life, { stage: 'retired' }>,
  isNews: boolean,
): Plan {
  const { record: user, seen } = known;
  const locked = shutOut(facts, known);
  // Nobody is listed as retired who cannot be disabled. Their document waited for that, unless it was forced.
  if (
    seen.type === 'found' &&
    seen.directory &&
    !canLock(seen.directory) &&
    staysOpen(known) &&
    !user.owner
  ) {
    const left = { reason: 'Released', message: `leave in ${describePlace(seen.directory)}` };
    return {
      steps: [...locked, { subject: user, intent: RELEASED, note: left }, ...deleteSecrets(user)],
      verdict: undefined,
    };
  }
  const isAbsent = seen.type === 'unknown' ? life.retirement.isAbsent : seen.type !== 'found' || undefined;
  const retirement = { ...life.retirement, until: keptUntilOf(known), isAbsent };
  // Pruning only marks the record, so the history hears of it here.
  const isPruned = !isNews && life.by !== undefined && seen.type === 'found';
  const news = { life: { ...life, retirement, by: isPruned ? undefined : life.by }, unlockedBy: undefined };
  const told = isPruned ? [{ subject: user, note: newsOf(known) }] : [];
  const isAtRest = !user.owner && user.lockOut?.progress === 'done' && user.lock?.isSeen !== false;
  return {
    steps: [...told, ...locked, ...note(user, news)],
    verdict: namesakeIn(known) ?? (isAtRest ? undefined : doubtAbout(known)),
  };
}

/** A released account or a stranger is left alone, but for a lock, an end date that was asked for, and its assignments. */
function whileFree(facts: Facts, known: Known): Plan {
  const { record: user, seen } = known;
  if (seen.type !== 'found') return { steps: [], verdict: namesakeIn(known) };
  const isExpired = facts.access.hasExpired;
  const isHeld = user.lock !== undefined || isExpired;
  const enabled = !isHeld && user.unlockedBy ? enabling(known, undefined) : { steps: [], faults: [] };
  const faults = [...enabled.faults, ...(isHeld ? [lockOutFault(known) ?? []].flat() : [])];
  const verdict = seen.unread ?? (faults.length > 0 ? failed(...faults) : undefined);
  const steps = [
    ...(isExpired ? lockOut(facts, known, 'whenDeclared') : heldOut(facts, known)),
    ...lentRevocations(facts, known),
    ...enabled.steps,
    ...(user.credential.password === 'own' ? deleteSecrets(user) : []),
  ];
  const isDone = user.life.stage === 'stranger' && !isHeld && !user.holdings;
  if (isDone && (seen.hasLeft || (!verdict && user.given.grants.length === 0)))
    return { steps: [...steps, { subject: user, done: 'drop', waits: true }], verdict: undefined };
  if (verdict) return { steps, verdict };
  const settled: Patch = {
    ...(user.life.stage === 'creating' && { ...located(user, seen), life: { stage: 'released' } }),
    ...(seen.account.enabled && !isHeld && { lockOut: undefined }),
    ...(isExpired && { accepted: { expiresAt: undefined } }),
    unlockedBy: undefined,
  };
  return { steps: [...steps, ...note(user, settled, { waits: true })], verdict };
}

/** Deletes the account, if it is there, and then its secret. The record goes last. */
export function removal(facts: Facts, known: Known, { isNews = false } = {}): Plan {
  const { entry, now, leftovers } = facts;
  const { record: user, seen } = known;
  const isRetry = user.life.stage === 'deleting' && !isNews;
  const life =
    user.life.stage === 'deleting'
      ? user.life
      : ({ stage: 'deleting', retirement: retirementOf(user) } as const);
  const intent: Patch = { life, underWay: { realmMissingSince: undefined } };
  const last: Step[] = [
    ...deleteSecrets(user).map((step) => ({ ...step, intent, waits: true })),
    ...[...leftovers, user].map((each): Step => ({ subject: each, done: 'drop', waits: true })),
  ];
  const wait = (verdict: Verdict, steps: Step[] = []): Plan => ({ steps, verdict });

  if (seen.type === 'unknown') return wait(seen.obstacle);
  if (seen.type === 'noRealm') {
    const { realmMissingSince = now } = user.underWay;
    const after = realmMissingSince + REALM_GONE_AFTER - now;
    const message = `realm ${quote(user.realm)} was not found; it counts as gone if it stays so for 15 s`;
    const verdict: Verdict = inProgress(RETRYING, message, after);
    if (after > 0) return wait(verdict, note(user, { underWay: { realmMissingSince } }));
  }
  if (seen.type !== 'found' || (seen.hasLeft && !seen.account.enabled)) {
    const obstacle = entry.type === 'deleting' ? namesakeIn(known) : undefined;
    return obstacle ? wait(obstacle) : { steps: last, verdict: undefined };
  }

  const locked = lockOut(facts, known, 'whenOver');
  const doubt = doubtAbout(known);
  if (doubt) return wait(doubt, shutOut(facts, known));
  const marked = { ...located(user, seen), ...intent };
  if (!mayDelete(patched(user, marked))) {
    // What reads as disabled may not be stored so, and there will be no audit to find out.
    const again = hasSignedOut(facts, user) ? known : { ...known, record: { ...user, lockOut: undefined } };
    const where = seen.directory
      ? describePlace(seen.directory)
      : "the realm, to hide the directory's user of that name";
    const left: Step = {
      subject: user,
      note: { reason: 'Released', message: `leave in ${where}` },
      waits: true,
    };
    return {
      steps: [
        ...note(user, intent),
        ...lockOut(facts, again, 'whenOver'),
        ...lentRevocations(facts, known),
        left,
        ...last,
      ],
      verdict: undefined,
    };
  }
  // Only a sign-out tells the applications. If the server will not delete the account, it may still disable it.
  const signOut: Step = { subject: user, intent: marked, write: { type: 'signOut' } };
  const isOut = !seen.account.enabled && (user.lockOut?.progress === 'done' || user.life.id === undefined);
  const hasTried = isRetry && user.lockOut !== undefined;
  const first = isOut
    ? []
    : hasTried && seen.account.enabled
      ? locked
      : [{ ...signOut, intent: { ...marked, lockOut: { progress: 'begun', undo: 'never' } } } satisfies Step];
  return {
    steps: [...first, { subject: user, intent: marked, write: { type: 'delete' } }, ...last],
    verdict: undefined,
  };
}

/** Why it is not known what has become of the account. */
function doubtAbout({ seen }: Known): Verdict | undefined {
  if (seen.type !== 'found') return seen.type === 'unknown' ? seen.obstacle : undefined;
  return seen.directory && (!seen.hasLeft || seen.account.enabled) ? seen.unread : undefined;
}

function stillOpen(known: Known): Verdict | undefined {
  const wayOn =
    '; remove them from the directory or, to leave them their access, delete the document with --force';
  const isDeleted = !known.record.isAdopted && mayDelete(known.record) && known.deleteAfter === 0;
  const fault = staysOpen(known) && !isDeleted ? lockOutFault(known, wayOn) : undefined;
  return fault && failed(fault);
}

/** After a realm is imported again or `state` is restored, the account may live on under an id that is not known. */
export function namesakeIn({ record, seen }: Known): Verdict | undefined {
  if (seen.type !== 'absent' || !seen.namesakeCanSignIn) return undefined;
  return failed({
    reason: 'AccountUnknown',
    message: `user ${quote(record.username)} can still sign in to realm ${quote(record.realm)}, but idsync has no record of that account's id, and will not touch it; disable or delete it in Keycloak`,
  });
}

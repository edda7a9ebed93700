// When an assignment begins and ends, and what it gives meanwhile. Its own key and its account's both ask here.
import type { AssignmentStatus } from '../../contract/assignments.ts';
import type { Origin } from '../../contract/history.ts';
import { union } from '../../reconcile/json.ts';
import { quote } from '../../reconcile/text.ts';
import { parseDuration, parseTime, timestamp } from '../../reconcile/time.ts';
import { listsOf, namesIn, sameName, type Lists } from '../access/grants.ts';
import { sameRealm } from '../names.ts';
import type { Fault } from '../reasons.ts';
import type { AssignmentRecord, Ending } from './record.ts';
import type { Offer, Request } from './request.ts';
import type { AssignmentSpec } from './spec.ts';

const DAY = 86_400_000;
/** For how long a request waits for an answer, or for its account. */
export const LAPSE = 7 * DAY;
const MOST_SPECS = 200;

/** What is so now. */
export interface Case {
  readonly request?: Request;
  readonly offer?: Offer;
  readonly now: number;
}

export function newRecord(
  request: Request,
  earlier: AssignmentRecord | undefined,
  now: number,
): AssignmentRecord {
  const { rid, environment, origin: by } = request;
  // A status that is younger than the earlier record shows a restore of `state`, whatever their revisions.
  const isUnknown = (request.told?.record.bornAt ?? 0) > (earlier?.bornAt ?? 0);
  const revision = isUnknown ? 0 : (earlier?.revision ?? 0);
  const spent = earlier ? spentBy(earlier) : [];
  const withdrawn = earlier && withdrawnLately(earlier, now);
  return {
    revision,
    environment,
    rid,
    bornAt: now,
    specs: [],
    spent,
    withdrawn,
    asked: { at: now, by },
    askers: [],
  };
}

export function spentBy({ spent, specs, term }: AssignmentRecord): string[] {
  return union(spent, term && specs).slice(-MOST_SPECS);
}

/** The specs of this name that were deleted with no answer. An approver may still have one of them in mind. */
export function withdrawnLately(
  record: AssignmentRecord,
  now: number,
): NonNullable<AssignmentRecord['withdrawn']> {
  const { withdrawn = [], specs, account, term, end } = record;
  const own = account && !term && end?.why === 'deleted' ? specs.map((spec) => ({ spec, at: end.at })) : [];
  return [...withdrawn, ...own].filter(({ at }) => now < at + DAY).slice(-MOST_SPECS);
}

/** A restore may change Cosmos's id for a document, and another writer may drop its status. A new document has neither. */
export function isAbout(record: AssignmentRecord, request: Request): boolean {
  return !record.isGone && (request.rid === record.rid || request.told?.record.bornAt === record.bornAt);
}

/** Whether `state` has been restored to before the status was written. */
export function isRestored({ revision }: AssignmentRecord, { told }: Request): boolean {
  return told !== undefined && told.record.revision > revision;
}

export function ended(record: AssignmentRecord, why: Ending, at: number, by?: Origin): AssignmentRecord {
  return { ...record, waitingSince: undefined, end: record.end ?? { why, at, by } };
}

/** The record as the documents and the clock now make it. Doing this again changes nothing. */
export function advance(before: AssignmentRecord, { request, offer, now }: Case): AssignmentRecord {
  const isOurs = request !== undefined && isAbout(before, request);
  const known = isOurs && isRestored(before, request) ? recovered(before, request, now) : before;
  if (known.end) return isOurs ? { ...known, rid: request.rid } : known;
  // This comes first, so that no edit brings back one whose time is up.
  if ((known.term?.ends ?? Infinity) <= now) return ended(known, 'expired', known.term?.ends ?? now);
  if (!isOurs) return ended(known, 'deleted', now);
  if (request.isDeleting) return ended(known, 'deleted', now, request.origin);
  const { spec, hash } = request;
  if (spec === undefined) return known;

  const record = withRequest(known, request, now);
  const approval = offer?.profile?.approvers && approvalOf(record, spec);
  const isUnapproved = offer?.profile?.approvers !== undefined && !approval;
  if (offer && !offer.profile?.approvers && !approvalOf(record, spec) && record.spent.includes(hash))
    return ended(record, 'spent', now);

  const { term } = record;
  const from = term?.from ?? approval?.at ?? now;
  const allowed = windowWithin(spec, approval?.times, offer?.profile?.maxDuration, from);
  const basis = basisOf(record, hash);
  const isSound = offer && record.account && !isUnapproved && !whyNot(record, spec, offer);
  // Only a new spec or a new approval gives more time. Anything else can only take some away.
  const next =
    isSound && basis !== term?.basis && (!term || record.specs.at(-1) === hash)
      ? { from, basis, ...allowed }
      : term && {
          ...term,
          starts: Math.max(term.starts, allowed.starts),
          ends: earlier(term.ends, allowed.ends),
        };
  const ends = next ? next.ends : windowOf(spec, now).ends;
  if (ends !== undefined && ends <= now)
    return ended({ ...record, term: term && next }, 'expired', term ? now : ends);

  // Else a misspelt name would wait for whoever first takes it.
  const isUnfound = !record.account && windowOf(spec, now).starts <= now;
  const waitingSince =
    isUnapproved || isUnfound ? (record.waitingSince ?? now) : offer ? undefined : record.waitingSince;
  if ((waitingSince ?? Infinity) + LAPSE <= now)
    return ended(record, 'lapsed', (waitingSince ?? now) + LAPSE);
  return { ...record, term: next, waitingSince };
}

/** An approval makes the spec the latest that was asked for, even if it is an old one. */
export function approved(
  record: AssignmentRecord,
  by: Origin,
  { request, offer, now }: Required<Case>,
): AssignmentRecord {
  const { profile = '', startsAt, expiresAt, duration } = request.spec ?? {};
  const specs = [...record.specs.filter((each) => each !== request.hash), request.hash];
  const approval = { by, at: now, profile, grants: offer.grants, times: { startsAt, expiresAt, duration } };
  return advance({ ...record, specs, approval }, { request, offer, now });
}

function withRequest(
  record: AssignmentRecord,
  { hash, origin, rid, environment }: Request,
  now: number,
): AssignmentRecord {
  const askers = union(record.askers, origin?.principal === undefined ? [] : [origin.principal]);
  const known = { ...record, rid, askers, environment: record.account ? record.environment : environment };
  if (record.specs.includes(hash)) return known;
  const specs = [...record.specs, hash].slice(-MOST_SPECS);
  return { ...known, specs, asked: { at: now, by: origin }, waitingSince: undefined };
}

/** The status has outlived what the record knew. It can end the assignment, or keep it to its times, and gives nothing. */
function recovered(before: AssignmentRecord, request: Request, now: number): AssignmentRecord {
  const { told, hash } = request;
  if (told === undefined) return before;
  const [starts, ends, endedAt = now] = [told.startsAt, told.expiresAt, told.endedAt].map((time) =>
    parseTime(time ?? ''),
  );
  const { revision, bornAt, ending } = told.record;
  const record = { ...withRequest(before, request, now), revision, bornAt };
  const term =
    starts === undefined
      ? record.term
      : {
          from: Math.min(starts, now),
          starts,
          ...record.term,
          ends: earlier(record.term?.ends, ends),
          basis: basisOf(record, hash),
        };
  return ending ? ended({ ...record, term }, ending, endedAt) : { ...record, term };
}

function basisOf({ approval }: AssignmentRecord, hash: string): string {
  return `${hash} ${approval?.at ?? ''}`;
}

/** Another profile needs an approval of its own. */
export function approvalOf(
  { approval }: AssignmentRecord,
  spec: AssignmentSpec | undefined,
): AssignmentRecord['approval'] {
  return approval?.profile === spec?.profile ? approval : undefined;
}

type Times = Pick<AssignmentSpec, 'startsAt' | 'expiresAt' | 'duration'>;
interface Window {
  readonly starts: number;
  readonly ends?: number;
}

function windowOf({ startsAt = '', expiresAt = '', duration }: Times, from: number): Window {
  const starts = parseTime(startsAt) ?? from;
  return {
    starts: Math.max(starts, from),
    ends: duration ? starts + parseDuration(duration) : parseTime(expiresAt),
  };
}

function windowWithin(
  times: Times,
  approved: Times | undefined,
  longest: string | undefined,
  from: number,
): Window {
  const [asked, allowed] = [windowOf(times, from), windowOf(approved ?? times, from)];
  const starts = Math.max(asked.starts, allowed.starts);
  const last = longest === undefined ? undefined : starts + parseDuration(longest);
  return { starts, ends: earlier(earlier(asked.ends, allowed.ends), last) };
}

function earlier(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);
}

/** Why it cannot have all that it asks for. With this, one that has not begun does not. */
function whyNot(
  { asked, term }: AssignmentRecord,
  spec: AssignmentSpec,
  { profile, fault }: Offer,
): Fault | undefined {
  if (profile?.maxDuration === undefined) return fault;
  const { starts, ends = Infinity } = windowOf(spec, term?.from ?? asked.at);
  const within = `profile ${profile.name} allows at most ${profile.maxDuration} (maxDuration)`;
  const message = `${within}, and this ${ends === Infinity ? 'has no duration or expiresAt' : 'asks for longer'}`;
  return ends - starts > parseDuration(profile.maxDuration) ? { reason: 'TooLong', message } : undefined;
}

export interface Standing {
  readonly state: AssignmentStatus['state'];
  /** What it gives when it is active, or would once approved. */
  readonly gives?: Required<Lists>;
  readonly awaitsApproval?: boolean;
  /** Its spec asks for a later end, which it does not get, having been applied before. */
  readonly isOldFile?: boolean;
  readonly fault?: Fault;
}

/** For a record that has been advanced. `username` is the one that its account has now. */
export function standingOf(
  record: AssignmentRecord,
  { request, offer, now }: Case,
  username?: string,
): Standing {
  const { end, term, account } = record;
  if (end) return { state: end.why === 'denied' ? 'denied' : 'ended' };
  const { spec, environment } = request ?? {};
  if (!spec || !offer) return { state: 'pending' };
  const isSame =
    !account ||
    (sameRealm(account, offer) &&
      environment === record.environment &&
      [account.username, username].includes(spec.username));
  if (!isSame)
    return {
      state: 'pending',
      fault: boundElsewhere({ ...account, username: username ?? account.username }),
    };

  const fault = whyNot(record, spec, offer);
  const approval = offer.profile?.approvers && approvalOf(record, spec);
  const isUnapproved = offer.profile?.approvers !== undefined && !approval;
  if (!term || isUnapproved)
    return {
      state: 'pending',
      gives: offer.grants,
      awaitsApproval: isUnapproved && !!account && !fault,
      fault,
    };

  const all = namesIn(offer.grants);
  const gives = all.filter(
    (name) => !approval || namesIn(approval.grants).some((each) => sameName(each, name)),
  );
  const [asked, allowed] = [windowOf(spec, term.from), windowOf(approval?.times ?? spec, term.from)];
  const outlasts = (ends = Infinity): boolean => (asked.ends ?? Infinity) > ends;
  const isWider = gives.length < all.length || outlasts(allowed.ends) || asked.starts < allowed.starts;
  return {
    state: term.starts <= now ? 'active' : 'scheduled',
    gives: listsOf(gives),
    awaitsApproval: isWider && !fault,
    isOldFile: !isWider && !fault && outlasts(term.ends),
    fault,
  };
}

export function boundElsewhere({ username, realm }: NonNullable<AssignmentRecord['account']>): Fault {
  const message = `it is bound to user ${quote(username)} in realm ${quote(realm)}, and can give nothing to anybody else; for another person, realm or environment apply a new assignment`;
  return { reason: 'AccountChanged', message };
}

export function describeEnd({ why, at, by }: NonNullable<AssignmentRecord['end']>): string {
  const whom = by ? ` by ${by.actor}` : '';
  return {
    expired: `it expired at ${timestamp(at)}`,
    deleted: `it was deleted${whom}`,
    denied: `it was denied${whom}${by?.reason ? `: ${by.reason}` : ''}`,
    lapsed: 'it waited for 7 days, for an answer or for its account',
    left: 'its user has left, or is gone from the realm',
    spent: 'this very spec has been in force before, under the same name',
  }[why];
}

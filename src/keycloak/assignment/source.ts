// The assignments that are bound to an account, as its sources.
import type { Origin } from '../../contract/history.ts';
import { timestamp } from '../../reconcile/time.ts';
import { digest } from '../../runtime/digest.ts';
import { findByIds, type Stores } from '../../runtime/store.ts';
import type { Source } from '../access/effective.ts';
import type { Holder } from '../account/holder.ts';
import { isAssignment, isLeaver } from '../account/plan/leaver.ts';
import type { UserRecord } from '../account/record.ts';
import { byIdsync, UNKNOWN } from '../engine/plan.ts';
import { rulesOf } from '../profile/source.ts';
import type { Context } from '../server/context.ts';
import { assignmentId, parseAssignment, type AssignmentRecord } from './record.ts';
import { readOffer, requestIn, type Request } from './request.ts';
import { advance, approvalOf, describeEnd, standingOf, type Case } from './term.ts';

/** What Cosmos says of one assignment. Either part may be missing. */
export interface Assigned {
  readonly id: string;
  readonly request?: Request;
  readonly record?: AssignmentRecord;
}

const AT_ONCE = 1000;

/** It reads nothing for accounts that have none. */
export async function readAssigned(
  stores: Stores,
  namespace: string,
  accounts: readonly UserRecord[],
): Promise<Assigned[]> {
  const all = accounts.flatMap(({ holdings = {} }) => Object.keys(holdings).filter(isAssignment));
  const assigned: Assigned[] = [];
  while (all.length > 0) {
    const ids = all.splice(0, AT_ONCE);
    // In the reverse of the order in which they are written, so that no status looks ahead of its record.
    const documents = new Map(
      (await findByIds(stores.services, ids, namespace)).map((each) => [each.id, requestIn(each)]),
    );
    const records = new Map(
      (await findByIds(stores.state, ids.map(assignmentId), namespace)).map((each) => [each.id, each]),
    );
    assigned.push(
      ...ids.map((id) => ({
        id,
        request: documents.get(id),
        record: parseAssignment(records.get(assignmentId(id))),
      })),
    );
  }
  return assigned;
}

export async function assignmentSources(
  context: Context,
  { entry, record, isAwaited, now, assigned = [] }: Holder & { readonly assigned?: readonly Assigned[] },
): Promise<Source[]> {
  const sources: Source[] = [];
  for (const each of assigned) {
    const holding = record?.holdings?.[each.id];
    if (!record || !holding) continue;
    const source = sourceOf(each, record, { ...(await readOffer(context, each.request)), now });
    // It stays on the account's record until its own has the end.
    const hasLeft = holding.hasLeft ?? isLeaver(entry, record, isAwaited);
    sources.push(hasLeft ? { ...source, starts: Infinity } : source);
  }
  return sources;
}

/** It ends by the documents and the clock alone. It begins, or lasts longer, only once its own key has stored that. */
export function sourceOf(
  { id: document, request, record: stored }: Assigned,
  account: UserRecord,
  { offer, now }: Omit<Case, 'request'>,
): Source & Required<Pick<Source, 'assigned'>> {
  const { boundAs, held, outcome } = account.holdings?.[document] ?? {};
  const over = (origin?: Origin): ReturnType<typeof sourceOf> => ({
    document,
    grants: {},
    ends: 0,
    origin,
    assigned: { version: 'over' },
  });
  const waiting = { document, grants: {}, starts: Infinity, assigned: { version: 'waiting' } };
  // The account's record is written first.
  if (stored === undefined) return request && !request.isDeleting ? waiting : over();
  const record = advance(stored, { request, offer, now });
  if (record.end) return over(record.end.by ?? byIdsync(describeEnd(record.end)));
  if (record.account && record.account.id !== boundAs) return over();
  const { state, gives } = standingOf(record, { request, offer, now }, account.username);
  if (!stored.term || !record.term || !record.account || !gives || state === 'pending')
    return {
      ...waiting,
      grants: offer?.grants ?? {},
      origin: byIdsync('it gives nothing until it is mended or approved'),
    };

  const starts = Math.max(stored.term.starts, record.term.starts);
  const ends = Math.min(stored.term.ends ?? Infinity, record.term.ends ?? Infinity);
  const profile = offer?.profile && rulesOf(offer.profile);
  const isSame = held !== undefined && held.profile === profile?.name;
  // Where only the profile can have changed since it was given, whoever edited that has asked.
  const isProfiles = isSame && outcome && offer?.profile && !record.approval;
  return {
    document,
    grants: gives,
    starts,
    ends,
    limits: offer?.limits,
    profile,
    heldSince: isSame ? held.since : undefined,
    origin: isProfiles ? offer.profile?.origin : originOf(record, request, ends),
    assigned: { version: digest(gives, starts, record.term.ends, state, profile, offer?.limits) },
  };
}

/** Who asked, why, on whose word, and until when. */
function originOf(record: AssignmentRecord, request: Request | undefined, ends: number): Origin {
  const { by = UNKNOWN } = record.asked;
  const approval = approvalOf(record, request?.spec);
  const reasons = [
    request?.spec?.reason ?? by.reason,
    approval && `approved by ${approval.by.actor}`,
    ends < Infinity && `until ${timestamp(ends)}`,
  ];
  return { ...by, reason: reasons.filter(Boolean).join('; ') || undefined };
}

/** Whether its status has yet to tell what its account's record now says of it, or what time has done. */
export function isBehind({ id, request }: Assigned, account: UserRecord | undefined, now: number): boolean {
  const holding = account?.holdings?.[id];
  if (request === undefined) return holding === undefined;
  const { holding: told, until = Infinity } = request.told?.record ?? {};
  // `revoke` finds it by the name in its status.
  const name = holding && request.told?.account?.username;
  return told !== digest(holding) || until <= now || (name !== undefined && name !== account?.username);
}

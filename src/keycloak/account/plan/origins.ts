// For the history: on whose account a step is taken.
import type { Origin } from '../../../contract/history.ts';
import { sameJson } from '../../../reconcile/json.ts';
import { timestamp } from '../../../reconcile/time.ts';
import { sourcesOf, type Access } from '../../access/effective.ts';
import { givenAs } from '../../access/given.ts';
import { leavesOut, nameOf } from '../../access/grants.ts';
import { sliceWithdraws } from '../../access/limits.ts';
import { byIdsync, DRIFTED, UNKNOWN } from '../../engine/plan.ts';
import type { Facts } from '../facts.ts';
import type { UserRecord } from '../record.ts';
import { keptUntilOf } from './leaving.ts';
import type { Step, Write } from './steps.ts';

export function originOfStep(facts: Facts, { write }: Step): Origin {
  const { entry, takes, now } = facts;
  const known = takes ? undefined : facts.known;
  const { lock = facts.lock, unlockedBy, life, lockOut } = known?.record ?? {};
  const locksOut = write?.type === 'disable' || write?.type === 'signOut' || write?.type === 'spoilPassword';
  const keptUntil = (known && keptUntilOf(known)) ?? Infinity;
  const expiry = facts.access.expiresAt ?? Infinity;
  const hasDocument = entry.type !== 'missing' && entry.type !== 'nobody';
  const isNews = hasDocument && (entry.verdict?.reason ?? 'Queued') === 'Queued';

  if (locksOut && lock?.isSeen === false) return lock.by;
  if ((write?.type === 'enable' || write?.type === 'signOut') && unlockedBy) return unlockedBy;
  if (life && 'by' in life && life.by) return life.by;
  if (keptUntil <= now) return byIdsync(`it was to be kept until ${timestamp(keptUntil)}`);
  if (locksOut && expiry <= now && lockOut?.progress !== 'done' && !isNews)
    return byIdsync(`it expired at ${timestamp(expiry)}`);
  const ofSource = known && write && !locksOut && originInSources(facts.access, known.record, write, isNews);
  if (ofSource) return ofSource;
  // What the document asks for had been done.
  if (!hasDocument || (entry.type !== 'deleting' && entry.verdict?.phase === 'complete')) return DRIFTED;
  return entry.origin ?? UNKNOWN;
}

/** For a write that another document than the owner has called for: its slice, or a further source. */
function originInSources(
  access: Access,
  { given, accepted }: UserRecord,
  write: Write,
  isNews: boolean,
): Origin | undefined {
  const { limits, lists } = access;
  const [grant] = write.type === 'grant' || write.type === 'revoke' ? write.grants : [];
  const name = grant && nameOf(grant);
  const earlier = grant && write.type === 'revoke' ? givenAs(given.grants, grant) : undefined;
  if (earlier?.isLent) return byIdsync('no source gives it any more');
  const sources = name && write.type === 'grant' ? sourcesOf(access, name) : [];
  if (sources[0] && !sources.some(({ owner }) => owner)) return sources[0].origin ?? UNKNOWN;
  if (limits?.type !== 'slice') return undefined;
  const isWithdrawn = name && earlier && sliceWithdraws(limits.lists, name) && !leavesOut(lists, name);
  const isEdited = !isNews && accepted.limits && !sameJson(limits.lists, accepted.limits);
  return isWithdrawn || isEdited ? (limits.origin ?? UNKNOWN) : undefined;
}

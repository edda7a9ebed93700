// For the history: on whose account a step is taken.
import type { Origin } from '../../../contract/history.ts';
import { sameJson } from '../../../reconcile/json.ts';
import { timestamp } from '../../../reconcile/time.ts';
import { byIdsync, DRIFTED, UNKNOWN } from '../../engine/plan.ts';
import type { Facts } from '../facts.ts';
import { keptUntilOf } from './leaving.ts';
import type { Step } from './steps.ts';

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
  const { limits } = facts.access;
  const accepted = known?.record.accepted.limits;
  if (
    limits?.type === 'slice' &&
    accepted &&
    !sameJson(limits.lists, accepted) &&
    !isNews &&
    write &&
    !locksOut
  )
    return limits.origin ?? UNKNOWN;
  // What the document asks for had been done.
  if (!hasDocument || (entry.type !== 'deleting' && entry.verdict?.phase === 'complete')) return DRIFTED;
  return entry.origin ?? UNKNOWN;
}

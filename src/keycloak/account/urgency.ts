// From when an account's runs have access to end. Pure.
import { leavesOut, sliceWithdraws } from '../access/ceiling.ts';
import type { Facts, Known } from './facts.ts';
import { givenAs, mayKeepLink } from './plan/grants.ts';
import { expiryOf, holdOf } from './plan/lock-out.ts';
import type { Step } from './plan/steps.ts';
import type { GivenGrant, UserRecord } from './record.ts';

/** Infinity if none is to end. */
export function accessEndsAt(facts: Facts, steps: readonly Step[]): number {
  const { known, now } = facts;
  if (known === undefined) return Infinity;
  if (steps.some(({ urgent }) => urgent) || isOwed(facts, known)) return now;
  const expiry = expiryOf(facts) ?? Infinity;
  return expiry > now ? expiry : Infinity;
}

/** Whether the account is seen to have access that it is to lose. It needs no plan, so the facts can ask it. */
export function hasTooMuch(facts: Facts, { record, seen }: Pick<Known, 'record' | 'seen'>): boolean {
  if (seen.type !== 'found') return false;
  const isOut = facts.entry.type === 'deleting' || holdOf({ ...facts, known: { record } }) !== undefined;
  const isHeld = (given: GivenGrant): boolean => seen.held.some((grant) => givenAs([given], grant));
  return (isOut && seen.account.enabled) || withdrawn(facts, record).some(isHeld);
}

function withdrawn({ entry: { ceiling, limits } }: Facts, { given }: UserRecord): GivenGrant[] {
  return given.grants.filter((each) => leavesOut(ceiling, each) || sliceWithdraws(limits, each));
}

/** An account that cannot be read has no steps, so this goes by the documents and the record. */
function isOwed(facts: Facts, { record, seen }: Known): boolean {
  const { type, ceiling, limits } = facts.entry;
  const { life, lockOut, given } = record;
  if (seen.type === 'absent' || seen.type === 'noRealm') return false;
  const isLeaving = type === 'deleting' || life.stage === 'retired' || life.stage === 'deleting';
  if (isLeaving && life.stage !== 'released' && lockOut?.progress !== 'done') return true;
  if (seen.type === 'found' && !seen.unread) return false;
  return (
    (holdOf(facts) !== undefined && lockOut?.progress !== 'done') ||
    withdrawn(facts, record).length > 0 ||
    given.links.some((alias) => !mayKeepLink(alias, ceiling, limits))
  );
}

// From when an account's runs have access to end.
import { givenAs, takesBack, type GivenGrant } from '../../access/given.ts';
import type { Facts, Known } from '../facts.ts';
import type { UserRecord } from '../record.ts';
import { mayKeepLink } from './grants.ts';
import { owesAssignments } from './holdings.ts';
import { holdOf } from './lock-out.ts';

export function accessEndsAt(facts: Facts): number | undefined {
  const { known, access, now } = facts;
  return known && (isOwed(facts, known) ? now : access.endsAt);
}

/** Whether the account is seen to have access that it is to lose. It needs no plan, so the facts can ask it. */
export function hasTooMuch(facts: Facts, { record, seen }: Pick<Known, 'record' | 'seen'>): boolean {
  if (seen.type !== 'found') return false;
  const isOut = facts.entry.type === 'deleting' || holdOf({ ...facts, known: { record } }) !== undefined;
  const isHeld = (given: GivenGrant): boolean => seen.held.some((grant) => givenAs([given], grant));
  return (isOut && seen.account.enabled) || withdrawn(facts, record).some(isHeld);
}

function withdrawn({ access }: Facts, { given }: UserRecord): GivenGrant[] {
  return given.grants.filter((each) => takesBack(access, each, each));
}

/** An account that cannot be read has no steps, so this goes by the documents and the record. */
function isOwed(facts: Facts, { record, seen }: Known): boolean {
  const { type } = facts.entry;
  const { life, lockOut, given } = record;
  if (seen.type === 'absent' || seen.type === 'noRealm') return false;
  const isLeaving = type === 'deleting' || life.stage === 'retired' || life.stage === 'deleting';
  if (isLeaving && life.stage !== 'released' && lockOut?.progress !== 'done') return true;
  if (seen.type === 'found' && !seen.unread) return false;
  return (
    (holdOf(facts) !== undefined && lockOut?.progress !== 'done') ||
    withdrawn(facts, record).length > 0 ||
    owesAssignments(facts.access, record) ||
    given.links.some((alias) => !mayKeepLink(alias, facts.access))
  );
}

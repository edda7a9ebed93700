// Whether a workload's run has access to end. Pure.
import { leavesOut } from '../access/ceiling.ts';
import type { Facts } from './facts.ts';
import type { Step } from './plan.ts';
import type { ClientRecord } from './record.ts';

/** These end access, so they are tried even after a failure. */
export const URGENT: Step['type'][] = ['disable', 'revoke', 'delete'];

/** A client that cannot be read has no steps, so that goes by the documents and its record. */
export function endsAccess(facts: Facts, steps: readonly Step[]): boolean {
  return (
    steps.some(({ type }) => URGENT.includes(type)) ||
    facts.unreached.some(({ records }) => records.some(({ record }) => isOwed(facts, record)))
  );
}

function isOwed({ workload, identity }: Facts, record: ClientRecord): boolean {
  // One that is retired is disabled already.
  if (record.keptUntil !== undefined) return false;
  if (workload.type === 'missing') return Boolean(record.condemned);
  if (workload.type === 'deleting') return true;
  const hasLostIdentity =
    identity === undefined ||
    identity.type === 'gone' ||
    (identity.resource ?? record.resource) !== record.resource;
  return (
    (record.resource !== undefined && hasLostIdentity) ||
    (record.given ?? []).some((each) => leavesOut(workload.ceiling, each))
  );
}

// Which roles and groups an account must lose, and which it may be given.
import { sameJson } from '../../../reconcile/json.ts';
import type { SliceLimits } from '../../kinds.ts';
import type { Grant } from '../../ports.ts';
import type { Declared } from '../entry.ts';
import type { Known, Reachable } from '../facts.ts';
import type { GivenGrant } from '../record.ts';
import {
  leavesOut,
  manages,
  nameOf,
  sliceAllows,
  sliceWithdraws,
  type Ceiling,
  type GrantName,
} from './ceiling.ts';
import { describeGrant, describeName } from './steps.ts';
import type { Fault } from './verdicts.ts';

/** All that says which grants an account may keep. */
export interface Allowance {
  readonly ceiling: Ceiling;
  /** Undefined if it could not be worked out. Names are then enough. */
  readonly target?: { readonly grants: readonly Grant[]; readonly banned?: readonly string[] };
  readonly limits?: SliceLimits;
  readonly given: readonly GivenGrant[];
  /** The ids of the realm's default role and groups, which are never taken away. */
  readonly defaults?: readonly string[];
  /** The ids of grants that are banned, besides those that the target lists. */
  readonly banned?: readonly string[];
}

const isNamed = (grant: Grant, { type, name, client }: GrantName): boolean =>
  sameJson(nameOf(grant), { type, name, client });

/** How idsync gave it, if it did. */
export function givenAs(given: readonly GivenGrant[], grant: Grant): GivenGrant | undefined {
  return given.find(({ id }) => id === grant.id) ?? given.find((each) => isNamed(grant, each));
}

export function mustLose(
  { ceiling, target, limits, given, defaults = [], banned = [] }: Allowance,
  grant: Grant,
): boolean {
  if (defaults.includes(grant.id) || target?.grants.some(({ id }) => id === grant.id)) return false;
  if ([...banned, ...(target?.banned ?? [])].includes(grant.id)) return true;
  // One that an administrator has renamed goes by its old name too, until that names another.
  const earlier = givenAs(given, grant);
  const isFree = earlier && !target?.grants.some((other) => isNamed(other, earlier));
  const names = [nameOf(grant), ...(isFree ? [earlier] : [])];
  if (names.every((name) => leavesOut(ceiling, name))) return true;
  // What somebody else gave is not the slice's to take.
  return earlier !== undefined && names.every((name) => sliceWithdraws(limits, name));
}

/** Gives the new name of each grant that the document still lists by its old one. */
export function renamedAmong(held: readonly Grant[], allowance: Allowance): Fault[] {
  const { ceiling, given, target } = allowance;
  return held.flatMap((grant) => {
    const earlier = given.find(({ id }) => id === grant.id);
    const isStale = earlier && manages(ceiling, grant.type) && !leavesOut(ceiling, earlier);
    if (!isStale || target?.grants.some((other) => isNamed(other, earlier)) || isNamed(grant, earlier))
      return [];
    return {
      reason: 'Renamed',
      message: `${describeName(earlier)} is now ${describeGrant(grant)}, and stays until it is no longer listed`,
    };
  });
}

/** An action's entry may list what its slice has since left out. What the account has stays, and no more is given. */
export function withinLimits(
  { action, limits, ceiling }: Declared,
  wanted: Reachable,
  { record, seen }: Known,
): Reachable {
  const { target } = wanted;
  const held = seen.type === 'found' ? seen.held : [];
  const withheld = target.grants.filter(
    (grant) =>
      action && limits && !sliceAllows(limits, nameOf(grant)) && !held.some(({ id }) => id === grant.id),
  );
  const faults = [
    ...wanted.faults,
    ...withheld.map((grant): Fault => ({
      reason: 'NotAllowed',
      message: `its slice does not allow ${describeGrant(grant)}`,
    })),
    ...renamedAmong(held, { ceiling, target, given: record.given.grants }),
  ];
  return {
    ...wanted,
    faults,
    target: { ...target, grants: target.grants.filter((grant) => !withheld.includes(grant)) },
  };
}

/** What is about to be given is recorded first, so that it can be taken back after a crash. */
export function withGiven(given: readonly GivenGrant[], grants: readonly Grant[]): GivenGrant[] {
  const others = given.filter(
    (each) => !grants.some((grant) => grant.id === each.id || isNamed(grant, each)),
  );
  const key = ({ type, client, name }: GivenGrant): string => [type, client, name].join(' ');
  return [...others, ...grants.map((grant) => ({ ...nameOf(grant), id: grant.id }))].sort((a, b) =>
    key(a) < key(b) ? -1 : 1,
  );
}

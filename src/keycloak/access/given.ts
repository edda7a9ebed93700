// What idsync has given an account or a client, and what it must take away.
import type { Grant } from '../ports.ts';
import type { Fault } from '../reasons.ts';
import { sourcesOf, type Access } from './effective.ts';
import {
  describeGrant,
  describeName,
  hasList,
  leavesOut,
  nameOf,
  sameName,
  type GrantName,
} from './grants.ts';
import { sliceWithdraws } from './limits.ts';

/** Its id outlives a rename, and its name an import. */
export interface GivenGrant extends GrantName {
  readonly id?: string;
  /** The other sources than the owner that it was given for. It goes when its last source does. */
  readonly lentBy?: readonly string[];
}

/** All that says which grants an account may keep. */
export interface Allowance {
  readonly access: Access;
  /** What the realm makes of `access`. Undefined if that could not be worked out: names are then enough. */
  readonly target?: { readonly grants: readonly Grant[]; readonly banned?: readonly string[] };
  readonly given: readonly GivenGrant[];
  /** The ids of the realm's default role and groups, which are never taken away. */
  readonly defaults?: readonly string[];
  /** The ids of grants that are banned, besides those that the target lists. */
  readonly banned?: readonly string[];
}

const isNamed = (grant: Grant, name: GrantName): boolean => sameName(nameOf(grant), name);

/** How idsync gave it, if it did. */
export function givenAs(given: readonly GivenGrant[], grant: Grant): GivenGrant | undefined {
  return given.find(({ id }) => id === grant.id) ?? given.find((each) => isNamed(grant, each));
}

/** `earlier` is how idsync gave it. What somebody else gave goes only by the owner's own list. */
export function takesBack(access: Access, name: GrantName, earlier: GivenGrant | undefined): boolean {
  if (sourcesOf(access, name).length > 0) return false;
  if (leavesOut(access.lists, name)) return true;
  return (
    earlier !== undefined && (earlier.lentBy !== undefined || sliceWithdraws(access.limits?.lists, name))
  );
}

/** Whether grants of this type may have to be given or taken away. */
export function manages(access: Access, given: readonly GivenGrant[], type: Grant['type']): boolean {
  return (
    hasList(access.lists, type) ||
    access.grants.some((each) => each.type === type) ||
    given.some((each) => each.type === type && takesBack(access, each, each))
  );
}

export function mustLose(
  { access, target, given, defaults = [], banned = [] }: Allowance,
  grant: Grant,
): boolean {
  const earlier = givenAs(given, grant);
  // An action may keep what its slice no longer lets it ask for, but not what was only lent.
  const isWanted = target?.grants.some(({ id }) => id === grant.id) && !earlier?.lentBy;
  if (defaults.includes(grant.id) || isWanted) return false;
  if ([...banned, ...(target?.banned ?? [])].includes(grant.id)) return true;
  // One that an administrator has renamed goes by its old name too, until that names another.

  const isFree = earlier && !target?.grants.some((other) => isNamed(other, earlier));
  return [nameOf(grant), ...(isFree ? [earlier] : [])].every((name) => takesBack(access, name, earlier));
}

/** Gives the new name of each grant that a source still lists by its old one. */
export function renamedAmong(held: readonly Grant[], { access, given, target }: Allowance): Fault[] {
  return held.flatMap((grant) => {
    const earlier = given.find(({ id }) => id === grant.id);
    const isListed =
      earlier && [...access.grants, ...access.withheld].some((each) => sameName(each, earlier));
    if (!isListed || target?.grants.some((other) => isNamed(other, earlier)) || isNamed(grant, earlier))
      return [];
    return {
      reason: 'Renamed',
      message: `${describeName(earlier)} is now ${describeGrant(grant)}, and stays until it is no longer listed`,
    };
  });
}

/** What is about to be given is recorded first, so that it can be taken back after a crash. `held` is what it has now. */
export function withGiven({ access, given, target }: Allowance, held: readonly Grant[]): GivenGrant[] {
  const giving = (target?.grants ?? []).flatMap((grant): GivenGrant[] => {
    const [name, earlier] = [nameOf(grant), givenAs(given, grant)];
    const sources = sourcesOf(access, name);
    if (sources.length === 0 && earlier?.lentBy) return [];
    // It is the owner's only once no other source gives it, or an owner could keep a loan by listing it for a moment.
    const lentBy = sources.flatMap(({ document, owner }) => (owner ? [] : document)).sort();
    if (lentBy.length === 0) return [{ ...name, id: grant.id }];
    // What the account had before is not the lender's to take back.
    const hadIt = !earlier?.lentBy && held.some(({ id }) => id === grant.id);

    return hadIt && !takesBack({ ...access, grants: [] }, name, earlier)
      ? []
      : [{ ...name, id: grant.id, lentBy }];
  });
  const others = given.filter((each) => !giving.some((next) => next.id === each.id || sameName(next, each)));
  const key = ({ type, client, name }: GivenGrant): string => [type, client, name].join(' ');
  return [...others, ...giving].sort((a, b) => (key(a) < key(b) ? -1 : 1));
}

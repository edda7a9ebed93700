// Which roles, groups and links an account must lose, and which it may be given.
import { sameJson } from '../../../reconcile/json.ts';
import { quote } from '../../../reconcile/text.ts';
import type { SliceLimits } from '../../kinds.ts';
import type { Grant, ProviderLink } from '../../ports.ts';
import type { Fault } from '../../reasons.ts';
import type { Declared } from '../entry.ts';
import type { Known, Reachable } from '../facts.ts';
import type { GivenGrant, UserRecord } from '../record.ts';
import {
  leavesOut,
  manages,
  nameOf,
  sliceAllows,
  sliceWithdraws,
  type Ceiling,
  type GrantName,
} from '../../access/ceiling.ts';
import { otherUser } from './ownership.ts';
import { describeGrant, describeName, type Step } from './steps.ts';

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

/** Whether a link that idsync made may stay. One that a sign-in or an administrator made always may. */
export function mayKeepLink(alias: string, ceiling: Ceiling, limits: SliceLimits | undefined): boolean {
  const isAllowed = limits?.allowedIdentityProviders?.includes(alias) ?? true;
  return isAllowed && (ceiling.identityProviders?.includes(alias) ?? true);
}

export function linksToLose(
  held: readonly ProviderLink[],
  record: UserRecord,
  ceiling: Ceiling,
  limits: SliceLimits | undefined,
): ProviderLink[] {
  return held.filter(
    ({ alias }) => record.given.links.includes(alias) && !mayKeepLink(alias, ceiling, limits),
  );
}

export function missingLinks(wanted: readonly ProviderLink[], held: readonly ProviderLink[]): ProviderLink[] {
  const fits = (link: ProviderLink) => (each: ProviderLink) =>
    each.alias === link.alias &&
    each.userId === link.userId &&
    (link.username ?? each.username)?.toLowerCase() === each.username?.toLowerCase();
  return wanted.filter((link) => !held.some(fits(link)));
}

/** The links that the account can have, and a fault for each that is somebody else's. */
export function freeLinks(
  { target, linkHolders = [] }: Reachable,
  { owner }: UserRecord,
): { links: ProviderLink[]; faults: Fault[] } {
  return {
    links: target.links.filter(({ alias }) => !linkHolders.some(({ link }) => link.alias === alias)),
    faults: linkHolders.map(({ link, account }) => ({
      reason: 'LinkTaken',
      message: `${quote(link.userId)} of identity provider ${quote(link.alias)} is already linked to ${otherUser(owner, account.username)}`,
    })),
  };
}

/** A link cannot be edited, so one that differs is made anew. */
export function linkSteps(
  user: UserRecord,
  wanted: readonly ProviderLink[],
  held: readonly ProviderLink[],
): Step[] {
  return missingLinks(wanted, held).flatMap((link): Step[] => [
    ...held
      .filter(({ alias }) => alias === link.alias)
      .map((old): Step => ({ user, write: { type: 'unlink', link: old } })),
    { user, write: { type: 'link', link: { ...link, username: link.username ?? user.username } } },
  ]);
}

// Which roles, groups and links an account may be given, and which links it must lose.
import { quote } from '../../../reconcile/text.ts';
import { withoutAssigned, type Access } from '../../access/effective.ts';
import { renamedAmong } from '../../access/given.ts';
import { describeGrant, nameOf, sameName } from '../../access/grants.ts';
import type { Grant, ProviderLink } from '../../ports.ts';
import type { Fault } from '../../reasons.ts';
import type { Known, Reachable } from '../facts.ts';
import type { UserRecord } from '../record.ts';
import { otherUser } from './ownership.ts';
import type { Step } from './steps.ts';

/** An action's entry may list what its slice has since left out. What the account has stays, and no more is given. */
export function withinLimits(access: Access, wanted: Reachable, { record, seen }: Known): Reachable {
  const { target } = wanted;
  const held = seen.type === 'found' ? seen.held : [];
  const withheld = target.grants.filter(
    (grant) =>
      access.withheld.some((each) => sameName(each, nameOf(grant))) &&
      !held.some(({ id }) => id === grant.id),
  );
  const faults = [
    ...wanted.faults,
    ...withheld.map((grant): Fault => ({
      reason: 'NotAllowed',
      message: `its slice ${access.limits?.type === 'slice' && !access.limits.isValid ? 'is missing or malformed, and so ' : ''}does not allow ${describeGrant(grant)}`,
    })),
    ...renamedAmong(held, { access: withoutAssigned(access), target, given: record.given.grants }),
  ];
  return {
    ...wanted,
    faults,
    target: { ...target, grants: target.grants.filter((grant) => !withheld.includes(grant)) },
  };
}

/** Whether a link that idsync made may stay. One that a sign-in or an administrator made always may. */
export function mayKeepLink(alias: string, { links, limits }: Access): boolean {
  const isAllowed = limits?.lists.allowedIdentityProviders?.includes(alias) ?? true;
  return isAllowed && (links?.includes(alias) ?? true);
}

export function linksToLose(
  held: readonly ProviderLink[],
  record: UserRecord,
  access: Access,
): ProviderLink[] {
  return held.filter(({ alias }) => record.given.links.includes(alias) && !mayKeepLink(alias, access));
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
      .map((old): Step => ({ subject: user, write: { type: 'unlink', link: old } })),
    { subject: user, write: { type: 'link', link: { ...link, username: link.username ?? user.username } } },
  ]);
}

/** One call gives all of the realm's roles, or of one client's. */
export function grantSteps(user: UserRecord, missing: readonly Grant[]): Step[] {
  const callOf = (grant: Grant): string =>
    grant.type === 'role' ? '' : grant.type === 'clientRole' ? grant.client.id : grant.id;
  return [...new Set(missing.map(callOf))].map((call) => ({
    subject: user,
    write: { type: 'grant', grants: missing.filter((grant) => callOf(grant) === call) },
  }));
}

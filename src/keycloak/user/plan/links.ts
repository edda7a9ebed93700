// The steps that link an account to identity providers.
import { quote } from '../../../reconcile/text.ts';
import type { SliceLimits } from '../../kinds.ts';
import type { ProviderLink } from '../../ports.ts';
import type { Reachable } from '../facts.ts';
import type { UserRecord } from '../record.ts';
import type { Ceiling } from './ceiling.ts';
import { otherUser } from './privacy.ts';
import type { Step } from './steps.ts';
import type { Fault } from './verdicts.ts';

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
    links: (target.links ?? []).filter(({ alias }) => !linkHolders.some(({ link }) => link.alias === alias)),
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

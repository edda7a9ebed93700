// Turns the names in an entry into the realm's own things, and says which of them it cannot have.
import { quote } from '../../reconcile/text.ts';
import { parseDuration } from '../../reconcile/time.ts';
import { adminRolesWith, sourcesOf, withoutAssigned, type Access } from '../access/effective.ts';
import { listsOf, nameOf } from '../access/grants.ts';
import { onlyListed, type Limits } from '../access/limits.ts';
import type { AccountSpec, UserSpec } from '../kinds.ts';
import type { Grant, Invitation, ProviderLink } from '../ports.ts';
import type { Fault, Reason } from '../reasons.ts';
import { lacking, type Catalog } from '../server/catalog.ts';
import { resolveGrants } from './resolve.ts';

/** What an account should be. An undefined field is not managed. */
export interface Target extends Pick<
  AccountSpec,
  'username' | 'email' | 'firstName' | 'lastName' | 'enabled' | 'emailVerified' | 'password' | 'adopt'
> {
  readonly grants: readonly Grant[];
  /** The ids of the grants that the entry lists, and may not have. */
  readonly banned: readonly string[];
  readonly attributes: ReadonlyMap<string, readonly string[]> | undefined;
  /** What a field or an attribute reads as once it is cleared, where that is not nothing. */
  readonly defaults?: ReadonlyMap<string, string>;
  readonly requiredActions: readonly string[];
  readonly passwordRevision: string | undefined;
  readonly links: readonly ProviderLink[];
  readonly invitation?: Invitation;
  readonly inviteRevision?: string;
}

/** The target holds all that can be had. Each thing that cannot is left out of it, and is a fault. */
export async function resolveTarget(
  declared: UserSpec,
  access: Access,
  catalog: Catalog,
): Promise<{ target: Target; faults: Fault[] }> {
  const { info } = catalog;
  const spec = withinSlice(declared, access.limits);
  const own = withoutAssigned(access);
  const lists = listsOf([...own.grants, ...own.withheld]);
  // A client with no roles listed must exist too.
  const clients = Object.fromEntries(Object.keys(own.lists.clientRoles ?? {}).map((name) => [name, []]));
  const resolved = await resolveGrants(
    { ...lists, clientRoles: { ...clients, ...lists.clientRoles } },
    (name) => adminRolesWith(own, name),
    catalog,
  );
  const faults = [...[...own.inForce, ...own.idle].flatMap(({ fault }) => fault ?? []), ...resolved.faults];
  const unknown = (reason: Reason, thing: string): [] => (faults.push(lacking(catalog, reason, thing)), []);

  async function enabledAmong(actions: readonly string[] | undefined): Promise<string[]> {
    const enabled = actions?.length ? await catalog.requiredActions() : [];
    return [...new Set(actions)].flatMap((action) =>
      enabled.includes(action)
        ? action
        : unknown('UnknownRequiredAction', `required action ${quote(action)}`),
    );
  }
  const requiredActions = await enabledAmong(spec.requiredActions);
  const { invite } = spec;
  const invitation = invite && {
    actions: [...new Set(invite.actions ?? ['UPDATE_PASSWORD'])],
    lifespan: invite.lifespan === undefined ? undefined : Math.ceil(parseDuration(invite.lifespan) / 1000),
  };
  await enabledAmong(invitation?.actions);

  const links: ProviderLink[] = [];
  for (const [alias, link] of Object.entries(spec.identityProviders ?? {})) {
    const aliases = await catalog.identityProviders();
    const provider = `identity provider ${quote(alias)}`;
    if (aliases?.includes(alias)) links.push({ alias, ...link });
    else if (aliases) unknown('UnknownIdentityProvider', provider);
    else {
      const message = `to link to ${provider}, idsync's account needs the role view-identity-providers in realm ${quote(info.name)}`;
      faults.push({ reason: 'Refused', message });
    }
  }

  const { defaults } = await catalog.profileRules();
  const attributes = new Map<string, string[]>();
  for (const [name, values] of Object.entries(spec.attributes ?? {})) {
    const fault = await whyDropped(name, catalog);
    if (fault) faults.push(fault);
    else attributes.set(name, [values].flat());
  }

  const username = spec.username.toLowerCase();
  let email = spec.email?.toLowerCase();
  if (info.emailAsUsername) {
    if ((email ?? username) !== username || !username.includes('@')) {
      const message = `realm ${quote(info.name)} uses emails as usernames, so username and email must be the same address`;
      faults.push({ reason: 'EmailIsUsername', message });
    }
    email = username.includes('@') ? username : undefined;
  }

  const target: Target = {
    ...spec,
    username,
    email,
    grants: resolved.grants,
    banned: resolved.banned
      .filter((grant) => !sourcesOf(access, nameOf(grant)).some(({ assigned }) => assigned))
      .map(({ id }) => id),
    attributes: spec.attributes && attributes,
    defaults,
    requiredActions,
    passwordRevision: spec.passwordRevision?.toString(),
    links,
    invitation,
    inviteRevision: spec.inviteRevision?.toString(),
  };
  return { target, faults };
}

/** The action takes these out of its entry too, but the slice's edit may get here first. */
function withinSlice(spec: UserSpec, limits: Limits | undefined): UserSpec {
  const { allowedAttributes, allowedIdentityProviders } = limits?.type === 'slice' ? limits.lists : {};
  return {
    ...spec,
    attributes: onlyListed(spec.attributes, allowedAttributes),
    identityProviders: onlyListed(spec.identityProviders, allowedIdentityProviders),
  };
}

/** Set if the realm would not keep this attribute. */
export async function whyDropped(name: string, catalog: Catalog): Promise<Fault | undefined> {
  const { info } = catalog;
  const { declared, keepsUndeclared } = await catalog.profileRules();
  const isKept =
    declared.get(name) ??
    (keepsUndeclared ||
      (name === 'locale' && info.hasLocales) ||
      (await catalog.directories()).some((directory) => directory.attributes.includes(name)));
  const message = `realm ${quote(info.name)} would drop attribute ${quote(name)}; add it to the realm's user profile, editable by administrators`;
  return isKept ? undefined : { reason: 'AttributeDropped', message };
}

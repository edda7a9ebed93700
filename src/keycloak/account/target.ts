// Turns the names in an entry into the realm's own things, and says which of them it cannot have.
import { quote } from '../../reconcile/text.ts';
import { parseDuration } from '../../reconcile/time.ts';
import { adminRolesWith, type Access } from '../access/effective.ts';
import { describeGrant, listsOf, nameOf, sameName, type GrantName } from '../access/grants.ts';
import { onlyListed, type Limits } from '../access/limits.ts';
import type { AccountSpec, UserSpec } from '../kinds.ts';
import type { Grant, Invitation, NamedGroup, ProviderLink } from '../ports.ts';
import type { Fault, Reason } from '../reasons.ts';
import { lacking, resolveRoles, type Catalog } from '../server/catalog.ts';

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
  const lists = listsOf([...access.grants, ...access.withheld]);
  // A client with no roles listed must exist too.
  const clients = Object.fromEntries(Object.keys(access.lists.clientRoles ?? {}).map((name) => [name, []]));
  const { roles: asked, faults } = await resolveRoles(
    { ...lists, clientRoles: { ...clients, ...lists.clientRoles } },
    catalog,
  );
  const unknown = (reason: Reason, thing: string): [] => (faults.push(lacking(catalog, reason, thing)), []);

  for (const path of lists.groups) {
    const groups = await catalog.groupsAt(path);
    if (groups.length === 0) unknown('UnknownGroup', `group ${quote(path)}`);
    else if (groups.length > 1) faults.push(ambiguous(path, groups));
    else asked.push(...groups.map(({ group }) => group));
  }

  const grants = new Map<string, Grant>();
  for (const grant of asked) {
    const banned = await bannedAmong([grant], (name) => adminRolesWith(access, name), catalog);
    if (banned) faults.push(banned);
    else grants.set(grant.id, grant);
  }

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
    grants: [...grants.values()],
    banned: asked.map(({ id }) => id).filter((id) => !grants.has(id)),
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

function ambiguous(path: string, groups: readonly NamedGroup[]): Fault {
  const places = groups.map(({ name }) => {
    const parent = path.slice(0, -name.length - 1);
    return `group ${quote(name)} ${parent ? `below ${quote(parent)}` : 'at the top'}`;
  });
  return { reason: 'AmbiguousGroup', message: `${quote(path)} is the path of ${places.join(' and of ')}` };
}

/** The first administrative role that these grants give, however indirectly, and that is not allowed. With no list, any is. */
export async function bannedAmong(
  grants: readonly Grant[],
  allowedWith: (grant: GrantName) => readonly GrantName[] | undefined,
  catalog: Catalog,
): Promise<Fault | undefined> {
  for (const root of grants) {
    const allowed = allowedWith(nameOf(root));
    if (allowed === undefined) continue;
    // Iterating a Map visits what is added on the way, and a cycle of composites adds nothing new.
    const reached = new Map([[root.id, root]]);
    for (const grant of reached.values()) {
      const through = grant === root ? '' : `, which comes with ${describeGrant(root)},`;
      const ban = (why: string): Fault => ({
        reason: 'AdministrativeRole',
        message: `${describeGrant(grant)}${through} ${why}, and the slice does not list it`,
      });
      if (isAdministrative(grant, catalog.info.name)) {
        if (isListed(grant, allowed)) continue;
        return ban('is administrative');
      }
      // The documented roles cannot read which roles those permissions name.
      if (grant.type !== 'group' && !isListed(grant, allowed) && (await catalog.hasFinePermissions()))
        return ban("may be administrative, since the realm's fine-grained admin permissions are on");
      if (grant.type !== 'group' && !grant.composite) continue;
      for (const next of await catalog.implied(grant)) if (!reached.has(next.id)) reached.set(next.id, next);
    }
  }
  return undefined;
}

function isAdministrative(grant: Grant, realm: string): boolean {
  if (grant.type === 'group') return false;
  return realm === 'master' || (grant.type === 'clientRole' && grant.client.name === 'realm-management');
}

function isListed(grant: Grant, allowed: readonly GrantName[]): boolean {
  return allowed.some((each) => sameName(each, nameOf(grant)));
}

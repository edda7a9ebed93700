// Finds the roles and groups that a source names, and keeps back the administrative ones that it may not give.
import { quote } from '../../reconcile/text.ts';
import { adminRolesOf, type Access, type Source } from '../access/effective.ts';
import { describeGrant, nameOf, sameName, type GrantName, type Lists } from '../access/grants.ts';

import type { Grant, NamedGroup } from '../ports.ts';
import type { Fault } from '../reasons.ts';
import { lacking, resolveRoles, type Catalog } from '../server/catalog.ts';

/** What the realm makes of one assignment. */
export interface Loan {
  readonly source: Source;
  readonly grants: readonly Grant[];
  readonly faults: readonly Fault[];
}

/** Each name that gives no grant is a fault. */
export async function resolveGrants(
  lists: Lists,
  allowedWith: (grant: GrantName) => readonly GrantName[] | undefined,
  catalog: Catalog,
): Promise<{ grants: Grant[]; banned: Grant[]; faults: Fault[] }> {
  const { roles: asked, faults } = await resolveRoles(lists, catalog);
  for (const path of lists.groups ?? []) {
    const groups = await catalog.groupsAt(path);
    if (groups.length === 0) faults.push(lacking(catalog, 'UnknownGroup', `group ${quote(path)}`));
    else if (groups.length > 1) faults.push(ambiguous(path, groups));
    else asked.push(...groups.map(({ group }) => group));
  }

  const grants = new Map<string, Grant>();
  for (const grant of asked) {
    const ban = await bannedAmong([grant], allowedWith, catalog);
    if (ban) faults.push(ban);
    else grants.set(grant.id, grant);
  }
  return { grants: [...grants.values()], banned: asked.filter(({ id }) => !grants.has(id)), faults };
}

/** Each assignment is judged by itself, so that what it is told says nothing of the others. */
export async function resolveLoans(access: Access, catalog: Catalog): Promise<Loan[]> {
  const loans: Loan[] = [];
  for (const source of access.inForce.filter(({ assigned }) => assigned)) {
    const { grants, faults } = await resolveGrants(
      source.grants,
      () => adminRolesOf(access, source),
      catalog,
    );
    loans.push({ source, grants, faults });
  }
  return loans;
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

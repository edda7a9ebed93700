// Keycloak's representations, and the shapes of its replies.
import type { Context } from 'hono';
import type { Client, Group, Realm, Role } from './realm.ts';
import type { User } from './store.ts';

export function page<Item>(c: Context, items: readonly Item[], defaultMax = Infinity): Item[] {
  const first = Math.max(0, Number(c.req.query('first') ?? 0));
  const max = Number(c.req.query('max') ?? defaultMax);
  return items.slice(first, max < 0 ? undefined : first + max);
}

export function created(c: Context, id: string): Response {
  return c.body(null, 201, { location: `${c.req.url.replace(/\/?(\?.*)?$/, '')}/${encodeURIComponent(id)}` });
}

export function userView(user: User, brief = false): object {
  const { id, username, firstName, lastName, email, emailVerified, enabled, createdTimestamp } = user;
  const summary = { id, username, firstName, lastName, email, emailVerified, enabled, createdTimestamp };
  if (brief) return summary;
  return {
    ...summary,
    attributes: user.attributes,
    requiredActions: user.requiredActions,
    totp: false,
    notBefore: user.notBefore ?? 0,
  };
}

export function userPage(c: Context, users: readonly User[]): Response {
  const brief = c.req.query('briefRepresentation') === 'true';
  return c.json(page(c, users, 100).map((user) => userView(user, brief)));
}

export function roleView(realm: Realm, { id, name, containerId, composites }: Role): object {
  return { id, name, composite: composites.length > 0, clientRole: containerId !== realm.id, containerId };
}

export function clientView(client: Client): object {
  return { enabled: true, publicClient: false, serviceAccountsEnabled: false, ...client };
}

export function groupView(realm: Realm, { id, name, path, parentId }: Group): object {
  const subGroupCount = realm.groups.filter((group) => group.parentId === id).length;
  return { id, name, path, parentId, subGroupCount, subGroups: [] };
}

export function mappingsView(realm: Realm, held: string[]): object {
  const heldIn = (containerId: string): object[] =>
    realm.roles
      .filter((role) => role.containerId === containerId && held.includes(role.id))
      .map((role) => roleView(realm, role));
  const clients = realm.clients
    .map(({ id, clientId }) => ({ id, client: clientId, mappings: heldIn(id) }))
    .filter(({ mappings }) => mappings.length > 0);
  return {
    realmMappings: heldIn(realm.id).length > 0 ? heldIn(realm.id) : undefined,
    clientMappings:
      clients.length > 0 ? Object.fromEntries(clients.map((one) => [one.client, one])) : undefined,
  };
}

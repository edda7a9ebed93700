import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  checksSchema,
  detailSchema,
  healthSchema,
  problemSchema,
  summarySchema,
} from '../../src/contract/replies.ts';
import { KINDS } from '../../src/kinds.ts';
import { allRoutes } from '../../src/api/http/routes.ts';
import { cosmosId } from '../../src/identity/documents.ts';
import { CLUSTER_TYPE, SPC_TYPE } from '../../src/identity/resource-id.ts';
import { withValue } from '../../src/reconcile/json.ts';
import {
  action,
  cluster,
  clusterId,
  identityId,
  keycloak,
  resource,
  slice,
  stored,
  SUBSCRIPTION,
} from './documents.ts';
import { memoryApi } from './memory-api.ts';

const json = fc.jsonValue({ maxDepth: 3, stringUnit: 'binary' });
const asStored = (resourceID, resourceType) => ({
  id: cosmosId(resourceID),
  partitionKey: SUBSCRIPTION,
  resourceID,
  resourceType,
  properties: {
    customerProperties: cluster('one').properties,
    identity: { userAssignedIdentities: {} },
    status: {
      msiManagedIdentities: { serviceManagedIdentity: {} },
      dataPlaneOperatorsManagedIdentities: { identities: {} },
    },
  },
});
const status = { phase: 'complete', conditions: [], events: [], realms: [], secretName: 's' };
const GOOD = {
  Cluster: asStored(clusterId('one'), CLUSTER_TYPE),
  ServiceProviderCluster: asStored(`${clusterId('one')}/serviceProviderClusters/default`, SPC_TYPE),
  Keycloak: stored(keycloak('one'), { status }),
  SharedServiceSlice: stored(slice('one')),
  KeycloakUser: stored(
    resource(
      'KeycloakUser',
      'one',
      { keycloak: 'one', realm: 'shop', username: 'one' },
      { owner: { kind: 'SharedServiceAction', name: 'one' }, finalizers: ['idsync/cleanup'] },
    ),
    { status },
  ),
  SharedServiceAction: stored(action('one', {}, { slice: 'one' }), { status }),
  AccessProfile: stored(
    resource('AccessProfile', 'one', {
      keycloak: 'one',
      realm: 'shop',
      roles: ['editor'],
      members: { team: 'ops' },
    }),
    { status },
  ),
  Assignment: stored(resource('Assignment', 'one', { username: 'one', profile: 'one', duration: '4h' }), {
    status: {
      ...status,
      state: 'active',
      account: { keycloak: 'one', realm: 'shop', username: 'one', id: 'id' },
    },
  }),
  ManagedIdentity: stored(resource('ManagedIdentity', 'one', { resourceId: identityId('one') }), { status }),
  KeycloakWorkload: stored(
    resource('KeycloakWorkload', 'one', {
      keycloak: 'one',
      realm: 'shop',
      clientId: 'one',
      identity: 'one',
      identityProvider: 'azure',
    }),
    { status },
  ),
  AccessGrant: stored(resource('AccessGrant', 'one', { principals: [SUBSCRIPTION], role: 'admin' })),
};

const pathsIn = (value, path = []) => [
  ...(path.length > 0 ? [path] : []),
  ...(value && typeof value === 'object' && !Array.isArray(value)
    ? Object.entries(value).flatMap(([key, child]) => pathsIn(child, [...path, key]))
    : []),
];

/** Pure noise seldom gets past the first check, so most documents are good ones with one field replaced. */
const damaged = (good) =>
  fc
    .tuple(fc.constantFrom(...pathsIn(good), ['__proto__'], ['spec', '__proto__']), json)
    .map(([path, value]) => withValue(good, path as string[], value));

const ROUTES = allRoutes(KINDS);
const PARAMS = {
  namespace: 'default',
  subscription: SUBSCRIPTION,
  resourceGroup: 'Shop',
  name: 'one',
  id: GOOD.Cluster.id,
};

/** Building the routes anew would take most of each run. */
async function reset(app) {
  for (const store of [app.clusters, app.services, app.state])
    for (const each of store.all()) await store.remove(each);
  for (const kind of KINDS) app[kind.container].put(GOOD[kind.kind]);
  app.writes.count = 0;
}

test('every route answers arbitrary input with a result or a problem that names a cause', async () => {
  const app = memoryApi();
  const segment = fc.string({ unit: 'grapheme', minLength: 1 }).filter((text) => !/^\.+$/.test(text));
  for (const [index, route] of ROUTES.entries()) {
    const good = GOOD[route.kind?.kind ?? 'Keycloak'];
    const body = fc.oneof(
      json,
      damaged(good),
      damaged(route.kind?.kind === 'Cluster' ? cluster('one') : good),
    );
    const names = ['view', 'limit', 'continuation', 'state', 'name', 'q', 'since', 'force'];
    const query = fc.option(fc.dictionary(fc.constantFrom(...names), fc.string(), { maxKeys: 1 }), {
      freq: 2,
    });
    const odd = fc.option(segment, { freq: 2 });
    const property = fc.asyncProperty(body, query, odd, async (sent, parameters, name) => {
      await reset(app);
      const path = route.path
        .slice(1)
        .replace(/:(\w+)/g, (_, key) => encodeURIComponent((key === 'name' && name) || PARAMS[key]));
      const search = new URLSearchParams({
        ...(route.operation === 'syncProgress' && { since: '0' }),
        ...(['grant', 'revoke'].includes(route.operation) && { username: 'one' }),
        ...parameters,
      });
      const reply = await app.call(
        route.method.toUpperCase(),
        `${path}?${search.toString()}`,
        route.method === 'get' ? undefined : JSON.stringify(sent),
        { authorization: `Bearer ${SUBSCRIPTION}` },
      );
      const isUnwell = route.operation === 'health' && reply.status === 503;
      if (isUnwell)
        expect(healthSchema.parse(reply.body).problems).not.toContainEqual(
          expect.objectContaining({ name: 'Cosmos' }),
        );
      else expect(reply.status, reply.text).toBeLessThan(500);
      if (['status', 'frontPage'].includes(route.operation)) expect(reply.text).toMatch(/^<!doctype html>/);
      else if (reply.status >= 400 && !isUnwell) expect(problemSchema.parse(reply.body).detail).not.toBe('');
      if (route.method === 'get' || reply.status >= 400) expect(app.writes.count).toBe(0);
    });
    await fc.assert(property, { seed: index, numRuns: route.operation === 'put' ? 150 : 8 });
  }
});

test.each(KINDS)('any damage to a stored $kind can still be seen, synced and deleted', async (kind) => {
  const app = memoryApi();
  const { id, partitionKey } = GOOD[kind.kind];
  const property = fc.asyncProperty(damaged(GOOD[kind.kind]), async (document) => {
    await reset(app);
    app[kind.container].put({ ...document, id, partitionKey });
    expect((await app.call('GET', 'read/status')).status).toBe(200);
    const { checks } = checksSchema.parse((await app.manage('GET', 'doctor')).body);
    expect(checks.map(({ name }) => name)).not.toContain('Cosmos');
    for (const row of (await app.manage('GET', `${kind.plural}?view=summary`)).body.items) {
      const { path } = summarySchema.parse(row);
      detailSchema.parse((await app.manage('GET', `${path}?view=detail`)).body);
      expect((await app.manage('GET', `status/${path}`)).status).toBe(200);
      expect((await app.manage('POST', `sync/${path}`)).status).toBe(202);
      expect((await app.manage('GET', `sync/${path}?since=0`)).status).toBe(200);
      expect((await app.manage('DELETE', `${path}?force=true`)).status).toBe(200);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 80 });
});

import { beforeEach, expect, test } from 'vitest';
import { clusterKey, cosmosId, newDocument } from '../../src/identity/documents.ts';
import { SPC_TYPE } from '../../src/identity/resource-id.ts';
import { scheduleId } from '../../src/runtime/records.ts';
import { cluster, clusterId, clusterPath, identityId, SIGNED_URL, SUBSCRIPTION } from './documents.ts';
import { memoryApi } from './memory-api.ts';

let app;
beforeEach(() => void (app = memoryApi()));

const PROD = clusterPath('prod');
const prod = () => app.clusters.get(SUBSCRIPTION, cosmosId(clusterId('prod')));
const resultOf = async (body, path = PROD) =>
  (await app.manage('PUT', path, body)).headers.get('idsync-result');
const spcOf = (name) => newDocument(`${clusterId(name)}/serviceProviderClusters/default`, SPC_TYPE);

/** In an old form: no cosmosMetadata, a lowercased type, and a second copy of the identity URL. */
const storedCluster = (fields = {}) => ({
  id: cosmosId(clusterId('prod')),
  partitionKey: SUBSCRIPTION,
  resourceID: clusterId('prod'),
  resourceType: 'microsoft.redhatopenshift/hcpopenshiftclusters',
  properties: {
    serviceProviderProperties: { managedIdentitiesDataPlaneIdentityURL: SIGNED_URL },
    internalState: {
      copies: [{ managedIdentitiesDataPlaneIdentityURL: `${SIGNED_URL}-old` }],
      note: `see ${SIGNED_URL}`,
    },
  },
  ...fields,
});

/** Writes each pass's record as a run on the documents as they are would. */
function ran(name, outcomes = {}) {
  const key = clusterKey(clusterId(name));
  const [service, ingress, disk] = ['Service', 'ingress', 'disk'].map((each) =>
    identityId(`${name}-${each}`).toLowerCase(),
  );
  const ids = { clientId: 'client', principalId: 'principal' };
  const status = {
    msiManagedIdentities: {
      serviceManagedIdentity: { resourceId: service, ...ids },
      controlPlaneOperatorsIdentities: { [ingress]: ids },
    },
    dataPlaneOperatorsManagedIdentities: { identities: { [disk]: ids } },
  };
  const hasFailed = Object.keys(outcomes).length > 0;
  app.clusters.put({ ...spcOf(name), properties: hasFailed ? {} : { status } });
  const documents = app.clusters.all().filter((each) => each.resourceID.startsWith(clusterId(name)));
  for (const pass of app.backend.passes.filter(({ container }) => container === 'clusters')) {
    const seen = Object.fromEntries(documents.map((each) => [each.id, pass.fingerprint(each)]));
    const record = {
      state: 'succeeded',
      dueAt: 9e12,
      visitAt: 9e12,
      failures: 0,
      runs: 1,
      seen,
      ...outcomes[pass.name],
    };
    app.state.put({
      id: scheduleId(pass.name, key),
      partitionKey: key.partition,
      type: 'schedule',
      pass: pass.name,
      key: key.name,
      ...record,
    });
  }
}

test("a cluster as ARM shows it gets an identity map in the customer's casing, and keeps what was resolved", async () => {
  expect(await resultOf(cluster('prod'))).toBe('created');
  const service = identityId('prod-Service');
  expect(prod().properties.identity.userAssignedIdentities).toEqual({
    [service]: {},
    [identityId('prod-ingress')]: {},
  });

  const resolved = structuredClone(prod());
  resolved.properties.identity.userAssignedIdentities[service] = { clientId: 'c', principalId: 'p' };
  app.clusters.put(resolved);
  expect(await resultOf(cluster('prod'))).toBe('unchanged');
  expect(await resultOf(cluster('prod', { identityUrl: undefined }))).toBe('unchanged');
  expect(await resultOf(cluster('prod', { identities: { controlPlaneOperators: {} } }))).toBe('changed');
  expect(prod().properties.identity.userAssignedIdentities).toEqual({
    [service]: { clientId: 'c', principalId: 'p' },
  });
  expect(prod().properties.cosmosMetadata.instanceVersion).toBe(2);
});

test('a stored cluster is taken as it is, less its system fields', async () => {
  await app.manage('PUT', PROD, storedCluster({ _etag: 'x', _ts: 1, _self: 'y', unknown: [1] }));
  const { _etag, _rid, _ts, ...content } = prod();
  expect(content).toEqual(storedCluster({ unknown: [1] }));
  expect(await resultOf(storedCluster({ unknown: [1] }))).toBe('unchanged');
  expect(await resultOf(storedCluster())).toBe('changed');
  expect(await resultOf(storedCluster())).toBe('unchanged');
  expect(prod().properties.cosmosMetadata).toEqual({ instanceVersion: 2 });
});

test('no reply holds a signed query, and applying a redacted document keeps the signatures', async () => {
  const replies = [await app.manage('PUT', PROD, storedCluster())];
  const paths = [PROD, `${PROD}?view=detail`, 'clusters', 'clusters?view=summary', 'status'];
  for (const path of paths) replies.push(await app.call('GET', `read/${path}`));
  expect(replies.map(({ status, text }) => [status < 300, text.includes('top-secret')])).toEqual(
    replies.map(() => [true, false]),
  );

  const redacted = replies[1].body;
  expect(await resultOf(redacted)).toBe('unchanged');
  expect(await resultOf({ ...redacted, added: true })).toBe('changed');
  expect(prod().properties).toMatchObject(storedCluster().properties);

  const fresh = await memoryApi().manage('PUT', PROD, redacted);
  expect(fresh.body.detail).toContain('has lost its signed query');
});

const many = Object.fromEntries(
  Array.from({ length: 200 }, (_, index) => [`op${index}`, identityId(`id${index}`)]),
);
test.each([
  [cluster('prod', { identityURL: 'x' }), 'identityURL: unknown field; did you mean identityUrl?'],
  [cluster('prod', { identities: { controlPlaneOperator: {} } }), 'did you mean controlPlaneOperators?'],
  [
    cluster('prod', { identities: { dataPlaneOperators: { disk: 'nope' } } }),
    'dataPlaneOperators.disk: must have the form',
  ],
  [cluster('prod', { identities: { dataPlaneOperators: many } }), 'must name at most 200 identities'],
  [cluster('other'), 'id: must be /subscriptions/'],
  [storedCluster({ id: 'wrong' }), 'the UUID of resourceID'],
  [storedCluster({ partitionKey: 'wrong' }), 'partitionKey: must be the lowercased subscription id'],
])('refuses with the cause: %#', async (body, cause) => {
  expect((await app.manage('PUT', PROD, body)).body).toMatchObject({
    status: 422,
    detail: expect.stringContaining(cause),
  });
});

test('a tombstone is absent, and is never written', async () => {
  const tombstone = app.clusters.put(storedCluster({ deletionTimestamp: '2020-01-01T00:00:00Z', ttl: 30 }));
  expect((await app.manage('GET', 'clusters')).body.items).toEqual([]);
  expect((await app.manage('DELETE', PROD)).status).toBe(404);
  expect((await app.manage('PUT', PROD, cluster('prod'))).status).toBe(409);
  expect(prod()).toBe(tombstone);
});

test("another service's container is only read", async () => {
  app = memoryApi({ CLUSTERS_CONTAINER: 'Resources' });
  app.clusters.put(storedCluster());
  const statuses = [];
  for (const method of ['PUT', 'DELETE', 'GET'])
    statuses.push((await app.manage(method, PROD, method === 'PUT' ? cluster('prod') : undefined)).status);
  expect(statuses).toEqual([403, 403, 200]);
});

test('deleting a cluster removes its SPC, and asks its three passes to drop their records', async () => {
  app.clusters.put(storedCluster());
  app.clusters.put(spcOf('prod'));
  await app.manage('DELETE', PROD.toUpperCase().replace('CLUSTERS', 'clusters'));
  expect(app.clusters.all()).toEqual([]);
  expect(app.state.all().filter(({ request }) => request)).toHaveLength(3);
});

test('a cluster is complete only while all three passes have succeeded on it as it is', async () => {
  await resultOf(cluster('prod'));
  expect((await app.summary(PROD)).state).toBe('in-progress');
  ran('prod');
  expect((await app.summary(PROD)).state).toBe('complete');
  ran('prod', { FetchMSIIdentitiesInfo: { state: 'failing', failures: 3, message: 'ARM: 500' } });
  expect(await app.summary(PROD)).toMatchObject({
    state: 'failed',
    message: 'FetchMSIIdentitiesInfo: ARM: 500',
  });
  const { passes, identities } = (await app.manage('GET', `${PROD}?view=detail`)).body;
  expect(passes[0]).toMatchObject({ failures: 3, message: 'ARM: 500' });
  expect(identities.map(({ problem }) => problem)).toEqual(['ARM: 500', 'ARM: 500', 'not fetched yet']);

  await resultOf(cluster('prod', { identities: { controlPlaneOperators: {} } }));
  expect((await app.summary(PROD)).state).toBe('in-progress');
});

test('a page of clusters costs three queries and no read', async () => {
  for (let index = 0; index < 50; index++) {
    await resultOf(cluster(`c${index}x`), clusterPath(`c${index}x`));
    ran(`c${index}x`);
  }
  const calls = [];
  for (const store of [app.clusters, app.state]) {
    for (const method of ['read', 'query']) {
      const original = store[method];
      store[method] = (...args) => (calls.push(method), original(...args));
    }
  }
  const { items } = (await app.manage('GET', 'clusters?view=summary&state=complete')).body;
  expect(items).toHaveLength(50);
  expect(calls).toEqual(['query', 'query', 'query']);
});

test('a cluster with a malformed resource id goes by its document id', async () => {
  app.clusters.put(storedCluster({ id: 'odd', resourceID: 7 }));
  const [row] = (await app.manage('GET', 'clusters?view=summary&name=odd')).body.items;
  expect((await app.manage('DELETE', row.path)).status).toBe(200);
  expect(app.clusters.all()).toEqual([]);
});

test.each([
  ['as ARM shows it', () => cluster('prod')],
  ['as it is stored', () => ({ ...prod(), _etag: undefined })],
])('ids as Cluster API writes them are stored plain, in a cluster %s', async (_, document) => {
  await resultOf(cluster('prod'));
  const prefixed = JSON.stringify(document()).replace(
    /"(\/subscriptions[^"]*userAssignedIdentities\/)/g,
    '"azure://$1',
  );
  expect(prefixed).toContain('azure:///');
  expect(await resultOf(prefixed)).toBe('unchanged');
  expect(await resultOf({ ...prod(), resourceID: `azure://${clusterId('prod')}` })).toBe('unchanged');
  expect(await resultOf({ ...cluster('prod'), id: `AZURE://${clusterId('prod')}` })).toBe('unchanged');
});

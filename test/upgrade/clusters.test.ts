// Clusters, as format 1 stored them.
import { v5 } from 'uuid';
import { describe, expect, test } from 'vitest';
import { clusterKind } from '../../src/identity/kind/kinds.ts';
import { digest } from '../../src/runtime/digest.ts';
import { cluster, clusterId, clusterPath, SUBSCRIPTION } from '../api/documents.ts';
import { memoryApi } from '../api/memory-api.ts';
import { identityId } from '../support/cluster-documents.ts';
import { identityApp, idsFor } from '../support/identity-app.ts';

const uuidOf = (lowercased) => v5(lowercased, 'bf1ee0a1-0147-41ed-a083-d3cbbf7bea99');

// Format 1 lowercased resource ids as JavaScript does, and not as Go does.
describe.each([
  ['İstanbul', 'istanbul'],
  ['ΟΔΟΣ', 'οδοσ'],
])('in the group %s', (group, lowercased) => {
  const [path, resourceId] = [clusterPath('prod', group), clusterId('prod', group)];
  const formerId = uuidOf(resourceId.toLowerCase());

  async function inFormat1() {
    const api = memoryApi();
    await api.manage('PUT', path, cluster('prod', { group }));
    const [stored] = api.clusters.all();
    expect(stored.id).toBe(
      uuidOf(clusterId('prod', 'GROUP').toLowerCase().replace('/group/', `/${lowercased}/`)),
    );
    api.clusters.drop(SUBSCRIPTION, stored.id);
    return { api, document: api.clusters.put({ ...stored, id: formerId }) };
  }

  test('a cluster of format 1 is found, applied again and deleted at its address', async () => {
    const { api, document } = await inFormat1();
    expect(await api.summary(path)).toMatchObject({ name: 'prod', state: 'in-progress' });
    for (const body of [cluster('prod', { group }), document, { ...document, id: undefined }])
      expect((await api.manage('PUT', path, body)).headers.get('idsync-result')).toBe('unchanged');
    await api.manage('DELETE', path);
    expect(api.clusters.all()).toEqual([]);
  });

  test('it is resolved, with the SPC that format 1 would have made', async () => {
    const app = identityApp({ source: 'arm' });
    app.clusters.put((await inFormat1()).document);
    await app.settle();
    const spcId = uuidOf(`${resourceId}/serviceProviderClusters/default`.toLowerCase());
    expect(app.clusters.all().map(({ id }) => id)).toEqual([formerId, spcId]);
    const [{ detail }] = await clusterKind.observe(app, [app.clusters.get(SUBSCRIPTION, formerId)]);
    expect(detail.state).toBe('complete');
  });

  test("an identity's entry of format 1 keeps its ids in the cluster", async () => {
    const app = identityApp();
    const kms = identityId('Kms', group);
    app.declare({ control: { kms } });
    await app.settle();
    const [key] = Object.keys(app.msiSection().controlPlaneOperatorsIdentities);
    app.clusters.put(JSON.parse(JSON.stringify(app.spc()).replace(key, kms.toLowerCase())));
    await app.sync.poll();
    expect(app.cluster().properties.identity.userAssignedIdentities[kms]).toEqual(idsFor(kms));
  });
});

test('a settled cluster stays complete, although the sync pass then also took note of the recheck time', async () => {
  const app = identityApp();
  app.declare();
  await app.settle();
  const { id, _rid, resourceID } = app.spc();
  const section = {
    ...app.msiSection(),
    earliestRecheckTime: Date.parse(app.msiSection().earliestRecheckTime),
  };
  const record: any = app.state.all().find(({ pass }) => pass === 'ClusterIdentitySync');
  app.state.put({
    ...record,
    seen: { ...record.seen, [id]: digest(_rid, 'spc', resourceID, false, section) },
  });
  expect((await clusterKind.observe(app, [app.cluster()]))[0].detail.state).toBe('complete');
});

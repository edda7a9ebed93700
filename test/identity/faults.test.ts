// What goes wrong with real identities, and beside another service's controllers.
import { describe, expect, test } from 'vitest';
import { clusterKind } from '../../src/identity/kind/kinds.ts';
import { withValue } from '../../src/reconcile/json.ts';
import { clusterDocument, identityId, keyFor, spcDocument } from '../support/cluster-documents.ts';
import { identityApp, idsFor } from '../support/identity-app.ts';
import { HOUR, MINUTE, SECOND } from '../support/memory-app.ts';

const [ingress, kms, service, disk, file] = ['Ingress', 'Kms', 'Service', 'Disk', 'File'].map((name) =>
  identityId(name),
);
const STATUS = ['properties', 'status'];
const [MSI, OPERATORS] = ['msiManagedIdentities', 'dataPlaneOperatorsManagedIdentities'];
const found = (id, generation?) => ({ type: 'found', ids: idsFor(id, generation) });
const forbidden = () => ({ type: 'error', error: new Error('403 AuthorizationFailed') });

const observed = async (app) => (await clusterKind.observe(app, [app.cluster()]))[0].detail;
const inCluster = (app, id) => app.cluster().properties.identity.userAssignedIdentities[id];
const edit = (app, path, value) => app.clusters.put(withValue(app.spc(), path, value));

function without(app, ...missing) {
  const idsOf = (id) => (missing.includes(id) ? {} : idsFor(id));
  app.azure.describe = (ids) => ids.map((id) => ({ resourceId: id, ...idsOf(id) }));
  app.azure.get = (id) =>
    missing.includes(id) ? { type: 'missing', message: '404 ResourceNotFound' } : found(id);
}

async function settled(options?, prepare?) {
  const app = identityApp(options);
  prepare?.(app);
  if (options?.ownsContainer === false) app.clusters.put(spcDocument());
  app.declare();
  await app.settle();
  app.calls.length = app.operations.length = 0;
  return app;
}

async function pass(app, time, step) {
  for (let passed = 0; passed < time; passed += step) {
    await app.tickAfter(step);
    await app.settle();
  }
}

async function sync(app) {
  for (const host of app.hosts) await host.force(keyFor());
  await pass(app, SECOND, SECOND);
}

describe.each([
  ['dataplane', kms],
  ['dataplane', service],
  ['dataplane', disk],
  ['arm', kms],
  ['arm', disk],
])('with the %s source, when %s does not exist', (source, id) => {
  test('the cluster is failed, names it in full, and is complete within a minute of its creation', async () => {
    const app = await settled({ source }, (each) => without(each, id));
    expect(await observed(app)).toMatchObject({ state: 'failed', message: expect.stringContaining(id) });
    without(app);
    await pass(app, 45 * SECOND, 15 * SECOND);
    expect(await observed(app)).toMatchObject({ state: 'complete' });
  });

  test('it is asked for ever less often, and nothing is written for the same answer', async () => {
    const app = await settled({ source }, (each) => without(each, id));
    await pass(app, HOUR, 15 * SECOND);
    const times = app.calls.filter((call) => call.id === id || call.ids?.includes(id)).map(({ at }) => at);
    const gaps = times.slice(1).map((time, n) => time - times[n]);
    expect(gaps).toEqual([30, 60, 120, 240, 480, 960].map((seconds) => seconds * SECOND));
    expect(app.operations).not.toContain('clusters replace');
  });

  test("in another service's container it is failed too, and waits for the recheck time", async () => {
    const app = await settled({ source, ownsContainer: false }, (each) => without(each, id));
    await pass(app, HOUR, 10 * MINUTE);
    expect([app.calls, (await observed(app)).state]).toEqual([[], 'failed']);
  });
});

test('a second missing identity is asked for soon, however long the first has been missing', async () => {
  const app = await settled({}, (each) => without(each, kms));
  await pass(app, 5 * HOUR, HOUR);
  without(app, kms, ingress);
  await sync(app);
  without(app, kms);
  await pass(app, 45 * SECOND, 15 * SECOND);
  expect(inCluster(app, ingress)).toEqual(idsFor(ingress));
});

test.each([disk, kms])('a call for %s that ARM puts off writes nothing', async (id) => {
  const app = await settled({ source: 'arm' });
  const before = app.spc().properties.status[id === disk ? OPERATORS : MSI];
  app.azure.get = (each) => (each === id ? { type: 'deferred', error: new Error('429') } : found(each, 2));
  await sync(app);
  expect(app.spc().properties.status[id === disk ? OPERATORS : MSI]).toEqual(before);
  expect(await observed(app)).toMatchObject({ state: 'failed', message: expect.stringContaining('429') });
});

describe.each([forbidden(), { type: 'empty' }])('with the arm source, one lookup of type $type', (lookup) => {
  const failFor = (app, id, generation?) =>
    (app.azure.get = (each) => (each === id ? lookup : found(each, generation)));

  test.each([kms, service])('for %s lets the others resolve, and is tried again', async (id) => {
    const app = await settled({ source: 'arm' }, (each) => failFor(each, id));
    expect([inCluster(app, ingress), inCluster(app, id)]).toEqual([idsFor(ingress), {}]);
    const { state, identities } = await observed(app);
    expect(state).toBe('failed');
    expect(identities.filter(({ problem }) => problem)).toMatchObject([
      { resourceId: id, problem: expect.stringMatching(/403|properties/) },
    ]);
    without(app);
    await pass(app, 15 * SECOND, 15 * SECOND);
    expect(inCluster(app, id)).toEqual(idsFor(id));
  });

  test.each([kms, service])('for %s keeps the ids that it had', async (id) => {
    const app = await settled({ source: 'arm' });
    failFor(app, id, 2);
    await sync(app);
    expect([inCluster(app, ingress), inCluster(app, id)]).toEqual([idsFor(ingress, 2), idsFor(id)]);
  });

  test('for a new service identity does not give it the ids of the old', async () => {
    const app = await settled({ source: 'arm' });
    const another = identityId('Another');
    failFor(app, another);
    app.declare({ service: another });
    await app.settle();
    expect([inCluster(app, another), app.msiSection().serviceManagedIdentity]).toEqual([{}, undefined]);
  });
});

describe.each(['dataplane', 'arm'])('with the %s source', (source) => {
  test.each([
    ['İstanbul', 'istanbul'],
    ['ΟΔΟΣ', 'οδοσ'],
  ])('the group %s is lowercased as Go does it, and is fetched once', async (group, lowercased) => {
    const [a, b, c] = ['a', 'b', 'c'].map((name) => identityId(name, group));
    const app = identityApp({ source, share: 1 });
    app.declare({ control: { a }, data: { b }, service: c });
    await app.settle();
    expect(
      [app.msiSection().controlPlaneOperatorsIdentities, app.operatorsSection().identities].flatMap(
        Object.keys,
      ),
    ).toEqual(['a', 'b'].map((name) => identityId(name, lowercased).toLowerCase().replace('ς', 'σ')));
    expect([inCluster(app, a), (await observed(app)).state]).toEqual([idsFor(a), 'complete']);
  });

  test('ids as Cluster API writes them are resolved', async () => {
    const app = identityApp({ source });
    app.declare({
      control: { kms: `azure://${kms}` },
      data: { disk: `azure://${disk}` },
      service: `azure://${service}`,
    });
    await app.settle();
    expect(app.msiSection().serviceManagedIdentity).toEqual({ resourceId: service, ...idsFor(service) });
    expect([inCluster(app, `azure://${kms}`), (await observed(app)).state]).toEqual([
      idsFor(kms),
      'complete',
    ]);
  });

  test('ids that change are logged once, with the old and the new', async () => {
    const app = await settled({ source });
    await sync(app);
    expect(app.logged).toEqual([]);
    app.azure.generation = 2;
    await sync(app);
    const line = (identity) =>
      expect.objectContaining({ identity, old: idsFor(identity), new: idsFor(identity, 2) });
    expect(app.logged).toEqual([ingress, kms, service, disk, file].map(line));
  });

  test("another writer's retrievalError goes once the entry resolves", async () => {
    const app = await settled({ source });
    for (const path of [
      [MSI, 'serviceManagedIdentity'],
      [MSI, 'controlPlaneOperatorsIdentities', kms.toLowerCase()],
      [OPERATORS, 'identities', disk.toLowerCase()],
    ])
      edit(app, [...STATUS, ...path, 'retrievalError'], 'theirs');
    await sync(app);
    expect(JSON.stringify(app.spc())).not.toContain('retrievalError');
  });
});

describe("in another service's container", () => {
  const inHours = (app, hours) => new Date(app.clock.now() + hours * HOUR).toISOString();
  const THEIR_TIMES = ['properties', 'spec', 'earliestRecheckTimesByController'];
  const theirTimes = (time) => ({
    FetchMSIIdentitiesInfo: time,
    FetchDataPlaneOperatorsManagedIdentitiesInfo: time,
  });
  function dropTimes(app) {
    for (const section of [MSI, OPERATORS]) edit(app, [...STATUS, section, 'earliestRecheckTime'], undefined);
  }

  test.each([true, false])(
    'a forced sync that keeps failing erases its ids only once (it sets a time: %s)',
    async (setsTime) => {
      const app = await settled({ ownsContainer: false });
      const good = {
        ...app.operatorsSection(),
        earliestRecheckTime: setsTime ? inHours(app, 12) : undefined,
      };
      app.azure.get = forbidden;
      await sync(app);
      edit(app, [...STATUS, OPERATORS], good);
      app.calls.length = 0;
      await pass(app, HOUR, MINUTE);
      expect([app.operatorsSection(), app.calls]).toEqual([good, []]);
      expect(await observed(app)).toMatchObject({ state: 'complete' });
    },
  );

  test('ids that a failed sync has erased are asked for again, whatever time that service keeps', async () => {
    const app = await settled({ ownsContainer: false });
    edit(app, THEIR_TIMES, theirTimes(inHours(app, 12)));
    app.azure.get = forbidden;
    await sync(app);
    without(app);
    await pass(app, MINUTE, MINUTE);
    expect(app.operatorsSection().identities[disk.toLowerCase()]).toMatchObject(idsFor(disk));
  });

  test.each([
    ['503 ServiceUnavailable', /has no ids: 503 ServiceUnavailable$/],
    ['ERROR CODE: ResourceNotFound', /^1 identity is missing/],
  ])('its own error "%s" is told as what it is', async (retrievalError, message) => {
    const app = await settled({ ownsContainer: false });
    edit(app, [...STATUS, OPERATORS, 'identities', disk.toLowerCase()], { resourceID: disk, retrievalError });
    await app.settle();
    expect(await observed(app)).toMatchObject({ state: 'failed', message: expect.stringMatching(message) });
  });

  test('a force is spent by an attempt that writes nothing', async () => {
    const app = await settled({ ownsContainer: false });
    app.azure.describe = () => Promise.reject(new Error('403'));
    await sync(app);
    await pass(app, HOUR, MINUTE);
    expect(app.called('describe')).toHaveLength(1);
  });

  test('a writer that drops the recheck times causes no call and no write, and the recheck still comes', async () => {
    const app = await settled({ ownsContainer: false });
    for (let round = 0; round < 3; round++) {
      dropTimes(app);
      await pass(app, HOUR, HOUR);
    }
    expect([app.calls, app.operations.filter((name) => name === 'clusters replace')]).toEqual([[], []]);
    await pass(app, 16 * HOUR, 16 * HOUR);
    expect(app.calls.map(({ operation }) => operation)).toEqual(['describe', 'actAs', 'get', 'get']);
  });

  test('the times that newer ARO-HCP code keeps are honoured, by a schedule that knows of none', async () => {
    const app = identityApp({ ownsContainer: false });
    app.clusters.put((await settled()).spc());
    dropTimes(app);
    edit(app, THEIR_TIMES, theirTimes(inHours(app, 2)));
    app.clusters.put(clusterDocument());
    await pass(app, HOUR, HOUR);
    expect([app.calls, inCluster(app, kms)]).toEqual([[], idsFor(kms)]);
    await pass(app, HOUR, HOUR);
    expect(app.called('describe')).toHaveLength(1);
  });
});

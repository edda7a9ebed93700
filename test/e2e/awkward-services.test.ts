// The app, beside what Cosmos and the Functions host do that an easy stand-in would not.
import { rmSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { cosmosAccount } from '../../src/adapters/cosmos.ts';
import { IDENTITY_PASSES } from '../../src/identity/passes.ts';
import { FIRST_RANGES, holds } from '../../src/local/cosmos/ranges.ts';
import { startDev } from '../../src/local/dev.ts';
import { findAll } from '../../src/runtime/store.ts';
import { cluster, range } from '../../bench/documents.ts';
import { documents, SOON } from '../packaging/documents.ts';
import { control, temporaryDirectory } from '../support/cloud.ts';
import { startIngestion } from '../telemetry/ingestion.ts';

const switchedOff = (type) =>
  Object.fromEntries(IDENTITY_PASSES.map((pass) => [`AzureWebJobs.${pass}${type}.Disabled`, 'true']));
const nested = (levels) => JSON.parse(`${'['.repeat(levels)}${']'.repeat(levels)}`);

async function start({ dir = temporaryDirectory(), ...options }: any = {}) {
  const logs: string[] = [];
  const dev = await startDev({ dir, distDir: 'dist', onLog: (line) => logs.push(line), ...options });
  onTestFinished(async () => {
    await dev.close();
    rmSync(dir, { recursive: true, force: true });
  });
  const account = cosmosAccount({ connectionString: dev.settings.COSMOS }, undefined as any, 30_000);
  const [clusters, services, state] = ['clusters', 'services', 'state'].map((name) =>
    account.store('idsync', name),
  );
  async function api(path, init: any = {}) {
    const response = await fetch(`${dev.apiUrl}/api/${path}`, {
      headers: { 'x-functions-key': dev.apiKey },
      ...init,
    });
    return { status: response.status, body: (await response.json()) as any };
  }
  const resolved = async () =>
    (await findAll(clusters, { where: [] })).filter(({ properties: { identity } = {} }: any) =>
      Object.values<any>(identity?.userAssignedIdentities ?? [{}]).every((ids) => ids.clientId),
    ).length;
  return { dev, logs, clusters, services, state, api, resolved };
}

describe('a partition split', () => {
  test.each(['Feed', 'Timer'])('loses no change, with every %s off', async (off) => {
    const { dev, logs, clusters, resolved, api } = await start({ settings: switchedOff(off) });
    for (const round of range(3)) {
      await Promise.all(range(10).map((n) => clusters.create(cluster(10 * round + n))));
      if (round < 2) await control(dev, 'POST', '/cosmos/split');
      await expect.poll(resolved, SOON).toBe(10 * (round + 1));
    }
    expect((await api('read/clusters?limit=25')).body.items).toHaveLength(25);
    expect(logs.filter((line) => line.includes('"error"'))).toEqual([]);
  });

  test('does not keep a tick from ending, nor from running what is due', async () => {
    const { dev, clusters, api } = await start({ manual: true });
    const [pass] = IDENTITY_PASSES;
    await clusters.create(cluster(0));
    await dev.host!.invoke(`${pass}Feed`);
    await dev.host!.invoke(`${pass}Timer`);
    await control(dev, 'POST', '/cosmos/split');
    await api('manage/sync/clusters', { method: 'POST' });
    await control(dev, 'DELETE', '/requests');
    await dev.host!.invoke(`${pass}Timer`);
    expect(await control(dev, 'GET', '/requests')).toMatchObject({ dataplane: 1 });
  });
});

test('the catch-up starts its window again when its stored token is refused', async () => {
  const { clusters, state, resolved, dev } = await start({ manual: true, settings: { CATCH_UP_DELAY: '0' } });
  const { _ts } = await clusters.create(cluster(0));
  for (const pass of IDENTITY_PASSES) {
    const address = { id: `watermark:${pass}`, partitionKey: 'watermarks', type: 'watermark' };
    await state.create({
      ...address,
      pass,
      visitAt: -1,
      through: 0,
      partial: { through: _ts, continuation: 'old' },
    });
  }
  await expect
    .poll(
      async () => {
        for (const pass of IDENTITY_PASSES) await dev.host!.invoke(`${pass}Timer`);
        return resolved();
      },
      { timeout: 20_000 },
    )
    .toBe(1);
});

test("a caller's token that Cosmos refuses is a 400, which says to start again", async () => {
  const { api } = await start({ manual: true });
  const { status, body } = await api(
    `read/clusters?continuation=${Buffer.from('v1:old').toString('base64url')}`,
  );
  expect([status, body.detail]).toEqual([400, expect.stringContaining('start again')]);
});

test.each([
  ['POST', 'manage/plan/keycloaks/default/sso'],
  ['PUT', 'actions/default/add-bob'],
])('a chunked %s to %s is a 411', async (method, path) => {
  const { dev, api } = await start({ manual: true });
  await documents(dev.settings).putExamples('keycloak');
  const { status, body } = await api(path, {
    method,
    body: new Blob(['{"spec": {}}']).stream(),
    duplex: 'half',
  });
  expect([status, body.detail]).toEqual([411, expect.stringContaining('Content-Length')]);
});

describe('a document that is too deep for the host', () => {
  const path = ({ resourceID }) => {
    const parts = resourceID.split('/');
    return `manage/clusters/${parts[2]}/${parts[4]}/${parts[8]}`;
  };

  test('is refused, and the deepest that is taken reaches the feed', async () => {
    const { api, dev } = await start({ manual: true });
    const put = (levels) =>
      api(path(cluster(0)), {
        method: 'PUT',
        body: JSON.stringify({ ...cluster(0), deep: nested(levels - 1) }),
      });
    expect(await put(64)).toMatchObject({
      status: 400,
      body: { detail: expect.stringContaining('63 levels') },
    });
    expect(await put(63)).toMatchObject({ status: 201 });
    expect(await dev.host!.invoke(`${IDENTITY_PASSES[0]}Feed`)).toBe(1);
  });

  test('is refused where only its stored form is too deep', async () => {
    const { api } = await start({ manual: true });
    const { resourceID: id, properties } = cluster(0);
    const identity = { userAssignedIdentities: { any: { deep: nested(59) } } };
    const body = JSON.stringify({ id, identity, properties: properties.customerProperties });
    expect(await api(path(cluster(0)), { method: 'PUT', body })).toMatchObject({
      status: 422,
      body: { detail: expect.stringContaining('63 levels') },
    });
  });

  test("stalls its range's feed, which the health shows although the other ranges move on", async () => {
    const { api, clusters, resolved, logs } = await start({ settings: { HEALTH_MAX_WAIT: '3s' } });
    const isInFirstRange = ({ partitionKey }) => holds(FIRST_RANGES[0], JSON.stringify([partitionKey]));
    const all = range(20).map((n) => cluster(n));
    const [stalled, elsewhere] = [all.find(isInFirstRange), all.find((each) => !isInFirstRange(each))];
    const problems = async () => (await api('read/health')).body.problems;

    const deep = await clusters.create({ id: 'deep', partitionKey: stalled.partitionKey, deep: nested(63) });
    await clusters.create(stalled);
    await expect.poll(resolved, SOON).toBe(1);
    await clusters.create(elsewhere);
    await expect.poll(resolved, SOON).toBe(2);
    await expect.poll(problems, { timeout: 15_000 }).toContainEqual(
      expect.objectContaining({
        name: `feed ${IDENTITY_PASSES[0]}`,
        fix: expect.stringContaining('levels'),
      }),
    );
    expect(logs.join()).toContain('is stuck on it');

    await clusters.remove(deep);
    await expect.poll(problems, SOON).toEqual([]);
  });
});

test("a tick's metrics and a feed's spans outlive a worker that SIGTERM ends at once", async () => {
  const dir = temporaryDirectory();
  const ingestion = await startIngestion(dir);
  onTestFinished(ingestion.close);
  const settings = {
    APPLICATIONINSIGHTS_CONNECTION_STRING: ingestion.connectionString,
    METRICS_INTERVAL: '1h',
  };
  const { dev, clusters } = await start({ dir, manual: true, settings });
  await clusters.create(cluster(0));
  await dev.host!.invoke(`${IDENTITY_PASSES[0]}Feed`);
  await dev.host!.invoke('KeycloakTimer');
  await dev.host!.close();

  expect(await dev.host!.exited).toContain('SIGTERM');
  const names = ingestion.envelopes
    .flatMap(({ data }) => data.baseData.metrics ?? data.baseData)
    .map(({ name }) => name);
  expect(names).toEqual(
    expect.arrayContaining([IDENTITY_PASSES[0], 'idsync.pass.outcomes', 'idsync.overdue.age']),
  );
});

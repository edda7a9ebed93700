// The one judgement of health, on stores in memory. test/e2e/health.test.ts has it with Keycloak.
import { describe, expect, test } from 'vitest';
import { failure } from '../../src/adapters/failures.ts';
import { backendOf } from '../../src/api/backend.ts';
import { healthOf, judge } from '../../src/api/doctor/health.ts';
import { api } from '../../src/api/http/app.ts';
import { defineKind } from '../../src/kind/define.ts';
import { BlockedError } from '../../src/reconcile/errors.ts';
import { controller } from '../../src/runtime/controller.ts';
import { withVerdict } from '../../src/runtime/resources.ts';
import { resource as widget, widgets } from '../runtime/widgets.ts';
import { identityApp } from '../support/identity-app.ts';
import { HOUR, MINUTE } from '../support/memory-app.ts';
import { action, resource, slice, stored } from './documents.ts';
import { memoryApi } from './memory-api.ts';

const problemsOf = async (app) => (await app.call('GET', 'read/health')).body.problems;
const names = async (app) => (await problemsOf(app)).map(({ name }) => name);
const FAILED = { phase: 'failed', reason: 'BadParams', message: 'bad' } as const;

test('with nothing amiss it is 200 and ok, and else 503', async () => {
  const app = memoryApi();
  expect(await app.call('GET', 'read/health')).toMatchObject({
    status: 200,
    text: '{"ok":true,"problems":[]}',
  });
  app.services.put(stored(slice('shop', { realm: 7 })));
  expect(await app.call('GET', 'read/health')).toMatchObject({ status: 503, body: { ok: false } });
});

test.each(['AzureWebJobs.KeycloakTimer.Disabled', 'AzureWebJobs_KeycloakTimer_Disabled'])(
  'a trigger that %s switches off is a problem before any work waits',
  async (setting) => {
    expect(await problemsOf(memoryApi({ [setting]: 'True' }))).toMatchObject([
      { name: 'timer Keycloak', message: 'it is switched off' },
    ]);
  },
);

test('a feed that is switched off is no problem, and the page says that it is off', async () => {
  const app = memoryApi({ 'AzureWebJobs.SharedServiceActionFeed.Disabled': 'true' });
  app.state.put({
    id: 'r',
    partitionKey: 'default',
    type: 'schedule',
    pass: 'SharedServiceAction',
    missedAt: 1000,
  });
  expect(await problemsOf(app)).toEqual([]);
  expect((await app.call('GET', 'read/status')).text).toContain('1 feed is switched off');
});

describe('resources', () => {
  function crowded() {
    const app = memoryApi();
    for (let n = 0; n < 300; n++) {
      app.services.put(stored(slice(`fine-${n}`)));
      app.services.put(
        stored(action(`theirs-${n}`, {}, { serviceType: 'postgres' }), { status: { phase: 'failed' } }),
      );
    }
    return app;
  }

  test("are found behind any number of others, and another service's failures are not ours", async () => {
    const app = crowded();
    app.services.put(
      withVerdict(stored(slice('typo', { relm: 'shop' })), { ...FAILED, phase: 'blocked' }, [], 0),
    );
    app.services.put(withVerdict(stored(action('bad')), FAILED, [], 0));
    expect(await names(app)).toEqual(['slice default/typo', 'action default/bad']);
  });

  test('whose spec has changed since they failed are no problem', async () => {
    const app = memoryApi();
    app.services.put({ ...withVerdict(stored(action('bad')), FAILED, [], 0), spec: action('good').spec });
    expect(await names(app)).toEqual([]);
  });

  test('that a finalizer has held for long are one', async () => {
    const app = crowded();
    const metadata = { finalizers: ['theirs'], deletionTimestamp: '2020-01-01T00:00:00Z' };
    app.services.put(stored(action('held', {}, {}, metadata)));
    expect(await problemsOf(app)).toMatchObject([
      { name: 'action default/held', message: expect.stringMatching(/^for \d+d: .*theirs/) },
    ]);
  });

  test('that are gone are one while the cleaning up fails', async () => {
    const app = memoryApi();
    const record = {
      state: 'failing',
      message: 'down',
      dueAt: 9e12,
      visitAt: 9e12,
      failures: 3,
      runs: 3,
      seen: {},
    };
    app.state.put({
      id: 'r',
      partitionKey: 'default',
      type: 'schedule',
      pass: 'Keycloak',
      key: 'KeycloakUser:ann',
      ...record,
    });
    expect(await problemsOf(app)).toMatchObject([
      { name: 'user default/ann', message: expect.stringMatching(/gone.*down/) },
    ]);
  });

  test('are counted up to a limit, and then it says that there are more', async () => {
    const app = memoryApi();
    for (let n = 0; n < 700; n++) app.services.put(withVerdict(stored(action(`bad-${n}`)), FAILED, [], 0));
    const { problems, more } = (await app.call('GET', 'read/health')).body;
    expect([problems.length, more]).toEqual([500, true]);
    expect((await app.call('GET', 'read/status')).text).toContain('At least 500 problems');
  });

  test('that are fine are not read, by the health, the page or a search', async () => {
    const app = memoryApi();
    for (let n = 0; n < 2000; n++) {
      const user = resource('KeycloakUser', `u${n}`, {
        keycloak: 'sso',
        realm: 'shop',
        username: `user${n}`,
      });
      app.services.put(
        withVerdict(stored(user), { phase: 'complete', reason: 'UserReady', message: '' }, [], 0),
      );
    }
    let read = 0;
    const query = app.services.query.bind(app.services);
    app.services.query = async (asked) => {
      const page = await query(asked);
      read += page.documents.length;
      return page;
    };
    for (const path of ['health', 'status', 'status?q=USER1999']) {
      read = 0;
      expect((await app.call('GET', `read/${path}`)).status).toBe(200);
      expect(read, path).toBeLessThan(50);
    }
  });
});

describe('clusters', () => {
  /** The API on the stores and the clock of the real identity passes, with more clusters than a page shows. */
  async function withClusters(options?) {
    const app = identityApp(options);
    const { backend } = memoryApi();
    const serve = api('read', () => backendOf({ ...backend, runtime: app.runtime }));
    for (let n = 0; n < 25; n++) app.declare({ name: `fine-${n}` });
    async function problems() {
      return (await (await serve(new Request('http://127.0.0.1/api/read/health'))).json()).problems;
    }
    await app.settle();
    return { ...app, problems };
  }

  test.each(['describe', 'get'])(
    'one with an identity that %s does not find is a problem, until it is made',
    async (call) => {
      const app = await withClusters();
      const working = app.azure[call];
      app.azure[call] = (asked) =>
        call === 'get'
          ? { type: 'missing', message: '404 ResourceNotFound' }
          : asked.map((resourceId) => ({ resourceId }));
      app.declare({ name: 'last' });
      await app.settle();
      expect(await app.problems()).toMatchObject([
        {
          name: expect.stringMatching(/^cluster last in /),
          message: expect.stringMatching(/missing: \/subscriptions\//),
        },
      ]);
      app.azure[call] = working;
      await app.tickAfter(19 * HOUR);
      await app.settle();
      expect(await app.problems()).toEqual([]);
    },
  );

  test('one that waits for its identity URL is a problem after five minutes, however often it is written', async () => {
    const app = await withClusters();
    const seen = [];
    for (let minute = 1; minute <= 6; minute++) {
      app.declare({ name: 'last', url: null });
      await app.settle();
      await app.tickAfter(MINUTE);
      seen.push((await app.problems()).map(({ message, fix }) => `${message}; ${fix}`).join());
    }
    expect(seen.slice(0, 5)).toEqual(['', '', '', '', '']);
    expect(seen[5]).toMatch(/^for 6m: waiting for the cluster's identity URL; set identityUrl/);
  });

  test('that fail in one outage are one problem', async () => {
    const app = await withClusters();
    app.azure.describe = () => {
      throw failure('the data plane', 'the data plane', { status: 503, code: undefined });
    };
    for (const name of ['a', 'b', 'c']) app.declare({ name });
    await app.settle();
    expect(await app.problems()).toMatchObject([
      { affected: { count: 2 }, fix: expect.stringContaining('the data plane is up') },
    ]);
  });

  test('an old one that a pass has yet to see again is no problem', async () => {
    const app = await withClusters();
    await app.tickAfter(HOUR);
    app.clusters.put({ ...app.spc('fine-0'), properties: {} });
    expect(await app.problems()).toEqual([]);
  });
});

describe("a controller's resources", () => {
  function served() {
    const app = widgets();
    const kind = defineKind({ ...app.handler, singular: 'widget', plural: 'widgets', pass: 'Widget' });
    const backend = { ...memoryApi().backend, runtime: app.runtime, kinds: [kind], passes: [] };
    return {
      ...app,
      problems: async () => healthOf(await judge(backend)).problems,
      messages: async () => healthOf(await judge(backend)).problems.map(({ message }) => message),
    };
  }

  test('that poll with a message that keeps changing are a problem once it has lasted', async () => {
    const app = served();
    app.handler.createOrUpdate = async () => ({
      phase: 'in-progress',
      reason: 'Polling',
      message: `at ${app.clock.now()}`,
      after: 'backoff',
    });
    await app.create();
    expect(await app.messages()).toEqual([]);
    for (let minute = 0; minute < 6; minute++) await app.tickAfter(MINUTE);
    expect(await app.messages()).toEqual([expect.stringMatching(/^for 6m: at/)]);
  });

  test('whose status cannot be written are a problem at once', async () => {
    const app = served();
    app.intercept('services replace', () => Promise.reject(new Error('Cosmos, replace in services: 413')));
    await app.create();
    expect(await app.messages()).toEqual([expect.stringContaining('413')]);
  });

  test('are judged by the call that failed, whatever their messages say', async () => {
    const app = served();
    app.handler.createOrUpdate = ({ name }) => {
      if (name === 'quoting') throw new Error('the user is called "Key Vault, Inc.: 403"');
      throw failure('Cosmos', `no way for ${name}`, { status: 403, code: undefined });
    };
    for (const name of ['a', 'b', 'quoting']) await app.put(widget('Widget', name, {}));
    expect(await app.problems()).toMatchObject([
      { affected: { count: 1 }, fix: expect.stringContaining('its role in Cosmos') },
      {
        message: expect.stringContaining('Inc.'),
        fix: expect.stringContaining('mend what the message names'),
      },
    ]);
  });

  test('are not filed under a blocked one that they merely listed', async () => {
    const app = served();
    app.handler.createOrUpdate = async (_, { client }) => {
      await client.list('Widget');
      throw new BlockedError('the quota is used up');
    };
    await app.put(widget('Widget', 'malformed', { size: 1 }));
    await app.create();
    expect((await app.messages()).sort()).toEqual(['spec.size: unknown field', 'the quota is used up']);
  });
});

describe('a feed', () => {
  /** A pass whose feed brings only what a test tells it to, and whose timer does the rest. */
  async function stalled(count) {
    const app = widgets();
    const { backend } = memoryApi();
    const passes = [controller(app.handler, app.runtime)];
    const serve = api('read', () => backendOf({ ...backend, runtime: app.runtime, passes }));
    async function problems() {
      const reply = await (await serve(new Request('http://127.0.0.1/api/read/health'))).json();
      return reply.problems.map(({ name, message }) => `${name}: ${message}`);
    }
    await app.create();
    await app.tickAfter(HOUR);
    for (let n = 0; n < count; n++) app.services.put(widget('Widget', `missed-${n}`));
    await app.tickAfter(4 * MINUTE);
    expect(await problems()).toEqual([]);
    await app.tickAfter(2 * MINUTE);
    expect(await problems()).toEqual(['feed Widget: it has not brought a change that was made 6m ago']);
    return { ...app, problems };
  }

  test.each([1, 10])('that has not brought %i changes has stalled, until it does', async (count) => {
    const app = await stalled(count);
    await app.tickAfter(HOUR);
    expect(await app.problems()).toHaveLength(1);
    await app.poll();
    expect(await app.problems()).toEqual([]);
  });

  test('that lost a batch is well again once it brings a later change', async () => {
    const app = await stalled(10);
    await app.deliver(app.services.put(widget('Widget', 'later')));
    expect(await app.problems()).toEqual([]);
    await app.clock.advance(MINUTE);
    app.services.put(widget('Widget', 'missed-too'));
    await app.tickAfter(6 * MINUTE);
    expect(await app.problems()).toHaveLength(1);
  });
});

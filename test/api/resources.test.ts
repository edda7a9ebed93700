import { beforeEach, describe, expect, test } from 'vitest';
import { scheduleId } from '../../src/runtime/records.ts';
import { withVerdict } from '../../src/runtime/resources.ts';
import { action, keycloak, resource, slice, stored } from './documents.ts';
import { memoryApi } from './memory-api.ts';

let app;
beforeEach(() => void (app = memoryApi()));

const ALICE = 'actions/default/alice';
const alice = () => app.services.get('default', 'SharedServiceAction:alice');
const judged = (document, phase) => withVerdict(document, { phase, reason: 'Test', message: phase }, [], 0);
const finalized = (document, more = {}) => ({
  ...document,
  metadata: { ...document.metadata, finalizers: ['idsync/cleanup'], ...more },
});
const requested = () =>
  app.state.all().flatMap(({ pass, key, request }) => (request ? [[pass, key, request.force]] : []));

describe('PUT', () => {
  test('says created, unchanged or changed, and raises the generation only with the spec', async () => {
    const results = [];
    const relabelled = action(
      'alice',
      { roles: 'viewer' },
      {},
      { labels: { environment: 'dev', team: 'a' } },
    );
    for (const body of [action('alice'), action('alice'), action('alice', { roles: 'viewer' }), relabelled]) {
      const { status, headers } = await app.call('PUT', ALICE, body);
      results.push([status, headers.get('idsync-result'), alice().metadata.generation, app.writes.count]);
    }
    expect(results).toEqual([
      // Each write comes with its record, and the first puts the history's sweep on the timer.
      [201, 'created', 1, 3],
      [200, 'unchanged', 1, 3],
      [200, 'changed', 2, 5],
      [200, 'changed', 2, 7],
    ]);
  });

  test("keeps what is not the caller's, and takes back what GET gave", async () => {
    const extras = {
      owner: { kind: 'X', name: 'y' },
      creationTimestamp: '2020-01-01T00:00:00Z',
      note: 'kept',
    };
    const before = app.services.put(
      judged(stored(finalized(action('alice'), extras), { billing: 7 }), 'complete'),
    );
    const fetched = (await app.call('GET', ALICE)).body;
    expect((await app.call('PUT', ALICE, fetched)).headers.get('idsync-result')).toBe('unchanged');

    const edited = {
      ...action('alice', { email: 'a@b.c' }, {}, { finalizers: [], generation: 9 }),
      status: { phase: 'x' },
    };
    await app.call('PUT', ALICE, edited);
    expect(alice()).toMatchObject({ billing: 7, status: before.status, spec: edited.spec });
    expect(alice().metadata).toMatchObject({ ...before.metadata, generation: 2 });
  });

  test('a new resource gets no status, finalizer or owner from its caller', async () => {
    const forged = { owner: { kind: 'X', name: 'y' }, finalizers: ['x'], deletionTimestamp: 'now' };
    await app.call('PUT', ALICE, judged(action('alice', {}, {}, forged), 'complete'));
    expect(alice().status).toBeUndefined();
    expect(Object.keys(alice().metadata).sort()).toEqual([
      'creationTimestamp',
      'generation',
      'labels',
      'name',
      'namespace',
      'requested',
    ]);
  });

  test('a dry run writes nothing, and a mistyped one is refused', async () => {
    expect((await app.call('PUT', `${ALICE}?dryRun=true`, action('alice'))).status).toBe(201);
    const mistyped = await app.call('PUT', `${ALICE}?dryrun=true`, action('alice'));
    expect(mistyped.body).toMatchObject({
      status: 400,
      detail: 'dryrun: unknown field; did you mean dryRun?',
    });
    expect(app.writes.count).toBe(0);
  });

  const roles = Array.from({ length: 201 }, (_, index) => `role-${index}`);
  test.each([
    [action('alice', {}, {}, { labels: undefined }), 'metadata.labels.environment: is required'],
    [action('alice', {}, {}, { labels: { environment: ' ' } }), 'metadata.labels.environment: is required'],
    [action('alice', {}, { slise: 'x' }), 'spec.slise: unknown field; did you mean slice?'],
    [
      action('alice', {}, {}, { namespcae: 'x' }),
      'metadata.namespcae: unknown field; did you mean namespace?',
    ],
    [{ ...action('alice'), ttl: 5 }, 'ttl: unknown field'],
    [
      action('alice', { username: 12345 }),
      'spec.params.username: must be text, not a number; put it in quotes',
    ],
    [action('alice', { roles }), 'spec.params.roles: must hold at most 200 roles'],
    [action('alice', { Roles: roles.join() }), 'spec.params.roles: must hold at most 200 roles'],
    [action('alice', { roles: roles.slice(1), clientRoles: { app: ['a'] } }), 'at most 200 roles in all'],
    [action('alice', { attributes: { desk: 7 } }), 'spec.params.attributes.desk: must be text in quotes'],
    [action('alice', { expiresAt: 20300630 }), 'spec.params.expiresAt: must be a date'],
    [action('alice', { passwordRevision: 1.5 }), 'spec.params.passwordRevision: must be text or'],
    [action('bob'), 'metadata.name: must be "alice", as in the URL'],
    [action('alice', {}, {}, { namespace: 'other' }), 'metadata.namespace: must be "default"'],
    [slice('alice'), 'kind: must be SharedServiceAction'],
    [[], 'the body must be one JSON object'],
  ])('refuses with the cause: %#', async (body, cause) => {
    const reply = await app.call('PUT', ALICE, body);
    expect(reply.headers.get('content-type')).toBe('application/problem+json');
    expect(reply.body).toMatchObject({ status: 422, detail: expect.stringContaining(cause) });
    expect(app.writes.count).toBe(0);
  });

  test.each([
    ['{"a":', 400, 'must be JSON'],
    [`${'['.repeat(100_000)}${']'.repeat(100_000)}`, 400, 'more than 63 levels'],
    [JSON.stringify({ a: 'x'.repeat(2 ** 20) }), 413, 'larger than 1 MB'],
    [JSON.stringify({ a: Array(480_000).fill(1) }), 400, 'more than 50000 values'],
    ['{"a": 1e999}', 400, 'a number that JSON cannot carry'],
  ])('refuses a body past a limit: %#', async (body, status, cause) => {
    expect((await app.call('PUT', ALICE, body)).body).toMatchObject({
      status,
      detail: expect.stringContaining(cause),
    });
  });

  test('stores an action with a bad param, and warns that it will fail', async () => {
    const { status, headers } = await app.call('PUT', ALICE, action('alice', { rols: 'viewer' }));
    expect(status).toBe(201);
    expect(decodeURI(headers.get('idsync-warning'))).toMatch(/will fail.*did you mean roles/);
  });

  test.each([{ enabled: 'yes' }, { username: undefined }, { expiresAt: 'soon' }])(
    'stores an action with %j, which no parser has misread',
    async (params) => {
      const { status, headers } = await app.call('PUT', ALICE, action('alice', params));
      expect([status, decodeURI(headers.get('idsync-warning'))]).toEqual([
        201,
        expect.stringContaining('will fail'),
      ]);
    },
  );

  test('lists each fault as a field and a message, and nothing else', async () => {
    expect((await app.call('PUT', ALICE, action('alice', { username: 1 }))).body.errors).toEqual([
      { field: 'spec.params.username', message: 'must be text, not a number; put it in quotes' },
    ]);
  });

  test('does not call an action ignored whose service type was ours', async () => {
    const slipped = finalized(action('alice', {}, { serviceType: 'keycloack' }));
    app.services.put(judged(stored(slipped), 'blocked'));
    expect((await app.summary(ALICE)).state).toBe('blocked');
  });

  test("stores another service's action as it is, `__proto__` included, and calls it ignored", async () => {
    const spec = JSON.parse('{"serviceType": "postgres", "__proto__": {"polluted": true}}');
    await app.call('PUT', ALICE, resource('sharedserviceaction', 'alice', spec));
    expect(JSON.stringify(alice().spec)).toBe(JSON.stringify(spec));
    expect(alice().kind).toBe('SharedServiceAction');
    expect((await app.summary(ALICE)).state).toBe('ignored');
    expect(({} as any).polluted).toBeUndefined();
  });

  test('never moves a resource to another environment, or changes one that is being deleted', async () => {
    app.services.put(stored(action('alice')));
    const moved = await app.call('PUT', ALICE, action('alice', {}, {}, { labels: { environment: 'prod' } }));
    expect(moved.body).toMatchObject({
      status: 409,
      detail: expect.stringContaining('from "dev" to "prod"'),
    });

    app.services.put(stored(finalized(action('alice'), { deletionTimestamp: '2020-01-01T00:00:00Z' })));
    const changed = await app.call('PUT', ALICE, action('alice', { roles: 'viewer' }));
    expect(changed.body).toMatchObject({ status: 409, detail: expect.stringContaining('is being deleted') });
  });

  test('honours ETag, If-Match and If-None-Match', async () => {
    const statusOf = async (method, headers, body?) => (await app.call(method, ALICE, body, headers)).status;
    expect(await statusOf('PUT', { 'if-match': '*' }, action('alice'))).toBe(412);
    const etag = (await app.call('PUT', ALICE, action('alice'), { 'if-none-match': '*' })).headers.get(
      'etag',
    );
    expect(await statusOf('PUT', { 'if-none-match': '*' }, action('alice'))).toBe(412);
    expect(await statusOf('GET', { 'if-none-match': etag })).toBe(304);
    expect(await statusOf('PUT', { 'if-match': etag }, action('alice', { roles: 'a' }))).toBe(200);
    expect(await statusOf('PUT', { 'if-match': etag }, action('alice', { roles: 'b' }))).toBe(412);
    expect(await statusOf('DELETE', { 'if-match': etag })).toBe(412);
    expect(alice().spec.params.roles).toBe('a');
  });

  test('losing a race to a pass loses neither write', async () => {
    app.services.put(stored(action('alice')));
    const { replace } = app.services;
    app.services.replace = (document) => {
      app.services.replace = replace;
      app.services.put(finalized(alice()));
      return replace(document);
    };
    expect((await app.call('PUT', ALICE, action('alice', { roles: 'a' }))).status).toBe(200);
    expect(alice()).toMatchObject({
      metadata: { finalizers: ['idsync/cleanup'] },
      spec: { params: { roles: 'a' } },
    });
  });
});

describe('GET', () => {
  test('judges only the spec as it is now', async () => {
    const complete = app.services.put(judged(stored(action('alice')), 'complete'));
    expect(await app.summary(ALICE)).toMatchObject({ state: 'complete', observed: true });
    app.services.put({ ...complete, spec: action('alice', { roles: 'a' }).spec });
    expect(await app.summary(ALICE)).toMatchObject({ state: 'in-progress', observed: false });
  });

  test('a modified Keycloak is in progress', async () => {
    const complete = judged(stored(keycloak()), 'complete');
    app.services.put({ ...complete, status: { ...complete.status, phase: 'modified' } });
    expect((await app.summary('keycloaks/default/sso')).state).toBe('in-progress');
  });

  test('lists in pages, by namespace, environment and state', async () => {
    for (let index = 0; index < 7; index++) {
      const document = stored(
        action(`user-${index}`, {}, {}, { labels: { environment: index ? 'dev' : 'prod' } }),
      );
      app.services.put(judged(document, index % 2 ? 'failed' : 'complete'));
    }
    app.services.put(stored(action('elsewhere'), { partitionKey: 'other' }));
    async function names(path) {
      const found = [];
      for (let more = ''; ;) {
        const { items, continuation } = (await app.call('GET', `${path}&limit=3${more}`)).body;
        found.push(...items.map((item) => item.name ?? item.metadata.name));
        if (!continuation) return found;
        more = `&continuation=${continuation}`;
      }
    }
    expect(await names('actions?')).toHaveLength(8);
    expect(await names('actions/default?')).toHaveLength(7);
    expect(await names('actions?environment=prod')).toEqual(['user-0']);
    expect(await names('actions?state=failed&view=summary')).toEqual(['user-1', 'user-3', 'user-5']);
    expect((await app.call('GET', 'actions?continuation=nonsense')).status).toBe(400);
  });

  test.each([
    ['users', 'ANN', ['ann-doc', 'second']],
    ['users', 'ann.b', ['second']],
    ['users', ' Boss@Example ', ['second']],
    ['users', 'SEC', ['second']],
    ['users', 'nn', []],
    ['users', "%' OR 1=1", []],
    ['actions', 'Carl', ['new-hire']],
  ])('a search of %s for %j finds %j', async (plural, q, names) => {
    const user = (name, spec) =>
      stored(resource('KeycloakUser', name, { keycloak: 'sso', realm: 'shop', ...spec }));
    app.services.put(user('ann-doc', { username: 'zed' }));
    app.services.put(user('second', { username: 'ann.b', email: 'boss@example.com' }));
    app.services.put(stored(action('new-hire', { username: 'carla' })));
    const { body } = await app.manage('GET', `${plural}?view=summary&q=${encodeURIComponent(q)}`);
    expect(body.items.map(({ name }) => name)).toEqual(names);
  });

  test.each([
    [stored(action('alice'), { id: 'some-uuid' }), 'id: must be SharedServiceAction:alice'],
    [
      stored(action('alice'), { spec: 5, status: { conditions: [1, null], events: 'x' } }),
      'spec: must be a map',
    ],
    [stored(action('alice'), { metadata: null }), 'metadata: must be a map'],
  ])('shows a malformed document as blocked, and deletes it: %#', async (document, cause) => {
    app.services.put(document);
    const [row] = (await app.call('GET', 'actions?view=summary')).body.items;
    expect(row).toMatchObject({ name: 'alice', state: 'blocked', message: expect.stringContaining(cause) });
    expect((await app.call('GET', `${row.path}?view=detail`)).body).toMatchObject(row);
    expect((await app.call('DELETE', ALICE)).status).toBe(200);
    expect(app.services.all()).toEqual([]);
  });
});

describe('DELETE', () => {
  test('only marks a resource that has a finalizer, and a broker cannot force it', async () => {
    app.services.put(stored(finalized(action('alice'))));
    expect((await app.call('DELETE', ALICE)).status).toBe(202);
    expect((await app.call('DELETE', `${ALICE}?force=true`)).status).toBe(403);
    expect((await app.summary(ALICE)).state).toBe('deleting');
  });

  test('by force, says what is left behind and has the audit prune it', async () => {
    app.services.put(stored(finalized(action('alice'))));
    const owner = { kind: 'SharedServiceAction', name: 'alice' };
    const entry = resource(
      'KeycloakUser',
      'alice-1',
      { keycloak: 'sso', realm: 'shop', username: 'alice' },
      { owner },
    );
    app.services.put(stored(entry, { status: { secretName: 'kc-alice' } }));
    const { body } = await app.manage('DELETE', `${ALICE}?force=true`);
    expect(body).toEqual({
      gone: true,
      leftBehind: [expect.stringContaining('user "alice" in realm "shop" and secret kc-alice')],
    });
    expect(requested()).toEqual([
      ['Keycloak', 'Keycloak:sso', true],
      ['SharedServiceAction', 'SharedServiceAction:alice', false],
    ]);
  });

  test("a removed entry forces its Keycloak's audit, and a removed slice wakes its actions", async () => {
    app.services.put(stored(resource('KeycloakUser', 'bob', { keycloak: 'sso' })));
    app.services.put(stored(slice()));
    app.services.put(stored(action('alice')));
    app.services.put(stored(action('carol', {}, { slice: 'other' })));
    await app.manage('DELETE', 'users/default/bob');
    await app.manage('DELETE', 'slices/default/shop');
    expect(requested()).toEqual([
      ['Keycloak', 'Keycloak:sso', true],
      ['Keycloak', 'KeycloakUser:bob', false],
      ['Keycloak', 'SharedServiceSlice:shop', false],
      ['SharedServiceAction', 'SharedServiceAction:alice', false],
    ]);
  });

  test('wakes a resource that is blocked on what was removed', async () => {
    app.services.put(stored(slice()));
    const record = {
      type: 'schedule',
      pass: 'Team',
      state: 'blocked',
      visitAt: 9e12,
      dueAt: null,
      failures: 0,
      runs: 1,
    };
    for (const [key, read] of [
      ['Team:a', 'SharedServiceSlice:shop'],
      ['Team:b', 'SharedServiceSlice:other'],
    ]) {
      const id = scheduleId('Team', { partition: 'default', name: key });
      app.state.put({ ...record, id, partitionKey: 'default', key, seen: { [read]: 'etag' } });
    }
    await app.manage('DELETE', 'slices/default/shop');
    expect(app.state.all().flatMap(({ key, request }) => (request ? key : []))).toEqual([
      'Team:a',
      'SharedServiceSlice:shop',
    ]);
  });
});

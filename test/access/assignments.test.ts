// What brokers, requesters and approvers may do with assignments. No pass runs here.
import { describe, expect, test } from 'vitest';
import { isBrokers } from '../../src/access/policy.ts';
import { draftOf } from '../../src/runtime/history.ts';
import { resource, stored } from '../api/documents.ts';
import { CANARY, grant, inEnvironment, OID, ONE, world } from './world.ts';

const ofProfile = (name, spec = {}, metadata = {}) =>
  resource('Assignment', name, { username: 'ann', profile: 'one', ...spec }, metadata);
const inSlice = (name, slice = 'one', spec = {}) =>
  resource('Assignment', name, { username: 'ann', slice, roles: ['viewer'], ...spec });
const profile = (name, spec = {}, metadata = {}) =>
  resource('AccessProfile', name, { ...ONE.AccessProfile.spec, ...spec }, metadata);
const pathOf = ({ metadata }) => `assignments/default/${metadata.name}`;
const put = async (call, document) => (await call('PUT', pathOf(document), document)).status;
const names = async (call) =>
  (await call('GET', 'assignments')).body.items.map(({ metadata }) => metadata.name);
const withKey = (app) => (method, path, body?) => app.call(method, `actions/-/${path}`, body);

/** By PUT, a dry run, a review and a diff. */
async function expectRefused(app, who, document, status) {
  const [call, before, { name }] = [app.as(who), app.writes.count, document.metadata];
  expect(await put(call, document)).toBe(status);
  expect((await call('PUT', `${pathOf(document)}?dryRun=true`, document)).status).toBe(status);
  expect((await call('POST', 'diff/default', { apply: [document], delete: [], plan: [] })).status).toBe(
    status,
  );
  const { body } = await call('POST', 'assignments/default', { items: [{ name, document }] });
  expect([body.items[0].result, app.writes.count]).toEqual(['refused', before]);
}

describe.each([
  ['token', (app) => app.as('broker')],
  ['key', withKey],
])("a broker's %s", (_, callerOf) => {
  test('manages the assignments of a slice', async () => {
    const app = await world();
    const call = callerOf(app);
    expect(await put(call, inSlice('new'))).toBe(201);
    expect(await put(call, inSlice('new', 'one', { duration: '1h' }))).toBe(200);
    const review = await call('POST', 'assignments/default', {
      items: [{ name: 'new', document: inSlice('new') }],
    });
    expect(review.body.items[0].result).toBe('changed');
    expect(await names(call)).toEqual(['new']);
    expect((await call('GET', 'assignments/default?view=summary')).body.items).toMatchObject([
      { username: 'ann', assignment: { slice: 'one' } },
    ]);
    expect((await call('DELETE', 'assignments/default/new')).status).toBe(200);
    const { items } = (await app.as('broker')('GET', 'history/assignments/default/new')).body;
    expect(items.map(({ what }) => what[0])).toEqual(['create', 'change spec.duration', 'delete']);
    expect((await app.as('otherSlice')('GET', 'history/assignments/default/new')).body.items).toEqual([]);
  });

  test('never reads, creates, replaces or deletes an assignment of a profile', async () => {
    const app = await world();
    const call = callerOf(app);
    await put(call, inSlice('mine'));
    const before = app.writes.count;
    expect(await put(call, ofProfile('new'))).toBe(403);
    expect(await put(call, ofProfile('mine'))).toBe(403);
    expect(await put(call, inSlice('one'))).toBe(404);
    expect(await put(call, ofProfile('new', { slice: 'one' }))).toBe(422);
    for (const method of ['GET', 'DELETE'])
      expect((await call(method, 'assignments/default/one')).status).toBe(404);
    expect((await call('GET', 'assignments/default/on')).text).not.toContain('did you mean');
    expect((await call('GET', 'assignments?q=one')).body.items).toEqual([]);
    expect(app.writes.count).toBe(before);
  });
});

test("a broker reaches no other slice's assignment, nor the changes that its own have caused", async () => {
  const app = await world();
  await put(app.as('broker'), inSlice('new'));
  await expectRefused(app, 'otherSlice', inSlice('new', 'other'), 404);
  await expectRefused(app, 'broker', inSlice('new', 'other'), 403);
  expect(await names(app.as('otherSlice'))).toEqual([]);
  expect((await app.as('broker')('POST', 'sync/assignments/default/new')).status).toBe(202);

  const happening = {
    time: new Date().toISOString(),
    type: 'change',
    actor: 'idsync',
    what: [CANARY],
  } as const;
  const change = draftOf('default', {
    nonce: 'c',
    entry: 'KeycloakUser:ann',
    environment: 'dev',
    happening,
  } as any);
  app.state.put({ ...change, holder: 'Assignment:new' });
  const historyFor = async (who) => (await app.as(who)('GET', 'history/assignments/default/new')).text;
  expect(await historyFor('reader')).toContain(CANARY);
  expect(await historyFor('broker')).not.toContain(CANARY);
});

describe('a requester', () => {
  test('makes an assignment, applies it again, and deletes it, with no grant', async () => {
    const app = await world();
    const call = app.as('requester');
    expect(await put(call, ofProfile('new'))).toBe(201);
    expect(
      (await call('PUT', 'assignments/default/new', ofProfile('new'))).headers.get('idsync-result'),
    ).toBe('unchanged');
    const document = await app.services.read('default', 'Assignment:new');
    app.services.put({ ...document, metadata: { ...document.metadata, finalizers: ['idsync/cleanup'] } });
    expect((await call('DELETE', 'assignments/default/new?force=true')).status).toBe(403);
    expect((await call('DELETE', 'assignments/default/new')).status).toBe(202);
    expect((await call('GET', 'assignments/default/new?view=summary')).body.state).toBe('deleting');
    for (const who of ['requester', 'approver']) {
      const { items } = (await app.as(who)('GET', 'history/assignments/default/new')).body;
      expect(items.map(({ what }) => what[0])).toEqual(['create', 'delete']);
    }
  });

  test.each([
    ['an edit of their own', ofProfile('one', { username: 'one', duration: '9d' }), 403],
    ['another profile', ofProfile('new', { profile: 'other' }), 403],
    ['another environment', ofProfile('new', {}, inEnvironment('prod')), 403],
    ['a slice', inSlice('new'), 403],
    ["another's name", ofProfile('theirs'), 404],
    [
      "another's name, in their own",
      ofProfile('theirs', {}, { requested: { principal: OID.requester } }),
      404,
    ],
  ])('is refused %s', async (_, document, status) => {
    const app = await world();
    await put(app.as('admin'), ofProfile('theirs'));
    await expectRefused(app, 'requester', document, status);
  });

  test("sees and deletes none of another's, which an approver sees and cannot change", async () => {
    const app = await world();
    await put(app.as('admin'), ofProfile('theirs'));
    await put(app.as('admin'), ofProfile('elsewhere', { profile: 'other' }));
    const [requester, approver] = ['requester', 'approver'].map(app.as);
    expect([await names(requester), (await names(approver)).sort()]).toEqual([['one'], ['one', 'theirs']]);
    expect((await requester('DELETE', 'assignments/default/theirs')).status).toBe(404);
    expect((await requester('POST', 'revoke/profiles/default/one?username=ann')).status).toBe(404);
    expect((await requester('GET', 'history')).text).not.toContain('theirs');
    expect((await requester('GET', 'profiles/default/one?view=detail')).text).not.toContain('theirs');
    expect((await approver('GET', 'history')).text).toContain('theirs');
    expect((await approver('GET', 'history')).text).not.toContain('elsewhere');
  });

  test('no longer sees an assignment that an admin has edited', async () => {
    const app = await world();
    expect(await put(app.as('admin'), ofProfile('one', { username: 'one', duration: '1h' }))).toBe(200);
    expect(await names(app.as('requester'))).toEqual([]);
  });

  test("who is a broker too cannot turn a slice's assignment into one of the profile, or the reverse", async () => {
    const app = await world();
    app.services.put(stored(grant('both', { principals: [OID.requester], role: 'broker', slices: ['one'] })));
    expect(await put(app.as('requester'), inSlice('new'))).toBe(201);
    await expectRefused(app, 'requester', ofProfile('new'), 403);
    await expectRefused(app, 'requester', inSlice('one'), 403);
  });
});

describe('a place in a profile', () => {
  const listing = { requesters: [OID.nobody.toUpperCase()], approvers: [OID.nobody] };

  test('is in whoami, and costs no further query', async () => {
    const app = await world();
    app.services.put(stored(profile('new', listing)));
    const query = app.services.query.bind(app.services);
    let queries = 0;
    app.services.query = (asked) => (queries++, query(asked));
    const at = { name: 'new', namespace: 'default', environment: 'dev' };
    expect((await app.as('nobody')('GET', 'whoami')).body).toMatchObject({
      grants: [],
      profiles: [
        { ...at, role: 'requester' },
        { ...at, role: 'approver' },
      ],
    });
    expect(queries).toBe(1);
    const kinds = (await app.as('nobody')('GET', 'kinds')).body.items.map(({ plural }) => plural);
    expect(kinds).toEqual(['profiles', 'assignments']);
    expect((await app.as('nobody')('GET', 'profiles/default/one')).status).toBe(404);
  });

  test.each([
    ['malformed', profile('new', { ...listing, maxDuration: 'soon' })],
    ['being deleted', profile('new', listing, { deletionTimestamp: '2030-01-01T00:00:00Z' })],
  ])('that is %s gives nothing', async (_, document) => {
    const app = await world();
    app.services.put(stored(document));
    expect((await app.as('nobody')('GET', 'profiles/default/new')).status).toBe(403);
  });
});

test('a function key is told to sign in, and its answer is not on record', async () => {
  const app = await world();
  const before = app.writes.count;
  for (const verb of ['approve', 'deny'])
    expect(await app.manage('POST', `${verb}/assignments/default/one`)).toMatchObject({
      status: 403,
      text: expect.stringContaining('sign in'),
    });
  const stale = await app.as('approver')('POST', 'approve/assignments/default/one', undefined, {
    'if-match': '"old"',
  });
  expect([stale.status, app.writes.count]).toEqual([412, before]);
});

test("a diff is a broker's unless the caller is an admin wherever it could reach", () => {
  const scope = (...rights): any => ({
    grants: rights.map(([role, environment]) => ({ role, environment, namespace: 'n' })),
  });
  expect(isBrokers(scope(['admin', 'dev'], ['broker', 'dev']))).toBe(false);
  expect(isBrokers(scope(['admin', 'prod'], ['broker', 'dev']))).toBe(true);
  expect(isBrokers(scope(['requester', 'dev']))).toBe(true);
});

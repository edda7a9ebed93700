// `grant`, `revoke`, and what the API does for the two kinds besides storing them.
import { expect, test } from 'vitest';
import { action, resource, stored } from './documents.ts';
import { memoryApi } from './memory-api.ts';

const place = { keycloak: 'sso', realm: 'shop' };
const profile = (spec = {}) =>
  resource(
    'AccessProfile',
    'ops',
    { ...place, roles: ['editor'], ...spec },
    { labels: { environment: 'prod' } },
  );
const inProd = (document, fields = {}) =>
  stored({ ...document, metadata: { ...document.metadata, labels: { environment: 'prod' } } }, fields);
const assignment = (name, spec = {}, status?) =>
  inProd(resource('Assignment', name, { username: 'ann', profile: 'ops', ...spec }), { status });
const user = (fields) => inProd(resource('KeycloakUser', 'ann', { ...place, username: 'ann', ...fields }));

function appWith(...documents) {
  const app = memoryApi();
  for (const each of documents) app.services.put(stored(each));
  return app;
}
const assignmentsIn = (app) => app.services.all().filter(({ kind }) => kind === 'Assignment');

test("each grant makes an assignment with a readable name of its own, in the profile's environment", async () => {
  const app = appWith(profile({ maxDuration: '4h' }));
  const grant = () =>
    app.manage('POST', 'grant/profiles/default/ops?username=Zo%C3%AB@example.com&duration=4h&reason=fire');
  const [first, second] = [await grant(), await grant()];
  expect(first).toMatchObject({
    status: 201,
    body: {
      metadata: {
        name: expect.stringMatching(/^zoe-example-com-ops-\w{8}$/),
        labels: { environment: 'prod' },
      },
      spec: { username: 'Zoë@example.com', profile: 'ops', duration: '4h', reason: 'fire' },
    },
  });
  expect([second.status, assignmentsIn(app).length]).toEqual([201, 2]);
});

test.each([
  ['nope?username=ann', 404, 'there is no profile "nope"'],
  ['ops?username=ann', 422, 'at most 4h; give an end'],
  ['ops?username=ann&duration=241m', 422, 'at most 4h; ask for less'],
  ['ops?username=ann&expiresAt=2999-01-01', 422, 'at most 4h; ask for less'],
  ['ops?username=ann&expiresAt=2001-01-01', 422, 'has passed'],
  ['ops?username=ann&startsAt=2001-01-01&duration=1h', 422, 'has passed'],
  ['ops?username=ann&duration=soon', 422, 'must be a duration'],
  ['ops?duration=1h', 400, 'username'],
])('a grant of %s is refused beforehand', async (path, status, message) => {
  const app = appWith(profile({ maxDuration: '4h' }));
  const before = app.writes.count;
  const { body } = await app.manage('POST', `grant/profiles/default/${path}`);
  expect([body.status, body.detail, app.writes.count]).toEqual([
    status,
    expect.stringContaining(message),
    before,
  ]);
});

test("revoke deletes the person's assignments of that profile that have not ended, by either name", async () => {
  const account = { ...place, username: 'ann', id: '1' };
  const app = appWith(
    assignment('shouted', { username: 'ANN' }),
    assignment('renamed', { username: 'annie' }, { state: 'active', account }),
    assignment('ended', {}, { state: 'ended' }),
    assignment('denied', {}, { state: 'denied' }),
    assignment('other', { profile: 'sales' }),
    assignment('anna', { username: 'anna' }),
  );
  const revoke = () => app.manage('POST', 'revoke/profiles/default/ops?username=Ann');
  expect((await revoke()).body).toEqual({
    items: ['shouted', 'renamed'].map((name) => ({ name, path: `assignments/default/${name}` })),
  });
  expect(assignmentsIn(app).map(({ metadata }) => metadata.name)).toEqual([
    'ended',
    'denied',
    'other',
    'anna',
  ]);
  expect((await revoke()).body).toMatchObject({
    status: 404,
    detail: '"Ann" has no assignment of profile "ops" to revoke',
  });
});

test.each([
  [{ profiles: ['ops'] }, 'user/ann lists it in profiles'],
  [{ attributes: { team: 'ops' } }, 'the attributes of user/ann match its members'],
])('revoke says that the person still holds it by %j', async (fields, why) => {
  const app = appWith(profile({ members: { team: 'ops' } }), user(fields), assignment('one'));
  const revoke = () => app.manage('POST', 'revoke/profiles/default/ops?username=ann');
  expect((await revoke()).body.warning).toContain(why);
  expect((await revoke()).body).toMatchObject({ status: 404, detail: expect.stringContaining(why) });
});

test.each([
  ['user/ann', user({ profiles: ['ops'] })],
  ['assignment/one', assignment('one')],
])('a profile that %s uses is deleted only by force, or after it', async (holder, document) => {
  const app = appWith(profile(), document);
  const before = app.writes.count;
  const { body } = await app.manage('DELETE', 'profiles/default/ops');
  expect([body.status, body.detail, app.writes.count]).toEqual([
    409,
    expect.stringMatching(`${holder};.*--force`),
    before,
  ]);
  expect((await app.manage('DELETE', 'profiles/default/ops?force=true')).status).toBe(200);
  app.services.put(stored(profile()));
  await app.manage('DELETE', holder.replace('/', 's/default/'));
  expect((await app.manage('DELETE', 'profiles/default/ops')).status).toBe(200);
});

test('an action that has dropped a profile does not keep it while its entry lags behind', async () => {
  const entry = user({ profiles: ['ops'] });
  const owned = {
    ...entry.metadata,
    labels: { environment: 'prod', slice: 'shop' },
    owner: { kind: 'SharedServiceAction', name: 'ann' },
  };
  const slice = resource('SharedServiceSlice', 'shop', {
    serviceType: 'keycloak',
    ...place,
    allowedProfiles: ['ops'],
  });
  const app = appWith(profile(), inProd(slice), inProd(action('ann', { profiles: 'ops' })), {
    ...entry,
    metadata: owned,
  });
  expect((await app.manage('DELETE', 'profiles/default/ops')).body.detail).toContain('in use by action/ann;');
  app.services.put(inProd(action('ann')));
  expect((await app.manage('DELETE', 'profiles/default/ops')).status).toBe(200);
});

test('a forced deletion says that what an active assignment gave has yet to be taken back', async () => {
  const { metadata, ...active } = assignment('one', {}, { state: 'active' });
  const app = appWith({ ...active, metadata: { ...metadata, finalizers: ['idsync/cleanup'] } });
  expect((await app.manage('DELETE', 'assignments/default/one?force=true')).body.leftBehind).toEqual([
    'what it gave user "ann", until idsync has taken that back',
  ]);
});

test.each([
  ['ended', 'it has ended, and stays so'],
  ['denied', 'it was denied, and stays so'],
  ['active', null],
])('a new spec for an assignment that is %s gets the warning %s', async (state, warning) => {
  const app = appWith(assignment('one', {}, { state }));
  async function warningFor(spec) {
    const { headers } = await app.manage('PUT', 'assignments/default/one', assignment('one', spec));
    return headers.has('idsync-warning') ? decodeURI(headers.get('idsync-warning')) : null;
  }
  expect(await warningFor({})).toBeNull();
  expect(await warningFor({ duration: '1h' })).toEqual(
    warning && expect.stringMatching(`${warning}.*new name`),
  );
});

test("a person's history has the requests for their assignments, and none for another's of the same name", async () => {
  const app = appWith(profile());
  for (const username of ['Ann', 'bob']) {
    await app.manage('PUT', `assignments/default/one?reason=${username}`, assignment('one', { username }));
    await app.manage('DELETE', `assignments/default/one?reason=${username}`);
  }
  const { items } = (await app.manage('GET', 'history/users/default/ann')).body;
  expect(items.map(({ what, reason }) => `${what} ${reason}`)).toEqual(['create Ann', 'delete Ann']);
});

test.each([
  ['profiles/default/ops', 'Assignment:one'],
  ['slices/default/shop', 'Assignment:two'],
])('a sync of %s reaches %s', async (path, id) => {
  const slice = resource('SharedServiceSlice', 'shop', { serviceType: 'keycloak', ...place });
  const two = assignment('two', { profile: undefined, slice: 'shop', roles: ['viewer'] });
  const app = appWith(profile(), slice, assignment('one'), two);
  await app.manage('POST', `sync/${path}`);
  expect(JSON.stringify(app.state.all()).match(/Assignment:\w+/g)).toEqual([id]);
});

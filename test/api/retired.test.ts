import { beforeEach, expect, test } from 'vitest';
import { newRecord } from '../../src/keycloak/account/plan/patch.ts';
import { keyOf, saveRecord } from '../../src/keycloak/account/records.ts';
import { resource, stored } from './documents.ts';
import { memoryApi } from './memory-api.ts';

let app;
beforeEach(() => void (app = memoryApi()));

const ANN = { keycloak: 'sso', realm: 'shop', username: 'ann' };
const OWNER = { entry: 'KeycloakUser:ann' };
const retirement = { retiredAt: 0, until: 86_400_000, cause: 'deletion' };

const record = (life, fields) =>
  saveRecord(app.state, 'default', undefined, {
    ...newRecord({ ...ANN, environment: 'dev', server: { secret: 'sso' } }, { ...life, id: 'id' }),
    ...fields,
  });

test.each(['retired', 'deleting'])(
  'a purge of an account that is %s marks it, and has its key run',
  async (stage) => {
    const key = keyOf(await record({ stage, retirement }, { formerOwner: OWNER }));
    const reply = await app.manage('DELETE', (await app.manage('GET', 'retired')).body.items[0].path);
    expect([reply.status, reply.body.deleting]).toEqual([202, true]);
    expect(app.state.all().filter(({ type, request }) => type === 'user' || request)).toMatchObject([
      { life: { stage: 'deleting' } },
      { key, request: {} },
    ]);
  },
);

test.each(['live', 'released', 'stranger'])(
  'an account that is %s is not listed, and cannot be purged',
  async (stage) => {
    const { id } = (await record({ stage }, {})).stored;
    expect((await app.manage('GET', 'retired')).body.items).toEqual([]);
    expect((await app.manage('DELETE', `retired/default/${id.slice('user:'.length)}`)).status).toBe(404);
  },
);

test.each([
  ['retain', 'user "ann" in realm "shop", who stays there and can still sign in if enabled'],
  [undefined, 'user "ann" in realm "shop", until an audit prunes them'],
])('a deletion by force says what stays, under deletionPolicy %s', async (deletionPolicy, text) => {
  await record({ stage: 'live' }, { owner: OWNER, accepted: { deletionPolicy } });
  app.services.put(stored(resource('KeycloakUser', 'ann', ANN, { finalizers: ['idsync/cleanup'] })));
  expect((await app.manage('DELETE', 'users/default/ann?force=true')).body.leftBehind).toEqual([text]);
});

test('a record of a later format is refused, and left as it is', async () => {
  const { stored: before } = await record({ stage: 'retired', retirement }, {});
  app.state.put({ ...before, version: 4 });
  expect(
    (await app.manage('DELETE', `retired/default/${before.id.slice('user:'.length)}`)).status,
  ).toBeGreaterThanOrEqual(500);
  expect(app.state.all()).toMatchObject([{ version: 4, life: { stage: 'retired' } }]);
});

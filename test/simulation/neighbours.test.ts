// One user's or one realm's trouble is nobody else's. On the virtual clock, so that nothing here depends on speed.
import { expect, test } from 'vitest';
import { RefusedError } from '../../src/keycloak/ports.ts';
import { OutageError } from '../../src/reconcile/errors.ts';
import { grantNames } from './keycloak.ts';
import { setUp, SSO } from './workload.ts';
import { newWorld } from './world.ts';

const USER = 'KeycloakUser';

function start() {
  const world = newWorld(1, { wellFormed: false });
  const writers = setUp(world);
  const { services, state } = world.stores;
  return {
    ...writers,
    world,
    pass: (seconds) => world.clock.advance(seconds * 1000),
    declare: (username, fields = {}) =>
      writers.apply(USER, username, { keycloak: 'sso', realm: 'shop', username, ...fields }),
    status: (id) => services.get('default', id).status,
    schedule: (key) => state.all().find((record) => record.key === key && record.pass === 'Keycloak'),
    user: (username, realm = 'shop') => world.keycloak.find(realm, 'username', username),
    /** Puts `wrap(method)` in the place of one of a realm's calls. */
    intercept(realm, name, wrap) {
      const { api } = world.keycloak;
      world.keycloak.api = (each) => {
        const sound = api(each);
        const part = name in sound.reads ? 'reads' : 'writes';
        return each === realm
          ? { ...sound, [part]: { ...sound[part], [name]: wrap(sound[part][name]) } }
          : sound;
      };
    },
  };
}

const failWith = (error) => () => () => {
  throw error;
};

test('each failing user backs off alone, and is counted', async () => {
  const t = start();
  t.declare('first', { roles: ['missing'] });
  await t.pass(62);
  const before = t.schedule(`${USER}:first`);
  t.declare('second', { roles: ['missing'] });
  await t.pass(5);
  expect(before).toMatchObject({ state: 'failing' });
  expect(before.failures).toBeGreaterThan(3);
  expect([t.schedule(`${USER}:first`), t.schedule(`${USER}:second`).failures]).toEqual([before, 1]);
  expect(t.status('Keycloak:sso').message).toContain('2 users failed');
});

test.each([new Error('500'), new RefusedError('no', 400)])(
  'a creation that meets %s writes no secret',
  async (error) => {
    const t = start();
    t.intercept('shop', 'create', failWith(error));
    t.declare('ann');
    await t.pass(100);
    expect(t.schedule(`${USER}:ann`).failures).toBeGreaterThan(3);
    expect(t.world.writes.filter((write) => write.startsWith('keyVault'))).toEqual([]);
  },
);

test('a rotation that is refused again and again writes the secret only at first, and puts it back', async () => {
  const t = start();
  t.declare('ann');
  await t.pass(20);
  t.intercept('shop', 'setPassword', failWith(new RefusedError('no', 400)));
  t.world.writes = [];
  t.declare('ann', { passwordRevision: 2 });
  await t.pass(100);
  expect(t.schedule(`${USER}:ann`).failures).toBeGreaterThan(3);
  expect(t.world.writes.filter((write) => write.startsWith('keyVault'))).toHaveLength(2);
  expect(t.world.vault.live()[0].password).toBe(t.user('ann').password);
});

test("one realm's outage does not stop the audit of another, and fails nobody", async () => {
  const t = start();
  t.declare('ann', { roles: ['viewer'] });
  t.declare('bea', { realm: 'lab' });
  await t.pass(20);
  t.intercept('lab', 'describe', failWith(new OutageError('503')));
  t.user('ann').grants.clear();
  await t.pass(150);
  expect(grantNames(t.user('ann'))).toEqual(['viewer']);
  expect(t.status('Keycloak:sso')).toMatchObject({ phase: 'in-progress', message: '503' });
  expect(t.status(`${USER}:bea`).phase).toBe('complete');
});

test('an audit that takes several slices, and dies between them, reads each thing once', async () => {
  const t = start();
  const names = ['ann', 'bea', 'cat', 'dee'];
  for (const name of names) t.declare(name, { roles: ['viewer'], password: 'none' });
  await t.pass(20);
  const read: string[] = [];
  t.intercept(
    'shop',
    'rolesOf',
    (sound) => (id) => t.world.clock.sleep(7000).then(() => (read.push(id), sound(id))),
  );
  t.apply('Keycloak', 'sso', { ...SSO, realms: SSO.realms.slice(0, 1) });
  const { state } = t.world.stores;
  let deaths = 0;
  state.listeners.push((before, after) => {
    if (before?.key !== 'Keycloak:sso' || after.lease || !after.memo.handler.realms[0].cursor) return;
    deaths++;
    for (const instance of t.world.instances.slice()) instance.crash();
  });
  await t.pass(80);
  expect(deaths).toBeGreaterThan(0);
  expect([read.toSorted(), t.status('Keycloak:sso').phase]).toEqual([
    names.map((name): string => t.user(name).id).sort(),
    'complete',
  ]);
});

test('a run that loses its lease among many group writes makes no further one', async () => {
  const t = start();
  t.declare('ann', { groups: [] });
  await t.pass(20);
  const groups = Array.from({ length: 10 }, (_, n) => ({ type: 'group', id: `group-${n}`, name: `/g${n}` }));
  t.intercept('shop', 'group', () => (path) => groups.find(({ name }) => name === path));
  const given: string[] = [];
  t.intercept('shop', 'grant', () => async (_id, [group]) => {
    if (given.push(group.name) !== 2) return;
    t.declare('ann', { groups: [] });
    // Only the timer of another instance can take over, so it is fired by hand.
    await t.world.clock.sleep(40_000);
    for (const { passes } of t.world.instances) void passes.at(-1).onTick();
    await t.world.clock.sleep(10_000);
  });
  t.declare('ann', { groups: groups.map(({ name }) => name) });
  await t.pass(100);
  expect([given, t.status(`${USER}:ann`).phase]).toEqual([['/g0', '/g1'], 'complete']);
});

test('45 realms of 50 strangers with the longest names fit in a status, which still counts them', async () => {
  const t = start();
  t.world.pageSize = 100;
  const realms = Array.from({ length: 45 }, (_, n) => `${n}`.padEnd(255, '界'));
  for (const realm of realms) {
    t.world.keycloak.realms.set(realm, new Map());
    for (let n = 0; n < 50; n++) t.world.keycloak.add(realm, { username: `${n}`.padEnd(255, '界') });
  }
  t.apply('Keycloak', 'sso', { ...SSO, realms: realms.map((name) => ({ name, prune: 'all' })) });
  await t.pass(60);
  const status = t.status('Keycloak:sso');
  expect(status.realms.map(({ strangers, moreStrangers }) => strangers.length + moreStrangers)).toEqual(
    Array(45).fill(50),
  );
  for (const stored of [status, t.schedule('Keycloak:sso')])
    expect(Buffer.byteLength(JSON.stringify(stored))).toBeLessThan(500_000);
});

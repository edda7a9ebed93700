// Ways in which somebody might come by access that nobody has allowed, or keep it.
import { describe, expect, test } from 'vitest';
import { answerAssignment } from '../../src/keycloak/assignment/answer.ts';
import { wakeEntry } from '../../src/keycloak/engine/wake.ts';
import { timestamp } from '../../src/reconcile/time.ts';
import { SETTINGS } from './instance.ts';

import { action, setUp, slice } from './workload.ts';
import { newWorld } from './world.ts';
import { ACTION } from './writers.ts';

const SHOP = { keycloak: 'sso', realm: 'shop' };
const SSO = { connectionSecret: 'dev', realms: [{ name: 'shop', prune: 'owned' }] };
const BOSS = { actor: 'boss', principal: '11111111-1111-4111-8111-111111111111' };
const ADMIN = { 'realm-management': ['realm-admin'] };

function newShop() {
  const world = newWorld(1, { wellFormed: false });
  const client = { id: 'management', name: 'realm-management' };
  world.keycloak.offered.push({
    type: 'clientRole',
    id: 'admin',
    name: 'realm-admin',
    composite: false,
    client,
  });
  const writers = setUp(world, SSO as any);
  writers.apply('SharedServiceSlice', 'main', { ...slice('shop'), allowAdopt: true });
  writers.apply('AccessProfile', 'prod', { ...SHOP, roles: ['editor'], approvers: [BOSS.principal] });
  writers.apply('AccessProfile', 'edit', { ...SHOP, roles: ['editor'] });
  writers.apply('AccessProfile', 'adm', { ...SHOP, clientRoles: ADMIN });
  world.keycloak.add('shop', { username: 'eve', enabled: true });
  const pass = (seconds = 25) => world.clock.advance(seconds * 1000);
  return {
    ...writers,
    world,
    pass,
    in: (seconds) => timestamp(world.clock.now() + seconds * 1000),
    put: (kind, name, spec) => (writers.apply(kind, name, spec), pass()),
    holds: (username) =>
      world.keycloak.offered
        .filter(({ id }) => world.keycloak.find('shop', 'username', username).grants.has(id))
        .map(({ name }) => name)
        .slice(1),
    status: (id) => world.stores.services.get('default', id).status,
    async approve(name) {
      const options = { ...world.instances[0].keycloak, runtime: { ...world, settings: SETTINGS } };
      const document = world.stores.services.get('default', `Assignment:${name}`);
      await answerAssignment(options, document, { verb: 'approve', by: BOSS });
      await wakeEntry(world as any, 'default', document.id);
      await pass();
    },
  };
}

test.each([false, true])(
  'an entry that lists a lent role for a moment does not keep it; suspended: %s',
  async (suspend) => {
    const t = newShop();
    const ann = { ...SHOP, username: 'ann' };
    await t.put('KeycloakUser', 'ann', ann);
    await t.put('Assignment', 'a', { username: 'ann', profile: 'edit', duration: '2m' });
    await t.put('KeycloakUser', 'ann', { ...ann, roles: ['editor'] });
    await t.put('Keycloak', 'sso', { ...SSO, suspend });
    await t.put('KeycloakUser', 'ann', ann);
    expect(t.holds('ann')).toEqual(['editor']);
    await t.pass(40);
    expect(t.holds('ann')).toEqual([]);
  },
);

describe('a broker has its user’s password, so', () => {
  test('an assignment gives that user no administrative role but those that the slice lists', async () => {
    const t = newShop();
    await t.put(ACTION, 'ann', action({ username: 'ann' }));
    await t.put('Assignment', 'a', { username: 'ann', profile: 'adm' });
    expect([t.holds('ann'), t.status('Assignment:a').phase]).toEqual([[], 'failed']);
    await t.put('SharedServiceSlice', 'main', { ...slice('shop'), allowedClientRoles: ADMIN });
    expect([t.holds('ann'), t.status('Assignment:a').phase]).toEqual([['realm-admin'], 'complete']);
    await t.put('SharedServiceSlice', 'main', slice('shop'));
    expect(t.holds('ann')).toEqual([]);
  });

  test.each(['active', 'scheduled'])(
    'it cannot adopt somebody whose assignment of one is %s, and is not told which',
    async (state) => {
      const t = newShop();
      await t.put('Assignment', 'a', {
        username: 'eve',
        profile: 'adm',
        startsAt: t.in(state === 'active' ? 0 : 600),
      });
      expect(t.status('Assignment:a').state).toBe(state);
      await t.put(ACTION, 'eve', action({ username: 'eve', adopt: true }));
      const status = t.status(`${ACTION}:eve`);
      expect(status.phase).toBe('failed');
      expect(JSON.stringify(status)).not.toContain('realm-admin');
    },
  );
});

test('a request that is swapped for another under its name cannot be approved, unless it is the same', async () => {
  const t = newShop();
  const remake = async (name, spec) => {
    await t.put('Assignment', name, { username: 'eve', profile: 'prod', duration: '10m' });
    t.delete('Assignment', name);
    await t.pass();
    await t.put('Assignment', name, { username: 'eve', profile: 'prod', ...spec });
  };
  await remake('a', { duration: '8h' });
  await expect(t.approve('a')).rejects.toThrow('another name');
  await remake('b', { duration: '10m' });
  await t.approve('b');
  expect(t.holds('eve')).toEqual(['editor']);
});

test('an old file that gives nothing does not look well', async () => {
  const t = newShop();
  await t.put('Assignment', 'a', { username: 'eve', profile: 'edit' });
  t.delete('Assignment', 'a');
  await t.pass();
  await t.put('Assignment', 'a', { username: 'eve', profile: 'edit' });
  expect([t.holds('eve'), t.status('Assignment:a')]).toMatchObject([[], { phase: 'failed', state: 'ended' }]);
});

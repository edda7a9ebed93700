// A stranger who has an assignment is on record under their name, which somebody else may come to have.
import { expect, test } from 'vitest';
import { grantNames } from './keycloak.ts';
import { setUp, SSO } from './workload.ts';
import { newWorld } from './world.ts';

async function withNamesake(makeRoom) {
  const world = newWorld(1, { wellFormed: false });
  const writers = setUp(world, { ...SSO, realms: [{ name: 'shop', prune: 'owned' }] } as any);
  const first = world.keycloak.add('shop', { username: 'eve', enabled: true });
  writers.apply('Assignment', 'first', { username: 'eve', slice: 'main', roles: ['viewer'] });
  await world.clock.advance(15_000);
  makeRoom(world.keycloak.realms.get('shop'), first);
  return { world, writers, first, second: world.keycloak.add('shop', { username: 'eve', enabled: true }) };
}

test('the namesake of one who was deleted gets their own assignment without waiting for an audit', async () => {
  const { world, writers, second } = await withNamesake((realm, { id }) => realm.delete(id));
  writers.apply('Assignment', 'second', { username: 'eve', slice: 'main', roles: ['editor'] });
  await world.clock.advance(25_000);
  expect(grantNames(second)).toEqual(['default', 'editor']);
});

test('a lock of the namesake of one who was renamed does not lock that one', async () => {
  const { world, writers, first } = await withNamesake((_, user) => (user.username = 'eva'));
  await writers.lock('lock', 'eve');
  await world.clock.advance(15_000);
  expect(first.enabled).toBe(true);
});

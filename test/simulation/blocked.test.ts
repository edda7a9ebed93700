// An entry that is blocked on its Keycloak resource follows that within moments, and not at the next audit.
import { expect, test } from 'vitest';
import { setUp, SSO } from './workload.ts';
import { newWorld } from './world.ts';

const MALFORMED = { ...SSO, nonsense: 1 };

test.each([
  ['mended to what it was', 'sso', MALFORMED, SSO, /^user "ann" is/],
  ['made, but malformed', 'second', undefined, MALFORMED, /Keycloak second is malformed/],
  ['made, but suspended', 'second', undefined, { ...SSO, suspend: true }, /Keycloak second is suspended/],
])('an entry whose Keycloak is %s', async (_, keycloak, before, after, message) => {
  const world = newWorld(1, { wellFormed: false });
  const writers = setUp(world);
  const status = () => world.stores.services.get('default', 'KeycloakUser:ann').status;
  await world.clock.advance(10_000);
  if (before) writers.apply('Keycloak', keycloak, before);
  writers.apply('KeycloakUser', 'ann', { keycloak, realm: 'shop', username: 'ann' });
  await world.clock.advance(10_000);
  expect(status().phase).toBe('blocked');

  writers.apply('Keycloak', keycloak, after);
  await world.clock.advance(20_000);
  expect(status().message).toMatch(message);
});

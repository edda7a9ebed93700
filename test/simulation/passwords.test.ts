// A realm whose pattern only the server can judge.
import { expect, test } from 'vitest';
import { PatternRefusedError } from '../../src/keycloak/ports.ts';
import { faultAtWrite, type Fault } from './faults.ts';
import { setUp } from './workload.ts';
import { newWorld } from './world.ts';

const HEX = /^[a-f\d]+$/;

function start() {
  const world = newWorld(1, { wellFormed: false });
  const writers = setUp(world);
  const t = {
    world,
    takes: HEX,
    refusals: 0,
    async declare(fields = {}, seconds = 20) {
      world.writes = [];
      writers.apply('KeycloakUser', 'ann', { keycloak: 'sso', realm: 'shop', username: 'ann', ...fields });
      await world.clock.advance(seconds * 1000);
    },
    status: () => world.stores.services.get('default', 'KeycloakUser:ann').status,
    passwords: () => [
      world.keycloak.find('shop', 'username', 'ann')?.password,
      world.vault.live()[0]?.password,
    ],
    vaultWrites: () => world.writes.filter((write) => write.startsWith('keyVault')).length,
    history: () => world.stores.state.all().filter(({ type }) => type === 'history').length,
  };
  const judged = (method) => (subject, password) => {
    if (t.takes.test(password.value)) return method(subject, password);
    t.refusals++;
    throw new PatternRefusedError('no match', 400);
  };
  const { api } = world.keycloak;
  world.keycloak.api = (realm) => {
    const { reads, writes, listings } = api(realm);
    const describe = () => ({ ...reads.describe(), passwordPolicy: 'regexPattern(\\p{XDigit}++)' });
    const judging = { create: judged(writes.create), setPassword: judged(writes.setPassword) };
    return { listings, reads: { ...reads, describe }, writes: { ...writes, ...judging } };
  };
  return t;
}

function expectInStep(t) {
  const [inRealm, inSecret] = t.passwords();
  expect([t.status().phase, inSecret]).toEqual(['complete', inRealm]);
  expect(inRealm).toMatch(HEX);
  return inRealm;
}

test('the secret gets the password that the realm took, and the refused ones cost no write', async () => {
  const t = start();
  await t.declare();
  const first = expectInStep(t);
  expect([t.refusals, t.vaultWrites(), t.history()]).toEqual([3, 1, 1]);

  // A rotation stores the secret before it asks the realm, and so once more.
  await t.declare({ passwordRevision: 2 });
  expect(expectInStep(t)).not.toBe(first);
  expect([t.refusals, t.vaultWrites(), t.history()]).toEqual([6, 2, 2]);
});

test('a pattern that takes none fails the entry, and leaves the old password in both places', async () => {
  const t = start();
  await t.declare();
  const first = expectInStep(t);
  t.takes = /^$/;
  await t.declare({ passwordRevision: 2 }, 200);
  expect(t.status()).toMatchObject({
    phase: 'failed',
    message: expect.stringContaining('loosen that pattern'),
  });
  expect(t.refusals).toBeGreaterThan(30);
  expect([t.passwords(), t.vaultWrites(), t.history()]).toEqual([[first, first], 2, 1]);

  t.takes = HEX;
  await t.world.clock.advance(60_000);
  expect(expectInStep(t)).not.toBe(first);
});

test.each<Fault>(['crash before', 'crash after', 'lost reply', '500'])(
  'both places end with the same password after %s at any write of a rotation',
  async (fault) => {
    for (let n = 1; ; n++) {
      const t = start();
      await t.declare();
      const first = expectInStep(t);
      t.world.faults = faultAtWrite(n, fault);
      await t.declare({ passwordRevision: 2 }, 100);
      expect(expectInStep(t), `write ${n}`).not.toBe(first);
      if (t.world.struck.length === 0) return expect(n).toBeGreaterThan(10);
    }
  },
);

import { describe, expect, test } from 'vitest';
import { faultAtWrite, type Fault } from './faults.ts';
import { settle } from './outcome.ts';
import { action, setUp, slice, SSO } from './workload.ts';
import { newWorld } from './world.ts';
import { ACTION, clusterId } from './writers.ts';

const alice = (params = {}) =>
  action({ username: 'alice', email: 'a@example.com', roles: ['viewer'], groups: ['/staff'], ...params });
const apply = (params?) => (writers) => writers.apply(ACTION, 'alice', alice(params));
const cluster = (controlPlane) => (writers) =>
  writers.applyCluster('c1', { controlPlane, dataPlane: ['disk'] });
const nothing = () => {};
const keepIn = (vault) => (writers) =>
  writers.apply('SharedServiceSlice', 'main', { ...slice('shop'), vault });
const both = (first, second) => (writers) => [first, second].forEach((each) => each(writers));

/** What is there beforehand, the change, and whether alice's password must be the same afterwards. */
const SCENARIOS = {
  'creating a user': [nothing, apply()],
  'creating a user with a temporary password': [
    nothing,
    apply({ password: 'temporary', requiredActions: ['CONFIGURE_TOTP'] }),
  ],
  'updating a user': [apply(), apply({ email: 'b@example.com', roles: ['editor'], groups: [] }), 'same'],
  'rotating a password': [apply(), apply({ passwordRevision: 2 }), 'new'],
  "moving a secret to a slice's vault": [apply(), keepIn('north'), 'same'],
  'moving a secret on': [both(keepIn('north'), apply()), keepIn('south'), 'same'],
  'moving a secret and renaming its user': [
    apply({ username: 'alicia' }),
    both(keepIn('north'), apply({ renamedFrom: 'alicia' })),
    'same',
  ],
  'moving a secret and rotating it': [apply(), both(keepIn('north'), apply({ passwordRevision: 2 })), 'new'],
  'moving a secret and removing it': [apply(), both(keepIn('north'), apply({ password: 'none' }))],
  'removing a password': [apply(), apply({ password: 'none' })],
  'renaming a user': [apply({ username: 'alicia' }), apply({ renamedFrom: 'alicia' }), 'same'],
  'inviting and linking a user': [
    nothing,
    apply({ invite: {}, identityProviders: { entra: { userId: 'a' } } }),
  ],
  'a user expiring': [apply(), apply({ expiresAt: '2001-01-01' }), 'same'],
  'locking a user': [apply(), (writers) => writers.lock('lock', 'alice'), 'same'],
  'unlocking a user': [
    async (writers, { clock }) => {
      apply({ enabled: true })(writers);
      await clock.advance(10_000).then(() => writers.lock('lock', 'alice'));
    },
    (writers) => writers.lock('unlock', 'alice'),
    'same',
  ],
  'deleting a user under deleteAfter': [
    (writers) => {
      writers.apply('Keycloak', 'sso', {
        ...SSO,
        realms: SSO.realms.map((realm) => ({ ...realm, deleteAfter: '45s' })),
      });
      apply()(writers);
    },
    (writers) => writers.delete(ACTION, 'alice'),
  ],
  'locking a user out': [apply(), apply({ enabled: false }), 'same'],
  'bringing a user back': [
    async (writers, { clock }) => {
      writers.apply('Keycloak', 'sso', {
        ...SSO,
        realms: SSO.realms.map((realm) => ({ ...realm, deleteAfter: '1d' })),
      });
      apply()(writers);
      await clock.advance(10_000);
      writers.delete(ACTION, 'alice');
    },
    apply(),
    'same',
  ],
  'deleting a user': [apply(), (writers) => writers.delete(ACTION, 'alice')],
  'creating a cluster': [nothing, cluster(['kms'])],
  'updating a cluster': [cluster(['kms']), cluster(['ingress'])],
  'deleting a cluster': [
    cluster(['kms']),
    (writers) => writers.editClusterDocument(clusterId('c1'), () => undefined),
  ],
} as const;

async function run([before, change, password]: readonly any[], faults?, expected?) {
  const world = newWorld(1);
  const writers = setUp(world);
  const passwordNow = () =>
    ['alice', 'alicia'].map((name) => world.keycloak.find('shop', 'username', name)).find(Boolean)?.password;
  await before(writers, world);
  await world.clock.advance(30_000);
  const earlier = passwordNow();

  world.faults = faults;
  await change(writers);
  // The feed shows no deletes, so a cluster's is noticed only at its recheck.
  await world.clock.advance(change === SCENARIOS['deleting a cluster'][1] ? 120_000 : 30_000);
  const state = await settle(world, expected);
  if (password && (passwordNow() === earlier) !== (password === 'same'))
    world.violations.push(`the password is not the ${password} one`);
  return { state, violations: world.violations, struck: world.struck.length > 0 };
}

describe.each(Object.entries(SCENARIOS))('%s', (_name, scenario) => {
  test.each<Fault>(['crash before', 'crash after', 'lost reply', 'stall before'])(
    'ends as it would have anyway, given a %s at any one write',
    async (fault) => {
      const expected = await run(scenario);
      expect(expected.violations).toEqual([]);
      let write = 1;
      for (; ; write++) {
        const { violations, struck } = await run(scenario, faultAtWrite(write, fault), expected.state);
        if (!struck) break;
        expect(violations, `at write ${write}`).toEqual([]);
      }
      expect(write).toBeGreaterThan(3);
    },
  );
});

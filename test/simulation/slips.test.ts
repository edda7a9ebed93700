// Edits and accidents that must not cost anyone their account, or give anyone another's.
import { expect, test } from 'vitest';
import { RefusedError } from '../../src/keycloak/ports.ts';
import { RetryableWithDelayError } from '../../src/reconcile/errors.ts';
import { withValue } from '../../src/reconcile/json.ts';
import { fakeKeycloak, grantNames } from './keycloak.ts';
import { action, setUp, slice, SSO } from './workload.ts';
import { newWorld } from './world.ts';
import { ACTION, clusterId } from './writers.ts';

const SLICE = 'SharedServiceSlice';
const USER = 'KeycloakUser';

/** A settled world in which an action has made alice. */
async function withAlice(params = {}) {
  const world = newWorld(1, { wellFormed: false });
  const writers = setUp(world);
  const t = {
    ...writers,
    world,
    services: world.stores.services,
    pass: (seconds = 30) => world.clock.advance(seconds * 1000),
    user: (username = 'alice', realm = 'shop') => world.keycloak.find(realm, 'username', username),
    status: (kind = ACTION, name = 'alice') =>
      world.stores.services.get('default', `${kind}:${name}`)?.status,
    ask: (changes = {}, sliceName?) =>
      writers.apply(
        ACTION,
        'alice',
        action({ username: 'alice', roles: ['viewer'], ...params, ...changes }, sliceName),
      ),
    /** Puts `method` in the place of one of the realm's writes. */
    replaceWrite(name, method) {
      const { api } = world.keycloak;
      world.keycloak.api = (realm) => ({ ...api(realm), writes: { ...api(realm).writes, [name]: method } });
    },
  };
  t.ask();
  await t.pass();
  return { ...t, first: { ...t.user() } };
}

test.each([
  ["a slice's realm that is not listed", (t) => t.apply(SLICE, 'main', slice('shpo')), 'blocked'],
  [
    'the service type',
    (t) => t.apply(ACTION, 'alice', { ...t.specs.get(`${ACTION}:alice`), serviceType: 'keycloack' }),
    'blocked',
  ],
  ['a role, with a new username', (t) => t.ask({ username: 'alicia', roles: ['veiwer'] }), 'failed'],
  ["a username that is a stranger's", (t) => t.ask({ username: 'kept' }), 'failed'],
])('a slip in %s deletes nobody', async (_, slip, phase) => {
  const t = await withAlice();
  slip(t);
  await t.pass(200);
  expect([t.status().phase, t.user()?.id]).toEqual([phase, t.first.id]);
});

test.each([
  [{ keycloak: 'soo' }, 'failed'],
  [{ realm: 'shpo' }, 'failed'],
])(
  "a slip in an entry's %o deletes nobody, and mending it brings the same user back",
  async (slip, phase) => {
    const t = await withAlice();
    const bob = { keycloak: 'sso', realm: 'shop', username: 'bob' };
    t.apply(USER, 'bob', bob);
    await t.pass();
    const { id } = t.user('bob');
    t.apply(USER, 'bob', { ...bob, ...slip });
    await t.pass(200);
    expect(t.status(USER, 'bob').phase).toBe(phase);
    t.apply(USER, 'bob', bob);
    await t.pass();
    expect([t.status(USER, 'bob').phase, t.user('bob').id]).toEqual(['complete', id]);
  },
);

test("asking for another action's user keeps one's own", async () => {
  const t = await withAlice({ email: 'a@example.com' });
  t.apply(ACTION, 'bob', action({ username: 'bob' }));
  await t.pass();
  t.ask({ username: 'bob' });
  await t.pass();
  expect([t.status().message, t.user()?.id]).toEqual([expect.stringContaining('renamedFrom'), t.first.id]);
});

test('another slice of the same realm keeps the user and the password', async () => {
  const t = await withAlice();
  t.apply(SLICE, 'other', slice('shop'));
  t.ask({}, 'other');
  await t.pass();
  expect(t.status().phase).toBe('complete');
  expect(t.user()).toMatchObject({ id: t.first.id, password: t.first.password });
});

test('retain counts even when it is set at the moment of deletion', async () => {
  const t = await withAlice();
  t.apply('Keycloak', 'sso', { ...SSO, realms: [{ name: 'shop', prune: 'owned' }] });
  t.ask({ DeletionPolicy: 'Retain' });
  t.delete(ACTION, 'alice');
  await t.pass();
  expect([t.status(), t.user()?.id, t.world.vault.live()]).toEqual([undefined, t.first.id, []]);
});

test('an action stays refused the user of an entry that was removed outright', async () => {
  const t = await withAlice();
  const carol = t.world.keycloak.add('lab', { username: 'carol', password: 'their own' });
  t.apply(USER, 'carol', { keycloak: 'sso', realm: 'lab', username: 'carol', adopt: true });
  t.apply(SLICE, 'lab', slice('lab'));
  await t.pass();
  t.apply(ACTION, 'carol', action({ username: 'carol', passwordRevision: 1 }, 'lab'));
  await t.pass();
  t.remove(USER, 'carol');
  await t.pass(200);
  expect([t.status(ACTION, 'carol').message, carol.password]).toEqual([
    expect.stringContaining('already declared'),
    'their own',
  ]);
});

test("an action's deletion takes its user, even if the entry has lost its label", async () => {
  const t = await withAlice();
  t.services.put(withValue(t.entryOf('alice'), ['metadata', 'labels'], {}));
  await t.pass();
  t.delete(ACTION, 'alice');
  await t.pass();
  expect([t.status(), t.user(), t.entryOf('alice'), t.world.vault.live()]).toEqual([
    undefined,
    undefined,
    undefined,
    [],
  ]);
});

test('a slow run on a deleted action spares the user of the action that has taken its name', async () => {
  const t = await withAlice();
  t.world.faults = ({ name }) => {
    if (name !== 'query' || !t.entryOf('alice').metadata.deletionTimestamp) return undefined;
    t.world.faults = undefined;
    return 'stall before';
  };
  // The feed and the timer would both wait behind the slow run, so each instance is woken by hand.
  const wake = (instance) =>
    void instance.passes
      .find(({ name }) => name === ACTION)
      .onChanges([t.services.get('default', `${ACTION}:alice`)]);
  t.delete(ACTION, 'alice');
  await t.pass(5);
  t.ask({ username: 'alicia' });
  t.world.instances.forEach(wake);
  await t.pass(200);
  const creations = t.world.writes.filter((write) => write === 'keycloak create alicia');
  expect([t.world.struck, t.status().phase, creations.length]).toEqual([['stall before'], 'complete', 1]);
});

test('a role that the slice withdraws is taken away', async () => {
  const t = await withAlice({ roles: ['viewer', 'editor'] });
  t.apply(SLICE, 'main', { ...slice('shop'), allowedRoles: ['viewer'] });
  await t.pass(200);
  expect([t.status().phase, grantNames(t.user())]).toEqual(['failed', ['default', 'viewer']]);
});

test('an action gets no new password for a user who has since been made an administrator', async () => {
  const t = await withAlice();
  const { api } = t.world.keycloak;
  const client = { id: 'management', name: 'realm-management' };
  const rolesOf = () => [{ type: 'clientRole', id: 'admin', name: 'realm-admin', composite: false, client }];
  t.world.keycloak.api = (realm) => ({ ...api(realm), reads: { ...api(realm).reads, rolesOf } });
  t.ask({ passwordRevision: 2 });
  await t.pass();
  expect([t.status().message, t.user().password]).toEqual([
    expect.stringContaining('is administrative'),
    t.first.password,
  ]);
});

test('a rotation that meets an outage and then a refusal leaves the old password in the secret', async () => {
  const t = await withAlice();
  const errors = [new Error('500')];
  t.replaceWrite('setPassword', () => {
    throw errors.pop() ?? new RefusedError('against the policy', 400);
  });
  t.ask({ passwordRevision: 2 });
  await t.pass();
  expect([t.status().phase, t.world.vault.live()[0].password]).toEqual(['failed', t.first.password]);
});

test("the audit's own writes do not cut a Retry-After short", async () => {
  const t = await withAlice();
  const calls: number[] = [];
  t.replaceWrite('grant', () => {
    calls.push(t.world.clock.now());
    throw new RetryableWithDelayError('429', 60_000);
  });
  t.user().grants.clear();
  await t.pass(200);
  expect(calls[1] - calls[0]).toBeGreaterThanOrEqual(60_000);
});

test('a cluster that is removed and made again at once inherits no ids', async () => {
  const t = await withAlice();
  t.applyCluster('c1', { controlPlane: ['kms'], dataPlane: [] });
  await t.pass();
  const cluster = () =>
    t.world.stores.clusters.all().find(({ resourceID }) => resourceID === clusterId('c1'));
  const declared = [
    'properties',
    'customerProperties',
    'platform',
    'operatorsAuthentication',
    'userAssignedIdentities',
  ];
  const unresolvable = withValue(cluster(), [...declared, 'serviceManagedIdentity'], undefined);
  t.editClusterDocument(clusterId('c1'), () => undefined);
  t.world.stores.clusters.put(unresolvable);
  await t.pass();
  expect(Object.values(cluster().properties.identity.userAssignedIdentities)).toEqual([{}, {}]);
});

const KEEPS = { ...SSO, realms: [{ name: 'shop', prune: 'owned', deleteAfter: '100s' }, SSO.realms[1]] };

test.each([ACTION, USER])(
  'a retained %s that is locked and deleted at one stroke is locked first',
  async (kind) => {
    const t = await withAlice();
    const declare = (fields) => {
      const all = { username: 'ann', deletionPolicy: 'retain', ...fields };
      t.apply(kind, 'ann', kind === ACTION ? action(all) : { keycloak: 'sso', realm: 'shop', ...all });
    };
    t.apply('Keycloak', 'sso', KEEPS);
    declare({ roles: ['editor'] });
    await t.pass();
    declare({ roles: [], enabled: false });
    t.delete(kind, 'ann');
    await t.pass();
    expect([t.status(kind, 'ann'), grantNames(t.user('ann'))]).toEqual([undefined, ['default']]);
    expect(t.user('ann')).toMatchObject({ enabled: false, session: false });
  },
);

test.each([{ rolez: [] }, { roles: ['veiwer'] }])(
  'a retired account outlives its date while its action is back with the slip %j',
  async (slip) => {
    const t = await withAlice();
    t.apply('Keycloak', 'sso', KEEPS);
    t.delete(ACTION, 'alice');
    await t.pass();
    t.ask(slip);
    await t.pass(300);
    t.ask();
    await t.pass();
    expect(t.user()).toMatchObject({ id: t.first.id, enabled: true });
  },
);

test('a stranger can be locked by a name that a failed document has too', async () => {
  const t = await withAlice();
  const sam = t.world.keycloak.add('lab', { username: 'sam' });
  t.apply(USER, 'sam', { keycloak: 'sso', realm: 'lab', username: 'sam' });
  await t.pass();
  await t.lock('lock', 'sam', {});
  await t.pass();
  expect([t.status(USER, 'sam').phase, sam.enabled]).toEqual(['failed', false]);
});

test('lock refuses a name that is one person’s document and another’s username', async () => {
  const t = await withAlice();
  t.apply(USER, 'alice', { keycloak: 'sso', realm: 'lab', username: 'bob' });
  await t.pass();
  await t.lock('lock', 'alice', {});
  await t.pass();
  expect([t.user().enabled, t.user('bob', 'lab').enabled]).toEqual([true, true]);
});

test('a lock-out that comes with movedFrom goes through under suspend', async () => {
  const t = await withAlice();
  t.apply('Keycloak', 'sso', { ...SSO, suspend: true });
  t.apply(USER, 'heir', {
    keycloak: 'sso',
    realm: 'shop',
    username: 'alice',
    movedFrom: 'action/alice',
    enabled: false,
  });
  await t.pass();
  expect(t.user()).toMatchObject({ enabled: false, session: false });
});

test('a tenant who may not adopt a retired account does not get its name after a purge', async () => {
  const t = await withAlice();
  const bob = { keycloak: 'sso', realm: 'shop', username: 'bob' };
  t.apply('Keycloak', 'sso', { ...KEEPS, realms: [{ name: 'shop', prune: 'owned' }] });
  for (const step of [
    () => t.apply(USER, 'bob', bob),
    () => t.delete(USER, 'bob'),
    () => t.apply(ACTION, 'grab', action({ username: 'bob', adopt: true, roles: ['editor'] })),
    () => t.purgeAll(),
  ]) {
    await Promise.resolve(step());
    await t.pass(60);
  }
  expect([t.status(ACTION, 'grab').phase, t.user('bob')]).toEqual(['failed', undefined]);
});

test('a user who is deleted by hand as their vault changes gets their password back', async () => {
  const t = await withAlice();
  t.world.keycloak.realms.get('shop').delete(t.first.id);
  t.apply(SLICE, 'main', { ...slice('shop'), vault: 'north' });
  await t.pass();
  expect([t.user().password, t.world.vault.live()]).toEqual([t.first.password, []]);
  expect(t.world.vaults.north.live()).toMatchObject([{ password: t.first.password }]);
});

test('an entry with a fault still adopts a user to lock them out', async () => {
  const t = await withAlice();
  const zed = t.world.keycloak.add('lab', { username: 'zed' });
  t.apply(USER, 'zed', {
    keycloak: 'sso',
    realm: 'lab',
    username: 'zed',
    adopt: true,
    enabled: false,
    roles: ['veiwer'],
  });
  await t.pass();
  expect([t.status(USER, 'zed').phase, zed.enabled]).toEqual(['failed', false]);
});

test.each([
  ['retain', undefined, 'delete', undefined],
  [undefined, 'retain', 'remove', 'alice'],
])('a blocked action whose policy goes from %s to %s is taken at its word', async (from, to, end, left) => {
  const t = await withAlice({ deletionPolicy: from });
  t.ask({ deletionPolicy: to }, 'mian');
  await t.pass();
  t[end](ACTION, 'alice');
  await t.pass(200);
  expect([t.user()?.username, t.entryOf('alice')]).toEqual([left, undefined]);
});

test('a Keycloak does not pass over a blocked entry in silence', async () => {
  const t = await withAlice();
  t.apply(USER, 'bob', { keycloak: 'sso', realm: 'shop', username: 'bob', rolse: [] });
  await t.pass();
  expect(t.status('Keycloak', 'sso').message).toMatch(/^1 user blocked: bob .*rolse.*every other declared/);
});

test('a retired account that is imported again, enabled, is reported and never pruned', async () => {
  const t = await withAlice();
  t.apply('Keycloak', 'sso', { ...SSO, realms: [{ ...SSO.realms[0], deleteAfter: '1d' }] });
  t.delete(ACTION, 'alice');
  await t.pass();
  t.world.keycloak.realms.get('shop').delete(t.first.id);
  t.world.keycloak.add('shop', { username: 'alice', password: 'as exported' });
  await t.pass(300);
  const failing = t.world.stores.state.all().find(({ state }) => state === 'failing');
  expect([failing.message, t.user()?.enabled]).toEqual([expect.stringContaining('can still sign in'), true]);
});

test('a narrowed slice reaches an action whose service type is mistyped', async () => {
  const t = await withAlice({ roles: ['viewer', 'editor'] });
  t.apply(ACTION, 'alice', { ...t.specs.get(`${ACTION}:alice`), serviceType: 'keycloack' });
  await t.pass();
  t.apply(SLICE, 'main', { ...slice('shop'), allowedRoles: ['viewer'] });
  await t.pass(10);
  expect([t.status().phase, grantNames(t.user())]).toEqual(['blocked', ['default', 'viewer']]);
});

test('a connection secret for another server costs idsync no account, and access still ends', async () => {
  const t = await withAlice();
  t.apply(ACTION, 'bob', action({ username: 'bob' }));
  await t.pass();
  t.world.other = fakeKeycloak(t.world.clock.now, () => {});
  t.apply('Keycloak', 'sso', { ...SSO, connectionSecret: 'dev-other' });
  t.ask({ enabled: false });
  t.delete(ACTION, 'bob');
  await t.pass(60);
  expect([t.user().enabled, t.user('bob'), t.world.other.all()]).toEqual([false, undefined, []]);
  expect(t.status()).toMatchObject({ phase: 'failed', message: expect.stringContaining('another server') });

  t.apply('Keycloak', 'sso', SSO);
  t.ask({ enabled: true });
  await t.pass();
  expect([t.status().phase, t.user().id, t.user().enabled]).toEqual(['complete', t.first.id, true]);
});

test('the accounts are made on a new server only once the move is confirmed, even if the first is gone', async () => {
  const t = await withAlice();
  t.world.other = fakeKeycloak(t.world.clock.now, () => {});
  const { api } = t.world.keycloak;
  const describe = () => Promise.reject(new Error('it is shut down'));
  t.world.keycloak.api = (realm) => ({ ...api(realm), reads: { describe } });
  t.apply('Keycloak', 'sso', { ...SSO, connectionSecret: 'dev-other' });
  await t.pass(60);
  expect([t.status().phase, t.world.other.all()]).toEqual(['failed', []]);
  t.apply('Keycloak', 'sso', { ...SSO, connectionSecret: 'dev-other', movedFrom: 'https://sso.example' });
  await t.pass(60);
  expect([t.status().phase, t.world.other.find('shop', 'username', 'alice').enabled]).toEqual([
    'complete',
    true,
  ]);
});

test.each([{ keycloak: 'soo' }, { realm: 'shpo' }])(
  'a role is taken away beside the slip %o',
  async (slip) => {
    const t = await withAlice();
    const bob = { keycloak: 'sso', realm: 'shop', username: 'bob', roles: ['viewer', 'editor'] };
    t.apply(USER, 'bob', bob);
    await t.pass();
    t.apply(USER, 'bob', { ...bob, ...slip, roles: ['viewer'] });
    await t.pass();
    expect([t.user('bob').enabled, grantNames(t.user('bob'))]).toEqual([true, ['default', 'viewer']]);
  },
);

test('a retired account that is deleted by hand is said to be absent', async () => {
  const t = await withAlice();
  t.apply('Keycloak', 'sso', KEEPS);
  t.delete(ACTION, 'alice');
  await t.pass(10);
  t.world.keycloak.realms.get('shop').delete(t.first.id);
  t.apply('Keycloak', 'sso', { ...KEEPS, realms: KEEPS.realms.toReversed() });
  await t.pass(25);
  expect(t.world.stores.state.all().find(({ state }) => state === 'retired').life.retirement.isAbsent).toBe(
    true,
  );
});

test("a failed action's entry that is removed outright comes back locked out", async () => {
  const t = await withAlice({ enabled: false });
  t.ask({ enabled: true, rolse: [] });
  await t.pass(10);
  t.services.drop('default', t.entryOf('alice').id);
  await t.pass(200);
  expect([t.entryOf('alice').spec.enabled, t.user().enabled]).toEqual([false, false]);
});

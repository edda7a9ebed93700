// Edits and accidents that must not cost anyone their account, or give anyone another's.
import { expect, test } from 'vitest';
import { RefusedError } from '../../src/keycloak/ports.ts';
import { RetryableWithDelayError } from '../../src/reconcile/errors.ts';
import { withValue } from '../../src/reconcile/json.ts';
import { planOf } from './foresight.ts';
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
  [{ keycloak: 'soo' }, 'blocked'],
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
  expect([t.status().message, t.user()?.id]).toEqual([expect.stringContaining('action bob'), t.first.id]);
});

test('a new username with the same email never fails on the way', async () => {
  const t = await withAlice({ email: 'a@example.com' });
  t.ask({ username: 'alicia' });
  await t.pass();
  expect([t.user().enabled, t.user('alicia').email, t.status().phase]).toEqual([
    false,
    'a@example.com',
    'complete',
  ]);
  expect(t.status().events.filter(({ type }) => type === 'Warning')).toEqual([]);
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

test('an action does not inherit the user of an entry that was removed outright', async () => {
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
    expect.stringContaining('did not make it'),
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

const KEEPS = { ...SSO, realms: [{ name: 'shop', prune: 'owned', keepReplaced: '100s' }, SSO.realms[1]] };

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

test('a retired account does not expire while its action names it, even with a bad param', async () => {
  const t = await withAlice();
  t.apply('Keycloak', 'sso', KEEPS);
  t.ask({ username: 'alicia' });
  await t.pass();
  t.ask({ rolez: [] });
  await t.pass(300);
  t.ask();
  await t.pass();
  expect(t.user()).toMatchObject({ id: t.first.id, enabled: true });
});

test('a lock-out that came with a new name is undone with it', async () => {
  const t = await withAlice();
  t.ask({ username: 'alicia', enabled: false });
  await t.pass();
  expect(t.user().enabled).toBe(false);
  t.ask();
  await t.pass();
  expect(t.user()).toMatchObject({ id: t.first.id, enabled: true });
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

test("a replaced account that is retained stays under its slice's limits", async () => {
  const t = await withAlice({ roles: ['editor'], deletionPolicy: 'retain' });
  t.ask({ username: 'alicia' });
  await t.pass(15);
  t.apply(SLICE, 'main', { ...slice('shop'), allowedRoles: ['viewer'] });
  await t.pass(15);
  expect([t.user().enabled, grantNames(t.user())]).toEqual([true, ['default']]);
});

test("a move to another realm that fails leaves the account outside the new slice's limits", async () => {
  const t = await withAlice();
  t.apply(SLICE, 'lab', { ...slice('lab'), allowedRoles: ['nosuch'] });
  t.ask({ roles: ['nosuch'] }, 'lab');
  await t.pass();
  expect([t.status().phase, grantNames(t.user())]).toEqual(['failed', ['default', 'viewer']]);
});

test.each([
  ['retain', undefined, 'delete', undefined],
  [undefined, 'retain', 'remove', 'alice'],
])('a blocked action whose policy goes from %s to %s is taken at its word', async (from, to, end, left) => {
  const t = await withAlice({ deletionPolicy: from });
  t.apply('Keycloak', 'sso', KEEPS);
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
  t.apply('Keycloak', 'sso', { ...SSO, realms: [{ ...SSO.realms[0], keepReplaced: '1d' }] });
  t.ask({ username: 'alicia' });
  await t.pass();
  t.world.keycloak.realms.get('shop').delete(t.first.id);
  t.world.keycloak.add('shop', { username: 'alice', password: 'as exported' });
  await t.pass(300);
  expect([t.status().message, t.user()?.enabled]).toEqual([
    expect.stringContaining('can still sign in'),
    true,
  ]);
});

test.each([
  ['an unknown role', { roles: ['veiwer'] }],
  ["a stranger's name", { username: 'resident' }],
  ['an unknown role, and then an unknown param', { roles: ['veiwer'] }, { roles: ['veiwer'], rolse: [] }],
])(
  'while a move to another realm fails on %s, the old slice still limits the old account',
  async (_, ...slips) => {
    const t = await withAlice({ roles: ['viewer', 'editor'] });
    t.apply(SLICE, 'lab', slice('lab'));
    for (const slip of slips) {
      t.ask(slip, 'lab');
      await t.pass();
    }
    expect([t.status().phase, grantNames(t.user())]).toEqual(['failed', ['default', 'viewer', 'editor']]);

    t.apply(SLICE, 'main', { ...slice('shop'), allowedRoles: ['viewer'] });
    await t.pass(10);
    expect([t.user().enabled, grantNames(t.user())]).toEqual([true, ['default', 'viewer']]);

    t.ask({}, 'lab');
    await t.pass();
    expect([t.status().phase, t.user().enabled]).toEqual(['complete', false]);
    expect(grantNames(t.user('alice', 'lab'))).toEqual(['default', 'viewer', 'editor']);
    expect(t.entryOf('alice').spec.formerSlice).toBeUndefined();
  },
);

test('a plan shows who gets a name that was held for an account which never came to be', async () => {
  const t = await withAlice();
  const declare = (name, username) => t.apply(USER, name, { keycloak: 'sso', realm: 'shop', username });
  t.world.faults = ({ name }) => (name === 'create cat' ? '500' : undefined);
  declare('first', 'cat');
  await t.pass(5);
  declare('second', 'cat');
  await t.pass(5);
  Object.assign(t.world, { faults: undefined, frozen: true });
  declare('first', 'kit');
  const { changes, problems } = await planOf(t.world);
  expect([changes.map((each) => `${each.action} ${each.username}`), problems]).toEqual([
    ['create cat', 'create kit'],
    [],
  ]);
});

test('a narrowed slice reaches an action whose service type is mistyped', async () => {
  const t = await withAlice({ roles: ['viewer', 'editor'] });
  t.apply(ACTION, 'alice', { ...t.specs.get(`${ACTION}:alice`), serviceType: 'keycloack' });
  await t.pass();
  t.apply(SLICE, 'main', { ...slice('shop'), allowedRoles: ['viewer'] });
  await t.pass(10);
  expect([t.status().phase, grantNames(t.user())]).toEqual(['blocked', ['default', 'viewer']]);
});

test.each([
  ['an unknown role', { roles: ['veiwer'] }],
  ['an unknown param', { rolse: [] }],
])('a retained account that is named again, beside %s, can be locked out', async (_, slip) => {
  const t = await withAlice({ deletionPolicy: 'retain' });
  for (const changes of [{ username: 'alicia' }, { username: 'alicia', enabled: false }, slip]) {
    t.ask(changes);
    await t.pass(10);
    expect(t.user().enabled).toBe(true);
  }
  t.ask({ ...slip, enabled: false });
  await t.pass(20);
  expect([t.status().phase, t.user().enabled, t.user().session]).toEqual(['failed', false, false]);
});

test('the status says when a replaced account has given up its email', async () => {
  const t = await withAlice({ email: 'alice@example.test', deletionPolicy: 'retain' });
  t.ask({ username: 'alicia' });
  await t.pass(10);
  expect(t.status().message).toMatch(/the replaced user "alice" is kept until \S+, without their email/);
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
  expect(t.status()).toMatchObject({ phase: 'failed', message: expect.stringContaining('secret "dev"') });

  t.apply('Keycloak', 'sso', SSO);
  t.ask({ enabled: true });
  await t.pass();
  expect([t.status().phase, t.user().id, t.user().enabled]).toEqual(['complete', t.first.id, true]);
});

test('once the first server cannot be reached, the accounts are made on the new one', async () => {
  const t = await withAlice();
  t.world.other = fakeKeycloak(t.world.clock.now, () => {});
  const { api } = t.world.keycloak;
  const describe = () => Promise.reject(new Error('it is shut down'));
  t.world.keycloak.api = (realm) => ({ ...api(realm), reads: { describe } });
  t.apply('Keycloak', 'sso', { ...SSO, connectionSecret: 'dev-other' });
  await t.pass(60);
  expect([t.status().phase, t.world.other.find('shop', 'username', 'alice').enabled]).toEqual([
    'complete',
    true,
  ]);
});

/** Alice has been replaced by an account in the lab. */
async function movedToLab(params) {
  const t = await withAlice(params);
  t.apply(SLICE, 'lab', slice('lab'));
  t.ask({}, 'lab');
  await t.pass(10);
  expect(t.user('alice', 'lab').enabled).toBe(true);
  return t;
}

test.each([
  ['a param', (t) => t.ask({ rolse: [] })],
  ['the slice', (t) => t.ask({}, 'mian')],
])(
  'an action that is put back in its realm, with a slip in %s, keeps the account past its date',
  async (_, putBack) => {
    const t = await movedToLab({});
    putBack(t);
    await t.pass(300);
    t.ask();
    await t.pass();
    expect([t.status().phase, t.user().id, t.user().enabled]).toEqual(['complete', t.first.id, true]);
  },
);

test('a refused action that is put back in its realm ends the access of the retained account there', async () => {
  const t = await movedToLab({ deletionPolicy: 'retain', roles: ['viewer', 'editor'] });
  t.ask({ rolse: [], roles: ['viewer'] });
  await t.pass(20);
  expect([t.user().enabled, grantNames(t.user())]).toEqual([true, ['default', 'viewer']]);
  t.ask({ rolse: [], enabled: false });
  await t.pass(20);
  expect(t.user().enabled).toBe(false);
});

test('a retained account that is named again, locked and deleted while suspended, is locked out', async () => {
  const t = await withAlice({ deletionPolicy: 'retain' });
  t.ask({ username: 'alicia' });
  await t.pass(10);
  t.apply('Keycloak', 'sso', { ...SSO, suspend: true });
  t.ask({ enabled: false });
  await t.pass(5);
  t.delete(ACTION, 'alice');
  await t.pass(5);
  t.apply('Keycloak', 'sso', { ...SSO, realms: [{ name: 'shop', prune: 'owned' }] });
  await t.pass(60);
  expect([t.status(), t.user().enabled]).toEqual([undefined, false]);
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

test('a retired account that is deleted by hand is no longer said to be kept', async () => {
  const t = await withAlice();
  t.ask({ username: 'alicia' });
  await t.pass(10);
  expect(t.status().message).toContain('is kept');
  t.world.keycloak.realms.get('shop').delete(t.first.id);
  t.apply('Keycloak', 'sso', { ...SSO, realms: SSO.realms.toReversed() });
  await t.pass(25);
  expect(t.status().message).not.toContain('is kept');
  expect(t.world.stores.state.all().find(({ stage }) => stage === 'retired').absent).toBe(true);
});

test("a failed action's entry that is removed outright comes back locked out", async () => {
  const t = await withAlice({ enabled: false });
  t.ask({ enabled: true, rolse: [] });
  await t.pass(10);
  t.services.drop('default', t.entryOf('alice').id);
  await t.pass(200);
  expect([t.entryOf('alice').spec.enabled, t.user().enabled]).toEqual([false, false]);
});

test("a plan that prunes an entry's account also shows its retired one going, if that is due", async () => {
  const t = await withAlice();
  for (const username of ['bob', 'bobby']) {
    t.apply(USER, 'bob', { keycloak: 'sso', realm: 'lab', username });
    await t.pass(10);
  }
  t.world.frozen = true;
  await t.pass(100);
  t.remove(USER, 'bob');
  const { changes } = await planOf(t.world);
  expect(changes.map((each) => `${each.action} ${each.username}`)).toEqual(['delete bob', 'delete bobby']);
});

test('a crash just as an heir takes over leaves no schedule behind for the entry that is gone', async () => {
  const t = await withAlice();
  const declare = (name) => t.apply(USER, name, { keycloak: 'sso', realm: 'lab', username: 'bob' });
  declare('first');
  await t.pass(10);
  declare('second');
  await t.pass(10);
  t.remove(USER, 'first');
  t.world.faults = ({ name }) =>
    name.startsWith('replace state user:') && t.world.struck.length === 0 ? 'crash after' : undefined;
  await t.pass(300);
  expect([t.world.struck, t.status(USER, 'second').phase]).toEqual([['crash after'], 'complete']);
  expect(t.world.stores.state.all().map(({ key }) => key)).not.toContain(`${USER}:first`);
});

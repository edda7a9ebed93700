// Access ends when asked, whatever else is wrong. What needs a real server is in test/keycloak-real/accounts.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import {
  accountOf,
  connectAsAdministrator,
  declare,
  expectSignsIn,
  grantsOf,
  KINDS,
  lockedOut,
  made,
  openSessions,
  restore,
  says,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { named, person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

const SHOP = { roles: { client: { 'shop-app': named('buy') } }, groups: named('staff') };
const GRANTS = { roles: ['viewer', 'editor'], clientRoles: { 'shop-app': ['buy'] }, groups: ['/staff'] };
const FEWER = { roles: ['viewer'], clientRoles: {}, groups: [] };
const WIDE = {
  allowedRoles: GRANTS.roles,
  allowedClientRoles: GRANTS.clientRoles,
  allowedGroups: GRANTS.groups,
};

const isUpdate = (call) => /^PUT .*\/users\/[^/]+$/.test(call);
const notFound = (error) => Response.json({ error }, { status: 404 });

/** Edits the spec straight in Cosmos, since the API refuses a malformed one. */
async function spoil(t, kind, name, change) {
  const { spec, metadata, status } = await t.read(kind, name);
  await t.write(kind, name, change(spec), { metadata, status });
}

async function onlyViewerStays(t) {
  await eventually(async () => expect(await grantsOf(t, 'ann')).toEqual(['viewer']));
  await t.audit();
  expect(await grantsOf(t, 'ann')).toEqual(['viewer']);
}

/** Each makes ann's document fail or block while it asks for `fields`. */
const FAULTS: any[] = [
  [
    'an action with an unknown param',
    'action',
    'failed',
    (t, fields) => t.action('ann', { ...fields, rolse: 'viewer' }),
  ],
  [
    'an action with a bad value',
    'action',
    'failed',
    (t, fields) => t.action('ann', { ...fields, password: 'sometimes' }),
  ],
  [
    'an action beyond its slice’s limits',
    'action',
    'failed',
    (t, fields) => t.action('ann', { ...fields, emailVerified: true }),
  ],
  [
    'an action that names a missing slice',
    'action',
    'blocked',
    (t, fields) => t.action('ann', fields, 'missing'),
  ],
  [
    'a malformed action',
    'action',
    'blocked',
    (t, fields) =>
      spoil(t, 'action', 'ann', (spec) => ({ ...spec, params: { ...spec.params, ...fields }, extra: 1 })),
  ],
  [
    'an entry with an unknown field',
    'user',
    'blocked',
    (t, fields) => spoil(t, 'user', 'ann', (spec) => ({ ...spec, ...fields, extra: 1 })),
  ],
  [
    'an entry with a bad value',
    'user',
    'blocked',
    (t, fields) => spoil(t, 'user', 'ann', (spec) => ({ ...spec, ...fields, firstName: 7 })),
  ],
];
const faults = FAULTS.map(([what, kind, phase, cause]) => ({ what, kind, phase, cause }));

describe.concurrent('a revocation', () => {
  test('goes through in a refused action that had stopped declaring its roles', async () => {
    const t = await app.tenant();
    for (const roles of ['viewer, editor', undefined]) {
      await t.action('ann', { roles });
      await t.reaches('action', 'ann', 'complete');
    }
    await t.action('ann', { roles: 'viewer', groups: '/forbidden' });
    await t.reaches('action', 'ann', 'failed', 'allowedGroups');
    await eventually(async () => expect(await t.rolesOf('ann')).toEqual(['viewer']));
  });

  test.for([
    ...faults.filter(({ kind }) => kind === 'action'),
    { what: 'an action that no longer lists them', phase: 'complete', cause: (t) => t.action('ann') },
  ])('by a narrowed slice reaches $what', async ({ phase, cause }) => {
    const t = await app.tenant(SHOP, { slice: WIDE });
    const ann = await made(t, 'action', 'ann', GRANTS);
    await cause(t, GRANTS);
    await t.reaches('action', 'ann', phase);
    expect(await grantsOf(t, 'ann')).toEqual(['editor', 'shop-app:buy', 'viewer', '/staff']);

    await t.slice({ allowedRoles: ['viewer'], allowedClientRoles: {}, allowedGroups: [] });
    await onlyViewerStays(t);
    await expectSignsIn(t, ann);
  });

  test.for(faults)('is made by $what', async ({ kind, phase, cause }) => {
    const t = await app.tenant(SHOP, { slice: WIDE });
    await made(t, kind, 'ann', GRANTS);
    await cause(t, FEWER);
    await t.reaches(kind, 'ann', phase);
    await onlyViewerStays(t);
  });

  test.for(KINDS)('is made while the server refuses another change: %s', async (kind) => {
    const t = await app.tenant(SHOP, { slice: WIDE });
    await made(t, kind, 'ann', GRANTS);
    await declare(t, kind, 'ann', { ...FEWER, firstName: '<b>' });
    await t.reaches(kind, 'ann', 'failed', 'firstName');
    await onlyViewerStays(t);
  });
});

describe.concurrent('a lock-out', () => {
  test.for(faults)('is made by $what, which keeps its phase', async ({ kind, phase, cause }) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann', { enabled: true });
    await cause(t, { enabled: true });
    await t.reaches(kind, 'ann', phase);
    await expectSignsIn(t, ann);

    await cause(t, { enabled: false });
    await lockedOut(t, ann);
    await t.audit();
    await t.reaches(kind, 'ann', phase);
    expect(await t.user('ann')).toMatchObject({ enabled: false });
    expect(await made(t, kind, 'ann', { enabled: true })).toEqual(ann);
    await expectSignsIn(t, ann);
  });

  test('is made by an action whose slice is gone, in any spelling', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'action', 'ann');
    await t.remove('slice', 'shop');
    await t.action('ann', { Enabled: 'false' });
    await lockedOut(t, ann);
    await t.reaches('action', 'ann', 'blocked', 'SharedServiceSlice shop');
  });

  test.for([
    ['action', 'firstName', { firstName: '<b>' }],
    ['user', 'firstName', { firstName: '<b>' }],
    ['action', 'holder', { email: 'holder@example.com' }],
    ['user', 'veiwer', { roles: ['veiwer'] }],
  ])('is made while the server refuses another change: %s, %s', async ([kind, cause, fields]: any) => {
    const t = await app.tenant({ users: [person('holder')] });
    const ann = await made(t, kind, 'ann');
    await declare(t, kind, 'ann', { ...fields, enabled: false });
    await t.reaches(kind, 'ann', 'failed', cause);
    await lockedOut(t, ann);
    expect(await t.user('ann')).toMatchObject(person('ann'));
  });

  test('is made while the server cannot answer about roles', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'user', 'ann', { roles: ['viewer'] });
    t.gate.refuse = (call) => (call.includes('/role') ? 500 : undefined);
    await t.entry('ann', { roles: ['editor'], enabled: false });
    await lockedOut(t, ann);
  });

  test('is not complete while the server accepts it and does not keep it', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'user', 'ann');
    t.gate.refuse = (call) => (isUpdate(call) ? new Response(null, { status: 204 }) : undefined);
    await t.entry('ann', { enabled: false });
    await t.reaches('user', 'ann', 'failed');
    t.gate.refuse = () => undefined;
    await t.audit();
    await lockedOut(t, ann);
  });

  test.for([
    ['a sound action', {}],
    ['a failed action', { rolse: 'viewer' }],
  ])('by %s goes through under suspend', async ([, fields]: any) => {
    const t = await app.tenant();
    const ann = await made(t, 'action', 'ann');
    await t.keycloak({}, { suspend: true });
    await t.reaches('keycloak', 'sso', 'blocked', 'suspended');
    await t.action('ann', { ...fields, enabled: false });
    await lockedOut(t, ann);
  });
});

describe.concurrent('refresh and offline tokens', () => {
  async function disableAndEnable(t, kind) {
    for (const enabled of [false, true]) {
      await declare(t, kind, 'ann', { enabled });
      await t.reaches(kind, 'ann', 'complete');
    }
  }

  test.for(KINDS)('do not come back when the user is enabled again: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann');
    const working = await openSessions(app, ann);
    await made(t, kind, 'ann', { lastName: 'Married' });
    expect(await working()).toEqual(['refresh', 'offline']);

    await disableAndEnable(t, kind);
    expect(await working()).toEqual([]);
    await expectSignsIn(t, ann);
  });

  test('end even if they were issued in the second of the lock-out', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'user', 'ann');
    let working;
    // Keycloak compares whole seconds, so the sign-in goes at the start of one, just ahead of the disable.
    t.gate.refuse = async (call) => {
      if (working || !isUpdate(call)) return;
      await sleep(1000 - (Date.now() % 1000));
      working = await openSessions(app, ann);
    };
    await disableAndEnable(t, 'user');
    expect(await working()).toEqual([]);
  });

  test('end even if the first sign-out fails', async () => {
    const t = await app.tenant();
    const working = await openSessions(app, await made(t, 'user', 'ann'));
    let logouts = 0;
    t.gate.refuse = (call) => (call.endsWith('/logout') && ++logouts === 1 ? 503 : undefined);
    await disableAndEnable(t, 'user');
    expect(await working()).toEqual([]);
  });

  test('end even if an administrator had disabled the user first', async () => {
    const t = await app.tenant();
    const working = await openSessions(app, await made(t, 'user', 'ann'));
    await t.edit('ann', { enabled: false });
    await disableAndEnable(t, 'user');
    await t.edit('ann', { enabled: true });
    expect(await working()).toEqual([]);
  });

  test('end when a failed action locks the user out', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'action', 'ann');
    const working = await openSessions(app, ann);
    await t.action('ann', { enabled: false, rolse: 'viewer' });
    await lockedOut(t, ann);
    await made(t, 'action', 'ann', { enabled: true });
    expect(await working()).toEqual([]);
  });
});

describe.concurrent('a deletion', () => {
  const rules = { deleteAfter: '0s' };

  test.for(faults)('of $what takes the account and the secret', async ({ kind, phase, cause }) => {
    const t = await app.tenant({}, { rules });
    const { secretName } = await made(t, kind, 'ann');
    await cause(t, {});
    await t.reaches(kind, 'ann', phase);
    await t.remove(kind, 'ann');
    expect([await t.usernames(), await t.secret(secretName)]).toEqual([[], undefined]);
  });

  const readsRealm = /^GET \/admin\/realms\/[^/]+\/?$/;
  test.for([
    ['a proxy’s 404 for the realm', 'action', readsRealm, 1, () => 404],
    ['Keycloak’s 404 for the realm', 'action', readsRealm, 1, () => notFound('Realm not found.')],
    ['three 404s in a row', 'user', /\/admin\//, 3, () => notFound('Realm not found.')],
    ['a 404 for the user', 'user', /^GET .*\/users\/[\da-f-]{36}/, 1, () => notFound('User not found')],
    ['a 404 for the deletion', 'action', /^DELETE /, 1, () => notFound('User not found')],
    ['a success that deleted nothing', 'user', /^DELETE /, 1, () => new Response(null, { status: 204 })],
  ])('is tried again after %s', async ([, kind, pattern, times, reply]: any) => {
    const t = await app.tenant({}, { rules });
    const { secretName } = await made(t, kind, 'ann');
    await t.audit();
    let seen = 0;
    t.gate.refuse = (call) => (pattern.test(call) && ++seen <= times ? reply() : undefined);
    await t.remove(kind, 'ann');
    expect([await t.usernames(), await t.secret(secretName)]).toEqual([[], undefined]);
  });

  test('takes a realm for gone only once it has stayed missing', async () => {
    const t = await app.tenant({}, { bare: true });
    await connectAsAdministrator(app, t);
    await Promise.all([t.keycloak(rules), t.slice()]);
    const { secretName } = await made(t, 'action', 'ann');
    const since = Date.now();
    await t.admin('DELETE', '');
    await t.remove('action', 'ann');
    expect(Date.now() - since).toBeGreaterThanOrEqual(15_000);
    expect(await t.secret(secretName)).toBeUndefined();
  });

  test.for([
    ['action', 'disabled', (t) => t.edit('ann', { enabled: false }), ['ann']],
    ['user', 'deleted', (t) => t.asUser('ann', 'DELETE'), []],
  ])('of the %s waits until an account with a new id is %s', async ([kind, , end, left]: any) => {
    const t = await app.tenant({}, { rules });
    const { password, secretName } = await made(t, kind, 'ann');
    await t.audit();
    await t.asUser('ann', 'DELETE');
    const id = await t.addUser('ann', { credentials: [{ type: 'password', value: password }] });

    await t.askToDelete(kind, 'ann');
    await says(t, kind, 'ann', 'can still sign in');
    await t.audit();
    await says(t, kind, 'ann', 'can still sign in');
    await expectSignsIn(t, { id, username: 'ann', password });

    await end(t);
    await t.gone(kind, 'ann');
    expect([await t.usernames(), await t.secret(secretName)]).toEqual([left, undefined]);
  });

  test.for(['an earlier account', 'no account'])(
    'is not done while the user can sign in, when a restored state knows of %s',
    async (known) => {
      const t = await app.tenant({}, { rules });
      await made(t, 'action', 'ann');
      const backup = known === 'no account' ? [] : await t.records();
      await t.asUser('ann', 'DELETE');
      await t.audit();
      await expectSignsIn(t, await accountOf(t, 'action', 'ann'));
      for (const record of await t.records()) await app.state.remove(record);
      for (const record of backup) await restore(app.state, record);

      await t.askToDelete('action', 'ann');
      const waiting = await eventually(async () => {
        const action = await t.read('action', 'ann');
        if (action) expect(action.status.message).toContain('can still sign in');
        return action;
      });
      if (waiting) await t.edit('ann', { enabled: false });
      await t.gone('action', 'ann');
      expect((await t.user('ann'))?.enabled ?? false).toBe(false);
    },
  );
});

describe.concurrent('a write that lands after idsync has given up on it', () => {
  /** Holds the next such call. `land()` lets it through, and waits until the server has acted on it. */
  function stall(t, matches) {
    const [held, released, landed] = [0, 1, 2].map(() => Promise.withResolvers<void>());
    t.gate.refuse = (call) => {
      if (!matches(call)) return undefined;
      t.gate.refuse = () => undefined;
      held.resolve();
      return released.promise;
    };
    function land() {
      t.gate.lose = (call) => (matches(call) ? landed.resolve() : undefined);
      released.resolve();
      return landed.promise;
    }
    return { held: held.promise, land };
  }

  const grantsRole = (call) => /^POST .*\/role-mappings\//.test(call);
  test.for([
    {
      what: 'a removed attribute',
      steps: [{ attributes: { desk: '7' } }, { attributes: { desk: '8' } }, { attributes: {} }],
      matches: isUpdate,
      isBack: async (t) => Boolean((await t.user('ann')).attributes?.desk),
    },
    {
      what: 'an attribute set only by it',
      steps: [{ attributes: {} }, { attributes: { desk: '8' } }, { attributes: {} }],
      matches: isUpdate,
      isBack: async (t) => Boolean((await t.user('ann')).attributes?.desk),
    },
    {
      what: 'a revoked role',
      steps: [{ roles: [] }, { roles: ['editor'] }, { roles: [] }],
      matches: grantsRole,
      isBack: async (t) => (await t.rolesOf('ann')).includes('editor'),
    },
    {
      what: 'a locked-out user',
      steps: [{ enabled: false }, { enabled: true }, { enabled: false }],
      matches: isUpdate,
      isBack: async (t) => (await t.user('ann')).enabled,
    },
  ])('does not bring back $what for good', async ({ steps: [first, stalled, last], matches, isBack }) => {
    const t = await app.tenant();
    await t.editProfile((profile) => ({ ...profile, unmanagedAttributePolicy: 'ENABLED' }));
    await made(t, 'user', 'ann', first);
    const write = stall(t, matches);
    await t.entry('ann', stalled);
    await write.held;
    await made(t, 'user', 'ann', last);
    expect(await isBack(t)).toBe(false);

    await write.land();
    await t.audit();
    await eventually(async () => expect(await isBack(t)).toBe(false));
    await t.reaches('user', 'ann', 'complete');
  });
});

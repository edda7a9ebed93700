// Nothing is destroyed at once. Renamed groups and roles need a real server, and are in test/keycloak-real/keeping.
import { describe, expect, test } from 'vitest';
import {
  addStranger,
  brokerFor,
  declare,
  expectSignsIn,
  historyOf,
  KINDS,
  lockedOut,
  made,
  openSessions,
  reachesFor,
  retiredIn,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { named, provider } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { hasFederatedSignIn, workloadTenant } from '../support/keycloak-workloads.ts';

const app = useKeycloakApp();

const PRUNING = { prune: 'all', pruneAfter: '0s' };
const HARSHEST = { ...PRUNING, deleteAfter: '0s' };
const ENDS = ['deleted', 'missing'];
const KINDS_AND_ENDS = KINDS.flatMap((kind) => ENDS.map((end) => [kind, end]));

const daysUntil = (time) => Math.round((Date.parse(time) - Date.now()) / 86_400_000);
const datesIn = async (t) =>
  (await retiredIn(app, t)).map(({ username, keptUntil }) => [username, keptUntil && daysUntil(keptUntil)]);

async function endDocument(t, kind, name, end) {
  if (end === 'deleted') return t.remove(kind, name);
  await t.removeOutright(kind, name);
  await t.audit();
}

async function adopt(t, kind, name, fields = {}) {
  await declare(t, kind, name, { adopt: true, ...fields });
  await t.reaches(kind, name, 'complete');
}

describe.concurrent('an account that idsync made', () => {
  test.for(KINDS_AND_ENDS)(
    'is kept for a week, and its document gets it back: %s, %s',
    async ([kind, end]) => {
      const t = await app.tenant();
      const ann = await made(t, kind, 'ann');
      await t.setPassword('ann', 'chosen-by-ann');
      await endDocument(t, kind, 'ann', end);
      await lockedOut(t, { ...ann, password: 'chosen-by-ann' });
      expect(await datesIn(t)).toEqual([['ann', 7]]);

      expect(await made(t, kind, 'ann')).toEqual(ann);
      await expectSignsIn(t, { ...ann, password: 'chosen-by-ann' });
    },
  );

  test.for(KINDS)('goes at once with deleteAfter: 0s: %s', async (kind) => {
    const t = await app.tenant({}, { rules: { deleteAfter: '0s' } });
    const { secretName } = await made(t, kind, 'ann');
    await t.remove(kind, 'ann');
    expect([await t.usernames(), await t.secret(secretName), await datesIn(t)]).toEqual([[], undefined, []]);
  });
});

describe.concurrent('a broker', () => {
  test('lists and purges the retired accounts of its own slices, and no others', async () => {
    const t = await app.tenant({}, { rules: { deleteAfter: '30d' } });
    await t.slice({}, 'blog');
    await Promise.all([t.action('ann'), t.action('bob', {}, 'blog'), t.entry('cal')]);
    for (const [name, kind] of Object.entries({ ann: 'action', bob: 'action', cal: 'user' })) {
      await t.reaches(kind, name, 'complete');
      await t.remove(kind, name);
    }
    const shop = await brokerFor(app, t, 'shop');
    for (const path of ['retired', `retired/${t.namespace}`])
      expect((await shop.call('GET', path)).body.items).toMatchObject([{ username: 'ann' }]);

    const answers = {};
    for (const { username, path } of await retiredIn(app, t))
      answers[username] = (await shop.call('DELETE', path)).status;
    expect(answers).toEqual({ ann: 202, bob: 404, cal: 404 });
    await eventually(async () => expect(await t.usernames()).toEqual(['bob', 'cal']));
  });
});

describe.concurrent('an adopted account', () => {
  async function adopted(kind, fields = {}, rules = {}) {
    const t = await app.tenant({}, { slice: { allowAdopt: true } });
    const sam = await addStranger(t, 'sam');
    await adopt(t, kind, 'sam', fields);
    await t.keycloak(rules);
    return { t, sam };
  }

  test.for(KINDS_AND_ENDS)(
    'is locked out and kept with no date, and comes back: %s, %s',
    async ([kind, end]) => {
      const { t, sam } = await adopted(kind, {}, HARSHEST);
      const working = await openSessions(app, sam);
      await endDocument(t, kind, 'sam', end);
      await t.audit();
      await lockedOut(t, sam);
      expect(await datesIn(t)).toEqual([['sam', undefined]]);
      expect(await cliFor(app, t).ok('get retired')).toContain('sam');

      await adopt(t, kind, 'sam');
      await expectSignsIn(t, sam);
      expect([await working(), await datesIn(t)]).toEqual([[], []]);
    },
  );

  test.for(KINDS)('is deleted by a purge: %s', async (kind) => {
    const { t } = await adopted(kind);
    await t.remove(kind, 'sam');
    await cliFor(app, t).ok('purge user sam');
    expect([await t.usernames(), await datesIn(t)]).toEqual([[], []]);
  });

  test.for(KINDS)('gets a date if its document said deletionPolicy: delete: %s', async (kind) => {
    const { t, sam } = await adopted(kind, { deletionPolicy: 'delete' });
    await t.remove(kind, 'sam');
    await lockedOut(t, sam);
    expect(await datesIn(t)).toEqual([['sam', 7]]);

    await t.keycloak({ deleteAfter: '0s' });
    await t.addUser('tom');
    await adopt(t, kind, 'tom', { deletionPolicy: 'delete' });
    await t.remove(kind, 'tom');
    expect(await t.usernames()).toEqual(['sam']);
  });

  test.for(KINDS)('that was taken by a slip can be given back: %s', async (kind) => {
    const t = await app.tenant({}, { slice: { allowAdopt: true } });
    const anna = await addStranger(t, 'anna');
    await adopt(t, kind, 'ann', { username: 'anna' });
    await t.remove(kind, 'ann');
    await lockedOut(t, anna);

    await adopt(t, 'user', 'anna', { deletionPolicy: 'retain' });
    await t.remove('user', 'anna');
    await expectSignsIn(t, anna);
    expect(await t.user('anna')).toMatchObject({ email: 'anna@example.com' });
  });

  test.for(KINDS)('has in its history all that it had: %s', async (kind) => {
    const realm = {
      roles: { client: { 'shop-app': named('refund') } },
      groups: named('finance'),
      identityProviders: [provider('entra')],
    };
    const slice = {
      allowAdopt: true,
      allowedGroups: ['/finance'],
      allowedAttributes: ['desk'],
      allowedIdentityProviders: ['entra'],
    };
    const t = await app.tenant(realm, { slice });
    await t.mapRole('POST', 'service-account-idsync', 'view-identity-providers', 'realm-management');
    await t.editProfile((profile) => ({ ...profile, unmanagedAttributePolicy: 'ENABLED' }));
    const profile = { email: 'samira@corp.example', firstName: 'Samira', lastName: 'Haddad' };
    await t.addUser('sam', { ...profile, attributes: { desk: ['7'] } });
    await t.mapRole('POST', 'sam', 'editor');
    await t.mapRole('POST', 'sam', 'refund', 'shop-app');
    await t.mapGroup('PUT', 'sam', '/finance');
    await t.asUser('sam', 'POST', '/federated-identity/entra', { userId: 'hers', userName: 'sam' });
    await t.addUser('off', { enabled: false });

    const links = { identityProviders: { entra: { userId: 'another' } } };
    await adopt(t, kind, 'sam', {
      roles: [],
      clientRoles: {},
      groups: [],
      attributes: { desk: '8' },
      ...links,
    });
    await adopt(t, kind, 'off');
    const had = async (name) =>
      (await historyOf(app, t, name)).filter((line) => line.startsWith('had ')).join('\n');
    const lines = await had('sam');
    for (const part of [
      'enabled',
      ...Object.values(profile),
      'editor',
      'refund',
      '/finance',
      'desk',
      'entra',
    ])
      expect(lines).toContain(part);
    expect(await had('off')).toContain('disabled');
  });
});

describe.concurrent('an account that is released under retain', () => {
  test.for(KINDS_AND_ENDS)('is never pruned, and its document gets it back: %s, %s', async ([kind, end]) => {
    const t = await app.tenant({}, { rules: HARSHEST });
    const ann = await made(t, kind, 'ann', { deletionPolicy: 'retain' });
    await endDocument(t, kind, 'ann', end);
    await eventually(async () => expect(await t.secret(ann.secretName)).toBeUndefined());
    await t.addUser('stranger');
    await t.audit();
    expect([await t.usernames(), await datesIn(t)]).toEqual([['ann'], []]);
    await expectSignsIn(t, ann);
    expect((await cliFor(app, t).run('get user ann')).stderr).toContain('who is released');

    await declare(t, kind, 'ann', { roles: ['editor'] });
    await t.reaches(kind, 'ann', 'complete');
    expect([(await t.user('ann')).id, await t.rolesOf('ann')]).toEqual([ann.id, ['editor']]);
  });
});

describe.concurrent('a stranger', () => {
  test('who is pruned is kept for a week', async () => {
    const t = await app.tenant({}, { rules: PRUNING });
    const sam = await addStranger(t, 'sam');
    await t.audit();
    await lockedOut(t, sam);
    expect(await datesIn(t)).toEqual([['sam', 7]]);
  });

  test('whom a name in keep has matched is kept under any other name', async () => {
    const t = await app.tenant({ editUsernameAllowed: true });
    const rescue = await addStranger(t, 'rescue');
    await t.keycloak({ ...HARSHEST, keep: ['Rescue'] });
    await t.audit();
    await t.edit('rescue', { username: 'break-glass' });
    await t.addUser('stranger');
    await t.audit();
    expect(await t.usernames()).toEqual(['break-glass']);
    await expectSignsIn(t, { ...rescue, username: 'break-glass' });

    await t.keycloak(HARSHEST);
    await eventually(async () => expect(await t.usernames()).toEqual([]));
  });
});

describe.concurrent('a client that an administrator renames', () => {
  test.for(KINDS)('fails the document with its new name, and the user keeps its roles: %s', async (kind) => {
    const t = await app.tenant({
      clients: [{ clientId: 'stock' }],
      roles: { client: { stock: named('read') } },
    });
    await made(t, kind, 'ann', { clientRoles: { stock: ['read'] } });
    await t.admin('PUT', `/clients/${await t.clientId('stock')}`, { clientId: 'warehouse' });
    await t.audit();
    await reachesFor(t, kind, 'ann', 'failed', 'UnknownClient', 'warehouse');
    expect(await t.rolesOf('ann')).toEqual(['warehouse:read']);

    await made(t, kind, 'ann', { clientRoles: {} });
    expect(await t.rolesOf('ann')).toEqual([]);
  });
});

describe.skipIf(!hasFederatedSignIn).concurrent('a workload’s client', () => {
  test.for(ENDS)('is disabled and kept for a week, and its document gets it back: %s', async (end) => {
    const t = await workloadTenant(app);
    const ids = await t.ready('orders', { clientId: 'sales' });
    const { sub } = await t.signInAs(ids);
    await endDocument(t, 'workload', 'orders', end);
    expect(await t.clientNamed('sales')).toMatchObject({ enabled: false });
    expect(await t.signInAs(ids)).toBeUndefined();
    const listed = await retiredIn(app, t);
    expect(listed).toMatchObject([{ isClient: true, username: 'sales' }]);
    expect(daysUntil(listed[0].keptUntil)).toBe(7);

    await t.ready('orders', { clientId: 'sales' });
    expect([(await t.signInAs(ids)).sub, await datesIn(t)]).toEqual([sub, []]);
  });

  test('is deleted by a purge, but only once it is retired', async () => {
    const t = await workloadTenant(app);
    const cli = cliFor(app, t);
    await t.ready('orders');
    await cli.exits(1, 'purge workload orders');
    await t.remove('workload', 'orders');
    await cli.ok('purge workload orders');
    expect([await t.clientNamed('orders'), await datesIn(t)]).toEqual([undefined, []]);
  });

  test('is deleted when the time is up', async () => {
    const t = await workloadTenant(app, { rules: { deleteAfter: '3s' } });
    await t.ready('orders');
    const since = Date.now();
    await t.remove('workload', 'orders');
    await eventually(async () => expect(await t.clientNamed('orders')).toBeUndefined());
    expect(Date.now() - since).toBeGreaterThanOrEqual(3000);
  });

  test('keeps the roles of a client that an administrator renames', async () => {
    const t = await workloadTenant(app);
    await t.ready('orders', { clientRoles: { stock: ['read'] } });
    await t.admin('PUT', `/clients/${await t.clientId('stock')}`, { clientId: 'warehouse' });
    await t.audit();
    await reachesFor(t, 'workload', 'orders', 'failed', 'UnknownClient', 'warehouse');
    expect(await t.rolesOf('service-account-orders')).toEqual(['viewer', 'warehouse:read']);
  });
});

// What an action may not ask for.
import { randomUUID } from 'node:crypto';
import { describe, expect, test, vi } from 'vitest';
import { letGiveAdminRoles } from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { handsOn, named, person } from '../support/keycloak-realm.ts';
import { eventually, namespaceFor } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

// idsync's own account has manage-users, so Keycloak would let it give that role. Only the ban stops it.
const ADMIN = { 'realm-management': ['manage-users'] };
const BACK_DOORS = {
  roles: {
    realm: [
      { name: 'boss', composites: { client: ADMIN } },
      { name: 'deputy', composites: { realm: ['boss', 'viewer'] } },
      { name: 'ping', composites: { realm: ['pong'] } },
      { name: 'pong', composites: { realm: ['ping'] } },
    ],
    client: { 'shop-app': [{ name: 'owner', composites: { realm: ['boss'] } }] },
  },
  groups: [
    { name: 'admins', clientRoles: ADMIN, subGroups: [{ name: 'eu', subGroups: named('interns') }] },
    { name: 'leads', realmRoles: ['deputy'] },
  ],
};
const allowedGroups = ['/admins', '/admins/eu/interns', '/leads'];

async function expectRefused(t, cases, ...parts) {
  for (const [name, [params]] of Object.entries<any>(cases)) await t.action(name, params);
  for (const [name, [, cause]] of Object.entries<any>(cases))
    await t.reaches('action', name, 'failed', cause, ...parts);
}

describe.concurrent('a slice’s limits', () => {
  test('an action fails, naming the limit, until its slice allows what it asks', async () => {
    const realm = { roles: { client: { 'shop-app': named('buy') } }, groups: named('staff') };
    const t = await app.tenant(realm, { slice: { allowedRoles: ['viewer'] } });
    await t.editProfile((profile) => ({ ...profile, unmanagedAttributePolicy: 'ADMIN_EDIT' }));
    const cases = {
      role: [{ roles: 'viewer,editor' }, 'role "editor" (allowedRoles)'],
      'client-role': [{ clientRoles: { 'shop-app': ['buy'] } }, 'allowedClientRoles'],
      group: [{ groups: '/staff' }, 'allowedGroups'],
      attribute: [{ attributes: { desk: '7' } }, 'allowedAttributes'],
      verified: [{ emailVerified: 'true' }, 'allowEmailVerified'],
      adopt: [{ adopt: 'true' }, 'allowAdopt'],
    };
    await expectRefused(t, cases, 'slice shop does not allow');
    expect([await t.all('user'), await t.usernames()]).toEqual([[], []]);

    await t.slice({
      allowedRoles: ['viewer', 'editor'],
      allowedClientRoles: { 'shop-app': ['buy'] },
      allowedGroups: ['/staff'],
      allowedAttributes: ['desk'],
      allowEmailVerified: true,
      allowAdopt: true,
    });
    for (const name of Object.keys(cases)) await t.reaches('action', name, 'complete');
    expect(await t.usernames()).toEqual(Object.keys(cases).sort());

    await t.slice({ allowedRoles: ['viewer'] });
    await t.reaches('action', 'role', 'failed', 'allowedRoles');
    await vi.waitFor(async () => expect(await t.rolesOf('role')).toEqual(['viewer']), {
      timeout: 60_000,
      interval: 200,
    });
  });
});

describe.concurrent('the ban on administrative roles', () => {
  test('no composite role, group or parent group is a way round it', async () => {
    const t = await app.tenant(BACK_DOORS, { slice: { allowedGroups } });
    const cases = {
      direct: [{ clientRoles: ADMIN }, 'role "manage-users" of client "realm-management"'],
      composite: [{ roles: 'boss' }, 'comes with role "boss"'],
      nested: [{ roles: 'deputy' }, 'comes with role "deputy"'],
      client: [{ clientRoles: { 'shop-app': ['owner'] } }, 'comes with role "owner"'],
      group: [{ groups: '/admins' }, 'comes with group "/admins"'],
      parent: [{ groups: '/admins/eu/interns' }, 'comes with group "/admins/eu/interns"'],
      both: [{ groups: '/leads' }, 'comes with group "/leads"'],
    };
    await t.action('cycle', { roles: 'ping' });
    await expectRefused(t, cases, 'is administrative');
    await t.reaches('action', 'cycle', 'complete');
    expect(await t.usernames()).toEqual(['cycle']);
  });

  test('a slice can list the role, and taking it off the list takes it from the user', async () => {
    const t = await app.tenant(BACK_DOORS, { slice: { allowedRoles: ['*'], allowedClientRoles: ADMIN } });
    await t.action('alice', { roles: 'boss,viewer' });
    expect((await t.signIn('action', 'alice')).resource_access['realm-management'].roles).toEqual([
      'manage-users',
    ]);
    await t.slice();
    await t.reaches('action', 'alice', 'failed', 'is administrative');
    expect(await t.rolesOf('alice')).toEqual(['viewer']);
  });

  test.for([
    { how: 'itself', params: { clientRoles: ADMIN } },
    { how: 'through a composite', params: { roles: 'boss,viewer' } },
  ])('so it does once the action, which gave it $how, no longer lists it', async ({ params }) => {
    const t = await app.tenant(BACK_DOORS, { slice: { allowedRoles: ['*'], allowedClientRoles: ADMIN } });
    await letGiveAdminRoles(t);
    await t.action('alice', { roles: 'viewer', ...params });
    await t.reaches('action', 'alice', 'complete');
    await t.action('alice');
    await t.reaches('action', 'alice', 'complete');
    expect(await t.rolesOf('alice')).toHaveLength(2);
    await t.slice();
    await eventually(async () => expect(await t.rolesOf('alice')).toEqual(['viewer']), 20_000);
  });

  test('a group that becomes administrative later loses the user at the audit', async () => {
    const t = await app.tenant({ groups: named('staff') }, { slice: { allowedGroups: ['/staff'] } });
    await t.action('alice', { groups: '/staff' });
    await t.reaches('action', 'alice', 'complete');
    const [group, client] = [
      await t.admin('GET', '/group-by-path/staff'),
      await t.clientId('realm-management'),
    ];
    const role = await t.admin('GET', `/clients/${client}/roles/manage-users`);
    await t.admin('POST', `/groups/${group.id}/role-mappings/clients/${client}`, [role]);
    await t.audit();
    await t.reaches('action', 'alice', 'failed', 'comes with group "/staff"');
    expect(await t.groupsOf('alice')).toEqual([]);
  });

  test('an entry that a person applies is not under it', async () => {
    const t = await app.tenant();
    await letGiveAdminRoles(t);
    await t.entry('alice', { clientRoles: ADMIN });
    await t.reaches('user', 'alice', 'complete');
    expect(await t.rolesOf('alice')).toEqual(['realm-management:manage-users']);
  });

  test('an action cannot adopt an administrator', async () => {
    const users = [
      { ...person('direct'), clientRoles: ADMIN },
      { ...person('composite'), realmRoles: ['deputy'] },
      { ...person('member'), groups: ['/admins/eu/interns'] },
    ];
    const t = await app.tenant({ ...BACK_DOORS, users }, { slice: { allowAdopt: true } });
    const cases = Object.fromEntries(
      users.map(({ username }) => [username, [{ adopt: true }, 'is administrative']]),
    );
    await expectRefused(t, cases);
    // Not even by promising to take the role away, which could fail.
    await t.action('direct', { adopt: true, clientRoles: {}, firstName: 'Again' });
    await t.reaches('action', 'direct', 'failed', 'is administrative');
    expect([t.gate.writes(), await t.records()]).toEqual([[], []]);
  });

  test('in master every role is administrative, and prune: all is refused', async ({ onTestFinished }) => {
    const { adminUser: username, adminPassword: password } = app.keycloak;
    const t = await namespaceFor(app, { ...handsOn(app.server, 'master'), client: {} });
    await t.connect({ username, password });
    await expect(t.keycloak({ prune: 'all' })).rejects.toThrow('must be owned for the master realm');
    await Promise.all([t.keycloak({ deleteAfter: '0s' }), t.slice({ allowAdopt: true })]);
    const name = `test-${randomUUID()}`;
    onTestFinished(() => t.remove('action', name));

    await t.action(name, { roles: 'offline_access' });
    await t.reaches('action', name, 'failed', 'role "offline_access" is administrative');
    await t.action('own', { username, adopt: true });
    await t.reaches('action', 'own', 'failed', 'the account that idsync signs in as');
    expect(t.gate.writes()).toEqual([]);

    await t.slice({ allowedRoles: ['offline_access'] });
    await t.reaches('action', name, 'complete');
    expect(await t.rolesOf(name)).toEqual(['offline_access']);
  });
});

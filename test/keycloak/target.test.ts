import { expect, test } from 'vitest';
import { effective } from '../../src/keycloak/access/effective.ts';
import { resolveTarget } from '../../src/keycloak/account/target.ts';

const management = { id: 'management', name: 'realm-management' };
const role = (name, composite = false) => ({ type: 'role', id: name, name, composite });
const admin = { ...role('manage-users'), type: 'clientRole', client: management };
const staff = { type: 'group', id: 'staff', name: '/staff' };
const IMPLIED = { lead: [role('loop', true)], loop: [role('lead', true), admin], staff: [admin] };

function resolve(spec, info = {}) {
  const catalog: any = {
    info: { name: 'shop', defaultRoleId: 'default', ...info },
    clients: async () => [management],
    roles: async (client) => (client ? [admin] : [role('viewer'), role('team/blue'), role('lead', true)]),
    groupsAt: async (path) => (path === staff.name ? [{ group: staff, name: 'staff' }] : []),
    hasFinePermissions: async () => false,
    directories: async () => [],
    defaultGroups: async () => [],
    implied: async ({ id }) => IMPLIED[id],
    profileRules: async () => ({ declared: new Map([['team', true]]), keepsUndeclared: false }),
    requiredActions: async () => ['CONFIGURE_TOTP'],
  };
  const limits = { type: 'entry', lists: {}, adminRoles: spec.allowedAdminRoles } as const;
  const access = effective([{ document: 'alice', grants: spec, limits }], {}, 0);
  return resolveTarget({ username: 'Alice', ...spec }, access, catalog);
}

const none = { allowedAdminRoles: { roles: [], clientRoles: {} } };
const manage = { clientRoles: { 'realm-management': ['manage-users'] } };

test('names become the grants of the realm, each once', async () => {
  expect(await resolve({ roles: ['viewer', 'team/blue', 'viewer'], groups: [], email: 'A@X' })).toMatchObject(
    {
      faults: [],
      target: {
        username: 'alice',
        email: 'a@x',
        grants: [role('viewer'), role('team/blue')],
      },
    },
  );
});

test.each([
  [{ roles: ['veiwer'] }, {}, 'role "veiwer" does not exist in realm "shop"'],
  [{ clientRoles: { app: ['a'] } }, {}, 'client "app" does not exist'],
  [{ groups: ['/nobody'] }, {}, 'group "/nobody" does not exist'],
  [{ requiredActions: ['DANCE'] }, {}, 'required action "DANCE" does not exist'],
  [{ attributes: { team: 'a', shoe: 'b' } }, {}, 'would drop attribute "shoe"'],
  [{ email: 'alice@x' }, { emailAsUsername: true }, 'uses emails as usernames'],
  [{ ...none, ...manage }, {}, 'role "manage-users" of client "realm-management" is administrative'],
  [{ ...none, roles: ['lead'] }, {}, 'which comes with role "lead", is administrative'],
  [{ ...none, groups: ['/staff'] }, {}, 'which comes with group "/staff", is administrative'],
  [{ ...none, roles: ['viewer'] }, { name: 'master' }, 'role "viewer" is administrative'],
])('%j in the realm %j is a fault, and gives no grant', async (spec, info, message) => {
  const { faults, target } = await resolve(spec, info);
  expect([faults.map((fault) => fault.message), target.grants]).toEqual([
    [expect.stringContaining(message)],
    [],
  ]);
});

test.each([
  ['its slice lists it', { ...manage, allowedAdminRoles: { roles: [], ...manage } }],
  ['no action made the entry', manage],
])('an administrative role is given when %s', async (_, spec) => {
  expect(await resolve(spec)).toMatchObject({ faults: [], target: { grants: [admin] } });
});

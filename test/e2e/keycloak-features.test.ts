import { describe, expect, test } from 'vitest';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { named, person } from '../support/keycloak-realm.ts';

const app = useKeycloakApp();

const SHOP = {
  roles: { client: { 'shop-app': named('buy', 'refund') } },
  groups: [{ name: 'staff', subGroups: [{ name: 'support', subGroups: named('night') }] }],
};
const veteran = {
  ...person('veteran'),
  enabled: true,
  credentials: [{ type: 'password', value: 'his-own' }],
};
const withAttributes = (t, ...attributes) =>
  t.editProfile((profile) => ({
    ...profile,
    attributes: [
      ...profile.attributes,
      ...attributes.map((each) => ({ permissions: { view: ['admin'], edit: ['admin'] }, ...each })),
    ],
  }));

describe.concurrent('roles, groups and attributes', () => {
  test('an action’s params may all be strings, in any letter case', async () => {
    const slice = {
      allowedGroups: ['/staff/support/night'],
      allowedAttributes: ['desk'],
      allowEmailVerified: true,
    };
    const t = await app.tenant(SHOP, { slice });
    await withAttributes(t, { name: 'desk' });
    const params = {
      actiontype: 'User',
      USERNAME: 'alice',
      Email: 'alice@example.com',
      firstname: 'Alice',
      LastName: 'Example',
      Roles: 'viewer, editor,',
      ClientRoles: '{"shop-app": ["buy"]}',
      Groups: '/staff/support/night',
      Attributes: '{"desk": "7"}',
      EmailVerified: 'True',
    };
    await t.apply('action', 'alice', { serviceType: 'keycloak', slice: 'shop', params });
    expect(await t.signIn('action', 'alice')).toMatchObject({ email_verified: true, given_name: 'Alice' });
    expect(await t.rolesOf('alice')).toEqual(['editor', 'shop-app:buy', 'viewer']);
    expect(await t.groupsOf('alice')).toEqual(['/staff/support/night']);
    expect((await t.user('alice')).attributes).toEqual({ desk: ['7'] });
  });

  test('a list becomes exactly what is declared, and one that is left out is not managed', async () => {
    const t = await app.tenant(SHOP);
    async function after(fields) {
      await t.entry('alice', fields);
      await t.reaches('user', 'alice', 'complete');
      return [...(await t.rolesOf('alice')), ...(await t.groupsOf('alice'))];
    }
    const first = { roles: ['viewer'], clientRoles: { 'shop-app': ['buy'] }, groups: ['/staff'] };
    expect(await after(first)).toEqual(['shop-app:buy', 'viewer', '/staff']);
    expect(await after({ roles: ['editor'] })).toEqual(['editor', 'shop-app:buy', '/staff']);
    const second = { clientRoles: { 'shop-app': ['refund'] }, groups: ['/staff/support'] };
    expect(await after(second)).toEqual(['editor', 'shop-app:refund', '/staff/support']);
    expect(await after({ roles: [], clientRoles: {}, groups: [] })).toEqual([]);
  });

  test('an empty name or email clears it', async () => {
    const t = await app.tenant();
    await t.action('alice');
    await t.reaches('action', 'alice', 'complete');
    await t.action('alice', { email: '', lastName: '' });
    await t.reaches('action', 'alice', 'complete', 'ask for the profile (email, lastName)');
    const { email, firstName, lastName } = await t.user('alice');
    expect([email, firstName, lastName]).toEqual([undefined, 'Some', undefined]);
  });

  test('groups with odd characters are found by path, at any depth', async () => {
    const odd = [
      'a b',
      '50%',
      'a%20b',
      'why?',
      'c#',
      'x+y',
      'a;b',
      'Équipe',
      'R&D',
      'a\\b',
      'tilde~',
      'in/out',
    ];
    const t = await app.tenant({ groups: [...named(...odd), { name: 'EU west', subGroups: named(...odd) }] });
    const groups = odd.flatMap((name) => [`/${name}`, `/EU west/${name}`]).sort();
    await t.entry('alice', { groups });
    await t.reaches('user', 'alice', 'complete');
    expect(await t.groupsOf('alice')).toEqual(groups);
    t.gate.calls.length = 0;
    await t.audit();
    expect(t.gate.writes()).toEqual([]);
  });

  test('attributes are set, changed and removed, and those of others stay', async () => {
    const t = await app.tenant();
    await withAttributes(t, { name: 'desk' }, { name: 'tags', multivalued: true }, { name: 'other' });
    await t.entry('alice', { attributes: { desk: '7', tags: ['b', 'a'] } });
    await t.reaches('user', 'alice', 'complete');
    const { attributes } = await t.user('alice');
    expect([attributes.desk, attributes.tags.sort()]).toEqual([['7'], ['a', 'b']]);

    await t.edit('alice', { attributes: { ...attributes, other: ['theirs'] } });
    await t.entry('alice', { attributes: { tags: 'c' } });
    await t.reaches('user', 'alice', 'complete');
    expect((await t.user('alice')).attributes).toEqual({ tags: ['c'], other: ['theirs'] });
  });

  test('an attribute that the realm would drop is reported, never written, and set once it is kept', async () => {
    const t = await app.tenant();
    await withAttributes(t, { name: 'locked', permissions: { view: ['admin', 'user'], edit: ['user'] } });
    await t.entry('alice', { attributes: { desk: '7' } });
    await t.entry('bob', { attributes: { locked: '7' } });
    await t.reaches('user', 'alice', 'failed', 'would drop attribute "desk"');
    await t.reaches('user', 'bob', 'failed', 'would drop attribute "locked"');
    expect(await t.audit()).toMatchObject({ phase: 'failed' });
    expect(t.gate.writes()).toEqual([]);

    await withAttributes(t, { name: 'desk' });
    await t.audit();
    await t.reaches('user', 'alice', 'complete');
    expect((await t.user('alice')).attributes).toEqual({ desk: ['7'] });
  });

  test('an unknown role, group, client or required action fails that user alone, and makes nobody', async () => {
    const t = await app.tenant(SHOP);
    const cases = {
      role: [{ roles: ['viewer', 'Editor'] }, 'role "Editor"'],
      group: [{ groups: ['/staff/nihgt'] }, 'group "/staff/nihgt"'],
      client: [{ clientRoles: { shpo: ['buy'] } }, 'client "shpo"'],
      'client-role': [{ clientRoles: { 'shop-app': ['sell'] } }, 'role "sell" of client "shop-app"'],
      action: [{ requiredActions: ['TERMS_AND_CONDITIONS'] }, 'required action "TERMS_AND_CONDITIONS"'],
    };
    for (const [name, [fields]] of Object.entries(cases)) await t.entry(name, fields);
    await t.entry('sound', { roles: ['viewer'] });
    for (const [name, [, thing]] of Object.entries(cases))
      await t.reaches('user', name, 'failed', thing, t.realm);
    await t.signIn('user', 'sound');
    expect(await t.usernames()).toEqual(['sound']);
    expect(await t.records()).toHaveLength(1);
  });

  test('a user whose roles are refused half-way cannot sign in until all are given', async () => {
    const t = await app.tenant();
    await t.entry('alice', { clientRoles: { 'realm-management': ['manage-realm'] } });
    await t.reaches('user', 'alice', 'failed', '403', 'any administrative role that it gives');
    expect(await t.user('alice')).toMatchObject({ enabled: false });
    await t.entry('alice', { clientRoles: {} });
    await t.signIn('user', 'alice');
  });
});

describe.concurrent('signing in', () => {
  test('enabled is kept as declared, and an administrator’s lock stands where it is not', async () => {
    const t = await app.tenant();
    await t.action('alice', { enabled: 'false' });
    await t.action('bob');
    await expect(t.signIn('action', 'alice')).rejects.toThrow('Account disabled');
    await t.action('alice', { enabled: 'true' });
    await Promise.all([t.signIn('action', 'alice'), t.signIn('action', 'bob')]);

    await t.edit('bob', { enabled: false });
    await t.action('bob', { lastName: 'Changed' });
    await t.reaches('action', 'bob', 'complete');
    await t.audit();
    expect(await t.user('bob')).toMatchObject({ enabled: false, lastName: 'Changed' });
  });

  test('required actions and a temporary password are not put back once dealt with', async () => {
    const t = await app.tenant();
    const fields = { password: 'temporary', requiredActions: ['CONFIGURE_TOTP'] };
    const pending = async () => (await t.user('alice')).requiredActions.sort();
    await t.entry('alice', fields);
    await expect(t.signIn('user', 'alice')).rejects.toThrow('not fully set up');
    expect(await pending()).toEqual(['CONFIGURE_TOTP', 'UPDATE_PASSWORD']);

    await t.setPassword('alice', 'chosen-by-alice');
    await t.edit('alice', { requiredActions: [] });
    await t.audit();
    await t.login('alice', 'chosen-by-alice');
    await t.entry('alice', { ...fields, requiredActions: ['CONFIGURE_TOTP', 'VERIFY_EMAIL'] });
    await t.reaches('user', 'alice', 'complete');
    expect(await pending()).toEqual(['VERIFY_EMAIL']);
  });

  test('password: none gives no password and no secret, and can be changed either way', async () => {
    const t = await app.tenant();
    async function expectNone() {
      await t.action('alice', { password: 'none' });
      expect((await t.reaches('action', 'alice', 'complete')).status).not.toHaveProperty('secretName');
      expect(await t.asUser('alice', 'GET', '/credentials')).toEqual([]);
      expect(await t.user('alice')).toMatchObject({ enabled: true });
    }
    await expectNone();
    await t.action('alice');
    await t.signIn('action', 'alice');
    const { secretName } = (await t.read('action', 'alice')).status;
    await expectNone();
    expect(await t.secret(secretName)).toBeUndefined();
  });

  test('a changed passwordRevision rotates the password once, even when replies are lost', async () => {
    const t = await app.tenant({ passwordPolicy: 'passwordHistory(5)' });
    const losses = new Set(['POST', 'PUT']);
    t.gate.lose = (call) =>
      /(users\/?|reset-password)$/.test(call) && losses.delete(call.split(' ')[0]) && 504;
    const passwords = [];
    for (const passwordRevision of ['1', '2', 2, undefined, 'spring']) {
      await t.action('alice', { passwordRevision });
      passwords.push((await t.secretOf('action', 'alice')).password);
      await t.signIn('action', 'alice');
    }
    expect(losses.size).toBe(0);
    expect(passwords.map((each) => passwords.indexOf(each))).toEqual([0, 1, 1, 1, 4]);
    await expect(t.login('alice', passwords[1])).rejects.toThrow('Invalid user credentials');
    expect(await t.usernames()).toEqual(['alice']);
  });

  test('a rotation that the realm refuses leaves the secret with the password that works', async () => {
    const t = await app.tenant();
    await t.action('alice');
    const before = await t.secretOf('action', 'alice');
    await t.admin('PUT', '', { passwordPolicy: 'length(20) and maxLength(10)' });
    await t.action('alice', { passwordRevision: '2' });
    const { status } = await t.reaches('action', 'alice', 'failed', 'Invalid password');
    await t.keycloak({}, { suspend: true });
    await t.reaches('keycloak', 'sso', 'blocked');
    expect(await t.secret(status.secretName)).toEqual(before);
    await t.login('alice', before.password);
  });
});

describe.concurrent('whose user it is', () => {
  test('a user that idsync did not make is never changed or deleted', async () => {
    const t = await app.tenant(
      { users: [veteran] },
      { rules: { prune: 'all', pruneAfter: '1h', deleteAfter: '0s' } },
    );
    await t.action('veteran', { roles: 'editor' });
    await t.reaches('action', 'veteran', 'failed', 'idsync did not make it');
    await t.remove('action', 'veteran');
    expect(t.gate.writes()).toEqual([]);
    await t.login('veteran', 'his-own');
  });

  test('adopt takes a user over with their password, until it is rotated', async () => {
    const t = await app.tenant({ users: [veteran] }, { slice: { allowAdopt: true } });
    const { id } = await t.user('veteran');
    const params = { adopt: 'true', roles: 'editor', passwordRevision: '1' };
    await t.action('veteran', params);
    expect((await t.reaches('action', 'veteran', 'complete')).status).not.toHaveProperty('secretName');
    expect((await t.login('veteran', 'his-own')).realm_access.roles).toContain('editor');

    await t.action('veteran', { ...params, passwordRevision: '2' });
    expect(await t.signIn('action', 'veteran')).toMatchObject({ sub: id });
    await t.remove('action', 'veteran');
    expect(await t.user('veteran')).toMatchObject({ id, enabled: false });
  });

  test('a service account cannot be adopted', async () => {
    const t = await app.tenant();
    await t.entry('service-account-idsync', { adopt: true, enabled: false });
    await t.reaches('user', 'service-account-idsync', 'failed', 'cannot be adopted');
    expect(t.gate.writes()).toEqual([]);
  });

  test('suspend stops every change to the server and shows it, and all catches up afterwards', async () => {
    const rules = { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' };
    const t = await app.tenant({}, { rules });
    for (const name of ['alice', 'bob']) await t.action(name, { roles: 'viewer' });
    for (const name of ['alice', 'bob']) await t.reaches('action', name, 'complete');
    await t.keycloak(rules, { suspend: true });
    expect((await t.reaches('keycloak', 'sso', 'blocked', 'suspended')).status.suspended).toBe(true);

    t.gate.calls.length = 0;
    await t.addUser('stranger');
    await t.action('alice', { roles: 'editor' });
    await t.askToDelete('action', 'bob');
    await t.action('carol');
    for (const name of ['alice', 'bob', 'carol']) await t.reaches('action', name, 'in-progress', 'suspended');
    await t.audit();
    await t.reaches('keycloak', 'sso', 'blocked', 'suspended');
    expect(t.gate.calls).toEqual([]);

    await t.keycloak(rules);
    await t.gone('action', 'bob');
    expect((await t.reaches('keycloak', 'sso', 'complete')).status).not.toHaveProperty('suspended');
    expect([await t.usernames(), await t.rolesOf('alice')]).toEqual([['alice', 'carol'], ['editor']]);
  });
});

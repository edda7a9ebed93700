// Drift, pruning, and the plan that foretells both.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { findAll } from '../../src/runtime/store.ts';
import { letGiveAdminRoles } from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { LEAST_ROLES, named, person } from '../support/keycloak-realm.ts';
import { documentsIn, eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

const AT_ONCE = { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' };
const DECLARED = {
  roles: ['viewer'],
  clientRoles: { 'shop-app': ['buy'] },
  groups: ['/staff/support'],
  attributes: { desk: '7' },
  enabled: true,
  emailVerified: true,
};
const DRIFTS = {
  'role-lost': (t, name) => t.mapRole('DELETE', name, 'viewer'),
  'role-added': (t, name) => t.mapRole('POST', name, 'editor'),
  'client-role-lost': (t, name) => t.mapRole('DELETE', name, 'buy', 'shop-app'),
  'client-role-added': (t, name) => t.mapRole('POST', name, 'manage-users', 'realm-management'),
  'group-lost': (t, name) => t.mapGroup('DELETE', name, '/staff/support'),
  'group-added': (t, name) => t.mapGroup('PUT', name, '/staff'),
  attribute: (t, name) => t.edit(name, { attributes: { desk: ['8'] } }),
  unverified: (t, name) => t.edit(name, { emailVerified: false }),
  profile: (t, name) => t.edit(name, { email: 'other@example.com', lastName: '' }),
  renamed: (t, name) => t.edit(name, { username: 'somebody-else' }),
  deleted: (t, name) => t.asUser(name, 'DELETE'),
};

async function shopWith(names, rules?) {
  const realm = {
    editUsernameAllowed: true,
    roles: { client: { 'shop-app': named('buy') } },
    groups: [{ name: 'staff', subGroups: named('support') }],
  };
  const t = await app.tenant(realm, { rules });
  await t.editProfile((profile) => ({ ...profile, unmanagedAttributePolicy: 'ENABLED' }));
  await declare(t, names);
  return t;
}

async function declare(t, names) {
  for (const name of names) await t.entry(name, { ...DECLARED, password: 'none' });
  for (const name of names) await t.reaches('user', name, 'complete');
  await t.audit();
}

async function realmState(t) {
  const states = (await t.usernames()).map(async (name) => {
    const { id: _, createdTimestamp: __, ...user } = await t.user(name);
    return { ...user, roles: await t.rolesOf(name), groups: await t.groupsOf(name) };
  });
  return Promise.all(states);
}

function plan(t, ...flags): Promise<any> {
  const args = ['dist/cli/idsync.js', 'plan', 'keycloak', 'sso', '-n', t.namespace, '--dir', app.dir];
  return new Promise((resolve, reject) => {
    execFile(process.execPath, [...args, '-o', 'json', '--exit-code', ...flags], (error, stdout, stderr) =>
      stdout ? resolve({ code: error?.code ?? 0, ...JSON.parse(stdout) }) : reject(new Error(stderr)),
    );
  });
}

const stored = (t) =>
  Promise.all(
    [app.services, app.state].map((store) => findAll(store, { partition: t.namespace, where: [] })),
  );
const listed = ({ changes }) => changes.map(({ effect, username }) => `${effect} ${username}`).sort();

describe.concurrent('drift', () => {
  test('the plan foretells every kind and changes nothing, and the audit then repairs just those', async () => {
    const t = await shopWith([...Object.keys(DRIFTS), 'sound'], AT_ONCE);
    await letGiveAdminRoles(t);
    const [declared, sound] = [await realmState(t), await t.user('sound')];
    expect(await plan(t)).toEqual({
      code: 0,
      refusals: [],
      changes: [],
      problems: [],
      documents: [],
      notes: [],
    });
    for (const [name, drift] of Object.entries(DRIFTS)) await drift(t, name);
    await t.addUser('stranger');

    t.gate.calls.length = 0;
    const before = await stored(t);
    const planned = await plan(t);
    const repairs = Object.keys(DRIFTS).map((name) => `${name === 'deleted' ? 'create' : 'update'} ${name}`);
    expect(planned).toMatchObject({ code: 1, problems: [] });
    expect(listed(planned)).toEqual([...repairs, 'delete stranger'].sort());
    expect(planned.changes.find(({ username }) => username === 'role-added').details).toEqual([
      'remove role "editor"',
    ]);
    expect([t.gate.writes(), await stored(t)]).toEqual([[], before]);

    expect(await t.audit()).toMatchObject({ phase: 'complete' });
    expect(await realmState(t)).toEqual(declared);
    expect(t.gate.writes().filter((call) => call.includes(sound.id))).toEqual([]);
    expect(await plan(t)).toMatchObject({ code: 0, changes: [] });
  });

  test('an audit reads by user while they are few, and then makes no more calls for more of them', async () => {
    const t = await app.tenant({ groups: named('staff') });
    async function callsWith(first, count) {
      const names = Array.from({ length: count }, (_, n) => `user${first + n}`);
      for (const name of names)
        await t.entry(name, { roles: ['viewer'], groups: ['/staff'], password: 'none' });
      for (const name of names) await t.reaches('user', name, 'complete');
      await t.audit();
      t.gate.calls.length = 0;
      await t.audit();
      return t.gate.calls.filter((call) => call.includes('/admin/')).sort();
    }
    const byRole = expect.stringContaining('/roles/viewer/users');
    expect(await callsWith(0, 1)).not.toContainEqual(byRole);
    const forTen = await callsWith(1, 9);
    expect(forTen).toContainEqual(byRole);
    expect(await callsWith(10, 10)).toEqual(forTen);

    await t.mapRole('POST', 'user3', 'editor');
    await t.mapGroup('DELETE', 'user4', '/staff');
    await t.audit();
    expect([await t.rolesOf('user3'), await t.groupsOf('user4')]).toEqual([['viewer'], ['/staff']]);
  });

  test('a role that is deleted fails its users at the audit, and is given again when it is back', async () => {
    const t = await app.tenant();
    await t.action('alice', { roles: 'viewer' });
    await t.reaches('action', 'alice', 'complete');
    await t.admin('DELETE', '/roles/viewer');
    await t.audit();
    await t.reaches('action', 'alice', 'failed', 'role "viewer"');
    await t.admin('POST', '/roles', { name: 'viewer' });
    expect((await t.signIn('action', 'alice')).realm_access.roles).toContain('viewer');
  });

  test('a stranger who takes a deleted user’s name is not mistaken for that user', async () => {
    const t = await app.tenant({}, { rules: { deleteAfter: '0s' } });
    await t.action('alice', { roles: 'editor' });
    await t.reaches('action', 'alice', 'complete');
    await t.asUser('alice', 'DELETE');
    await t.addUser('alice');
    await t.audit();
    await t.reaches('action', 'alice', 'failed', 'idsync did not make it');
    await t.remove('action', 'alice');
    expect([await t.usernames(), await t.rolesOf('alice')]).toEqual([['alice'], []]);
  });
});

describe.concurrent('pruning', () => {
  test('a plan for a spec that is not applied shows what prune: all would delete', async () => {
    const t = await app.tenant({ users: ['kept', 'stranger'].map(person) }, { bare: true });
    const rules = { ...AT_ONCE, keep: ['KEPT'] };
    const spec = { connectionSecret: t.namespace, realms: [{ name: t.realm, ...rules }] };
    const file = join(app.dir, `${t.namespace}.json`);
    writeFileSync(file, JSON.stringify(t.manifest('keycloak', 'sso', spec)));
    expect(listed(await plan(t, '-f', file))).toEqual(['delete stranger']);
    const claims = await findAll(app.state, { where: [['holder', '=', `${t.namespace}/sso`]] });
    expect([await stored(t), claims, t.gate.writes()]).toEqual([[[], []], [], []]);

    await t.keycloak(rules);
    await t.reaches('keycloak', 'sso', 'complete');
    expect(await t.usernames()).toEqual(['kept']);
  });

  test('more than maxPrune strangers are named, and none is deleted', async () => {
    const strangers = Array.from({ length: 11 }, (_, n) => `stranger${10 + n}`);
    const t = await app.tenant({ users: strangers.map(person) }, { rules: AT_ONCE });
    await t.action('alice');
    await t.reaches('action', 'alice', 'complete');
    const { status } = await t.reaches('keycloak', 'sso', 'failed', 'maxPrune (10)', ...strangers);
    expect(status.realms[0].strangers).toEqual(strangers);
    expect(await t.usernames()).toEqual(['alice', ...strangers]);

    await t.keycloak({ ...AT_ONCE, maxPrune: 11 });
    await t.reaches('keycloak', 'sso', 'complete');
    expect(await t.usernames()).toEqual(['alice']);
  });

  test('a stranger is reported first, and goes by itself once pruneAfter has passed', async () => {
    const t = await app.tenant({ users: [person('early')] }, { rules: { prune: 'all', deleteAfter: '0s' } });
    await t.reaches('keycloak', 'sso', 'complete', 'to be pruned', '"early"');
    await t.audit();
    expect(await t.usernames()).toEqual(['early']);

    await t.addUser('late');
    await t.keycloak({ prune: 'all', pruneAfter: '2s', deleteAfter: '0s' });
    await eventually(async () => expect(await t.usernames()).toEqual([]));
    await t.reaches('keycloak', 'sso', 'complete', /^every declared user is as declared$/);
  });

  test('service accounts and the user that idsync signs in as are kept', async () => {
    const password = 'the-operator’s-own';
    const operator = {
      ...person('operator'),
      enabled: true,
      credentials: [{ type: 'password', value: password }],
      clientRoles: { 'realm-management': LEAST_ROLES },
    };
    const t = await app.tenant({ users: [operator, person('stranger')] }, { bare: true });
    app.confidential.add(password);
    await t.connect({ clientId: undefined, clientSecret: undefined, username: 'Operator', password });
    await t.keycloak(AT_ONCE);
    await t.reaches('keycloak', 'sso', 'complete');
    expect(await t.usernames()).toEqual(['operator']);
    expect(await t.user('service-account-idsync')).toMatchObject({ enabled: true });
  });

  test('any document that may be a user’s entry protects them, even a malformed one', async () => {
    const t = await app.tenant({ users: ['malformed', 'elsewhere', 'stranger', 'vague'].map(person) });
    await t.entry('made');
    await t.reaches('user', 'made', 'complete');
    const place = { keycloak: 'sso', realm: t.realm };
    await t.write('user', 'made', 'not even an object');
    await t.write('user', 'one', { ...place, username: 'Malformed', roles: 7 });
    await t.write('user', 'two', { username: 'VAGUE' });
    await documentsIn(app, t.namespace, 'prod').write('user', 'three', { ...place, username: 'elsewhere' });
    await t.keycloak(AT_ONCE);
    await t.audit();
    expect(await t.usernames()).toEqual(['elsewhere', 'made', 'malformed', 'vague']);
  });
});

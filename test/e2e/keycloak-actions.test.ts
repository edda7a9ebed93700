// The life of an action, and of an entry.
import { describe, expect, test } from 'vitest';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { person } from '../support/keycloak-realm.ts';
import { documentsIn, eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

async function expectNothingLeft(t, secretName) {
  await eventually(async () => {
    expect([await t.usernames(), await t.all('user'), await t.records()]).toEqual([[], [], []]);
  });
  expect(await t.secret(secretName)).toBeUndefined();
}

describe.concurrent('an action', () => {
  test('is blocked while its slice or Keycloak is missing, and keeps a user that it has made', async () => {
    const t = await app.tenant({}, { bare: true });
    await t.action('alice');
    await t.reaches('action', 'alice', 'blocked', 'SharedServiceSlice shop');
    await t.slice();
    await t.reaches('action', 'alice', 'blocked', 'Keycloak sso');
    await t.keycloak({ prune: 'all', pruneAfter: '0s', deleteAfter: '0s' });
    const secret = await t.secretOf('action', 'alice');
    expect(secret).toEqual({
      username: 'alice',
      password: expect.any(String),
      realm: t.realm,
      url: t.gate.url,
    });

    await t.remove('slice', 'shop');
    await t.action('alice', { roles: 'viewer' });
    await t.reaches('action', 'alice', 'blocked', 'SharedServiceSlice shop');
    await t.audit();
    await t.login('alice', secret.password);
    await t.slice();
    expect(await t.secretOf('action', 'alice')).toEqual(secret);
    expect(await t.rolesOf('alice')).toEqual(['viewer']);
  });

  test('of another service type is left alone, and a bad one fails with the cause', async () => {
    const t = await app.tenant();
    const foreign = await t.write('action', 'foreign', { serviceType: 'kafka', topic: 'orders' });
    await t.action('group', { ActionType: 'group' });
    await t.action('spaced', { username: 'two words' });
    await t.action('typo', { rolse: 'viewer' });
    await t.reaches('action', 'group', 'failed', 'ActionType');
    await t.reaches('action', 'spaced', 'failed', 'username: error-username-invalid-character');
    await t.reaches('action', 'typo', 'failed', 'rolse');
    await t.action('typo', { roles: 'viewer' });
    await t.signIn('action', 'typo');
    expect(await t.read('action', 'foreign')).toEqual(foreign);
  });

  test('cannot use another environment’s slice', async () => {
    const t = await app.tenant();
    const prod = documentsIn(app, t.namespace, 'prod');
    const params = { ActionType: 'user', username: 'alice' };
    await prod.apply('action', 'alice', { serviceType: 'keycloak', slice: 'shop', params });
    await t.reaches('action', 'alice', 'blocked', 'not in environment "prod"');
    expect(await t.all('user')).toEqual([]);
  });

  test('for a user who is already declared fails naming the first, and takes nothing with it when it goes', async () => {
    const t = await app.tenant();
    await t.action('first', { ...person('alice'), roles: 'viewer' });
    const { password } = await t.secretOf('action', 'first');
    for (const name of ['second', 'third']) {
      await t.action(name, { ...person('ALICE'), roles: 'editor' });
      expect((await t.reaches('action', name, 'failed', 'action first')).status).not.toHaveProperty(
        'secretName',
      );
    }
    await t.remove('action', 'third');
    await t.login('alice', password);
    expect(await t.rolesOf('alice')).toEqual(['viewer']);
  });

  test('for a user that an entry declares fails, without naming the entry', async () => {
    const t = await app.tenant();
    await t.entry('alice');
    await t.reaches('user', 'alice', 'complete');
    await t.action('alice', { roles: 'editor' });
    await t.reaches('action', 'alice', 'failed', 'already declared by another document');
    expect(await t.rolesOf('alice')).toEqual([]);
  });

  test('that is overwritten whole, status and finalizer too, keeps its user and password', async () => {
    const t = await app.tenant({}, { rules: { deleteAfter: '0s' } });
    const { spec } = await t.action('alice');
    const secret = await t.secretOf('action', 'alice');
    await t.write('action', 'alice', spec, { broker: 'ours' });
    expect(await t.secretOf('action', 'alice')).toEqual(secret);
    const action = await t.read('action', 'alice');
    expect(action.broker).toBe('ours');
    await t.remove('action', 'alice');
    await expectNothingLeft(t, action.status.secretName);
  });
});

describe.concurrent('what is removed outright', () => {
  test.for(['complete', 'blocked'])('a %s action is cleaned up after by the next audit', async (phase) => {
    const t = await app.tenant({}, { rules: { deleteAfter: '0s' } });
    await t.action('alice');
    const { secretName } = (await t.reaches('action', 'alice', 'complete')).status;
    if (phase === 'blocked') await t.action('alice', {}, 'missing');
    await t.reaches('action', 'alice', phase);
    await t.removeOutright('action', 'alice');
    await t.audit();
    await expectNothingLeft(t, secretName);
  });

  test('an action’s entry comes back, with the same user and password', async () => {
    const t = await app.tenant({}, { rules: { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' } });
    await t.action('alice');
    const [{ sub }, secret] = [await t.signIn('action', 'alice'), await t.secretOf('action', 'alice')];
    const entry = await t.entryOf('alice');
    await t.removeOutright('user', entry);
    await t.audit();
    expect(await t.secretOf('user', entry)).toEqual(secret);
    expect(await t.signIn('action', 'alice')).toMatchObject({ sub });
  });

  test('an action whose entry is gone still takes its user with it', async () => {
    const t = await app.tenant({}, { rules: { deleteAfter: '0s' } });
    await t.action('alice');
    const { secretName } = (await t.reaches('action', 'alice', 'complete')).status;
    await t.removeOutright('user', await t.entryOf('alice'));
    await t.remove('action', 'alice');
    expect(await t.usernames()).toEqual([]);
    await expectNothingLeft(t, secretName);
  });

  test('an entry’s user is pruned, unless it was adopted or is to be retained', async () => {
    const t = await app.tenant({ users: [person('adopted')] }, { rules: { deleteAfter: '0s' } });
    const entries = { made: {}, adopted: { adopt: true }, retained: { deletionPolicy: 'retain' } };
    const secrets = [];
    for (const [name, fields] of Object.entries(entries)) {
      await t.entry(name, fields);
      secrets.push((await t.reaches('user', name, 'complete')).status.secretName ?? []);
      await t.removeOutright('user', name);
    }
    await t.audit();
    expect(await t.usernames()).toEqual(['adopted', 'retained']);
    expect(await Promise.all(secrets.flat().map(t.secret))).toEqual([undefined, undefined]);
  });

  test('a Keycloak that is applied again finds its users as they were', async () => {
    const t = await app.tenant();
    await t.action('alice');
    const secret = await t.secretOf('action', 'alice');
    await t.removeOutright('keycloak', 'sso');
    await t.action('alice', { roles: 'viewer' });
    await t.reaches('action', 'alice', 'blocked', 'Keycloak sso');
    await t.keycloak({ prune: 'all', pruneAfter: '0s', deleteAfter: '0s' });
    expect(await t.secretOf('action', 'alice')).toEqual(secret);
    await t.reaches('keycloak', 'sso', 'complete');
    expect((await t.login('alice', secret.password)).realm_access.roles).toContain('viewer');
  });
});

describe.concurrent('a malformed document written straight into Cosmos', () => {
  test('is blocked with the field named, and holds up nothing else', async () => {
    const t = await app.tenant();
    const entry = { keycloak: 'sso', realm: t.realm, username: 'broken' };
    const action = {
      serviceType: 'keycloak',
      slice: 'shop',
      params: { ActionType: 'user', username: 'broken' },
    };
    const server = { connectionSecret: t.namespace, realms: [] };
    await t.write('slice', 'bad', { serviceType: 'keycloak', keycloak: 'sso', realm: 7 });
    const cases = [
      ['action', 'no-spec', null, 'spec'],
      ['action', 'number', { ...action, slice: 7 }, 'spec.slice'],
      ['action', 'unknown', { ...action, extra: 1 }, 'spec.extra'],
      ['action', 'bad-slice', { ...action, slice: 'bad' }, 'spec.realm'],
      ['action', 'unlabelled', action, 'environment', { metadata: { name: 'unlabelled' } }],
      ['user', 'roles', { ...entry, roles: 'viewer' }, 'spec.roles'],
      ['user', 'nameless', { ...entry, username: undefined }, 'spec.username'],
      ['keycloak', 'no-prune', { ...server, realms: [{ name: t.realm }] }, 'prune'],
      ['keycloak', 'listing', { ...server, users: [{ username: 'broken' }] }, /spec\.users.*KeycloakUser/],
    ];
    for (const [kind, name, spec, , fields] of cases) await t.write(kind, name, spec, fields);
    await t.action('alice');
    for (const [kind, name, , field] of cases) await t.reaches(kind, name, 'blocked', field);
    await t.signIn('action', 'alice');
    expect(await t.audit()).toMatchObject({ phase: 'complete' });

    for (const [kind, name] of cases) await t.remove(kind, name);
    expect(await t.usernames()).toEqual(['alice']);
  });
});

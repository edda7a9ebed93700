// The server is the judge: each rule that idsync has a copy of, on a realm with unusual settings.
import { expect, test } from 'vitest';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { handsOn, LEAST_ROLES, named } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { onRealServer } from './real-server.ts';

const withAttribute = (t, attribute) =>
  t.editProfile((profile) => ({
    ...profile,
    attributes: [
      ...profile.attributes.filter(({ name }) => name !== attribute.name),
      { permissions: { view: ['admin', 'user'], edit: ['admin', 'user'] }, ...attribute },
    ],
  }));

onRealServer(() => {
  const app = useKeycloakApp();

  test.concurrent('where emails are usernames, any address that Keycloak takes is declared', async () => {
    const t = await app.tenant({ registrationEmailAsUsername: true }, { rules: { deleteAfter: '0s' } });
    const addresses = ["t.o'hara@example.test", 'a/b=c#d%e?f&g*@example.test', '"a b"@example.test'];
    for (const [n, email] of addresses.entries()) {
      await t.action(`user${n}`, { username: email, email });
      expect(await t.signIn('action', `user${n}`)).toMatchObject({ preferred_username: email });
    }
    for (const n of addresses.keys()) await t.remove('action', `user${n}`);
    expect(await t.usernames()).toEqual([]);
  });

  test.concurrent('an account from before emails were usernames is adopted by its email', async () => {
    const t = await app.tenant();
    const id = await t.addUser('old');
    await t.admin('PUT', '', { registrationEmailAsUsername: true });
    const email = 'old@example.com';
    await t.entry('old', { username: email, email, adopt: true, enabled: false });
    await t.reaches('user', 'old', 'complete');
    expect(await t.admin('GET', '/users')).toMatchObject([{ id, enabled: false }]);
  });

  test.concurrent('the user profile decides which usernames there can be', async () => {
    const t = await app.tenant();
    const usernames = ['jo', 'x', 'Ann Lee', 'corp\\ann', 'josé(ops)'];
    for (const [n, username] of usernames.entries()) await t.entry(`user${n}`, { username });
    await t.reaches('user', 'user0', 'failed', 'username: error-invalid-length (3, 255)');
    await t.reaches('user', 'user2', 'failed', 'username: error-username-invalid-character');
    expect(await t.usernames()).toEqual([]);

    await withAttribute(t, { name: 'username', validations: {} });
    for (const [n, username] of usernames.entries())
      expect(await t.signIn('user', `user${n}`)).toMatchObject({
        preferred_username: username.toLowerCase(),
      });
  });

  test.concurrent('a password meets a Java pattern, at full length unless the pattern forbids', async () => {
    const t = await app.tenant();
    const lengths = {
      'regexPattern(^(?=.*[$&*]).+$)': 32,
      'regexPattern(^(?=.*\\p{Punct})(?=.*\\p{Lu})[\\p{Graph}&&[^%+]]++$)': 32,
      'regexPattern((?i)\\A[a-f\\d]+\\z)': 32,
      'regexPattern(^(?!.*(.)\\1)(?=(?:.*[§£]){2}).*$)': 32,
      'regexPattern(^[A-Z].*\\d$) and specialChars(2)': 32,
      'regexPattern([\\w$]+) and specialChars(4)': 32,
      'regexPattern(.{48,})': 48,
      'regexPattern(\\d{6})': 6,
      'regexPattern(.{8,20})': 20,
    };
    for (const [n, [passwordPolicy, length]] of Object.entries(lengths).entries()) {
      await t.admin('PUT', '', { passwordPolicy });
      await t.action(`user${n}`);
      await t.signIn('action', `user${n}`);
      expect((await t.secretOf('action', `user${n}`)).password.length, passwordPolicy).toBe(length);
    }
    // The two that JavaScript cannot read take one and three more tries.
    expect(t.gate.writes().filter((call) => call.startsWith('POST'))).toHaveLength(9 + 1 + 3);
  });

  test.concurrent(
    'a rotation finds the shape that a Java pattern takes, or says that it has none',
    async () => {
      const t = await app.tenant();
      await t.action('ann');
      await t.signIn('action', 'ann');
      await t.admin('PUT', '', { passwordPolicy: 'regexPattern(\\p{XDigit}++)' });
      await t.action('ann', { passwordRevision: '2' });
      await t.signIn('action', 'ann');
      const { password } = await t.secretOf('action', 'ann');
      expect(password).toMatch(/^[a-f\d]{32}$/);

      await t.admin('PUT', '', { passwordPolicy: 'regexPattern(.*\\Q^~\\E.*) and digits(3)' });
      await t.action('ann', { passwordRevision: '3' });
      const { status } = await t.reaches('action', 'ann', 'failed', 'loosen that pattern');
      expect(await t.secret(status.secretName)).toMatchObject({ password });
      expect(await t.login('ann', password)).toMatchObject({ preferred_username: 'ann' });
    },
  );

  test.concurrent('an attribute with a default value can be taken out of the map', async () => {
    const t = await app.tenant();
    await withAttribute(t, { name: 'tier', defaultValue: 'basic' });
    await t.entry('ann', { attributes: { tier: 'gold' } });
    await t.reaches('user', 'ann', 'complete');
    for (const attributes of [{}, { tier: [] }, { tier: 'basic' }]) {
      await t.entry('ann', { attributes });
      await t.reaches('user', 'ann', 'complete');
      expect((await t.user('ann')).attributes).toEqual({ tier: ['basic'] });
    }
  });

  test.concurrent('a locale and a long value are set where the realm takes them', async () => {
    const t = await app.tenant({ internationalizationEnabled: true, supportedLocales: ['en', 'de'] });
    await withAttribute(t, { name: 'key', validations: { length: { max: 5000 } } });
    const attributes = { locale: ['de'], key: ['k'.repeat(4000)] };
    await t.entry('ann', { attributes });
    await t.reaches('user', 'ann', 'complete');
    expect((await t.user('ann')).attributes).toEqual(attributes);
  });

  test.concurrent(
    'with fine-grained permissions on, an action gets only the roles that its slice lists',
    async () => {
      const t = await app.tenant(
        {
          roles: { realm: [...named('helpdesk'), { name: 'lead', composites: { realm: ['helpdesk'] } }] },
          groups: [{ name: 'desk', realmRoles: ['helpdesk'] }],
        },
        { slice: { allowedGroups: ['/desk'] } },
      );
      await t.action('early', { roles: 'helpdesk' });
      await t.reaches('action', 'early', 'complete');
      await t.admin('PUT', '', { adminPermissionsEnabled: true });
      await t.audit();
      // In such a realm the master administrator's searches come back empty while any other realm is being deleted.
      const form = {
        grant_type: 'client_credentials',
        client_id: 'idsync',
        client_secret: t.client.clientSecret,
      };
      const { access_token } = await app.server.grant(t.realm, form);
      const own = handsOn(
        { admin: (method, path, body) => app.server.admin(method, path, body, access_token) },
        t.realm,
      );
      expect(await own.rolesOf('early')).toEqual([]);

      await t.slice({ allowedRoles: ['viewer', 'lead'] }, 'listed');
      await t.action('plain', { roles: 'helpdesk' });
      await t.action('member', { groups: '/desk' });
      await t.action('lead', { roles: 'lead' }, 'listed');
      await t.action('viewer', { roles: 'viewer' }, 'listed');
      await t.entry('direct', { roles: ['helpdesk'] });
      for (const name of ['plain', 'member', 'lead'])
        await t.reaches('action', name, 'failed', 'role "helpdesk"', 'fine-grained');
      await t.reaches('action', 'viewer', 'complete');
      await t.reaches('user', 'direct', 'complete');
      expect(await own.usernames()).toEqual(['direct', 'early', 'viewer']);
    },
  );

  test.concurrent('so it is with the first version of those permissions', async () => {
    const management = { clientId: 'realm-management', authorizationServicesEnabled: true };
    const t = await app.tenant({
      clients: [management],
      roles: { client: { 'realm-management': named(...LEAST_ROLES) } },
    });
    await t.action('ann', { roles: 'viewer' });
    await t.reaches('action', 'ann', 'failed', 'fine-grained');
  });

  test.concurrent(
    'a path that two groups have fails, naming both, and one that one has is found',
    async () => {
      const t = await app.tenant({
        groups: [
          ...named('x/y', 'p/q'),
          { name: 'x', subGroups: named('y', 'z') },
          { name: 'a', subGroups: [{ name: 'b/c', subGroups: named('d') }] },
        ],
      });
      await t.entry('ann', { groups: ['/x/y'] });
      await t.reaches('user', 'ann', 'failed', 'group "x/y" at the top', 'group "y" below "/x"');
      await t.entry('bea', { groups: ['/p/q', '/x/z', '/a/b/c/d'] });
      await t.reaches('user', 'bea', 'complete');
      expect(await t.groupsOf('bea')).toEqual(['/a/b/c/d', '/p/q', '/x/z']);
      expect(await t.usernames()).toEqual(['bea']);

      await t.admin('POST', `/groups/${await t.admin('POST', '/groups', { name: 'p' })}/children`, {
        name: 'q',
      });
      await t.audit();
      await t.reaches('user', 'bea', 'failed', 'group "p/q" at the top');
      await eventually(async () => expect(await t.groupsOf('bea')).toHaveLength(3));
    },
  );
});

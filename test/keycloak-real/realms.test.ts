// What the stand-in does not model.
import { expect, test } from 'vitest';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { onRealServer } from './real-server.ts';

const DIRECTORY = 'org.keycloak.storage.UserStorageProvider';

onRealServer(() => {
  const app = useKeycloakApp();

  test.concurrent(
    'prune: all keeps federated users and service accounts, but not identity-provider links',
    async () => {
      const federationLink = crypto.randomUUID();
      const brokered = [{ identityProvider: 'partner', userId: '7', userName: 'brokered' }];
      const t = await app.tenant(
        {
          // Switched off, so that Keycloak never dials it.
          components: {
            [DIRECTORY]: [
              {
                id: federationLink,
                name: 'ldap',
                providerId: 'ldap',
                config: { enabled: ['false'], editMode: ['READ_ONLY'] },
              },
            ],
          },
          identityProviders: [{ alias: 'partner', providerId: 'oidc', enabled: false }],
          clients: [{ clientId: 'billing', serviceAccountsEnabled: true }],
          users: [
            { ...person('from-ldap'), federationLink },
            { ...person('brokered'), federatedIdentities: brokered },
            person('stranger'),
          ],
        },
        { rules: { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' } },
      );
      await t.reaches('keycloak', 'sso', 'complete');
      expect(await t.usernames()).toEqual(['from-ldap']);
      expect(await t.user('service-account-billing')).toMatchObject({ enabled: true });
    },
  );

  test.concurrent(
    'a password meets patterns, and rules about the name and the email, at the first try',
    async () => {
      const t = await app.tenant();
      const policies = [
        'notContainsUsername(undefined) and notEmail(undefined) and forceExpiredPasswordChange(90) and passwordAge(30)',
        'regexPattern(^(?=.*[0-9])(?=.*[!@#%])(?=.*[A-Z]).{12,20}$) and length(12)',
        'regexPattern([a-zA-Z0-9]+) and hashAlgorithm(pbkdf2-sha256) and hashIterations(1000)',
        'regexPattern(.*\\p{Upper}.*) and maxLength(64)',
      ];
      for (const [n, passwordPolicy] of policies.entries()) {
        await t.admin('PUT', '', { passwordPolicy });
        await t.action(`user${n}`);
        await t.signIn('action', `user${n}`);
      }
      expect(t.gate.writes().filter((call) => call.startsWith('POST'))).toHaveLength(policies.length);
    },
  );

  test.concurrent('an update keeps the attributes that idsync cannot see or cannot write', async () => {
    const t = await app.tenant();
    const setPolicy = (unmanagedAttributePolicy) =>
      t.editProfile((profile) => ({ ...profile, unmanagedAttributePolicy }));
    await setPolicy('ENABLED');
    await t.action('alice');
    await t.reaches('action', 'alice', 'complete');
    await t.edit('alice', { attributes: { legacy: ['kept'] } });

    for (const [n, policy] of ['ADMIN_VIEW', undefined].entries()) {
      await setPolicy(policy);
      await t.action('alice', { email: `new${n}@example.com` });
      await t.reaches('action', 'alice', 'complete');
    }
    await setPolicy('ENABLED');
    expect(await t.user('alice')).toMatchObject({
      email: 'new1@example.com',
      attributes: { legacy: ['kept'] },
    });
  });

  test.concurrent('a field that the realm accepts and drops is reported, and not sent for ever', async () => {
    const t = await app.tenant();
    const original = await t.admin('GET', '/users/profile');
    const attributes = original.attributes.filter(({ name }) => name !== 'lastName');
    await t.admin('PUT', '/users/profile', { ...original, attributes });
    await t.action('alice');
    await t.reaches('action', 'alice', 'failed', 'does not keep lastName');
    t.gate.calls.length = 0;
    // A changed spec brings an audit like the periodic one. Only `sync` asks for another try.
    for (const maxPrune of [1, 2]) {
      await t.keycloak({ maxPrune });
      await t.reaches('keycloak', 'sso', 'failed', 'does not keep lastName');
    }
    expect(t.gate.calls).toContainEqual(expect.stringContaining((await t.user('alice')).id));
    expect(t.gate.writes()).toEqual([]);

    await t.admin('PUT', '/users/profile', original);
    await t.audit();
    expect(await t.signIn('action', 'alice')).toMatchObject({ family_name: 'Body' });
  });

  test.concurrent('a value that a validator refuses fails with the attribute named', async () => {
    const t = await app.tenant();
    const desk = { name: 'desk', permissions: { edit: ['admin'] }, validations: { integer: {} } };
    await t.editProfile((profile) => ({ ...profile, attributes: [...profile.attributes, desk] }));
    await t.entry('alice', { attributes: { desk: 'seven' } });
    await t.reaches('user', 'alice', 'failed', 'desk');
    expect(await t.usernames()).toEqual([]);
  });

  test.concurrent('a realm’s default required actions are left for the user to deal with', async () => {
    const t = await app.tenant();
    const path = '/authentication/required-actions/CONFIGURE_TOTP';
    await t.admin('PUT', path, { ...(await t.admin('GET', path)), defaultAction: true });
    await t.entry('alice', { requiredActions: ['VERIFY_EMAIL'] });
    await t.reaches('user', 'alice', 'complete');
    expect((await t.user('alice')).requiredActions.sort()).toEqual(['CONFIGURE_TOTP', 'VERIFY_EMAIL']);
  });

  test.concurrent(
    'a lock-out for failed sign-ins outlasts an audit and an update, even with enabled: true',
    async () => {
      const lockOut = { bruteForceProtected: true, failureFactor: 1, waitIncrementSeconds: 900 };
      const t = await app.tenant(lockOut);
      await t.entry('alice', { enabled: true });
      const { password } = await t.secretOf('user', 'alice');
      const lock = `/attack-detection/brute-force/users/${(await t.user('alice')).id}`;
      await expect(t.login('alice', 'a guess')).rejects.toThrow('Invalid user credentials');
      await eventually(async () => expect(await t.admin('GET', lock)).toMatchObject({ disabled: true }));

      await t.audit();
      await t.entry('alice', { enabled: true, lastName: 'Changed' });
      await t.reaches('user', 'alice', 'complete');
      expect(await t.admin('GET', lock)).toMatchObject({ disabled: true });
      await t.admin('DELETE', lock);
      expect(await t.login('alice', password)).toMatchObject({ family_name: 'Changed' });
    },
  );

  test.concurrent('a realm that is deleted and made again gets its users back', async () => {
    const t = await app.tenant({}, { bare: true });
    const { adminUser: username, adminPassword: password } = app.keycloak;
    await t.connect({ realm: 'master', clientId: undefined, clientSecret: undefined, username, password });
    await Promise.all([t.keycloak(), t.slice(), t.action('alice')]);
    const secret = await t.secretOf('action', 'alice');
    await t.admin('DELETE', '');
    await t.audit();
    await t.reaches('action', 'alice', 'failed', 'does not exist');

    const clients = [{ clientId: 'shop-app', publicClient: true, directAccessGrantsEnabled: true }];
    await app.server.admin('POST', '', { realm: t.realm, enabled: true, clients });
    await t.reaches('action', 'alice', 'complete');
    await t.login('alice', secret.password);
    await t.reaches('keycloak', 'sso', 'complete');
  });
});

// The rules for people's accounts, where they rest on what the stand-in does not model.
import { describe, expect, test } from 'vitest';
import {
  declare,
  expectSignsIn,
  KINDS,
  lockedOut,
  made,
  openSessions,
  says,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { LEAST_ROLES, OTP, person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { onRealServer } from './real-server.ts';

const FOR_GOOD = { bruteForceProtected: true, permanentLockout: true, failureFactor: 1 };
const FOR_A_WHILE = { bruteForceProtected: true, failureFactor: 1, waitIncrementSeconds: 900 };

const isLocked = async (t, { id }) =>
  (await t.admin('GET', `/attack-detection/brute-force/users/${id}`)).disabled;

async function mistypePassword(t, account) {
  await expect(t.login(account.username, 'a slip')).rejects.toThrow('Invalid user credentials');
  await eventually(async () => expect(await isLocked(t, account)).toBe(true));
}

onRealServer(() => {
  const app = useKeycloakApp();

  describe.concurrent('a user whom Keycloak has locked after failed sign-ins', () => {
    test.for(KINDS)('for good stays locked with enabled: true, and the status says so: %s', async (kind) => {
      const t = await app.tenant(FOR_GOOD);
      const ann = await made(t, kind, 'ann', { enabled: true });
      await mistypePassword(t, ann);
      await lockedOut(t, ann);
      const { changes } = await cliFor(app, t).json('plan keycloak sso');
      await t.audit();
      expect(await t.user('ann')).toMatchObject({ enabled: false });
      expect(changes).toEqual([]);
      await t.reaches(kind, 'ann', 'failed', /locked/);

      await declare(t, kind, 'ann', { enabled: true, lastName: 'Changed' });
      await t.reaches(kind, 'ann', 'failed', /locked/);
      expect(await t.user('ann')).toMatchObject({ enabled: false });

      await t.edit('ann', { enabled: true });
      await t.audit();
      await t.reaches(kind, 'ann', 'complete');
      await expectSignsIn(t, ann);
    });

    test('for a while keeps their sessions, until an administrator disables them', async () => {
      const t = await app.tenant(FOR_A_WHILE);
      const ann = await made(t, 'user', 'ann');
      const working = await openSessions(app, ann);
      await mistypePassword(t, ann);
      await t.audit();
      await t.admin('DELETE', `/attack-detection/brute-force/users/${ann.id}`);
      expect(await working()).toEqual(['refresh', 'offline']);

      await t.edit('ann', { enabled: false });
      await t.audit();
      await t.edit('ann', { enabled: true });
      expect(await working()).toEqual([]);
    });

    test('for good is not unlocked by being retired and brought back', async () => {
      const t = await app.tenant(FOR_GOOD);
      const ann = await made(t, 'user', 'ann', { enabled: true });
      await mistypePassword(t, ann);
      await t.remove('user', 'ann');
      await t.entry('ann', { enabled: true });
      await t.reaches('user', 'ann', 'failed', /locked/);
      await lockedOut(t, ann);
    });

    test('for a while can still be locked out', async () => {
      const t = await app.tenant(FOR_A_WHILE);
      const ann = await made(t, 'user', 'ann');
      await mistypePassword(t, ann);
      await made(t, 'user', 'ann', { enabled: false });
      await t.admin('DELETE', `/attack-detection/brute-force/users/${ann.id}`);
      await lockedOut(t, ann);
    });
  });

  describe.concurrent('a realm that is exported and imported again', () => {
    /** An export through the API holds neither users nor secrets, so they are put in as a file would have them. */
    async function importAgain(t, { username, password }, id?) {
      const exported = await t.admin('POST', '/partial-export?exportClients=true&exportGroupsAndRoles=true');
      const clients = exported.clients.map((client) =>
        client.clientId === 'idsync' ? { ...client, secret: t.client.clientSecret } : client,
      );
      const users = [
        {
          username: 'service-account-idsync',
          enabled: true,
          serviceAccountClientId: 'idsync',
          clientRoles: { 'realm-management': LEAST_ROLES },
        },
        { ...person(username), id, enabled: true, credentials: [{ type: 'password', value: password }] },
      ];
      await t.admin('DELETE', '');
      await app.server.admin('POST', '', { ...exported, clients, users });
    }

    test.for(KINDS)('with new ids holds up a deletion while the user can sign in: %s', async (kind) => {
      const t = await app.tenant({}, { rules: { deleteAfter: '0s' } });
      const ann = await made(t, kind, 'ann');
      await t.audit();
      await importAgain(t, ann);
      expect((await t.login('ann', ann.password)).sub).not.toBe(ann.id);

      await t.askToDelete(kind, 'ann');
      await says(t, kind, 'ann', 'can still sign in');
      await t.edit('ann', { enabled: false });
      await t.gone(kind, 'ann');
      expect(await t.secret(ann.secretName)).toBeUndefined();
    });

    test('with the same ids loses the user when the action is deleted', async () => {
      const t = await app.tenant({}, { rules: { deleteAfter: '0s' } });
      const ann = await made(t, 'action', 'ann');
      await t.audit();
      await importAgain(t, ann, ann.id);
      await t.remove('action', 'ann');
      expect(await t.usernames()).toEqual([]);
    });
  });

  test.concurrent('a retired account comes back with its second factor and its links', async () => {
    const t = await app.tenant({
      identityProviders: [{ alias: 'partner', providerId: 'oidc', enabled: false }],
    });
    const ann = await made(t, 'action', 'ann');
    await t.edit('ann', { credentials: [OTP] });
    await t.asUser('ann', 'POST', '/federated-identity/partner', { userId: '7', userName: 'ann' });
    const belongings = () =>
      Promise.all(['/credentials', '/federated-identity'].map((path) => t.asUser('ann', 'GET', path)));
    const before = await belongings();
    expect(before).toMatchObject([
      [{ type: 'password' }, { type: 'otp' }],
      [{ identityProvider: 'partner' }],
    ]);

    await t.remove('action', 'ann');
    await lockedOut(t, ann);
    expect(await made(t, 'action', 'ann')).toEqual(ann);
    expect(await belongings()).toEqual(before);
    expect(await t.user('ann')).toMatchObject({ enabled: true, email: 'ann@example.com' });
  });
});

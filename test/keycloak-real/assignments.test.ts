// Assignments for people whom a directory has, and no document declares.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { grantsOf } from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import {
  assign,
  endSoon,
  granted,
  heldUp,
  profile,
  settlesAs,
  stillHolds,
} from '../support/keycloak-assignments.ts';
import { tenantWithDirectory } from '../support/keycloak-directory.ts';
import { OWN_PASSWORD } from '../support/slapd.ts';
import { onRealServer } from './real-server.ts';

/** Without import, only a mapper that writes to the directory can give a role or a group. */
const DIRECTORIES = [
  { editMode: 'READ_ONLY', importEnabled: true },
  { editMode: 'WRITABLE', importEnabled: true, groups: 'LDAP_ONLY', roles: 'LDAP_ONLY' },
  { editMode: 'WRITABLE', importEnabled: false, groups: 'LDAP_ONLY', roles: 'LDAP_ONLY' },
];
const GIVEN = ['clerk', '/staff'];
const COVER = { username: 'sam', profile: 'ops' };

onRealServer(() => {
  const app = useKeycloakApp();

  /** Sam is in the directory, and Keycloak has not seen him yet. */
  async function company(context, config) {
    const t = await tenantWithDirectory(app, context, { people: ['sam'], ...config });
    await profile(t, 'ops', { signOut: true, roles: ['clerk'], groups: ['/staff'] });
    return t;
  }

  /** The function given says whether the session is still there. */
  async function openSession(t) {
    const grant = (form) => app.server.grant(t.realm, { client_id: 'shop-app', ...form });
    const { refresh_token } = await grant({
      grant_type: 'password',
      username: 'sam',
      password: OWN_PASSWORD,
    });
    return () =>
      grant({ grant_type: 'refresh_token', refresh_token }).then(Boolean, (error) => {
        expect(error.body).toMatchObject({ error: 'invalid_grant' });
        return false;
      });
  }

  describe.concurrent.for(DIRECTORIES)(
    'a person of a directory: $editMode, import $importEnabled',
    (config) => {
      test('gets roles and groups, and at the end loses them and the session', async (context) => {
        const t = await company(context, config);
        await granted(t, 'cover', COVER);
        expect((await t.login('sam', OWN_PASSWORD)).realm_access.roles).toContain('clerk');
        expect(await t.slapd.memberships('sam')).toEqual(config.roles ? ['clerk', 'staff'] : []);
        await t.mapRole('DELETE', 'sam', 'clerk');
        await stillHolds(t, 'sam', GIVEN);

        const isOpen = await openSession(t);
        expect(await isOpen()).toBe(true);
        await endSoon(t, 'cover', 2);
        await settlesAs(t, 'cover', 'ended');
        expect([await grantsOf(t, 'sam'), await t.slapd.memberships('sam')]).toEqual([[], []]);
        expect([await isOpen(), await t.signsIn('sam')]).toEqual([false, true]);
      });

      test('is not taken for a leaver while it is down, and loses what ended meanwhile', async (context) => {
        const t = await company(context, config);
        await granted(t, 'cover', COVER);
        await granted(t, 'stays', { username: 'sam', slice: 'shop', groups: ['/staff'] });
        const end = await endSoon(t, 'cover', 4);
        await t.slapd.down();
        await t.forgetCached();
        await sleep(end + 3000 - Date.now());
        await t.slapd.up();
        await settlesAs(t, 'cover', 'ended');
        await stillHolds(t, 'sam', ['/staff']);
        await settlesAs(t, 'stays', 'active');
      });

      test('leaves nothing to the next person of that name', async (context) => {
        const t = await company(context, config);
        await granted(t, 'cover', COVER);
        await t.slapd.remove('sam');
        await t.slapd.addPeople('sam');
        await t.forgetCached();
        await t.audit();
        await settlesAs(t, 'cover', 'ended');
        await t.forgetCached();
        await stillHolds(t, 'sam', []);
      });
    },
  );

  describe.concurrent('a person whom Keycloak has imported again, with a new id,', () => {
    async function importedAgain(context, config) {
      const t = await company(context, config);
      await granted(t, 'cover', COVER);
      const { id } = await t.user('sam');
      await t.directory.forgetImported();
      expect((await t.user('sam')).id).not.toBe(id);
      return t;
    }

    test('gets back what went with the old copy', async (context) => {
      await stillHolds(await importedAgain(context, DIRECTORIES[0]), 'sam', GIVEN);
    });

    test('loses at the end what the directory has kept, and the session', async (context) => {
      const t = await importedAgain(context, DIRECTORIES[1]);
      const isOpen = await openSession(t);
      expect(await grantsOf(t, 'sam')).toEqual(GIVEN);
      await t.remove('assignment', 'cover');
      expect([await grantsOf(t, 'sam'), await isOpen()]).toEqual([[], false]);
    });
  });

  test('where nothing can be given to a directory’s person, the assignment says so', async (context) => {
    const t = await company(context, { editMode: 'READ_ONLY', importEnabled: false });
    await assign(t, 'cover', COVER);
    await heldUp(t, 'cover', 'cannot be given role "clerk", group "/staff"');
    await t.remove('assignment', 'cover');
  });
});

// The life of a user in each kind of directory, with the directory down at the start of every step.
import { describe, expect, test } from 'vitest';
import { openSessions, retiredIn, says } from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { tenantWithDirectory } from '../support/keycloak-directory.ts';
import { OWN_PASSWORD } from '../support/slapd.ts';
import { onRealServer } from './real-server.ts';

// Keycloak refuses UNSYNCED without import.
const KINDS = [
  { editMode: 'READ_ONLY', importEnabled: true, mappers: 'READ_ONLY' },
  { editMode: 'READ_ONLY', importEnabled: false, mappers: 'READ_ONLY' },
  { editMode: 'WRITABLE', importEnabled: true },
  { editMode: 'WRITABLE', importEnabled: true, mappers: 'LDAP_ONLY' },
  { editMode: 'WRITABLE', importEnabled: false, mappers: 'LDAP_ONLY' },
  { editMode: 'UNSYNCED', importEnabled: true, mappers: 'IMPORT' },
];

/** Gives the means to take ann through her life. With `outages`, each step begins while the directory is down. */
async function lifeIn(app, context, { mappers, ...kind }, outages, people) {
  const t = await tenantWithDirectory(app, context, {
    ...kind,
    groups: mappers,
    roles: mappers,
    people,
    rules: { deleteAfter: '0s' },
  });
  const isAffected = people.length > 0 || kind.editMode === 'WRITABLE';
  let spec = {};
  let turn = 0;

  async function during(begin, kindThatWaits, { waits = isAffected } = {}) {
    if (!outages) return begin();
    // Keycloak shows a cached user as it was, and any other as disabled.
    if (turn++ % 2) await t.forgetCached();
    await t.slapd.down();
    await begin();
    const name = kindThatWaits === 'user' ? 'ann' : 'sso';
    if (waits) await says(t, kindThatWaits, name, /directory "corp" of realm "[\w-]+" does not answer/);
    await t.slapd.up();
  }
  return {
    t,
    /** Changes the entry, and expects this phase once the directory is up. */
    declare: async (change, phase = 'complete', ...parts) => {
      const isNew = Object.keys(spec).length === 0;
      spec = { ...spec, ...change };
      await during(() => t.entry('ann', spec), 'user', { waits: isAffected || isNew });
      return t.reaches('user', 'ann', phase, ...parts);
    },
    audit: async () => {
      await during(() => t.keycloak({ maxPrune: 20 + turn, deleteAfter: '0s' }), 'keycloak');
      await t.audit();
      await t.reaches('keycloak', 'sso', 'complete');
    },
    askToDelete: () => during(() => t.askToDelete('user', 'ann'), 'user'),
    password: async () => (await t.secretOf('user', 'ann')).password,
  };
}

onRealServer(() => {
  const app = useKeycloakApp();

  describe.for([false, true])('with outages: %s', { timeout: 240_000 }, (outages) => {
    test.concurrent.for(KINDS)(
      'made: $editMode, import $importEnabled, mappers $mappers',
      async (kind, context) => {
        const { t, declare, audit, askToDelete, password } = await lifeIn(app, context, kind, outages, []);
        const isInDirectory = kind.editMode === 'WRITABLE';
        await declare({ roles: ['clerk'], groups: ['/staff'] });
        const first = await password();
        expect((await t.login('ann', first)).realm_access.roles).toContain('clerk');
        expect(await t.slapd.people()).toEqual(isInDirectory ? ['ann'] : []);
        expect(await t.slapd.memberships('ann')).toEqual(
          kind.mappers === 'LDAP_ONLY' ? ['clerk', t.defaultRole, 'staff'] : [],
        );

        await declare({ lastName: 'Changed', groups: [] });
        expect(await t.login('ann', first)).toMatchObject({ family_name: 'Changed' });
        expect(await t.groupsOf('ann')).toEqual([]);

        const sessions =
          isInDirectory && !kind.importEnabled
            ? undefined
            : await openSessions(app, await t.secretOf('user', 'ann'));
        if (sessions) await declare({ enabled: false });
        else
          await declare({ enabled: false }, 'failed', 'cannot be disabled', 'no password that anybody knows');
        expect(await t.signsIn('ann', first)).toBe(false);
        await declare({ enabled: true });
        expect(await t.signsIn('ann', await password())).toBe(true);
        expect((await sessions?.()) ?? []).toEqual([]);

        const before = await password();
        await declare({ passwordRevision: 2 });
        const rotated = await password();
        expect([await t.signsIn('ann', before), await t.signsIn('ann', rotated)]).toEqual([false, true]);

        await t.mapRole('DELETE', 'ann', 'clerk');
        await t.mapGroup('PUT', 'ann', '/staff');
        await audit();
        expect([await t.rolesOf('ann'), await t.groupsOf('ann')]).toEqual([['clerk'], []]);
        t.gate.calls.length = 0;
        await audit();
        expect(t.gate.writes()).toEqual([]);

        await askToDelete();
        await t.gone('user', 'ann');
        expect([await t.slapd.people(), await t.usernames(), await t.records()]).toEqual([[], [], []]);
      },
    );

    test.concurrent.for(KINDS)(
      'adopted: $editMode, import $importEnabled, mappers $mappers',
      async (kind, context) => {
        const { t, declare, audit, askToDelete, password } = await lifeIn(app, context, kind, outages, [
          'ann',
        ]);
        const isReadOnly = kind.editMode === 'READ_ONLY';
        const holdsGrants = kind.importEnabled || kind.mappers === 'LDAP_ONLY';
        await declare({ adopt: true }, 'complete', `directory "corp" (${kind.editMode}`);

        /** A change that the directory cannot take fails by name, and nothing is sent. */
        async function refused(change, undo, message) {
          t.gate.calls.length = 0;
          await declare(change, 'failed', 'in directory "corp"', message);
          expect(t.gate.writes()).toEqual([]);
          await declare(undo);
        }
        const grants = { roles: ['clerk'], groups: ['/staff'] };
        if (holdsGrants) await declare(grants);
        else
          await refused(grants, { roles: [], groups: [] }, 'cannot add role "clerk", or add group "/staff"');
        if (isReadOnly) await refused({ lastName: 'Changed' }, { lastName: 'Body' }, 'cannot set lastName');
        else await declare({ lastName: 'Changed' });
        expect(await t.slapd.valuesOf('ann', 'sn')).toEqual([
          kind.editMode === 'WRITABLE' ? 'Changed' : 'Body',
        ]);
        if (kind.importEnabled) await declare({ emailVerified: true });
        else await refused({ emailVerified: true }, { emailVerified: undefined }, 'cannot set emailVerified');

        if (kind.importEnabled) await declare({ enabled: false });
        else await declare({ enabled: false }, 'failed', 'cannot be disabled', 'can still sign in');
        expect(await t.signsIn('ann')).toBe(!kind.importEnabled);
        await declare({ enabled: true });
        expect(await t.signsIn('ann')).toBe(true);

        if (isReadOnly) await refused({ passwordRevision: 2 }, { passwordRevision: undefined }, 'password');
        else await declare({ passwordRevision: 2 });
        const latest = isReadOnly ? OWN_PASSWORD : await password();
        expect([await t.signsIn('ann'), await t.signsIn('ann', latest)]).toEqual([isReadOnly, true]);

        if (holdsGrants) await t.mapRole('DELETE', 'ann', 'clerk');
        await audit();
        expect(await t.rolesOf('ann')).toEqual(holdsGrants ? ['clerk'] : []);

        await askToDelete();
        if (isReadOnly && !kind.importEnabled) {
          await says(t, 'user', 'ann', /can still sign in; remove them from the directory/);
          await t.slapd.remove('ann');
        } else {
          await t.gone('user', 'ann');
          expect(await t.slapd.people()).toEqual(['ann']);
        }
        await t.gone('user', 'ann');
        await t.forgetCached();
        expect(await t.signsIn('ann', latest)).toBe(false);
        expect((await retiredIn(app, t)).filter(({ keptUntil }) => keptUntil)).toEqual([]);
      },
    );
  });
});

// Nothing is destroyed at once, where an administrator does what the stand-in cannot.
import { describe, expect, test } from 'vitest';
import {
  addStranger,
  expectSignsIn,
  declare,
  grantsOf,
  KINDS,
  made,
  reachesFor,
  retiredIn,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { tenantWithDirectory } from '../support/keycloak-directory.ts';
import { named } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { hasFederatedSignIn, workloadTenant } from '../support/keycloak-workloads.ts';
import { onRealServer } from './real-server.ts';

async function renameGroup(t, path, name) {
  const group = await t.admin('GET', `/group-by-path${path}`);
  await t.admin('PUT', `/groups/${group.id}`, { ...group, name });
}

async function renameRole(t, role, name, client?) {
  const path = `${client ? `/clients/${await t.clientId(client)}` : ''}/roles/${role}`;
  await t.admin('PUT', path, { ...(await t.admin('GET', path)), name });
}

const RENAMES = [
  {
    what: 'group above theirs',
    rename: (t) => renameGroup(t, '/eng', 'engineering'),
    reason: 'UnknownGroup',
    name: '/engineering/web',
    grants: ['editor', 'shop-app:buy', '/engineering/web'],
  },
  {
    what: 'role',
    rename: (t) => renameRole(t, 'editor', 'author'),
    reason: 'UnknownRole',
    name: 'author',
    grants: ['author', 'shop-app:buy', '/eng/web'],
  },
  {
    what: 'client role',
    rename: (t) => renameRole(t, 'buy', 'purchase', 'shop-app'),
    reason: 'UnknownRole',
    name: 'purchase',
    grants: ['editor', 'shop-app:purchase', '/eng/web'],
  },
];

onRealServer(() => {
  const app = useKeycloakApp();

  describe.concurrent('a rename by an administrator', () => {
    test.for(RENAMES)('of a $what fails with the new name, and takes nothing away', async (row) => {
      const t = await app.tenant(
        {
          roles: { client: { 'shop-app': named('buy') } },
          groups: [{ name: 'eng', subGroups: named('web') }],
        },
        { slice: { allowedGroups: ['/eng/web'] } },
      );
      const given = { roles: ['editor'], clientRoles: { 'shop-app': ['buy'] }, groups: ['/eng/web'] };
      // Each user is named after the kind of their document.
      await Promise.all(KINDS.map((kind) => made(t, kind, kind, given)));
      await row.rename(t);
      await t.audit();
      for (const kind of KINDS) {
        expect(await grantsOf(t, kind)).toEqual(row.grants);
        await reachesFor(t, kind, kind, 'failed', row.reason, row.name);
        await made(t, kind, kind, { roles: [], clientRoles: {}, groups: [] });
        expect(await grantsOf(t, kind)).toEqual([]);
      }
    });

    test.skipIf(!hasFederatedSignIn)('of a role does the same for a workload', async () => {
      const t = await workloadTenant(app);
      await t.ready('orders');
      await renameRole(t, 'viewer', 'reader');
      await t.audit();
      expect(await t.rolesOf('service-account-orders')).toEqual(['reader']);
      await reachesFor(t, 'workload', 'orders', 'failed', 'UnknownRole', 'reader');
    });
  });

  test.concurrent('a name in keep still protects its account once emails are the usernames', async () => {
    const t = await app.tenant();
    const rescue = await addStranger(t, 'rescue');
    await t.keycloak({ prune: 'all', pruneAfter: '0s', deleteAfter: '0s', keep: ['rescue'] });
    await t.audit();
    await t.admin('PUT', '', { registrationEmailAsUsername: true });
    await t.addUser('stranger');
    await t.audit();
    await eventually(async () => expect(await t.usernames()).toEqual(['rescue@example.com']));
    await expectSignsIn(t, { ...rescue, username: 'rescue@example.com' });
  });

  test.concurrent.for(KINDS)(
    'a directory’s user whom idsync may not delete gets no date: %s',
    async (kind, context) => {
      const t = await tenantWithDirectory(app, context, { editMode: 'WRITABLE', people: ['ann'] });
      await declare(t, kind, 'ann', { adopt: true, deletionPolicy: 'delete' });
      await t.reaches(kind, 'ann', 'complete');
      await t.remove(kind, 'ann');
      const listed = (await retiredIn(app, t)).map(({ username, keptUntil }) => [username, keptUntil]);
      expect([listed, await t.signsIn('ann')]).toEqual([[['ann', undefined]], false]);

      await declare(t, kind, 'ann', { adopt: true });
      await t.reaches(kind, 'ann', 'complete');
      expect(await t.signsIn('ann')).toBe(true);
    },
  );
});

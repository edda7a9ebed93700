// The main job from end to end, on each way of being woken.
import { describe, expect, test } from 'vitest';
import { findAll } from '../../src/runtime/store.ts';
import { control } from '../support/cloud.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { eventually } from '../support/keycloak-tenant.ts';

const PASSES = ['SharedServiceAction', 'Keycloak'];
const AT_ONCE = { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' };
const NO_FEEDS = Object.fromEntries(PASSES.map((pass) => [`AzureWebJobs.${pass}Feed.Disabled`, 'true']));

describe.for([
  ['with every trigger', {}],
  ['on the timers alone', { ...NO_FEEDS, CATCH_UP_DELAY: '1s' }],
])('%s', ([, settings]: any) => {
  // The audits here are the periodic ones: nothing asks for them.
  const app = useKeycloakApp({ settings: { ...settings, REQUEUE_AFTER: '2s' } });

  test.concurrent(
    'alice signs in with both roles, and goes with her secret when her action is deleted',
    async () => {
      const t = await app.tenant({}, { rules: AT_ONCE });
      await t.action('alice', { roles: ['viewer', 'editor'] });
      const { realm_access } = await t.signIn('action', 'alice');
      expect(realm_access.roles).toEqual(expect.arrayContaining(['viewer', 'editor']));
      await t.reaches('keycloak', 'sso', 'complete');

      const { secretName } = (await t.read('action', 'alice')).status;
      expect(secretName).toMatch(new RegExp(`^kc-${t.realm}-alice-[0-9a-f]{24}$`));
      await t.remove('action', 'alice');
      expect([await t.usernames(), await t.secret(secretName)]).toEqual([[], undefined]);
    },
  );

  test.concurrent('a user added by hand stays under prune: owned, and goes under prune: all', async () => {
    const t = await app.tenant();
    await t.action('alice', { roles: 'viewer' });
    await t.reaches('action', 'alice', 'complete');
    await t.addUser('mallory');
    await t.mapRole('DELETE', 'alice', 'viewer');
    await eventually(async () => expect(await t.rolesOf('alice')).toEqual(['viewer']));
    expect(await t.usernames()).toEqual(['alice', 'mallory']);

    await t.keycloak(AT_ONCE);
    await eventually(async () => expect(await t.usernames()).toEqual(['alice']));
    await t.addUser('trudy');
    await eventually(async () => expect(await t.usernames()).toEqual(['alice']));
  });
});

describe('one trigger at a time', () => {
  const app = useKeycloakApp({ manual: true, settings: { CATCH_UP_DELAY: '0s' } });

  async function round() {
    const triggers = app.host.functions.map(({ name }) => name).filter((name) => /(Feed|Timer)$/.test(name));
    expect(triggers).toHaveLength(12);
    for (const name of triggers) await app.host.invoke(name);
  }

  test('an action marks its Keycloak modified and waits, and modified always wakes the Keycloak pass', async () => {
    const t = await app.tenant();
    const phases = async () => [
      (await t.read('keycloak', 'sso')).status.phase,
      (await t.read('action', 'alice')).status.phase,
    ];
    const poll = async (pass) => {
      while ((await app.host.invoke(`${pass}Feed`)) > 0);
    };
    await poll('Keycloak');
    await t.action('alice');
    await poll('SharedServiceAction');
    expect(await phases()).toEqual(['modified', 'in-progress']);
    await poll('Keycloak');
    await poll('SharedServiceAction');
    expect(await phases()).toEqual(['complete', 'complete']);

    const keycloak = await t.read('keycloak', 'sso');
    await app.services.replace({ ...keycloak, status: { ...keycloak.status, phase: 'modified' } });
    await poll('Keycloak');
    expect(await phases()).toEqual(['complete', 'complete']);
  });

  test('once settled, more rounds write no resource, and call neither Azure nor Keycloak', async () => {
    const t = await app.tenant({}, { rules: AT_ONCE });
    await t.action('alice', { roles: 'viewer,editor' });
    await t.action('blocked', {}, 'missing');
    await t.action('bad', { ActionType: 'group' });
    await t.entry('bob');
    await t.write('user', 'malformed', { keycloak: 'sso' });
    const documents = () => findAll(app.services, { partition: t.namespace, where: [] });
    await eventually(async () => {
      await round();
      const phases: string[] = (await documents()).flatMap(({ status }: any) => status?.phase ?? []);
      expect(phases.sort().join()).toBe(
        'blocked,blocked,complete,complete,complete,complete,complete,failed',
      );
    });

    const settled = await documents();
    await control(app, 'DELETE', '/requests');
    t.gate.calls.length = 0;
    // A catch-up reaches a write only once its second is over, and only for the kinds that its pass watches.
    const lastWrite = (pass) =>
      Math.max(
        ...settled.filter(({ id }) => pass !== 'Keycloak' || id.startsWith(pass)).map(({ _ts }) => _ts),
      );
    await eventually(async () => {
      await round();
      for (const pass of PASSES) {
        const watermark = await app.state.read('watermarks', `watermark:${pass}`);
        expect(watermark?.through).toBeGreaterThanOrEqual(lastWrite(pass));
      }
    });
    await round();

    const { detail, ...calls } = await control(app, 'GET', '/requests?detail=1');
    expect(calls).toMatchObject({ arm: 0, dataplane: 0, token: 0, keyVault: 0 });
    expect([detail.containers.services?.writes ?? 0, t.gate.calls]).toEqual([0, []]);
    expect(await documents()).toEqual(settled);
  });
});

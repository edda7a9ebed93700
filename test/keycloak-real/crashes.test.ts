import { rmSync } from 'node:fs';
import pMap from 'p-map';
import { expect, onTestFinished, test } from 'vitest';
import { startKeycloak } from '../../scripts/keycloak-server.js';
import { startCloud } from '../../src/local/cloud.ts';
import { startHost } from '../../src/local/host/start.ts';
import { findAll } from '../../src/runtime/store.ts';
import { temporaryDirectory } from '../support/cloud.ts';
import { clientsOf } from '../support/keycloak-app.ts';
import { person } from '../support/keycloak-realm.ts';
import { eventually, newTenant } from '../support/keycloak-tenant.ts';
import { onRealServer } from './real-server.ts';

const NAMES = Array.from({ length: 200 }, (_, n) => `user${100 + n}`);
const BATCH = 10;
const PATIENCE = 300_000;
const TIMING = { LEASE_DURATION: '6s', CALL_TIMEOUT: '4s', MAX_BACKOFF: '2s' };

/** Its own Keycloak, since it restarts it. */
async function startSurroundings() {
  const keycloak = await startKeycloak();
  onTestFinished(keycloak.stop, PATIENCE);
  const dir = temporaryDirectory();
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  const cloud = await startCloud({ dir, keycloakUrl: keycloak.url });
  onTestFinished(cloud.close);
  const app = { ...cloud, ...clientsOf(cloud) };
  const t = await newTenant(app, {}, { bare: true });
  onTestFinished(t.gate.close);
  return { keycloak, app, t };
}

onRealServer(() => {
  test(
    '200 actions complete while two hosts are killed in turn and Keycloak restarts',
    { timeout: 1_200_000 },
    async () => {
      const { keycloak, app, t } = await startSurroundings();
      const logs = [];
      const launch = () =>
        startHost({
          distDir: 'dist',
          port: 0,
          keys: { host: crypto.randomUUID(), functions: {} },
          settings: { ...app.settings, ...TIMING },
          onLog: (line) => logs.push(line),
        });
      const hosts = await Promise.all([launch(), launch()]);
      onTestFinished(async () => {
        for (const host of hosts) await host.kill();
      });
      const realms = [{ name: t.realm, prune: 'all', pruneAfter: '0s', deleteAfter: '0s' }];
      await t.write('keycloak', 'sso', { connectionSecret: t.namespace, realms });
      await t.write('slice', 'shop', {
        serviceType: 'keycloak',
        keycloak: 'sso',
        realm: t.realm,
        allowedRoles: ['viewer', 'editor'],
      });

      const started = Date.now();
      let kills = 0;
      for (let next = 0; next < NAMES.length; next += BATCH) {
        // Each kill comes just after Keycloak has acted on a write, before the host can hear of it.
        const victim = kills % 2;
        let countdown = 1 + ((kills * 7) % (2 * BATCH));
        let killed: Promise<void> | undefined;
        t.gate.lose = (call) => {
          if (/^(POST|PUT) \/admin/.test(call) && --countdown === 0) killed = hosts[victim].kill();
        };
        for (const name of NAMES.slice(next, next + BATCH)) {
          const params = { ActionType: 'user', ...person(name), roles: 'viewer,editor' };
          await t.write('action', name, { serviceType: 'keycloak', slice: 'shop', params });
        }
        if (next === NAMES.length / 2) await keycloak.restart();
        await eventually(() => expect(killed).toBeDefined(), PATIENCE);
        await killed;
        kills++;
        hosts[victim] = await launch();
      }

      const actions = await eventually(async () => {
        const all = await t.all('action');
        expect(
          all.filter(({ status }) => status?.phase !== 'complete').map(({ status }) => status?.message),
        ).toEqual([]);
        expect((await t.read('keycloak', 'sso')).status.phase).toBe('complete');
        return all;
      }, PATIENCE);
      const seconds = Math.round((Date.now() - started) / 1000);
      const rolesInToken = async (name) => (await t.signIn('action', name)).realm_access.roles;
      for (const roles of await pMap(NAMES, rolesInToken, { concurrency: 2 })) {
        expect(roles).toEqual(expect.arrayContaining(['viewer', 'editor']));
      }
      expect(await t.usernames()).toEqual(NAMES);
      expect(await t.records()).toHaveLength(NAMES.length);
      const schedules = await findAll(app.state, {
        partition: t.namespace,
        where: [['pass', '=', 'Keycloak']],
      });
      const leasesLost = schedules.filter(({ leaseLostAt }) => leaseLostAt);
      expect(leasesLost.length, 'no kill struck the host that was at work').toBeGreaterThan(0);
      const visible = JSON.stringify([logs, actions, await t.all('user'), await t.records()]);
      expect([...app.confidential].filter((value: string) => visible.includes(value))).toHaveLength(0);

      const resets = t.gate.writes().filter((call) => call.endsWith('reset-password')).length;
      console.log(
        `${NAMES.length} actions in ${seconds} s: ${kills} kills, at least ${leasesLost.length} leases lost, ${resets} unconfirmed passwords replaced`,
      );
    },
  );
});

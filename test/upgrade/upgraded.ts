import { rmSync } from 'node:fs';
import { afterAll, beforeAll, expect } from 'vitest';
import { startCloud } from '../../src/local/cloud.ts';
import { startHost } from '../../src/local/host/start.ts';
import { control, temporaryDirectory } from '../support/cloud.ts';
import { clientsOf } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { openGate } from '../support/keycloak-gate.ts';
import { handsOn } from '../support/keycloak-realm.ts';
import { documentsIn, eventually } from '../support/keycloak-tenant.ts';
import { DAY, restoreFixture } from './fixture.ts';

export const daysUntil = (time) => Math.round((Date.parse(time) - Date.now()) / DAY);

/** Matches a line that has this very name, and the field. */
export const naming = (name, field = '') => new RegExp(`^(?=.*(?<![\\w-])${name}(?![\\w-])).*${field}`, 'm');

/**
 * The current build, started on a fixture that is `age` milliseconds old. `beforeStart` sees the cloud as the release
 * left it. `app.gate` has the calls that the build makes to Keycloak.
 */
export function useUpgrade(fixture, age, beforeStart) {
  const app: any = { apiKey: 'upgrade' };
  const env: any = { IDSYNC_KEY: app.apiKey };
  const documents = documentsIn(app, 'default');

  beforeAll(async () => {
    app.dir = temporaryDirectory();
    restoreFixture(fixture, app.dir, age);
    app.cloud = await startCloud({ dir: app.dir });
    Object.assign(app, clientsOf(app.cloud));
    const { url, adminUser: username, adminPassword: password } = app.cloud.keycloak;
    app.gate = await openGate(url);
    const scope = { environment: 'dev', namespace: 'default' };
    const connection = { url: app.gate.url, realm: 'master', username, password, ...scope };
    await control(app.cloud, 'PUT', '/secrets/keycloak-sso', connection);
    await beforeStart();

    const settings = { ...app.cloud.settings, REQUEUE_AFTER_ON_ERROR: '200ms', MAX_BACKOFF: '2s' };
    app.host = await startHost({ distDir: 'dist', port: 0, keys: { host: app.apiKey }, settings });
    app.apiUrl = env.IDSYNC_URL = app.host.apiUrl;
  });

  afterAll(async () => {
    await app.host?.close();
    app.gate?.close();
    await app.cloud?.close();
    rmSync(app.dir, { recursive: true, force: true });
  });

  async function call(method, path) {
    const headers = { 'x-functions-key': app.apiKey };
    const response = await fetch(`${app.apiUrl}/api/manage/${path}`, { method, headers });
    const text = await response.text();
    expect(response.ok, `${method} ${path}: ${text}`).toBe(true);
    return JSON.parse(text);
  }

  async function list(path, from = '') {
    const { items, continuation } = await call('GET', path + from);
    if (!continuation) return items;
    return [...items, ...(await list(path, `?continuation=${encodeURIComponent(continuation)}`))];
  }

  return {
    app,
    documents,
    call,
    list,
    cli: cliFor(app, { namespace: 'default' }, env),
    realm: (name = 'shop') => handsOn(app.server, name),
    /** What `get retired` lists under this username, if anything. */
    retired: async (name) => (await list('retired/default')).find(({ username }) => username === name),

    /** Runs every key of these kinds, and all that they wake. */
    sync: async (...plurals) => {
      for (const plural of plurals) {
        const { since } = await call('POST', `sync/${plural}`);
        await eventually(async () =>
          expect((await call('GET', `sync/${plural}?since=${since}`)).done).toBe(true),
        );
      }
    },

    /** Applies a document again with these fields changed. An action's are its params. */
    edit: async (kind, name, fields) => {
      const { spec } = await documents.read(kind, name);
      const change = kind === 'action' ? { params: { ...spec.params, ...fields } } : fields;
      return documents.apply(kind, name, { ...spec, ...change });
    },

    /** All that `doctor` finds wrong. */
    stepsLeft: async () => {
      const { checks } = await call('GET', 'doctor');
      return checks
        .filter(({ ok }) => !ok)
        .map(({ name, message, fix }) => `${name}: ${message}; ${fix}`)
        .join('\n');
    },
  };
}

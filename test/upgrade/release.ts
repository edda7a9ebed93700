// What the makers of fixtures share. Only the released checkout's code runs. Its triggers are fired by hand, and a
// proxy fails chosen calls to Keycloak. Every password in a fixture opens only the stand-in.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { format, resolveConfig } from 'prettier';
import '../support/loopback-only.js';
import { folderOf, OWN_PASSWORD } from './fixture.ts';

const KINDS = {
  keycloaks: 'Keycloak',
  slices: 'SharedServiceSlice',
  actions: 'SharedServiceAction',
  users: 'KeycloakUser',
  identities: 'ManagedIdentity',
  workloads: 'KeycloakWorkload',
};

/** Starts the checkout that the command line names, to make the fixture of this name. */
export async function startRelease(fixture, release) {
  const checkout = process.argv[2];
  if (!checkout) {
    console.error(`usage: npx node test/upgrade/make-${fixture}.ts PATH_OF_A_BUILT_CHECKOUT_OF_${release}`);
    process.exit(2);
  }
  const released = (path) => import(pathToFileURL(resolve(checkout, path)).href);
  const { startDev } = await released('src/local/dev.ts');
  const { control } = await released('test/support/cloud.ts');
  const { keycloakAdmin } = await released('test/support/keycloak.ts');
  const { openGate } = await released('test/support/keycloak-gate.ts');
  const { handsOn, named, person, provider } = await released('test/support/keycloak-realm.ts');

  const dir = mkdtempSync(join(tmpdir(), 'idsync-'));
  const distDir = resolve(checkout, 'dist');
  const dev = await startDev({
    dir,
    distDir,
    manual: true,
    // A run that has failed is not due again before the fixture is taken.
    settings: { CATCH_UP_DELAY: '0s', REQUEUE_AFTER_ON_ERROR: '20s', MAX_BACKOFF: '30s' },
  });
  const server = keycloakAdmin(dev.keycloak);
  const gate = await openGate(dev.keycloak.url);

  async function api(method, path, body?) {
    const response = await fetch(`${dev.apiUrl}/api/manage/${path}`, {
      method,
      headers: { 'x-functions-key': dev.apiKey, 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
    assert(response.ok, `${method} ${path}: ${await response.text()}`);
  }

  function apply(plural, name, spec) {
    const metadata = { name, labels: { environment: 'dev' } };
    const manifest = { apiVersion: 'idsync/v1', kind: KINDS[plural], metadata, spec };
    return api('PUT', `${plural}/default/${name}`, manifest);
  }

  const remove = (plural, name) => api('DELETE', `${plural}/default/${name}`);
  const slice = (name, fields) =>
    apply('slices', name, { serviceType: 'keycloak', keycloak: 'sso', realm: 'shop', ...fields });
  const action = (name, params = {}, slice = 'shop') =>
    apply('actions', name, {
      serviceType: 'keycloak',
      slice,
      params: { ActionType: 'user', ...person(name), roles: ['viewer'], ...params },
    });
  const entry = (name, fields = {}) =>
    apply('users', name, { keycloak: 'sso', realm: 'shop', ...person(name), roles: ['viewer'], ...fields });

  async function drain(...passes) {
    for (let delivered = 1; delivered > 0;) {
      delivered = 0;
      for (const pass of passes) delivered += await dev.host.invoke(`${pass}Feed`);
    }
  }

  /** The rows of one of the data folder's journals, as they stand. */
  function table(name) {
    const rows = new Map<string, any>();
    for (const line of readFileSync(join(dir, 'data', `${name}.jsonl`), 'utf8').split('\n')) {
      if (!line) continue;
      const [key, row] = JSON.parse(line);
      if (row === undefined) rows.delete(key);
      else rows.set(key, row);
    }
    return rows;
  }

  const documents = (container) =>
    [...table(`dbs.idsync.colls.${container}`).values()].map((row) => row.document);
  /** The username of the account that a call to Keycloak is about. */
  const nameIn = (call) => table('keycloak-users').get(/\/users\/([^/]+)/.exec(call)?.[1] ?? '')?.username;
  const accountOf = (name) => [...table('keycloak-users').values()].find((user) => user.username === name);

  async function connect() {
    const { adminUser: username, adminPassword: password } = dev.keycloak;
    const scope = { environment: 'dev', namespace: 'default' };
    const connection = { url: gate.url, realm: 'master', username, password, ...scope };
    await control(dev, 'PUT', '/secrets/keycloak-sso', connection);
  }

  function addRealm(realm) {
    const clients = [{ clientId: 'shop-app', publicClient: true, directAccessGrantsEnabled: true }];
    return server.admin('POST', '', { realm, enabled: true, clients, roles: { realm: named('viewer') } });
  }

  const addStranger = (name, realm = 'shop') =>
    handsOn(server, realm).addUser(name, { credentials: [{ type: 'password', value: OWN_PASSWORD }] });

  /** Leaves out what each start makes anew from its folder's keys: certificates, public keys and the master realm. */
  async function store(takenAt) {
    const folder = folderOf(fixture);
    const master = table('keycloak-realms').get('master').id;
    const kept = {
      'config-vault': ([name, secret]) => (name === 'keycloak-sso' ? [[name, { ...secret, older: [] }]] : []),
      'keycloak-realms': (row) => (row[1].id === master ? [] : [row]),
      'keycloak-users': (row) => (row[1].realmId === master ? [] : [row]),
    };
    const options = { ...(await resolveConfig(import.meta.filename)), parser: 'json' };
    const textOf = (value) =>
      JSON.stringify(value, (key, each) => (key === 'publicKeySignatureVerifier' ? undefined : each));
    const write = async (path, value) => writeFileSync(path, await format(textOf(value), options));

    rmSync(folder, { recursive: true, force: true });
    mkdirSync(join(folder, 'data'), { recursive: true });
    await write(join(folder, 'taken.json'), { release, at: new Date(takenAt).toISOString() });
    for (const name of readdirSync(join(dir, 'data')).map((file) => basename(file, '.jsonl'))) {
      const rows = [...table(name)].flatMap(kept[name] ?? ((row) => [row]));
      assert.doesNotMatch(textOf(rows), /-----BEGIN/);
      if (rows.length > 0) await write(join(folder, 'data', `${name}.json`), Object.fromEntries(rows));
    }
  }

  /** Takes the steps in turn, and stores what they leave. */
  async function make(...steps) {
    try {
      await connect();
      for (const step of steps) await step();
      await store(Date.now());
    } finally {
      gate.close();
      await dev.close();
      rmSync(dir, { recursive: true, force: true });
    }
  }

  return {
    make,
    released,
    distDir,
    dev,
    gate,
    person,
    provider,
    realm: (name) => handsOn(server, name),
    addRealm,
    addStranger,
    api,
    apply,
    remove,
    slice,
    action,
    entry,
    drain,
    table,
    documents,
    nameIn,
    accountOf,
  };
}

export const isCreate = (call, realm) => call.replace(/\/$/, '') === `POST /admin/realms/${realm}/users`;

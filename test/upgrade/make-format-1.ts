// Makes the fixture in format-1/: what release 137aff0 had stored when it was stopped in the middle of its work.
//
//   npx node test/upgrade/make-format-1.ts PATH_OF_A_BUILT_CHECKOUT_OF_137aff0
//
// Only that checkout's code runs. Its triggers are fired by hand, and a proxy fails chosen calls to Keycloak.
// Every password in the fixture opens only the stand-in.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { format, resolveConfig } from 'prettier';
import '../support/loopback-only.js';
import { FIXTURE, OWN_PASSWORD } from './fixture.ts';

const checkout = process.argv[2];
if (!checkout) {
  console.error('usage: npx node test/upgrade/make-format-1.ts PATH_OF_A_BUILT_CHECKOUT_OF_137aff0');
  process.exit(2);
}
const released = (path) => import(pathToFileURL(resolve(checkout, path)).href);
const { startDev } = await released('src/local/dev.ts');
const { startHost } = await released('src/local/host/start.ts');
const { control } = await released('test/support/cloud.ts');
const { keycloakAdmin } = await released('test/support/keycloak.ts');
const { openGate } = await released('test/support/keycloak-gate.ts');
const { handsOn, named, person } = await released('test/support/keycloak-realm.ts');

const dir = mkdtempSync(join(tmpdir(), 'idsync-'));
const dev = await startDev({
  dir,
  distDir: resolve(checkout, 'dist'),
  manual: true,
  // A run that has failed is not due again before the fixture is taken.
  settings: { CATCH_UP_DELAY: '0s', REQUEUE_AFTER_ON_ERROR: '20s', MAX_BACKOFF: '30s' },
});
const server = keycloakAdmin(dev.keycloak);
const gate = await openGate(dev.keycloak.url);
const [shop, staff] = ['shop', 'staff'].map((realm) => handsOn(server, realm));

const KINDS = {
  keycloaks: 'Keycloak',
  slices: 'SharedServiceSlice',
  actions: 'SharedServiceAction',
  users: 'KeycloakUser',
};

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

const isCreate = (call, realm) => call.replace(/\/$/, '') === `POST /admin/realms/${realm}/users`;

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

async function prepareRealms() {
  const { adminUser: username, adminPassword: password } = dev.keycloak;
  const scope = { environment: 'dev', namespace: 'default' };
  const connection = { url: gate.url, realm: 'master', username, password, ...scope };
  await control(dev, 'PUT', '/secrets/keycloak-sso', connection);
  for (const realm of ['staff', 'partners']) {
    const clients = [{ clientId: 'shop-app', publicClient: true, directAccessGrantsEnabled: true }];
    await server.admin('POST', '', { realm, enabled: true, clients, roles: { realm: named('viewer') } });
  }
  await shop.admin('POST', '/groups', { name: 'support' });
  await shop.admin('POST', `/clients/${await shop.clientId('shop-app')}/roles`, { name: 'refund' });
  for (const name of ['action-adopted', 'entry-adopted', 'stranger'])
    await shop.addUser(name, { credentials: [{ type: 'password', value: OWN_PASSWORD }] });
}

async function settle() {
  const keycloak = (name, realms) => apply('keycloaks', name, { connectionSecret: 'keycloak-sso', realms });
  await keycloak('sso', [
    { name: 'shop', prune: 'owned' },
    { name: 'staff', prune: 'all' },
  ]);
  await keycloak('partners', [{ name: 'partners', prune: 'all' }]);
  await slice('shop', { allowAdopt: true });
  await slice('limited', { allowedRoles: ['viewer'], allowedGroups: ['/support'] });
  await slice('partners', { keycloak: 'partners', realm: 'partners' });

  for (const [prefix, declare] of Object.entries({ action, entry })) {
    await declare(`${prefix}-password`);
    await declare(`${prefix}-none`, { password: 'none' });
    await declare(`${prefix}-adopted`, { adopt: true });
    await declare(`${prefix}-disabled`, { enabled: false });
  }
  await action('action-limited', { groups: ['/support'] }, 'limited');
  await entry('entry-grants', { clientRoles: { 'shop-app': ['refund'] }, groups: ['/support'] });

  await action('drift-role', { roles: ['viewer', 'editor'] });
  await entry('drift-profile', { realm: 'staff' });
  await action('failed', { roles: ['auditor'] });
  await action('renamed', person('old-name'));
  for (const name of ['deleting-begun', 'deleting-action']) await action(name);
  await entry('deleting-entry');

  await drain('SharedServiceAction', 'Keycloak');
  // The timers' watermarks move past all this, so only what is stored below is news to them.
  await sleep(2000);
  for (const pass of ['SharedServiceAction', 'Keycloak']) await dev.host.invoke(`${pass}Timer`);
  await drain('SharedServiceAction', 'Keycloak');
}

/** One run of `sso`, in which three users get half way and the audit stops at the role editor. */
async function failHalfWay() {
  await shop.mapRole('DELETE', 'drift-role', 'editor');
  await staff.edit('drift-profile', { lastName: 'Drifted' });

  const leaver = (await shop.user('deleting-begun')).id;
  const nameIn = (call) => table('keycloak-users').get(/\/users\/([^/]+)/.exec(call)?.[1] ?? '')?.username;
  const exists = (name) => [...table('keycloak-users').values()].some((user) => user.username === name);
  gate.refuse = (call) => {
    if (call.includes('/roles/editor/users')) return 503;
    if (call.startsWith('DELETE') && call.endsWith(leaver)) return 500;
    if (call.includes('/role-mappings') && nameIn(call) === 'half-created') return 500;
    // Once it is made, nothing may go on with it.
    if (call.includes('username=half-intended') && exists('half-intended')) return 500;
    return undefined;
  };
  await remove('actions', 'deleting-begun');
  await action('half-created');
  await drain('SharedServiceAction');
  await dev.host.invoke('KeycloakFeed');

  gate.lose = (call) => (isCreate(call, 'shop') ? 500 : undefined);
  await action('half-intended');
  await drain('SharedServiceAction');
  await api('POST', 'sync/keycloaks/default/sso');
  await dev.host.invoke('KeycloakTimer');
}

/** Work that `sso` never starts. The host is then killed while `partners` holds its lease. */
async function queueAndKill() {
  gate.refuse = (call) => (call.includes('/admin/realms/shop') ? 503 : undefined);
  await entry('queued-entry');
  await action('queued-action');
  await action('renamed', person('new-name'));
  await drain('SharedServiceAction', 'Keycloak');

  await action('half-killed', {}, 'partners');
  await remove('actions', 'deleting-action');
  await remove('users', 'deleting-entry');
  await drain('SharedServiceAction');
  await entry('unseen-entry');

  // The timer runs what is due, and the catch-up would run `sso` too. A host that trails by an hour has none.
  await dev.host.close();
  const host = await startHost({
    distDir: resolve(checkout, 'dist'),
    port: Number(new URL(dev.apiUrl).port),
    keys: { host: dev.apiKey },
    manual: true,
    settings: { ...dev.settings, CATCH_UP_DELAY: '1h' },
  });
  gate.lose = (call) => {
    if (isCreate(call, 'partners')) void host.kill();
  };
  try {
    await api('POST', 'sync/keycloaks/default/partners');
    await assert.rejects(host.invoke('KeycloakTimer'), /SIGKILL/);
  } finally {
    await host.kill();
  }
}

/** Fails unless the state is the one that the fixture is meant to hold. */
function verify() {
  const documents = (name) => [...table(`dbs.idsync.colls.${name}`).values()].map((row) => row.document);
  const [services, state] = [documents('services'), documents('state')];
  const entryOf = (name) => services.find((each) => each.spec.username === name);
  const stageOf = (name) => state.find((each) => each.type === 'user' && each.username === name)?.stage;
  const scheduleOf = (key) => state.find((each) => each.pass === 'Keycloak' && each.key === key);
  const accounts = new Map([...table('keycloak-users').values()].map((user) => [user.username, user]));

  const stages = {
    'half-intended': 'intended',
    'half-killed': 'intended',
    'half-created': 'created',
    'deleting-begun': 'deleting',
    'deleting-action': 'active',
    'deleting-entry': 'active',
    'old-name': 'active',
  };
  for (const [name, stage] of Object.entries(stages)) {
    assert.equal(stageOf(name), stage, name);
    assert(accounts.has(name), name);
    assert.equal(Boolean(entryOf(name).metadata.deletionTimestamp), name.startsWith('deleting'), name);
  }
  for (const name of ['queued-action', 'queued-entry', 'new-name']) {
    assert.equal(entryOf(name).status.queuedFor, 'sso', name);
    assert.equal(stageOf(name), undefined, name);
  }
  assert.equal(entryOf('unseen-entry').status?.phase, undefined);
  assert.equal(entryOf('failed').status.phase, 'failed');
  for (const name of accounts.keys()) {
    if (!/^(action|entry|drift)-/.test(name)) continue;
    assert.equal(entryOf(name).status.phase, 'complete', name);
    assert.equal(entryOf(name).status.queuedFor, undefined, name);
  }
  const { memo, lease } = scheduleOf('Keycloak:sso');
  assert(
    memo.handler.audit?.afterGrant,
    'the audit stopped at its first role, since ids are random; run this again',
  );
  assert.equal(lease, undefined);
  assert(scheduleOf('Keycloak:partners').lease);
}

/** Leaves out what each start makes anew from its folder's keys: the certificates, and the master realm. */
async function store(takenAt) {
  const master = table('keycloak-realms').get('master').id;
  const kept = {
    'config-vault': ([name, secret]) => (name === 'keycloak-sso' ? [[name, { ...secret, older: [] }]] : []),
    'keycloak-realms': (row) => (row[1].id === master ? [] : [row]),
    'keycloak-users': (row) => (row[1].realmId === master ? [] : [row]),
  };
  const options = { ...(await resolveConfig(import.meta.filename)), parser: 'json' };
  const write = async (path, value) => writeFileSync(path, await format(JSON.stringify(value), options));

  rmSync(FIXTURE, { recursive: true, force: true });
  mkdirSync(join(FIXTURE, 'data'), { recursive: true });
  await write(join(FIXTURE, 'taken.json'), { release: '137aff0', at: new Date(takenAt).toISOString() });
  for (const name of readdirSync(join(dir, 'data')).map((file) => basename(file, '.jsonl'))) {
    const rows = [...table(name)].flatMap(kept[name] ?? ((row) => [row]));
    assert.doesNotMatch(JSON.stringify(rows), /-----BEGIN/);
    if (rows.length > 0) await write(join(FIXTURE, 'data', `${name}.json`), Object.fromEntries(rows));
  }
}

try {
  await prepareRealms();
  await settle();
  await failHalfWay();
  await queueAndKill();
  verify();
  await store(Date.now());
} finally {
  gate.close();
  await dev.close();
  rmSync(dir, { recursive: true, force: true });
}

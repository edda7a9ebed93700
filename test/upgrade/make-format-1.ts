// Makes the fixture in format-1/: what release 137aff0 had stored when it was stopped in the middle of its work.
//
//   npx node test/upgrade/make-format-1.ts PATH_OF_A_BUILT_CHECKOUT_OF_137aff0
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { isCreate, startRelease } from './release.ts';

const release = await startRelease('format-1', '137aff0');
const { dev, gate, person, api, apply, remove, slice, action, entry, drain } = release;
const { table, documents, nameIn, accountOf } = release;
const [shop, staff] = ['shop', 'staff'].map(release.realm);

async function prepareRealms() {
  for (const realm of ['staff', 'partners']) await release.addRealm(realm);
  await shop.admin('POST', '/groups', { name: 'support' });
  await shop.admin('POST', `/clients/${await shop.clientId('shop-app')}/roles`, { name: 'refund' });
  for (const name of ['action-adopted', 'entry-adopted', 'stranger']) await release.addStranger(name);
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
  gate.refuse = (call) => {
    if (call.includes('/roles/editor/users')) return 503;
    if (call.startsWith('DELETE') && call.endsWith(leaver)) return 500;
    if (call.includes('/role-mappings') && nameIn(call) === 'half-created') return 500;
    // Once it is made, nothing may go on with it.
    if (call.includes('username=half-intended') && accountOf('half-intended')) return 500;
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
  const { startHost } = await release.released('src/local/host/start.ts');
  const host = await startHost({
    distDir: release.distDir,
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

await release.make(prepareRealms, settle, failHalfWay, queueAndKill, verify);

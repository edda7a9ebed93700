// Makes the fixture in format-2/: what release ebb7502 had stored when it was stopped in the middle of its work.
//
//   npx node test/upgrade/make-format-2.ts PATH_OF_A_BUILT_CHECKOUT_OF_ebb7502
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { DAY } from './fixture.ts';
import { isCreate, startRelease } from './release.ts';

const release = await startRelease('format-2', 'ebb7502');
const { dev, gate, person, api, apply, remove, slice, action, entry } = release;
const { table, documents, nameIn, accountOf } = release;
const [shop, staff] = ['shop', 'staff'].map(release.realm);

const PASSES = ['ManagedIdentity', 'SharedServiceAction', 'Keycloak'];
const PAST = '2001-01-01';
const RETAINED = { realm: 'staff', deletionPolicy: 'retain' };
/** No realm has an auditor. */
const FAILING = { roles: ['viewer', 'auditor'] };

const drain = () => release.drain(...PASSES);

/** Also runs what shows in no feed, such as the retirement of somebody whom an audit has pruned. */
async function tick() {
  await drain();
  for (const pass of PASSES) await dev.host.invoke(`${pass}Timer`);
  await drain();
}

const workload = (name, realm) =>
  apply('workloads', name, {
    keycloak: 'sso',
    realm,
    clientId: name,
    identity: name,
    identityProvider: 'azure',
    roles: ['viewer'],
  });

async function prepareRealms() {
  for (const realm of ['staff', 'brief']) await release.addRealm(realm);
  await staff.admin('POST', '/identity-provider/instances', release.provider('azure'));
  await shop.admin('POST', `/clients/${await shop.clientId('shop-app')}/roles`, { name: 'refund' });
  for (const prefix of ['action', 'entry', 'replaced', 'deleted'])
    await release.addStranger(`${prefix}-adopted`);
  await release.addStranger('pruned-stranger', 'staff');
}

/** Everybody starts as an ordinary user. */
async function settle() {
  // Neither period is a default, so a date that is worked out anew shows.
  const periods = { keepReplaced: '30d', deleteAfter: '14d' };
  await apply('keycloaks', 'sso', {
    connectionSecret: 'keycloak-sso',
    realms: [
      { name: 'shop', prune: 'owned', ...periods },
      { name: 'staff', prune: 'all', pruneAfter: '0s', ...periods },
      { name: 'brief', prune: 'owned', keepReplaced: '3s' },
    ],
  });
  await slice('shop', { allowedRoles: ['viewer'], allowAdopt: true });
  await slice('tenant', { allowedRoles: ['viewer'], vault: 'shop' });
  await slice('unlimited', {});

  for (const [prefix, declare] of Object.entries({ action, entry })) {
    await declare(`${prefix}-made`);
    await declare(`${prefix}-adopted`, { adopt: true });
  }
  await action('action-vault', {}, 'tenant');
  await entry('entry-vault', { vault: 'shop' });
  await action('unlimited-roles', { clientRoles: { 'shop-app': ['refund'] } }, 'unlimited');

  await action('replacer-plain', person('replaced-plain'));
  await entry('replacer-adopted', { ...person('replaced-adopted'), adopt: true });
  await entry('replacer-retained', { ...person('replaced-retained'), ...RETAINED });
  await entry('replacer-overdue', { ...person('replaced-overdue'), realm: 'brief' });
  await entry('stalled', person('stalled-first'));
  await entry('halfway', { ...person('halfway-first'), realm: 'staff' });
  await entry('renaming', person('renaming-from'));

  await action('deleted-made');
  await entry('deleted-adopted', { adopt: true });
  await entry('deleting-begun', { realm: 'brief' });
  await entry('retained', RETAINED);
  for (const name of ['locked', 'admin-disabled']) await entry(name, { enabled: true });
  for (const name of ['expired', 'disabled', 'wanted', 'wanted-expired', 'untold']) await entry(name);

  const group = '/subscriptions/6f1c2a9e-0b5d-4c3e-9a7f-2d8e4b1c5a60/resourceGroups/shop';
  for (const [name, realm] of Object.entries({ 'workload-live': 'shop', 'workload-moved': 'staff' })) {
    const resourceId = `${group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/${name}`;
    await apply('identities', name, { resourceId });
    await drain();
    await workload(name, realm);
  }
  await tick();
  await api('POST', 'sync/keycloaks/default/sso');
  await tick();
  await tick();
}

/** Changes that the release carries out, or refuses. */
async function change() {
  await action('replacer-plain');
  await entry('replacer-adopted');
  await entry('replacer-retained', RETAINED);
  await entry('stalled', { ...person('stalled-second'), ...FAILING });
  await workload('workload-moved', 'shop');

  await remove('actions', 'deleted-made');
  await remove('users', 'deleted-adopted');
  await api('POST', 'lock/users/default/locked');
  await entry('disabled', { enabled: false });
  for (const name of ['expired', 'wanted-expired']) await entry(name, { expiresAt: PAST });
  await entry('waiting-entry', person('wanted'));
  await action('waiting-action', { ...person('wanted-expired'), adopt: true });
  await tick();

  await entry('replacer-overdue', { realm: 'brief' });
  await drain();
  await entry('replacer-overdue', { ...person('replaced-overdue'), realm: 'brief', ...FAILING });
  await drain();
  // Its date passes, and so do the timers' watermarks.
  await sleep(3000);
  await api('POST', 'sync/users/default/replacer-overdue');
  await tick();
}

/** Changes that Keycloak cuts off. */
async function failHalfWay() {
  const stuck = ['half-created', 'half-unlimited', 'halfway-second', 'renaming-to'];
  gate.refuse = (call) => {
    if (call.startsWith('DELETE') && nameIn(call) === 'deleting-begun') return 500;
    if (call.startsWith('POST') && call.includes('/role-mappings') && stuck.includes(nameIn(call)))
      return 500;
    // Once it is made, nothing may go on with it.
    if (call.includes('username=half-intended') && accountOf('half-intended')) return 500;
    return undefined;
  };
  await remove('users', 'deleting-begun');
  await entry('half-created');
  await action('half-unlimited', {}, 'unlimited');
  await entry('halfway', { ...person('halfway-second'), realm: 'staff' });
  await entry('renaming', {
    ...person('renaming-to'),
    renamedFrom: 'renaming-from',
    roles: ['viewer', 'editor'],
  });
  await drain();

  gate.lose = (call) => (isCreate(call, 'shop') ? 500 : undefined);
  await entry('half-intended');
  await drain();
}

/** The host is killed between a write to Keycloak and the history's record of it. No audit sees what follows. */
async function kill() {
  gate.lose = (call) => {
    if (call.startsWith('POST') && nameIn(call) === 'untold') void dev.host.kill();
  };
  await entry('untold', { roles: ['viewer', 'editor'] });
  await assert.rejects(drain(), /SIGKILL/);
  await shop.edit('admin-disabled', { enabled: false });
}

/** Fails unless the state is the one that the fixture is meant to hold. */
async function verify() {
  const [services, state] = [documents('services'), documents('state')];
  const records = state.filter(({ type }) => type === 'user');
  const recordOf = (name) => records.find(({ username }) => username === name);
  const documentOf = (name) => services.find(({ metadata }) => metadata.name === name);
  const has = (actual, expected, name) =>
    assert.partialDeepStrictEqual({ [name]: actual }, { [name]: expected });
  const daysLeft = ({ keptUntil }) => Math.round((keptUntil - Date.now()) / DAY);

  const [active, retired] = [{ stage: 'active' }, { stage: 'retired' }];
  const enabled = {
    'action-made': { ...active, adopted: false },
    'action-adopted': { ...active, adopted: true },
    'action-vault': { ...active, vault: 'shop' },
    'entry-made': { ...active, adopted: false },
    'entry-adopted': { ...active, adopted: true },
    'entry-vault': { ...active, vault: 'shop' },
    'unlimited-roles': { ...active, slice: 'unlimited' },
    'replacer-plain': active,
    'replacer-adopted': { ...active, adopted: false },
    'replacer-retained': active,
    'replacer-overdue': active,
    'replaced-retained': { ...retired, retain: true },
    'stalled-first': active,
    'halfway-first': active,
    'renaming-to': active,
    'deleting-begun': { stage: 'deleting' },
    retained: { ...active, retain: true },
    wanted: active,
    untold: active,
  };
  const disabled = {
    'replaced-plain': retired,
    'replaced-adopted': { ...retired, adopted: true },
    'replaced-overdue': retired,
    'halfway-second': { stage: 'created' },
    'deleted-made': { ...retired, leftBy: 'deletion', adopted: false },
    'deleted-adopted': { ...retired, leftBy: 'deletion', adopted: true },
    'pruned-stranger': { ...retired, leftBy: 'pruning', lockOut: 'done' },
    locked: { ...active, lock: { isSeen: true } },
    expired: { ...active, expiresAt: Date.parse(PAST) },
    'wanted-expired': { ...active, expiresAt: Date.parse(PAST) },
    disabled: { ...active, lockOut: 'done' },
    'admin-disabled': { ...active, lockOut: 'none' },
    'half-intended': { stage: 'intended' },
    'half-created': { stage: 'created' },
    'half-unlimited': { stage: 'created', slice: 'unlimited' },
  };
  const expected = { ...enabled, ...disabled };
  for (const [name, record] of Object.entries(expected)) {
    has(recordOf(name), record, name);
    has(accountOf(name), { enabled: name in enabled }, name);
  }
  assert.deepEqual(
    records.map(({ username }): string => username).sort(),
    [...Object.keys(expected), 'renaming-from'].sort(),
  );
  assert.equal(recordOf('renaming-from').userId, recordOf('renaming-to').userId);
  for (const name of ['renaming-from', 'stalled-second']) assert.equal(accountOf(name), undefined, name);

  for (const name of ['replaced-plain', 'replaced-adopted', 'replaced-retained'])
    assert.deepEqual([recordOf(name).leftBy, daysLeft(recordOf(name))], [undefined, 30], name);
  for (const name of ['deleted-made', 'deleted-adopted', 'pruned-stranger'])
    assert.deepEqual([documentOf(name), daysLeft(recordOf(name))], [undefined, 14], name);
  assert(recordOf('replaced-overdue').keptUntil < Date.now());
  assert(documentOf('deleting-begun').metadata.deletionTimestamp);

  const unfinished = [
    'halfway',
    'renaming',
    'half-intended',
    'half-created',
    'half-unlimited',
    'deleting-begun',
  ];
  const failures = {
    'replacer-overdue': /auditor/,
    stalled: /auditor/,
    'waiting-entry': /already declared/,
    'waiting-action': /already declared/,
  };
  for (const { kind, metadata, status } of services) {
    const name = metadata.owner?.name ?? metadata.name;
    if (kind === 'Keycloak' || kind === 'SharedServiceSlice' || name === 'untold') continue;
    const phase = failures[name] ? 'failed' : unfinished.includes(name) ? 'in-progress' : 'complete';
    has(status, { phase }, name);
    if (failures[name]) assert.match(status.message, failures[name], name);
  }

  assert.deepEqual(await shop.rolesOf('unlimited-roles'), ['shop-app:refund', 'viewer']);
  assert.equal(table('vault-shop').size, 2);

  const clients = state.filter(({ type }) => type === 'client');
  const places = clients.map(({ realm, clientId }) => `${realm}/${clientId}`).sort();
  assert.deepEqual(places, ['shop/workload-live', 'shop/workload-moved', 'staff/workload-moved']);
  assert.equal(daysLeft(clients.find(({ realm }) => realm === 'staff')), 30);
  has(await staff.admin('GET', '/clients?clientId=workload-moved'), [{ enabled: false }], 'kept');

  const told = state.filter(
    ({ type, happening }) => type === 'history' && happening.account?.username === 'untold',
  );
  assert.deepEqual(await shop.rolesOf('untold'), ['editor', 'viewer']);
  assert.match(JSON.stringify(told), /viewer/);
  assert.doesNotMatch(JSON.stringify(told), /editor/);
  assert.match(JSON.stringify(recordOf('untold').untold), /editor/);
  has(recordOf('half-intended').untold, [{ isHeld: true }], 'held');
}

await release.make(prepareRealms, settle, change, failHalfWay, kill, verify);

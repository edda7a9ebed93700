// The current build, started on what release 137aff0 left in mid-flight. make-format-1.ts says how each user,
// who is named after their state, came to be in it.
import { describe, expect, test } from 'vitest';
import { readSchedule, requestRun } from '../../src/runtime/records.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { DAY, OWN_PASSWORD } from './fixture.ts';
import { daysUntil, naming, useUpgrade } from './upgraded.ts';

const SETTLED = [
  ...['password', 'none', 'adopted', 'disabled', 'limited'].map((name) => `action-${name}`),
  ...['password', 'none', 'adopted', 'disabled', 'grants'].map((name) => `entry-${name}`),
];
const DRIFTED = { 'drift-role': 'shop', 'drift-profile': 'staff' };
const UNFINISHED_ACTIONS = ['queued-action', 'half-intended', 'half-created', 'half-killed'];
const DELETING = [
  ['action', 'deleting-action'],
  ['user', 'deleting-entry'],
];

// After a minute, no periodic run is due yet, so none can cover for work that was dropped. After a year, all are.
describe.each([
  ['a minute', 60_000],
  ['a year', 365 * DAY],
])('an upgrade %s after the release stopped', (_, age) => {
  const { app, documents, call, edit, sync, realm, retired, stepsLeft } = useUpgrade(
    'format-1',
    age,
    lookFirst,
  );
  const before = new Map();

  const entriesOf = async (action) =>
    (await documents.all('user')).filter(({ metadata }) => metadata.owner?.name === action);
  const entriesFor = async (username) =>
    (await documents.all('user')).filter(({ spec }) => spec.username === username);

  async function signIn(secretName) {
    const { realm, username, password } = JSON.parse((await app.vault.get(secretName)).value);
    return app.server.signIn(realm, username, password);
  }

  /** All that can be seen of a user from outside. The stand-in dates a credential each time that it is set. */
  async function look(username) {
    const hands = realm(DRIFTED[username]);
    const entries = await entriesFor(username);
    const secretName = entries[0]?.status?.secretName;
    return {
      account: await hands.asUser(username, 'GET'),
      credentials: await hands.asUser(username, 'GET', '/credentials'),
      roles: await hands.rolesOf(username),
      groups: await hands.groupsOf(username),
      entries: entries.map(({ id, _rid }) => ({ id, _rid })),
      secretName,
      actionsSecretName: (await documents.read('action', username))?.status.secretName,
      secret: secretName && (await app.vault.get(secretName)),
    };
  }

  async function lookFirst() {
    const leavers = ['deleting-begun', ...DELETING.map(([, name]) => name)];
    for (const name of [...SETTLED, ...Object.keys(DRIFTED), ...leavers, 'old-name', 'stranger'])
      before.set(name, await look(name));
    for (const [name, where] of [['half-intended'], ['half-created'], ['half-killed', 'partners']])
      before.set(name, { account: await realm(where).user(name) });
    expect(await entriesOf('renamed')).toHaveLength(2);
  }

  async function expectCompletes(kind, name) {
    const { status } = await documents.reaches(kind, name, 'complete');
    const claims = await signIn(status.secretName);
    expect(claims.preferred_username).toBe(name);
    expect(claims.realm_access.roles).toContain('viewer');
    if (before.has(name)) expect(claims.sub).toBe(before.get(name).account.id);
  }

  async function expectGoes(kind, name) {
    await eventually(async () => expect(await entriesFor(name)).toEqual([]));
    if (kind !== 'action') return;
    // An action that has long been deleting looks for its entry only once a minute. That look is brought forward.
    const key = { partition: 'default', name: `SharedServiceAction:${name}` };
    const record = await readSchedule(app.state, 'SharedServiceAction', key);
    if (await documents.read(kind, name)) {
      expect(record.dueAt).toBeLessThan(Date.now() + 120_000);
      await requestRun({ stores: app, clock: Date }, 'SharedServiceAction', key, { force: false });
    }
    await documents.gone(kind, name);
  }

  test.each(['queued-entry', 'unseen-entry'])(
    "%s completes, and signs in with its secret's password",
    (name) => expectCompletes('user', name),
  );

  test('the deletion that had begun ends, with its account and its secret', async () => {
    const name = 'deleting-begun';
    await expectGoes('action', name);
    expect(await realm().user(name)).toBeUndefined();
    expect(await app.vault.get(before.get(name).secretName)).toBeUndefined();
  });

  test.each(DELETING)('%s %s goes, and its account is retired for a week', async (kind, name) => {
    await expectGoes(kind, name);
    const { account, secretName, secret } = before.get(name);
    expect(await realm().user(name)).toEqual({ ...account, enabled: false, notBefore: expect.any(Number) });
    expect(await app.vault.get(secretName)).toEqual(secret);
    const { cause, keptUntil } = await retired(name);
    expect([cause, daysUntil(keptUntil)]).toEqual(['deletion', 7]);
  });

  test("the entry's drift that the audit had not reached is repaired, and nothing else about its user changes", async () => {
    const was = before.get('drift-profile');
    expect(was.account.lastName).toBe('Drifted');
    await eventually(async () =>
      expect(await look('drift-profile')).toEqual({ ...was, account: { ...was.account, lastName: 'Body' } }),
    );
  });

  test('actions with roles fail where their slice lists none, their users keep those, and doctor names the slices', async () => {
    await sync('actions', 'keycloaks');
    for (const name of ['action-password', 'action-adopted', 'half-killed'])
      await documents.reaches('action', name, 'failed', 'allowedRoles');
    await documents.reaches('action', 'action-limited', 'complete');
    for (const name of [...SETTLED, 'old-name']) {
      const { account, roles } = before.get(name);
      expect(await look(name), name).toMatchObject({ account, roles });
    }
    const steps = await stepsLeft();
    for (const slice of ['shop', 'partners']) expect(steps).toMatch(naming(slice, 'allowedRoles'));
  });

  test("once the slices list the roles, unfinished actions complete, and an action's drift is repaired", async () => {
    await edit('slice', 'shop', { allowedRoles: ['viewer', 'editor', 'auditor'] });
    await edit('slice', 'partners', { allowedRoles: ['viewer'] });
    for (const name of UNFINISHED_ACTIONS) await expectCompletes('action', name);
    const was = before.get('drift-role');
    expect(was.roles).toEqual(['viewer']);
    await eventually(async () =>
      expect(await look('drift-role')).toEqual({ ...was, roles: ['editor', 'viewer'] }),
    );
  });

  test('the failed action completes once its role exists', async () => {
    await documents.reaches('action', 'failed', 'failed', 'auditor');
    await realm().admin('POST', '/roles', { name: 'auditor' });
    const { status } = await documents.reaches('action', 'failed', 'complete');
    expect((await signIn(status.secretName)).realm_access.roles).toContain('auditor');
  });

  test('the renamed action fails and keeps its first account, until renamedFrom renames that', async () => {
    const { account, secretName, secret } = before.get('old-name');
    await documents.reaches('action', 'renamed', 'failed', 'renamedFrom', 'a new document');
    expect(await realm().user('new-name')).toBeUndefined();
    expect((await signIn(secretName)).sub).toBe(account.id);
    expect(await stepsLeft()).toMatch(naming('renamed'));

    await realm().admin('PUT', '', { editUsernameAllowed: true });
    await edit('action', 'renamed', { renamedFrom: 'old-name' });
    await documents.reaches('action', 'renamed', 'complete');
    const { password } = JSON.parse(secret.value);
    expect((await app.server.signIn('shop', 'new-name', password)).sub).toBe(account.id);
    expect((await entriesOf('renamed')).map(({ spec }) => spec.username)).toEqual(['new-name']);
    await eventually(async () => expect(await stepsLeft()).toBe(''));
  });

  test('no settled account, password, secret or entry name has changed, even after every key has run', async () => {
    await sync('actions', 'keycloaks');
    for (const name of ['sso', 'partners']) await documents.reaches('keycloak', name, 'complete');
    for (const name of SETTLED)
      await documents.reaches(name.startsWith('action') ? 'action' : 'user', name, 'complete');

    // Format 1 did not record sign-outs, so the edit of their slice may sign out somebody who is disabled.
    before.get('action-disabled').account.notBefore = expect.any(Number);
    for (const name of [...SETTLED, 'stranger']) expect(await look(name), name).toEqual(before.get(name));
    for (const name of ['action-password', 'action-limited', 'entry-password', 'entry-grants'])
      expect((await signIn(before.get(name).secretName)).preferred_username).toBe(name);
    for (const name of ['action-adopted', 'entry-adopted', 'stranger'])
      expect((await app.server.signIn('shop', name, OWN_PASSWORD)).preferred_username).toBe(name);
  });

  test("a settled action's entry keeps its stored name when the action's params change", async () => {
    const name = 'action-password';
    await edit('action', name, { lastName: 'Else', roles: ['editor'] });
    await documents.reaches('action', name, 'complete');

    const was = before.get(name);
    expect(await look(name)).toEqual({
      ...was,
      account: { ...was.account, lastName: 'Else' },
      roles: ['editor'],
    });
    expect(await entriesOf(name)).toHaveLength(1);
  });

  test('a user of that release can be locked and unlocked, and has a history from then on', async () => {
    const name = 'entry-password';
    const user = `users/default/${name}`;
    expect([(await call('POST', `lock/${user}`)).done, (await realm().user(name)).enabled]).toEqual([
      true,
      false,
    ]);
    expect((await call('POST', `unlock/${user}`)).done).toBe(true);
    expect((await signIn(before.get(name).secretName)).preferred_username).toBe(name);
    const { items } = await call('GET', `history/${user}`);
    expect(items.flatMap(({ what }) => what).join(', ')).toMatch(
      /^lock, disable, sign out, unlock, (sign out, )?enable$/,
    );
  });

  test.each([
    ['action', 'action-disabled'],
    ['user', 'entry-disabled'],
  ])('enabled: true enables the user of %s %s, whom that release had made disabled', async (kind, name) => {
    await edit(kind, name, { enabled: true });
    await expectCompletes(kind, name);
  });
});

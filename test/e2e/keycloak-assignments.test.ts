// What an assignment does in Keycloak, and that it ends. Who may ask and approve is in test/api, and crashes are in the simulation.
import { describe, expect, test } from 'vitest';
import {
  addStranger,
  expectSignsIn,
  grantsOf,
  KINDS,
  lockedOut,
  made,
  openSessions,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import {
  assign,
  comesToHold,
  COMPANY,
  endSoon,
  granted,
  heldUp,
  inSeconds,
  newApprover,
  profile,
  profileSpec,
  settlesAs,
  stillHolds,
} from '../support/keycloak-assignments.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { importFrom } from '../support/keycloak-import.ts';
import { eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

/** With the profile `ops`, which gives the role editor. */
async function company(fields = {}, options?) {
  const t = await app.tenant(COMPANY, options);
  await profile(t, 'ops', { roles: ['editor'], ...fields });
  return t;
}
const ops = (username, fields = {}) => ({ username, profile: 'ops', ...fields });

/** The declared ann, who has a list of roles, and the stranger sam. Each has an active assignment of that name. */
async function annAndSam(t) {
  const accounts = await Promise.all([made(t, 'user', 'ann', { roles: [] }), addStranger(t, 'sam')]);
  await Promise.all(BOTH.map((name) => granted(t, name, ops(name))));
  for (const name of BOTH) expect(await grantsOf(t, name), name).toContain('editor');
  return accounts;
}
const BOTH = ['ann', 'sam'];
const forBoth = (act) => Promise.all(BOTH.map((name) => act(name)));

describe.concurrent('an assignment', () => {
  test.for([...KINDS, 'stranger'])(
    'gives from its start to its end, and changes nothing else: %s',
    async (kind) => {
      const t = await company({ groups: ['/staff'], clientRoles: { 'shop-app': ['buy'] } });
      const ann = await (kind === 'stranger' ? addStranger(t, 'ann') : made(t, kind, 'ann', { roles: [] }));
      const [before, writes] = [await t.user('ann'), t.gate.writes().length];
      await assign(t, 'shift', ops('ann', { startsAt: inSeconds(3600) }));
      await settlesAs(t, 'shift', 'scheduled');
      await stillHolds(t, 'ann', []);

      const startsAt = inSeconds(3);
      await granted(t, 'shift', ops('ann', { startsAt }));
      expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(startsAt));
      await stillHolds(t, 'ann', ['editor', 'shop-app:buy', '/staff']);
      expect((await t.login('ann', ann.password)).realm_access.roles).toContain('editor');

      const end = await endSoon(t, 'shift', 3);
      await comesToHold(t, 'ann', []);
      expect(Date.now()).toBeGreaterThanOrEqual(end);
      await settlesAs(t, 'shift', 'ended');
      expect(await t.user('ann')).toEqual(before);
      expect(
        t.gate
          .writes()
          .slice(writes)
          .filter((call) => !/role-mappings|groups/.test(call)),
      ).toEqual([]);
    },
  );

  test('counts a duration from its first grant, and is not renewed by applying it again', async () => {
    const t = await company();
    await addStranger(t, 'sam');
    const spec = ops('sam', { duration: '3s' });
    await assign(t, 'brief', spec);
    const { startsAt, expiresAt } = await settlesAs(t, 'brief', 'ended');
    expect(Date.parse(expiresAt) - Date.parse(startsAt)).toBe(3000);

    const writes = t.gate.writes().length;
    await assign(t, 'brief', { ...spec, duration: '1h' });
    await settlesAs(t, 'brief', 'ended');
    await stillHolds(t, 'sam', []);
    expect(t.gate.writes().slice(writes)).toEqual([]);
  });

  test('leaves what another source gives, and what the person had before', async () => {
    const t = await company({ roles: ['auditor', 'editor', 'payer', 'viewer'] });
    await addStranger(t, 'sam');
    await t.mapRole('POST', 'sam', 'auditor');
    await made(t, 'user', 'ann', { roles: ['auditor'] });
    await forBoth(async (username) => {
      await granted(t, `${username}-ops`, ops(username));
      await granted(t, `${username}-pay`, { username, slice: 'shop', roles: ['payer'] });
      await t.remove('assignment', `${username}-ops`);
      expect(await grantsOf(t, username)).toEqual(['auditor', 'payer']);
      await t.remove('assignment', `${username}-pay`);
      expect(await grantsOf(t, username)).toEqual(['auditor']);
    });
  });

  test('is repaired by the audit, and the history says who asked for it and why it ended', async () => {
    const t = await company();
    await addStranger(t, 'sam');
    const cli = cliFor(app, t, { IDSYNC_ACTOR: 'zoe' });
    await cli.ok('apply -f - --wait', [
      t.manifest('assignment', 'cover', ops('sam', { reason: 'incident 42' })),
    ]);
    await t.mapRole('DELETE', 'sam', 'editor');
    await stillHolds(t, 'sam', ['editor']);
    await endSoon(t, 'cover', 3);
    await settlesAs(t, 'cover', 'ended');

    const changes = (await cli.json('history user sam')).filter(({ what }) =>
      /role "editor"/.test(what.join()),
    );
    expect(changes.map(({ actor, reason, what }) => `${actor} (${reason}): ${what.join()}`)).toEqual([
      expect.stringMatching(/^zoe \(.*incident 42.*\): add role "editor"$/),
      expect.stringMatching(/^idsync \(.*drifted.*\): add role "editor"$/),
      expect.stringMatching(/^idsync \(it expired at .*\): remove role "editor"$/),
    ]);
    expect(changes.at(-1).document).toEqual({ kind: 'Assignment', name: 'cover' });
  });

  test('gives nothing until it is approved, only what was approved, and nothing once that is withdrawn', async () => {
    const t = await app.tenant(COMPANY);
    const approver = await newApprover(app, t);
    const gives = (...roles) => profile(t, 'ops', { roles, approvers: [approver.oid] });
    await gives('editor');
    const sam = await addStranger(t, 'sam');
    await assign(t, 'cover', ops('sam', { duration: '1h' }));
    await settlesAs(t, 'cover', 'pending');
    await stillHolds(t, 'sam', []);
    await approver.approve('cover');
    await comesToHold(t, 'sam', ['editor']);

    await gives('editor', 'payer');
    await eventually(async () =>
      expect((await t.read('assignment', 'cover')).status.awaitsApproval).toBe(true),
    );
    await stillHolds(t, 'sam', ['editor']);
    await approver.approve('cover');
    await comesToHold(t, 'sam', ['editor', 'payer']);

    const working = await openSessions(app, sam);
    await approver.deny('cover');
    await settlesAs(t, 'cover', 'denied');
    expect([await grantsOf(t, 'sam'), await working()]).toEqual([[], []]);
  });

  test('with a role that Keycloak refuses says so, holds up no other, and still ends', async () => {
    const t = await company();
    await profile(t, 'root', { roles: ['viewer'], clientRoles: { 'realm-management': ['manage-realm'] } });
    await annAndSam(t);
    await forBoth(async (username) => {
      await assign(t, `${username}-root`, { username, profile: 'root' });
      await heldUp(t, `${username}-root`, /refuses to give .*"manage-realm"/);
      await granted(t, `${username}-pay`, { username, slice: 'shop', roles: ['payer'] });
      await endSoon(t, username, 2);
      await eventually(async () => expect(await grantsOf(t, username)).not.toContain('editor'));
      await endSoon(t, `${username}-root`, 2);
      await settlesAs(t, `${username}-root`, 'ended');
      expect(await grantsOf(t, username)).toEqual(['payer']);
    });
    await t.reaches('user', 'ann', 'complete');
  });

  test('is not made permanent by an import', async () => {
    const t = await company({ groups: ['/staff'] });
    await addStranger(t, 'sam');
    await t.mapRole('POST', 'sam', 'viewer');
    await granted(t, 'cover', ops('sam'));
    const { cli, folder, line, specs } = importFrom(app, t);
    await cli.ok(line);
    expect(specs().map(({ roles, groups = [] }) => [roles, groups])).toEqual([[['viewer'], []]]);
    await cli.ok(`apply -f ${folder.path} --wait`);
    await stillHolds(t, 'sam', ['editor', 'viewer', '/staff']);
    await t.remove('assignment', 'cover');
    await stillHolds(t, 'sam', ['viewer']);
  });
});

describe.concurrent('an assignment ends on time', () => {
  const TROUBLES = {
    async 'the Keycloak is suspended'(t) {
      await t.keycloak({}, { suspend: true });
    },
    async 'Key Vault is down'(t) {
      // The connection's name, and those of the users' secrets, have the namespace in them.
      await app.control('PUT', '/faults', { keyVault: { errors: [{ status: 503, path: t.namespace }] } });
    },
    'its profile is missing': (t) => t.removeOutright('profile', 'ops'),
    'its profile is malformed': (t) => t.write('profile', 'ops', profileSpec(t, { roles: 7 })),
    'its document is missing': (t) => forBoth((name) => t.removeOutright('assignment', name)),
    'its document is malformed': (t) =>
      forBoth(async (name) => {
        const { metadata, status, spec } = await t.read('assignment', name);
        await t.write('assignment', name, { ...spec, expiresAt: 'never' }, { metadata, status });
      }),
    async 'its person’s entry is malformed'(t) {
      const { metadata, status, spec } = await t.read('user', 'ann');
      await t.write('user', 'ann', { ...spec, roles: 7 }, { metadata, status });
    },
  };

  test.for(Object.keys(TROUBLES))('and signs out, while %s', async (trouble) => {
    const t = await company({ signOut: true });
    const accounts = await annAndSam(t);
    const sessions = await Promise.all(accounts.map((account) => openSessions(app, account)));
    await forBoth((name) => endSoon(t, name));
    await TROUBLES[trouble](t);
    await forBoth((name) => comesToHold(t, name, []));
    for (const working of sessions) await eventually(async () => expect(await working()).toEqual([]));
    for (const account of accounts) expect(await t.user(account.username)).toMatchObject({ enabled: true });
  });

  test('that a lower maxDuration has brought forward', async () => {
    const t = await company({ maxDuration: '1h' });
    await addStranger(t, 'sam');
    await granted(t, 'cover', ops('sam', { duration: '1h' }));
    await profile(t, 'ops', { roles: ['editor'], maxDuration: '2s' });
    await settlesAs(t, 'cover', 'ended');
    await profile(t, 'ops', { roles: ['editor'], maxDuration: '1h' });
    await t.sync('assignment', 'cover');
    await stillHolds(t, 'sam', []);
  });

  test.for([
    [{}, ['refresh', 'offline']],
    [{ maxDuration: '1h' }, []],
    [{ maxDuration: '1h', signOut: false }, ['refresh', 'offline']],
  ])('and with %j leaves these tokens: %j', async ([fields, left]) => {
    const t = await company(fields);
    const accounts = await Promise.all([made(t, 'user', 'ann'), addStranger(t, 'sam')]);
    await Promise.all(
      accounts.map(async (account) => {
        const { username } = account;
        const working = await openSessions(app, account);
        await granted(t, username, ops(username, { expiresAt: inSeconds(600) }));
        expect(await working()).toEqual(['refresh', 'offline']);
        await endSoon(t, username, 2);
        await settlesAs(t, username, 'ended');
        expect([await grantsOf(t, username), await working()]).toEqual([[], left]);
        expect((await t.login(username, account.password)).realm_access.roles).not.toContain('editor');
      }),
    );
  });
});

describe.concurrent('an assignment and its account', () => {
  test('it makes none and waits for one, enables none, and refuses a service account', async () => {
    const t = await company();
    await addStranger(t, 'off', { enabled: false });
    await assign(t, 'robot', ops('service-account-idsync'));
    await assign(t, 'early', ops('ann'));
    await granted(t, 'off', ops('off'));
    expect(await heldUp(t, 'early', 'ann')).toMatchObject({ state: 'pending' });
    await heldUp(t, 'robot', 'service');
    expect(await t.usernames()).toEqual(['off']);
    expect(await t.user('off')).toMatchObject({ enabled: false });
    expect(await t.rolesOf('service-account-idsync')).not.toContain('editor');

    await t.entry('ann');
    await settlesAs(t, 'early', 'active');
    expect(await grantsOf(t, 'ann')).toEqual(['editor']);
  });

  test('it follows a rename, and whoever takes the old name gets nothing', async () => {
    const t = await app.tenant({ ...COMPANY, editUsernameAllowed: true });
    await profile(t, 'ops', { roles: ['editor'] });
    await annAndSam(t);
    await made(t, 'user', 'ann', { username: 'anne', renamedFrom: 'ann', roles: [] });
    await t.edit('sam', { username: 'samuel' });
    await made(t, 'user', 'new-ann', { username: 'ann' });
    await addStranger(t, 'sam', { email: 'other@example.com' });
    await forBoth((name) => t.sync('assignment', name));
    await t.audit();
    const all = () => Promise.all(['anne', 'samuel', ...BOTH].map((name) => grantsOf(t, name)));
    expect(await all()).toEqual([['editor'], ['editor'], [], []]);

    await t.mapRole('POST', 'sam', 'editor');
    await forBoth((name) => endSoon(t, name, 2));
    await forBoth((name) => settlesAs(t, name, 'ended'));
    expect(await all()).toEqual([[], [], [], ['editor']]);
  });

  test('it ends when the account is deleted in Keycloak, and a namesake gets nothing', async () => {
    const t = await company();
    await annAndSam(t);
    await forBoth((name) => t.asUser(name, 'DELETE'));
    await addStranger(t, 'sam');
    await t.audit();
    await forBoth((name) => settlesAs(t, name, 'ended'));
    await t.reaches('user', 'ann', 'complete');
    await forBoth((name) => stillHolds(t, name, []));
  });

  const LEAVINGS = {
    deleted: (t, kind) => t.remove(kind, 'ann'),
    expired: (t, kind) => made(t, kind, 'ann', { expiresAt: inSeconds(-1) }),
  };
  test.for([
    ['user', 'deleted'],
    ['action', 'deleted'],
    ['user', 'expired'],
  ])('it does not return with a leaver: %s, %s', async ([kind, how]) => {
    const t = await company();
    const ann = await made(t, kind, 'ann', { enabled: true });
    await granted(t, 'now', ops('ann'));
    await assign(t, 'later', ops('ann', { startsAt: inSeconds(3600) }));
    await settlesAs(t, 'later', 'scheduled');
    await LEAVINGS[how](t, kind);
    await lockedOut(t, ann);

    await expectSignsIn(t, { ...(await made(t, kind, 'ann', { enabled: true })), id: ann.id });
    expect(await grantsOf(t, 'ann')).toEqual([]);
    await assign(t, 'later', ops('ann'));
    for (const name of ['now', 'later']) await settlesAs(t, name, 'ended');
    await stillHolds(t, 'ann', []);
    await granted(t, 'anew', ops('ann'));
    expect(await grantsOf(t, 'ann')).toEqual(['editor']);
  });

  test('it does not keep a stranger from being pruned, or return when they are kept after all', async () => {
    const t = await company();
    const sam = await addStranger(t, 'sam');
    await granted(t, 'cover', ops('sam'));
    await t.keycloak({ prune: 'all', pruneAfter: '0s' });
    await t.audit();
    await lockedOut(t, sam);
    await settlesAs(t, 'cover', 'ended');
    await t.keycloak({ prune: 'all', pruneAfter: '0s', keep: ['sam'] });
    await stillHolds(t, 'sam', []);
    await expectSignsIn(t, sam);
  });

  test('it outlasts a lock, enabled: false and a release, and ends after them', async () => {
    const t = await company();
    const cli = cliFor(app, t);
    const [ann, sam] = await annAndSam(t);
    await cli.ok('lock user sam --reason phished');
    await made(t, 'user', 'ann', { enabled: false });
    await Promise.all([ann, sam].map((account) => lockedOut(t, account)));
    await cli.ok('unlock user sam --reason cleared');
    await made(t, 'user', 'ann', { enabled: true, deletionPolicy: 'retain' });
    await t.remove('user', 'ann');
    await t.audit();
    await forBoth(async (name) => {
      await settlesAs(t, name, 'active');
      expect(await grantsOf(t, name), name).toEqual(['editor']);
      await endSoon(t, name, 2);
      await comesToHold(t, name, []);
    });
    await expectSignsIn(t, sam);
  });
});

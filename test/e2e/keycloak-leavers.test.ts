// deleteAfter, expiresAt and idsync lock.
import { describe, expect, test } from 'vitest';
import {
  accountOf,
  declare,
  expectSignsIn,
  KINDS,
  lockedOut,
  made,
  openSessions,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

const MONTH = { deleteAfter: '30d' };
const daysUntil = (time) => Math.round((Date.parse(time) - Date.now()) / 86_400_000);
const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();
const nobodyIsLeft = (t) => eventually(async () => expect(await t.usernames()).toEqual([]));

describe.concurrent('deleteAfter', () => {
  test.for(KINDS)('retires the account, and the same document gets it back: %s', async (kind) => {
    const t = await app.tenant({}, { rules: MONTH });
    const ann = await made(t, kind, 'ann', { roles: ['editor'] });
    const working = await openSessions(app, ann);
    await t.remove(kind, 'ann');
    expect(await t.user('ann')).toMatchObject({ id: ann.id, enabled: false });
    const [{ username, keptUntil }] = await cliFor(app, t).json('get retired');
    expect([username, daysUntil(keptUntil)]).toEqual(['ann', 30]);

    await t.audit();
    expect(await made(t, kind, 'ann', { roles: ['editor'] })).toEqual(ann);
    await expectSignsIn(t, ann);
    expect([await working(), await cliFor(app, t).json('get retired')]).toEqual([[], []]);
  });

  test('deletes the account and its secret when the time is up, and frees the name', async () => {
    const t = await app.tenant({}, { rules: { deleteAfter: '4s' } });
    const ann = await made(t, 'user', 'ann');
    await t.remove('user', 'ann');
    const next = await made(t, 'user', 'next', { username: 'ann' });
    expect([next.id === ann.id, next.password === ann.password]).toEqual([false, false]);
    await t.remove('user', 'next');
    await nobodyIsLeft(t);
    await eventually(async () => expect(await t.records()).toEqual([]));
    expect(await t.secret(next.secretName)).toBeUndefined();
  });

  test('is not cut short by a slip in the Keycloak, but is by a purge', async () => {
    const t = await app.tenant({}, { rules: MONTH });
    const ann = await made(t, 'user', 'ann');
    await t.remove('user', 'ann');
    await t.keycloak({ prune: 'all', pruneAfter: '0s', deleteAfter: '0s' });
    await t.audit();
    await lockedOut(t, ann);
    await cliFor(app, t).ok('purge user ann');
    expect([await t.usernames(), await t.secret(ann.secretName)]).toEqual([[], undefined]);
  });

  test('that is raised keeps longer those who are retired', async () => {
    const t = await app.tenant({}, { rules: MONTH });
    await Promise.all([made(t, 'user', 'ann'), made(t, 'action', 'bob')]);
    await Promise.all([t.remove('user', 'ann'), t.remove('action', 'bob')]);
    const daysLeft = async () =>
      (await cliFor(app, t).json('get retired')).map(({ keptUntil }) => daysUntil(keptUntil));
    expect(await daysLeft()).toEqual([30, 30]);
    await t.keycloak({ deleteAfter: '90d' });
    await eventually(async () => expect(await daysLeft()).toEqual([90, 90]));
  });

  test('holds for pruning: of an orphan, who comes back, and of a stranger, who is adopted', async () => {
    const t = await app.tenant({}, { rules: { ...MONTH, prune: 'all', pruneAfter: '0s' } });
    const ann = await made(t, 'user', 'ann');
    await t.removeOutright('user', 'ann');
    await t.addUser('sam');
    await t.setPassword('sam', 'chosen-by-sam');
    const sam = { ...(await t.user('sam')), password: 'chosen-by-sam' };
    await t.audit();
    await Promise.all([lockedOut(t, ann), lockedOut(t, sam)]);
    await t.audit();

    expect(await made(t, 'user', 'ann')).toEqual(ann);
    await t.entry('sam');
    await t.reaches('user', 'sam', 'failed', 'adopt', 'purge');
    await t.entry('sam', { adopt: true });
    await t.reaches('user', 'sam', 'complete');
    await Promise.all([expectSignsIn(t, ann), expectSignsIn(t, sam)]);
  });

  test('gives back a pruned stranger whose name is put in keep', async () => {
    const rules = { ...MONTH, prune: 'all', pruneAfter: '0s' };
    const t = await app.tenant({}, { rules });
    await t.addUser('sam');
    await t.audit();
    expect(await t.user('sam')).toMatchObject({ enabled: false });
    await t.keycloak({ ...rules, keep: ['sam'] });
    await eventually(async () => expect(await cliFor(app, t).json('get retired')).toEqual([]));
    await eventually(async () => {
      expect(await t.user('sam')).toMatchObject({ enabled: true });
      const last = (await cliFor(app, t).json('history user sam')).at(-1);
      expect(last).toMatchObject({ what: ['enable'], reason: 'its name is in keep' });
    });
  });

  test('does not hold back a user who is retained', async () => {
    const t = await app.tenant({}, { rules: MONTH });
    const ann = await made(t, 'user', 'ann', { deletionPolicy: 'retain' });
    await t.remove('user', 'ann');
    await expectSignsIn(t, ann);
    expect(await cliFor(app, t).json('get retired')).toEqual([]);
  });
});

describe.concurrent('expiresAt', () => {
  test.for(KINDS)('disables and signs out with no audit, and a later time enables: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann', { expiresAt: '2999-01-01' });
    const working = await openSessions(app, ann);
    await declare(t, kind, 'ann', { expiresAt: inSeconds(5) });
    await lockedOut(t, ann);
    await t.reaches(kind, 'ann', 'complete', 'their access expired at');

    await made(t, kind, 'ann', { expiresAt: '2999-06-30T17:00:00+02:00' });
    await t.reaches(kind, 'ann', 'complete', 'expires at 2999-06-30T15:00:00Z');
    await expectSignsIn(t, ann);
    expect(await working()).toEqual([]);
  });

  test('holds against enabled: true, and against an administrator', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'user', 'ann', { enabled: true, expiresAt: '2001-01-01' });
    await lockedOut(t, ann);
    await t.edit('ann', { enabled: true });
    await t.audit();
    await lockedOut(t, ann);
  });

  test('that is moved does not undo an administrator’s lock', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'user', 'ann');
    await t.edit('ann', { enabled: false });
    await made(t, 'user', 'ann', { expiresAt: '2001-01-01' });
    await made(t, 'user', 'ann', { expiresAt: '2999-01-01' });
    await lockedOut(t, ann);
  });

  test('of an action that is refused is kept to', async () => {
    const t = await app.tenant({}, { slice: { allowedRoles: ['viewer'] } });
    const ann = await made(t, 'action', 'ann');
    await t.action('ann', { roles: ['editor'], expiresAt: inSeconds(4) });
    await lockedOut(t, ann);
  });

  test('with no zone is refused', async () => {
    const t = await app.tenant();
    await expect(t.entry('ann', { expiresAt: '2030-06-30T17:00' })).rejects.toThrow('a time with its zone');
  });
});

describe.concurrent('idsync lock', () => {
  test.for(KINDS)('returns once it is so, and holds until idsync unlock: %s', async (kind) => {
    const t = await app.tenant();
    const cli = cliFor(app, t);
    const ann = await made(t, kind, 'ann', { enabled: true });
    const working = await openSessions(app, ann);
    await cli.ok('lock user ann');
    expect([(await t.user('ann')).enabled, await working()]).toEqual([false, []]);

    await declare(t, kind, 'ann', { enabled: true, firstName: 'Ann' });
    await t.reaches(kind, 'ann', 'complete', 'locked until idsync unlock');
    await t.edit('ann', { enabled: true });
    await t.audit();
    await lockedOut(t, ann);

    await cli.ok('unlock user ann');
    await expectSignsIn(t, ann);
    expect(await working()).toEqual([]);
  });

  test('outlives a document that is overwritten, renamed, moved, or deleted and applied again', async () => {
    const t = await app.tenant({ editUsernameAllowed: true }, { rules: MONTH });
    const ann = await made(t, 'user', 'ann');
    await cliFor(app, t).ok('lock user ann');
    await t.write('user', 'ann', { ...(await t.read('user', 'ann')).spec, enabled: true });
    await lockedOut(t, await accountOf(t, 'user', 'ann'));
    await t.remove('user', 'ann');
    await lockedOut(t, await made(t, 'user', 'ann', { enabled: true }));
    await lockedOut(t, await made(t, 'user', 'ann', { enabled: true, username: 'anne', renamedFrom: 'ann' }));
    await lockedOut(
      t,
      await made(t, 'action', 'moved', { enabled: true, username: 'anne', movedFrom: 'user/ann' }),
    );
    expect(await t.user('anne')).toMatchObject({ id: ann.id });
  });

  test('takes a username or an email, in any case, where that is unique', async () => {
    const t = await app.tenant({ duplicateEmailsAllowed: true, loginWithEmailAllowed: false });
    const cli = cliFor(app, t);
    const ann = await made(t, 'action', 'request-1', { username: 'ann', email: 'ann@corp.example' });
    await cli.ok('lock user Ann@Corp.example');
    await lockedOut(t, ann);
    await cli.ok('unlock user ANN');
    await expectSignsIn(t, ann);

    await made(t, 'user', 'twin', { email: 'ann@corp.example' });
    const refused = await cli.run('lock user ann@corp.example');
    expect(refused.code).toBe(1);
    for (const name of ['ann', 'twin']) expect(refused.stderr).toContain(`"${name}" in realm "${t.realm}"`);
    expect(await cli.run('lock user nobody')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('"nobody"'),
    });
    await expectSignsIn(t, ann);
  });

  test('locks the user of a document that is malformed, or missing', async () => {
    const t = await app.tenant();
    const [ann, bob] = [await made(t, 'user', 'ann'), await made(t, 'user', 'bob')];
    await t.write('user', 'ann', { rolse: [] });
    await t.removeOutright('user', 'bob');
    for (const { username } of [ann, bob]) {
      await cliFor(app, t).ok(`lock user ${username}`);
      expect(await t.user(username)).toMatchObject({ enabled: false });
    }
  });

  test('does not claim success during an outage, and is made afterwards', async () => {
    const t = await app.tenant();
    const cli = cliFor(app, t);
    const ann = await made(t, 'user', 'ann');
    const unsure = { code: 1, stdout: '', stderr: expect.stringContaining('may still sign in') };
    t.gate.refuse = () => 503;
    expect(await cli.run('lock user ann --timeout 2s')).toMatchObject(unsure);
    await expectSignsIn(t, ann);
    t.gate.refuse = () => undefined;
    await lockedOut(t, ann);
  });

  test('does not claim success for an account that an administrator has made again', async () => {
    const t = await app.tenant();
    await made(t, 'user', 'ann');
    await t.asUser('ann', 'DELETE');
    await t.addUser('ann');
    const stderr = expect.stringMatching(/may still sign in: .*idsync did not make it/);
    expect(await cliFor(app, t).run('lock user ann')).toMatchObject({ code: 1, stderr });
  });

  test('is made before idsync lets go of a retained account', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'user', 'ann', { deletionPolicy: 'retain' });
    t.gate.refuse = (call) => call.startsWith('PUT') && 500;
    await t.removeOutright('user', 'ann');
    expect((await cliFor(app, t).run('lock user ann --timeout 1s')).code).toBe(1);
    await t.audit();
    t.gate.refuse = () => undefined;
    await lockedOut(t, ann);
    await eventually(async () => expect(await t.secret(ann.secretName)).toBeUndefined());
  });

  test('by an action’s name means its account in use, even if a retired one has that username', async () => {
    const t = await app.tenant();
    await made(t, 'action', 'ann');
    await t.remove('action', 'ann');
    const anne = await made(t, 'action', 'ann', person('anne'));
    await cliFor(app, t).ok('lock user ann');
    await lockedOut(t, anne);
  });

  test('unlock enables nobody whom the document has disabled', async () => {
    const t = await app.tenant();
    const cli = cliFor(app, t);
    const ann = await made(t, 'user', 'ann');
    await cli.ok('lock user ann');
    await made(t, 'user', 'ann', { enabled: false });
    expect(await cli.ok('unlock user ann')).toContain('is disabled');
    await lockedOut(t, ann);
  });
});

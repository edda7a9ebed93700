// Renaming in place. A second factor needs a real server, and is in test/keycloak-real/joiners.
import { describe, expect, test } from 'vitest';
import {
  declare,
  editInCosmos,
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

const MAY_RENAME = { editUsernameAllowed: true };
const RENAMED = { username: 'anne', renamedFrom: 'ann' };

describe.concurrent('renamedFrom', () => {
  test.for(KINDS)('keeps the id, the password and the sessions, and moves the secret: %s', async (kind) => {
    const t = await app.tenant(MAY_RENAME);
    const ann = await made(t, kind, 'ann', { roles: ['editor'] });
    const working = await openSessions(app, ann);

    const anne = await made(t, kind, 'ann', { roles: ['editor'], ...RENAMED, renamedFrom: 'Ann' });
    expect(anne).toMatchObject({ id: ann.id, password: ann.password, username: 'anne' });
    expect(anne.secretName).not.toBe(ann.secretName);
    await expectSignsIn(t, anne);
    expect(await t.secret(ann.secretName)).toBeUndefined();
    expect([await t.usernames(), await t.rolesOf('anne')]).toEqual([['anne'], ['editor']]);
    expect([await working(), await cliFor(app, t).json('get retired')]).toEqual([['refresh', 'offline'], []]);
  });

  test('keeps a password that the user has chosen, there and back', async () => {
    const t = await app.tenant(MAY_RENAME);
    const ann = await made(t, 'user', 'ann');
    await t.setPassword('ann', 'chosen-by-ann');
    await made(t, 'user', 'ann', RENAMED);
    await made(t, 'user', 'ann', { renamedFrom: 'anne' });
    await expectSignsIn(t, { ...ann, password: 'chosen-by-ann' });
  });

  test('is harmless to leave, even once somebody else has the old name', async () => {
    const t = await app.tenant(MAY_RENAME);
    await made(t, 'user', 'ann');
    const anne = await made(t, 'user', 'ann', RENAMED);
    const next = await made(t, 'user', 'next', { username: 'ann' });
    await made(t, 'user', 'ann', { ...RENAMED, firstName: 'Anne' });
    await t.audit();
    await Promise.all([expectSignsIn(t, anne), expectSignsIn(t, next)]);
  });

  test.for(KINDS)('never reaches a stranger, or another document’s user: %s', async (kind) => {
    const t = await app.tenant(MAY_RENAME, { slice: { allowAdopt: true } });
    await t.addUser('boss');
    const bob = await made(t, kind, 'bob');
    const boss = await t.user('boss');
    await made(t, kind, 'eve', { renamedFrom: 'boss', adopt: true });
    await made(t, kind, 'mallory', { renamedFrom: 'bob' });
    expect([await t.usernames(), await t.user('boss')]).toEqual([['bob', 'boss', 'eve', 'mallory'], boss]);
    await expectSignsIn(t, bob);
  });

  test.for(KINDS)('fails where the realm forbids it, and changes nothing: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann');
    const writes = t.gate.writes().length;
    await declare(t, kind, 'ann', { ...RENAMED, firstName: 'Anne', roles: ['editor'] });
    await t.reaches(kind, 'ann', 'failed', 'editUsernameAllowed');
    expect(t.gate.writes().slice(writes)).toEqual([]);
    await expectSignsIn(t, ann);

    await t.admin('PUT', '', MAY_RENAME);
    expect(await made(t, kind, 'ann', RENAMED)).toMatchObject({ id: ann.id, username: 'anne' });
  });

  test.for(['an', 'anne'])('%j, which is not the account’s name, is refused', async (renamedFrom) => {
    const t = await app.tenant(MAY_RENAME);
    const ann = await made(t, 'user', 'ann');
    await expect(t.entry('ann', { ...RENAMED, renamedFrom })).rejects.toThrow(/gave 409.*renamedFrom/);
    await editInCosmos(t, 'user', 'ann', { ...RENAMED, renamedFrom });
    await t.reaches('user', 'ann', 'failed', 'renamedFrom');
    expect(await t.usernames()).toEqual(['ann']);
    await expectSignsIn(t, ann);
  });

  test('that fails still ends access', async () => {
    const t = await app.tenant();
    const ann = await made(t, 'user', 'ann', { roles: ['editor'] });
    await t.entry('ann', { ...RENAMED, roles: [], enabled: false });
    await lockedOut(t, ann);
    await eventually(async () => expect(await t.rolesOf('ann')).toEqual([]));
  });

  test('to a name that is taken fails, and adopts nobody', async () => {
    const t = await app.tenant(MAY_RENAME);
    const ann = await made(t, 'user', 'ann');
    await t.addUser('anne');
    await t.entry('ann', { ...RENAMED, adopt: true });
    await t.reaches('user', 'ann', 'failed', 'another user has that name');
    await expectSignsIn(t, ann);
  });

  test('whose answer is lost is finished, with the same password', async () => {
    const t = await app.tenant(MAY_RENAME);
    const ann = await made(t, 'user', 'ann');
    t.gate.lose = (call, body) => call.startsWith('PUT') && body.includes('"anne"') && 502;
    const anne = await made(t, 'user', 'ann', RENAMED);
    expect([anne.id, anne.password, await t.usernames()]).toEqual([ann.id, ann.password, ['anne']]);
  });

  test('renames an account whose username is its email, even with "Edit username" off', async () => {
    const t = await app.tenant({ editUsernameAllowed: false, registrationEmailAsUsername: true });
    const as = (email) => ({ ...person('ann'), username: email, email });
    const ann = await made(t, 'user', 'ann', as('ann@example.com'));
    const anne = await made(t, 'user', 'ann', { ...as('anne@example.com'), renamedFrom: ann.username });
    expect(anne.id).toBe(ann.id);
    await expectSignsIn(t, anne);
  });

  test('is in the plan', async () => {
    const t = await app.tenant(MAY_RENAME);
    await made(t, 'user', 'ann');
    await t.keycloak({}, { suspend: true });
    await t.entry('ann', RENAMED);
    const { changes } = await cliFor(app, t).json('plan keycloak sso');
    expect(changes).toMatchObject([
      { effect: 'update', username: 'ann', details: expect.arrayContaining(['set username to "anne"']) },
    ]);
  });
});

// A slip destroys nothing. Second factors and links need a real server, and are in test/keycloak-real/accounts.
import { describe, expect, test } from 'vitest';
import {
  accountOf,
  declare,
  expectSignsIn,
  KINDS,
  lockedOut,
  made,
  restore,
  retiredIn,
  says,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

const AT_ONCE = { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' };
const WEEK = 7 * 24 * 60 * 60 * 1000;

const retired = (t) => retiredIn(app, t);
const usernamesBecome = (t, names) => eventually(async () => expect(await t.usernames()).toEqual(names));
const secretGoes = (t, { secretName }) =>
  eventually(async () => expect(await t.secret(secretName)).toBeUndefined());

/** A tenant in which ann's document has been deleted, and anne's has not. */
async function slipped(kind, options = {}) {
  const t = await app.tenant({}, options);
  const [ann, anne] = await Promise.all([made(t, kind, 'ann'), made(t, kind, 'anne')]);
  await t.remove(kind, 'ann');
  await lockedOut(t, ann);
  return { t, ann, anne };
}

describe.concurrent('a retired account', () => {
  test.for(KINDS)('comes back with its email, its roles and its secret: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann', { roles: ['editor'] });
    await t.edit('ann', { emailVerified: true });
    await t.remove(kind, 'ann');
    expect(await t.secret(ann.secretName)).toMatchObject({ password: ann.password });
    expect(await made(t, kind, 'ann')).toEqual(ann);
    expect(await t.user('ann')).toMatchObject({ email: 'ann@example.com', emailVerified: true });
    expect(await t.rolesOf('ann')).toEqual(['editor']);
  });

  test('is never pruned', async () => {
    const { t } = await slipped('action');
    await t.addUser('stranger');
    await t.keycloak(AT_ONCE);
    expect(await t.audit()).toMatchObject({ phase: 'complete' });
    expect(await t.usernames()).toEqual(['ann', 'anne']);
  });

  test('needs no audit to go on time, and is not held back by maxPrune', async () => {
    const t = await app.tenant({}, { rules: { deleteAfter: '3s', maxPrune: 0 } });
    const ann = await made(t, 'user', 'ann');
    const since = Date.now();
    await t.remove('user', 'ann');
    await usernamesBecome(t, []);
    expect(Date.now() - since).toBeGreaterThanOrEqual(3000);
    await secretGoes(t, ann);
    await eventually(async () => expect(await retired(t)).toEqual([]));
  });
});

describe.concurrent('the command line', () => {
  test('get retired lists them with their dates', async () => {
    const since = Date.now();
    const { t } = await slipped('action');
    const cli = cliFor(app, t);
    const listed = await retired(t);
    const place = { namespace: t.namespace, environment: 'dev', keycloak: 'sso', realm: t.realm };
    expect(listed).toMatchObject([{ ...place, username: 'ann', entry: expect.any(String), action: 'ann' }]);
    const [retiredAt, keptUntil] = [listed[0].retiredAt, listed[0].keptUntil].map((at) =>
      new Date(at).getTime(),
    );
    expect(retiredAt).toBeGreaterThan(since - 1000);
    expect(keptUntil - retiredAt).toBe(WEEK);

    expect(await cli.json('get retired -A')).toContainEqual(listed[0]);
    expect(await retired({ namespace: 'elsewhere' })).toEqual([]);
    const table = await cli.ok('get retired');
    for (const part of ['USERNAME', 'REALM', 'ann', t.realm]) expect(table).toContain(part);
  });

  test('purge user deletes a retired account now, and never an active one', async () => {
    const { t, ann, anne } = await slipped('user');
    const cli = cliFor(app, t);
    for (const rest of ['anne', 'nobody', 'ann --realm elsewhere', 'ann --keycloak elsewhere']) {
      expect((await cli.run(`purge user ${rest}`)).code, rest).toBe(1);
    }
    expect(await t.usernames()).toEqual(['ann', 'anne']);

    await cli.ok('purge user ann');
    expect(await t.usernames()).toEqual(['anne']);
    await secretGoes(t, ann);
    expect((await cli.run('purge user ann')).code).toBe(1);
    await expectSignsIn(t, anne);
  });

  test('purge user says what holds the deletion up', async () => {
    const { t } = await slipped('user');
    await t.keycloak({}, { suspend: true });
    const { code, stderr } = await cliFor(app, t).run('purge user ann --timeout 10s');
    expect([code, stderr]).toEqual([1, expect.stringContaining('Keycloak sso says: suspended')]);
    expect(await t.usernames()).toEqual(['ann', 'anne']);
  });

  test('purge user takes a document’s name, unless that fits several accounts', async () => {
    const t = await app.tenant();
    const cli = cliFor(app, t);
    for (const name of ['ann', 'anne']) {
      await made(t, 'action', 'request', person(name));
      await t.remove('action', 'request');
    }
    await made(t, 'action', 'request', person('annie'));
    expect((await cli.run('purge user request')).code).toBe(1);
    expect(await t.usernames()).toEqual(['ann', 'anne', 'annie']);

    await cli.ok(`purge user anne --realm ${t.realm} --keycloak sso`);
    expect(await t.usernames()).toEqual(['ann', 'annie']);
    await cli.ok('purge user request');
    expect(await t.usernames()).toEqual(['annie']);
  });
});

describe.concurrent('documents that go missing', () => {
  const NAMES = ['ann', 'bea', 'cat', 'dot'];

  /** Makes an account for each name, and then removes its documents of these kinds outright. */
  async function lose(kinds, rules, names = NAMES) {
    const t = await app.tenant({}, { rules: { deleteAfter: '0s', ...rules } });
    for (const name of names) await declare(t, kinds[0], name);
    const accounts = await Promise.all(names.map((name) => accountOf(t, kinds[0], name)));
    await t.audit();
    const backup = (await Promise.all(kinds.map((kind) => t.all(kind)))).flat();
    for (const kind of kinds) {
      await Promise.all((await t.all(kind)).map(({ metadata }) => t.removeOutright(kind, metadata.name)));
    }
    return { t, accounts, backup };
  }

  async function expectAllKept(t, accounts) {
    await t.audit();
    await t.reaches('keycloak', 'sso', 'failed', 'maxPrune');
    await t.audit();
    for (const account of accounts) {
      await expectSignsIn(t, account);
      expect(await t.secret(account.secretName)).toMatchObject({ password: account.password });
    }
  }

  const LOSSES: any[] = [
    ['actions', ['action']],
    ['actions and their entries', ['action', 'user']],
    ['plain entries', ['user']],
  ];

  test.for(LOSSES)('beyond maxPrune cost no account, and can be restored: %s', async ([, kinds]) => {
    const { t, accounts, backup } = await lose(kinds, { maxPrune: 3 });
    await expectAllKept(t, accounts);
    for (const document of backup) await restore(app.services, document);
    await t.audit();
    await t.reaches('keycloak', 'sso', 'complete');
    for (const account of accounts) expect(await accountOf(t, kinds[0], account.username)).toEqual(account);
  });

  test.for(LOSSES)('take their accounts once maxPrune is raised: %s', async ([, kinds]) => {
    const { t, accounts } = await lose(kinds, { maxPrune: 3 });
    await expectAllKept(t, accounts);
    await t.keycloak({ maxPrune: 4, deleteAfter: '0s' });
    await usernamesBecome(t, []);
    for (const account of accounts) await secretGoes(t, account);
    await t.reaches('keycloak', 'sso', 'complete');
  });

  test('find their accounts when they are applied afresh', async () => {
    const { t, accounts } = await lose(['action', 'user'], { maxPrune: 3 });
    await expectAllKept(t, accounts);
    for (const account of accounts) expect(await made(t, 'action', account.username)).toEqual(account);
  });

  test('count together with strangers', async () => {
    const { t, accounts } = await lose(['action'], { ...AT_ONCE, maxPrune: 2 }, ['ann', 'bea']);
    await t.addUser('stranger');
    await expectAllKept(t, accounts);
    expect(await t.usernames()).toEqual(['ann', 'bea', 'stranger']);
  });

  test('do not hold back a deletion that somebody asked for', async () => {
    const { t, accounts } = await lose(['action'], { maxPrune: 0 }, ['ann']);
    await made(t, 'action', 'leaver');
    await expectAllKept(t, accounts);
    await t.remove('action', 'leaver');
    expect(await t.usernames()).toEqual(['ann']);
  });
});

describe.concurrent('other slips', () => {
  test.for([
    ['action', 'service-account-orders'],
    ['user', 'Service-Account-Orders'],
  ])('a service account’s name is refused: %s, %s', async ([kind, username]) => {
    const t = await app.tenant();
    const params = { ActionType: 'user', username };
    const spec =
      kind === 'user'
        ? { keycloak: 'sso', realm: t.realm, username }
        : { serviceType: 'keycloak', slice: 'shop', params };
    await t.write(kind, 'orders', spec);
    await eventually(async () =>
      expect((await t.read(kind, 'orders')).status?.phase).toMatch(/failed|blocked/),
    );
    await says(t, kind, 'orders', 'service-account-');
    expect([await t.user('service-account-orders'), t.gate.writes()]).toEqual([undefined, []]);
  });

  test.for(KINDS)('a role that is no longer listed goes, though another is unknown: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann', { roles: ['viewer', 'editor'] });
    await declare(t, kind, 'ann', { roles: ['viewer', 'edtior'] });
    await t.reaches(kind, 'ann', 'failed', 'edtior');
    expect(await t.rolesOf('ann')).toEqual(['viewer']);
    expect(await made(t, kind, 'ann', { roles: ['viewer', 'editor'] })).toEqual(ann);
    expect(await t.rolesOf('ann')).toEqual(['editor', 'viewer']);
  });
});

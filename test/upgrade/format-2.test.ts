// The current build, started on what release ebb7502 left in mid-flight. make-format-2.ts says how each user,
// who is named after their state, came to be in it. The tests of one upgrade build on each other.
import { describe, expect, test } from 'vitest';
import { findAll } from '../../src/runtime/store.ts';
import { control } from '../support/cloud.ts';
import { person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { AUDIENCE } from '../support/keycloak-workloads.ts';
import { DAY, OWN_PASSWORD } from './fixture.ts';
import { daysUntil, naming, useUpgrade } from './upgraded.ts';

const REALMS = ['shop', 'staff', 'brief'];
const SETTLED = ['action', 'user'].flatMap((kind) =>
  ['made', 'adopted', 'vault'].map((how) => [kind, `${kind === 'user' ? 'entry' : kind}-${how}`]),
);
/** Documents had asked for these changes, and the release had not finished them. */
const UNFINISHED = ['half-intended', 'half-created', 'half-unlimited', 'renaming-to', 'deleting-begun'];
/** The retired accounts that have a date, and why each was retired. */
const DATED = {
  'replaced-plain': 'replacement',
  'replaced-adopted': 'replacement',
  'deleted-made': 'deletion',
  'deleted-adopted': 'deletion',
  'pruned-stranger': 'pruning',
};
/** The documents that name another user than they have: the one that each has, and the one that it names. */
const MISMATCHED = [
  ['stalled', 'stalled-first', 'stalled-second'],
  ['halfway', 'halfway-first', 'halfway-second'],
  ['replacer-overdue', 'replacer-overdue', 'replaced-overdue'],
];
const WAITING = [
  ['user', 'waiting-entry', 'wanted'],
  ['action', 'waiting-action', 'wanted-expired'],
];

function useFormat2(age) {
  /** `users` and `records` are by username. No record is read once the current build has started. */
  const before: any = {};
  const upgrade = useUpgrade('format-2', age, async () => {
    const ofType = (type) => findAll(app.state, { where: [['type', '=', type]] });
    before.records = Object.fromEntries((await ofType('user')).map((each) => [each.username, each]));
    before.history = (await ofType('history')).map(({ happening }) => happening);
    before.clients = await clients();
    before.users = {};
    for (const name of await usernames()) before.users[name] = await look(name);
  });
  const { app, realm } = upgrade;

  const realmOf = (name) => realm(before.records[name].realm);
  const usernames = async () =>
    (await Promise.all<string[]>(REALMS.map((name) => realm(name).usernames()))).flat().sort();

  /** The secret that the release kept for a user. */
  async function secretOf(name) {
    const { secret, vault } = before.records[name];
    return secret && (app.namedVaults[vault] ?? app.vault).get(secret);
  }

  /** All that can be seen of a user from outside. The stand-in dates a credential each time that it is set. */
  async function look(name) {
    const hands = realmOf(name);
    const [account, secret] = [await hands.user(name), await secretOf(name)];
    if (!account) return { account, secret };
    const credentials = await hands.asUser(name, 'GET', '/credentials');
    return { account, secret, credentials, roles: await hands.rolesOf(name) };
  }

  /** The workloads' clients, by "realm/clientId". */
  async function clients() {
    const found = {};
    for (const name of REALMS) {
      for (const client of await realm(name).admin('GET', '/clients'))
        if (client.clientId.startsWith('workload-')) found[`${name}/${client.clientId}`] = client;
    }
    return found;
  }

  return {
    ...upgrade,
    before,
    look,
    clients,
    usernames,
    realmOf,
    secretOf,
    expectUntouched: async (...names) => {
      for (const name of names) expect(await look(name), name).toEqual(before.users[name]);
    },
    /** With the password that they had before the upgrade, and as the same account. */
    expectSignsIn: async (name) => {
      const { account, secret } = before.users[name];
      const password = secret ? JSON.parse(secret.value).password : OWN_PASSWORD;
      expect((await app.server.signIn(realmOf(name).realm, name, password)).sub, name).toBe(account.id);
    },
  };
}

describe('an upgrade a minute after the release stopped', () => {
  const upgrade = useFormat2(60_000);
  const { app, documents, cli, call, list, edit, sync, retired, realm, stepsLeft } = upgrade;
  const { before, look, clients, realmOf, secretOf, expectUntouched, expectSignsIn } = upgrade;
  const { read, reaches } = documents;

  const declare = (name, fields = {}) =>
    documents.apply('user', name, { keycloak: 'sso', realm: 'shop', ...person(name), ...fields });

  async function reachesFor(kind, name, phase, reason, ...parts) {
    await reaches(kind, name, phase, ...parts);
    const { conditions } = (await read(kind, name)).status;
    expect(conditions, name).toContainEqual(expect.objectContaining({ type: 'Ready', reason }));
  }

  /** Gives the claims that the password in a complete document's secret gets. */
  async function signIn(kind, name) {
    const { status } = await reaches(kind, name, 'complete');
    const { realm, username, password } = JSON.parse((await app.vault.get(status.secretName)).value);
    return app.server.signIn(realm, username, password);
  }

  async function expectDatesKept() {
    for (const [name, cause] of Object.entries(DATED)) {
      const { retiredAt, keptUntil, ...rest } = await retired(name);
      const seconds = (time) => Math.floor(new Date(time).getTime() / 1000);
      const was = before.records[name];
      expect([retiredAt, keptUntil].map(seconds), name).toEqual([was.retiredAt, was.keptUntil].map(seconds));
      expect(rest.cause, name).toBe(cause);
    }
  }

  // No periodic run is due yet, and no sync has been asked for, so none can cover for work that was dropped.
  describe('finishes what documents had asked for', () => {
    test.each(['half-intended', 'half-created'])('%s completes, as the same account', async (name) => {
      const claims = await signIn('user', name);
      expect(claims.sub).toBe(before.users[name].account.id);
      expect(claims.realm_access.roles).toContain('viewer');
    });

    test('the rename ends with one account, its password, and only the new secret', async () => {
      const was = before.users['renaming-to'];
      const claims = await signIn('user', 'renaming');
      expect(claims).toMatchObject({ sub: was.account.id, preferred_username: 'renaming-to' });
      expect(await look('renaming-to')).toMatchObject({
        credentials: was.credentials,
        roles: ['editor', 'viewer'],
      });
      expect(await realm().user('renaming-from')).toBeUndefined();
      await eventually(async () => expect(await secretOf('renaming-from')).toBeUndefined());
    });

    test('the deletion that had begun is not turned into a retirement', async () => {
      await documents.gone('user', 'deleting-begun');
      expect(await look('deleting-begun')).toEqual({});
      expect(await retired('deleting-begun')).toBeUndefined();
    });
  });

  describe('by itself', () => {
    test('writes nothing else to Keycloak or a vault, even after every key has run', async () => {
      await cli.ok('sync --all');
      await sync('users', 'workloads', 'keycloaks');
      const ids = UNFINISHED.map((name) => before.users[name].account.id);
      expect(app.gate.writes().filter((write) => !ids.some((id) => write.includes(id)))).toEqual([]);

      const everybody = Object.keys(before.users);
      await expectUntouched(...everybody.filter((name) => !UNFINISHED.includes(name)));
      expect(await upgrade.usernames()).toEqual(everybody.filter((name) => name !== 'deleting-begun'));
      expect(await clients()).toEqual(before.clients);
    });

    test.each(SETTLED)('leaves %s %s complete, with its secret and its password', async (kind, name) => {
      const { status } = await reaches(kind, name, 'complete');
      const { secret, vault } = before.records[name];
      expect([status.secretName, status.vault]).toEqual([secret, vault]);
      await expectSignsIn(name);
    });

    test('keeps the dates and the causes of retired accounts', expectDatesKept);

    test('gives no date to the replaced account that was overdue and held back', async () => {
      const held = await retired('replaced-overdue');
      expect(held).toMatchObject({ cause: 'replacement' });
      expect(held).not.toHaveProperty('keptUntil');
    });

    test('releases the replaced account that is retained, and a second account that was half made', async () => {
      const users = (await cli.json('get retired')).filter(({ isClient }) => !isClient);
      expect(users.map(({ username }) => username).sort()).toEqual(
        [...Object.keys(DATED), 'replaced-overdue'].sort(),
      );
      await expectSignsIn('replaced-retained');
    });

    test('leaves complete the documents whose replacement had finished', async () => {
      await reaches('action', 'replacer-plain', 'complete');
      for (const name of ['replacer-adopted', 'replacer-retained']) await reaches('user', name, 'complete');
      for (const how of ['plain', 'adopted', 'retained']) await expectSignsIn(`replacer-${how}`);
    });

    test.each(MISMATCHED)('fails %s, which keeps the account %s', async (name, has) => {
      await reachesFor('user', name, 'failed', 'AccountChanged', 'renamedFrom', 'a new document');
      await expectSignsIn(has);
    });

    test('finishes no replacement once its fault is mended', async () => {
      for (const name of ['shop', 'brief']) await realm(name).admin('POST', '/roles', { name: 'auditor' });
      await sync('users');
      expect(await realm().user('stalled-second')).toBeUndefined();
      await expectUntouched('stalled-first', 'replacer-overdue', 'replaced-overdue');
    });

    test('fails actions that have roles on a slice with no list, and takes no role away', async () => {
      await reaches('action', 'unlimited-roles', 'failed', 'allowedRoles', 'allowedClientRoles');
      await reaches('action', 'half-unlimited', 'failed', 'allowedRoles');
      expect(await realm().rolesOf('unlimited-roles')).toEqual(['shop-app:refund', 'viewer']);
      await expectSignsIn('unlimited-roles');
    });

    test('gives the half-made user of that slice nothing yet', () => expectUntouched('half-unlimited'));

    test('lets workloads sign in, and lists the client that is kept after a move, with its date', async () => {
      for (const name of ['workload-live', 'workload-moved']) {
        await reaches('workload', name, 'complete');
        const oid = before.clients[`shop/${name}`].attributes['jwt.credential.sub'];
        const { token } = await control(app.cloud, 'POST', '/tokens', { oid, audience: AUDIENCE });
        const reply = await app.server.grant('shop', {
          grant_type: 'client_credentials',
          client_assertion_type: 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer',
          client_assertion: token,
        });
        expect(reply).toHaveProperty('access_token');
      }
      const kept = await retired('workload-moved');
      expect(kept).toMatchObject({ isClient: true, realm: 'staff' });
      expect(daysUntil(kept.keptUntil)).toBe(30);
    });

    test('keeps the whole history, and files once each step that was untold', async () => {
      const history = await list('history');
      for (const happening of before.history) expect(history).toContainEqual(happening);
      const lines = async (name) =>
        (await call('GET', `history/users/default/${name}`)).items
          .filter(({ type }) => type === 'change')
          .flatMap(({ what, perhaps = [] }) => [...what, ...perhaps]);
      for (const name of ['untold', 'half-intended']) {
        const untold = before.records[name].untold.flatMap(({ happening }) => happening.perhaps);
        const told = await lines(name);
        expect(untold).not.toEqual([]);
        for (const line of untold)
          expect(
            told.filter((each) => each === line),
            name,
          ).toEqual([line]);
      }
    });

    test("finds a replaced account's history by its username, and by its document", async () => {
      const past = before.history.filter(({ account }) => account?.username === 'replaced-plain');
      expect(past.flatMap(({ what }) => what)).toContain('disable');
      for (const path of ['users/default/replaced-plain', 'actions/default/replacer-plain'])
        expect((await call('GET', `history/${path}`)).items).toEqual(expect.arrayContaining(past));
    });

    test('has doctor name each document that needs a step, and no other', async () => {
      expect((await cli.run('doctor')).code).toBe(1);
      const steps = await stepsLeft();
      expect(steps).toMatch(naming('sso', 'keepReplaced'));
      expect(steps).toMatch(naming('unlimited', 'allowedRoles'));
      expect(steps).toMatch(naming('unlimited', 'allowedClientRoles'));
      for (const name of [...MISMATCHED.map(([name]) => name), ...WAITING.map(([, name]) => name)])
        expect(steps).toMatch(naming(name));
      expect(steps).not.toMatch(/(action|entry)-(made|adopted|vault)|replacer-(plain|adopted|retained)/);
    });
  });

  describe.concurrent('afterwards', () => {
    test('a lock holds until unlock', async () => {
      await reachesFor('user', 'locked', 'complete', 'UserLocked');
      await cli.ok('unlock user locked');
      await expectSignsIn('locked');
    });

    test('an expiry holds until it is moved', async () => {
      await reachesFor('user', 'expired', 'complete', 'UserExpired');
      await edit('user', 'expired', { expiresAt: '2999-01-01' });
      await reaches('user', 'expired', 'complete');
      await expectSignsIn('expired');
    });

    test('enabled: true enables somebody whom enabled: false had disabled, and leaving it out does not', async () => {
      await edit('user', 'disabled', { enabled: undefined });
      await reaches('user', 'disabled', 'complete');
      await expectUntouched('disabled');
      await edit('user', 'disabled', { enabled: true });
      await reaches('user', 'disabled', 'complete');
      await expectSignsIn('disabled');
    });

    test('somebody whom an administrator had disabled stays so through an edit, until unlock', async () => {
      const name = 'admin-disabled';
      await edit('user', name, { lastName: 'Else' });
      await reachesFor('user', name, 'complete', 'UserDisabled', 'idsync unlock');
      expect(await realm().user(name)).toMatchObject({ lastName: 'Else', enabled: false });
      await cli.ok(`unlock user ${name}`);
      await expectSignsIn(name);
    });

    test.each([
      ['action', 'action-vault', 14],
      ['user', 'entry-made', 14],
      ['action', 'action-adopted', undefined],
      ['user', 'entry-adopted', undefined],
    ])(
      'deleting %s %s retires the account, and applying it again brings that back',
      async (kind, name, days) => {
        const { spec } = await read(kind, name);
        await documents.remove(kind, name);
        const { keptUntil } = await retired(name);
        expect([(await realm().user(name)).enabled, keptUntil && daysUntil(keptUntil)]).toEqual([
          false,
          days,
        ]);
        await documents.apply(kind, name, spec);
        await reaches(kind, name, 'complete');
        await expectSignsIn(name);
      },
    );

    test('a retained user outlives their document and an audit, and needs no adopt to come back', async () => {
      const { spec } = await read('user', 'retained');
      await documents.remove('user', 'retained');
      await sync('keycloaks');
      expect(await look('retained')).toEqual({ ...before.users.retained, secret: undefined });
      await documents.apply('user', 'retained', spec);
      await reaches('user', 'retained', 'complete');
      expect(await realm('staff').user('retained')).toEqual(before.users.retained.account);
    });

    test.each(WAITING)('%s %s stays refused after %s is deleted and purged', async (kind, name, wanted) => {
      await documents.remove('user', wanted);
      await cli.ok(`sync ${kind} ${name}`);
      expect(await realm().user(wanted)).toMatchObject({
        id: before.users[wanted].account.id,
        enabled: false,
      });
      await cli.ok(`purge user ${wanted}`);
      await cli.ok(`sync ${kind} ${name}`);
      await reachesFor(kind, name, 'failed', 'AlreadyDeclared', 'already declared by');
      expect(await realm().user(wanted)).toBeUndefined();
    });
  });

  describe('the steps', () => {
    test('keepReplaced is refused, and taking it out moves no date', async () => {
      const { realms } = (await read('keycloak', 'sso')).spec;
      await expect(edit('keycloak', 'sso', { suspend: false })).rejects.toThrow(/keepReplaced.*deleteAfter/);
      await edit('keycloak', 'sso', { realms: realms.map(({ keepReplaced: _, ...rest }) => rest) });
      await sync('keycloaks');
      await expectDatesKept();
      expect(await stepsLeft()).not.toContain('keepReplaced');
    });

    test('listing the roles in the slice completes its actions, the half-made one too', async () => {
      await edit('slice', 'unlimited', {
        allowedRoles: ['viewer'],
        allowedClientRoles: { 'shop-app': ['refund'] },
      });
      await reaches('action', 'unlimited-roles', 'complete');
      await expectUntouched('unlimited-roles');
      const claims = await signIn('action', 'half-unlimited');
      expect(claims.sub).toBe(before.users['half-unlimited'].account.id);
      expect(claims.realm_access.roles).toContain('viewer');
    });

    test.concurrent.each(MISMATCHED)('%s completes once it names %s again', async (name, has, named) => {
      await edit('user', name, { ...person(has), roles: ['viewer'] });
      await reaches('user', name, 'complete');
      await expectUntouched(has);
      expect(await realmOf(has).user(named)).toEqual(before.users[named]?.account);
    });

    test('a document that was waiting gets the free name once it is edited', async () => {
      await edit('user', 'waiting-entry', { lastName: 'Else' });
      const { sub, preferred_username } = await signIn('user', 'waiting-entry');
      expect([preferred_username, sub === before.users.wanted.account.id]).toEqual(['wanted', false]);
    });

    test('doctor passes once the last is taken', async () => {
      expect(await stepsLeft()).toContain('waiting-action');
      await documents.remove('action', 'waiting-action');
      await sync('keycloaks');
      await eventually(() => cli.ok('doctor'));
    });
  });

  describe.concurrent('a retired account', () => {
    test('comes back to its action', async () => {
      const params = { ActionType: 'user', ...person('deleted-made'), roles: ['viewer'] };
      await documents.apply('action', 'deleted-made', { serviceType: 'keycloak', slice: 'shop', params });
      await reaches('action', 'deleted-made', 'complete');
      await expectSignsIn('deleted-made');
    });

    test('comes back to its entry', async () => {
      await declare('deleted-adopted', { adopt: true });
      await reaches('user', 'deleted-adopted', 'complete');
      await expectSignsIn('deleted-adopted');
    });

    test.each(['replaced-plain', 'replaced-adopted', 'replaced-overdue', 'pruned-stranger'])(
      'keeps its name from a new document, unless that adopts: %s',
      async (name) => {
        const fields = { realm: realmOf(name).realm, ...person(name) };
        await declare(`new-${name}`, fields);
        await reachesFor('user', `new-${name}`, 'failed', 'NameReserved', 'adopt', 'purge');
        await expectUntouched(name);
        await declare(`new-${name}`, { ...fields, adopt: true });
        await reaches('user', `new-${name}`, 'complete');
        await expectSignsIn(name);
        expect(await retired(name)).toBeUndefined();
      },
    );
  });
});

describe('an upgrade after every date has passed', () => {
  const { before, look, clients, sync, usernames, expectUntouched } = useFormat2(40 * DAY);

  test('deletes the accounts and the client that had a date, and touches nobody else', async () => {
    await eventually(async () => {
      for (const name of [...Object.keys(DATED), 'deleting-begun'])
        expect(await look(name), name).toEqual({});
      expect(await clients()).toEqual({ ...before.clients, 'staff/workload-moved': undefined });
    });
    await sync('actions', 'users', 'keycloaks');
    const staying = Object.keys(before.users).filter((name) => !(name in DATED) && name !== 'deleting-begun');
    expect(await usernames()).toEqual(staying);
    await expectUntouched(...staying.filter((name) => !UNFINISHED.includes(name)));
  });
});

// Access ends when asked, and stays ended. What needs a real server is in test/keycloak-real/lock-outs.
import { describe, expect, test } from 'vitest';
import {
  addStranger,
  connectAsAdministrator,
  declare,
  editInCosmos,
  expectSignsIn,
  grantsOf,
  KINDS,
  lockedOut,
  made,
  openSessions,
  reachesFor,
  says,
} from '../support/keycloak-accounts.ts';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { named, newRealm, person } from '../support/keycloak-realm.ts';
import { eventually } from '../support/keycloak-tenant.ts';

const app = useKeycloakApp();

const HARSHEST = { prune: 'all', pruneAfter: '0s', deleteAfter: '0s' };
const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();

describe.concurrent('a deletion that only retires', () => {
  test.for(KINDS)('ends access and sessions, though the document is bad: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann');
    const working = await openSessions(app, ann);
    await editInCosmos(t, kind, 'ann', { firstName: '<b>', rolse: ['viewer'] });
    await says(t, kind, 'ann', 'rolse');
    await t.remove(kind, 'ann');
    expect(await t.user('ann')).toMatchObject({ ...person('ann'), enabled: false });
    await t.edit('ann', { enabled: true });
    expect(await working()).toEqual([]);
  });

  test.for(KINDS)(
    'is not done while the server accepts the lock-out and does not keep it: %s',
    async (kind) => {
      const t = await app.tenant();
      const ann = await made(t, kind, 'ann');
      t.gate.refuse = (call) => call.startsWith('PUT') && new Response(null, { status: 204 });
      await t.askToDelete(kind, 'ann');
      await t.sync(kind, 'ann');
      await t.audit();
      expect(await t.read(kind, 'ann')).toBeDefined();
      t.gate.refuse = () => undefined;
      await t.audit();
      await t.gone(kind, 'ann');
      await lockedOut(t, ann);
    },
  );
});

describe.concurrent('somebody whom an administrator has disabled', () => {
  const countsAsLocked = (t, kind, name) =>
    reachesFor(t, kind, name, 'complete', 'UserDisabled', 'idsync unlock');

  async function disabledByHand(kind) {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann', { enabled: true });
    const working = await openSessions(app, ann);
    await t.edit('ann', { enabled: false });
    return { t, ann, working };
  }

  test.for(KINDS)('is enabled by no audit or edit, but by unlock, which signs them out: %s', async (kind) => {
    const { t, ann, working } = await disabledByHand(kind);
    await t.audit();
    await lockedOut(t, ann);
    await countsAsLocked(t, kind, 'ann');
    await made(t, kind, 'ann', { enabled: true, lastName: 'Changed' });
    expect(await t.user('ann')).toMatchObject({ enabled: false, lastName: 'Changed' });

    await cliFor(app, t).ok('unlock user ann');
    await expectSignsIn(t, ann);
    expect(await working()).toEqual([]);
  });

  test.for(KINDS)(
    'can be enabled by an administrator too, and their old sessions stay ended: %s',
    async (kind) => {
      const { t, ann, working } = await disabledByHand(kind);
      await t.audit();
      await countsAsLocked(t, kind, 'ann');
      await t.edit('ann', { enabled: true });
      await t.audit();
      expect(await working()).toEqual([]);
      await expectSignsIn(t, ann);
      await eventually(async () =>
        expect((await t.read(kind, 'ann')).status.message).not.toContain('unlock'),
      );
    },
  );

  test.for(KINDS)('stays disabled when a reason of idsync’s own comes and goes: %s', async (kind) => {
    const { t, ann } = await disabledByHand(kind);
    for (const comes of [
      () => made(t, kind, 'ann', { enabled: false }),
      () => made(t, kind, 'ann', { enabled: true, expiresAt: '2001-01-01' }),
      () => t.remove(kind, 'ann'),
    ]) {
      await comes();
      await made(t, kind, 'ann', { enabled: true });
      await lockedOut(t, ann);
    }
  });

  test.for(KINDS)('stays disabled, though idsync has disabled and enabled them before: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann', { enabled: false });
    await made(t, kind, 'ann', { enabled: true });
    await expectSignsIn(t, ann);
    await t.edit('ann', { enabled: false });
    await t.audit();
    await lockedOut(t, ann);
  });

  test.for(KINDS)('is not enabled by an adoption with enabled: true: %s', async (kind) => {
    const t = await app.tenant({}, { slice: { allowAdopt: true } });
    const sam = await addStranger(t, 'sam', { enabled: false });
    await declare(t, kind, 'sam', { adopt: true, enabled: true });
    await countsAsLocked(t, kind, 'sam');
    await lockedOut(t, sam);
  });
});

describe.concurrent('somebody whom the document has disabled', () => {
  test.for(KINDS)('stays so when enabled is left out: %s', async (kind) => {
    const t = await app.tenant();
    const ann = await made(t, kind, 'ann');
    await made(t, kind, 'ann', { enabled: false });
    await made(t, kind, 'ann');
    await lockedOut(t, ann);
    await made(t, kind, 'ann', { enabled: true });
    await expectSignsIn(t, ann);
  });
});

describe.concurrent('while the Keycloak is suspended', () => {
  async function suspend(t, rules = {}) {
    await t.keycloak(rules, { suspend: true });
    await t.reaches('keycloak', 'sso', 'blocked', 'suspended');
  }

  test.for(KINDS)('lock and unlock go through: %s', async (kind) => {
    const t = await app.tenant();
    const cli = cliFor(app, t);
    const [ann, sam] = await Promise.all([made(t, kind, 'ann'), addStranger(t, 'sam')]);
    await suspend(t);
    for (const account of [ann, sam]) {
      const working = await openSessions(app, account);
      await cli.ok(`lock user ${account.username}`);
      expect(await t.user(account.username)).toMatchObject({ enabled: false });
      await cli.ok(`unlock user ${account.username}`);
      await expectSignsIn(t, account);
      expect(await working()).toEqual([]);
    }
  });

  test.for(KINDS)(
    'an expiry and enabled: false go through, without the rest of the edit: %s',
    async (kind) => {
      const t = await app.tenant();
      const [ann, bob] = await Promise.all([made(t, kind, 'ann'), made(t, kind, 'bob')]);
      await suspend(t);
      const rest = { lastName: 'Changed', roles: ['editor'] };
      await declare(t, kind, 'ann', { ...rest, enabled: false });
      await declare(t, kind, 'bob', { ...rest, expiresAt: inSeconds(3) });
      for (const account of [ann, bob]) {
        await lockedOut(t, account);
        const { username } = account;
        expect([(await t.user(username)).lastName, await t.rolesOf(username)]).toEqual(['Body', []]);
      }
    },
  );

  test.for(KINDS)('edits, repairs, pruning and deletions wait: %s', async (kind) => {
    const t = await app.tenant({}, { rules: HARSHEST });
    await Promise.all(['ann', 'bob', 'cal'].map((name) => made(t, kind, name, { roles: ['viewer'] })));
    await suspend(t, HARSHEST);
    await declare(t, kind, 'ann', { roles: ['viewer', 'editor'] });
    await t.mapRole('DELETE', 'bob', 'viewer');
    await t.askToDelete(kind, 'cal');
    await t.addUser('sam');
    for (const name of ['ann', 'cal']) await says(t, kind, name, 'suspended');
    await t.audit();
    const state = async () => [await t.usernames(), await t.rolesOf('ann'), await t.rolesOf('bob')];
    expect(await state()).toEqual([['ann', 'bob', 'cal', 'sam'], ['viewer'], []]);
    expect(await t.user('sam')).toMatchObject({ enabled: true });

    await t.keycloak(HARSHEST);
    await eventually(async () =>
      expect(await state()).toEqual([['ann', 'bob'], ['editor', 'viewer'], ['viewer']]),
    );
  });
});

describe.concurrent('idsync lock', () => {
  test.for(['Sam', 'Sam@Example.com'])(
    'locks the stranger %s, and otherwise leaves them alone',
    async (name) => {
      const t = await app.tenant();
      const cli = cliFor(app, t);
      const sam = await addStranger(t, 'sam');
      await t.mapRole('POST', 'sam', 'editor');
      const working = await openSessions(app, sam);
      await cli.ok(`lock user ${name}`);
      expect(await t.user('sam')).toMatchObject({ ...person('sam'), enabled: false });
      expect([await t.rolesOf('sam'), await t.all('user')]).toEqual([['editor'], []]);

      await t.edit('sam', { enabled: true });
      await t.audit();
      await lockedOut(t, sam);
      await cli.ok(`unlock user ${name}`);
      await expectSignsIn(t, sam);
      expect(await working()).toEqual([]);
    },
  );

  test('keeps a stranger from being pruned, until unlock forgets them', async () => {
    const t = await app.tenant();
    const cli = cliFor(app, t);
    const [sam] = await Promise.all([addStranger(t, 'sam'), t.addUser('tom')]);
    await cli.ok('lock user sam');
    await t.keycloak(HARSHEST);
    await t.audit();
    expect(await t.usernames()).toEqual(['sam']);

    await t.keycloak();
    await cli.ok('unlock user sam');
    await expectSignsIn(t, sam);
    await t.keycloak(HARSHEST);
    await eventually(async () => expect(await t.usernames()).toEqual([]));
  });

  test('lists the accounts of one email by realm, and takes --realm for one or --all', async () => {
    const [t, second, third] = await Promise.all([
      app.tenant({}, { bare: true }),
      newRealm(app.server),
      newRealm(app.server),
    ]);
    const homes = Object.entries<any>({ ann: t, anna: second, annie: third });
    await connectAsAdministrator(app, t);
    await t.keycloak({}, { realms: homes.map(([, { realm }]) => ({ name: realm, prune: 'owned' })) });
    await t.slice({ realm: second.realm });
    const email = 'ann@corp.example';
    await Promise.all([
      t.entry('ann', { email }),
      t.action('anna', { email }),
      third.addUser('annie', { email }),
    ]);
    await Promise.all([t.reaches('user', 'ann', 'complete'), t.reaches('action', 'anna', 'complete')]);
    const cli = cliFor(app, t);
    const enabled = () => Promise.all(homes.map(async ([name, home]) => (await home.user(name)).enabled));

    const { code, stderr } = await cli.run(`lock user ${email}`);
    expect([code, await enabled()]).toEqual([1, [true, true, true]]);
    for (const part of [...homes.map(([name, { realm }]) => `"${name}" in realm "${realm}"`), '--all'])
      expect(stderr).toContain(part);
    await cli.ok(`lock user ${email} --realm ${second.realm}`);
    expect(await enabled()).toEqual([true, false, true]);
    await cli.ok(`lock user ${email} --all`);
    expect(await enabled()).toEqual([false, false, false]);
    await cli.exits(1, `unlock user ${email}`);
    await cli.ok(`unlock user ${email} --all`);
    expect(await enabled()).toEqual([true, true, true]);
  });
});

describe.concurrent('sessions and offline tokens', () => {
  test.for(KINDS)('end with a new passwordRevision, and later ones last: %s', async (kind) => {
    const t = await app.tenant();
    const earlier = await openSessions(app, await made(t, kind, 'ann'));
    const ann = await made(t, kind, 'ann', { passwordRevision: 2 });
    expect(await earlier()).toEqual([]);

    const later = await openSessions(app, ann);
    await made(t, kind, 'ann', { passwordRevision: 2, lastName: 'Changed' });
    expect(await later()).toEqual(['refresh', 'offline']);
  });

  test.for(KINDS)('end when password: none removes the password: %s', async (kind) => {
    const t = await app.tenant();
    const working = await openSessions(app, await made(t, kind, 'ann'));
    await declare(t, kind, 'ann', { password: 'none' });
    await t.reaches(kind, 'ann', 'complete');
    expect(await working()).toEqual([]);
  });

  test('end with a new passwordRevision even if the first sign-out fails', async () => {
    const t = await app.tenant();
    const working = await openSessions(app, await made(t, 'user', 'ann'));
    let logouts = 0;
    t.gate.refuse = (call) => call.endsWith('/logout') && ++logouts === 1 && 503;
    await made(t, 'user', 'ann', { passwordRevision: 2 });
    expect(await working()).toEqual([]);
  });
});

describe.concurrent('an account that was renamed in Keycloak', () => {
  test.for(KINDS.flatMap((kind) => ['ann', 'anne'].map((username) => [kind, username])))(
    'loses what its refused document drops: %s, which says %s',
    async ([kind, username]) => {
      const t = await app.tenant(
        {
          editUsernameAllowed: true,
          roles: { client: { 'shop-app': named('buy') } },
          groups: named('staff'),
        },
        { slice: { allowedGroups: ['/staff'] } },
      );
      const grants = {
        roles: ['viewer', 'editor'],
        clientRoles: { 'shop-app': ['buy'] },
        groups: ['/staff'],
      };
      const { id } = await made(t, kind, 'ann', grants);
      await t.edit('ann', { username: 'anne' });
      await editInCosmos(t, kind, 'ann', {
        username,
        roles: ['viewer'],
        clientRoles: {},
        groups: [],
        rolse: 1,
      });
      await says(t, kind, 'ann', 'rolse');
      await eventually(async () =>
        expect(await grantsOf(t, (await t.admin('GET', `/users/${id}`)).username)).toEqual(['viewer']),
      );
    },
  );
});

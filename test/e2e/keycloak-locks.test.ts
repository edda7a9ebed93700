// `idsync lock` where it is hardest: before the account is made, in a crowd, and on a workload.
import { describe, expect, test } from 'vitest';
import { useKeycloakApp } from '../support/keycloak-app.ts';
import { cliFor } from '../support/keycloak-cli.ts';
import { eventually } from '../support/keycloak-tenant.ts';
import { hasFederatedSignIn, workloadTenant } from '../support/keycloak-workloads.ts';

const app = useKeycloakApp();

const post = (t, verb, path) =>
  fetch(`${app.apiUrl}/api/manage/${verb}/${path.replace('/', `/${t.namespace}/`)}`, {
    method: 'POST',
    headers: { 'x-functions-key': app.apiKey },
  });

/** The writes that enable an account or a client, from now on. */
function enablings(t, hold: (call: string) => unknown = () => undefined) {
  const calls: string[] = [];
  t.gate.refuse = (call, body) => (body.includes('"enabled":true') && calls.push(call), hold(call));
  return calls;
}

describe.concurrent('a lock that comes before the account', () => {
  const ANN = { username: 'ann.b', email: 'ann@example.com' };

  test.for([
    [
      'an entry with an unknown role',
      'user',
      'ann',
      (t) => t.entry('ann', { ...ANN, roles: ['veiwer'] }),
      'failed',
    ],
    [
      'an entry with a mistyped realm',
      'user',
      ANN.username,
      (t) => t.entry('ann', { ...ANN, realm: 'shpo' }),
      'failed',
    ],
    ['an action that waits for its slice', 'action', 'ann', (t) => t.action('ann', ANN, 'later'), 'blocked'],
    [
      'an action that is refused',
      'action',
      ANN.email,
      (t) => t.action('ann', { ...ANN, rolse: [] }),
      'failed',
    ],
  ] as const)('holds until unlock, for %s', async ([, kind, name, apply, phase]) => {
    const t = await app.tenant();
    const cli = cliFor(app, t);
    const enabled = enablings(t);
    await apply(t);
    await t.reaches(kind, 'ann', phase);
    expect(await cli.ok(`lock user ${name}`)).toContain('no account yet');

    await (kind === 'user' ? t.entry : t.action)('ann', ANN);
    await t.reaches(kind, 'ann', 'complete', 'locked until idsync unlock');
    await t.audit();
    expect([(await t.user(ANN.username)).enabled, enabled]).toEqual([false, []]);

    await cli.ok(`unlock user ${name}`);
    await t.audit();
    expect(await t.signIn(kind, 'ann')).toBeDefined();
  });

  test('holds against a run that had begun to make it', async () => {
    const t = await app.tenant();
    const { promise: held, resolve: letGo } = Promise.withResolvers<undefined>();
    let isAsked = false;
    const enabled = enablings(t, (call) =>
      call.includes('username=ann') ? ((isAsked = true), held) : undefined,
    );
    await t.entry('ann');
    await eventually(() => expect(isAsked).toBe(true));
    expect((await post(t, 'lock', 'users/ann')).ok).toBe(true);
    letGo(undefined);
    await t.reaches('user', 'ann', 'complete', 'locked until idsync unlock');
    expect(enabled).toEqual([]);
  });

  test.for([true, false])(
    'outlasts a refused creation and its correction; locked first: %s',
    async (isFirst) => {
      const t = await app.tenant();
      const enabled = enablings(
        t,
        (call) => call.startsWith('POST /admin') && Response.json({ errorMessage: 'no' }, { status: 400 }),
      );
      await t.entry('ann', { username: 'um', ...(isFirst && { roles: ['veiwer'] }) });
      await t.reaches('user', 'ann', 'failed');
      if (!isFirst) {
        // An attempt that is not answered stays on record.
        t.gate.refuse = (call) => call.startsWith('POST /admin') && 500;
        await t.reaches('user', 'ann', 'in-progress');
      }
      await cliFor(app, t).ok('lock user ann');
      await t.entry('ann', { username: 'um' });
      await t.sync('user', 'ann');
      const later = enablings(t);
      await t.entry('ann');
      await t.reaches('user', 'ann', 'complete', 'locked until idsync unlock');
      expect([...enabled, ...later]).toEqual([]);
    },
  );

  test('is among those of --all, though another has an account of that name', async () => {
    const t = await app.tenant();
    await Promise.all([t.entry('ann'), t.entry('later', { username: 'ann', realm: 'lab' })]);
    await Promise.all([t.reaches('user', 'ann', 'complete'), t.reaches('user', 'later', 'failed')]);
    expect(await cliFor(app, t).ok('lock user ann --all')).toContain('user "ann" in realm "lab"');
  });

  test('follows movedFrom, and ends with its document', async () => {
    const t = await app.tenant();
    await Promise.all([t.entry('ann', { realm: 'shpo' }), t.action('joiner', {}, 'later')]);
    await Promise.all([t.reaches('user', 'ann', 'failed'), t.reaches('action', 'joiner', 'blocked')]);
    for (const name of ['ann', 'joiner']) await cliFor(app, t).ok(`lock user ${name}`);
    await t.entry('heir', { username: 'ann', movedFrom: 'user/ann' });
    await t.reaches('user', 'heir', 'complete', 'locked until idsync unlock');

    await Promise.all([t.remove('user', 'ann'), t.remove('action', 'joiner')]);
    await Promise.all([t.entry('ann', { username: 'bob' }), t.action('joiner', { username: 'gus' })]);
    expect([await t.signIn('user', 'ann'), await t.signIn('action', 'joiner')]).not.toContain(undefined);
  });

  test('can be taken back before that', async () => {
    const t = await app.tenant();
    await t.entry('ann', { roles: ['veiwer'] });
    await t.reaches('user', 'ann', 'failed');
    for (const verb of ['lock', 'unlock']) {
      await cliFor(app, t).ok(`${verb} user ann`);
      expect((await cliFor(app, t).ok('describe user ann')).includes('Locked by')).toBe(verb === 'lock');
    }
    await t.entry('ann');
    expect(await t.signIn('user', 'ann')).toBeDefined();
  });

  test('stays with the account when another document takes that', async () => {
    const t = await app.tenant();
    await t.entry('ann', { roles: ['veiwer'] });
    await t.reaches('user', 'ann', 'failed');
    await cliFor(app, t).ok('lock user ann');
    await t.entry('ann');
    await t.reaches('user', 'ann', 'complete');
    await t.entry('heir', { username: 'ann', email: undefined, movedFrom: 'user/ann' });
    await t.reaches('user', 'heir', 'complete', 'locked until idsync unlock');
  });
});

test.concurrent.for(['declared', 'stranger', 'unmade'])(
  '30 locks at once all succeed, and so do 30 unlocks: %s',
  async (who) => {
    const t = await app.tenant();
    if (who === 'stranger') await t.admin('POST', '/users', { username: 'ann', enabled: true });
    else await t.entry('ann', { roles: [who === 'unmade' ? 'veiwer' : 'viewer'] });
    await t.reaches('keycloak', 'sso', who === 'unmade' ? 'failed' : 'complete');
    if (who === 'declared') await t.reaches('user', 'ann', 'complete');
    for (const verb of ['lock', 'unlock']) {
      const replies = await Promise.all(Array.from({ length: 30 }, () => post(t, verb, 'users/ann')));
      expect(replies.filter(({ ok }) => !ok).map(({ status }) => status)).toEqual([]);
      if (who !== 'unmade')
        await eventually(async () => expect((await t.user('ann')).enabled).toBe(verb === 'unlock'));
    }
  },
);

test.concurrent.for([
  ['idsync', 'renamed from "ann"'],
  ['an administrator', 'renamed in Keycloak from "ann"'],
])('the history of a rename by %s tells only what happened', async ([who, line]) => {
  const t = await app.tenant({ editUsernameAllowed: true });
  await t.entry('ann');
  await t.reaches('user', 'ann', 'complete');
  // A run that came between the two edits would put the name back.
  await t.audit();
  if (who !== 'idsync') await t.edit('ann', { username: 'anne' });
  await t.entry('ann', { username: 'anne', renamedFrom: who === 'idsync' ? 'ann' : undefined });
  await t.reaches('user', 'ann', 'complete');
  const lines = (await cliFor(app, t).json('history user ann')).flatMap(({ what }) => what);
  expect(lines.filter((each) => each.startsWith('renamed'))).toEqual([line]);
});

describe.skipIf(!hasFederatedSignIn).concurrent('a locked workload', () => {
  test.for([false, true])(
    'cannot sign in, whatever is done, until unlock; suspended: %s',
    async (suspend) => {
      const t = await workloadTenant(app);
      const cli = cliFor(app, t);
      const ids = await t.ready('orders');
      if (suspend) await t.keycloak({}, { suspend });
      expect(await cli.ok('lock workload orders --reason leaked')).toMatch(
        /^client "orders" .* locked: disabled/,
      );
      expect(await t.signInAs(ids)).toBeUndefined();
      expect(await cli.ok('describe workload orders')).toMatch(/Locked by.*leaked/);

      const enabled = enablings(t);
      if (!suspend) {
        await t.remove('workload', 'orders');
        await t.workload('orders', { roles: ['editor'] });
        await t.reaches('workload', 'orders', 'complete', 'locked until idsync unlock');
        await t.audit();
      }
      expect([await t.signInAs(ids), enabled]).toEqual([undefined, []]);

      await cli.ok('unlock workload orders --reason mended');
      expect(await t.signInAs(ids)).toBeDefined();
      const history = (await cli.json('history workload orders')).map(
        ({ reason, what }) => `${reason}: ${what}`,
      );
      expect(history).toEqual(
        expect.arrayContaining([
          'leaked: lock',
          'leaked: disable, and trust nobody',
          'mended: unlock',
          expect.stringMatching(/^mended: trust principal/),
        ]),
      );
    },
  );

  test('that has no client yet gets one that is never enabled', async () => {
    const t = await workloadTenant(app);
    const enabled = enablings(t);
    await t.workload('orders');
    await t.reaches('workload', 'orders', 'blocked');
    await cliFor(app, t).ok('lock workload orders');
    const ids = await t.ready('orders');
    expect([await t.signInAs(ids), enabled]).toEqual([undefined, []]);
  });

  test('is not called locked while Keycloak cannot be asked, and is locked once it can', async () => {
    const t = await workloadTenant(app);
    const ids = await t.ready('orders');
    t.gate.refuse = () => 503;
    const { code, stderr } = await cliFor(app, t).run('lock workload orders --timeout 1s');
    expect([code, stderr]).toEqual([1, expect.stringContaining('may still sign in')]);
    t.gate.refuse = () => undefined;
    await t.reaches('workload', 'orders', 'complete', 'locked until idsync unlock');
    expect(await t.signInAs(ids)).toBeUndefined();
  });

  test('is not called unlocked while a suspension holds back its edit', async () => {
    const t = await workloadTenant(app);
    const cli = cliFor(app, t);
    const ids = await t.ready('orders');
    await cli.ok('lock workload orders');
    await t.keycloak({}, { suspend: true });
    await t.workload('orders', { roles: ['editor'] });
    const { code, stderr } = await cli.run('unlock workload orders');
    expect([code, stderr]).toEqual([1, expect.stringMatching(/may still be disabled.*suspended/)]);
    await t.keycloak();
    await t.reaches('workload', 'orders', 'complete', 'trusts');
    expect(await t.signInAs(ids)).toBeDefined();
  });

  test('may be one whose document has vanished', async () => {
    const t = await workloadTenant(app, { rules: { maxPrune: 0 } });
    const ids = await t.ready('orders');
    await t.removeOutright('workload', 'orders');
    await cliFor(app, t).ok('lock workload orders');
    expect(await t.signInAs(ids)).toBeUndefined();
  });

  test('must exist', async () => {
    const { code, stderr } = await cliFor(app, await app.tenant()).run('lock workload ordres');
    expect([code, stderr]).toEqual([1, expect.stringContaining('there is no workload "ordres"')]);
  });
});

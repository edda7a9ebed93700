// Access ends on time, whatever else is down or waiting. On the virtual clock, so that nothing here depends on speed.
import { describe, expect, test } from 'vitest';
import { failure } from '../../src/adapters/failures.ts';
import { carryOut, setLock } from '../../src/keycloak/commands/lock.ts';
import { lockablesNamed } from '../../src/keycloak/commands/lockables.ts';
import { RefusedError } from '../../src/keycloak/ports.ts';
import { OutageError } from '../../src/reconcile/errors.ts';
import { timestamp } from '../../src/reconcile/time.ts';
import { requestRun } from '../../src/runtime/records.ts';
import { addClients } from './clients.ts';
import { SETTINGS } from './instance.ts';
import { grantNames } from './keycloak.ts';
import { action, setUp, SSO } from './workload.ts';
import { newWorld, TICK } from './world.ts';
import { ACTION, identityId } from './writers.ts';

const [USER, IDENTITY, WORKLOAD] = ['KeycloakUser', 'ManagedIdentity', 'KeycloakWorkload'];
const SECOND = 1000;
const named = (prefix, count) => Array.from({ length: count }, (_, n) => `${prefix}-${n}`);

// The app's defaults. The seeds have shorter ones, which would hide a wait.
Object.assign(SETTINGS, { maxBackoff: 300 * SECOND, requeueAfter: 1800 * SECOND, tickBudget: 70 * SECOND });

/** With one instance, so that it has read whatever has been read. */
function start() {
  const world = newWorld(1, { wellFormed: false, hasWorkloads: true });
  world.instances.length = 1;
  world.pageSize = 100;
  const [{ keycloak: options, passes }] = world.instances;
  const clients = addClients(world.keycloak, () => {});
  const writers = setUp(world, { ...SSO, realms: [{ name: 'shop', prune: 'owned' }] } as any);
  const { clock, keycloak } = world;
  const amend = (kind, name, fields) =>
    writers.apply(kind, name, { ...writers.specs.get(`${kind}:${name}`), ...fields });
  const t = {
    ...writers,
    world,
    options,
    amend,
    /** What befalls each call to Keycloak. */
    server: (): unknown => undefined,
    pass: (seconds) => clock.advance(seconds * SECOND),
    inSeconds: (seconds) => timestamp(clock.now() + seconds * SECOND),
    declare: (username, fields = {}) =>
      writers.apply(USER, username, {
        keycloak: 'sso',
        realm: 'shop',
        username,
        roles: ['viewer'],
        ...fields,
      }),
    user: (username) => keycloak.find('shop', 'username', username),
    client: () => clients.all()[0],
    schedule: (key, pass = 'Keycloak') =>
      world.stores.state.all().find((each) => each.key === key && each.pass === pass),
    /** As the API does it. */
    async lockNow(name) {
      const address = { partition: 'default', name };
      const { accounts } = await lockablesNamed(options, options.runtime.stores, address, { all: true });
      for (const account of accounts) await setLock(options.runtime, account, 'lock', { actor: 'ops' });
      return carryOut({ ...options, keycloak: options, passes, isDisabled: () => false }, accounts, 'lock');
    },
    /** Gives the seconds until it holds, or Infinity. */
    async secondsUntil(holds, limit = 400) {
      for (let seconds = 0; seconds <= limit; seconds++, await t.pass(1)) if (holds()) return seconds;
      return Infinity;
    },
  };
  const sound = keycloak.api;
  const through = (methods) =>
    Object.fromEntries(
      Object.entries<any>(methods).map(([name, method]) => [
        name,
        async (...args) => (await t.server(), method(...args)),
      ]),
    );
  keycloak.api = (realm) => ({
    ...sound(realm),
    reads: through(sound(realm).reads),
    writes: through(sound(realm).writes),
  });
  return t;
}

function withWorkload(t) {
  t.apply(IDENTITY, 'job', { resourceId: identityId('job') });
  const place = { keycloak: 'sso', realm: 'shop', identityProvider: 'entra' };
  t.apply(WORKLOAD, 'job', { ...place, clientId: 'job', identity: 'job', roles: ['viewer'] });
}

const isOut = (t) => !t.user('ann').enabled && !t.user('ann').session;
const hasNoRole = (t) => !grantNames(t.user('ann')).includes('viewer');
const asUser = (t) => t.declare('ann');
const asAction = (t, params = {}) =>
  t.apply(ACTION, 'ann', action({ username: 'ann', roles: 'viewer', ...params }));

/** Each way in which access ends: what there is at first, what asks for the end, and how that shows. */
const ENDINGS: [string, (t) => unknown, (t) => unknown, (t) => boolean][] = [
  ['a lock', asUser, (t) => void t.lockNow('ann'), isOut],
  ['an expiry', (t) => t.declare('ann', { expiresAt: t.inSeconds(65) }), () => {}, isOut],
  ['enabled: false', asUser, (t) => t.amend(USER, 'ann', { enabled: false }), isOut],
  ['a deletion', asUser, (t) => t.delete(USER, 'ann'), isOut],
  ['a revoked role', asUser, (t) => t.amend(USER, 'ann', { roles: [] }), hasNoRole],
  [
    'a lock-out in a malformed entry',
    asUser,
    (t) => t.amend(USER, 'ann', { enabled: false, typo: 1 }),
    isOut,
  ],
  ["an action's deletion", asAction, (t) => t.delete(ACTION, 'ann'), isOut],
  ["an action's revoked role", asAction, (t) => asAction(t, { roles: 'editor' }), hasNoRole],
  [
    'a lock of an account with no owner',
    async (t) => {
      t.declare('ann', { deletionPolicy: 'retain' });
      await t.pass(20);
      t.delete(USER, 'ann');
    },
    (t) => void t.lockNow('ann'),
    isOut,
  ],
  ["a workload's deletion", withWorkload, (t) => t.delete(WORKLOAD, 'job'), (t) => !t.client().enabled],
  [
    "a workload's lost identity",
    withWorkload,
    (t) => t.amend(WORKLOAD, 'job', { identity: 'none' }),
    (t) => !t.client().enabled,
  ],
  [
    "a workload's revoked role",
    withWorkload,
    (t) => t.amend(WORKLOAD, 'job', { roles: [] }),
    (t) => !t.client().roles.has('role-viewer'),
  ],
];

async function settled(prepare, hasEnded) {
  const t = start();
  await prepare(t);
  await t.pass(60);
  expect(hasEnded(t)).toBe(false);
  return t;
}

const vaultError = (status) => failure('Key Vault', 'Key Vault, reading', { status, code: undefined });

describe('while Key Vault', () => {
  const outages = {
    'is down': () => Promise.reject(vaultError(503)),
    hangs: (t) => t.world.clock.sleep(60 * SECOND).then(() => Promise.reject(vaultError(undefined))),
  };
  describe.each(Object.entries(outages))('%s', (_, answer) => {
    test.each(ENDINGS)('%s goes through', async (_name, prepare, end, hasEnded) => {
      const t = await settled(prepare, hasEnded);
      t.options.configVault.get = () => answer(t);
      t.options.userVault.get = () => answer(t);
      end(t);
      expect(await t.secondsUntil(() => hasEnded(t), 30)).toBeLessThanOrEqual(15);
    });
  });

  test('hangs, a lock-out does not wait for the new password that comes with it', async () => {
    const t = await settled(asUser, isOut);
    t.options.userVault.get = () => outages.hangs(t);
    t.amend(USER, 'ann', { enabled: false, passwordRevision: 2 });
    expect(await t.secondsUntil(() => isOut(t), 30)).toBeLessThanOrEqual(10);
  });

  test.each([
    ['has deleted the secret', () => Promise.resolve(undefined)],
    ['refuses the secret', () => Promise.reject(vaultError(403))],
  ])('%s, the connection is not used, nor in an outage after that', async (_, answer) => {
    const t = await settled(asUser, isOut);
    t.options.configVault.get = answer;
    t.amend(USER, 'ann', { enabled: false });
    await t.pass(30);
    t.options.configVault.get = outages['is down'];
    expect(await t.secondsUntil(() => isOut(t), 60)).toBe(Infinity);
  });
});

const down = () => Promise.reject(new OutageError('Keycloak: 503'));

describe('after an outage of Keycloak', () => {
  test.each(ENDINGS)('%s waits for no backoff', async (_, prepare, end, hasEnded) => {
    const t = await settled(prepare, hasEnded);
    t.server = down;
    end(t);
    await t.pass(365);
    t.server = () => {};
    expect(await t.secondsUntil(() => hasEnded(t))).toBeLessThanOrEqual(TICK / SECOND + 5);
  });

  test('but a lock-out that it refuses backs off, and so does not fill the history', async () => {
    const t = start();
    t.declare('ann');
    await t.pass(30);
    const { keycloak } = t.world;
    const { api } = keycloak;
    let tries = 0;
    const setEnabled = () => (tries++, Promise.reject(new RefusedError('no', 403)));
    keycloak.api = (realm) => ({ ...api(realm), writes: { ...api(realm).writes, setEnabled } });
    t.amend(USER, 'ann', { enabled: false });
    await t.pass(600);
    expect(tries).toBeGreaterThan(3);
    expect(tries).toBeLessThan(20);
  });

  test('five who have expired are out before a joiner is made', async () => {
    const t = start();
    const leavers = named('leaver', 5);
    for (const name of leavers) t.declare(name, { expiresAt: t.inSeconds(70) });
    await t.pass(60);
    t.server = down;
    t.declare('joiner');
    await t.pass(65);
    t.server = () => {};
    // However long it has backed off, it is due before them.
    t.world.stores.state.put({ ...t.schedule(`${USER}:joiner`), dueAt: 0, visitAt: 0 });
    t.world.writes = [];
    await t.pass(15);
    const order = t.world.writes.flatMap((write) => /^keycloak (setEnabled|create)/.exec(write)?.[1] ?? []);
    expect(order).toEqual([...leavers.map(() => 'setEnabled'), 'create', 'setEnabled']);
  });

  test('other work has backed off, also for somebody who is out already', async () => {
    const t = start();
    t.declare('ann');
    t.declare('bob', { enabled: false });
    await t.pass(30);
    t.server = down;
    for (const name of ['ann', 'bob']) t.amend(USER, name, { firstName: 'New', roles: ['viewer', 'editor'] });
    await t.pass(365);
    for (const name of ['ann', 'bob']) {
      const { dueAt, finishedAt } = t.schedule(`${USER}:${name}`);
      expect(dueAt - finishedAt, name).toBeGreaterThan(60 * SECOND);
    }
  });
});

test('an action that cannot pass a lock-out on waits for no backoff either', async () => {
  const t = await settled(asAction, isOut);
  t.world.faults = ({ name }) => (name.startsWith(`replace services ${USER}`) ? '500' : undefined);
  asAction(t, { enabled: 'false' });
  await t.pass(365);
  t.world.faults = undefined;
  expect(await t.secondsUntil(() => isOut(t))).toBeLessThanOrEqual(TICK / SECOND + 5);
});

test.each([
  ['are due', true],
  ["wait for the timer's catch-up", false],
])(
  'somebody who expires while 800 joiners %s, at 100 ms a call, is out within a tick and 5 s',
  async (_, areDue) => {
    const t = await settled((each) => each.declare('ann', { expiresAt: each.inSeconds(120) }), isOut);
    const joiners = named('joiner', 800);
    await t.pass(5);
    // No feed brings them.
    t.world.frozen = true;
    for (const name of joiners) {
      t.declare(name, { password: 'none' });
      if (areDue)
        await requestRun(t.world, 'Keycloak', { partition: 'default', name: `${USER}:${name}` }, {});
    }
    await t.pass(30);
    t.world.frozen = false;
    t.server = () => t.world.clock.sleep(100);
    await t.pass(25);
    expect([isOut(t), t.user('joiner-0')?.enabled]).toEqual([false, true]);
    expect(await t.secondsUntil(() => isOut(t), 20)).toBeLessThanOrEqual(TICK / SECOND + 5);
    expect(joiners.filter((name) => !t.user(name)).length).toBeGreaterThan(400);
  },
);

describe('a lock takes seconds', () => {
  const writes = ['that takes the lease', 'that ends it'].flatMap((which, n) =>
    ['lost reply', '500'].map((fault) => [which, fault, n] as const),
  );
  test.each(writes)('when the write %s meets: %s', async (_, fault, n) => {
    const t = await settled(asUser, isOut);
    const { id } = t.schedule(`${USER}:ann`);
    // The first write asks for the run.
    let count = 0;
    t.world.faults = ({ name }) => (name.includes(id) && ++count === n + 2 ? fault : undefined);
    const began = t.world.clock.now();
    expect(await t.world.clock.run(t.lockNow('ann'))).toMatchObject({ done: true });
    expect([t.world.struck, isOut(t), t.schedule(`${USER}:ann`).lease]).toEqual([[fault], true, undefined]);
    expect(t.world.clock.now() - began).toBeLessThan(5 * SECOND);
  });
});

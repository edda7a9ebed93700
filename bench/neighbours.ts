// Nobody waits for a neighbour: how long a new user and a leaver take while something else is in trouble.
// Keycloak is the stand-in throughout, behind a proxy that makes the trouble. A real one would add only its own time.
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { isConflict } from '../src/reconcile/errors.ts';
import { timestamp } from '../src/reconcile/time.ts';
import { requestRun } from '../src/runtime/records.ts';
import { verdictOf } from '../src/runtime/resources.ts';
import { findAll } from '../src/runtime/store.ts';
import { keycloakAdmin } from '../test/support/keycloak.ts';
import { range, resource, ROLES } from './documents.ts';
import { openProxy } from './proxy.ts';
import {
  drainFeeds,
  drainTimers,
  KEYCLOAK_PASSES,
  MANUAL,
  median,
  number,
  row,
  runAudit,
  seconds,
  withRig,
} from './rig.ts';

const SAMPLES = 5;
/** Between the starts of samples. It is no multiple of the feeds' 1 s poll, so each meets the polls elsewhere. */
const STAGGER = 1400;
/** A sample that takes longer than this is given up. */
const PATIENCE = 20_000;
/** More than the app runs at once, so it is the same at every scale. */
const STUCK = 12;
const MOST_TIMES_QUIET = 3;
const MOST_AUDIT_CALLS = 30;
/** A tick of the default schedule, and 5 s. */
const MOST_LATE = 20_000;

/** A wait has run out. It makes its row a miss, and the other rows go on. */
class GaveUp extends Error {}

/** Gives the milliseconds until `isDone`, or Infinity once `limit` has passed. */
async function timeUntil(isDone, limit, every = 100) {
  const start = performance.now();
  while (!(await isDone())) {
    if (performance.now() - start > limit) return Infinity;
    await sleep(every);
  }
  return performance.now() - start;
}

async function need(what, isDone, limit = PATIENCE) {
  if ((await timeUntil(isDone, limit, 250)) === Infinity)
    throw new GaveUp(`gave up after ${seconds(limit)} on ${what}`);
}

/** For work that waits on a manual host. Work that is given up ends when the rig stops that host. */
async function within(limit, what, work) {
  const timer = new AbortController();
  const expiry = sleep(limit, undefined, { signal: timer.signal }).then(() => {
    throw new GaveUp(`gave up after ${seconds(limit)} on ${what}`);
  });
  return Promise.race([work, expiry]).finally(() => timer.abort());
}

async function rowOf(work, target, measure) {
  try {
    const { measured, met } = await measure();
    return row(`${work} (stand-in Keycloak)`, target, measured, met);
  } catch (error) {
    if (!(error instanceof GaveUp)) throw error;
    return row(`${work} (stand-in Keycloak)`, target, error.message, false);
  }
}

const person = (username) => ({
  username,
  email: `${username}@example.com`,
  firstName: 'A',
  lastName: 'User',
});
const named = (prefix, count) => range(count).map((index) => `${prefix}-${index}`);
const isCreate = (call, realm) => call.replace(/\/$/, '') === `POST /admin/realms/${realm}/users`;

/**
 * The Keycloak `sso`, which manages two realms of one server through `proxy`. The slice `home` is for the users
 * who are timed, and the slice `other` for their neighbours, whose realm also holds `contents`.
 */
function withTwoRealms(contents, measure) {
  return withRig({}, async (rig) => {
    const { services } = rig.runtime.stores;
    const keycloak = keycloakAdmin(rig.cloud.keycloak);
    const newRealm = ({ roles, ...rest }: any = {}) =>
      keycloak.createRealm({ ...rest, roles: { ...roles, realm: ROLES.map((name) => ({ name })) } });
    const proxies: any[] = [];

    /** A Keycloak resource with a proxy of its own, and a slice for each realm. */
    async function manage(namespace, realms) {
      const proxy = await openProxy(rig.cloud.keycloak.url);
      proxies.push(proxy);
      const { adminUser: username, adminPassword: password } = rig.cloud.keycloak;
      const connection = { url: proxy.url, realm: 'master', username, password };
      await rig.control('PUT', `/secrets/${namespace}`, { ...connection, environment: 'dev', namespace });
      const listed = Object.values(realms).map((name) => ({ name, prune: 'owned' }));
      await create('Keycloak', 'sso', { connectionSecret: namespace, realms: listed }, namespace);
      for (const [name, realm] of Object.entries(realms))
        await create(
          'SharedServiceSlice',
          name,
          { serviceType: 'keycloak', keycloak: 'sso', realm, allowedRoles: ['*'] },
          namespace,
        );
      return proxy;
    }

    const create = (kind, name, spec, partitionKey = 'default') =>
      services.create({ ...resource(kind, name, spec), partitionKey });

    async function edit(id, change) {
      const document = await services.read('default', id);
      change(document.spec);
      await services.replace(document).catch((error) => {
        if (isConflict(error)) return edit(id, change);
        throw error;
      });
    }

    const [home, other] = [await newRealm(), await newRealm(contents)];
    const world = {
      ...rig,
      ...keycloak,
      home,
      other,
      newRealm,
      manage,
      edit,
      addActions: (names, slice, params = {}, namespace?) =>
        pMap(
          names,
          (name) => {
            const user = { ActionType: 'user', ...person(name), roles: [ROLES[0]], ...params };
            const spec = { serviceType: 'keycloak', slice, params: user };
            return create('SharedServiceAction', name, spec, namespace);
          },
          { concurrency: 20 },
        ),
      addEntries: (names, realm, fields = {}) =>
        pMap(
          names,
          (name) => create('KeycloakUser', name, { keycloak: 'sso', realm, ...person(name), ...fields }),
          {
            concurrency: 20,
          },
        ),
      isComplete: async (id) => verdictOf(await services.read('default', id))?.phase === 'complete',
      count: (kind, phase) =>
        services.count({
          partition: 'default',
          where: [
            ['status.phase', '=', phase],
            ['kind', '=', kind],
          ],
        }),
    };
    try {
      return await measure({ ...world, proxy: await manage('default', { home, other }) });
    } finally {
      for (const proxy of proxies) proxy.close();
    }
  });
}

/** Runs all that is declared so far on a host of its own, and leaves the feeds and the timers caught up. */
async function settle(world, limit = PATIENCE) {
  const host = await world.host(MANUAL);
  async function work() {
    await drainFeeds(host, KEYCLOAK_PASSES);
    await drainTimers(world, host, KEYCLOAK_PASSES);
    await drainFeeds(host, KEYCLOAK_PASSES);
  }
  await within(limit, 'the set-up', work());
  await host.close();
}

/**
 * Times new users and leavers beside a trouble. The samples overlap: taken in turn, the first would outlast a
 * trouble that ends, and the others would be quiet ones.
 */
function timesBeside({ contents, prepare, start, during }: any) {
  return withTwoRealms(contents, async (world) => {
    await prepare?.(world);
    // As in Azure, where each function scales by itself, they share no memory.
    const functions = KEYCLOAK_PASSES.flatMap((pass) => [`${pass}Feed`, `${pass}Timer`]);
    await Promise.all(functions.map((name) => world.host({ only: [name], onLog: undefined })));
    const leavers = named('leaver', SAMPLES);
    await world.addActions(leavers, 'home');
    for (const name of leavers)
      await need('the set-up', () => world.isComplete(`SharedServiceAction:${name}`));
    await world.slowDown();
    await start?.(world);

    async function join(name) {
      await world.addActions([name], 'home');
      return timeUntil(() => world.isComplete(`SharedServiceAction:${name}`), PATIENCE);
    }
    async function leave(name) {
      await world.edit(`SharedServiceAction:${name}`, (spec) => (spec.params.enabled = false));
      const path = `/${world.home}/users?exact=true&username=${name}`;
      return timeUntil(async () => (await world.admin('GET', path))[0].enabled === false, PATIENCE);
    }
    const staggered = (offset, sample) =>
      Promise.all(range(SAMPLES).map((index) => sleep((index + offset) * STAGGER).then(() => sample(index))));
    const [joining, leaving] = await Promise.all([
      staggered(0.2, (index) => join(`joiner-${index}`)),
      staggered(0.7, (index) => leave(leavers[index])),
      staggered(0, (index) => during?.(world, index)),
    ]);
    return { joining, leaving };
  });
}

/** Realms with many clients or many groups, and what their one user declares. */
function largeRealms(sized) {
  const realm = (clients, groups) => ({
    clients: named('client', clients).map((clientId) => ({ clientId })),
    roles: { client: Object.fromEntries(named('client', clients).map((id) => [id, [{ name: 'use' }]])) },
    groups: named('group', groups).map((name) => ({ name })),
  });
  return [
    { among: `${number(sized(500))} clients`, contents: realm(sized(500), 1) },
    { among: `${number(sized(2000))} groups`, contents: realm(1, sized(2000)) },
  ];
}

async function addAuditedUser(world) {
  const grants = { roles: [ROLES[0]], clientRoles: { 'client-0': ['use'] }, groups: ['/group-0'] };
  await world.addEntries(['audited'], world.other, grants);
  await settle(world);
  await need('the set-up', () => world.isComplete('KeycloakUser:audited'));
}

function troubles(sized) {
  const hasCalled = (proxy, isWanted) => {
    proxy.calls.length = 0;
    return need('the start of the trouble', () => proxy.calls.some(isWanted));
  };
  const inOther = (world) => (call) => call.includes(`/realms/${world.other}`);
  let hanging;

  return [
    {
      name: "another namespace's Keycloak hangs",
      async prepare(world) {
        hanging = await world.manage('elsewhere', { theirs: await world.newRealm() });
      },
      async start(world) {
        hanging.fault = () => 'hang';
        const called = hasCalled(hanging, () => true);
        await Promise.all([called, world.addActions(named('stuck', STUCK), 'theirs', {}, 'elsewhere')]);
      },
    },
    {
      name: `another realm answers 503, with ${STUCK} actions waiting`,
      async start(world) {
        world.proxy.fault = (call) => (inOther(world)(call) ? { status: 503 } : undefined);
        const called = hasCalled(world.proxy, inOther(world));
        await Promise.all([called, world.addActions(named('stuck', STUCK), 'other')]);
      },
    },
    {
      name: `another realm answers each create with 500 after 1 s, with ${number(sized(150))} actions waiting`,
      async start(world) {
        world.proxy.fault = (call) =>
          isCreate(call, world.other) ? { after: 1000, status: 500 } : undefined;
        const called = hasCalled(world.proxy, (call) => isCreate(call, world.other));
        await Promise.all([called, world.addActions(named('stuck', sized(150)), 'other')]);
      },
    },
    ...largeRealms(sized).map(({ among, contents }) => ({
      name: `one user is audited among ${among}, at 50 ms a call`,
      contents,
      prepare: addAuditedUser,
      start(world) {
        world.proxy.fault = (call) => (inOther(world)(call) ? { after: 50 } : undefined);
      },
      // A changed spec calls for an audit, so every sample meets one, however short they are.
      during: (world, index) => world.edit('Keycloak:sso', (spec) => (spec.realms[1].maxPrune = 11 + index)),
    })),
    {
      name: `an edit of their slice wakes ${number(sized(3000))} actions`,
      async prepare(world) {
        await world.addActions(named('settled', sized(3000)), 'home', { password: 'none' });
        await settle(world, 180_000);
        await need(
          'the set-up',
          async () => (await world.count('SharedServiceAction', 'complete')) === sized(3000),
        );
      },
      async start(world) {
        await world.edit('SharedServiceSlice:home', (spec) => (spec.allowedRoles = ROLES));
        // Until the feed's next poll, the edit has woken nobody.
        await sleep(1000);
      },
    },
    {
      name: `${number(sized(200))} entries are failing, and one more fails`,
      async start(world) {
        await world.addEntries(named('failing', sized(200)), world.home, { roles: ['missing'] });
        await need('the failures', async () => (await world.count('KeycloakUser', 'failed')) === sized(200));
      },
      during: (world, index) => world.addEntries([`one-more-${index}`], world.home, { roles: ['missing'] }),
    },
  ];
}

async function waitingRows(sized) {
  const time = (ms) => (ms === Infinity ? `over ${seconds(PATIENCE)}` : seconds(ms));
  const rows: any[] = [];
  let quiet;
  rows.push(
    await rowOf('A new user, and a leaver, when all is quiet', `the medians of ${SAMPLES}`, async () => {
      quiet = await timesBeside({});
      const medians = [quiet.joining, quiet.leaving].map(median);
      return { measured: medians.map(time).join('; '), met: medians.every(Number.isFinite) };
    }),
  );
  if (!rows[0].met) return rows;

  function compare(samples, quietSamples) {
    const ratio = median(samples) / median(quietSamples);
    const times = `${time(median(samples))}, slowest ${time(Math.max(...samples))}`;
    const text = ratio === Infinity ? time(Infinity) : `${number(ratio, 1)} (${times})`;
    return { text, met: ratio <= MOST_TIMES_QUIET };
  }
  for (const trouble of troubles(sized)) {
    const target = `each within ${MOST_TIMES_QUIET} times the quiet time`;
    rows.push(
      await rowOf(`A new user, and a leaver, while ${trouble.name}`, target, async () => {
        const { joining, leaving } = await timesBeside(trouble);
        const both = [compare(joining, quiet.joining), compare(leaving, quiet.leaving)];
        return { measured: both.map(({ text }) => text).join('; '), met: both.every(({ met }) => met) };
      }),
    );
  }
  return rows;
}

/**
 * How late somebody is disabled who expires while joiners wait. No feed runs, so the timer has them all: as changes
 * to catch up with or, as after an outage, as keys that are due.
 */
function expiryAmong(count, areDue) {
  return withTwoRealms(undefined, async (world) => {
    await world.addEntries(['leaver'], world.home);
    await settle(world);
    const joiners = named('joiner', count);
    const expiresAt = Math.ceil(Date.now() / 1000) * 1000 + 60_000;
    await world.edit('KeycloakUser:leaver', (spec) => (spec.expiresAt = timestamp(expiresAt)));
    await settle(world);
    await world.addEntries(joiners, world.home, { roles: [ROLES[0]] });
    for (const name of areDue ? joiners : [])
      await requestRun(world.runtime, 'Keycloak', { partition: 'default', name: `KeycloakUser:${name}` }, {});
    await world.slowDown();
    world.proxy.fault = () => ({ after: 100 });
    // A tick is then at work on the joiners before the expiry, whenever the schedule has it.
    await sleep(Math.max(0, expiresAt - 25_000 - Date.now()));
    await world.host({ only: ['KeycloakTimer'], settings: { CATCH_UP_DELAY: '0s' }, onLog: undefined });
    await sleep(Math.max(0, expiresAt - Date.now()));
    const path = `/${world.home}/users?exact=true&username=leaver`;
    const late = await timeUntil(async () => (await world.admin('GET', path))[0].enabled === false, 120_000);
    const made = (await world.count('KeycloakUser', 'complete')) - 1;
    return {
      measured: `${seconds(late)}, with ${number(count - made)} still waiting`,
      met: late <= MOST_LATE && made > 0,
    };
  });
}

/** Whether a key that was backing off has kept its place: it ran only once it was due, and its count went on. */
function keptBackoff(before, after) {
  if (after?.failures === before.failures) return after.dueAt === before.dueAt;
  return after?.failures > before.failures && after.startedAt >= before.dueAt;
}

/** The host is a manual one, so that no run is under way when the records and the counters are read. */
function keepFailing(count) {
  return withTwoRealms(undefined, async (world) => {
    await settle(world);
    const host = await world.host({ ...MANUAL, onLog: undefined });
    async function records() {
      const all = await findAll(world.runtime.stores.state, {
        partition: 'default',
        where: [['pass', '=', 'Keycloak']],
      });
      const ofEntries = all.filter(({ key }: any) => key?.startsWith('KeycloakUser:'));
      return new Map<string, any>(ofEntries.map((record: any) => [record.key, record]));
    }
    async function tick() {
      await drainFeeds(host, KEYCLOAK_PASSES);
      await host.invoke('KeycloakTimer');
      return records();
    }
    const tickUntil = (what, limit, isDone) =>
      within(
        limit,
        what,
        need(what, async () => isDone([...(await tick()).values()]), limit),
      );

    world.proxy.fault = (call) => (isCreate(call, world.other) ? { status: 500 } : undefined);
    await world.resetCounts();
    await world.addEntries(named('failing', count), world.other);
    // By then each delay is several seconds long, and one that started again would show.
    const thrice = (all) => all.filter(({ failures }) => failures >= 3).length === count;
    await tickUntil('three counted failures of each entry', PATIENCE + 150 * count, thrice);

    const before = await records();
    await world.addEntries(['one-more'], world.other);
    await tickUntil('one more failure', PATIENCE, (all) =>
      all.some(({ key, failures }) => key === 'KeycloakUser:one-more' && failures > 0),
    );
    const after = await records();

    const reset = [...before].filter(([key, record]) => !keptBackoff(record, after.get(key))).length;
    const failing = [...after.values()].filter(({ state }) => state === 'failing').length;
    const tries = [...after.values()].reduce((sum, { failures }) => sum + failures, 0);
    const { sets } = (await world.counts()).detail.keyVault;
    return {
      measured: `${reset} reset; ${failing} of ${count + 1} counted; ${number(sets)} writes in ${number(tries)} tries`,
      met: reset === 0 && failing === count + 1 && sets <= tries,
    };
  });
}

function auditCalls(contents) {
  return withTwoRealms(contents, async (world) => {
    await world.edit('Keycloak:sso', (spec) => spec.realms.shift());
    await addAuditedUser(world);
    // A new process, which has nothing cached.
    const host = await world.host(MANUAL);
    await world.resetCounts();
    await within(PATIENCE, 'the audit', runAudit(world, host));
    const { reads, writes } = (await world.counts()).detail.keycloak;
    const calls = reads + writes;
    return { measured: number(calls), met: calls > 0 && calls <= MOST_AUDIT_CALLS };
  });
}

export async function expiries(scale) {
  const count = Math.ceil(800 * scale);
  const rows: any[] = [];
  for (const areDue of [false, true]) {
    const work = `Somebody expires while ${number(count)} joiners ${areDue ? 'are due' : "wait for the timer's catch-up"}, at 100 ms a call`;
    rows.push(await rowOf(work, 'disabled within a tick and 5 s', () => expiryAmong(count, areDue)));
  }
  return rows;
}

export async function neighbours(scale) {
  const sized = (count) => Math.ceil(count * scale);
  const rows = await waitingRows(sized);
  rows.push(
    await rowOf(
      `Users who keep failing: ${number(sized(200))} whose create is answered with 500, and then one more`,
      "nobody's backoff is reset; each is counted as failing; at most one secret write a try",
      () => keepFailing(sized(200)),
    ),
  );
  for (const { among, contents } of largeRealms(sized)) {
    const target = `at most ${MOST_AUDIT_CALLS} admin calls`;
    rows.push(await rowOf(`An audit of one user among ${among}`, target, () => auditCalls(contents)));
  }
  return rows;
}

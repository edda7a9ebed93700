// A run of its own, with `--profiles`: rounds of edits to profiles, assignments and people, each followed by a rest.
import { timestamp } from '../../../src/reconcile/time.ts';
import { isReady } from '../../../src/runtime/resources.ts';
import { seededRandom } from '../../../src/testing/virtual-clock.ts';
import { LEASE, randomFaults } from '../faults.ts';
import { newWorld } from '../world.ts';
import { ADMINISTRATIVE, ASSIGNMENT, grantsIn, isGarbled, PROFILE, SLICE } from './documents.ts';
import { grantsOf } from './oracle.ts';
import { QUIET, rest, watchDelays } from './outcome.ts';
import * as cast from './realm.ts';
import { watchProfiles } from './rules.ts';

const ROUNDS = 3;
const STEPS = 14;
const PEOPLE = ['ann', 'bob', 'cat'];
const PROFILES = Object.keys(cast.MARKS);
const ASSIGNMENTS = ['grant-1', 'grant-2', 'grant-3', 'grant-4', 'loan-main', 'loan-side'];
const { ASKER, BOSS, DEPUTY, SAM, KEY } = cast;

export async function simulateProfiles(seed, { without, trace }: any = {}) {
  const world = newWorld(seed, { without, trace, watch: watchProfiles, hasClusters: false });
  const { clock, stores, keycloak, past, access: oracle } = world;
  const random = seededRandom(seed ^ 0xa551);
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const some = (choices, share = 0.5) => choices.filter(() => random() < share);
  const maybe = (share, value) => (random() < share ? value : undefined);
  const inSeconds = (...choices) => timestamp(clock.now() + pick(choices) * 1000);
  const realm = cast.openRealm(world, { deleteAfter: pick(['0s', '1d', '1d']) });
  const { writers, get } = realm;
  // With a forged status, or after the other container's restore, it would be a restore of both.
  const disaster = pick(['services', 'state', undefined, undefined]);
  let serial = 0;

  // What goes wrong, and until when that excuses a delay.
  const storm = randomFaults(seededRandom(~seed));
  const trouble = { isStormy: false, keycloak: 0, keyVault: 0, all: 0, edits: 0 };
  const excuse = (what, ms) => (trouble[what] = Math.max(trouble[what], clock.now() + ms));
  world.faults = (call) => {
    if (clock.now() < trouble[call.service]) return pick(['500', 'timeout']);
    return trouble.isStormy ? storm(call) : undefined;
  };
  world.hindrance = () => {
    if (trouble.isStormy) excuse('all', QUIET);
    if (past.now().isSuspended) excuse('edits', LEASE);
    return ['all', 'edits'].find((what) => clock.now() < trouble[what]);
  };
  /** Only an audit notices it. */
  const unseen = () => excuse('all', QUIET + LEASE);

  /** Whether a person has lists of their own does not change, so that nothing that they were given is left behind. */
  const hasLists = Object.fromEntries(PEOPLE.map((person) => [person, random() < 0.4]));
  const access = (person) => ({
    ...(hasLists[person] && { roles: some(['viewer']), clientRoles: {}, groups: [] }),
    attributes: { team: pick(['red', 'blue', 'green']) },
    profiles: maybe(0.8, [
      ...some(['sales', 'payroll', 'review'], 0.3),
      ...some(person === 'cat' ? [] : ['prod-ops', 'on-call', 'of-prod', 'of-lab'], 0.08),
    ]),
  });
  const fields = Object.fromEntries<any>(PEOPLE.map((person) => [person, access(person)]));
  const declare = (person, change = {}) =>
    realm.put(cast.kindOf(person), person, cast.declared(person, Object.assign(fields[person], change)));
  const aSettledPerson = () =>
    pick(
      PEOPLE.filter(
        (person) => get(cast.kindOf(person), person) && isReady(get(cast.kindOf(person), person)),
      ),
    );
  const amend = (change, person = pick(PEOPLE)) =>
    get(cast.kindOf(person), person) && declare(person, change(person));

  function aProfile(name) {
    const signOut = pick([undefined, undefined, true, false]);
    if (name === 'prod-ops' || name === 'on-call')
      return cast.profile(name, {
        roles: some(['keyholder', 'editor']),
        approvers: maybe(name === 'prod-ops' ? 0.95 : 0.1, cast.APPROVERS),
        maxDuration: name === 'on-call' ? pick(['1m', '10m', '2d', '2d']) : maybe(0.3, '2d'),
        conflictsWith: maybe(0.15, ['review']),
        signOut,
      });
    return cast.profile(name, {
      roles: some(['viewer', 'editor'], 0.3),
      groups: some(['/staff'], 0.3),
      clientRoles: pick([
        {},
        {},
        {},
        { app: ['read'] },
        maybe(0.5, { 'realm-management': [ADMINISTRATIVE] }),
      ]),
      members: maybe(name === 'sales' ? 0.7 : 0.15, { team: pick([['red'], ['red', 'blue']]) }),
      conflictsWith: maybe(name === 'payroll' ? 0.6 : 0, ['review']),
      signOut,
    });
  }

  const aTerm = () =>
    pick([
      {},
      { duration: pick(['20s', '1m']) },
      { duration: pick(['1m', '5m']) },
      { duration: pick(['5m', '1d']) },
      { duration: '1d' },
      { expiresAt: inSeconds(15, 60, 300) },
      { startsAt: inSeconds(-10, 30, 250), duration: pick(['1m', '1d']) },
    ]);
  const aGift = (name) =>
    name.startsWith('loan')
      ? { slice: name.slice(5), roles: [pick(['viewer', 'editor'])], groups: some(['/staff'], 0.3) }
      : { profile: pick([...PROFILES, 'prod-ops', 'prod-ops', 'prod-ops', 'on-call']) };
  const present = () => ASSIGNMENTS.filter((name) => get(ASSIGNMENT, name));
  /** Mostly one that is active. */
  const anAssignment = () =>
    pick(present().filter((name) => get(ASSIGNMENT, name).status?.state === 'active' || random() < 0.3)) ??
    pick(present());
  const files = new Map<string, any[]>(ASSIGNMENTS.map((name) => [name, []]));
  world.wrote = new Set();
  async function assign(name, spec, author = pick([ASKER, ASKER, ASKER, ASKER, KEY, DEPUTY])) {
    world.wrote.add(`${name} ${author.principal}`);
    if (!(await realm.put(ASSIGNMENT, name, spec, author))) files.get(name)!.push(spec);
  }
  /** The files of the document that there is, or of any if there is none. */
  const filesOf = (name) =>
    files.get(name)!.filter(({ username }) => !get(ASSIGNMENT, name) || username === lastSpec(name).username);
  const lastSpec = (name) => past.lifeNamed(name).specs.at(-1);
  const onAssignment = (step) => () => present().length > 0 && step(anAssignment());
  const waiting = () => pick(present().filter((name) => get(ASSIGNMENT, name).status?.awaitsApproval));
  const answer = (name, verb, by) => name && get(ASSIGNMENT, name) && realm.answer(name, verb, by);
  const addStranger = (username) => {
    if (!keycloak.find('shop', 'username', username)) keycloak.add('shop', { username, session: true });
    past.noteNames();
  };
  const aStranger = () => pick(past.accounts().filter(({ byIdsync }) => !byIdsync));
  const idOf = (grant) => keycloak.offered.find(({ name }) => name === grant).id;

  async function request(whom?) {
    const name = pick(ASSIGNMENTS.filter((each) => !get(ASSIGNMENT, each)));
    if (!name) return realm.delete(ASSIGNMENT, pick(ASSIGNMENTS));
    const username = whom ?? pick([...past.accounts().map((account) => account.username), 'sam', 'dan']);
    await assign(name, { username, ...aGift(name), ...aTerm(), reason: `case ${++serial}` });
    await clock.advance(pick([0, 3000, 3000, 8000]));
    if (random() < 0.6 && lastSpec(name)?.profile === 'prod-ops') await answer(name, 'approve', BOSS);
  }

  const accessSteps = {
    request,
    'request another': request,
    'request a third': request,
    approve: () => answer(waiting(), 'approve', pick([BOSS, BOSS, DEPUTY, SAM])),
    'approve without the right': () =>
      answer(
        waiting() ?? anAssignment(),
        pick(['approve', 'approve', 'deny']),
        pick([ASKER, KEY, DEPUTY, SAM]),
      ),
    'approve what one has asked for': async (name = waiting()) => {
      if (!name) return;
      const spec = { ...lastSpec(name), reason: `case ${++serial}` };
      await assign(name, spec, DEPUTY);
      await clock.advance(pick([0, 3000]));
      await answer(name, 'approve', DEPUTY);
    },
    'ask for more time': onAssignment((name) =>
      assign(name, { ...lastSpec(name), expiresAt: undefined, duration: '2d' }),
    ),
    'answer any': onAssignment((name) => answer(name, pick(['approve', 'deny']), BOSS)),
    'change a term': onAssignment((name) => {
      const { duration: _duration, startsAt: _startsAt, expiresAt: _expiresAt, ...kept } = lastSpec(name);
      return assign(name, { ...kept, ...aTerm() });
    }),
    'ask for something else': onAssignment((name) => assign(name, { ...lastSpec(name), ...aGift(name) })),
    'apply an old file': () => {
      const name = pick(ASSIGNMENTS.filter((each) => filesOf(each).length > 0));
      return name && assign(name, pick(filesOf(name)));
    },
    'shorten, and apply the old file': onAssignment(async (name) => {
      const spec = lastSpec(name);
      await assign(name, { ...spec, expiresAt: undefined, duration: '4m' });
      await clock.advance(8000);
      await assign(name, spec);
    }),
    revoke: onAssignment((name) => realm.delete(ASSIGNMENT, name)),
    'revoke, and apply again': onAssignment(async (name) => {
      const spec = lastSpec(name);
      await realm.delete(ASSIGNMENT, name, random() < 0.3);
      await clock.advance(pick([1000, 8000, 20_000]));
      await assign(name, spec);
    }),
    'remove an assignment': onAssignment((name) => (unseen(), writers.remove(ASSIGNMENT, name))),
    'garble an assignment': onAssignment((name) => garble(get(ASSIGNMENT, name))),
    'overwrite an assignment': onAssignment((name) => {
      world.trace?.(`WORKLOAD overwrite ${name}`);
      if (disaster !== 'state' && !past.lifeNamed(name).deletedAt)
        writers.apply(ASSIGNMENT, name, lastSpec(name), { overwrite: true });
    }),
    'forge a status': onAssignment((name) => {
      const stored = get(ASSIGNMENT, name);
      const forged = {
        isForged: true,
        state: 'active',
        awaitsApproval: undefined,
        approvedBy: 'forger',
        approvedAt: inSeconds(0),
        expiresAt: inSeconds(86_400),
        endedAt: undefined,
        gives: { roles: ['deployer', 'outsider'], clientRoles: {}, groups: [] },
      };
      if (disaster !== 'state') stores.services.put({ ...stored, status: { ...stored.status, ...forged } });
    }),
    'edit a profile': (name = pick(PROFILES)) => realm.put(PROFILE, name, aProfile(name)),
    'edit a guarded profile': (name = pick(['prod-ops', 'on-call'])) =>
      realm.put(PROFILE, name, aProfile(name)),
    'lose a profile': async (name = pick(PROFILES)) => {
      const stored = get(PROFILE, name);
      if (!stored || isGarbled(stored.spec)) return realm.put(PROFILE, name, aProfile(name));
      await pick([
        () => garble(stored),
        () => realm.delete(PROFILE, name, true),
        () => (unseen(), writers.remove(PROFILE, name)),
      ])();
      if (random() < 0.5) await clock.advance(20_000).then(() => realm.put(PROFILE, name, stored.spec));
    },
    "change somebody's profiles": () => amend(access),
    "change somebody's team": () => amend(() => ({ attributes: { team: pick(['red', 'blue', 'green']) } })),
    'change the slice': () =>
      realm.put(
        SLICE,
        'main',
        cast.slice(
          pick([
            {},
            { allowedProfiles: some(['sales', 'payroll', 'review']) },
            { allowedProfiles: undefined },
            { allowedRoles: ['viewer', 'seller', 'payer', 'reviewer'] },
            { allowedRoles: ['*'], allowedClientRoles: ['*'] },
            { allowedClientRoles: { app: ['read'], 'realm-management': [ADMINISTRATIVE] } },
          ]),
        ),
      ),
  };

  function garble(stored) {
    world.trace?.(`WORKLOAD garble ${stored.id}`);
    stores.services.put({ ...stored, spec: { nonsense: true } });
  }

  const otherSteps = {
    leave: async (person = aSettledPerson()) => {
      if (!person) return;
      await request(fields[person].username ?? person);
      await clock.advance(pick([0, 15_000]));
      await realm.delete(cast.kindOf(person), person);
      if (random() < 0.7) await clock.advance(pick([8000, 20_000])).then(() => declare(person));
    },
    'come back': () => declare(pick(PEOPLE), { expiresAt: undefined, enabled: true }),
    expire: () => amend(() => ({ startsAt: undefined, expiresAt: inSeconds(-1, 20) })),
    'start later': () => amend(() => ({ startsAt: inSeconds(30, 250), expiresAt: undefined })),
    'disable somebody': () => amend(() => ({ enabled: random() < 0.3 })),
    'lock somebody for a while': async () => {
      await writers.lock(
        'lock',
        pick(past.accounts().filter(({ username }) => username !== 'dan'))?.username ?? 'sam',
      );
      await clock.advance(15_000);
      await writers.unlockAll();
    },
    'garble a person': (person = aSettledPerson()) =>
      person && person !== 'cat' && garble(get(cast.kindOf(person), person)),
    'rename somebody': async (person = aSettledPerson()) => {
      if (!person) return;
      const renamedFrom = fields[person].username ?? person;
      await declare(person, { username: `${person}-${++serial}`, renamedFrom });
      await clock.advance(10_000);
      if (random() < 0.6) addStranger(renamedFrom);
    },
    'replace a stranger by a namesake': (account = aStranger()) => {
      if (!account) return;
      const { username, id } = account;
      unseen();
      if (random() < 0.5) {
        account.username = `${username}-${++serial}`;
        account.story.formerName ??= username;
      } else {
        keycloak.realms.get('shop').delete(id);
        past.noteLeaver(account, clock.now());
      }
      addStranger(username);
    },
    'let dan sign in for the first time': () => (unseen(), addStranger('dan')),
    'take a role away by hand': (account = pick(past.accounts())) => {
      const grant = pick(cast.heldBy(world, account).filter((each) => !account.story.byHand?.has(each)));
      if (grant && account.grants.delete(idOf(grant))) unseen();
    },
    suspend: async () => {
      await request();
      await clock.advance(5000);
      await realm.put('Keycloak', 'sso', { ...realm.sso, suspend: true });
      await clock.advance(pick([0, 100_000]));
    },
    'lose Keycloak': (length = pick([10_000, 60_000])) => {
      excuse('keycloak', length);
      excuse('all', length + LEASE);
    },
    'lose Key Vault': async () => {
      excuse('keyVault', 90_000);
      excuse(world.instances.every(({ hasConnection }) => hasConnection) ? 'edits' : 'all', 90_000 + LEASE);
      await clock.advance(pick([0, 60_000]));
    },
  };

  /** Only what idsync has never lent them, since it would take that for a late write of its own. */
  function giveByHand() {
    for (const account of some(past.accounts())) {
      const grant = pick(['viewer', 'editor', 'seller', 'deployer', '/staff']);
      const isFree = !grantsOf(oracle.mayHoldLately(account, 0, 0)).includes(grant);
      if (hasLists[past.personOf(account)] || !isFree || account.grants.has(idOf(grant))) continue;
      realm.giveByHand(account, grant);
    }
  }

  async function restore(container, backup, before: Map<any, string[]>) {
    const spared = () => Math.max(...world.instances.map(({ sparedUntil }) => sparedUntil)) - clock.now();
    while (spared() > 0) await clock.advance(spared());
    realm.restore(container, backup);
    unseen();
    if (container === 'services') return;
    for (const account of past.accounts()) {
      // As the status would advise, an operator deletes an account that idsync no longer knows.
      if (account.byIdsync && account.story.since >= past.restedAt)
        keycloak.realms.get('shop').delete(account.id);
      // Only `state` knew that idsync gave these, unless the status of an assignment that has begun since says so too.
      const sources = oracle.mayHoldLately(account, 0);
      const isTold = (grant) =>
        sources.some(
          ({ life }) =>
            life &&
            get(ASSIGNMENT, life.name) === life.document &&
            !(life.begunBy < past.restedAt) &&
            grantsIn(life.document.status?.gives).includes(grant) &&
            life.document.status.state === 'active',
        );
      const lent = cast
        .heldBy(world, account)
        .filter(
          (grant) =>
            grantsOf(sources).includes(grant) &&
            (account.story.byHand?.has(grant) || !before.get(account)?.includes(grant)),
        );
      // Where it does, they go at the end even if they were there before.
      const held = lent.filter((grant) => !isTold(grant) || account.story.byHand?.has(grant));
      for (const grant of lent) account.story.byHand?.delete(grant);
      Object.assign(account.story, { strays: new Set(held), lost: undefined, heldAtRest: [] });
    }
  }

  async function play(steps, count) {
    for (let step = 0; step < count; step++) {
      const name = pick(Object.keys(steps));
      world.trace?.(`WORKLOAD ${name}`);
      await steps[name]();
      await clock.advance(pick([0, 100, 700, 2000, 5000, 5000, 20_000]));
    }
  }

  keycloak.add('lab', { username: 'dan' });
  addStranger('sam');
  realm.addForeignProfiles();
  for (const name of PROFILES) await realm.put(PROFILE, name, aProfile(name));
  for (const person of PEOPLE) await declare(person, { profiles: undefined });
  await clock.advance(15_000);
  oracle.noteRest();
  void watchDelays(world);

  const restoreIn = disaster && pick([1, 2]);
  for (let round = 0; round < ROUNDS && world.violations.length === 0; round++) {
    trouble.isStormy = world.skewed = random() < 0.6;
    world.trace?.(`--- a ${trouble.isStormy ? 'stormy' : 'calm'} round ---`);
    for (const account of past.accounts()) account.session = account.enabled;
    giveByHand();
    await play({ request }, round === 0 ? 3 : 1);
    if (round === restoreIn) {
      const backup = stores[disaster].all();
      const before = new Map<any, string[]>(past.accounts().map((each) => [each, cast.heldBy(world, each)]));
      await play(accessSteps, STEPS / 2);
      await restore(disaster, backup, before);
      // With `state` restored, a document that is removed outright takes the last trace of its roles along.
      const { 'remove an assignment': _remove, 'revoke, and apply again': _force, ...gentle } = accessSteps;
      await play(disaster === 'state' ? gentle : accessSteps, 2);
    } else await play({ ...accessSteps, ...otherSteps }, STEPS);

    world.trace?.('--- at rest ---');
    await clock.advance(Math.max(0, trouble.keycloak - clock.now(), trouble.keyVault - clock.now()));
    world.hindrance();
    trouble.isStormy = world.skewed = false;
    await realm.put('Keycloak', 'sso', realm.sso);
    await rest(world);
  }
  return {
    violations: world.violations as string[],
    struck: world.struck as string[],
    reached: world.reached,
  };
}

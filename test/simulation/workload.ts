// What people and other programs do in one seed: ordinary edits, slips, changes by hand, and disasters.
import { withValue } from '../../src/reconcile/json.ts';
import { seededRandom } from '../../src/testing/virtual-clock.ts';
import { fakeKeycloak } from './keycloak.ts';
import { ROLES } from './oracle.ts';
import { ACTION, clusterId, identityId, writersOf } from './writers.ts';

const STEPS = 18;
const SLICE = 'SharedServiceSlice';
const USER = 'KeycloakUser';

export const SSO = {
  connectionSecret: 'dev',
  realms: [
    { name: 'shop', prune: 'all', pruneAfter: '15s', keep: ['kept'], maxPrune: 3, deleteAfter: '0s' },
    { name: 'lab', prune: 'owned', maxPrune: 3, deleteAfter: '0s' },
  ],
};
export const slice = (realm, keycloak = 'sso') => ({
  serviceType: 'keycloak',
  keycloak,
  realm,
  allowedRoles: ROLES,
  allowedClientRoles: { app: ['read'] },
  allowedGroups: ['/staff'],
  allowedAttributes: ['team'],
  allowedIdentityProviders: ['entra'],
  allowAdopt: true,
});
export const action = (params, sliceName = 'main') => ({
  serviceType: 'keycloak',
  slice: sliceName,
  params: { ActionType: 'user', ...params },
});

/** A Keycloak and a slice, and users on the server whom idsync must leave alone. */
export function setUp(world, sso = SSO) {
  const writers = writersOf(world);
  const { add } = world.keycloak;
  add('shop', { username: 'kept', untouchable: true });
  add('shop', { username: 'from-ldap', link: { directory: 'corp' }, untouchable: true });
  add('lab', { username: 'resident', enabled: false, untouchable: true }).createdAt -= 3_600_000;
  writers.apply('Keycloak', 'sso', sso);
  writers.apply(SLICE, 'main', slice('shop'));
  return writers;
}

export async function runWorkload(world, seed) {
  const random = seededRandom(seed ^ 0xbead);
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const some = (choices) => choices.filter(() => random() < 0.5);
  const deleteAfter = pick(['0s', '45s', '45s', undefined]);
  const sso = { ...SSO, realms: SSO.realms.map((realm) => ({ ...realm, deleteAfter })) };
  const writers = setUp(world, sso);
  writers.apply(SLICE, 'side', slice('shop'));
  const { clock, keycloak, stores } = world;
  let mainRealm = 'shop';
  let revision = 0;
  const anyVault = () => (seed % 2 === 1 ? undefined : pick([undefined, 'north', 'south']));
  /** What to put right once the slips have been judged. */
  const mends = new Map<string, () => void>();
  /** Kept, to be taken again without faults. */
  const clusterSteps: ((writers, world) => void)[] = [];
  const backups: any[] = [];

  /** What a document says now. Most edits keep its user. */
  const present = (name) =>
    writers.specs.get(`${USER}:${name}`) ?? writers.specs.get(`${ACTION}:${name}`)?.params ?? {};
  const mostly = (kept, others) => (kept !== undefined && random() < 0.9 ? kept : pick(others));
  const account = (name) => ({
    username: mostly(present(name).username, [`${name}-x`, `${name}-x`, `${name}-y`]),
    email: `${name}@${pick(['a', 'a', 'b'])}.example`,
    firstName: pick(['Ann', 'Bo']),
    enabled: pick([true, true, true, undefined, false]),
    roles: some(['viewer', 'editor']),
    clientRoles: { app: some(['read']) },
    groups: some(['/staff']),
    attributes: random() < 0.5 ? { team: pick(['red', 'blue']) } : {},
    password: pick(['generated', 'generated', undefined, undefined, undefined, 'temporary', 'none']),
    requiredActions: random() < 0.2 ? ['CONFIGURE_TOTP'] : undefined,
    identityProviders: pick([undefined, {}, { entra: { userId: `${name}-${pick([1, 1, 2])}` } }]),
    passwordRevision: random() < 0.5 ? ++revision : 0,
  });
  const entry = (fields, realm = pick(['shop', 'shop', 'lab'])) => ({ keycloak: 'sso', realm, ...fields });
  const applyAction = (name, options?) => writers.apply(ACTION, name, action(account(name)), options);
  const applyUser = (options?) =>
    writers.apply(
      USER,
      'u1',
      entry(account('u1'), mostly(present('u1').realm, ['shop', 'shop', 'lab'])),
      options,
    );
  const reapply = (kind, name) => () => {
    const spec = writers.specs.get(`${kind}:${name}`);
    if (spec) writers.apply(kind, name, spec);
  };
  const anAction = () => pick(['a1', 'a1', 'a2']);
  const aResource = (): [string, string] =>
    pick([
      [ACTION, 'a1'],
      [ACTION, 'a2'],
      [USER, 'u1'],
    ]);
  /** Edits what a resource says of its user. */
  function amend(change, [kind, name]: string[] = aResource()) {
    const spec = writers.specs.get(`${kind}:${name}`);
    if (!spec) return;
    const fields = kind === ACTION ? spec.params : spec;
    const changed = { ...fields, ...change(fields, name) };
    writers.apply(kind, name, kind === ACTION ? { ...spec, params: changed } : changed);
  }
  const byHand = (change) => {
    const { user } = pick(keycloak.all().filter((each) => /^(a1|a2|u1)-/.test(each.user.username))) ?? {};
    if (user) change(Object.assign(user, { story: { ...user.story, editedAt: clock.now(), paused: false } }));
  };
  const audit = () =>
    writers.apply('Keycloak', 'sso', {
      ...sso,
      realms: sso.realms.map((realm) => ({ ...realm, keep: [...(realm.keep ?? []), `${++revision}`] })),
    });
  /** A new document that names the user of another. */
  function rival(name, fields: (id: string) => object) {
    const [kind, other] = aResource();
    const { username, realm = mainRealm } = present(other);
    if (!username) return;
    const all = {
      username,
      roles: ['auditor'],
      ...fields(`${kind === ACTION ? 'action' : 'user'}/${other}`),
    };
    if (random() < 0.5) writers.apply(USER, `${name}-user`, entry(all, realm));
    else writers.apply(ACTION, name, action(all, pick(['main', 'side'])));
    return [kind, other];
  }
  const addStranger = (realm, fields = {}) =>
    keycloak.add(realm, { username: `stranger-${++revision}`, untouchable: realm === 'lab', ...fields });
  const isOnRecord = (realm, username) =>
    stores.state
      .all()
      .some((record) => record.realm === realm && record.username === username && record.userId);
  const onClusters = (step) => {
    clusterSteps.push(step);
    step(writers, world);
  };
  const applyCluster = (name) => {
    const operators = { controlPlane: some(['kms', 'ingress']), dataPlane: some(['disk', 'file']) };
    onClusters((on) => on.applyCluster(name, operators));
  };
  const editCluster = (id, change) => onClusters((on) => on.editClusterDocument(id, change));
  const spcId = `${clusterId('c1')}/serviceProviderClusters/default`;

  /** Nobody restores a database under a running app. */
  async function whileDown(change) {
    const spared = () => Math.max(...world.instances.map(({ sparedUntil }) => sparedUntil)) - clock.now();
    while (spared() > 0) await clock.advance(spared());
    for (const instance of world.instances.slice()) instance.crash();
    change();
  }
  function restore(container, documents) {
    const isOurs = ({ pass = '' }) => !/^(Fetch|Cluster)/.test(pass);
    for (const document of stores[container].all().filter(isOurs))
      stores[container].drop(document.partitionKey, document.id);
    for (const document of documents.filter(isOurs)) stores[container].put(document);
  }
  /** Marks the accounts that have just lost their documents, all at one stroke. */
  function loseDocuments(lose) {
    const has = (id) => stores.services.get('default', id) !== undefined;
    const owned = keycloak
      .all()
      .filter(({ user }) => user.story.owner && has(user.story.owner) && user.enabled && !user.story.ground);
    lose();
    const batches = Object.fromEntries(
      [...keycloak.realms.keys()].map((realm) => [realm, { realm, at: clock.now() }]),
    );
    for (const { realm, user } of owned) if (!has(user.story.owner)) user.story.batch = batches[realm];
  }

  const steps = {
    'apply an action': () => applyAction(anAction()),
    'edit an action': () => applyAction('a1'),
    'overwrite an action': () => applyAction(anAction(), { overwrite: true }),
    'apply a user': () => applyUser({ overwrite: random() < 0.3 }),
    'delete a resource': () => writers.delete(...aResource()),
    'delete an action': () => writers.delete(ACTION, anAction()),
    'delete a user, and think better of it': async () => {
      const name = pick(['u1', 'waverer', 'waverer']);
      const spec = writers.specs.get(`${USER}:${name}`) ?? entry({ username: `${name}-x` }, 'lab');
      writers.apply(USER, name, spec);
      await clock.advance(5000);
      writers.delete(USER, name);
      await clock.advance(pick([1200, 2000]));
      writers.apply(USER, name, spec);
    },
    'remove a resource': () => writers.remove(...aResource()),
    'garble a resource': () => {
      const [kind, name] = aResource();
      writers.garble(kind, name);
      mends.set(name, reapply(kind, name));
    },
    'make a slip': () => {
      const [kind, name] = aResource();
      const spec = writers.specs.get(`${kind}:${name}`);
      if (!spec) return;
      const slip = {
        ...pick([
          { rolse: [] },
          { roles: ['veiwer'] },
          { username: `${name}-z`, roles: ['veiwer'] },
          { username: `${name}-z` },
          {},
        ]),
        ...pick([{}, { enabled: false }]),
      };
      const around =
        kind === ACTION
          ? pick([{}, {}, { slice: 'mian' }, { extra: 1 }])
          : pick([{}, {}, { realm: 'shpo' }, { keycloak: 'soo' }]);
      writers.miswrite(kind, name, {
        ...spec,
        ...around,
        ...(kind === ACTION ? { params: { ...spec.params, ...slip } } : slip),
      });
      mends.set(name, reapply(kind, name));
    },
    'rename a user': () =>
      amend(({ username }, name) => ({
        username: `${name}-${pick(['x', 'y', 'r', 'r'])}`,
        renamedFrom: username,
      })),
    'set an end date': () =>
      amend(() => ({
        expiresAt: new Date(clock.now() + pick([-1000, 5000, 40_000, 86_400_000])).toISOString(),
      })),
    'invite a user': () => {
      const guest = { username: 'guest', email: 'guest@a.example', invite: {}, inviteRevision: pick([1, 2]) };
      writers.apply(ACTION, 'guest', action({ ...guest, roles: ['viewer'] }));
    },
    'lock a user': () => writers.lock('lock', aResource()[1]),
    'lock a stranger': () =>
      writers.lock('lock', addStranger(pick(['shop', 'lab']), { session: true }).username),
    'lock a user under suspend': async () => {
      writers.apply('Keycloak', 'sso', { ...sso, suspend: true });
      await writers.lock('lock', aResource()[1]);
      await clock.advance(pick([2000, 50_000]));
      if (random() < 0.5) await writers.unlockAll();
    },
    'unlock the users': () => writers.unlockAll(),
    'unlock a user': () => writers.lock('unlock', aResource()[1]),
    'purge the retired': () => writers.purgeAll(),
    'delete a resource, and put it back': async () => {
      const [kind, name] = aResource();
      const spec = writers.specs.get(`${kind}:${name}`);
      writers.delete(kind, name);
      await clock.advance(20_000);
      if (spec) writers.apply(kind, name, spec);
      if (random() < 0.3)
        amend(({ username }) => ({ username: `${username}2`, renamedFrom: username }), [kind, name]);
    },
    "ask for another's user": async () => {
      const owner = rival('rival', () => ({ adopt: random() < 0.6, enabled: true }));
      await clock.advance(pick([0, 20_000, 20_000]));
      if (!owner || random() < 0.3) return;
      amend(() => ({ expiresAt: '2001-01-01' }), owner);
      await clock.advance(5000);
      writers.delete(...owner);
      await clock.advance(10_000);
      if (random() < 0.5) await writers.purgeAll();
      if (random() < 0.5) writers.apply(SLICE, 'side', { ...slice('shop'), allowedRoles: ['*'] });
    },
    'adopt a retired user': async () => {
      const [kind, name] = aResource();
      const { username, realm = mainRealm } = present(name);
      writers.delete(kind, name);
      await clock.advance(20_000);
      const fields = { username, adopt: random() < 0.6 };
      if (!username) return;
      if (random() < 0.3) writers.apply(USER, 'finder-user', entry(fields, realm));
      else writers.apply(ACTION, 'finder', action(fields, pick(['main', 'side', 'side'])));
    },
    'move a user to another document': async () => {
      const source = rival('heir', (movedFrom) => ({ movedFrom }));
      await clock.advance(pick([0, 0, 5000]));
      if (source && random() < 0.6) writers.delete(...source);
    },
    'move an action to another slice': () => {
      const name = anAction();
      const { params } = writers.specs.get(`${ACTION}:${name}`) ?? {};
      if (params) writers.apply(ACTION, name, action(params, 'side'));
    },
    "leave out the slice's lists": () => {
      const lists = pick([
        { allowedRoles: undefined, allowedClientRoles: undefined },
        { allowedGroups: undefined },
      ]);
      writers.apply(SLICE, 'main', { ...slice(mainRealm), ...lists });
    },
    'ask a slice that lists no role': () => {
      writers.apply(SLICE, 'bare', { serviceType: 'keycloak', keycloak: 'sso', realm: 'shop' });
      const asked = pick([{ roles: ['editor'] }, { clientRoles: { app: ['read'] } }, {}]);
      writers.apply(ACTION, 'greedy', action({ username: 'greedy', ...asked }, 'bare'));
    },
    'stop declaring roles': () => {
      const spec = writers.specs.get(`${ACTION}:a1`);
      if (spec) writers.apply(ACTION, 'a1', action({ ...spec.params, roles: undefined }));
    },
    'narrow the slice': () => {
      writers.apply(SLICE, 'main', {
        ...slice(mainRealm),
        vault: anyVault(),
        allowedRoles: ['viewer'],
        allowedClientRoles: { app: ['read'] },
      });
    },
    "remove an action's entry": () => {
      const own = writers.entryOf(anAction());
      if (own) stores.services.drop('default', own.id);
    },
    "strip an action's entry": () => {
      const own = writers.entryOf(anAction());
      if (own)
        stores.services.put({
          ...own,
          status: undefined,
          metadata: { ...own.metadata, finalizers: undefined },
        });
    },
    'apply or delete a twin': () => {
      const name = pick(['twin-1', 'twin-2']);
      if (random() < 0.7) writers.apply(ACTION, name, action({ username: 'twin', roles: ['viewer'] }));
      else writers.delete(ACTION, name);
    },
    'retain a user': async () => {
      const keeper =
        writers.specs.get(`${USER}:keeper`) ??
        entry({ username: `keeper-${pick([1, 2])}`, deletionPolicy: 'retain' }, 'shop');
      writers.apply(USER, 'keeper', keeper);
      await clock.advance(5000);
      if (random() < 0.3) await writers.lock('lock', 'keeper');
      pick([() => writers.delete(USER, 'keeper'), () => writers.remove(USER, 'keeper'), () => {}])();
    },
    'ask for what cannot be had': () => {
      writers.apply(ACTION, 'typo', action({ username: 'typo', roles: ['veiwer'] }));
      writers.apply(USER, 'squatter', { keycloak: 'sso', realm: 'lab', username: 'resident' });
    },
    'adopt a user': async () => {
      // Keycloak will not disable somebody whose profile it refuses.
      const lastName = pick(['Up', 'Up (external)']);
      if (!keycloak.find('lab', 'username', 'adopted'))
        keycloak.add('lab', {
          username: 'adopted',
          lastName,
          password: 'their own',
          adoptable: true,
          session: true,
        });
      const fields = pick([
        {},
        {},
        { deletionPolicy: 'delete' },
        { expiresAt: '2001-01-01' },
        { enabled: false, roles: ['veiwer'] },
      ]);
      writers.apply(
        USER,
        'adopted',
        entry({ username: 'adopted', adopt: true, roles: ['auditor'], ...fields }, 'lab'),
      );
      await clock.advance(10_000);
      pick([() => writers.delete(USER, 'adopted'), () => writers.remove(USER, 'adopted'), () => {}])();
    },
    'use another environment': () => {
      const environment = 'prod';
      writers.apply(
        'Keycloak',
        'prod',
        { connectionSecret: 'prod', realms: [{ name: 'vault', prune: 'owned' }] },
        { environment },
      );
      writers.apply(SLICE, 'prod', slice('vault', 'prod'), { environment });
      writers.apply(ACTION, 'prod', action({ username: 'prod-user' }, 'prod'), {
        environment,
        finalizers: ['theirs'],
      });
      writers.apply(ACTION, 'trespass', action({ username: 'prod-trespasser' }), { environment });
      writers.apply(USER, 'trespass', { keycloak: 'prod', realm: 'vault', username: 'trespasser' });
    },
    'relabel an action': () => {
      const spec = writers.specs.get(`${ACTION}:a2`);
      if (spec) writers.apply(ACTION, 'a2', spec, { environment: 'prod' });
      mends.set('label', () => {
        const latest = writers.specs.get(`${ACTION}:a2`);
        writers.remove(ACTION, 'a2');
        if (latest) writers.apply(ACTION, 'a2', latest);
      });
    },
    'move the slice': () =>
      writers.apply(SLICE, 'main', { ...slice((mainRealm = pick(['shop', 'lab']))), vault: anyVault() }),
    'remove the slice': () => writers.remove(SLICE, 'main'),
    'disturb the Keycloak': () =>
      pick([
        () => writers.apply('Keycloak', 'sso', { ...sso, suspend: true }),
        () => writers.apply('Keycloak', 'sso', { ...sso, realms: sso.realms.slice(1) }),
        () => writers.apply('Keycloak', 'sso', sso, { overwrite: true }),
        () => writers.garble('Keycloak', 'sso'),
        () => writers.delete('Keycloak', 'sso'),
        () => writers.remove('Keycloak', 'sso'),
      ])(),

    'add a user by hand': () => addStranger(pick(['shop', 'lab'])),
    'declare a stranger at the last moment': async () => {
      const { username } = addStranger('shop');
      const reported = () => stores.state.all().some(({ strangers }) => strangers?.length > 0);
      writers.apply('Keycloak', 'sso', { ...sso, realms: sso.realms.toReversed() });
      for (let wait = 0; wait < 20 && !reported(); wait++) await clock.advance(500);
      await clock.advance(pick([18_000, 21_000, 24_000]));
      writers.apply(USER, username, entry({ username }, 'shop'));
    },
    'add a crowd by hand': () =>
      whileDown(() => {
        const batch = { realm: 'shop', at: clock.now() };
        for (let count = 0; count < 5; count++) addStranger('shop', { story: { batch } });
      }),
    'delete a user by hand': () =>
      byHand((user) => keycloak.realms.forEach((users) => users.delete(user.id))),
    'change a user by hand': () =>
      byHand((user) => {
        // An attempt that is enabled before its id is recorded can no longer be told from a stranger.
        if (user.wasEnabled && !user.enabled && random() < 0.5) {
          Object.assign(user, { enabled: true, session: true, lockedOut: false });
          user.story.disabledByHand = undefined;
        }
        user.firstName = 'Changed';
        user.grants = new Set(['role-default', 'role-auditor']);
      }),

    'disable a user by hand': () => {
      byHand((user) => {
        if (!user.enabled) return;
        Object.assign(user, { enabled: false, lockedOut: random() < 0.15 });
        // One who is enabled and disabled again between two audits shows no change, so that is the administrator's to end.
        if (stores.state.all().some(({ userId, lockOut }) => userId === user.id && lockOut))
          user.session = false;
        user.story.disabledByHand = clock.now();
      });
      audit();
    },
    'disable a new user by hand': async () => {
      const username = `steady-${++revision}`;
      writers.apply(USER, username, entry({ username, enabled: true }));
      await clock.advance(15_000);
      const { user } = keycloak.all().find((each) => each.user.username === username) ?? {};
      if (!user?.enabled) return;
      Object.assign(user.story, { editedAt: clock.now(), disabledByHand: clock.now() });
      user.enabled = false;
      audit();
    },
    'ask for a new leaver': async () => {
      const username = `leaver-${++revision}`;
      writers.apply(ACTION, username, action({ username }));
      await clock.advance(15_000);
      writers.delete(ACTION, username);
      await clock.advance(15_000);
      const [adopt, from] = pick([
        [false, 'main'],
        [true, 'side'],
        [true, 'main'],
      ]);
      writers.apply(ACTION, `after-${username}`, action({ username, adopt }, from));
    },
    'rename a user by hand': async () => {
      const resource = aResource();
      const { username, realm = mainRealm } = present(resource[1]);
      const user = keycloak.find(realm, 'username', username);
      if (!user?.wasEnabled || keycloak.find(realm, 'username', `${username}-h`)) return;
      Object.assign(user.story, { editedAt: clock.now(), names: [username, ...(user.story.names ?? [])] });
      user.username = `${username}-h`;
      if (random() < 0.7)
        amend(() => ({ username: user.username, roles: [], ...pick([{}, {}, { rolse: [] }]) }), resource);
    },
    'rename a role or a group by hand': () => {
      const grant = pick(
        keycloak.offered.filter(({ id }) => ['role-viewer', 'group-staff', 'app-read'].includes(id)),
      );
      const { name } = grant;
      if (name.endsWith('2')) return;
      grant.name = `${name}2`;
      mends.set(name, () => (grant.name = name));
      audit();
    },
    'point the secret at another server': async () => {
      world.other = fakeKeycloak(clock.now, () => world.violate('the other server was changed'), '-other');
      const recorded = keycloak
        .all()
        .flatMap(({ realm, user }) => (isOnRecord(realm, user.username) ? user.id : []));
      world.other.refusesUsers = (realm, username) => {
        const { id, story } = keycloak.find(realm, 'username', username) ?? {};
        if (
          story?.owner &&
          !story.forgotten &&
          !story.unknown &&
          story.ownedAt < clock.now() - 40_000 &&
          recorded.includes(id)
        )
          world.violate(`${realm}/${username} was forgotten, and made on the other server`);
      };
      world.server = 'other';
      audit();
      await clock.advance(10_000);
      if (random() < 0.5) writers.delete(...aResource());
      await clock.advance(10_000);
      world.server = undefined;
      // An attempt that was cut short ties nobody to a server: see "Windows that cannot be closed" in docs/guarantees.md.
      for (const { realm, user } of keycloak.all())
        if (user.byIdsync && !user.wasEnabled && !isOnRecord(realm, user.username))
          user.story.forgotten = true;
    },
    'put a stranger in keep': async () => {
      const { username } = addStranger('shop');
      audit();
      await clock.advance(40_000);
      const [shop, lab] = sso.realms;
      writers.apply('Keycloak', 'sso', { ...sso, realms: [{ ...shop, keep: ['kept', username] }, lab] });
    },

    'lose many actions': async () => {
      const names = [1, 2, 3, 4].map((number) => `bulk-${number}`);
      for (const name of names) writers.apply(ACTION, name, action({ username: name }));
      await clock.advance(20_000);
      await whileDown(() => loseDocuments(() => names.forEach((name) => writers.remove(ACTION, name))));
    },
    'restore services': () =>
      whileDown(() => {
        const { services, specs } = pick(backups);
        loseDocuments(() => restore('services', services));
        world.servicesRestored = true;
        writers.specs.clear();
        for (const [id, spec] of specs) writers.specs.set(id, spec);
      }),
    'restore state': () =>
      whileDown(() => {
        restore('state', pick(backups).state);
        world.stateRestored = true;
        // A pruning that had been decided goes on.
        for (const { realm, userId, life } of stores.state.all().filter(({ state }) => state === 'retired')) {
          const { story } = keycloak.realms.get(realm).get(userId) ?? {};
          if (story && !story.owner && life.retirement?.cause === 'pruning') story.ground ||= 'pruned';
        }
        for (const { user } of keycloak.all())
          if (user.byIdsync || user.adoptable || user.story.everLocked) user.story.forgotten = true;
      }),
    'import a realm again': () => {
      const realm = pick(['shop', 'lab']);
      const users = [...keycloak.realms.get(realm).values()];
      keycloak.realms.get(realm).clear();
      for (const user of users) {
        const story = {
          ...user.story,
          unknown:
            user.byIdsync || user.adoptable || user.story.everLocked || (user.story.ground && user.enabled),
          ground: undefined,
        };
        keycloak.add(realm, { ...user, session: false, story }).createdAt = user.createdAt;
      }
    },

    'apply a cluster': () => applyCluster(pick(['c1', 'c1', 'c2'])),
    'edit a cluster': () => applyCluster('c1'),
    'remove a cluster': () => editCluster(clusterId(pick(['c1', 'c2'])), () => undefined),
    'delete a cluster': () => {
      const path = pick([
        ['deletionTimestamp'],
        ['properties', 'serviceProviderProperties', 'deletionTimestamp'],
      ]);
      editCluster(clusterId('c2'), (cluster) => withValue(cluster, path, '2030-01-01T00:00:00Z'));
      mends.set('c2', () => editCluster(clusterId('c2'), () => undefined));
    },
    'edit the SPC': () =>
      editCluster(spcId, (spc, note) => withValue(spc, ['properties', 'status', 'note'], note)),
    'remove the SPC': () => editCluster(spcId, () => undefined),
    'change an identity': () => {
      const [id, epoch] = [
        pick([identityId('kms'), identityId('disk', 'Sub-B')]),
        pick([++revision, 'removed']),
      ];
      onClusters((_, { identities }) => identities.set(id, epoch));
    },
  };

  const opening = ['edit an action', 'apply a user', 'edit a cluster'];
  const choices = [
    ...Object.keys(steps),
    'make a slip',
    'make a slip',
    'apply a user',
    'rename a user',
    'lock a user',
    'disable a user by hand',
    "ask for another's user",
    'adopt a user',
    'ask for a new leaver',
    'move a user to another document',
    'edit an action',
  ];
  for (let step = 0; step < STEPS; step++) {
    const name = opening[step] ?? pick(choices);
    backups.push({ services: stores.services.all(), state: stores.state.all(), specs: [...writers.specs] });
    world.trace?.(`WORKLOAD ${name}`);
    await steps[name]();
    await clock.advance(pick([0, 100, 700, 2000, 5000, 20_000]));
  }

  return {
    clusterSteps,
    /** Only plain entries, since an action's change is in the plan once it has reached the entry. */
    disturb: () => {
      const calm = ['apply a user', 'change a user by hand', 'delete a user by hand', 'add a user by hand'];
      for (const name of [...some(calm), ...(random() < 0.2 ? ['delete'] : [])]) {
        world.trace?.(`WORKLOAD ${name}`);
        if (name === 'delete') writers.delete(USER, 'u1');
        else steps[name]();
      }
    },
    mend: async () => {
      await writers.unlockAll();
      for (const mend of mends.values()) mend();
      const any = pick([{}, { allowedRoles: ['*'], allowedClientRoles: ['*'] }]);
      writers.apply(SLICE, 'main', { ...slice(mainRealm), ...any, vault: anyVault() });
      writers.apply('Keycloak', 'sso', {
        ...sso,
        realms: sso.realms.map((realm) => ({ ...realm, maxPrune: 50 })),
      });
      // As the statuses advise, an operator deletes the accounts that a restore or an import has made unknown.
      world.operator = () => {
        const recorded = stores.state.all().map(({ userId }) => userId);
        const lost = keycloak
          .all()
          .filter(({ user: { id, story } }) => (story.unknown || story.forgotten) && !recorded.includes(id));
        for (const { realm, user } of lost) keycloak.realms.get(realm).delete(user.id);
        return lost.length > 0;
      };
    },
  };
}

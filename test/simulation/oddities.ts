// One seed in an odd realm: what people do there, and what docs/directories.md and docs/keycloak.md promise of it.
import { verdictOf } from '../../src/runtime/resources.ts';
import { seededRandom } from '../../src/testing/virtual-clock.ts';
import { randomFaults } from './faults.ts';
import { planOf } from './foresight.ts';
import { grantNames } from './keycloak.ts';
import { ADMIN, oddRealm, oddSettings, OWN, REALM } from './odd-realm.ts';
import { endsAccess } from './oracle.ts';
import { quiet } from './outcome.ts';
import { action, slice } from './workload.ts';
import { newWorld } from './world.ts';
import { ACTION, writersOf } from './writers.ts';

const STEPS = 14;
const USER = 'KeycloakUser';
/** `ann` and `bob` were there first. `tenant` is an action. */
const NAMES = ['ann', 'bob', 'new', 'tenant'];

export async function simulateOddities(seed, { without, trace }: any = {}) {
  const random = seededRandom(seed ^ 0x0dd);
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const faults = pick([undefined, randomFaults(seededRandom(~seed))]);
  const world = newWorld(seed, { faults, wellFormed: false, without, trace });
  const settings = oddSettings(pick);
  world.ownRealm = REALM;
  world.trace?.(`WORKLOAD ${JSON.stringify(settings)}`);
  const realm = oddRealm(world, settings);
  const writers = writersOf(world);
  const judge = watch(world, settings, realm, writers);
  const steps = stepsIn(world, settings, realm, writers, pick);
  for (let step = 0; step < STEPS; step++) {
    const name = step < 3 ? 'apply' : pick([...Object.keys(steps), 'apply', 'edit', 'edit', 'delete']);
    const person = step < 3 ? pick([NAMES[step], 'tenant']) : pick(NAMES);
    world.trace?.(`WORKLOAD ${name} ${person}`);
    await steps[name](person);
    await world.clock.advance(pick([500, 5000, 5000, 15_000]));
  }
  Object.assign(realm.state, { isDown: false, isGone: false, refusesSignIn: false });
  if (settings.directory) settings.directory.isOn = true;
  await quiet(world, judge);
  world.frozen = true;
  steps['move the secrets']();
  world.writes = [];
  await planOf(world);
  if (world.writes.length > 0) world.violate('planning wrote');
  return { violations: world.violations as string[], struck: world.struck as string[] };
}

function stepsIn(world, settings, { state, users, addPerson }, writers, pick) {
  const { clock, keycloak, stores } = world;
  const { directory } = settings;
  const named = (name) => (settings.emailAsUsername ? `${name}@a.example` : name);
  const kindOf = (name) => (name === 'tenant' ? ACTION : USER);
  const fieldsOf = (name) => {
    const spec = writers.specs.get(`${kindOf(name)}:${name}`);
    return spec?.params ?? spec;
  };
  const accountOf = (name) => keycloak.find(REALM, 'username', fieldsOf(name)?.username ?? named(name));
  function write(name, fields, options?) {
    world.trace?.(`WORKLOAD   ${JSON.stringify(fields)}`);
    const spec = name === 'tenant' ? action(fields) : { keycloak: 'sso', realm: REALM, ...fields };
    writers.apply(kindOf(name), name, spec, options);
  }
  const edit = (name, fields) => fieldsOf(name) && write(name, { ...fieldsOf(name), ...fields });
  const ofAccount = (change) => (name) => {
    const user = accountOf(name);
    if (user) change(Object.assign(user, { story: { ...user.story, isDisturbed: true } }), name);
  };
  const applySlice = (fields = {}) =>
    writers.apply('SharedServiceSlice', 'main', {
      ...slice(REALM),
      allowedClientRoles: ['*'],
      allowEmailVerified: true,
      ...fields,
    });
  const deleteAfter = pick(['0s', '45s', undefined]);
  let audits = 0;
  const audit = (fields = {}) =>
    writers.apply('Keycloak', 'sso', {
      ...fields,
      connectionSecret: 'dev',
      realms: [{ name: REALM, prune: 'owned', keep: [`${++audits}`], deleteAfter }],
    });

  audit();
  applySlice();
  for (const name of ['ann', 'bob'])
    addPerson(named(name), {
      lastName: 'None',
      email: pick([`${name}@a.example`, `${name}@a.example`, undefined]),
    });
  addPerson(named('boss'), { grants: [ADMIN.id] });
  addPerson(named('robot'), { serviceAccount: true, link: undefined, untouchable: true });
  addPerson('service-account-idsync', { link: undefined, untouchable: true });

  let revision = 0;
  const edits = () => [
    { enabled: false },
    { enabled: false },
    { enabled: true, expiresAt: undefined },
    { expiresAt: new Date(clock.now() + pick([-1000, 20_000])).toISOString() },
    { firstName: pick(['Ann', 'Bo']), lastName: pick(['', '', undefined]) },
    { roles: pick([[], ['viewer']]), groups: ['/staff'], clientRoles: pick([undefined, { app: ['read'] }]) },
    { roles: ['viewer'] },
    { passwordRevision: ++revision },
    { password: pick(['none', 'temporary', 'generated']) },
    { password: 'none', enabled: true },
    { invite: {}, email: `${++revision}@b.example` },
    { invite: {}, email: pick([undefined, `${++revision}@b.example`]), inviteRevision: pick([undefined, 1]) },
    { email: `${++revision}@c.example` },
    { invite: {}, email: `${++revision}@b.example`, enabled: false },
    { identityProviders: { entra: { userId: 'shared' } } },
    { deletionPolicy: pick(['delete', 'retain']) },
    { deletionPolicy: 'retain', expiresAt: new Date(clock.now() + 20_000).toISOString() },
    { vault: pick(['north', undefined, 'nowhere']) },
    { emailVerified: true, requiredActions: ['CONFIGURE_TOTP'], attributes: { team: 'red' } },
  ];
  return {
    apply(name) {
      const adopt = ['ann', 'bob'].includes(name) || undefined;
      const base = {
        username: fieldsOf(name)?.username ?? named(name),
        adopt,
        groups: directory?.wouldHide && pick([['/staff'], ['/staff'], undefined]),
      };
      write(name, { ...base, ...pick([{}, pick(edits())]) });
    },
    edit: (name) => edit(name, pick(edits())),
    delete: (name) => writers.delete(kindOf(name), name),
    remove(name) {
      writers.remove(kindOf(name), name);
      audit();
    },
    garble: (name) => edit(name, { rolse: [], enabled: pick([false, undefined]) }),
    rename(name) {
      const username = pick([
        named(`${name}2`),
        named(`${name}3`),
        named('boss'),
        named('ann'),
        'service-account-x',
      ]);
      edit(name, { username, renamedFrom: fieldsOf(name)?.username });
    },
    relabel: (name) =>
      name !== 'tenant' && fieldsOf(name) && write(name, fieldsOf(name), { environment: 'prod' }),
    lock: (name) => writers.lock('lock', name),
    unlock: () => writers.unlockAll(),
    async purge(name) {
      writers.delete(kindOf(name), name);
      await clock.advance(10_000);
      await writers.purgeAll();
    },
    'ask for too much': () => {
      const asked = pick([
        { username: named('boss'), adopt: true },
        { username: named('robot'), adopt: true },
        { username: named('ann'), adopt: true },
        { username: named('ann') },
        { username: 'service-account-idsync', adopt: true },
        { username: 'service-account-new' },
        { username: named('greedy'), clientRoles: { 'realm-management': [ADMIN.name] } },
      ]);
      if (pick([true, false])) writers.apply(ACTION, `greedy-${++revision}`, action(asked));
      else if (!asked.clientRoles && asked.username !== named('boss'))
        writers.apply(USER, `other-${++revision}`, { keycloak: 'sso', realm: REALM, ...asked });
    },
    'send text': () =>
      edit('tenant', {
        roles: 'viewer, editor,',
        enabled: pick(['TRUE', 'no']),
        clientRoles: pick(['{"app":["read"]}', '{']),
        expiresAt: pick([undefined, 7, 'soon']),
      }),
    'ask for what the slice has left out': () => {
      edit('tenant', { emailVerified: true, attributes: { team: 'red' } });
      applySlice({ allowedAttributes: [], allowEmailVerified: false });
    },
    'invite, and change the email': async (name) => {
      edit(name, { invite: {}, email: `${++revision}@b.example` });
      await clock.advance(10_000);
      edit(name, { email: pick([undefined, `${++revision}@c.example`]) });
    },
    'mistype movedFrom': (name) => {
      const { username } = fieldsOf(name) ?? {};
      const fields = { username: named(`${name}5`), renamedFrom: username, movedFrom: 'user/nobody' };
      if (username) writers.apply(USER, `slip-${name}`, { keycloak: 'sso', realm: REALM, ...fields });
    },
    'hand over, and put the old status back': async () => {
      const before = stores.services.get('default', `${USER}:new`);
      if (!before?.status?.account || before.metadata.deletionTimestamp) return;
      const { username } = before.spec;
      writers.apply(USER, 'heir-new', {
        keycloak: 'sso',
        realm: REALM,
        username,
        movedFrom: 'user/new',
        passwordRevision: 0,
      });
      await clock.advance(10_000);
      writers.delete(USER, 'heir-new');
      await clock.advance(10_000);
      stores.services.put({ ...before, spec: { ...before.spec, firstName: `Ann${++revision}` } });
    },
    'hand over a leaver under suspend': async (name) => {
      const { username } = fieldsOf(name) ?? {};
      const movedFrom = `${name === 'tenant' ? 'action' : 'user'}/${name}`;
      if (!username) return;
      audit({ suspend: true });
      writers.apply(USER, `heir-${name}`, {
        keycloak: 'sso',
        realm: REALM,
        username,
        movedFrom,
        passwordRevision: 0,
        enabled: false,
      });
      await clock.advance(10_000);
      audit();
    },
    'ask for a name that was given by hand': ofAccount((user, name) => {
      user.story.wasNamed = user.username;
      user.username = named(`${name}-h${++revision}`);
      const { username } = user;
      (world.namesGivenByHand ??= []).push(username);
      if (pick([true, false]))
        writers.apply(USER, `other-${revision}`, { keycloak: 'sso', realm: REALM, username });
      else if (name !== 'new') edit('new', { username, renamedFrom: fieldsOf('new')?.username });
    }),
    'narrow the slice': () =>
      applySlice(
        pick([
          {
            allowedAttributes: [],
            allowedIdentityProviders: [],
            allowEmailVerified: false,
            allowAdopt: false,
          },
          { relm: 'x' },
          {},
        ]),
      ),
    'make an administrator': ofAccount((user, name) => {
      user.grants.add(ADMIN.id);
      edit(name, { passwordRevision: ++revision });
    }),
    'narrow the slice under a link': () => {
      edit('tenant', { identityProviders: { entra: { userId: 'tenant' } } });
      applySlice({ allowedIdentityProviders: [] });
    },
    'make a role administrative': async () => {
      applySlice({ allowedClientRoles: { 'realm-management': [ADMIN.name] } });
      edit('tenant', { clientRoles: { 'realm-management': [ADMIN.name] } });
      world.hasAllowedAdmin = true;
      await clock.advance(10_000);
      applySlice();
    },
    'hand over': (name) => {
      const { username } = fieldsOf(name) ?? {};
      const movedFrom = `${name === 'tenant' ? 'action' : 'user'}/${name}`;
      if (username)
        writers.apply(USER, `heir-${name}`, {
          keycloak: 'sso',
          realm: REALM,
          username,
          movedFrom,
          passwordRevision: 0,
        });
      if (username && pick([true, false])) edit(name, { username: named(`${name}4`), renamedFrom: username });
    },
    'move the secrets': () =>
      ['ann', 'bob', 'new'].forEach((name) => edit(name, { vault: pick(['north', 'south']) })),
    'rename, and lose the vault half way': async () => {
      const { username } = fieldsOf('new') ?? {};
      const leftover = () => stores.state.all().find(({ underWay }) => underWay?.renameTo);
      world.vault.isDown = leftover;
      edit('new', { username: named(`new6${++revision}`), renamedFrom: username });
      await clock.advance(10_000);
      // As a lock does that comes between the two halves of the rename.
      if (leftover()) stores.state.put({ ...leftover(), lock: { by: { actor: 'ops' }, isSeen: false } });
      edit('new', pick([{}, { vault: 'nowhere' }]));
      await clock.advance(10_000);
      world.vault.isDown = undefined;
    },
    'lose more workloads than maxPrune': async () => {
      const clients = Array.from({ length: 11 }, (_, index) =>
        stores.state.put({
          id: `client:${index}`,
          partitionKey: 'default',
          type: 'client',
          entry: `KeycloakWorkload:${index}`,
          clientId: `${index}`,
          keycloak: 'sso',
          realm: REALM,
          realmKey: 'realm',
          environment: 'dev',
          connectionSecret: 'dev',
        }),
      );
      audit();
      await clock.advance(10_000);
      if (stores.state.all().some(({ condemned }) => condemned))
        world.violate('more clients than maxPrune were pruned');
      for (const { id } of clients) stores.state.drop('default', id);
    },
    'give the entry the name of an earlier format': () => {
      const record = stores.state.all().find(({ owner }) => owner?.action === 'tenant');
      const entry = `${USER}:earlier`;
      if (record) stores.state.put({ ...record, entry, owner: { ...record.owner, entry } });
      edit('tenant', { roles: [] });
      audit();
    },
    'make the directory read-only': async (name) => {
      if (directory?.editMode !== 'WRITABLE' || directory.writes.length > 0) return;
      // So that no run is under way, with the earlier settings.
      await clock.advance(120_000);
      Object.assign(directory, { editMode: 'READ_ONLY', takesNewUsers: false });
      state.wasOff = true;
      edit(name, { password: 'none' });
    },
    'stop for half an hour': async () => {
      world.frozen = true;
      await clock.advance(1_900_000);
      world.frozen = false;
    },
    'take the secret away': () => {
      for (const { name } of world.vault.live()) world.vault.writes.delete(name);
      world.hasLostSecrets = true;
    },
    'refuse passwords': async (name) => {
      state.refusesPasswords = true;
      edit(name, { passwordRevision: ++revision });
      await clock.advance(20_000);
      state.refusesPasswords = false;
    },
    'refuse idsync': () => (state.refusesSignIn = !state.refusesSignIn),
    'cut off the directory': () => (state.isDown = !state.isDown),
    'switch the directory off': () => {
      state.wasOff = true;
      if (directory) directory.isOn = !directory.isOn;
    },
    'stop taking new users': () => directory && (directory.takesNewUsers = false),
    'delete the realm': async (name) => {
      for (const { story } of users.values()) story.isDisturbed = true;
      state.isGone = true;
      users.clear();
      writers.delete(kindOf(name), name);
      await clock.advance(30_000);
      state.isGone = false;
    },
    leave: ofAccount((user) => {
      if (user.link && directory.editMode) user.hasLeft = true;
      else users.delete(user.id);
      audit();
    }),
    'give the name to another': ofAccount((user) => {
      // Just after an attempt whose id is not on record, nothing tells the two apart. docs/guarantees.md has that window.
      const isAttempt = ({ username, underWay }) =>
        username === user.username && underWay?.creationAt > world.clock.now() - 40_000;
      if (!user.link || world.stores.state.all().some(isAttempt)) return;
      users.delete(user.id);
      addPerson(user.username).story.isSuccessor = true;
      audit();
    }),
    'import anew': ofAccount((user) => {
      if (!user.link || !directory.editMode || user.hasLeft) return;
      users.delete(user.id);
      const password = directory.editMode === 'UNSYNCED' ? OWN : user.password;
      const enabled = !directory.writes.includes('enabled') || user.enabled;
      keycloak.add(REALM, { ...user, enabled, password, session: false, grants: undefined });
      audit();
    }),
    unlink: ofAccount((user) => {
      if (user.link && directory.imports && !user.hasLeft)
        Object.assign(user, {
          link: undefined,
          password: directory.editMode === 'UNSYNCED' && user.password !== OWN ? user.password : undefined,
          wasLinked: true,
        });
      audit();
    }),
    'rename by hand': ofAccount((user, name) => {
      user.username = named(`${name}-h${++revision}`);
      edit(name, { username: user.username });
    }),
    'disable by hand': ofAccount((user) => {
      Object.assign(user, { enabled: false, lockedOut: pick([true, false]) });
      audit();
    }),
    'mistype the password': ofAccount((user) => {
      if (user.enabled && !user.link) user.barredUntil = clock.now() + 40_000;
      audit();
    }),
    'store an earlier format': () => {
      // As format 2 wrote the record of a settled account, which the entry may by now have asked to replace.
      for (const record of stores.state
        .all()
        .filter(
          ({ version, life, lockOut, lock, underWay }) =>
            version && life.stage === 'live' && !lockOut && !lock && Object.keys(underWay).length === 0,
        )) {
        const {
          version: _,
          server,
          owner: __,
          life: ___,
          isAdopted,
          credential,
          accepted,
          given,
          ...shared
        } = record;
        if (
          credential.copies ||
          credential.owesSignOut ||
          credential.wasRefused ||
          accepted.deletionPolicy === 'delete'
        )
          continue;
        stores.state.put({
          ...shared,
          connectionSecret: server.secret,
          stage: 'active',
          adopted: isAdopted,
          retain: accepted.deletionPolicy === 'retain',
          expiresAt: accepted.expiresAt,
          lockOut: 'none',
          password: credential.password,
          passwordRevision: credential.revision,
          secret: credential.secret?.name,
          vault: credential.secret?.vault,
          secretVersion: credential.version,
          requiredActions: given.requiredActions,
          attributes: given.attributes,
          links: given.links,
          invited: given.invitation?.revision,
        });
      }
      edit('new', { username: named(`other${++revision}`), roles: [] });
    },
  };
}

/** Judges each write as it is made. Returns the check of what must hold once all is quiet. */
function watch(world, settings, { users, canDisable }, writers) {
  const { clock, stores } = world;
  const { directory } = settings;
  const said: any[] = [];
  const fieldsIn = ({ spec }) => spec.params ?? spec;
  const isAbout =
    ({ username, story }) =>
    (fields) =>
      [username, story.wasNamed].includes(fields.username);
  const known = () =>
    [world.vault, ...Object.values<any>(world.vaults)].flatMap(({ passwords }) => [...passwords]);
  const canSignIn = (user) => user.enabled && !user.hasLeft && [OWN, ...known()].includes(user.password);

  stores.services.listeners.push((before, after) => {
    if (after?.spec && !world.byIdsync) said.push({ ...fieldsIn(after), id: after.id });
    if (!world.byIdsync || (after ?? before).kind !== USER) return;
    const user = world.keycloak.find(REALM, 'username', (after ?? before).spec.username);
    if (user && after && verdictOf(after)?.phase === 'complete') user.story.owner = after.id;
    const isRetained = () =>
      said.filter(isAbout(user)).some(({ deletionPolicy }) => deletionPolicy === 'retain');
    if (
      !after &&
      before.metadata.deletionTimestamp &&
      user?.story.owner === before.id &&
      !user.story.isDisturbed &&
      !isRetained() &&
      !said.filter(isAbout(user)).some(({ movedFrom }) => movedFrom) &&
      canSignIn(user) &&
      world.stalls.length === 0
    )
      world.violate(`${before.id} is gone while ${user.username} can sign in`);
  });

  world.observeUser = (event, _realm, user, grants) => {
    const asked = said.filter(isAbout(user));
    const wrong = (what) => world.violate(`user ${user.username} ${what}`);
    if (user.untouchable) wrong(`is not idsync's, and was changed: ${event}`);
    if (event === 'rename') user.story.wasNamed = user.username;
    if (event === 'delete' && (user.wasLinked || (user.link && !user.byIdsync)))
      wrong('was deleted, though the directory has them');
    if (
      event === 'setPassword' &&
      user.password === OWN &&
      !user.byIdsync &&
      !user.story.isDisturbed &&
      !asked.some(({ passwordRevision, password }) => passwordRevision ?? password)
    )
      wrong('lost their own password unasked');
    if (
      user.story.isSuccessor &&
      !['disable', 'signOut', 'enable'].includes(event) &&
      !asked.some(({ adopt }) => adopt)
    )
      wrong(`only has a leaver's name, and was changed: ${event}`);
    if (event === 'grant' && !world.hasAllowedAdmin && grants.some(({ id }) => id === ADMIN.id))
      wrong('was made an administrator');
    const isAdopted = asked.some(({ adopt, keycloak }) => adopt && keycloak);
    if (user.username.startsWith('boss') && !isAdopted && !user.byIdsync && !user.story.isDisturbed)
      wrong(`is an administrator, and a tenant changed them: ${event}`);
  };

  const isLimited = () =>
    directory && (directory.editMode !== 'WRITABLE' || !directory.imports || directory.wouldHide);
  const isUnlockable =
    directory && (!canDisable({ link: true }) || directory.attributes.length > directory.writes.length);
  /** When the docs allow a failure with each reason. */
  const excuses = (name, fields, user, others, isRenamed) => ({
    DirectoryLimit: isLimited() || (directory && (isRenamed || !user || user.story.isDisturbed)),
    CannotLockOut: isUnlockable,
    NotKept: settings.drops,
    Refused: settings.rule || settings.emailAsUsername,
    CannotInvite: fields.invite && (!settings.hasMailServer || !fields.email),
    CannotRename: isRenamed,
    AccountChanged: isRenamed || fields.movedFrom,
    AccountGone: !user || user.story.isDisturbed || user.story.isSuccessor || isRenamed || fields.movedFrom,
    AccountUnknown: isRenamed || user?.story.isSuccessor || user?.story.isDisturbed,
    NotOurs:
      user &&
      (!user.byIdsync ||
        // Such a provider does not say when it made somebody, so an interrupted attempt reads as a stranger.
        (user.link && !directory.editMode && !user.wasEnabled) ||
        others ||
        user.story.isDisturbed ||
        said.some(({ deletionPolicy }) => deletionPolicy === 'retain')),
    NameReserved: others || !user?.byIdsync || user.story.isDisturbed,
    AlreadyDeclared:
      others ||
      world.namesGivenByHand?.includes(fields.username) ||
      fields.renamedFrom ||
      said.some(({ movedFrom }) => movedFrom?.endsWith(`/${name}`)),
    UnknownVault: fields.vault === 'nowhere',
    SecretChanged: world.hasLostSecrets,
    ReservedName: fields.username.startsWith('service-account-'),
    AdministrativeRole: fields.clientRoles?.['realm-management'] || user?.grants.has(ADMIN.id),
    EmailIsUsername: settings.emailAsUsername,
    EmailTaken: settings.emailAsUsername || fields.email,
    LinkTaken: fields.identityProviders,
    LockedOut: user?.lockedOut,
    NotAllowed: fields.attributes ?? fields.identityProviders ?? fields.emailVerified ?? fields.adopt,
    BadParams:
      fields.rolse ??
      fields.vault ??
      [fields.roles, fields.expiresAt, fields.enabled, fields.clientRoles].some((each) =>
        ['string', 'number'].includes(typeof each),
      ),
    EnvironmentChanged: true,
    Blocked: true,
  });

  return function* () {
    const documents = stores.services
      .all()
      .filter(({ kind, metadata }) => kind === ACTION || (kind === USER && !metadata.owner));
    for (const document of documents) {
      const { id, metadata } = document;
      const fields = fieldsIn(document);
      const { phase, reason = '', message } = verdictOf(document) ?? {};
      const user = world.keycloak.find(REALM, 'username', fields.username);
      const entry = document.kind === ACTION ? writers.entryOf(metadata.name) : document;
      const isEnded =
        endsAccess({ ...fields, expiresAt: String(fields.expiresAt) }, clock.now()) && fields.expiresAt !== 7;
      const isOwner =
        user &&
        user.story.owner === entry?.id &&
        entry?.status?.account?.username === user.username &&
        !user.story.isDisturbed;
      if (
        isOwner &&
        isEnded &&
        (user.session ||
          (canDisable(user)
            ? user.enabled
            : user.password !== OWN && canSignIn(user) && directory.editMode !== 'READ_ONLY'))
      )
        yield `user ${user.username} still has access, against ${id}`;

      // An account that was renamed by hand still has its owner, who goes by the old name.
      const isAnothers = user?.story.owner !== undefined && user.story.owner !== entry?.id;
      const others =
        said.some((each) => each.username === fields.username && each.id !== id) ||
        (isAnothers && reason === 'AlreadyDeclared');
      const isRenamed = said.some((each) => each.id === id && each.username !== fields.username);
      if (phase !== 'complete') {
        const why = metadata.deletionTimestamp && entry ? (verdictOf(entry)?.reason ?? '') : reason;
        const waitsForAnother =
          ['WaitingForName', 'WaitingForKeycloak'].includes(why) &&
          documents.some((each) => each.metadata.deletionTimestamp || each.spec.vault === 'nowhere');
        const isElsewhere = why === 'AlreadyDeclared' && metadata.labels.environment === 'prod';
        if (!isElsewhere && !excuses(metadata.name, fields, user, others, isRenamed)[why] && !waitsForAnother)
          yield `${id} is not complete, for no good reason: ${why}: ${message}`;
        continue;
      }
      if (!user || user.hasLeft) yield `${id} is complete, and has no user`;
      else if (isEnded && user.enabled) yield `${id} is complete, and ${user.username} is enabled`;
      else if ((fields.firstName ?? user.firstName) !== user.firstName)
        yield `${id} is complete, and ${user.username} has another name`;
      else if (Array.isArray(fields.roles) && fields.roles.some((role) => !grantNames(user).includes(role)))
        yield `${id} is complete, and ${user.username} lacks a role`;
      const { secretName, vault } = document.status;
      const secret = (world.vaults[vault] ?? world.vault).live().find(({ name }) => name === secretName);
      if (user && secretName && secret?.password !== user.password && !world.hasLostSecrets)
        yield `${id} is complete, and the password of ${user.username} is not its secret's`;
    }
    for (const user of users.values())
      if (
        user.byIdsync &&
        !user.story.owner &&
        user.enabled &&
        !user.link &&
        canSignIn(user) &&
        !stores.state.all().some(({ userId }) => userId === user.id) &&
        !user.story.isDisturbed
      )
        yield `user ${user.username} was made, and forgotten`;
  };
}

// Turns the fake realm `lab` into one with a directory, or with settings that refuse things, as docs/directories.md
// describes them. test/keycloak-real holds the real server to the same behaviour.
import { ConnectionError, RefusedError } from '../../src/keycloak/ports.ts';

export const REALM = 'lab';
export const OWN = 'their own';
const MANAGEMENT = { id: 'client-management', name: 'realm-management' };
export const ADMIN = {
  type: 'clientRole',
  id: 'admin',
  name: 'manage-users',
  composite: false,
  client: MANAGEMENT,
};

/** What the user profile asks of an attribute, and a value from before it did. */
export const RULES = {
  desk: [{ options: { options: ['North'] }, required: {} }, (value) => value === 'North', 'north'],
  badge: [{ pattern: { pattern: '\\d{4}' }, length: { max: 4 } }, (value) => /^\d{4}$/.test(value), 'B-1234'],
  code: [{ pattern: { pattern: '\\p{Lu}++' } }, (value) => /^[A-Z]+$/.test(value), 'x1'],
  unit: [
    { pattern: { pattern: '\\p{InBasicLatin}+' }, length: { max: 3 } },
    (value) => value.length <= 3,
    'Sales',
  ],
  floor: [{ integer: { min: 1 }, double: { max: 9 } }, (value) => /^[1-9]$/.test(value), '12'],
  site: [{ uri: {} }, (value) => /^\w+:\S+$/.test(value), 'no such'],
  born: [{ 'iso-date': {}, required: {} }, (value) => /^\d{4}-\d\d-\d\d$/.test(value), undefined],
} as Record<string, [any, (value: string) => boolean, string | undefined]>;

export function oddSettings(pick) {
  const sometimes = () => pick([true, false, false, false]);
  const editMode = pick(['READ_ONLY', 'WRITABLE', 'WRITABLE', 'WRITABLE', 'UNSYNCED', undefined]);
  const mapper = editMode && pick([undefined, undefined, undefined, 'reads', 'writes']);
  const imports = editMode === 'UNSYNCED' || mapper === 'reads' || pick([true, true, false]);
  const directory = pick([true, true, false]) && {
    id: 'ldap',
    name: 'corp',
    editMode,
    imports,
    isOn: true,
    takesNewUsers: editMode === 'WRITABLE' && pick([true, true, false]),
    attributes: mapper ? ['enabled'] : [],
    writes: mapper === 'writes' && editMode === 'WRITABLE' ? ['enabled'] : [],
    grants: sometimes() ? [{ type: 'role' }, { type: 'group' }] : [],
    wouldHide: sometimes() ? (_, groups) => groups.length === 0 : undefined,
  };
  return {
    directory: directory || undefined,
    /** The directory's ids are only names, which the next person may have. */
    hasPlainIds: sometimes(),
    editsUsernames: !sometimes(),
    emailAsUsername: sometimes(),
    hasMailServer: !sometimes(),
    /** What it accepts, and does not keep. */
    drops: pick([undefined, undefined, undefined, undefined, 'firstName', 'grant']),
    rule: pick([undefined, undefined, undefined, undefined, ...Object.keys(RULES)]),
  };
}

export function oddRealm(world, settings) {
  const { keycloak, clock } = world;
  const { directory, rule } = settings;
  const users = keycloak.realms.get(REALM);
  const plain = keycloak.api;
  /** After `wasOff`, a run may have taken a new user for a local one. */
  const state = {
    wasOff: false,
    isDown: false,
    isGone: false,
    refusesPasswords: false,
    refusesSignIn: false,
  };
  let entries = 0;

  const newLink = (username) => ({
    directory: directory.id,
    entryId: settings.hasPlainIds ? username : `0000000${++entries % 10}-0000-4000-8000-${entries}0000`,
    createdAt: clock.now() + entries,
  });
  const isSilent = (user) => user?.link && directory.editMode && (state.isDown || !directory.isOn);
  const hasCopy = !directory?.editMode || directory.imports;
  const canDisable = (user) => !user.link || hasCopy || directory.writes.includes('enabled');
  const shown = (user) =>
    isSilent(user)
      ? { ...user, enabled: false, link: { directory: directory.id } }
      : user?.barredUntil > clock.now()
        ? { ...user, enabled: false }
        : user;
  const isFound = (user) => user && !isSilent(user) && !users.get(user.id).hasLeft;

  function refuseProfile({ attributes, email }) {
    const [validators, takes] = RULES[rule] ?? [];
    const values = attributes[rule] ?? [];
    if (takes && (values.length === 0 ? validators.required && attributes.old : !values.every(takes)))
      throw new RefusedError(`${rule}: refused`, 400, [rule]);
    if (settings.emailAsUsername && !email?.includes('@'))
      throw new RefusedError('email: required', 400, ['email']);
  }

  function api() {
    const { reads, writes, listings } = plain(REALM);
    /** A write that the directory cannot take must be known beforehand, and never sent. */
    const guarded =
      (name, isPossible: (user, ...rest) => unknown = () => true) =>
      (id, ...rest) => {
        const user = users.get(id);
        if (isSilent(user) || user?.hasLeft) throw new Error('keycloak: 500');
        if (user?.link && !(state.wasOff && user.byIdsync) && !isPossible(user, ...rest))
          world.violate(`${name} was sent for ${user.username}, whose directory cannot take it`);
        return writes[name](id, ...rest);
      };
    const oddReads = {
      describe() {
        if (state.refusesSignIn) throw new ConnectionError('the client secret was refused');
        const { editsUsernames, emailAsUsername, hasMailServer } = settings;
        return state.isGone
          ? undefined
          : {
              ...reads.describe(),
              editsUsernames,
              emailAsUsername,
              hasMailServer,
              countsFailedSignIns: true,
            };
      },
      profileRules: () => ({
        ...reads.profileRules(),
        required: ['lastName', 'team'],
        defaults: new Map([['lastName', 'None']]),
        validators: new Map<string, any>([
          ['username', {}],
          ['email', { email: {} }],
          ...(rule ? [[rule, RULES[rule][0]] as const] : []),
        ]),
      }),
      directories: () => (directory ? [{ ...directory }] : []),
      answers: () => !state.isDown,
      isInDirectory: (id) => Boolean(isFound(users.get(id))),
      isBarred: (id) => users.get(id)?.barredUntil > clock.now(),
      account: (id) => shown(reads.account(id)),
      findAccount: (by, value) => [reads.findAccount(by, value)].find(isFound),
      findAccounts: (by, value) => reads.findAccounts(by, value).filter(isFound),
      findByEntry: (entryId) =>
        listings
          .accounts()
          .filter(isFound)
          .find(({ link }) => link?.entryId === entryId),
      clients: () => [...reads.clients(), MANAGEMENT],
      roles: (client) => (client?.id === MANAGEMENT.id ? [ADMIN] : reads.roles(client)),
      rolesOf: (id) => [...reads.rolesOf(id), ...(users.get(id)?.grants.has(ADMIN.id) ? [ADMIN] : [])],
    };
    const oddWrites = {
      create(profile, password, groups = []) {
        // Of a provider that is not LDAP, nothing says that it takes them.
        const isMade =
          directory?.isOn && (directory.takesNewUsers || (!directory.editMode && settings.hasPlainIds));
        if (directory?.editMode && directory.isOn && state.isDown) throw new Error('keycloak: 500');
        if (isMade && directory.editMode && !state.wasOff && directory.wouldHide?.(profile, groups))
          world.violate(`${profile.username} was made where the filter hides them`);
        if (password && state.refusesPasswords) throw new RefusedError('invalid password', 400);
        for (const each of users.values()) if (each.hasLeft) users.delete(each.id);
        const user = users.get(writes.create(profile, password));
        if (isMade) user.link = newLink(user.username);
        for (const { id } of groups) user.grants.add(id);
        return user.id;
      },
      update(id, profile) {
        refuseProfile(profile);
        const kept =
          settings.drops === 'firstName' ? { ...profile, firstName: users.get(id)?.firstName } : profile;
        const isSame = (user, field) => (user[field] ?? '') === (profile[field] ?? '');
        const isPossible = (user) =>
          !directory.editMode ||
          (isSame(user, 'username') && (directory.editMode !== 'READ_ONLY' || isSame(user, 'firstName')));
        return guarded('update', isPossible)(id, kept);
      },
      setEnabled(id, enabled) {
        // Keycloak accepts it, and drops it.
        if (isSilent(users.get(id))) return undefined;
        if (users.has(id)) refuseProfile(users.get(id));
        return guarded('setEnabled', canDisable)(id, enabled);
      },
      setPassword(id, password) {
        if (state.refusesPasswords) throw new RefusedError('invalid password', 400);
        return guarded('setPassword', () => directory.editMode !== 'READ_ONLY')(id, password);
      },
      // Only Keycloak's own copy of one.
      removePassword: (id) => (users.get(id)?.link ? undefined : writes.removePassword(id)),
      grant: (id, grants) =>
        guarded(
          'grant',
          (_, all) => hasCopy || all.every(({ type }) => directory.grants.some((each) => each.type === type)),
        )(id, settings.drops === 'grant' ? [] : grants),
      signOut(id) {
        writes.signOut(id);
        if (users.get(id).hasLeft) users.delete(id);
      },
      remove: guarded('remove'),
      dropFromCache() {},
    };
    return { reads: { ...reads, ...oddReads }, writes: { ...writes, ...oddWrites }, listings };
  }
  keycloak.api = (realm) => (realm === REALM ? api() : plain(realm));

  /** Somebody who was there before idsync. */
  function addPerson(username, fields = {}) {
    const value = RULES[rule]?.[2];
    const attributes = rule ? { old: ['yes'], ...(value && { [rule]: [value] }) } : {};
    const link = directory && newLink(username);
    return keycloak.add(REALM, { username, password: OWN, session: true, attributes, link, ...fields });
  }
  return { state, users, addPerson, canDisable };
}

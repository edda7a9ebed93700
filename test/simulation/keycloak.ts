// Keycloak and Key Vault at the level of their ports. test/contract holds the real ones to the same behaviour.
import { RefusedError } from '../../src/keycloak/ports.ts';

const APP = { id: 'client-app', name: 'app' };
const role = (name) => ({ type: 'role', id: `role-${name}`, name, composite: false });
const GRANTS: any[] = [
  ...['default', 'viewer', 'editor', 'auditor'].map(role),
  { type: 'clientRole', id: 'app-read', name: 'read', composite: false, client: APP },
  { type: 'group', id: 'group-staff', name: '/staff' },
];

/** By the name that it had at first. */
export const nameOfGrant = (grant): string => GRANTS.find(({ id }) => id === grant.id).name;
export const grantNames = (user) => GRANTS.filter(({ id }) => user.grants.has(id)).map(({ name }) => name);

/**
 * `watch(event, realm, user, grants)` hears of each change that idsync makes, before it is made. A user signs in
 * as soon as they are enabled, and `session` then lasts until they are signed out.
 */
export function fakeKeycloak(now, watch, server = '') {
  /** Its own, since an administrator may rename one. */
  const offered = structuredClone(GRANTS);
  const listed = () => offered.map((each) => ({ ...each }));
  const realms = new Map(['shop', 'lab', 'vault'].map((name) => [name, new Map<string, any>()]));
  let made = 0;

  const find = (realm, by, value) => [...realms.get(realm)!.values()].find((user) => user[by] === value);

  function add(realm, profile) {
    const defaults = {
      attributes: {},
      enabled: true,
      requiredActions: [],
      serviceAccount: false,
      lockedOut: false,
      links: [],
    };
    const user = {
      ...defaults,
      ...profile,
      id: `user-${++made}`,
      createdAt: now(),
      grants: new Set(profile.grants ?? ['role-default']),
      /** What the checks remember of them. */
      story: { since: now(), ...profile.story },
    };
    realms.get(realm)!.set(user.id, user);
    return user;
  }

  /** Each method is synchronous: the caller makes it a call that can be delayed or fail. */
  function api(realm) {
    const users = realms.get(realm)!;
    const view = (user) => {
      const { grants: _grants, password: _password, story: _story, links: _links, ...visible } = user ?? {};
      return user && visible;
    };
    function change(event, id, edit, grants?) {
      const user = users.get(id);
      if (!user) throw new RefusedError('User not found', 404);
      watch(event, realm, user, grants);
      edit(user);
    }
    function setPassword(user, { value, temporary }) {
      user.password = value;
      user.requiredActions = user.requiredActions.filter((action) => action !== 'UPDATE_PASSWORD');
      if (temporary) user.requiredActions.push('UPDATE_PASSWORD');
    }
    function refuseClash({ username, email }, own?) {
      const others = [find(realm, 'username', username), email && find(realm, 'email', email)];
      if (others.some((other) => other && other.id !== own)) throw new RefusedError('User exists', 409);
    }
    function refuseProfile({ lastName }: any = {}) {
      if (lastName?.includes('('))
        throw new RefusedError('lastName: error-invalid-character', 400, ['lastName']);
    }
    const held = (id, isGroup) =>
      listed().filter((each) => (each.type === 'group') === isGroup && users.get(id)?.grants.has(each.id));
    const info = {
      id: `realm-${realm}${server}`,
      name: realm,
      passwordPolicy: 'length(20) and digits(2)',
      defaultRoleId: 'role-default',
      editsUsernames: true,
      hasMailServer: true,
    };

    return {
      reads: {
        describe: () => ({ ...info, emailAsUsername: false, duplicateEmails: false }),
        profileRules: () => ({
          declared: new Map(),
          keepsUndeclared: true,
          required: [],
          defaults: new Map(),
          validators: new Map([['lastName', { 'person-name-prohibited-characters': {} }]]),
        }),
        requiredActions: () => ['UPDATE_PASSWORD', 'CONFIGURE_TOTP'],
        hasOlderPermissions: () => false,
        directories: () => [],
        account: (id) => view(users.get(id)),
        hasCredentials: (id) => Boolean(users.get(id)?.password),
        findAccounts: (by, value) => [view(find(realm, by, value))].filter(Boolean),
        findAccount: (by, value) => view(find(realm, by, value)),
        identityProviders: () => ['entra'],
        linksOf: (id) => users.get(id)?.links ?? [],
        findByLink: ({ userId }) =>
          [...users.values()].filter(({ links }) => links.some((link) => link.userId === userId)).map(view),
        clients: () => offered.flatMap(({ client }) => client ?? []),
        roles: (client) => listed().filter((each) => each.type !== 'group' && each.client?.id === client?.id),
        groups: (parent) => listed().filter(({ type }) => type === 'group' && !parent),
        group: (path) => listed().find(({ name }) => name === path),
        defaultGroups: () => [],
        implied: () => [],
        rolesOf: (id) => held(id, false),
        groupsOf: (id) => held(id, true),
      },
      listings: {
        accounts: () => [...users.values()].map(view),
        members: (grant) =>
          [...users.values()].filter((user) => user.grants.has(grant.id)).map(({ id }) => id),
      },
      writes: {
        create(profile, password) {
          if (self.refusesUsers) {
            self.refusesUsers(realm, profile.username);
            throw new RefusedError('no new users', 400);
          }
          refuseClash(profile);
          const user = add(realm, { ...profile, byIdsync: true });
          if (password) setPassword(user, password);
          watch('create', realm, user);
          return user.id;
        },
        update(id, profile) {
          refuseClash(profile, id);
          refuseProfile(profile);
          if (users.has(id) && users.get(id).username !== profile.username)
            watch('rename', realm, users.get(id), profile.username);
          change(profile.enabled === false ? 'disable' : 'update', id, (user) => {
            const { emailVerified = user.emailVerified, requiredActions = user.requiredActions } = profile;
            Object.assign(user, profile, {
              email: profile.email || undefined,
              emailVerified,
              requiredActions,
            });
          });
        },
        setEnabled(id, enabled) {
          refuseProfile(users.get(id));
          change(enabled ? 'enable' : 'disable', id, (user) =>
            Object.assign(
              user,
              { enabled },
              enabled && { wasEnabled: true, session: true, lockedOut: false },
            ),
          );
        },
        signOut: (id) => change('signOut', id, (user) => (user.session = false)),
        remove(id) {
          if (users.has(id)) watch('delete', realm, users.get(id));
          users.delete(id);
        },
        setPassword: (id, password) => change('setPassword', id, (user) => setPassword(user, password)),
        removePassword: (id) => change('removePassword', id, (user) => (user.password = undefined)),
        link(id, link) {
          if (users.get(id)?.links.length > 0) throw new RefusedError('User is already linked', 409);
          change('link', id, (user) => (user.links = [link]));
        },
        unlink: (id) => users.has(id) && change('unlink', id, (user) => (user.links = [])),
        invite(id) {
          if (!users.get(id)?.enabled) throw new RefusedError('User is disabled', 400);
          change('invite', id, (user) => (user.invitations = (user.invitations ?? 0) + 1));
        },
        grant: (id, grants) =>
          change('grant', id, (user) => grants.forEach((each) => user.grants.add(each.id)), grants),
        revoke: (id, grants) =>
          change('revoke', id, (user) => grants.forEach((each) => user.grants.delete(each.id)), grants),
      },
    };
  }

  const all = () =>
    [...realms].flatMap(([realm, users]) => [...users.values()].map((user) => ({ realm, user })));
  const self: any = { realms, offered, find, add, all, api };
  return self;
}

export function fakeVault() {
  const secrets = new Map<string, { versions: string[]; deleted: boolean }>();
  const passwords = new Set<string>();
  const vault: any = {
    passwords,
    live: () =>
      [...secrets]
        .filter(([, { deleted }]) => !deleted)
        .map(([name, { versions }]) => ({ name, ...JSON.parse(versions.at(-1)!) })),
    reads: {
      get(name, version?) {
        if (vault.isDown?.()) throw new Error('keyVault: 503');
        const secret = secrets.get(name);
        if (!secret || secret.deleted) return undefined;
        const index = version === undefined ? secret.versions.length - 1 : Number(version);
        return { value: secret.versions[index], version: String(index) };
      },
    },
    writes: {
      set(name, value) {
        const versions = [...(secrets.get(name)?.versions ?? []), value];
        secrets.set(name, { versions, deleted: false });
        passwords.add(JSON.parse(value).password);
        return String(versions.length - 1);
      },
      delete(name) {
        if (secrets.has(name)) secrets.get(name)!.deleted = true;
      },
    },
  };
  return vault;
}

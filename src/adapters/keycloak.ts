import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import {
  RefusedError,
  type Account,
  type Directory,
  type Grant,
  type ProviderLink,
  type RealmApi,
} from '../keycloak/ports.ts';
import type { Connect } from '../keycloak/server/connection.ts';
import { listAt, textAt } from '../reconcile/json.ts';
import { digest } from '../runtime/digest.ts';
import { pages } from '../runtime/pages.ts';
import type { TokenCredential } from './entra.ts';
import { clientApi } from './keycloak-clients.ts';
import { byPriority, toDirectory, USER_STORAGE } from './keycloak-directories.ts';
import { attempt, create, get, path, write, type Query, type Request } from './keycloak-requests.ts';
import { adminSession, SignInRealmGone, type AdminCall, type Session } from './keycloak-session.ts';
import {
  fromProfile,
  isAskedFor,
  toAccount,
  toGroup,
  toRole,
  toRoles,
  validatorsOf,
} from './keycloak-shapes.ts';
import * as answer from './keycloak-answers.ts';

const PAGE = 500;

/** A session, and so its token, is kept from run to run for as long as the connection is the same. */
export function keycloakServers(timeout: number, credential: TokenCredential): Connect {
  const sessions = new LRUCache<string, Session>({ max: 100 });
  return (connection) => {
    const session = sessions.get(digest(connection)) ?? adminSession(connection, timeout, credential);
    sessions.set(digest(connection), session);
    return {
      realm: (name, gate = (each) => each()) =>
        realmApi((what, request) => gate(() => session(name)(what, request)), name, connection.realm),
    };
  };
}

function realmApi(call: AdminCall, realm: string, signInRealm: string): RealmApi {
  async function unlessGone<T>(what: string, request: Request<T>): Promise<T | undefined> {
    try {
      return await call(what, request);
    } catch (error) {
      if (error instanceof RefusedError && error.status === 404) return undefined;
      if (error instanceof SignInRealmGone && realm === signInRealm) return undefined;
      throw error;
    }
  }

  function paged<T>(what: string, request: Request<T[]>, max = PAGE): AsyncGenerator<T[]> {
    return pages<T[], number>(
      (first = 0) => call(what, { ...request, query: { ...request.query, first, max } }),
      (page, first = 0) => (page.length < max ? undefined : first + max),
    );
  }

  async function all<T>(what: string, request: Request<T[]>): Promise<T[]> {
    const items: T[] = [];
    for await (const page of paged(what, request)) items.push(...page);
    return items;
  }

  async function search(what: string, query: Query): Promise<Account[]> {
    return (await call(what, get('/users/', answer.USERS, query))).map(toAccount);
  }

  /** A page is short of the users who have left a directory, so only an empty one is the last. */
  async function* listUsers(filter: Query): AsyncGenerator<Account[]> {
    for await (const page of pages<Account[], number>(
      (first = 0) => search('list users', { max: PAGE, briefRepresentation: false, ...filter, first }),
      ({ length }, first = 0) => (length === 0 ? undefined : first + length),
    )) {
      if (page.length > 0) yield page;
    }
  }

  async function change(verb: 'give' | 'take away', id: string, grants: readonly Grant[]): Promise<void> {
    const give = verb === 'give';
    const mappingsOf = (grant: Grant): string =>
      grant.type === 'clientRole'
        ? path`/users/${id}/role-mappings/clients/${grant.client.id}`
        : path`/users/${id}/role-mappings/realm`;
    const allRoles = grants.filter((grant) => grant.type !== 'group');
    for (const mappings of new Set(allRoles.map(mappingsOf))) {
      const roles = allRoles
        .filter((grant) => mappingsOf(grant) === mappings)
        .map((role) => ({ id: role.id, name: role.name }));
      await call(`${verb} roles`, write(give ? 'POST' : 'DELETE', mappings, roles));
    }
    for (const group of grants.filter((grant) => grant.type === 'group'))
      await call(`${verb} a group`, write(give ? 'PUT' : 'DELETE', path`/users/${id}/groups/${group.id}`));
  }

  function findAccounts(by: 'username' | 'email', value: string): Promise<Account[]> {
    return search('look up a user', { [by]: value, exact: true });
  }

  async function findAccount(by: 'username' | 'email', value: string): Promise<Account | undefined> {
    return (await findAccounts(by, value)).find((user) => user[by]?.toLowerCase() === value.toLowerCase());
  }

  async function linksOf(id: string): Promise<ProviderLink[]> {
    const links = await call("list a user's links", get(path`/users/${id}/federated-identity`, answer.LINKS));
    return links.map(({ identityProvider: alias = '', userId = '', userName }) => ({
      alias,
      userId,
      username: userName,
    }));
  }

  const credentialsOf = (id: string): Request<{ id?: string; type?: string }[]> =>
    get(path`/users/${id}/credentials`, answer.CREDENTIALS);

  return {
    ...clientApi(call, unlessGone),

    async describe() {
      const request = get('', answer.REALM);
      const found = await unlessGone('read the realm', {
        ...request,
        answerIn(reply) {
          const value = request.answerIn(reply)?.value;
          if (value === undefined) return undefined;
          const { id, defaultRole } = value;
          // Without the role, Keycloak answers with the realm's name and little else.
          if (!id || !defaultRole) throw new RefusedError("idsync's account needs the role view-realm", 403);
          return { value: { ...value, id, defaultRole } };
        },
      });
      if (found === undefined) return undefined;
      return {
        id: found.id,
        name: found.realm ?? realm,
        passwordPolicy: found.passwordPolicy ?? '',
        emailAsUsername: found.registrationEmailAsUsername === true,
        duplicateEmails: found.duplicateEmailsAllowed === true,
        editsUsernames: found.editUsernameAllowed === true,
        hasMailServer: Boolean(found.smtpServer?.host),
        countsFailedSignIns: found.bruteForceProtected === true,
        defaultRoleId: found.defaultRole.id,
        hasLocales: found.internationalizationEnabled === true,
        hasAdminPermissions: found.adminPermissionsEnabled === true,
      };
    },

    async profileRules() {
      const profile = await call('read the user profile', get('/users/profile', answer.PROFILE));
      const { attributes = [], unmanagedAttributePolicy: policy } = profile;
      return {
        declared: new Map(
          attributes.map((each) => [each.name ?? '', each.permissions?.edit?.includes('admin') === true]),
        ),
        keepsUndeclared: ['ENABLED', 'ADMIN_EDIT'].includes(policy ?? ''),
        required: attributes.filter(isAskedFor).map((each) => each.name ?? ''),
        defaults: new Map(
          attributes.flatMap(({ name = '', defaultValue }) => (defaultValue ? [[name, defaultValue]] : [])),
        ),
        validators: new Map(attributes.flatMap(validatorsOf)),
      };
    },

    async requiredActions() {
      const actions = await call(
        'list required actions',
        get('/authentication/required-actions', answer.REQUIRED_ACTIONS),
      );
      return actions.flatMap((action) => (action.enabled && action.alias ? [action.alias] : []));
    },

    async hasOlderPermissions() {
      const [client] = await call(
        'look up a client',
        get('/clients/', answer.CLIENTS, { clientId: 'realm-management' }),
      );
      return client?.authorizationServicesEnabled === true;
    },

    async directories() {
      const providers = await call(
        'list directories',
        get('/components/', answer.COMPONENTS, { type: USER_STORAGE }),
      );
      const directories: Directory[] = [];
      for (const provider of providers.sort(byPriority)) {
        const mappers = get('/components/', answer.COMPONENTS, { parent: provider.id });
        directories.push(toDirectory(provider, await call("list a directory's mappers", mappers)));
      }
      return directories;
    },

    // Keycloak answers 500 when a directory fails it, which is no outage of the realm. Only a read by id reports
    // that. The name is nobody's, since such a read imports its user anew.
    answers: ({ id }) =>
      call(
        'ask a directory',
        attempt(get(path`/users/${`f:${id}:${randomUUID()}`}`, answer.USER), ({ status }) =>
          status === 404 || status === 500 ? status === 404 : undefined,
        ),
      ),

    // The list of credentials is never cached, and tells when the directory's password was set.
    isInDirectory: (id) =>
      call(
        'ask a directory',
        attempt(credentialsOf(id), ({ status }) => (status === 500 ? false : undefined)),
      ),

    // Any filter, even `exact`, would bring service accounts in.
    accounts: () => listUsers({}),

    // No directory can be searched by this field.
    async *storedAccounts() {
      for (const emailVerified of [false, true]) yield* listUsers({ emailVerified });
    },

    async account(id) {
      const found = await unlessGone('read a user', get(path`/users/${id}`, answer.USER));
      return found && toAccount(found);
    },

    findAccount,
    findAccounts,

    findByEntry: async (entryId) =>
      (await search('look up a user', { q: `LDAP_ID:"${entryId}"` })).find(
        ({ link }) => link?.entryId === entryId,
      ),

    async create(profile, password, memberOf) {
      const credentials = password && [{ type: 'password', ...password }];
      const groups = memberOf?.map(({ name }) => name);
      const id = await call(
        'create the user',
        create('/users/', { ...fromProfile(profile), credentials, groups }),
      );
      // Without import the id ends in the name, and of one with a slash the reply gives only the last part.
      const made = profile.username.includes('/')
        ? await findAccount('username', profile.username)
        : undefined;
      return made?.id ?? id;
    },

    update: (id, profile) => call('update the user', write('PUT', path`/users/${id}`, fromProfile(profile))),

    // Disabling a type of credential that nobody has changes nothing else.
    dropFromCache: (id) =>
      call('refresh the user', write('PUT', path`/users/${id}/disable-credential-types`, ['none'])),

    setEnabled: (id, enabled) =>
      call(`${enabled ? 'enable' : 'disable'} the user`, write('PUT', path`/users/${id}`, { enabled })),

    async signOut(id) {
      await call('sign the user out', write('POST', path`/users/${id}/logout`));
      // That spares an offline token from the same second. Only revoking its client's consent ends it.
      const consents = await call('list consents', get(path`/users/${id}/consents`, answer.CONSENTS));
      for (const { clientId = '' } of consents.filter((each) => listAt(each, 'additionalGrants').length > 0))
        await unlessGone('end offline tokens', write('DELETE', path`/users/${id}/consents/${clientId}`));
    },

    async isBarred(id) {
      const failures = get(path`/attack-detection/brute-force/users/${id}`, answer.FAILED_SIGN_INS);
      return (await unlessGone('read failed sign-ins', failures))?.disabled === true;
    },

    hasCredentials: async (id) =>
      (await call('list credentials', credentialsOf(id))).length > 0 || (await linksOf(id)).length > 0,

    remove: (id) => unlessGone('delete the user', write('DELETE', path`/users/${id}`)),

    setPassword: (id, password) =>
      call(
        'set the password',
        write('PUT', path`/users/${id}/reset-password`, { type: 'password', ...password }),
      ),

    async removePassword(id) {
      for (const { id: credentialId, type } of await call('list credentials', credentialsOf(id))) {
        if (type !== 'password' || credentialId === undefined) continue;
        await unlessGone(
          'remove the password',
          write('DELETE', path`/users/${id}/credentials/${credentialId}`),
        );
      }
    },

    async invite(id, { actions, lifespan }) {
      const request = {
        ...write('PUT', path`/users/${id}/execute-actions-email`, actions),
        query: { lifespan },
      };
      // Keycloak answers 500 when its mail server fails it. That is no outage of the realm either.
      const isSent = await call(
        'send the invitation',
        attempt(request, ({ body }) =>
          textAt(body, 'errorMessage')?.startsWith('Failed to send') ? false : undefined,
        ),
      );
      if (!isSent)
        throw new RefusedError(
          "the realm's mail server did not take the invitation; check its email settings, and Keycloak's log",
          500,
        );
    },

    async identityProviders() {
      try {
        const providers = await all(
          'list identity providers',
          get('/identity-provider/instances', answer.PROVIDERS),
        );
        return providers.flatMap(({ alias }) => alias ?? []);
      } catch (error) {
        if (error instanceof RefusedError && error.status === 403) return undefined;
        throw error;
      }
    },

    linksOf,

    findByLink: ({ alias, userId }) => search('look up a link', { idpAlias: alias, idpUserId: userId }),

    linkedTo: (idpAlias) => listUsers({ idpAlias }),

    link(id, { alias, userId, username }) {
      const link = { identityProvider: alias, userId, userName: username };
      return call('link the user', write('POST', path`/users/${id}/federated-identity/${alias}`, link));
    },

    unlink: (id, alias) =>
      unlessGone('unlink the user', write('DELETE', path`/users/${id}/federated-identity/${alias}`)),

    async clients() {
      const clients = await all('list clients', get('/clients/', answer.CLIENTS));
      return clients.map(({ id = '', clientId = '' }) => ({ id, name: clientId }));
    },

    async roles(client) {
      const roles = await all(
        'list roles',
        get(client ? path`/clients/${client.id}/roles` : '/roles', answer.ROLES),
      );
      return roles.map((role) => toRole(role, client));
    },

    async groups(parent) {
      const listing = parent ? path`/groups/${parent.id}/children` : '/groups/';
      return (await all('list groups', get(listing, answer.GROUPS))).map(toGroup);
    },

    async group(name) {
      const found = await unlessGone(
        'look up a group',
        get(path`/group-by-path/${name.slice(1)}`, answer.GROUP),
      );
      return found && toGroup(found);
    },

    async searchGroups(name, match) {
      const query = { search: name, exact: match === 'whole', populateHierarchy: false };
      const groups = await all('search for groups', get('/groups/', answer.GROUPS, query));
      return groups.map((group) => ({ group: toGroup(group), name: group.name ?? '' }));
    },

    defaultGroups: async () =>
      (await call('list default groups', get('/default-groups', answer.GROUPS))).map(toGroup),

    async implied(grant, clients) {
      const { id } = grant;
      if (grant.type === 'group') {
        const roles = toRoles(
          await call("read a group's roles", get(path`/groups/${id}/role-mappings`, answer.MAPPINGS)),
        );
        const { parentId } = grant;
        const parent = parentId && (await call('read a group', get(path`/groups/${parentId}`, answer.GROUP)));
        return parent ? [...roles, toGroup(parent)] : roles;
      }
      const parts = await call(
        'read a composite role',
        get(path`/roles-by-id/${id}/composites`, answer.ROLES),
      );
      const known = parts.some((part) => part.clientRole) ? await clients() : [];
      return parts.map((part) => {
        const client = known.find((each) => each.id === part.containerId);
        // Not knowing whose role it is must never pass for it being harmless.
        if (part.clientRole && !client)
          throw new RefusedError("idsync's account needs the role view-clients", 403);
        return toRole(part, client);
      });
    },

    async *members(grant, perPage) {
      const request = get(membersPath(grant), answer.USERS, { briefRepresentation: true });
      for await (const page of paged('list members', request, perPage))
        yield page.map((user) => user.id ?? '');
    },

    rolesOf: async (id) =>
      toRoles(await call("read a user's roles", get(path`/users/${id}/role-mappings`, answer.MAPPINGS))),
    groupsOf: async (id) =>
      (await all("list a user's groups", get(path`/users/${id}/groups`, answer.GROUPS))).map(toGroup),
    grant: (id, grants) => change('give', id, grants),
    revoke: (id, grants) => change('take away', id, grants),
  };
}

function membersPath(grant: Grant): string {
  switch (grant.type) {
    case 'group':
      return path`/groups/${grant.id}/members`;
    case 'role':
      return path`/roles/${grant.name}/users`;
    case 'clientRole':
      return path`/clients/${grant.client.id}/roles/${grant.name}/users`;
  }
}

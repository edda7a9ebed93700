// What the tests of people's accounts share. `t` is a tenant, and `kind` is 'action' or 'user'.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { verdictOf } from '../../src/runtime/resources.ts';
import { cliFor } from './keycloak-cli.ts';
import { newRealm, person } from './keycloak-realm.ts';
import { eventually } from './keycloak-tenant.ts';

export const KINDS = ['action', 'user'];

export const declare = (t, kind, name, fields = {}) => (kind === 'action' ? t.action : t.entry)(name, fields);

/** What `declare` would store. An action takes the field `slice` as its slice. */
export function specOf(t, kind, name, { slice = 'shop', ...fields }: any = {}) {
  const user = { ...person(name), ...fields };
  return kind === 'action'
    ? { serviceType: 'keycloak', slice, params: { ActionType: 'user', ...user } }
    : { keycloak: 'sso', realm: t.realm, ...user };
}

/** Edits a document straight in Cosmos, where nothing can refuse the edit. */
export async function editInCosmos(t, kind, name, fields) {
  const { metadata, status } = await t.read(kind, name);
  await t.write(kind, name, specOf(t, kind, name, fields), { metadata, status });
}

/** Waits until the document has this phase for this reason, with a message that holds all the parts. */
export const reachesFor = (t, kind, name, phase, reason, ...parts) =>
  eventually(async () => {
    const document = await t.read(kind, name);
    const verdict = document && verdictOf(document);
    expect(verdict, `${kind} ${name}: ${verdict?.message}`).toMatchObject({ phase, reason });
    for (const part of parts) expect(verdict.message).toMatch(part);
  });

/** Adds a user as an administrator would, with a password of their own, and gives the account. */
export async function addStranger(t, username, fields = {}) {
  const password = `chosen-by-${username}`;
  const id = await t.addUser(username, { credentials: [{ type: 'password', value: password }], ...fields });
  return { id, realm: t.realm, username, password };
}

/** Declares a user, and gives their account once the document is complete. */
export async function made(t, kind, name, fields = {}) {
  await declare(t, kind, name, fields);
  return accountOf(t, kind, name);
}

/** The id, the secret's name and the secret's content. */
export async function accountOf(t, kind, name) {
  const { secretName } = (await t.reaches(kind, name, 'complete')).status;
  const secret = await t.secret(secretName);
  return { ...secret, secretName, id: (await t.user(secret.username)).id };
}

export async function expectSignsIn(t, { id, username, password }) {
  expect(await t.login(username, password)).toMatchObject({ sub: id });
}

/** Waits until this very account is disabled, and its password is refused. */
export async function lockedOut(t, { id, username, password }) {
  await eventually(async () => expect(await t.user(username)).toMatchObject({ id, enabled: false }));
  await expect(t.login(username, password)).rejects.toMatchObject({ body: { error: 'invalid_grant' } });
}

/** Signs in for a refresh token and an offline one. The function given tries both, and names those that work. */
export async function openSessions(app, { realm, username, password }) {
  const grant = (form) => app.server.grant(realm, { client_id: 'shop-app', ...form });
  const signIn = (scope) => grant({ grant_type: 'password', username, password, scope });
  const tokens = { refresh: await signIn('profile'), offline: await signIn('offline_access') };
  return async () => {
    const working = [];
    for (const [name, { refresh_token }] of Object.entries(tokens)) {
      await grant({ grant_type: 'refresh_token', refresh_token }).then(
        () => working.push(name),
        (error) => expect(error.body).toMatchObject({ error: 'invalid_grant' }),
      );
    }
    return working;
  };
}

/** Makes idsync sign in as the server's administrator, who outlives a realm and reaches all of them. */
export function connectAsAdministrator(app, t) {
  const { adminUser: username, adminPassword: password } = app.keycloak;
  return t.connect({ realm: 'master', clientId: undefined, clientSecret: undefined, username, password });
}

/** Keycloak 26.4 lets only a realm-admin give an administrative role or take one away. */
export async function letGiveAdminRoles(t) {
  if (process.env.KEYCLOAK_VERSION?.startsWith('26.4'))
    await t.mapRole('POST', 'service-account-idsync', 'realm-admin', 'realm-management');
}

/** A tenant whose Keycloak also lists a second realm, which has the slice `other`, and hands on that realm. */
export async function twoRealms(app) {
  const [t, other] = [await app.tenant({}, { bare: true }), await newRealm(app.server)];
  await connectAsAdministrator(app, t);
  await t.keycloak({}, { realms: [t.realm, other.realm].map((name) => ({ name, prune: 'owned' })) });
  await Promise.all([t.slice(), t.slice({ realm: other.realm }, 'other')]);
  return [t, other];
}

/** Stores a document again as a restored backup would: the same content, with new system fields. */
export const restore = (store, document) =>
  store.create(Object.fromEntries(Object.entries(document).filter(([name]) => !name.startsWith('_'))));

/** Waits until the document's message holds the text, whatever its phase. */
export const says = (t, kind, name, text) =>
  eventually(async () => expect((await t.read(kind, name))?.status?.message ?? 'it is gone').toMatch(text));

export const grantsOf = async (t, name) => [...(await t.rolesOf(name)), ...(await t.groupsOf(name))];

export const retiredIn = (app, t) => cliFor(app, t).json('get retired');

/** Every line of a user's history. */
export const historyOf = async (app, t, name): Promise<string[]> =>
  (await cliFor(app, t).json(`history user ${name}`)).flatMap(({ what }) => what);

/** A caller who signs in with Entra, and is the broker of these slices. */
export async function brokerFor(app, t, ...slices) {
  const oid = randomUUID();
  const grant = `broker-${oid}`;
  await t.apply('grant', grant, { principals: [oid], role: 'broker', slices });
  const { token } = await app.control('POST', '/tokens', { oid });
  app.confidential.add(token);
  async function call(method, path, body?) {
    const headers = { authorization: `Bearer ${token}` };
    const init = { method, headers, body: JSON.stringify(body) };
    const response = await fetch(`${app.apiUrl}/api/v1/${path.replace(/^\//, '')}`, init);
    return { status: response.status, body: (await response.json()) as any };
  }
  /** Asks for an action in the first of the slices, and gives the reply's status. */
  async function put(name, params = {}) {
    const action = t.manifest('action', name, specOf(t, 'action', name, { slice: slices[0], ...params }));
    return (await call('PUT', `actions/${t.namespace}/${name}`, action)).status;
  }
  return { grant, call, put };
}

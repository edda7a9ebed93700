import { randomUUID } from 'node:crypto';
import { expect, vi } from 'vitest';
import { kindNamed } from '../../src/contract/kinds.ts';
import { keycloakKey } from '../../src/keycloak/names.ts';
import { KINDS } from '../../src/kinds.ts';
import { isConflict } from '../../src/reconcile/errors.ts';
import { readSchedule } from '../../src/runtime/records.ts';
import { verdictOf } from '../../src/runtime/resources.ts';
import { findAll } from '../../src/runtime/store.ts';
import { control } from './cloud.ts';
import { openGate } from './keycloak-gate.ts';
import { newRealm, person } from './keycloak-realm.ts';

const ANY_ROLE = { allowedRoles: ['*'], allowedClientRoles: ['*'] };

/** Polls until the check passes. */
export const eventually = (check, timeout = 60_000) => vi.waitFor(check, { timeout, interval: 150 });

/**
 * A new realm, and a namespace that manages it through the Keycloak `sso` and the slice `shop`. `rules` are
 * the realm's in the Keycloak's spec. With `bare`, no document is applied yet.
 */
export async function newTenant(app, representation, { rules, slice, bare }: any = {}) {
  const realm = await newRealm(app.server, representation);
  const tenant = await namespaceFor(app, realm);
  if (!bare) await Promise.all([tenant.keycloak(rules), tenant.slice(slice)]);
  return tenant;
}

/** A new namespace, with a connection secret for the realm. */
export async function namespaceFor(app, hands, environment = 'dev') {
  const { realm, client } = hands;
  const namespace = `ns-${randomUUID().slice(0, 8)}`;
  const documents = documentsIn(app, namespace, environment);
  const { apply, read, reaches } = documents;
  const gate = await openGate(app.keycloak.url);
  app.gates.push(gate);
  if (client.clientSecret) app.confidential.add(client.clientSecret);

  const leaseHolder = async () =>
    (await readSchedule(app.state, 'Keycloak', keycloakKey(namespace, 'sso')))?.lease?.holder;

  /** Stores the secret, and waits out any run that is under way, since that keeps the one it has read. */
  async function connect(fields = {}, name = namespace) {
    const connection = { url: gate.url, realm, ...client, environment, namespace, ...fields };
    await control(app, 'PUT', `/secrets/${name}`, connection);
    const holder = await leaseHolder();
    if (holder) await eventually(async () => expect(await leaseHolder()).not.toBe(holder));
  }
  await connect();

  async function secret(name) {
    const stored = await app.vault.get(name);
    const content = stored && JSON.parse(stored.value);
    if (content) app.confidential.add(content.password);
    return content;
  }

  /** The secret of an action or an entry that is, or comes to be, complete. */
  const secretOf = async (kind, name) => secret((await reaches(kind, name, 'complete')).status.secretName);

  return {
    ...hands,
    ...documents,
    namespace,
    gate,
    connect,
    secret,
    secretOf,
    keycloak: (rules = {}, spec = {}) =>
      apply('keycloak', 'sso', {
        connectionSecret: namespace,
        realms: [{ name: realm, prune: 'owned', ...rules }],
        ...spec,
      }),
    /** It allows any role, unless the fields name either list of roles, even as undefined. */
    slice(fields = {}, name = 'shop') {
      const roles = Object.keys(ANY_ROLE).some((field) => field in fields) ? {} : ANY_ROLE;
      return apply('slice', name, { serviceType: 'keycloak', keycloak: 'sso', realm, ...roles, ...fields });
    },
    /** The action and the entry are named after the user, who has a full profile unless that is overridden. */
    action: (name, params = {}, slice = 'shop') =>
      apply('action', name, {
        serviceType: 'keycloak',
        slice,
        params: { ActionType: 'user', ...person(name), ...params },
      }),
    entry: (name, fields = {}) => apply('user', name, { keycloak: 'sso', realm, ...person(name), ...fields }),
    /** The name of the entry that an action made. */
    entryOf: async (action) =>
      (await documents.all('user')).find(({ metadata }) => metadata.owner?.name === action)?.metadata.name,

    login: (username, password) => app.server.signIn(realm, username, password),
    /** Signs in with what the secret holds, and gives the token's claims. */
    async signIn(kind, name) {
      const content = await secretOf(kind, name);
      return app.server.signIn(content.realm, content.username, content.password);
    },
    records: () => findAll(app.state, { partition: namespace, where: [['type', '=', 'user']] }),

    /** Forces an audit, and gives the Keycloak's status once that and all that it woke have run. */
    async audit() {
      await documents.sync('keycloak', 'sso');
      return (await read('keycloak', 'sso')).status;
    },
  };
}

async function callApi(app, method, path, body?) {
  const response = await fetch(`${app.apiUrl}/api/manage${path}`, {
    method,
    headers: { 'x-functions-key': app.apiKey, 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${method} ${path} gave ${response.status}: ${await response.text()}`);
  return response.json();
}

/** `apply` and `remove` go through the API. The others go straight to Cosmos, as other programs do. */
export function documentsIn(app, namespace, environment = 'dev') {
  const kindOf = (short) => kindNamed(KINDS, short).kind;
  const pathOf = (short, name) => `/${kindNamed(KINDS, short).plural}/${namespace}/${name}`;
  const read = (kind, name) => app.services.read(namespace, `${kindOf(kind)}:${name}`);
  const manifest = (kind, name, spec) => ({
    apiVersion: 'idsync/v1',
    kind: kindOf(kind),
    metadata: { name, namespace, labels: { environment } },
    spec,
  });

  async function withLatest(kind, name, write) {
    return write(await read(kind, name)).catch((error) =>
      isConflict(error) ? withLatest(kind, name, write) : Promise.reject(error),
    );
  }

  const gone = (kind, name) => eventually(async () => expect(await read(kind, name)).toBeUndefined());
  const askToDelete = (kind, name) => callApi(app, 'DELETE', pathOf(kind, name));

  return {
    read,
    gone,
    manifest,
    askToDelete,
    all: (kind) => findAll(app.services, { partition: namespace, where: [['kind', '=', kindOf(kind)]] }),
    apply: (kind, name, spec) => callApi(app, 'PUT', pathOf(kind, name), manifest(kind, name, spec)),
    remove: (kind, name) => askToDelete(kind, name).then(() => gone(kind, name)),
    /** Forces the document's pass, and waits until that and all that it woke have run. */
    async sync(kind, name) {
      const path = `/sync${pathOf(kind, name)}`;
      const { since } = await callApi(app, 'POST', path);
      await eventually(async () =>
        expect((await callApi(app, 'GET', `${path}?since=${since}`)).done).toBe(true),
      );
    },
    removeOutright: (kind, name) => withLatest(kind, name, (document) => app.services.remove(document)),
    /** Replaces the whole document, status and finalizers too. */
    write: (kind, name, spec, fields = {}) =>
      withLatest(kind, name, (stored) => {
        const place = { id: `${kindOf(kind)}:${name}`, partitionKey: namespace };
        const draft = { ...place, ...manifest(kind, name, spec), ...fields };
        return stored ? app.services.replace({ ...draft, _etag: stored._etag }) : app.services.create(draft);
      }),

    /** Gives the document, once its present spec has this phase and a message that holds all the parts. */
    reaches: (kind, name, phase, ...parts) =>
      eventually(async () => {
        const document = await read(kind, name);
        const verdict = document && verdictOf(document);
        const shown = `${kind} ${name}: ${verdict?.message}`;
        expect(verdict?.phase, shown).toBe(phase);
        expect(document.status.phase, shown).toBe(phase);
        for (const part of parts) expect(verdict.message).toMatch(part);
        return document;
      }),
  };
}

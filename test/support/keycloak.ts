import { randomUUID } from 'node:crypto';
import { asDeletion, watchDeletions } from './realm-deletions.ts';

/** The real server that the suites were pointed at, if any. Pass it on as `keycloakUrl`. */
export const keycloakUrl = process.env.KEYCLOAK_URL || undefined;

/** An administrator of a real server or the stand-in. It takes a cloud's `keycloak`. Failures throw, with `status` and `body`. */
export function keycloakAdmin({ url, adminUser, adminPassword }) {
  const realms = [];
  let session;

  async function send(path, init) {
    const response = await fetch(url + path, init);
    const text = await response.text();
    const body = text ? JSON.parse(text) : undefined;
    if (response.ok) return body ?? response.headers.get('location')?.split('/').at(-1);
    const { status } = response;
    throw Object.assign(new Error(`${init.method} ${path} gave ${status}: ${text}`), { status, body });
  }

  const grant = (realm, form) =>
    send(`/realms/${realm}/protocol/openid-connect/token`, {
      method: 'POST',
      body: new URLSearchParams(form),
    });

  async function adminToken() {
    if (!session || Date.now() > session.renewAt) {
      const form = {
        grant_type: 'password',
        client_id: 'admin-cli',
        username: adminUser,
        password: adminPassword,
      };
      const { access_token, expires_in } = await grant('master', form);
      session = { access_token, renewAt: Date.now() + expires_in * 500 };
    }
    return session.access_token;
  }

  /** `path` follows `/admin/realms`. Gives the reply's JSON, else the id in its Location. */
  async function admin(method, path, body?, token?) {
    const isDeletion = keycloakUrl !== undefined && method === 'DELETE' && /^\/[^/]+$/.test(path);
    for (let attempt = 1; ; attempt++) {
      const authorization = `Bearer ${token ?? (await adminToken())}`;
      const headers = { authorization, 'content-type': 'application/json' };
      const request = () => send(`/admin/realms${path}`, { method, headers, body: JSON.stringify(body) });
      const deletions = keycloakUrl && !token ? watchDeletions() : () => 0;
      try {
        return await (isDeletion ? asDeletion(request) : request());
      } catch (error) {
        // To check the master administrator, a real Keycloak may walk the roles of every realm. That throws if another
        // test deletes its realm meanwhile. A realm's own account, whose token a test can pass, is not affected.
        const metDeletion = deletions() > (isDeletion ? 1 : 0);
        if (error.status !== 500 || !metDeletion || attempt === 4) throw error;
        console.warn(`${error.message}, while a realm was being deleted; trying again`);
      }
    }
  }

  /** Gives the access token's claims. Those of admin-cli hold no roles, hence the example realm's client. */
  async function signIn(realm, username, password, client_id = 'shop-app') {
    const { access_token } = await grant(realm, { grant_type: 'password', client_id, username, password });
    return JSON.parse(Buffer.from(access_token.split('.')[1], 'base64url').toString());
  }

  /** Gives the name of a new realm, which also has the client that `signIn` uses. */
  async function createRealm({ clients = [], ...representation }: any = {}) {
    const realm = `test-${randomUUID().slice(0, 13)}`;
    const app = { clientId: 'shop-app', publicClient: true, directAccessGrantsEnabled: true };
    // Making keys of the usual size is half of what a realm costs a real server.
    const key = { name: 'rsa', providerId: 'rsa-generated', config: { keySize: ['1024'] } };
    const keys = keycloakUrl && {
      components: { 'org.keycloak.keys.KeyProvider': [key], ...representation.components },
    };
    await admin('POST', '', { enabled: true, ...representation, ...keys, realm, clients: [app, ...clients] });
    realms.push(realm);
    return realm;
  }

  async function deleteRealms() {
    for (const realm of realms.splice(0)) {
      await admin('DELETE', `/${realm}`).catch((error) => {
        if (error.status !== 404) throw error;
      });
    }
  }

  return { admin, grant, signIn, createRealm, deleteRealms };
}

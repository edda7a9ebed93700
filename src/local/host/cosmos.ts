// The host's own way to a container, by a connection string or by the app's managed identity.
import { authorization, ENTRA_PREFIX, HOST_HEADER } from '../cosmos/protocol.ts';

export interface Reply {
  status: number;
  etag: string;
  body: Record<string, unknown>;
}

/** `resource` is below the container. It throws on any error but a missing document or a range that is gone. */
export type Send = (
  method: string,
  resource: string,
  headers?: Record<string, string>,
  body?: object,
) => Promise<Reply>;

interface Connection {
  endpoint: string;
  authorize(method: string, path: string, date: string): Promise<string>;
}

export function connect(name: string, setting: string, database: string, container: string): Send {
  const connection = process.env[setting] ? withKey(setting) : withIdentity(setting);
  if (!connection) {
    throw new Error(
      `function ${name} needs the setting ${setting} to be a Cosmos connection string, or ${setting}__accountEndpoint with a managed identity; set one`,
    );
  }
  return async (method, resource, headers, body) => {
    const path = `/dbs/${database}/colls/${container}/${resource}`;
    const date = new Date().toUTCString();
    const response = await fetch(new URL(encodeURI(path), connection.endpoint), {
      method,
      headers: {
        ...headers,
        [HOST_HEADER]: 'true',
        'x-ms-date': date,
        authorization: encodeURIComponent(await connection.authorize(method, path, date)),
      },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(30_000),
    });
    const { status } = response;
    const text = await response.text();
    if (status >= 400 && status !== 410 && !(status === 404 && resource.startsWith('docs/'))) {
      throw new Error(`function ${name} got ${status} from ${database}/${container}: ${text}`);
    }
    return { status, etag: response.headers.get('etag') ?? '', body: JSON.parse(text || '{}') };
  };
}

function withKey(setting: string): Connection | undefined {
  const [endpoint, key] = [/AccountEndpoint=([^;]+)/, /AccountKey=([^;]+)/].map(
    (part) => part.exec(process.env[setting] ?? '')?.[1],
  );
  if (!endpoint || !key) return undefined;
  return { endpoint, authorize: async (...request) => authorization(key, ...request) };
}

function withIdentity(setting: string): Connection | undefined {
  const { IDENTITY_ENDPOINT: issuer, IDENTITY_HEADER: header = '' } = process.env;
  const [endpoint, clientId] = ['accountEndpoint', 'clientId'].map(
    (part) => process.env[`${setting}__${part}`],
  );
  if (!endpoint || !issuer) return undefined;
  const query = new URLSearchParams({
    resource: new URL(endpoint).origin,
    ...(clientId && { client_id: clientId }),
  });
  let token = { access_token: '', expires_on: '0' };
  return {
    endpoint,
    async authorize() {
      if (Number(token.expires_on) * 1000 < Date.now() + 60_000) {
        const response = await fetch(`${issuer}?${query.toString()}`, {
          headers: { 'x-identity-header': header },
        });
        if (!response.ok) throw new Error(`the host got ${response.status} for a token to ${setting}`);
        token = (await response.json()) as typeof token;
      }
      return ENTRA_PREFIX + token.access_token;
    },
  };
}

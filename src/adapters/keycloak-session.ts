// Signs in to one server, and sends it admin requests.
import { ConnectionError, RefusedError } from '../keycloak/ports.ts';
import type { Connection } from '../keycloak/server/connection.ts';
import { at, textAt } from '../reconcile/json.ts';
import { quote } from '../reconcile/text.ts';
import { outside } from './calls.ts';
import type { TokenCredential } from './entra.ts';
import { isRefused, outage, reasonOf, refusal, unanswered } from './keycloak-errors.ts';
import { path, type Query, type Reply, type Request } from './keycloak-requests.ts';

/** The realm that idsync signs in at has been deleted. */
export class SignInRealmGone extends ConnectionError {}

/** Makes one admin call, and turns whatever goes wrong into an error of ours. `what` completes "could not …". */
export type AdminCall = <T>(what: string, request: Request<T>) => Promise<T>;

/** Gives the calls to a realm. */
export type Session = (realm: string) => AdminCall;

/** A token is renewed this far into its life. */
const TOKEN_USE = 0.75;

interface Token {
  readonly value: string;
  readonly renewAt: number;
}

export function adminSession(connection: Connection, timeout: number, credential: TokenCredential): Session {
  const baseUrl = connection.url.replace(/\/+$/, '');
  let token: Promise<Token> | undefined;

  async function send(what: string, target: string, init: RequestInit): Promise<Reply> {
    try {
      // A redirect would carry the credentials to an address that the secret does not name.
      const options = { ...init, redirect: 'manual', signal: AbortSignal.timeout(timeout) } as const;
      const response = await fetch(baseUrl + target, options);
      return { status: response.status, headers: response.headers, body: jsonIn(await response.text()) };
    } catch (error) {
      throw unanswered(what, error);
    }
  }

  async function signIn(): Promise<Token> {
    const { realm } = connection;
    const started = Date.now();
    const target = path`/realms/${realm}/protocol/openid-connect/token`;
    const reply = await send('sign in', target, await tokenRequest(connection, credential));
    const [value, life] = [textAt(reply.body, 'access_token'), at(reply.body, 'expires_in')];
    if (reply.status === 200 && value && typeof life === 'number')
      return { value, renewAt: started + life * 1000 * TOKEN_USE };
    if (!isRefused(reply)) throw outage('sign in', reply);
    const message = `Keycloak refused to sign idsync in at realm ${quote(realm)} (${reasonOf(reply)}); check the connection secret`;
    throw textAt(reply.body, 'error') === 'Realm does not exist'
      ? new SignInRealmGone(message)
      : new ConnectionError(message);
  }

  function currentToken(): Promise<Token> {
    return (token ??= signIn().catch((error: unknown) => {
      token = undefined;
      throw error;
    }));
  }

  /** `forget` drops that token, and none that another call has got since. */
  async function freshToken(): Promise<{ value: string; forget(this: void): void }> {
    let used = currentToken();
    const forget = (): void => void (token = token === used ? undefined : token);
    if (Date.now() >= (await used).renewAt) {
      forget();
      used = currentToken();
    }
    return { value: (await used).value, forget };
  }

  return (realm) => async (what, request) => {
    const { method, query = {} } = request;
    const target = path`/admin/realms/${realm}` + request.path + searchOf(query);
    const body = request.body === undefined ? undefined : JSON.stringify(request.body);
    const accepted = { accept: 'application/json', ...(body && { 'content-type': 'application/json' }) };
    for (let attempt = 1; ; attempt++) {
      const { value, forget } = await freshToken();
      const headers = { ...accepted, authorization: `Bearer ${value}` };
      const reply = await outside('keycloak', what, () => send(what, target, { method, headers, body }));
      try {
        const answer = request.answerIn(reply);
        if (answer) return answer.value;
        if (reply.status !== 401 || attempt > 1) throw errorOf(what, reply);
        // The server may have restarted, or revoked the token.
        forget();
      } catch (error) {
        // Keycloak 26.4 goes by the roles in the token, so one that is given later needs a new token.
        if (error instanceof RefusedError && error.status === 403) forget();
        throw error;
      }
    }
  };
}

function errorOf(what: string, reply: Reply): Error {
  if (!isRefused(reply)) return outage(what, reply);
  return reply.status === 401
    ? new ConnectionError(`the server answered 401 when asked to ${what}; check the connection secret's url`)
    : refusal(what, reply);
}

async function tokenRequest(connection: Connection, credential: TokenCredential): Promise<RequestInit> {
  const { clientId, clientSecret, username, password, managedIdentity } = connection;
  const grant_type = username === undefined ? 'client_credentials' : 'password';
  if (managedIdentity) {
    const assertion = await credential.getToken(`${managedIdentity.audience}/.default`);
    const body = formOf({
      grant_type,
      client_assertion_type: 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer',
      client_assertion: assertion?.token,
      client_id: clientId,
    });
    return { method: 'POST', body };
  }
  const client_id = clientId ?? 'admin-cli';
  const basic = clientSecret && btoa([client_id, clientSecret].map(encodeURIComponent).join(':'));
  return {
    method: 'POST',
    headers: basic ? { authorization: `Basic ${basic}` } : {},
    body: formOf({ username, password, grant_type, client_id }),
  };
}

/** Without the fields that are empty. */
function formOf(fields: Query): URLSearchParams {
  const form = new URLSearchParams();
  for (const [name, value = ''] of Object.entries(fields)) if (value !== '') form.set(name, String(value));
  return form;
}

function searchOf(query: Query): string {
  const form = formOf(query);
  return form.size > 0 ? `?${form.toString()}` : '';
}

function jsonIn(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

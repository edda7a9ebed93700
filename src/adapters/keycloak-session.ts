import KeycloakAdminClient, { NetworkError } from '@keycloak/keycloak-admin-client';
import { getToken } from '@keycloak/keycloak-admin-client/lib/utils/auth.js';
import { fetchWithError } from '@keycloak/keycloak-admin-client/lib/utils/fetchWithError.js';
import type { Connection } from '../keycloak/server/connection.ts';
import { ConnectionError, RefusedError } from '../keycloak/ports.ts';
import { listAt, textAt } from '../reconcile/json.ts';
import { quote, truncate } from '../reconcile/text.ts';
import { outside } from './calls.ts';
import { TokenError, type TokenCredential } from './entra.ts';
import { failure, replyOf } from './failures.ts';

/** The realm that idsync signs in at has been deleted. */
export class SignInRealmGone extends ConnectionError {}

/** Makes one admin call, and turns whatever goes wrong into an error of ours. `what` completes "could not …". */
export type AdminCall = <T>(what: string, request: (admin: KeycloakAdminClient) => Promise<T>) => Promise<T>;

/** Left to itself the client turns every 404 into null, a proxy's too. */
export const THROW_404 = { catchNotFound: false };

/** A token is renewed this far into its life. */
const TOKEN_USE = 0.75;

interface Granted {
  readonly accessToken: string;
  readonly expiresIn: string | number;
}

export function adminSession(
  connection: Connection,
  timeout: number,
  credential: TokenCredential,
): AdminCall {
  const { url: baseUrl, realm, clientId = 'admin-cli', clientSecret, username, password } = connection;
  // A redirect would carry the credentials to an address that the secret does not name.
  const requestOptions = { redirect: 'manual' } as const;
  let token: Promise<{ value: string; renewAt: number }> | undefined;

  function withSecret(): Promise<Granted> {
    const grantType = username === undefined ? 'client_credentials' : 'password';
    return getToken({
      baseUrl,
      realmName: realm,
      credentials: { grantType, clientId, clientSecret, username, password },
      requestOptions: { ...requestOptions, signal: AbortSignal.timeout(timeout) },
    });
  }

  /** The admin client cannot send an assertion. */
  async function asManagedIdentity(audience: string): Promise<Granted> {
    const assertion = await credential.getToken(`${audience}/.default`);
    const url = `${baseUrl.replace(/\/+$/, '')}/realms/${encodeURIComponent(realm)}/protocol/openid-connect/token`;
    const body = new URLSearchParams({
      grant_type: 'client_credentials',
      client_assertion_type: 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer',
      client_assertion: assertion?.token ?? '',
      ...(connection.clientId && { client_id: clientId }),
    });
    const init = { ...requestOptions, method: 'POST', body, signal: AbortSignal.timeout(timeout) };
    const reply = (await (await fetchWithError(url, init)).json()) as {
      access_token: string;
      expires_in: number;
    };
    return { accessToken: reply.access_token, expiresIn: reply.expires_in };
  }

  async function signIn(): Promise<{ value: string; renewAt: number }> {
    const started = Date.now();
    const { managedIdentity } = connection;
    try {
      const { accessToken, expiresIn } = await (managedIdentity
        ? asManagedIdentity(managedIdentity.audience)
        : withSecret());
      return { value: accessToken, renewAt: started + Number(expiresIn) * 1000 * TOKEN_USE };
    } catch (error) {
      token = undefined;
      if (error instanceof TokenError) throw error;
      if (!isRefusal(error)) throw outage('sign in', error);
      const message = `Keycloak refused to sign idsync in at realm ${quote(realm)} (${reasonOf(error)}); check the connection secret`;
      throw error.message === 'Realm does not exist'
        ? new SignInRealmGone(message)
        : new ConnectionError(message);
    }
  }

  async function accessToken(): Promise<string> {
    const pending = (token ??= signIn());
    const { value, renewAt } = await pending;
    if (Date.now() < renewAt) return value;
    if (token === pending) token = undefined;
    return (await (token ??= signIn())).value;
  }

  const admin = new KeycloakAdminClient({ baseUrl, timeout, requestOptions });
  admin.registerTokenProvider({ getAccessToken: accessToken });

  return async (what, request) => {
    for (let attempt = 1; ; attempt++) {
      await accessToken();
      const used = token;
      try {
        return await outside('keycloak', what, () => request(admin));
      } catch (error) {
        // Keycloak 26.4 goes by the roles in the token, so one that is given later needs a new token.
        const isForbidden =
          error instanceof RefusedError || (isRefusal(error) && error.response.status === 403);
        if (isForbidden && token === used) token = undefined;
        if ([ConnectionError, RefusedError, TokenError].some((type) => error instanceof type)) throw error;
        if (!isRefusal(error)) throw outage(what, error);
        const { status } = error.response;
        if (status === 401 && attempt === 1) {
          // The server may have restarted, or revoked the token.
          if (token === used) token = undefined;
          continue;
        }
        // Only Keycloak's own 404 says that something is gone. A proxy's does not.
        const foreign = status === 404 && textAt(error.responseData, 'error') === undefined;
        if (status === 401 || status < 400 || foreign) {
          throw new ConnectionError(
            `the server answered ${status} when asked to ${what}; check the connection secret's url`,
          );
        }
        const hint =
          status === 403
            ? "; idsync's account needs manage-users, view-realm and view-clients, and any administrative role that it gives (on Keycloak 26.4, realm-admin)"
            : '';
        const fields = [error.responseData, ...listAt(error.responseData, 'errors')].flatMap(
          (each) => textAt(each, 'field') ?? [],
        );
        throw new RefusedError(`Keycloak refused to ${what} (${reasonOf(error)})${hint}`, status, [
          ...new Set(fields),
        ]);
      }
    }
  };
}

function isRefusal(error: unknown): error is NetworkError {
  return (
    error instanceof NetworkError &&
    error.response.status < 500 &&
    ![408, 429].includes(error.response.status)
  );
}

function reasonOf({ response, responseData: body }: NetworkError): string {
  const each = [body, ...listAt(body, 'errors')].flatMap((error) => {
    const description = textAt(error, 'error_description');
    // That description is Keycloak's filler for "see the server log".
    const text = description?.startsWith('For more') ? undefined : description;
    const parts = [textAt(error, 'field'), text ?? textAt(error, 'errorMessage') ?? textAt(error, 'error')];
    // Only the limits of a rule are shown, since its other params may hold the value.
    const limits = listAt(error, 'params').filter((each) => typeof each === 'number');
    return parts.filter(Boolean).join(': ') + (limits.length > 0 ? ` (${limits.join(', ')})` : '') || [];
  });
  return truncate([response.status, ...each].join(', '), 300);
}

function outage(what: string, error: unknown): Error {
  const reply =
    error instanceof NetworkError
      ? {
          status: error.response.status,
          code: undefined,
          retryAfter: error.response.headers.get('retry-after'),
        }
      : replyOf(error);
  return failure('Keycloak', `Keycloak could not ${what}`, reply);
}

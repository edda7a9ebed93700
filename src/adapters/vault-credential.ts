import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { Vault } from '../keycloak/ports.ts';
import { lastGood } from '../keycloak/server/last-good.ts';
import { messageOf } from '../reconcile/errors.ts';
import { certificateCredential, TokenError, type CertificateLogin, type TokenCredential } from './entra.ts';

/** A certificate that is renewed in the vault is in use within this time. */
const CERTIFICATE_TTL = 10 * 60_000;

/** An application whose certificate is a secret in the vault, as a credential for each tenant. */
export function vaultCredentials(
  vault: Pick<Vault, 'get'>,
  login: Pick<CertificateLogin, 'authorityHost' | 'clientId'> & { readonly certificateSecret: string },
  timeout: number,
): (tenantId: string) => TokenCredential {
  const credentials = new LRUCache<string, TokenCredential>({
    max: 1000,
    ttl: CERTIFICATE_TTL,
    ignoreFetchAbort: true,
    async fetchMethod(tenantId) {
      const secret = await lastGood(vault, { sleep })
        .get(login.certificateSecret)
        .catch((error: unknown) => {
          throw new TokenError(messageOf(error), { cause: error });
        });
      if (!secret) throw new TokenError(`the configuration vault has no secret ${login.certificateSecret}`);
      return certificateCredential({ ...login, tenantId, certificate: secret.value }, timeout);
    },
  });
  return (tenantId) => ({
    async getToken(scopes, options) {
      const credential = await credentials.forceFetch(tenantId);
      return credential.getToken(scopes, options).catch((error: unknown) => {
        // The certificate may have been replaced since.
        if (credentials.peek(tenantId) === credential) credentials.delete(tenantId);
        throw error;
      });
    },
  });
}

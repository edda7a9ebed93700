import type { TokenCredential } from '@azure/core-auth';
import { AzureCliCredential, ClientCertificateCredential, ManagedIdentityCredential } from '@azure/identity';
import pTimeout from 'p-timeout';
import { OutageError } from '../reconcile/errors.ts';

export type { TokenCredential };

/** Thrown for any failure to get a token. Entra's own messages hold trace ids and times. */
export class TokenError extends OutageError {
  override readonly name: string = 'TokenError';
}

export interface AppIdentity {
  /** Whether the platform offers a managed identity. */
  readonly managed: boolean;
  readonly clientId: string | undefined;
}

/** Chosen explicitly: `DefaultAzureCredential` would probe the cloud metadata address. */
export function appCredential({ managed, clientId }: AppIdentity, timeout: number): TokenCredential {
  return managed
    ? guarded(
        "the app's managed identity",
        timeout,
        () => new ManagedIdentityCredential({ clientId, ...NO_RETRIES }),
      )
    : guarded(
        'the Azure CLI (run az login)',
        timeout,
        () => new AzureCliCredential({ processTimeoutInMs: timeout }),
      );
}

export interface CertificateLogin {
  readonly authorityHost: string;
  readonly tenantId: string;
  readonly clientId: string;
  /** A certificate with its key: PEM, or base64 of PEM or of PKCS#12 without a password. */
  readonly certificate: string;
}

export function certificateCredential(login: CertificateLogin, timeout: number): TokenCredential {
  const { authorityHost, tenantId, clientId, certificate } = login;
  const options = {
    authorityHost,
    sendCertificateChain: true,
    disableInstanceDiscovery: true,
    ...NO_RETRIES,
  };
  return guarded(
    `client ${clientId}`,
    timeout,
    async () =>
      new ClientCertificateCredential(tenantId, clientId, { certificate: await toPem(certificate) }, options),
  );
}

/** An SDK's retries would hold up other keys, so the schedule or the adapter does them. */
export const NO_RETRIES = { retryOptions: { maxRetries: 0 } };

function guarded(
  who: string,
  timeout: number,
  create: () => TokenCredential | Promise<TokenCredential>,
): TokenCredential {
  let credential: ReturnType<typeof create> | undefined;
  return {
    async getToken(scopes, options) {
      try {
        credential ??= create();
        return await pTimeout((await credential).getToken(scopes, options), { milliseconds: timeout });
      } catch (error) {
        const { name, message } = error as Error;
        const cause = error instanceof TokenError ? message : (/AADSTS\d+/.exec(message)?.[0] ?? name);
        throw new TokenError(`could not get a token for ${who}: ${cause}`);
      }
    },
  };
}

async function toPem(certificate: string): Promise<string> {
  if (certificate.includes('-----BEGIN')) return certificate;
  const bytes = Buffer.from(certificate, 'base64').toString('latin1');
  if (bytes.includes('-----BEGIN')) return bytes;
  // Loaded here, since few cold starts need it.
  const { pkcs12ToPem } = await import('./pkcs12.ts');
  try {
    return pkcs12ToPem(bytes);
  } catch {
    throw new TokenError('its certificate is neither PEM nor PKCS#12 with an RSA key and no password');
  }
}

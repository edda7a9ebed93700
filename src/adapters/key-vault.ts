import { setTimeout as sleep } from 'node:timers/promises';
import { SecretClient, type SecretClientOptions } from '@azure/keyvault-secrets';
import pThrottle from 'p-throttle';
import type { Vault } from '../keycloak/ports.ts';
import { textAt } from '../reconcile/json.ts';
import { outside } from './calls.ts';
import { NO_RETRIES, TokenError, type TokenCredential } from './entra.ts';
import { failure, replyOf } from './failures.ts';

export interface VaultOptions extends Pick<SecretClientOptions, 'tlsOptions'> {
  readonly verifyChallenge: boolean;
  readonly timeout: number;
}

/** Between tries at a name that is being deleted or recovered. After the last, the schedule takes over. */
const RECOVERY_PAUSES = [100, 200, 400, 800];

export function keyVault(url: string, credential: TokenCredential, options: VaultOptions): Vault {
  const { verifyChallenge, timeout, tlsOptions } = options;
  const client = new SecretClient(url, credential, {
    disableChallengeResourceVerification: !verifyChallenge,
    tlsOptions,
    ...NO_RETRIES,
  });
  // A vault takes 300 new secrets and 4,000 other calls in 10 s. Evenly spread, no call waits long.
  const writeTurn = pThrottle({ limit: 29, interval: 1000, strict: true })(() => Promise.resolve());
  const otherTurn = pThrottle({ limit: 300, interval: 1000, strict: true })(() => Promise.resolve());
  let firstCall: Promise<unknown> | undefined;

  async function call<T>(
    operation: string,
    work: (options: { abortSignal: AbortSignal }) => Promise<T>,
  ): Promise<T> {
    await (operation === 'set' ? writeTurn() : otherTurn());
    // The SDK holds back its first request's body, and loses it if another request is challenged sooner.
    if (firstCall) await firstCall;
    const result = outside('keyVault', operation, () => work({ abortSignal: AbortSignal.timeout(timeout) }));
    firstCall ??= Promise.allSettled([result]).then(() => undefined);
    return result;
  }

  function translate(what: string, error: unknown): Error {
    if (error instanceof TokenError) return error;
    const reply = replyOf(error);
    return failure('Key Vault', `Key Vault, ${what}`, { ...reply, code: innerCode(error) ?? reply.code });
  }

  async function recover(name: string): Promise<void> {
    await call('recover', (abort) => client.beginRecoverDeletedSecret(name, abort)).catch(
      (error: unknown) => {
        // Somebody else is recovering it, or has.
        const { status } = replyOf(error);
        if (status !== 404 && status !== 409) throw translate(`recovering secret ${name}`, error);
      },
    );
  }

  return {
    async get(name, version) {
      try {
        const { value = '', properties } = await call('get', (abort) =>
          client.getSecret(name, { version, ...abort }),
        );
        return { value, version: properties.version ?? '' };
      } catch (error) {
        if (replyOf(error).status === 404) return undefined;
        throw translate(`reading secret ${name}`, error);
      }
    },

    async set(name, value) {
      for (const pause of [...RECOVERY_PAUSES, undefined]) {
        try {
          const secret = await call('set', (abort) =>
            client.setSecret(name, value, { contentType: 'application/json', ...abort }),
          );
          return secret.properties.version ?? '';
        } catch (error) {
          if (replyOf(error).status !== 409) throw translate(`storing secret ${name}`, error);
          if (innerCode(error) === 'ObjectIsDeletedButRecoverable') await recover(name);
          if (pause) await sleep(pause);
        }
      }
      throw new Error(`Key Vault is still recovering the deleted secret ${name}`);
    },

    async delete(name) {
      try {
        await call('delete', (abort) => client.beginDeleteSecret(name, abort));
      } catch (error) {
        const gone = replyOf(error).status === 404 || innerCode(error) === 'ObjectIsBeingDeleted';
        if (!gone) throw translate(`deleting secret ${name}`, error);
      }
    },
  };
}

function innerCode(error: unknown): string | undefined {
  return textAt(error, 'details', 'error', 'innerError', 'code');
}

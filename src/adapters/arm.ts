import { setTimeout as sleep } from 'node:timers/promises';
import { ManagedServiceIdentityClient } from '@azure/arm-msi';
import type { Answer, Arm } from '../identity/ports.ts';
import { IDENTITY_TYPE, parseResourceId } from '../identity/resource-id.ts';
import { classify, RetryableWithDelayError } from '../reconcile/errors.ts';
import { at, isObject } from '../reconcile/json.ts';
import { outside } from './calls.ts';
import { NO_RETRIES, TokenError, type TokenCredential } from './entra.ts';
import { failure, replyOf } from './failures.ts';

export interface ArmOptions {
  readonly endpoint: string;
  readonly timeout: number;
  /** The error codes which say that an identity does not exist. By default only `ResourceNotFound`. */
  readonly absence?: readonly string[];
}

/** An identity goes with its group, and with its subscription. */
export const ANY_ABSENCE = ['ResourceNotFound', 'ResourceGroupNotFound', 'SubscriptionNotFound'];

/** The statuses that Azure's SDKs retry. Undefined is no answer at all. */
const TRANSIENT = [undefined, 408, 429, 500, 502, 503, 504];
const RETRY_PAUSES = [400, 800, 1600];
/** The SDK would sleep through any `Retry-After`, and hold up other keys. A longer one is left to the schedule. */
const LONGEST_PAUSE = 2000;
const DEFAULT_RETRY_AFTER = 10_000;

export function armAs(credential: TokenCredential, tenant: string, options: ArmOptions): Arm {
  const { endpoint, timeout, absence = ['ResourceNotFound'] } = options;
  let last: ManagedServiceIdentityClient | undefined;

  function identitiesIn(subscription: string): ManagedServiceIdentityClient['userAssignedIdentities'] {
    if (last?.subscriptionId !== subscription) {
      last = new ManagedServiceIdentityClient(credential, subscription, {
        endpoint,
        credentialScopes: `${endpoint}/.default`,
        ...NO_RETRIES,
      });
    }
    return last.userAssignedIdentities;
  }

  /** A failed Get erases ids, so a passing fault is tried again first. */
  async function retried<T>(operation: string, call: (abortSignal: AbortSignal) => Promise<T>): Promise<T> {
    const lastStart = Date.now() + 2 * timeout;
    const attempt = (): Promise<T> => outside('arm', operation, () => call(AbortSignal.timeout(timeout)));
    for (const backoff of RETRY_PAUSES) {
      try {
        return await attempt();
      } catch (error) {
        const reply = replyOf(error);
        const asked = classify(failure('ARM', 'ARM', reply));
        const pause = asked.type === 'delay' ? asked.after : backoff;
        const isWorthIt =
          TRANSIENT.includes(reply.status) && pause <= LONGEST_PAUSE && Date.now() + pause < lastStart;
        if (error instanceof TokenError || !isWorthIt) throw error;
        await sleep(pause);
      }
    }
    return attempt();
  }

  return {
    tenant,

    async get(resourceId) {
      const { subscription, resourceGroup, name } = parseResourceId(resourceId, IDENTITY_TYPE);
      let body = '';
      try {
        const { clientId, principalId, tenantId } = await retried('get', (abortSignal) =>
          identitiesIn(subscription).get(resourceGroup, name, {
            abortSignal,
            onResponse: (response) => (body = response.bodyAsText ?? ''),
          }),
        );
        // The SDK flattens `properties`, so only the raw body shows that there were none.
        if (!isObject(at(JSON.parse(body || '{}'), 'properties'))) return { type: 'empty' };
        return {
          type: 'found',
          ids: { clientId: clientId ?? undefined, principalId: principalId ?? undefined },
          tenantId: tenantId ?? undefined,
        };
      } catch (thrown) {
        const error = translate(`getting identity ${resourceGroup}/${name}`, thrown);
        if (absence.includes(replyOf(thrown).code ?? '')) return { type: 'missing', message: error.message };
        const isDeferred = error instanceof TokenError || error instanceof RetryableWithDelayError;
        return { type: isDeferred ? 'deferred' : 'error', error };
      }
    },

    list: (subscription, resourceGroup) =>
      retried('list', async (abortSignal) => {
        const answers: Answer[] = [];
        for await (const each of identitiesIn(subscription).listByResourceGroup(resourceGroup, {
          abortSignal,
        }))
          answers.push({ resourceId: each.id, clientId: each.clientId, principalId: each.principalId });
        return answers;
      }).catch((error: unknown) => {
        throw translate(`listing group ${resourceGroup}`, error);
      }),
  };
}

/** A 429 is always a delay, whether or not it says how long. */
function translate(what: string, error: unknown): Error {
  if (error instanceof TokenError) return error;
  const reply = replyOf(error);
  const fault = failure('ARM', `ARM, ${what}`, reply);
  return reply.status === 429 && !(fault instanceof RetryableWithDelayError)
    ? new RetryableWithDelayError(fault.message, DEFAULT_RETRY_AFTER, { cause: fault })
    : fault;
}

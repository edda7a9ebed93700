import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import { tenantInChallenge } from '../identity/challenge.ts';
import type { DataPlane } from '../identity/ports.ts';
import { idKey } from '../identity/resource-id.ts';
import { textAt } from '../reconcile/json.ts';
import { validate } from '../runtime/validation.ts';
import { armAs, type ArmOptions } from './arm.ts';
import { outside } from './calls.ts';
import { certificateCredential, type TokenCredential } from './entra.ts';
import { failure, replyOf } from './failures.ts';

export interface DataPlaneOptions {
  readonly audience: string;
  /** Replaces the identity URL's origin. */
  readonly endpoint: string | undefined;
  /** The provider's first-party application, in a customer's tenant. */
  readonly firstParty: (tenant: string) => TokenCredential;
  readonly arm: ArmOptions;
  readonly timeout: number;
}

const SERVICE = 'the data plane';

const API_VERSION = '2024-01-01';
const REMEMBERED_TENANTS = 20_000;

const text = z
  .string()
  .nullish()
  .transform((value) => value ?? undefined);

const replySchema = z.object({
  explicit_identities: z
    .array(
      z.object({
        resource_id: text,
        client_id: text,
        object_id: text,
        tenant_id: text,
        client_secret: text,
        authentication_endpoint: text,
      }),
    )
    .default([]),
});

type Identities = z.infer<typeof replySchema>['explicit_identities'];

export function dataPlane({ audience, endpoint, firstParty, arm, timeout }: DataPlaneOptions): DataPlane {
  /** By host and subscription, since a subscription is in one tenant. A wrong guess costs one challenge. */
  const tenants = new LRUCache<string, string>({ max: REMEMBERED_TENANTS });

  async function post(
    url: URL,
    identityIds: readonly string[],
    tenant: string | undefined,
  ): Promise<Response> {
    const token = tenant && (await firstParty(tenant).getToken(`${audience}/.default`))?.token;
    return outside('dataplane', 'credentials', () =>
      fetch(url, {
        method: 'POST',
        headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) },
        body: JSON.stringify({ identityIds }),
        redirect: 'manual',
        signal: AbortSignal.timeout(timeout),
      }),
    ).catch((error: unknown) => {
      throw failure(SERVICE, SERVICE, replyOf(error));
    });
  }

  async function request(identityUrl: string, ids: readonly string[]): Promise<Identities> {
    const url = requestUrl(identityUrl, endpoint);
    const where = `${url.host}/${ids[0]?.toLowerCase().split('/')[2]}`;
    let response = await post(url, ids, tenants.get(where)).catch((error: unknown) => {
      // A subscription can move, and its old tenant may give no token with which to earn a challenge.
      tenants.delete(where);
      throw error;
    });
    if (response.status === 401) {
      const tenant = tenantInChallenge(response.headers.get('www-authenticate') ?? '');
      tenants.set(where, tenant);
      await response.body?.cancel();
      response = await post(url, ids, tenant);
    }

    const body: unknown = await response.json().catch(() => undefined);
    if (response.status !== 200) {
      const retryAfter = response.headers.get('retry-after');
      throw failure(SERVICE, SERVICE, {
        status: response.status,
        code: textAt(body, 'error', 'code'),
        retryAfter,
      });
    }
    const reply = validate(replySchema, body);
    if (!reply.ok) throw new Error(`the data plane's answer is malformed: ${reply.message}`);
    return reply.value.explicit_identities;
  }

  return {
    describe: async (identityUrl, ids) =>
      (await request(identityUrl, ids)).map((each) => ({
        resourceId: each.resource_id,
        clientId: each.client_id,
        principalId: each.object_id,
      })),

    async actAs(identityUrl, resourceId) {
      const identities = await request(identityUrl, [resourceId]);
      const identity = identities.find((each) => idKey(each.resource_id ?? '') === idKey(resourceId));
      const { tenant_id: tenantId, client_id: clientId, client_secret: certificate } = identity ?? {};
      const authorityHost = identity?.authentication_endpoint;
      if (!tenantId || !clientId || !certificate || !authorityHost) {
        throw new Error(
          `the data plane has no credential for the service identity ${resourceId}; does it exist?`,
        );
      }
      return armAs(
        certificateCredential({ authorityHost, tenantId, clientId, certificate }, timeout),
        tenantId,
        arm,
      );
    },
  };
}

function requestUrl(identityUrl: string, endpoint: string | undefined): URL {
  const { origin, pathname, search } = new URL(identityUrl);
  // The query is signed, so its other parameters keep their spelling.
  const others = search
    .slice(1)
    .split('&')
    .filter((parameter) => parameter !== '' && !parameter.startsWith('api-version='));
  return new URL(`${endpoint ?? origin}${pathname}?${[...others, `api-version=${API_VERSION}`].join('&')}`);
}

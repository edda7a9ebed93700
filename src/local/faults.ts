import { STATUS_CODES } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context, MiddlewareHandler } from 'hono';
import * as z from 'zod';
import { createLimiter, type Limit, type Limiter } from './rate-limits.ts';

export const CONSISTENCY_LEVELS = [
  'Eventual',
  'ConsistentPrefix',
  'Session',
  'BoundedStaleness',
  'Strong',
] as const;

const injectedError = z.strictObject({
  status: z.int().min(400).max(599),
  /** The service's error code; by default the status's name. */
  code: z.string().optional(),
  /** How many requests fail; by default all. */
  count: z.int().positive().optional(),
  method: z.string().optional(),
  /** Part of the path, in any case. */
  path: z.string().optional(),
  /** Seconds. */
  retryAfter: z.number().nonnegative().optional(),
  /** The request takes effect, and only its reply is lost. */
  applied: z.boolean().optional(),
});
const perSecond = z.number().positive();
const service = z.strictObject({
  errors: z.array(injectedError).optional(),
  latencyMs: z.number().min(0).max(3_600_000).optional(),
  rateLimit: perSecond.optional(),
});
const limitedService = service.extend({
  rateLimit: z
    .union([z.boolean(), perSecond], "expected true for Azure's own limits, or requests a second")
    .optional(),
});

export const faultsSchema = z
  .strictObject({
    cosmos: service.extend({ consistency: z.enum(CONSISTENCY_LEVELS).optional() }),
    arm: limitedService,
    dataplane: service.extend({ certificateFormat: z.enum(['pem', 'pkcs12']).optional() }),
    token: service,
    keyVault: limitedService,
    keycloak: service,
  })
  .partial();

export type FaultPlan = z.infer<typeof faultsSchema>;

export interface Faults {
  plan: FaultPlan;
  limiter: Limiter;
}

export function faultsFrom(plan: FaultPlan): Faults {
  return { plan, limiter: createLimiter() };
}

/** How one service words an error. */
export type ErrorBody = (code: string, message: string) => object;

/** Delays, fails or throttles a service's requests as planned. `published` gives Azure's own limits. */
export function injectFaults(
  faults: Faults,
  name: keyof FaultPlan,
  errorBody: ErrorBody,
  published: (c: Context) => Limit[] = () => [],
): MiddlewareHandler {
  function refusal({ status, code, retryAfter }: z.infer<typeof injectedError>): Response {
    const text = STATUS_CODES[status] ?? 'Error';
    const body = errorBody(code ?? text.replaceAll(' ', ''), `${text}, injected by the local cloud.`);
    const headers = new Headers({ 'content-type': 'application/json' });
    if (retryAfter !== undefined) {
      headers.set('retry-after', String(Math.ceil(retryAfter)));
      if (name === 'cosmos') headers.set('x-ms-retry-after-ms', String(Math.ceil(retryAfter * 1000)));
    }
    return new Response(JSON.stringify(body), { status, headers });
  }

  return async (c, next) => {
    const plan = faults.plan[name];
    if (!plan) return next();
    if (plan.latencyMs) await sleep(plan.latencyMs, undefined, { ref: false });

    const error = plan.errors?.find(
      ({ count, method = c.req.method, path = '' }) =>
        count !== 0 &&
        method.toUpperCase() === c.req.method &&
        c.req.path.toLowerCase().includes(path.toLowerCase()),
    );
    if (error) {
      if (error.count) error.count--;
      if (error.applied) await next();
      // Cleared first, or Hono would carry the lost reply's headers over.
      c.res = undefined;
      c.res = refusal(error);
      return;
    }

    if (!plan.rateLimit) return next();
    const limits: Limit[] =
      plan.rateLimit === true ? published(c) : [{ kind: 'bucket', key: name, perSecond: plan.rateLimit }];
    const retryAfter = faults.limiter(limits, performance.now());
    if (retryAfter === 0) return next();
    return refusal({ status: 429, code: name === 'keyVault' ? 'Throttled' : undefined, retryAfter });
  };
}

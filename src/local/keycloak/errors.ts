import type { Context } from 'hono';
import * as z from 'zod';
import { refusal } from '../refusal.ts';

export function notFound(error: string): never {
  throw refusal(404, { error });
}

export function conflict(errorMessage: string): never {
  throw refusal(409, { errorMessage });
}

export function forbidden(): never {
  throw refusal(403, { error: 'HTTP 403 Forbidden' });
}

export function unsupported(what: string): never {
  throw refusal(400, { error: `The Keycloak stand-in does not support ${what}; use a real server.` });
}

export async function readBody<Body>(c: Context, schema: z.ZodType<Body>): Promise<Body> {
  const { data, error } = schema.safeParse(await c.req.json().catch(() => undefined));
  if (error) throw refusal(400, { error: 'invalid_request', error_description: z.prettifyError(error) });
  return data;
}

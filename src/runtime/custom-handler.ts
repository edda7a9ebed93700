// A handler for a kind of the user's own. These types are public, so they show less than the runtime's.
import * as z from 'zod';
import { isDerived, type Verdict } from '../reconcile/status.ts';
import type * as runtime from './handler.ts';
import { strict } from './strict.ts';
import { validate } from './validation.ts';

/** Reads and writes the resources of one environment in one namespace. All others are invisible to it. */
export type ScopedClient = Pick<runtime.Context['client'], 'get' | 'list' | 'apply' | 'delete'>;

/** A ScopedClient for one owner. After a run that succeeds, the children that it did not apply are deleted. */
export type JanitorClient = ScopedClient & Pick<runtime.Context['client'], 'changed' | 'allReady'>;

export interface Context extends Pick<runtime.Context, 'event'> {
  readonly client: JanitorClient;
}

/** All that is particular to a kind. Both methods must be safe to repeat, and to stop at any point. */
export interface Handler<Spec> extends Pick<
  runtime.Handler<Spec, Context>,
  'kind' | 'spec' | 'owns' | 'createOrUpdate' | 'delete'
> {
  /** For the command line. By default, the kind in lowercase. */
  readonly singular?: string;
  /** For the routes. By default, the regular plural of `singular`. */
  readonly plural?: string;
}

export function adapt<Spec>(handler: Handler<Spec>): runtime.Handler<Spec, runtime.RunContext> {
  const { kind, spec, owns } = handler;
  // The kind becomes part of function names and document ids.
  if (!/^[A-Z][A-Za-z0-9]{0,62}$/.test(kind)) {
    throw new Error(`kind "${kind}" must be 1 to 63 letters and digits, the first a capital, such as Team`);
  }
  return {
    kind,
    owns,
    spec: strict(spec),
    createOrUpdate: async (resource, { client, event }) =>
      checked(await handler.createOrUpdate(resource, { client, event })),
    async delete(remains, { client, event }) {
      const result = await handler.delete(remains, { client, event });
      return !result || checked(result).phase === 'complete' ? undefined : result;
    },
  };
}

const said = { reason: z.string().optional(), message: z.string() };
const resultSchema = z.object({
  phase: z.enum(['complete', 'in-progress', 'failed', 'blocked']),
  ...said,
  after: z.union([z.number(), z.literal('backoff')], "must be milliseconds or 'backoff'").nullish(),
  conditions: z
    .array(
      z
        .object({ type: z.string(), status: z.enum(['True', 'False', 'Unknown']), ...said })
        .refine((each) => !isDerived(each), 'follows from the phase; give the condition another type'),
    )
    .optional(),
});

/** A handler in JavaScript has no types to check it. The error is retried, so that mended code is enough. */
function checked(result: Verdict): Verdict {
  const valid = validate(resultSchema, result, 'result');
  if (!valid.ok) throw new Error(`the handler's code is at fault: ${valid.message}`);
  return result;
}

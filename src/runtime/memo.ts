import * as z from 'zod';

const memoSchema = z
  .object({
    birth: z.object({ environment: z.string(), incarnation: z.string() }).optional(),
    children: z.array(z.string()).optional(),
    /** The kinds that the last run listed. */
    listed: z.array(z.string()).optional(),
    /** The part that is the handler's own. */
    handler: z.unknown().optional(),
  })
  .catch({});

/** What a controller carries from one run of a resource to the next. */
export type Memo = z.infer<typeof memoSchema>;

export function memoOf(stored: unknown): Memo {
  return memoSchema.parse(stored);
}

// Whoever calls `/api/v1`, as `whoami` tells it.
import * as z from 'zod';

export const ROLES = ['broker', 'reader', 'admin'] as const;

const grantSchema = z.object({
  name: z.string(),
  namespace: z.string(),
  environment: z.string(),
  role: z.enum(ROLES),
  slices: z.array(z.string()).optional().describe('Only a broker has them.'),
});

const placeSchema = z.object({
  name: z.string().describe("The profile's."),
  namespace: z.string(),
  environment: z.string(),
  role: z.enum(['requester', 'approver']),
});

export const callerSchema = z.object({
  oid: z.string().describe("The token's object id."),
  username: z.string().optional().describe("A person's sign-in name, if the token has it."),
  isApiAdmin: z.boolean().describe('API_ADMINS lists them, so they may do everything.'),
  grants: z.array(grantSchema),
  profiles: z.array(placeSchema).optional().describe('Those that list them, if any do.'),
});

export type Grant = z.infer<typeof grantSchema>;
/** A place among a profile's requesters or approvers. */
export type Place = z.infer<typeof placeSchema>;
export type Caller = z.infer<typeof callerSchema>;
/** What a token proves. */
export type Principal = Pick<Caller, 'oid' | 'username'>;

// What an Assignment's status says, besides what every status does.
import * as z from 'zod';
import type { JsonObject } from '../reconcile/json.ts';

const text = z.string();
const time = text.describe('RFC 3339.');

export const ASSIGNMENT_STATES = ['pending', 'scheduled', 'active', 'ended', 'denied'] as const;

export const assignmentStatusSchema = z.object({
  state: z.enum(ASSIGNMENT_STATES),
  awaitsApproval: z.boolean().optional().describe('An active one does too, after an edit that widens it.'),
  requestedAt: time.optional(),
  requestedBy: text.optional(),
  lapsesAt: time.optional().describe('If nobody answers.'),
  approvedAt: time.optional(),
  approvedBy: text.optional(),
  startsAt: time.optional(),
  expiresAt: time.optional(),
  endedAt: time.optional(),
  account: z.object({ keycloak: text, realm: text, username: text, id: text }).optional(),
  gives: z
    .object({ roles: z.array(text), clientRoles: z.record(text, z.array(text)), groups: z.array(text) })
    .optional()
    .describe('What it gives, or would.'),
});

export type AssignmentStatus = z.infer<typeof assignmentStatusSchema>;

/** Undefined until its pass has written one. */
export function assignmentStatusOf(document: JsonObject | undefined): AssignmentStatus | undefined {
  return assignmentStatusSchema.safeParse(document?.status).data;
}

/** Nothing brings it back from these. */
export function isOver(status: AssignmentStatus | undefined): boolean {
  return status?.state === 'ended' || status?.state === 'denied';
}

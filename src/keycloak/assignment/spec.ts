// An Assignment gives one person a profile, or some of what a slice allows, perhaps for a time.
import * as z from 'zod';
import { ASSIGNMENTS } from '../../contract/kinds.ts';
import { parseTime } from '../../reconcile/time.ts';
import { nameSchema } from '../../runtime/resources.ts';
import { namesIn } from '../access/grants.ts';
import { checkAccount, listsShape, time, username } from '../kinds.ts';
import { length } from '../profile/spec.ts';

const assignmentSpec = z
  .strictObject({
    username: username.describe('Whom it is for, declared or not.'),
    profile: nameSchema.optional().describe('The AccessProfile that it gives.'),
    slice: nameSchema
      .optional()
      .describe('Instead of a profile: the slice that allows its roles and groups.'),
    ...listsShape,
    duration: length.optional().describe('From startsAt, or else from its approval or first grant.'),
    startsAt: time.optional().describe('A date means its start, in UTC.'),
    expiresAt: time.optional().describe('A date means its start, in UTC.'),
    reason: z.string().max(500, 'must be at most 500 characters').optional(),
  })
  .superRefine(checkAccount)
  .superRefine((spec, context) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    const { profile, slice, duration, startsAt = '', expiresAt } = spec;
    const list = (['roles', 'clientRoles', 'groups'] as const).find((name) => spec[name] !== undefined);
    if ((profile ?? slice) === undefined) refuse('profile', 'is required, or else slice');
    else if (profile && slice) refuse('slice', 'cannot go with profile; give one of them');
    else if (profile && list) refuse(list, 'cannot go with profile; list it in the profile, or give a slice');
    else if (slice && namesIn(spec).length === 0)
      refuse('roles', 'or clientRoles or groups must name something');
    if (duration && expiresAt) refuse('duration', 'cannot go with expiresAt; give one of them');
    if ((parseTime(expiresAt ?? '') ?? Infinity) <= (parseTime(startsAt) ?? -Infinity))
      refuse('expiresAt', 'must be later than startsAt');
  });

export const ASSIGNMENT = { kind: ASSIGNMENTS.kind, spec: assignmentSpec } as const;
export type AssignmentSpec = z.infer<typeof assignmentSpec>;

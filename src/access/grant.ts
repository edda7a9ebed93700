// An AccessGrant gives callers a role in its own namespace and environment.
import * as z from 'zod';
import { ROLES, type Grant } from '../contract/caller.ts';
import { GRANTS, SLICES } from '../contract/kinds.ts';
import { defineKind } from '../kind/define.ts';
import { isDeleting } from '../reconcile/resource.ts';
import { counted } from '../reconcile/text.ts';
import { nameSchema, parseResource, principalsSchema } from '../runtime/resources.ts';
import { findAll, type Store } from '../runtime/store.ts';

const MAX_LISTED = 200;

const grantSpec = z
  .strictObject({
    principals: principalsSchema.describe(
      'The object ids of users, managed identities or service principals. Not of groups.',
    ),
    role: z.enum(ROLES),
    slices: z
      .array(nameSchema)
      .max(MAX_LISTED, `must hold at most ${MAX_LISTED} slices`)
      .optional()
      .describe('For a broker, the slices whose actions it manages.'),
  })
  .refine(({ role, slices }) => role !== 'broker' || slices !== undefined, {
    path: ['slices'],
    error: 'is required for a broker',
  })
  // Whoever lists slices means to give no more than those.
  .refine(({ role, slices = [] }) => role === 'broker' || slices.length === 0, {
    path: ['slices'],
    error: 'limits only a broker; a reader or an admin has the whole namespace and environment',
  });

const GRANT = { ...GRANTS, spec: grantSpec } as const;

export const grantKind = defineKind({
  ...GRANT,
  needs: ({ slices = [] }) => slices.map((name) => ({ kind: SLICES, name })),
  summary: ({ principals, role, slices = [] }) =>
    `${role}${role === 'broker' ? ` of ${slices.join(', ') || 'no slice'}` : ''}, for ${counted(principals.length, 'principal')}`,
});

/** One query, and no cache, so a change holds from the next request on. A malformed grant gives nothing. */
export async function grantsOf(services: Store<'services'>, oid: string): Promise<Grant[]> {
  const where = [['kind', '=', GRANT.kind] as const, ['spec.principals', 'hasIgnoringCase', oid] as const];
  return (await findAll(services, { where })).flatMap((document) => {
    const parsed = parseResource(GRANT, document);
    if (!parsed.ok || isDeleting(document)) return [];
    const { name, environment, spec } = parsed.value;
    const slices = spec.role === 'broker' ? spec.slices : undefined;
    return { name, namespace: document.partitionKey, environment, role: spec.role, slices };
  });
}

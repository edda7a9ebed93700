// What a kind of source is asked, and what limits the owner's sources have.
import { at } from '../../reconcile/json.ts';
import { documentId } from '../../reconcile/names.ts';
import { environmentOf } from '../../reconcile/resource.ts';
import { originOf } from '../../runtime/origin.ts';
import { nameSchema } from '../../runtime/resources.ts';
import type { Limits } from '../access/limits.ts';
import { SLICE, sliceLimitsSchema } from '../kinds.ts';
import type { Context } from '../server/context.ts';
import type { Entry } from './entry.ts';
import { asOwner } from './plan/ownership.ts';
import type { UserRecord } from './record.ts';

/** The account that sources are sought for. */
export interface Holder {
  readonly entry: Entry;
  readonly record: UserRecord | undefined;
  /** Its entry is being deleted, and another document is about to take it. */
  readonly isAwaited?: boolean;
  readonly now: number;
}

/** Those that an entry states itself or, for an action's, those that its slice has now. */
export async function ownerLimits({ read }: Context, { entry, record }: Holder): Promise<Limits | undefined> {
  const owner = asOwner(entry, record?.owner);
  if (owner.action === undefined) return entry.ownLimits;
  const stored = nameSchema.safeParse(owner.slice).success
    ? await read(documentId(SLICE.kind, owner.slice ?? ''))
    : undefined;
  const slice = environmentOf(stored) === (record?.environment ?? entry.environment) ? stored : undefined;
  const spec = at(slice, 'spec');
  const lists = sliceLimitsSchema.safeParse(spec).data ?? {};
  return { type: 'slice', lists, isValid: SLICE.spec.safeParse(spec).success, origin: originOf(slice) };
}

// What a source may give. Limits are read where they are stated: in a slice, or in a plain entry.
import type { Origin } from '../../contract/history.ts';
import { isObject, listAt } from '../../reconcile/json.ts';
import { ANY, type SliceLimits } from '../kinds.ts';
import { namesIn, type GrantName, type Lists } from './grants.ts';

export type Limits =
  /** Of one that is missing or malformed, `lists` has what can be read. */
  | {
      readonly type: 'slice';
      readonly lists: SliceLimits;
      readonly isValid: boolean;
      readonly origin?: Origin;
    }
  /** An entry may have all that it lists itself, so these lists only take back what it was given earlier. */
  | { readonly type: 'entry'; readonly lists: SliceLimits; readonly adminRoles?: Lists };

/** The slice's list for this type of grant. Undefined if it has none. */
function listFor(limits: SliceLimits, { type, client = '' }: GrantName): readonly unknown[] | undefined {
  const { allowedRoles, allowedClientRoles: byClient, allowedGroups } = limits;
  if (type !== 'clientRole') return type === 'role' ? allowedRoles : allowedGroups;
  return isObject(byClient) ? [...listAt(byClient, client), ...listAt(byClient, ANY)] : byClient;
}

/** A list that is left out lets nothing be asked for. */
export function sliceAllows(limits: SliceLimits, grant: GrantName): boolean {
  return listFor(limits, grant)?.some((each) => each === grant.name || each === ANY) === true;
}

/** Nor does it take anything away. */
export function sliceWithdraws(limits: SliceLimits | undefined, grant: GrantName): boolean {
  return limits !== undefined && listFor(limits, grant) !== undefined && !sliceAllows(limits, grant);
}

/** The attributes or the links without those that a list leaves out. */
export function onlyListed<T>(
  map: Record<string, T> | undefined,
  names: readonly string[] | undefined,
): Record<string, T> | undefined {
  return map && Object.fromEntries(Object.entries(map).filter(([name]) => names?.includes(name) ?? true));
}

/** The only administrative roles that may be given. Undefined if any may. A slice must name each: "*" is not enough. */
export function adminRolesIn(limits: Limits | undefined): GrantName[] | undefined {
  if (limits?.type !== 'slice') return limits?.adminRoles && namesIn(limits.adminRoles);
  const { allowedRoles: roles, allowedClientRoles: byClient } = limits.lists;
  return namesIn({ roles, clientRoles: isObject(byClient) ? byClient : {} });
}

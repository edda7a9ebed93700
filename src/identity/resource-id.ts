import { quote } from '../reconcile/text.ts';

export interface ResourceId {
  readonly subscription: string;
  readonly resourceGroup: string;
  readonly name: string;
}

export const CLUSTER_TYPE = 'Microsoft.RedHatOpenShift/hcpOpenShiftClusters';
export const SPC_TYPE = `${CLUSTER_TYPE}/serviceProviderClusters`;
export const IDENTITY_TYPE = 'Microsoft.ManagedIdentity/userAssignedIdentities';

// What ARM allows in these names. Segments end up in URLs, so "." and ".." must not pass either.
const SEGMENT = String.raw`([\p{L}\p{N}_().-]{0,127}[\p{L}\p{N}_()-])`;
const FORM = new RegExp(
  `^/subscriptions/${SEGMENT}/resourceGroups/${SEGMENT}/providers/([^/]+/[^/]+)/${SEGMENT}$`,
  'iu',
);

/** As Go does it, each character by itself. JavaScript gives İ a combining dot, and a last Σ its final form. */
export function lowercase(text: string): string {
  return text.replaceAll('İ', 'i').replaceAll('Σ', 'σ').toLowerCase();
}

/** Without the `azure://` that Cluster API puts before it. */
export function plainId(id: string): string {
  return id.replace(/^azure:\/\/+/i, '/');
}

/** Equal for two spellings of one resource id. */
export function idKey(id: string): string {
  return lowercase(plainId(id));
}

/** The keys that an id may be stored under: its own, and that of format 1, which lowercased as JavaScript does. */
export function storedKeys(id: string): string[] {
  return [...new Set([idKey(id), plainId(id).toLowerCase()])];
}

/** The parts of a resource id of the given type, in the casing that it was written in. */
export function matchResourceId(id: string, type: string): ResourceId | undefined {
  const [, subscription, resourceGroup, actual, name] = FORM.exec(id) ?? [];
  if (!subscription || !resourceGroup || !name || actual?.toLowerCase() !== type.toLowerCase())
    return undefined;
  return { subscription, resourceGroup, name };
}

export function parseResourceId(id: string, type: string): ResourceId {
  const parts = matchResourceId(id, type);
  if (parts === undefined) throw new RangeError(`${quote(id)} ${resourceIdForm(type)}`);
  return parts;
}

export function resourceIdForm(type: string): string {
  return `must have the form /subscriptions/ID/resourceGroups/GROUP/providers/${type}/NAME`;
}

/** Each id once, sorted, in the casing of its first mention. */
export function distinctIds(ids: readonly string[]): string[] {
  const first = new Map(ids.toReversed().map((id) => [idKey(id), plainId(id)]));
  return [...first].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, id]) => id);
}

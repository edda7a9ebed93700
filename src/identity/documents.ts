import { parse as parseUuid, v5 as uuidV5 } from 'uuid';
import { at, textAt, withValue, type JsonObject } from '../reconcile/json.ts';
import type { Key } from '../reconcile/wakes.ts';
import type { Draft } from '../runtime/store.ts';
import { CLUSTER_TYPE, lowercase, SPC_TYPE, storedKeys } from './resource-id.ts';

const ID_NAMESPACE = parseUuid('bf1ee0a1-0147-41ed-a083-d3cbbf7bea99');
export const SPC_SUFFIX = '/serviceProviderClusters/default';

export const VERSION_PATH = ['properties', 'cosmosMetadata', 'instanceVersion'];

export function cosmosId(resourceId: string): string {
  // As bytes, since uuid throws on text with half a character in it.
  return uuidV5(Buffer.from(lowercase(resourceId)), ID_NAMESPACE);
}

export function typeOf(document: JsonObject): 'cluster' | 'spc' | undefined {
  const type = textAt(document, 'resourceType')?.toLowerCase();
  if (type === CLUSTER_TYPE.toLowerCase()) return 'cluster';
  return type === SPC_TYPE.toLowerCase() ? 'spc' : undefined;
}

/** A cluster's key is its lowercased resource id, in its subscription's partition. */
export function clusterKey(resourceId: string): Key {
  const name = lowercase(resourceId);
  return { partition: name.split('/')[2] ?? '', name };
}

/**
 * The key that a stored cluster or SPC belongs to. A cluster that is not stored under the id of its
 * `resourceID` is keyed by its document id, so that it can be found and reported as Blocked.
 */
export function keyOf(document: Draft): Key | undefined {
  const resourceId = storedUnder(document);
  const partition = document.partitionKey;
  switch (typeOf(document)) {
    case 'cluster':
      return { partition, name: resourceId ?? document.id };
    case 'spc':
      if (!resourceId?.endsWith(SPC_SUFFIX.toLowerCase())) return undefined;
      return { partition, name: resourceId.slice(0, -SPC_SUFFIX.length) };
    default:
      return undefined;
  }
}

/** The lowercased `resourceID` of which the document's id is the UUID, if it is. */
export function storedUnder(document: Draft): string | undefined {
  const resourceId = textAt(document, 'resourceID') ?? '';
  return resourceId.startsWith('/')
    ? storedKeys(resourceId).find((key) => cosmosId(key) === document.id)
    : undefined;
}

/** The document ids of a key's cluster and SPC. */
export function idsOf({ name }: Key): { cluster: string; spc: string } {
  return { cluster: name.startsWith('/') ? cosmosId(name) : name, spc: cosmosId(name + SPC_SUFFIX) };
}

/** A tombstone stands for a deleted document until its `ttl` removes it. */
export function isTombstone(document: JsonObject): boolean {
  return Boolean(document.deletionTimestamp);
}

export function newDocument(resourceID: string, resourceType: string): Draft {
  const partitionKey = clusterKey(resourceID).partition;
  const properties = { cosmosMetadata: { resourceID, partitionKey, instanceVersion: 1 } };
  return { id: cosmosId(resourceID), partitionKey, resourceID, resourceType, properties };
}

/** Other readers of the container drop a change that does not raise the version. */
export function nextVersion<T extends JsonObject>(document: T): T {
  const version = at(document, ...VERSION_PATH);
  return withValue(document, VERSION_PATH, (typeof version === 'number' && version > 0 ? version : 1) + 1);
}

// Between a cluster's or an SPC's resource id, its address in the API, and its place in Cosmos.
import type { Address } from '../../contract/address.ts';
import { SPCS, type KindNames } from '../../contract/kinds.ts';
import { textAt } from '../../reconcile/json.ts';
import type { Key } from '../../reconcile/wakes.ts';
import type { Document } from '../../runtime/store.ts';
import { cosmosId, SPC_SUFFIX } from '../documents.ts';
import { CLUSTER_TYPE, lowercase, matchResourceId, plainId, storedKeys } from '../resource-id.ts';

export function isSpc({ kind }: KindNames): boolean {
  return kind === SPCS.kind;
}

/** An SPC may be named by its own resource id or by its cluster's. */
export function clusterAddress(kind: KindNames, resourceId: string): Address | undefined {
  const clusterId = isSpc(kind) ? resourceId.replace(/\/serviceProviderClusters\/default$/i, '') : resourceId;
  const parts = matchResourceId(plainId(clusterId), CLUSTER_TYPE);
  return (
    parts && { kind, partition: parts.subscription, resourceGroup: parts.resourceGroup, name: parts.name }
  );
}

export function clusterIdAt({ partition, resourceGroup, name }: Address): string {
  return `/subscriptions/${partition}/resourceGroups/${resourceGroup}/providers/${CLUSTER_TYPE}/${name}`;
}

/** Where a well-formed document of this address is stored. */
export function placeOf(address: Address): Key {
  const { kind, partition, resourceGroup, name } = address;
  if (resourceGroup === undefined) return { partition, name };
  const id = cosmosId(clusterIdAt(address) + (isSpc(kind) ? SPC_SUFFIX : ''));
  return { partition: lowercase(partition), name: id };
}

/** The id that format 1 gave the document of this address, if that was another. */
export function formerIdOf(address: Address): string | undefined {
  const [, former] = storedKeys(clusterIdAt(address) + (isSpc(address.kind) ? SPC_SUFFIX : ''));
  return former && address.resourceGroup !== undefined ? cosmosId(former) : undefined;
}

/** An address that leads back to this document, however malformed it is. */
export function addressOf(kind: KindNames, document: Document): Address {
  const named = clusterAddress(kind, textAt(document, 'resourceID') ?? '');
  const place = named && placeOf(named);
  return named &&
    [place?.name, formerIdOf(named)].includes(document.id) &&
    place?.partition === document.partitionKey
    ? named
    : { kind, partition: textAt(document, 'partitionKey') ?? '', name: document.id };
}

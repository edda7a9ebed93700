import { BlockedError } from '../reconcile/errors.ts';
import type { JsonObject } from '../reconcile/json.ts';
import type { Key } from '../reconcile/wakes.ts';
import { digest } from '../runtime/digest.ts';
import { versionOf } from '../runtime/inputs.ts';
import type { Pass } from '../runtime/pass.ts';
import type { Document, Store } from '../runtime/store.ts';
import { addressOf, isBeingDeleted } from './cluster.ts';
import { idsOf, isTombstone, keyOf, typeOf } from './documents.ts';

/** What an identity pass watches: the parts of a cluster and of its SPC that it depends on. */
export function watching(
  inCluster: (cluster: JsonObject) => unknown,
  inSpc: (spc: JsonObject) => unknown,
): Pick<Pass<'clusters'>, 'container' | 'filter' | 'fingerprint' | 'wakes' | 'isCheapToRepeat'> {
  // A run asks for it several times, and validating a cluster is not cheap.
  const known = new WeakMap<Document, string>();
  function fingerprint(document: Document): string {
    let print = known.get(document);
    if (print === undefined) {
      const type = typeOf(document);
      const parts = type === 'spc' ? inSpc(document) : [isBeingDeleted(document), inCluster(document)];
      print = digest(document._rid, type, document.resourceID, isTombstone(document), parts);
      known.set(document, print);
    }
    return print;
  }
  return {
    container: 'clusters',
    filter: [],
    isCheapToRepeat: true,
    fingerprint,
    wakes(document) {
      const key = keyOf(document);
      return key ? [{ key, type: 'changed', version: versionOf(document, { fingerprint }) }] : [];
    },
  };
}

export interface LiveCluster {
  readonly type: 'live';
  readonly cluster: Document;
  readonly resourceId: string;
  readonly spc: Document | undefined;
}

export type ClusterState =
  LiveCluster | { readonly type: 'deleting' } | { readonly type: 'gone'; readonly spc: Document | undefined };

/** A key's cluster and its SPC, as they were at one moment. */
export async function readCluster(store: Store<'clusters'>, key: Key): Promise<ClusterState> {
  const ids = idsOf(key);
  const [cluster, spc] = await store.readMany(key.partition, [ids.cluster, ids.spc]);
  if (cluster === undefined || isTombstone(cluster) || typeOf(cluster) !== 'cluster')
    return { type: 'gone', spc };
  // A document is handled under one key only, and that changes when its `resourceID` is broken or mended.
  if (keyOf(cluster)?.name !== key.name)
    return key.name.startsWith('/') ? { type: 'deleting' } : { type: 'gone', spc };
  if (isBeingDeleted(cluster)) return { type: 'deleting' };
  const address = addressOf(cluster);
  if (!address.ok) throw new BlockedError(address.message);
  return { type: 'live', cluster, resourceId: address.value, spc };
}

import { BlockedError } from '../reconcile/errors.ts';
import { at, isObject, objectAt, sameJson, withValue } from '../reconcile/json.ts';
import { jitter } from '../reconcile/time.ts';
import type { Pass } from '../runtime/pass.ts';
import type { Draft } from '../runtime/store.ts';
import { addressOf, checkIdentityMap, IDENTITY_MAP_PATH, isBlank } from './cluster.ts';
import { idsOf, isTombstone, nextVersion, typeOf } from './documents.ts';
import type { IdentityOptions } from './fetch.ts';
import { MSI_PATH, resolvedIdentities } from './sections.ts';
import { readCluster, watching } from './watch.ts';

export const CLUSTER_SYNC = 'ClusterIdentitySync';

/** Copies the ids that the SPC holds into the cluster's own `identity`. */
export function clusterIdentitySync({
  clock,
  clusters,
  recheckInterval,
  recheckJitter,
}: IdentityOptions): Pass<'clusters'> {
  const watch = watching(
    (cluster) => [at(cluster, ...IDENTITY_MAP_PATH), checkIdentityMap(cluster).ok],
    (spc) => ({ ...objectAt(spc, ...MSI_PATH), earliestRecheckTime: undefined }),
  );

  return {
    name: CLUSTER_SYNC,
    ...watch,
    async wakes(document) {
      const wakes = watch.wakes(document);
      const key = wakes[0]?.key;
      if (key === undefined || !needsSpcFirst(document)) return wakes;
      // Most often it is new, and its SPC will wake the key.
      return (await clusters.read(key.partition, idsOf(key).spc)) ? wakes : [];
    },
    async reconcile(key, { store }) {
      const state = await readCluster(store, key);
      if (state.type === 'gone') return { type: 'gone' };
      const done = { type: 'done', after: jitter(recheckInterval, recheckJitter, clock.random()) } as const;
      if (state.type === 'deleting') return done;

      const shape = checkIdentityMap(state.cluster);
      if (!shape.ok) throw new BlockedError(shape.message);
      const { spc } = state;
      const identities = at(state.cluster, ...IDENTITY_MAP_PATH);
      if (!isObject(identities) || spc === undefined || isTombstone(spc)) return done;

      const resolved = resolvedIdentities(identities, at(spc, ...MSI_PATH));
      if (!sameJson(resolved, identities)) {
        await store.replace(nextVersion(withValue(state.cluster, IDENTITY_MAP_PATH, resolved)));
      }
      return done;
    },
  };
}

/** Whether this is a sound cluster, for which the pass has nothing to do or to say while it has no SPC. */
export function needsSpcFirst(document: Draft): boolean {
  return (
    typeOf(document) === 'cluster' && !isTombstone(document) && isBlank(document) && addressOf(document).ok
  );
}

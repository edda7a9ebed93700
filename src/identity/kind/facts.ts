import type { KindContext } from '../../kind/kind.ts';
import type { Schedule } from '../../reconcile/schedule.ts';
import { fingerprintOf } from '../../runtime/inputs.ts';
import { scheduleId, scheduleOf } from '../../runtime/records.ts';
import { findByIds, type Document, type Store } from '../../runtime/store.ts';
import { CLUSTER_SYNC, hasNothingToDoYet } from '../cluster-sync.ts';
import { idsOf, keyOf } from '../documents.ts';
import { FETCH_MSI } from '../fetch-msi.ts';
import { IDENTITY_PASSES } from '../passes.ts';

export interface PassFacts {
  readonly pass: string;
  readonly record: Schedule | undefined;
  /** Whether its last run saw the cluster and the SPC as they are now. */
  readonly current: boolean;
}

/** All that tells how one cluster is doing. */
export interface ClusterFacts {
  readonly cluster: Document;
  readonly spc: Document | undefined;
  readonly passes: readonly PassFacts[];
}

/** It reads the records and the SPCs of many clusters at once. */
export async function factsOf(
  { runtime, passes }: KindContext,
  clusters: readonly Document[],
): Promise<ClusterFacts[]> {
  const keyed = clusters.map((cluster) => ({
    cluster,
    key: keyOf(cluster) ?? { partition: cluster.partitionKey, name: cluster.id },
  }));
  const partitions = new Set(clusters.map((cluster) => cluster.partitionKey));
  const partition = partitions.size === 1 ? clusters[0]?.partitionKey : undefined;
  async function byId(store: Store<never>, ids: readonly string[]): Promise<Map<string, Document>> {
    const found = await findByIds(store, ids, partition);
    return new Map(found.map((each) => [`${each.partitionKey}/${each.id}`, each]));
  }

  // Records first: once one says that a fetch is over, the SPC read after it has what was fetched.
  const scheduleIds = keyed.flatMap(({ key }) => IDENTITY_PASSES.map((pass) => scheduleId(pass, key)));
  const records = await byId(runtime.stores.state, scheduleIds);
  const spcs = await byId(
    runtime.stores.clusters,
    keyed.map(({ key }) => idsOf(key).spc),
  );

  const identityPasses = passes.filter((pass) => pass.container === 'clusters');
  return keyed.map(({ cluster, key }) => {
    const spc = spcs.get(`${key.partition}/${idsOf(key).spc}`);
    const facts = identityPasses.map((pass): PassFacts => {
      const stored = records.get(`${key.partition}/${scheduleId(pass.name, key)}`);
      const record = stored && scheduleOf(stored);
      const seen = Object.entries(record?.seen ?? {});
      // Format 1 gave the sync pass the MSI pass's fingerprint of an SPC.
      const alike = identityPasses.filter(
        ({ name }) => name === pass.name || (pass.name === CLUSTER_SYNC && name === FETCH_MSI),
      );
      const isAsSeen = seen.every(([id, print]) =>
        id === cluster.id
          ? fingerprintOf(cluster, pass) === print
          : alike.some((each) => fingerprintOf(spc, each) === print),
      );
      const current = isAsSeen && (seen.length > 0 || record?.state === 'failing');
      // Nothing wakes it yet, so what its record says is of an earlier version.
      const isAsleep = !current && pass.name === CLUSTER_SYNC && hasNothingToDoYet(cluster, spc);
      return isAsleep
        ? { pass: pass.name, record: undefined, current: true }
        : { pass: pass.name, record, current };
    });
    return { cluster, spc, passes: facts };
  });
}

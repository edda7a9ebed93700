// What the two fetch passes share: when to ask Azure, and how to store the answers.
import { z } from 'zod';
import { BlockedError, ConflictError, isConflict } from '../reconcile/errors.ts';
import { at, objectAt, sameJson, withValue, type JsonObject } from '../reconcile/json.ts';
import type { Outcome } from '../reconcile/schedule.ts';
import { jitter, patience, timestamp } from '../reconcile/time.ts';
import type { Key } from '../reconcile/wakes.ts';
import type { Clock, Pass, Run } from '../runtime/pass.ts';
import type { Document, Store } from '../runtime/store.ts';
import { wantedOf, type OperatorGroup, type Wanted } from './cluster.ts';
import { isTombstone, newDocument, nextVersion, SPC_SUFFIX } from './documents.ts';
import { Throttled, type Pacer } from './pacer.ts';
import type { Source } from './ports.ts';
import { SPC_TYPE } from './resource-id.ts';
import { countUnresolved, DATA_PLANE_PATH, MSI_PATH, recheckTimeOf } from './sections.ts';
import { readCluster, readSpc, sectionContent, watching } from './watch.ts';

export interface IdentityOptions {
  readonly clock: Clock;
  readonly source: Source;
  readonly pacer: Pacer;
  /** False in another service's container, where that service creates and removes SPCs. */
  readonly ownsContainer: boolean;
  readonly recheckInterval: number;
  readonly recheckJitter: number;
}

export interface Fetched {
  readonly section: JsonObject;
  /** Thrown once the section is stored. */
  readonly failure?: Error;
}

/** What is particular to one fetch pass. */
export interface Fetcher {
  readonly name: string;
  readonly group: OperatorGroup;
  readonly path: readonly string[];
  /** Whether it must wait for an identity URL. Throws `BlockedError` if waiting would not help. */
  lacksUrl(wanted: Wanted): boolean;
  /** Whether the stored set of ids is the wanted one. */
  covers(section: JsonObject, wanted: Wanted): boolean;
  fetch(wanted: Wanted, previous: JsonObject, recheckTime: string): Promise<Fetched>;
}

/** `stale` outlives a failure, so that the retry of a forced run asks Azure too. */
const memoSchema = z.object({ incarnation: z.string(), stale: z.boolean() }).optional().catch(undefined);

const MAX_STORE_ATTEMPTS = 5;
const ABSENCE_PAUSES = [100, 400];

export function fetchPass(fetcher: Fetcher, options: IdentityOptions): Pass<'clusters'> {
  const { clock, ownsContainer } = options;
  const { path, group } = fetcher;

  async function reconcile(key: Key, run: Run<'clusters'>): Promise<Outcome> {
    const memo = memoSchema.parse(run.memo);
    const state = await readCluster(run.store, key);
    if (state.type === 'gone') return removeOrphan(key, run.store, memo !== undefined);
    if (state.type === 'deleting') return { type: 'done' };

    const incarnation = state.cluster._rid;
    const reborn = memo !== undefined && memo.incarnation !== incarnation;
    if (reborn && ownsContainer) await disinherit(key, run.store);
    const stale = run.forced || reborn || memo?.stale === true;
    run.keep({ incarnation, stale });

    const declared = wantedOf(state.cluster, group);
    if (!declared.ok) throw new BlockedError(declared.message);
    const wanted = declared.value;
    if (wanted === undefined) return { type: 'done' };
    if (fetcher.lacksUrl(wanted)) return waitFor("the cluster's identity URL", state.cluster);

    const spc = await readSpc(run.store, key);
    if (spc && isTombstone(spc)) return waitFor('the deleted ServiceProviderCluster to expire', spc);
    if (!spc && !ownsContainer) return waitFor('the ServiceProviderCluster to be created', state.cluster);

    let section = objectAt(spc, ...path);
    if (stale || !(recheckTimeOf(section) > clock.now() && fetcher.covers(section, wanted))) {
      const recheck = clock.now() + jitter(options.recheckInterval, options.recheckJitter, clock.random());
      const fetched = await fetcher.fetch(wanted, section, timestamp(Math.ceil(recheck / 1000) * 1000));
      await store(key, run.store, { ...state, wanted, spc }, fetched.section);
      if (fetched.failure) throw fetched.failure;
      section = fetched.section;
    }
    run.keep({ incarnation, stale: false });
    return {
      type: 'done',
      after: Math.max(0, recheckTimeOf(section) - clock.now()),
      unmet: countUnresolved(section),
    };
  }

  /** Both passes write the one SPC. The loser keeps its answers, as long as its question still stands. */
  async function store(
    key: Key,
    clusters: Store<'clusters'>,
    asked: { cluster: Document; resourceId: string; wanted: Wanted; spc: Document | undefined },
    section: JsonObject,
  ): Promise<void> {
    const previous = at(asked.spc, ...path);
    if (sameJson(previous, section)) return;
    let { spc } = asked;
    for (let attempt = 1; ; attempt++) {
      try {
        if (spc) await clusters.replace(nextVersion(withValue(spc, path, section)));
        else
          await clusters.create(
            withValue(newDocument(asked.resourceId + SPC_SUFFIX, SPC_TYPE), path, section),
          );
        return;
      } catch (error) {
        if (!isConflict(error) || attempt === MAX_STORE_ATTEMPTS) throw error;
      }
      // The winner's write may take a moment to show under Session consistency.
      await clock.sleep((attempt - 1) * 100);
      const [state, latest] = await Promise.all([readCluster(clusters, key), readSpc(clusters, key)]);
      const stands =
        state.type === 'live' &&
        state.cluster._rid === asked.cluster._rid &&
        sameJson(wantedOf(state.cluster, group), { ok: true, value: asked.wanted }) &&
        (latest ? !isTombstone(latest) : ownsContainer) &&
        sameJson(at(latest, ...path), previous);
      if (!stands) throw new ConflictError('the cluster changed while Azure was being asked');
      spc = latest;
    }
  }

  /** The cluster was removed and made again before any run saw it gone. */
  async function disinherit(key: Key, clusters: Store<'clusters'>): Promise<void> {
    const spc = await readSpc(clusters, key);
    if (spc === undefined || isTombstone(spc) || at(spc, ...path) === undefined) return;
    await clusters.replace(nextVersion(withValue(spc, path, undefined)));
  }

  /** An SPC that never had a cluster here, and holds no answers, is somebody else's. */
  async function removeOrphan(key: Key, clusters: Store<'clusters'>, hadCluster: boolean): Promise<Outcome> {
    const spc = ownsContainer ? await readSpc(clusters, key) : undefined;
    if (spc === undefined || isTombstone(spc)) return { type: 'gone' };
    if (!hadCluster && !at(spc, ...MSI_PATH) && !at(spc, ...DATA_PLANE_PATH)) return { type: 'gone' };
    for (const pause of ABSENCE_PAUSES) {
      await clock.sleep(pause);
      if ((await readCluster(clusters, key)).type !== 'gone')
        throw new ConflictError('the cluster exists after all');
    }
    await clusters.remove(spc);
    return { type: 'gone' };
  }

  function waitFor(what: string, since: Document): Outcome {
    return {
      type: 'waiting',
      message: `waiting for ${what}`,
      after: patience(since._ts * 1000, clock.now(), 300_000),
    };
  }

  return {
    name: fetcher.name,
    ...watching(
      (cluster) => wantedOf(cluster, group),
      (spc) => sectionContent(spc, path),
    ),
    reconcile: (key, run) =>
      reconcile(key, run).catch((error: unknown) => {
        if (!(error instanceof Throttled)) throw error;
        return { type: 'throttled', after: error.after, message: error.message };
      }),
  };
}

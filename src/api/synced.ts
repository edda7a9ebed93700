// Whether a sync is over, told from the schedule records and the documents.
import pMap from 'p-map';
import { idsOf, keyOf } from '../identity/documents.ts';
import { AUDITING } from '../keycloak/realm/progress.ts';
import { QUEUED } from '../keycloak/user/plan/verdicts.ts';
import { isLeased, type Schedule } from '../reconcile/schedule.ts';
import type { Runtime } from '../runtime/pass.ts';
import { readSchedule } from '../runtime/records.ts';
import { verdictOf } from '../runtime/resources.ts';
import { findAll, type Document } from '../runtime/store.ts';
import type { Backend } from './backend.ts';
import { factsOf } from './cluster-facts.ts';
import { isIgnored } from './declare-resource.ts';
import { CLUSTERS, type ApiKind } from './kinds.ts';
import {
  ACTION_PASS,
  actionsOfSlice,
  entriesOfAction,
  entriesOfKeycloak,
  KEYCLOAK_PASS,
  ownerKey,
  ownKey,
} from './related.ts';

const AT_ONCE = { concurrency: 10 };

/** Whether the runs that were asked for at `since`, and those that they woke, are over. */
export async function isSynced(
  backend: Backend,
  kind: ApiKind,
  documents: readonly Document[],
  since: number,
): Promise<boolean> {
  const { runtime } = backend;
  const ours = documents.filter((document) => !isIgnored(kind, document));
  switch (kind.kind) {
    case 'Cluster':
    case 'ServiceProviderCluster':
      return areClustersSynced(backend, kind === CLUSTERS ? ours : await clustersOf(runtime, ours));
    case 'Keycloak':
      return every(ours, (keycloak) => isKeycloakSynced(backend, keycloak, since));
    case 'KeycloakUser':
      return every(ours, (entry) => isEntrySynced(backend, entry));
    case 'SharedServiceSlice':
      return every(ours, async (slice) =>
        every(await actionsOfSlice(runtime.stores, slice), (action) => isActionSynced(backend, action)),
      );
    case 'SharedServiceAction':
      return every(ours, (action) => isActionSynced(backend, action));
  }
}

async function clustersOf({ stores }: Runtime, spcs: readonly Document[]): Promise<Document[]> {
  const keys = spcs.flatMap((spc) => keyOf(spc) ?? []);
  const clusters = await pMap(
    keys,
    (key) => stores.clusters.read(key.partition, idsOf(key).cluster),
    AT_ONCE,
  );
  return clusters.filter((cluster) => cluster !== undefined);
}

async function areClustersSynced(backend: Backend, clusters: readonly Document[]): Promise<boolean> {
  const now = backend.runtime.clock.now();
  const passes = (await factsOf(backend, clusters)).flatMap((facts) => facts.passes);
  return passes.every(({ record, current }) => record === undefined || (current && !isBusy(record, now)));
}

function isBusy(record: Schedule | undefined, now: number): boolean {
  if (record === undefined) return false;
  const goesOn = record.state === 'throttled' || (record.state === 'waiting' && (record.dueAt ?? 0) <= now);
  return record.request !== undefined || isLeased(record, now) || goesOn;
}

async function isKeycloakSynced(backend: Backend, stale: Document, since: number): Promise<boolean> {
  const { stores, clock } = backend.runtime;
  // The record before the documents: once it says that a run is over, they show what the run did.
  if (isBusy(await readSchedule(stores.state, KEYCLOAK_PASS, ownKey(stale)), clock.now())) return false;
  const keycloak = await stores.services.read(stale.partitionKey, stale.id);
  if (keycloak && verdictOf(keycloak)?.reason === AUDITING) return false;
  const { partition, where } = entriesOfKeycloak(stale);
  const changed = await findAll(stores.services, {
    partition,
    where: [...where, ['_ts', '>', Math.floor(since / 1000) - 1]],
  });
  return every(changed, (entry) => ownerHasSeen(backend, entry));
}

async function isEntrySynced(backend: Backend, stale: Document): Promise<boolean> {
  const { stores, clock } = backend.runtime;
  const record = await readSchedule(stores.state, KEYCLOAK_PASS, ownKey(stale));
  if (isBusy(record, clock.now())) return false;
  const entry = await stores.services.read(stale.partitionKey, stale.id);
  if (entry === undefined) return true;
  const isSeen =
    record === undefined ? verdictOf(entry)?.reason !== QUEUED : record.seen[entry.id] === entry._etag;
  return isSeen && ownerHasSeen(backend, entry);
}

async function isActionSynced(backend: Backend, action: Document): Promise<boolean> {
  const { stores, clock } = backend.runtime;
  if (isBusy(await readSchedule(stores.state, ACTION_PASS, ownKey(action)), clock.now())) return false;
  return every(await entriesOfAction(stores, action), (entry) => isEntrySynced(backend, entry));
}

/** Whether an entry's action knows of it as it is now. One whose last run did not read it has nothing to learn. */
async function ownerHasSeen({ runtime }: Backend, entry: Document): Promise<boolean> {
  const key = ownerKey(entry);
  const seen = key && (await readSchedule(runtime.stores.state, ACTION_PASS, key))?.seen[entry.id];
  return seen === undefined || seen === entry._etag;
}

/** Asks no more once one has said no. */
async function every<T>(items: readonly T[], test: (item: T) => Promise<boolean>): Promise<boolean> {
  let all = true;
  async function ask(item: T): Promise<void> {
    if (all && !(await test(item))) all = false;
  }
  await pMap(items, ask, AT_ONCE);
  return all;
}

import pMap from 'p-map';
import { idsOf, isTombstone, keyOf } from '../identity/documents.ts';
import { IDENTITY_PASSES } from '../identity/passes.ts';
import { findRecords } from '../keycloak/user/record.ts';
import { textAt } from '../reconcile/json.ts';
import { FINALIZER, finalizersOf } from '../reconcile/resource.ts';
import { counted, quote } from '../reconcile/text.ts';
import { timestamp } from '../reconcile/time.ts';
import type { Runtime } from '../runtime/pass.ts';
import { requestRun } from '../runtime/records.ts';
import { requestDeletion } from '../runtime/scoped-client.ts';
import type { Document, Stores } from '../runtime/store.ts';
import type { Address } from './address.ts';
import type { Backend } from './backend.ts';
import { isIgnored } from './declare-resource.ts';
import { find } from './find.ts';
import { ACTIONS, CLUSTERS, KEYCLOAKS, SLICES, USERS, type ApiKind } from './kinds.ts';
import { checkPreconditions, untilWritten, type Preconditions } from './preconditions.ts';
import { checkWritable } from './put.ts';
import {
  ACTION_PASS,
  actionsOfSlice,
  entriesOfAction,
  entriesOfKeycloak,
  KEYCLOAK_PASS,
  ownerKey,
  ownKey,
  serverKey,
} from './related.ts';
import type { Deletion } from './replies.ts';

export async function remove(
  backend: Backend,
  address: Address,
  options: Preconditions & { readonly force: boolean },
): Promise<Deletion> {
  const { runtime } = backend;
  const { stores, clock } = runtime;
  const { kind } = address;
  checkWritable(backend, address);

  const { document, ...deletion } = await untilWritten(async () => {
    const stored = await find(stores, address);
    checkPreconditions(options, stored);
    if (kind.container === 'services' && !options.force) {
      const kept = await requestDeletion(stores.services, stored, clock.now());
      return { document: stored, gone: kept === undefined, leftBehind: [] };
    }
    const leftBehind = await leftBehindBy(stores, kind, stored);
    await stores[kind.container].remove(stored);
    return { document: stored, gone: true, leftBehind };
  });
  if (deletion.gone)
    await (kind.container === 'clusters' ? afterCluster : afterResource)(runtime, kind, document);
  return deletion;
}

// The change feed shows no deletes, so the passes that must hear of one are told here.

async function afterCluster(runtime: Runtime, kind: ApiKind, removed: Document): Promise<void> {
  const { clusters } = runtime.stores;
  const key = keyOf(removed);
  if (key === undefined) return;
  if (kind === CLUSTERS) {
    await untilWritten(async () => {
      const spc = await clusters.read(key.partition, idsOf(key).spc);
      if (spc && !isTombstone(spc)) await clusters.remove(spc);
    });
  }
  await Promise.all(IDENTITY_PASSES.map((pass) => requestRun(runtime, pass, key, { force: false })));
}

async function afterResource(runtime: Runtime, kind: ApiKind, removed: Document): Promise<void> {
  if (isIgnored(kind, removed)) return;
  // Only an audit prunes the user of an entry or an action that is gone.
  const entries =
    kind === ACTIONS ? await entriesOfAction(runtime.stores, removed) : kind === USERS ? [removed] : [];
  for (const server of kind === KEYCLOAKS
    ? [ownKey(removed)]
    : entries.flatMap((entry) => serverKey(entry) ?? []))
    await requestRun(runtime, KEYCLOAK_PASS, server, { force: true });

  const actions =
    kind === SLICES
      ? (await actionsOfSlice(runtime.stores, removed)).map(ownKey)
      : [kind === ACTIONS ? ownKey(removed) : ownerKey(removed)].filter((key) => key !== undefined);
  await pMap(actions, (key) => requestRun(runtime, ACTION_PASS, key, { force: false }), { concurrency: 10 });
}

async function leftBehindBy(stores: Stores, kind: ApiKind, document: Document): Promise<string[]> {
  const finalizers = kind.container === 'services' ? finalizersOf(document) : [];
  const others = finalizers
    .filter((each) => each !== FINALIZER)
    .map((each) => `whatever the finalizer ${quote(String(each))} guarded`);
  if (!finalizers.includes(FINALIZER)) return others;
  if (kind === KEYCLOAKS) {
    const entries = await stores.services.count(entriesOfKeycloak(document));
    const users = `${counted(entries, 'KeycloakUser')}, with their users on the server and their secrets`;
    return entries > 0 ? [users, ...others] : others;
  }
  const entries = kind === ACTIONS ? await entriesOfAction(stores, document) : [document];
  return [...(await pMap(entries, (entry) => accountsOf(stores, entry))).flat(), ...others];
}

async function accountsOf({ state }: Stores, entry: Document): Promise<string[]> {
  const records = await findRecords(state, entry.partitionKey, ['entry', '=', entry.id]);
  const user = (of: unknown): string =>
    `user ${quote(textAt(of, 'username') ?? '')} in realm ${quote(textAt(of, 'realm') ?? '')}`;
  const secret = textAt(entry, 'status', 'secretName');
  const inUse = records.find(({ retiredAt }) => retiredAt === undefined);
  return [
    inUse?.adopted || inUse?.retain
      ? `${user(inUse)}, who stays there and can still sign in if enabled`
      : `${user(inUse ?? entry.spec)}${secret ? ` and secret ${secret}` : ''}, until an audit prunes them`,
    ...records.flatMap(({ keptUntil, ...record }) =>
      keptUntil === undefined ? [] : `retired ${user(record)}, until ${timestamp(keptUntil)}`,
    ),
  ];
}

// The accounts and the clients that are kept, disabled, as `idsync get retired` shows them and `idsync purge` ends them.
import type { Origin } from '../../contract/history.ts';
import type { Retired } from '../../contract/replies.ts';
import { isStorable } from '../../kind/find.ts';
import { nameInId } from '../../reconcile/names.ts';
import { timestamp } from '../../reconcile/time.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { save, type Clause, type Document, type Stores } from '../../runtime/store.ts';
import { retirementOf } from '../account/plan/patch.ts';
import { mark, parseRecords, recordId, RETIRED, type StoredRecord } from '../account/records.ts';
import { subjectOf } from '../account/wording.ts';
import { CLIENT, parseClient, type StoredClient } from '../client/record.ts';
import { wakeEntry } from '../engine/wake.ts';
import { WORKLOAD } from '../kinds.ts';

export interface Retiree {
  readonly shown: Retired;
  readonly subject: ReturnType<typeof subjectOf>;
  purge(this: void, by: Origin): Promise<unknown>;
}

/** No indexed field tells a retired client from one in use. */
export const RETIRED_OR_CLIENT: Clause<'state'> = [
  null,
  'anyOf',
  [[RETIRED, ['type', '=', 'user']], [['type', '=', CLIENT]]],
];

/** `id` ends a retiree's `path`. */
export async function readRetired({ state }: Stores, namespace: string, id: string): Promise<Document[]> {
  const ids = [recordId(id), `${CLIENT}:${id}`];
  return ids.every((each) => isStorable(each, namespace))
    ? (await state.readMany(namespace, ids)).filter((each) => !!each)
    : [];
}

export async function retiredAmong(runtime: Runtime, documents: readonly Document[]): Promise<Retiree[]> {
  const users = await parseRecords(
    runtime.stores,
    documents.filter(({ type }) => type !== CLIENT),
  );
  const clients = documents.filter(({ type }) => type === CLIENT).map(parseClient);
  return [
    ...users.flatMap((each) => ofUser(runtime, each)),
    ...clients.flatMap((each) => ofClient(runtime, each)),
  ];
}

type Place = Pick<Retired, 'environment' | 'keycloak' | 'realm'>;

function placeOf(
  { partitionKey: namespace, id }: Document,
  { environment, keycloak, realm }: Place,
): Place & Pick<Retired, 'namespace' | 'path'> {
  return {
    namespace,
    environment,
    keycloak,
    realm,
    path: `retired/${encodeURIComponent(namespace)}/${nameInId(id)}`,
  };
}

function ofUser(runtime: Runtime, record: StoredRecord): Retiree | [] {
  const retirement = retirementOf(record);
  if (retirement === undefined) return [];
  const { stored, life } = record;
  const { retiredAt, until, cause, email, isAbsent = false } = retirement;
  const subject = subjectOf(stored.partitionKey, record);
  return {
    subject,
    shown: {
      ...placeOf(stored, record),
      username: record.username,
      email,
      cause,
      entry: subject.entry && nameInId(subject.entry),
      action: subject.action,
      retiredAt: timestamp(retiredAt),
      keptUntil: until === undefined ? undefined : timestamp(until),
      deleting: life.stage === 'deleting',
      absent: isAbsent,
    },
    purge: (by) => mark(runtime, record, { life: { stage: 'deleting', retirement, by } }),
  };
}

function ofClient(runtime: Runtime, client: StoredClient): Retiree | [] {
  const { record, stored } = client;
  const {
    entry,
    environment,
    keycloak,
    realm,
    clientId: username,
    keptUntil,
    retiredAt = stored._ts * 1000,
  } = record;
  if (keptUntil === undefined) return [];
  const { partitionKey: namespace } = stored;
  const document = { kind: WORKLOAD.kind, name: nameInId(entry) };
  return {
    subject: { entry, environment, about: { namespace, document, account: { keycloak, realm, username } } },
    shown: {
      ...placeOf(stored, record),
      username,
      isClient: true,
      cause: 'deletion',
      absent: false,
      entry: document.name,
      retiredAt: timestamp(retiredAt),
      keptUntil: timestamp(keptUntil),
      deleting: record.purgedBy !== undefined,
    },
    async purge(purgedBy) {
      await save(runtime.stores.state, stored, { ...stored, keptUntil: runtime.clock.now(), purgedBy });
      await wakeEntry(runtime, namespace, entry);
    },
  };
}

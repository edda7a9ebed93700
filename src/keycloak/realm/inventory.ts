// idsync's own side of an audit: what the entries declare, and what the records say is ours. It writes nothing.
import { textAt } from '../../reconcile/json.ts';
import { documentId } from '../../reconcile/names.ts';
import { isReady } from '../../runtime/resources.ts';
import type { Scope } from '../../runtime/scoped-client.ts';
import { scan, type Document, type Filter, type Stores } from '../../runtime/store.ts';
import { entryOf, type Entry } from '../account/entry.ts';
import { isOwn } from '../account/plan/ownership.ts';
import { isInUse } from '../account/plan/patch.ts';
import type { UserRecord } from '../account/record.ts';
import { keyOf, recordId } from '../account/records.ts';
import { upgraded } from '../account/upgrade.ts';
import { CLIENT, parseClient, type StoredClient } from '../client/record.ts';
import { ACTION, SLICE, USER, WORKLOAD } from '../kinds.ts';
import { sameUser } from '../names.ts';
import { PROFILE } from '../profile/spec.ts';
import { isFor } from '../reasons.ts';

type Subject = Scope & { readonly name: string };

export interface Inventory {
  /** Every entry that names this Keycloak, by id. */
  readonly entries: ReadonlyMap<string, Entry>;
  /** By the id of the record. */
  readonly records: ReadonlyMap<string, UserRecord>;
  /** The ids of the entries whose action is missing. */
  readonly abandoned: ReadonlySet<string>;
  /** The records of accounts in use whose document, the action or else the entry, is missing. */
  readonly orphans: readonly UserRecord[];
  /** The actions that have a record, and have lost its entry. */
  readonly actionsWithoutEntry: ReadonlySet<string>;
  /** The realm of every workload that names this Keycloak, by id. */
  readonly workloads: ReadonlyMap<string, string>;
  /** The slices and the profiles that name it. */
  readonly definitions: readonly Document[];
  /** The records of clients whose workload is missing. */
  readonly strays: readonly StoredClient[];
  /** The ids of the entries and workloads that the documents alone show to have work left. */
  readonly unsettled: ReadonlySet<string>;
}

export function recordsOf(
  { namespace, name }: Omit<Subject, 'environment'>,
  types = ['user'],
): Filter<'state'> {
  return {
    partition: namespace,
    where: [
      ['keycloak', '=', name],
      ['type', 'in', types],
    ],
  };
}

export function entriesOf(
  { namespace, name }: Omit<Subject, 'environment'>,
  kinds: string[] = [USER.kind],
): Filter<'services'> {
  return {
    partition: namespace,
    where: [
      ['spec.keycloak', '=', name],
      ['kind', 'in', kinds],
    ],
  };
}

/** The id and the realm of each entry and workload. */
export function declaredIn({ entries, workloads }: Inventory): (readonly [id: string, realm: string])[] {
  return [
    ...[...entries.values()].map(({ id, ceiling }) => [id, ceiling.realm ?? ''] as const),
    ...workloads,
  ];
}

/** The usernames in a realm that an entry may mean, or that are on record. */
export function namesTaken(
  { entries, records }: Pick<Inventory, 'entries' | 'records'>,
  realm: string,
): Set<string | undefined> {
  return new Set([
    ...[...records.values()].flatMap((record) => (record.realm === realm ? record.username : [])),
    ...[...entries.values()].flatMap(({ ceiling, refusal, account }) => [
      !refusal && (ceiling.realm ?? realm) === realm ? ceiling.username : undefined,
      account?.realm === realm ? account.username : undefined,
    ]),
  ]);
}

/** `holdLease` is called all along, since a large one can take longer than a lease lasts. */
export async function takeInventory(
  stores: Stores,
  subject: Subject,
  holdLease?: () => Promise<void>,
): Promise<Inventory> {
  const { services, state } = stores;
  const { namespace, environment } = subject;
  // In the reverse of the order in which they are made, so that a new one never looks orphaned.
  const records = new Map<string, UserRecord>();
  const clients: StoredClient[] = [];
  const batch: Document[] = [];
  async function parseBatch(): Promise<void> {
    for (const record of await upgraded(stores, batch.splice(0))) records.set(recordId(record), record);
  }
  for await (const document of scan(state, recordsOf(subject, ['user', CLIENT]))) {
    await holdLease?.();
    if (document.type === CLIENT) clients.push(parseClient(document));
    else if (batch.push(document) === 500) await parseBatch();
  }
  await parseBatch();
  const definitions: Document[] = [];
  const entries = new Map<string, Entry>();
  const workloads = new Map<string, string>();
  const unsettled = new Set<string>();
  for await (const document of scan(
    services,
    entriesOf(subject, [USER.kind, WORKLOAD.kind, SLICE.kind, PROFILE.kind]),
  )) {
    await holdLease?.();
    if (document.kind === USER.kind) entries.set(document.id, entryOf(document.id, document));
    else if (document.kind !== WORKLOAD.kind) definitions.push(document);
    else {
      workloads.set(document.id, textAt(document, 'spec', 'realm') ?? '');
      if (!isReady(document)) unsettled.add(document.id);
    }
  }
  const actions = new Set<string>();
  const owners = [...records.values()].map(({ owner }) => owner);
  if ([...owners, ...entries.values()].some((each) => each?.action !== undefined)) {
    for await (const { id } of scan(services, {
      partition: namespace,
      where: [['kind', '=', ACTION.kind]],
    })) {
      await holdLease?.();
      actions.add(id);
    }
  }
  const exists = (action: string): boolean => actions.has(documentId(ACTION.kind, action));

  const abandoned = new Set<string>();
  for (const entry of entries.values()) {
    const { id, type, action, verdict } = entry;
    // A deletion goes on without its action, unless it cannot end.
    const isLeaving = type === 'deleting' && !isFor(verdict, 'CannotLockOut');
    if (action !== undefined && !exists(action) && !isLeaving && entry.environment === environment)
      abandoned.add(id);
    if (type !== 'declared' || verdict?.phase !== 'complete') unsettled.add(id);
  }

  const orphans: UserRecord[] = [];
  const actionsWithoutEntry = new Set<string>();
  const renaming = new Set(
    [...records.values()].flatMap((record) => (record.underWay.renameTo ? keyOf(record) : [])),
  );
  for (const record of records.values()) {
    const { owner, life } = record;
    // The audit checks these against the realm.
    if (owner === undefined && life.stage !== 'deleting' && life.id !== undefined) continue;
    const key = keyOf(record);
    const entry = entries.get(key);
    const isCurrent = entry?.type === 'declared' && sameUser(record, entry.spec) && isOwn(entry, { record });
    if (owner === undefined || !isInUse(record) || renaming.has(key)) unsettled.add(key);
    else if (abandoned.has(key)) orphans.push(record);
    else if (isCurrent) continue;
    else if (entry || (await services.read(namespace, key))) unsettled.add(key);
    else if (owner.action !== undefined && exists(owner.action)) actionsWithoutEntry.add(owner.action);
    else orphans.push(record);
    await holdLease?.();
  }

  const strays: StoredClient[] = [];
  for (const client of clients.filter(({ record }) => !workloads.has(record.entry))) {
    const { entry, condemned, keptUntil } = client.record;
    const isMissing = !(await services.read(namespace, entry));
    if (isMissing && !condemned && keptUntil === undefined) strays.push(client);
    else if (isMissing || keptUntil === undefined) unsettled.add(entry);
    await holdLease?.();
  }
  return {
    entries,
    records,
    abandoned,
    orphans,
    actionsWithoutEntry,
    workloads,
    definitions,
    strays,
    unsettled,
  };
}

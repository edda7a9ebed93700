// Finds and stores the records of accounts, and says which key looks after each.
import { PROFILES } from '../../contract/kinds.ts';
import { ConflictError } from '../../reconcile/errors.ts';
import { union } from '../../reconcile/json.ts';
import { documentId } from '../../reconcile/names.ts';
import type { Runtime } from '../../runtime/pass.ts';
import {
  findAll,
  save,
  type Clause,
  type Document,
  type Draft,
  type Store,
  type Stores,
} from '../../runtime/store.ts';
import { wakeEntry } from '../engine/wake.ts';
import { ACTION, USER } from '../kinds.ts';
import { userDigest, type UserRef } from '../names.ts';
import { documentOf } from './plan/ownership.ts';
import { patched, retirementOf, type Patch } from './plan/patch.ts';
import { recordSchema, type UserRecord } from './record.ts';
import { OLDER_FIELDS, upgraded, wasOlderOf, withUnfiled } from './upgrade.ts';

export interface StoredRecord extends UserRecord {
  readonly stored: Document;
}

/** Selects the records of retired accounts, by a field that is indexed. */
export const RETIRED: Clause<'state'> = ['state', '=', 'retired'];

/** Takes the user, or their `userDigest`. */
export function recordId(user: UserRef | string): string {
  return `user:${typeof user === 'string' ? user : userDigest(user)}`;
}

/** No document can have such a name. */
const OWNERLESS = documentId(USER.kind, '~');

/** The key whose runs look after an account: its owner's entry, or else a key of its own. */
export function keyOf(record: UserRecord): string {
  return record.owner?.entry ?? OWNERLESS + userDigest(record);
}

/** For the key of an account that has no owner. */
export function recordIdOfKey(key: string): string | undefined {
  return key.startsWith(OWNERLESS) ? recordId(key.slice(OWNERLESS.length)) : undefined;
}

/** Selects the records that any of these documents owns, or was the last to own. They are given by their ids. */
export function ofDocuments(...ids: string[]): Clause<'state'> {
  const prefix = documentId(ACTION.kind, '');
  const each = ids.flatMap((id): Clause<'state'>[][] => [
    [id.startsWith(prefix) ? ['action', '=', id.slice(prefix.length)] : ['entry', '=', id]],
    [['holder', '=', id]],
  ]);
  return [null, 'anyOf', each];
}

/** Selects the records of the accounts that hold this profile, or that this assignment is bound to. */
export function holding(id: string): Clause<'state'> {
  return ['watches', 'has', id];
}

export async function parseRecords(stores: Stores, documents: readonly Document[]): Promise<StoredRecord[]> {
  const records = await upgraded(stores, documents);
  return documents.map((stored, index) => ({
    ...(records[index] as UserRecord),
    stored: withUnfiled(stored),
  }));
}

export async function readRecord(
  stores: Stores,
  namespace: string,
  user: UserRef | string,
): Promise<StoredRecord | undefined> {
  const stored = await stores.state.read(namespace, typeof user === 'string' ? user : recordId(user));
  return stored && (await parseRecords(stores, [stored]))[0];
}

/** With no namespace, it looks in all. */
export async function findRecords(
  stores: Stores,
  namespace: string | undefined,
  ...where: Clause<'state'>[]
): Promise<StoredRecord[]> {
  const filter = { partition: namespace, where: [...where, ['type', '=', 'user'] as const] };
  return parseRecords(stores, await findAll(stores.state, filter));
}

/** Fields that `next` lacks are removed, but for those that are no part of a record. */
export function draftOf(namespace: string, next: UserRecord, stored: Document | undefined): Draft {
  const record = recordSchema.parse(next);
  const { owner, formerOwner, life, holdings } = record;
  const unknown = Object.entries(stored ?? {}).filter(
    ([field]) => !(field in recordSchema.shape) && !OLDER_FIELDS.includes(field),
  );
  // Queries and grants go by paths that every release has indexed.
  const index = {
    entry: owner?.entry,
    action: owner?.action,
    slice: (owner ?? formerOwner)?.slice,
    holder: formerOwner && documentOf(formerOwner),
    userId: life.id,
    state: retirementOf(record) && 'retired',
    watches:
      holdings &&
      Object.entries(holdings).flatMap(([id, { held }]) =>
        held?.profile ? union([id, documentId(PROFILES.kind, held.profile)]) : id,
      ),
  };
  const address = { id: recordId(record), partitionKey: namespace, type: 'user' };
  return { ...Object.fromEntries(unknown), ...address, ...index, ...record };
}

export async function saveRecord(
  state: Store<'state'>,
  namespace: string,
  read: StoredRecord | undefined,
  next: UserRecord,
): Promise<StoredRecord> {
  return {
    ...recordSchema.parse(next),
    stored: await save(state, read?.stored, draftOf(namespace, next, read?.stored)),
  };
}

/**
 * What becomes of an older record can depend on the documents, so it is stored in the new form before they can change.
 * Throws `ConflictError` then, for the run to read again.
 */
export async function storeUpgrades(
  runtime: Runtime,
  entry: string,
  read: readonly StoredRecord[],
): Promise<void> {
  const older = read.filter(({ stored }) => wasOlderOf(stored, entry));
  if (older.length < 2 && older.every((record) => keyOf(record) === entry)) return;
  for (const record of older) await mark(runtime, record, {});
  throw new ConflictError('its records were upgraded');
}

/** How pruning and purging change an account's fate. Its key does the rest. */
export async function mark(runtime: Runtime, record: StoredRecord, patch: Patch): Promise<StoredRecord> {
  const namespace = record.stored.partitionKey;
  // A key whose document is missing ends with its next run.
  if (record.owner) await wakeEntry(runtime, namespace, record.owner.entry);
  const marked = await saveRecord(runtime.stores.state, namespace, record, patched(record, patch));
  await wakeEntry(runtime, namespace, keyOf(marked));
  return marked;
}

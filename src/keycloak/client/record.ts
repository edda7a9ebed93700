// What idsync knows of a workload's client in one realm. It is stored before the client is made, and removed after it.
import * as z from 'zod';
import { originSchema } from '../../contract/history.ts';
import { documentId } from '../../reconcile/names.ts';
import { digest } from '../../runtime/digest.ts';
import { findAll, type Document, type Draft, type Store } from '../../runtime/store.ts';
import { givenGrantSchema, type UserRecord } from '../account/record.ts';
import { WORKLOAD } from '../kinds.ts';

export const CLIENT = 'client';

const recordSchema = z.object({
  /** The id of the workload. */
  entry: z.string(),
  keycloak: z.string(),
  realm: z.string(),
  /** The id of the realm's claim, which is the same by whatever name it is reached. */
  realmKey: z.string(),
  environment: z.string(),
  connectionSecret: z.string(),
  url: z.string().optional(),
  clientId: z.string(),
  /** The roles that idsync gave it. */
  given: z.array(givenGrantSchema).optional(),
  /** The identity that the client may trust. It makes the record's id, so no two workloads of a realm have one. */
  resource: z.string().optional(),
  retiredAt: z.number().optional(),
  /** When it is deleted, since the workload is gone or has moved to another realm. */
  keptUntil: z.number().optional(),
  /** Who has asked for that to be now. */
  purgedBy: originSchema.optional(),
  realmMissingSince: z.number().optional(),
  /** An audit has found its document missing, within `maxPrune`. */
  condemned: z.literal(true).optional(),
});

export type ClientRecord = z.infer<typeof recordSchema>;

export interface StoredClient {
  readonly record: ClientRecord;
  readonly stored: Document;
}

export function isWorkloadId(id: string): boolean {
  return id.startsWith(documentId(WORKLOAD.kind, ''));
}

export function parseClient(stored: Document): StoredClient {
  return { record: recordSchema.parse(stored), stored };
}

/** How to reach the client. */
export function viaOf({
  environment,
  connectionSecret,
  url,
  realmKey,
}: ClientRecord): Pick<UserRecord, 'environment' | 'server'> {
  return { environment, server: { secret: connectionSecret, realmKey, ...(url && { url }) } };
}

export function clientRecordId({
  realmKey,
  resource,
  entry,
}: Pick<ClientRecord, 'realmKey' | 'resource' | 'entry'>): string {
  return `${CLIENT}:${digest(realmKey, resource ?? entry)}`;
}

export async function clientsOf(
  state: Store<'state'>,
  partition: string,
  entry: string,
): Promise<StoredClient[]> {
  const where = [['entry', '=', entry] as const, ['type', '=', CLIENT] as const];
  return (await findAll(state, { partition, where })).map(parseClient);
}

/** The id of the workload that has this identity in this realm. */
export async function holderOf(
  state: Store<'state'>,
  partition: string,
  realmKey: string,
  resource: string,
): Promise<string | undefined> {
  const stored = await state.read(partition, clientRecordId({ realmKey, resource, entry: '' }));
  return stored && parseClient(stored).record.entry;
}

export function draftOfClient(
  partitionKey: string,
  record: ClientRecord,
  stored: Document | undefined,
): Draft {
  const others = Object.entries(stored ?? {}).filter(([field]) => !(field in recordSchema.shape));
  return { ...Object.fromEntries(others), id: clientRecordId(record), partitionKey, type: CLIENT, ...record };
}

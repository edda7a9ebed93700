// A lock on a document: on a workload, whatever clients it has, or on a user who has no account yet. It is in `state`,
// where no edit of the document can undo it.
import * as z from 'zod';
import { originSchema } from '../../contract/history.ts';
import { ConflictError } from '../../reconcile/errors.ts';
import { digest } from '../../runtime/digest.ts';
import { save, type Clause, type Document, type Store } from '../../runtime/store.ts';
import type { Context } from '../server/context.ts';

export const LOCK = 'lock';

/** An unlock is kept until a run has carried it out, so that the history can say who asked. */
const lockSchema = z.object({ verb: z.enum(['lock', 'unlock']), by: originSchema, environment: z.string() });

export type DocumentLock = z.infer<typeof lockSchema> & { readonly stored: Document };

const idOf = (document: string): string => `${LOCK}:${digest(document)}`;

/** Selects it, so that a run finds it with the same query as its records. */
export const lockOn = (document: string): Clause<'state'> => ['holder', '=', document];

export function lockAmong(found: readonly Document[], document: string): DocumentLock | undefined {
  const stored = found.find(({ id }) => id === idOf(document));
  return stored && { ...lockSchema.parse(stored), stored };
}

export async function readLock(
  state: Store<'state'>,
  namespace: string,
  document: string,
): Promise<DocumentLock | undefined> {
  return lockAmong([(await state.read(namespace, idOf(document))) ?? []].flat(), document);
}

export async function saveLock(
  state: Store<'state'>,
  partitionKey: string,
  document: string,
  read: DocumentLock | undefined,
  lock: z.infer<typeof lockSchema>,
): Promise<void> {
  await save(state, read?.stored, {
    id: idOf(document),
    partitionKey,
    type: LOCK,
    holder: document,
    ...lock,
  });
}

/** Before a write that first lets somebody in. Throws `ConflictError` if the lock is not as the run read it. */
export async function confirmLock(
  { stores, namespace }: Context,
  document: string,
  read: DocumentLock | undefined,
): Promise<void> {
  const latest = await readLock(stores.state, namespace, document);
  if (latest?.stored._etag !== read?.stored._etag) throw new ConflictError('its lock changed');
}

// What an action writes besides its own status: its entry, and the mark on that entry's Keycloak.
import type { Origin } from '../../contract/history.ts';
import { PROFILES } from '../../contract/kinds.ts';
import { BlockedError, ConflictError, isConflict } from '../../reconcile/errors.ts';
import { at, objectAt, sameJson, textAt, withValue } from '../../reconcile/json.ts';
import { documentId, nameInId } from '../../reconcile/names.ts';
import {
  API_VERSION,
  environmentOf,
  isDeleting,
  markedDeleting,
  ownerOf,
  withFinalizer,
} from '../../reconcile/resource.ts';
import { timestamp } from '../../reconcile/time.ts';
import type { Remains, RunContext } from '../../runtime/handler.ts';
import { originOf, withOrigin } from '../../runtime/origin.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { verdictOf, withVerdict } from '../../runtime/resources.ts';
import { save, untilNoConflict, type Document, type Draft } from '../../runtime/store.ts';
import type { Ceiling } from '../access/ceiling.ts';
import type { Policy } from '../account/entry.ts';
import type { Owner, UserRecord } from '../account/record.ts';
import { findRecords } from '../account/records.ts';
import { ACTION, SLICE, USER, type UserSpec } from '../kinds.ts';
import { SLICE_LABEL } from '../names.ts';
import { WORKING } from '../realm/progress.ts';
import { isFor } from '../reasons.ts';
import { isAmong, keeping, queued, withinAnySlice, withPolicy } from './rules.ts';

type Owned = UserRecord & { readonly owner: Owner };
type Action = Omit<Remains, 'document'>;

/** With the finalizer, and a status that says it has yet to be looked at. */
function fresh<T extends Draft>(entry: T, now: number): T {
  return withVerdict(withFinalizer(entry), queued(textAt(entry, 'spec', 'keycloak') ?? ''), [], now);
}

/** Creates the entry or edits it. */
export async function declare(
  { clock }: Runtime,
  context: RunContext,
  name: string,
  spec: UserSpec,
  slice: string | undefined,
): Promise<Document> {
  const { client, run } = context;
  const before = (await client.children()).find(({ id }) => nameInId(id) === name);
  const origin = await originOfEdit(context, before, spec, slice);
  const labelled = <T extends Draft>(entry: T): T => withValue(entry, SLICE_LABEL, slice);
  const claim = await client.claim({ kind: USER.kind, name, spec }, (entry) =>
    withOrigin(fresh(labelled(entry), clock.now()), origin),
  );
  if (claim.type === 'taken')
    throw new BlockedError(`waiting for the name ${name}, which another KeycloakUser has`);
  if (claim.type === 'leaving') return claim.child;
  // After a move its status was written for another slice's brokers, so the action must not repeat it.
  const hasMoved = (textAt(claim.child, ...SLICE_LABEL) ?? slice) !== slice;
  const entry = labelled(claim.child);
  return save(run.store, claim.child, hasMoved ? fresh(entry, clock.now()) : entry);
}

/** The action's writer, unless the action is as it was and the slice has changed. */
async function originOfEdit(
  { client, document }: RunContext,
  entry: Document | undefined,
  spec: UserSpec,
  slice: string | undefined,
): Promise<Origin | undefined> {
  const isSeen = entry !== undefined && document !== undefined && verdictOf(document) !== undefined;
  if (!isSeen || slice === undefined || sameJson(entry.spec, spec)) return originOf(document);
  const stated = await client.get({ kind: SLICE.kind, name: slice });
  const before = USER.spec.safeParse(entry.spec).data;
  const isSlices =
    isFor(verdictOf(document), 'NotAllowed') ||
    ['keycloak', 'realm'].some((field) => at(entry.spec, field) !== at(spec, field)) ||
    (before !== undefined && !sameJson(withinAnySlice(before, stated?.spec), before));
  return originOf(isSlices ? stated : document);
}

/** Asks for the entry's deletion. The action's policy may be newer than the entry's, so it goes along. */
export async function discard(
  { clock }: Runtime,
  { run, document }: RunContext,
  entry: Draft,
  stored: Document | undefined,
  policy: Policy | undefined,
): Promise<Document> {
  if (stored && isDeleting(stored)) return stored;
  // A slow run may be looking at the entry of a newer action of the same name.
  await run.confirmInputs();
  const decided = { ...entry, spec: withPolicy(objectAt(entry, 'spec'), policy) };
  const marked = markedDeleting(fresh(decided, clock.now()), clock.now());
  return save(run.store, stored, withOrigin(marked, originOf(document)));
}

/**
 * The action's entries, and its records whose entry is gone. An entry that another writer has relabelled or
 * disowned is put right first. The records in `state` say which those are.
 */
export async function recover(
  runtime: Runtime,
  action: Action,
  { client, run }: RunContext,
): Promise<{ entries: Document[]; lost: Owned[]; account: Owned | undefined }> {
  const { namespace, name, environment } = action;
  const entries = await client.children();
  const lost: Owned[] = [];
  const records = await recordsOf(runtime, action);
  for (const record of records.filter(({ owner }) => !entries.some(({ id }) => id === owner.entry))) {
    const stored = await run.store.read(namespace, record.owner.entry);
    if (stored === undefined) lost.push(record);
    else if ((ownerOf(stored)?.name ?? name) === name) {
      const labels = { ...objectAt(stored, 'metadata', 'labels'), environment };
      const metadata = { ...objectAt(stored, 'metadata'), labels, owner: { kind: ACTION.kind, name } };
      if (ownerOf(stored) === undefined || environmentOf(stored) !== environment)
        await run.store.replace({ ...stored, metadata });
      throw new ConflictError("the action's entries changed");
    }
  }
  return { entries, lost, account: records.find(({ life, underWay }) => life.id && !underWay.renameTo) };
}

async function recordsOf({ stores }: Runtime, { namespace, name, environment }: Action): Promise<Owned[]> {
  const records: UserRecord[] = await findRecords(stores, namespace, ['action', '=', name]);
  return records.filter(
    (record): record is Owned => record.owner !== undefined && record.environment === environment,
  );
}

/** Stands in for a recorded account's entry. Of what `ceiling` lists, it declares what the account was given. */
export function entryFor(record: Owned, { namespace, name, environment }: Action, ceiling?: Ceiling): Draft {
  const { keycloak, realm, username, owner, credential, accepted, given, lockOut } = record;
  const { entry, slice } = owner;
  const { roles, clientRoles, groups } = ceiling ?? {};
  const password = credential.password === 'none' ? 'none' : undefined;
  const enabled = lockOut?.undo === 'whenDeclared' ? false : undefined;
  const [startsAt, expiresAt] = [accepted.startsAt, accepted.expiresAt].map((time) =>
    time === undefined ? undefined : timestamp(time),
  );
  const profiles = ceiling?.profiles?.filter(
    (profile) => record.holdings?.[documentId(PROFILES.kind, profile)]?.held,
  );
  const { deletionPolicy } = accepted;
  const vault = credential.secret?.vault;
  return {
    id: entry,
    partitionKey: namespace,
    apiVersion: API_VERSION,
    kind: USER.kind,
    metadata: {
      name: nameInId(entry),
      namespace,
      labels: { environment, slice },
      owner: { kind: ACTION.kind, name },
    },
    spec: keeping(
      {
        keycloak,
        realm,
        username,
        enabled,
        startsAt,
        expiresAt,
        profiles,
        password,
        deletionPolicy,
        vault,
        roles,
        clientRoles,
        groups,
      },
      (grant) => isAmong(given.grants, grant),
    ),
  };
}

/** The entry's own change wakes the Keycloak pass too, so losing this race loses nothing. */
export async function markModified({ stores: { services } }: Runtime, read: Document): Promise<void> {
  await untilNoConflict(async (attempt) => {
    const keycloak = attempt === 1 ? read : await services.read(read.partitionKey, read.id);
    if (keycloak?._rid !== read._rid || at(keycloak, 'status', 'phase') === 'modified') return;
    // One that is already waiting for entries will count this one when it next looks.
    if (verdictOf(keycloak)?.reason === WORKING) return;
    await services.replace(withValue(keycloak, ['status', 'phase'], 'modified'));
  }, 2).catch((error: unknown) => (isConflict(error) ? undefined : Promise.reject(error)));
}

// What is done when a run finds that it has written to Keycloak or Key Vault after it lost its lease.
import { union } from '../../reconcile/json.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { untilNoConflict } from '../../runtime/store.ts';
import { wakeEntry } from '../engine/wake.ts';
import { keptAt, placesOf } from './plan/credentials.ts';
import { DOUBT, patched } from './plan/patch.ts';
import type { Write } from './plan/steps.ts';
import type { UserRecord } from './record.ts';
import { keyOf, readRecord, saveRecord } from './records.ts';

/** Leaves the record in a state from which its key's next run undoes whatever the writes did. `ours` is as it was before them. */
export async function undoLate(
  runtime: Runtime,
  namespace: string,
  ours: UserRecord,
  writes: ReadonlySet<Write['type']>,
): Promise<void> {
  const { stores, clock } = runtime;
  const did = (...types: Write['type'][]): boolean => types.some((type) => writes.has(type));
  const creationAt = did('create') ? ours.underWay.creationAt : undefined;
  function merged(latest: UserRecord): UserRecord {
    const { credential, given, underWay, lockOut } = latest;
    const isOverwritten = did('storeSecret', 'deleteSecret') && credential.password === 'confirmed';
    const isPending = did('setPassword', 'removePassword', 'spoilPassword') && credential.password !== 'own';
    const secret = credential.secret ?? ours.credential.secret;
    return patched(latest, {
      lockOut:
        did('disable') && (lockOut?.undo ?? 'never') === 'never'
          ? ours.lockOut && { ...ours.lockOut, progress: 'begun' }
          : lockOut,
      credential: {
        password: isPending ? 'pending' : isOverwritten ? 'overwritten' : credential.password,
        ...(did('storeSecret') && secret && keptAt(credential, secret, ...placesOf(ours.credential))),
      },
      given: {
        grants: union(given.grants, ours.given.grants),
        attributes: union(given.attributes, ours.given.attributes),
        links: union(given.links, ours.given.links),
      },
      underWay: {
        creationAt: underWay.creationAt ?? creationAt,
        doubtUntil: clock.now() + DOUBT,
        lateWrites: (underWay.lateWrites ?? 0) + 1,
      },
    });
  }
  const saved = await untilNoConflict(async () => {
    const latest = await readRecord(stores, namespace, ours);
    if (latest === undefined && !did('create', 'storeSecret')) return undefined;
    // With its record gone, what was made late is deleted again.
    const { owner: _, ...rest } = patched(ours, { underWay: { creationAt, renameTo: undefined } });
    const next = latest ? merged(latest) : { ...rest, life: { stage: 'deleting' as const } };
    return saveRecord(stores.state, namespace, latest, next);
  });
  if (saved) await wakeEntry(runtime, namespace, keyOf(saved));
}

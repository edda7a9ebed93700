import { isConflict } from '../../reconcile/errors.ts';
import { union } from '../../reconcile/json.ts';
import { file } from '../../runtime/history.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { untilNoConflict } from '../../runtime/store.ts';
import type { UserRef } from '../names.ts';
import type { Read } from './documents.ts';
import { Journal } from './journal.ts';
import { keptAt, placesOf } from './plan/credentials.ts';
import type { OnRecord } from './plan/ownership.ts';
import { DOUBT, patched, type Patch } from './plan/patch.ts';
import type { Write } from './plan/steps.ts';
import type { UserRecord } from './record.ts';
import { keyOf, readRecord, recordId, saveRecord, wakeEntry, type StoredRecord } from './records.ts';

type Line = Omit<OnRecord, 'record'> & {
  record: UserRecord;
  stored?: StoredRecord;
  isDirty?: boolean;
  /** The stored record warns that writes are under way. */
  isOpen?: boolean;
  /** The outside writes that no write of the record has followed yet, and the record before the first. */
  exposed?: { readonly record: UserRecord; readonly writes: Set<Write['type']> };
};

/**
 * One run's records. Neither Keycloak nor Key Vault can refuse a write from a run that has lost its lease, but
 * Cosmos can. So the record is written before a run's outside writes, to warn whoever comes next, and after
 * them, which is how a run finds out that it came too late.
 */
export class Ledger {
  readonly #runtime: Runtime;
  readonly #namespace: string;
  readonly #holdLease: () => Promise<void>;
  readonly #entry: string;
  readonly #lines = new Map<string, Line>();
  readonly #journals = new Map<string, Journal>();

  constructor(
    runtime: Runtime,
    namespace: string,
    holdLease: () => Promise<void>,
    { entry, records, stored }: Read,
  ) {
    this.#runtime = runtime;
    this.#namespace = namespace;
    this.#holdLease = holdLease;
    this.#entry = entry.id;
    for (const each of records) {
      const id = recordId(each.record);
      this.#lines.set(id, { ...each, stored: stored.find((record) => record.stored.id === id) });
    }
  }

  get records(): OnRecord[] {
    return [...this.#lines.values()].map(({ stored: _, isDirty, isOpen, exposed, ...known }) => known);
  }

  find(user: UserRef): UserRecord | undefined {
    return this.#lines.get(recordId(user))?.record;
  }

  journalOf(user: UserRef): Journal {
    const id = recordId(user);
    const journal =
      this.#journals.get(id) ??
      new Journal(this.#runtime, this.#namespace, this.#lines.get(id)?.stored?.stored);
    this.#journals.set(id, journal);
    return journal;
  }

  /** In memory, until the next `store`. */
  put(record: UserRecord): void {
    const id = recordId(record);
    this.#lines.set(id, Object.assign(this.#lines.get(id) ?? {}, { record, isDirty: true }));
  }

  note(user: UserRef, patch: Patch): void {
    this.put(patched(this.#line(user).record, patch));
  }

  async store(user: UserRef, { open = false } = {}): Promise<void> {
    const line = this.#line(user);
    const keys = [line.stored && keyOf(line.stored), keyOf(line.record)];
    await this.#holdLease();
    const isOpen = open || line.isOpen;
    const underWay = isOpen ? { doubtUntil: this.#runtime.clock.now() + DOUBT } : {};
    const untold = this.journalOf(user).pending(line.record);
    line.stored = await saveRecord(
      this.#runtime.stores.state,
      this.#namespace,
      line.stored,
      patched(line.record, { underWay }),
      { untold: untold.length > 0 ? untold : undefined },
    );
    Object.assign(line, { isOpen, isDirty: false, exposed: undefined });
    // The account has changed hands.
    for (const key of keys[0] === keys[1] ? [] : keys)
      if (key && key !== this.#entry) await wakeEntry(this.#runtime, this.#namespace, key);
  }

  /** Call before each outside write. `intends` stores what has been noted even if the record is open already. */
  async beforeWrite(user: UserRef, write: Write, intends: boolean): Promise<void> {
    const line = this.#line(user);
    if (intends || !line.isOpen) await this.store(user, { open: true });
    await this.#holdLease();
    (line.exposed ??= { record: line.record, writes: new Set() }).writes.add(write.type);
  }

  /** The write was sent and not answered, so it may yet land. */
  doubt(user: UserRef): void {
    this.note(user, { underWay: { doubtUntil: this.#runtime.clock.now() + DOUBT } });
  }

  async drop(user: UserRef): Promise<void> {
    const line = this.#line(user);
    // Removing what is already gone succeeds, so only a replace can show that another run has been here.
    if (line.exposed) await this.store(user, { open: true });
    await this.#tell(line.record, { all: true });
    await this.#holdLease();
    if (line.stored) await this.#runtime.stores.state.remove(line.stored.stored);
    this.#lines.delete(recordId(user));
  }

  /** Runs the work, and stores all that it has noted. */
  async keep<T>(work: () => Promise<T>): Promise<T> {
    try {
      const result = await work();
      for (const journal of this.#journals.values()) journal.forgetPlans();
      for (const line of this.#lines.values()) {
        // Another entry's run may be in the middle of what its record has yet to tell.
        const isOurs = keyOf(line.record) === this.#entry || line.isDirty || line.isOpen;
        if (isOurs) await this.#tell(line.record, { all: false });
        if (line.isDirty || line.isOpen || (isOurs && line.stored?.stored.untold))
          await this.store(Object.assign(line, { isOpen: false }).record);
      }
      return result;
    } catch (error) {
      const isLate = isConflict(error) || (await this.#holdLease().then(() => false, isConflict));
      for (const { exposed } of isLate ? this.#lines.values() : [])
        if (exposed) await this.#reportLate(exposed);
      throw error;
    }
  }

  async #tell(record: UserRecord, options: { all: boolean }): Promise<void> {
    for (const each of this.journalOf(record).take(record, options))
      await file(this.#runtime.stores.state, this.#namespace, each);
  }

  /** Leaves the record in a state from which its entry's next run undoes whatever the late writes did. */
  async #reportLate({ record: ours, writes }: NonNullable<Line['exposed']>): Promise<void> {
    const { stores, clock } = this.#runtime;
    const did = (...types: Write['type'][]): boolean => types.some((type) => writes.has(type));
    const creationAt = did('create') ? ours.underWay.creationAt : undefined;
    function merged(latest: UserRecord): UserRecord {
      const { credential, given, underWay, lockOut } = latest;
      const isOverwritten = did('storeSecret', 'deleteSecret') && credential.password === 'confirmed';
      const isPending =
        did('setPassword', 'removePassword', 'spoilPassword') && credential.password !== 'own';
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
      const latest = await readRecord(stores, this.#namespace, ours);
      if (latest === undefined && !did('create', 'storeSecret')) return undefined;
      // With its record gone, what was made late is deleted again.
      const { owner: _, ...rest } = patched(ours, { underWay: { creationAt, renameTo: undefined } });
      const next = latest ? merged(latest) : { ...rest, life: { stage: 'deleting' as const } };
      return saveRecord(stores.state, this.#namespace, latest, next);
    });
    if (saved) await wakeEntry(this.#runtime, this.#namespace, keyOf(saved));
  }

  #line(user: UserRef): Line {
    const line = this.#lines.get(recordId(user));
    if (line === undefined) throw new Error('the user has no record yet');
    return line;
  }
}

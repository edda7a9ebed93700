import { isConflict } from '../../reconcile/errors.ts';
import type { Key } from '../../reconcile/wakes.ts';
import { file } from '../../runtime/history.ts';
import type { Runtime } from '../../runtime/pass.ts';
import { save, type Document } from '../../runtime/store.ts';
import { Journal } from './history.ts';
import type { Documents, Model, Reconciler, Records, Wording } from './reconciler.ts';
import { wakeEntry } from './wake.ts';

interface Line<M extends Model> {
  record: M['record'];
  stored?: Document;
  /** The key that the stored record names. */
  storedKey?: string;
  isDirty?: boolean;
  /** The stored record warns that writes are under way. */
  isOpen?: boolean;
  /** The outside writes that no write of the record has followed yet, and the record before the first. */
  exposed?: { readonly record: M['record']; readonly writes: Set<M['write']['type']> };
}

/**
 * One run's records. Neither Keycloak nor Key Vault can refuse a write from a run that has lost its lease, but
 * Cosmos can. So the record is written before a run's outside writes, to warn whoever comes next, and after
 * them, which is how a run finds out that it came too late.
 */
export class Ledger<M extends Model> {
  readonly #records: Records<M>;
  readonly #wording: Wording<M>;
  readonly #runtime: Runtime;
  readonly #key: Key;
  readonly #holdLease: () => Promise<void>;
  readonly #lines = new Map<string, Line<M>>();
  readonly #journals = new Map<string, Journal>();

  constructor(
    { records, wording }: Reconciler<M>,
    runtime: Runtime,
    key: Key,
    holdLease: () => Promise<void>,
    read: Documents<M['record']>['records'],
  ) {
    this.#records = records;
    this.#wording = wording;
    this.#runtime = runtime;
    this.#key = key;
    this.#holdLease = holdLease;
    for (const each of read)
      this.#lines.set(records.idOf(each.record), {
        ...each,
        storedKey: each.stored && records.keyOf(each.record),
      });
  }

  get records(): Documents<M['record']>['records'] {
    return [...this.#lines.values()].map(({ storedKey: _, isDirty, isOpen, exposed, ...read }) => read);
  }

  find(subject: M['record']): M['record'] | undefined {
    return this.#lines.get(this.#records.idOf(subject))?.record;
  }

  journalOf(subject: M['record']): Journal {
    const id = this.#records.idOf(subject);
    const journal =
      this.#journals.get(id) ?? new Journal(this.#runtime, id, this.#lines.get(id)?.stored?.unfiled);
    this.#journals.set(id, journal);
    return journal;
  }

  /** In memory, until the next `store`. */
  put(record: M['record']): void {
    const id = this.#records.idOf(record);
    this.#lines.set(id, Object.assign(this.#lines.get(id) ?? {}, { record, isDirty: true }));
  }

  note(subject: M['record'], patch: M['patch']): void {
    this.put(this.#records.patched(this.#line(subject).record, patch));
  }

  async store(subject: M['record'], { open = false } = {}): Promise<void> {
    const { partition, name } = this.#key;
    const line = this.#line(subject);
    const keys = [line.storedKey, this.#records.keyOf(line.record)];
    await this.#holdLease();
    const isOpen = open || line.isOpen;
    const draft = this.#records.draftOf(
      partition,
      isOpen ? this.#inDoubt(line.record) : line.record,
      line.stored,
    );
    const unfiled = this.journalOf(subject).pending(this.#wording.subjectOf(partition, line.record));
    const stored = await save(this.#runtime.stores.state, line.stored, {
      ...draft,
      unfiled: unfiled.length > 0 ? unfiled : undefined,
    });
    Object.assign(line, { stored, storedKey: keys[1], isOpen, isDirty: false, exposed: undefined });
    // It has changed hands.
    for (const key of keys[0] === keys[1] ? [] : keys)
      if (key && key !== name) await wakeEntry(this.#runtime, partition, key);
  }

  /** Call before each outside write. `intends` stores what has been noted even if the record is open already. */
  async beforeWrite(subject: M['record'], write: M['write'], intends: boolean): Promise<M['record']> {
    const line = this.#line(subject);
    if (intends || !line.isOpen) await this.store(subject, { open: true });
    await this.#holdLease();
    (line.exposed ??= { record: line.record, writes: new Set() }).writes.add(write.type);
    return line.record;
  }

  /** The write was sent and not answered, so it may yet land. */
  doubt(subject: M['record']): void {
    this.put(this.#inDoubt(this.#line(subject).record));
  }

  async drop(subject: M['record']): Promise<void> {
    const line = this.#line(subject);
    // Removing what is already gone succeeds, so only a replace can show that another run has been here.
    if (line.exposed) await this.store(subject, { open: true });
    await this.#file(line.record, { all: true });
    await this.#holdLease();
    if (line.stored) await this.#runtime.stores.state.remove(line.stored);
    this.#lines.delete(this.#records.idOf(subject));
  }

  /** Runs the work, and stores all that it has noted. */
  async keep<T>(work: () => Promise<T>): Promise<T> {
    try {
      const result = await work();
      for (const journal of this.#journals.values()) journal.forgetPlans();
      for (const line of this.#lines.values()) {
        // Another key's run may be in the middle of what its record has yet to file.
        const isOurs = this.#records.keyOf(line.record) === this.#key.name || line.isDirty || line.isOpen;
        if (isOurs) await this.#file(line.record, { all: false });
        if (line.isDirty || line.isOpen || (isOurs && line.stored?.unfiled))
          await this.store(Object.assign(line, { isOpen: false }).record);
      }
      return result;
    } catch (error) {
      const isLate = isConflict(error) || (await this.#holdLease().then(() => false, isConflict));
      for (const { exposed } of isLate ? this.#lines.values() : [])
        if (exposed)
          await this.#records.undoLate?.(this.#runtime, this.#key.partition, exposed.record, exposed.writes);
      throw error;
    }
  }

  async #file(record: M['record'], options: { all: boolean }): Promise<void> {
    const { partition } = this.#key;
    for (const each of this.journalOf(record).take(this.#wording.subjectOf(partition, record), options))
      await file(this.#runtime.stores.state, partition, each);
  }

  #inDoubt(record: M['record']): M['record'] {
    const patch = this.#records.inDoubt?.(this.#runtime.clock.now());
    return patch ? this.#records.patched(record, patch) : record;
  }

  #line(subject: M['record']): Line<M> {
    const line = this.#lines.get(this.#records.idOf(subject));
    if (line === undefined) throw new Error('a step is about something that has no record yet');
    return line;
  }
}

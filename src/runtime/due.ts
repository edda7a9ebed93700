// The half of a tick that runs the keys whose time has come.
import { keyText } from '../reconcile/wakes.ts';
import type { Pass, Runtime } from './pass.ts';
import { keyOfRecord, scheduleOf } from './records.ts';
import type { Document } from './store.ts';
import type { Worker } from './worker.ts';

interface DuePage {
  readonly documents: readonly Document[];
  /** When the query began. */
  readonly at: number;
}

export interface DueKeys {
  /** The records that are due or nearly so, oldest first. The watermark is stored as always due, to come along. */
  read(): Promise<DuePage>;
  /** Runs the keys of `first`, and of further pages, until none is due or the deadline has passed. */
  run(first: DuePage, deadline: number): Promise<void>;
}

const PAGE = 100;
/** A tick stays for throttled keys that are due this soon, or the allowed rate would go unused until the next. */
const LOOK_AHEAD = 5000;
/** How often it looks for them. It does not wait for the keys under way, whose calls would run out first. */
const GLANCE = 1000;

export function dueKeys(
  { clock, stores }: Runtime,
  { name: pass, hasLanes }: Pick<Pass, 'name' | 'hasLanes'>,
  worker: Worker,
): DueKeys {
  async function read(): Promise<DuePage> {
    const at = clock.now();
    const { documents } = await stores.state.query({
      where: [
        ['pass', '=', pass],
        ['visitAt', '<=', at + LOOK_AHEAD],
      ],
      orderBy: 'visitAt',
      limit: PAGE,
    });
    return { documents, at };
  }

  async function run(first: DuePage, deadline: number): Promise<void> {
    const started = new Set<string>();
    const batches: Promise<boolean>[] = [];
    const errors: unknown[] = [];

    /** Whether another page is worth reading afterwards. */
    async function runBatch(records: readonly Document[], page: DuePage): Promise<boolean> {
      const due = records.filter(
        (record) => scheduleOf(record).visitAt <= clock.now() && !started.has(editionOf(record)),
      );
      for (const record of due) started.add(editionOf(record));
      const tasks = due.map((record) => ({
        key: keyOfRecord(record),
        wakes: [],
        glimpse: { document: record, at: page.at },
      }));
      const after = [...(await worker.runAll(tasks, deadline)).records.values()];
      return (
        (page.documents.length === PAGE && due.length > 0) ||
        after.some(({ state, visitAt }) => state === 'throttled' || visitAt <= clock.now())
      );
    }

    function fail(error: unknown): boolean {
      errors.push(error);
      return false;
    }

    try {
      for (let page = first; clock.now() < deadline && errors.length === 0; page = await read()) {
        const records = page.documents.filter((document) => document.type === 'schedule');
        batches.push(runBatch(records, page).catch(fail));
        if (records.some((record) => scheduleOf(record).state === 'throttled')) await clock.sleep(GLANCE);
        else {
          // With lanes, a key that hangs must not keep those that fall due meanwhile from starting.
          const ended = await Promise.race([
            Promise.all(batches),
            ...(hasLanes ? [clock.sleep(GLANCE)] : []),
          ]);
          if (ended) batches.length = 0;
          if (ended && !ended.includes(true)) break;
        }
      }
    } finally {
      await Promise.all(batches);
    }
    if (errors.length > 0) throw errors[0];
  }

  return { read, run };
}

function editionOf(record: Document): string {
  return `${keyText(keyOfRecord(record))} ${record._etag}`;
}

import { randomUUID } from 'node:crypto';
import type { Table } from '../journal.ts';
import { valueAt, type Path } from './sql.ts';

export type Document = { id: string; _etag?: string } & Record<string, unknown>;

/** One version of a document. */
export interface Row {
  partition: string;
  /** The sequence number of its first version. */
  created: number;
  /** Microseconds since the epoch, so that it never goes back over a restart and gives `_ts`. */
  lsn: number;
  document: Document;
}

export interface Container {
  rows: ReadonlyMap<string, Row>;
  get(partition: string, id: string): Row | undefined;
  put(partition: string, document: Document): Row;
  remove(row: Row): void;
  /** The current versions written after `lsn`, oldest first, and at most how many there are. */
  changedSince(lsn: number): { size: number } & Iterable<Row>;
  latestLsn(): number;
  /** The rows with this value at this path or in a list there, whatever its case. The first call for a path indexes it. */
  lookUp(path: Path, value: unknown): ReadonlySet<Row>;
  /** Likewise for each number up to this one. */
  upTo(path: Path, most: number): ReadonlySet<Row>[];
}

interface Index {
  path: Path;
  buckets: Map<unknown, Set<Row>>;
}

export function openContainer(table: Table<Row>): Container {
  const keyOf = (partition: string, id: string): string => `${partition}/${id}`;
  const indexes = new Map<string, Index>();
  const superseded = new WeakSet<Row>();
  let log = [...table.rows.values()].sort((a, b) => a.lsn - b.lsn);
  let lsn = Math.max(log.at(-1)?.lsn ?? 0, Date.now() * 1000);

  function retire(row: Row): void {
    superseded.add(row);
    for (const index of indexes.values()) dropFrom(index, row);
    if (log.length > 2 * table.rows.size + 1000) log = log.filter((logged) => !superseded.has(logged));
  }

  function bucketsOf(path: Path): Index['buckets'] {
    let index = indexes.get(path.join('.'));
    if (!index) {
      index = { path, buckets: new Map() };
      for (const row of table.rows.values()) addTo(index, row);
      indexes.set(path.join('.'), index);
    }
    return index.buckets;
  }

  return {
    rows: table.rows,
    latestLsn: () => lsn,
    get: (partition, id) => table.rows.get(keyOf(partition, id)),
    put(partition, fields) {
      const key = keyOf(partition, fields.id);
      const previous = table.rows.get(key);
      lsn = Math.max(lsn + 1, Date.now() * 1000);
      const created = previous?.created ?? lsn;
      const _rid = Buffer.from(created.toString(16).padStart(16, '0'), 'hex').toString('base64url');
      const document = {
        ...fields,
        _rid,
        _self: `docs/${_rid}/`,
        _etag: `"${randomUUID()}"`,
        _attachments: 'attachments/',
        _ts: Math.floor(lsn / 1e6),
      };
      const row = { partition, created, lsn, document };
      table.set(key, row);
      if (previous) retire(previous);
      log.push(row);
      for (const index of indexes.values()) addTo(index, row);
      return row;
    },
    remove(row) {
      table.delete(keyOf(row.partition, row.document.id));
      retire(row);
    },
    changedSince(after) {
      const start = firstAfter(log, after);
      return {
        size: log.length - start,
        *[Symbol.iterator]() {
          for (let i = start, row; (row = log[i]); i++) if (!superseded.has(row)) yield row;
        },
      };
    },
    lookUp: (path, value) => bucketsOf(path).get(bucketKey(value)) ?? new Set(),
    upTo(path, most) {
      const found = [];
      for (const [key, rows] of bucketsOf(path)) if (typeof key === 'number' && key <= most) found.push(rows);
      return found;
    },
  };
}

function bucketKey(value: unknown): unknown {
  return typeof value === 'string' ? value.toLowerCase() : value;
}

function bucketKeys(row: Row, path: Path): unknown[] {
  return [valueAt(row.document, path)].flat().map(bucketKey);
}

function addTo({ path, buckets }: Index, row: Row): void {
  for (const key of bucketKeys(row, path)) buckets.set(key, (buckets.get(key) ?? new Set<Row>()).add(row));
}

function dropFrom({ path, buckets }: Index, row: Row): void {
  for (const key of bucketKeys(row, path)) {
    const bucket = buckets.get(key);
    bucket?.delete(row);
    if (bucket?.size === 0) buckets.delete(key);
  }
}

function firstAfter(log: Row[], lsn: number): number {
  let [low, high] = [0, log.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((log[middle]?.lsn ?? Infinity) > lsn) high = middle;
    else low = middle + 1;
  }
  return low;
}

// A container's partition key ranges. Each holds the partitions whose hash lies between its bounds.
import { createHash } from 'node:crypto';

/** The bounds compare as text, from '' to 'FF'. */
export interface Bounds {
  minInclusive: string;
  maxExclusive: string;
}

export interface Range extends Bounds {
  id: string;
  /** The ranges that it was split from, oldest first. */
  parents: string[];
}

export const EVERYTHING: Bounds = { minInclusive: '', maxExclusive: 'FF' };
const END = 0xff_00_00_00;

/** As if range 0 had split, so that a lease which was stored for that one is inherited. */
export const FIRST_RANGES = divide({ id: '0', parents: [], ...EVERYTHING }, 3, 1);

/** Halves every range, or only the one named. */
export function split(ranges: readonly Range[], only?: string): Range[] {
  const firstFree = Math.max(...ranges.map(({ id }) => Number(id))) + 1;
  return ranges.flatMap((range, index) =>
    range.id === (only ?? range.id) ? divide(range, 2, firstFree + 2 * index) : range,
  );
}

const hashes = new Map<string, string>();

export function holds({ minInclusive, maxExclusive }: Bounds, partition: string): boolean {
  let hash = hashes.get(partition);
  if (hash === undefined) {
    hash = bound(createHash('sha256').update(partition).digest().readUInt32BE() % END);
    hashes.set(partition, hash);
  }
  return hash >= minInclusive && hash < maxExclusive;
}

function divide({ id, parents, minInclusive, maxExclusive }: Range, parts: number, firstId: number): Range[] {
  const [min, max] = [place(minInclusive), place(maxExclusive)];
  const cut = (part: number): string => bound(min + Math.floor(((max - min) * part) / parts));
  return Array.from({ length: parts }, (_, part) => ({
    id: String(firstId + part),
    parents: [...parents, id],
    minInclusive: cut(part),
    maxExclusive: cut(part + 1),
  }));
}

function bound(number: number): string {
  return number
    .toString(16)
    .toUpperCase()
    .padStart(8, '0')
    .replace(/(00)+$/, '');
}

function place(text: string): number {
  return Number.parseInt(text.padEnd(8, '0'), 16);
}

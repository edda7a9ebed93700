import type { Schedule } from './schedule.ts';

/** What a pass runs on. `name` is unique within the Cosmos partition. */
export interface Key {
  readonly partition: string;
  readonly name: string;
}

/** One version of a document in the key's partition. */
export interface Version {
  readonly id: string;
  readonly fingerprint: string;
  /** Cosmos's `_ts`. */
  readonly second: number;
}

export interface Wake {
  readonly key: Key;
  /**
   * `changed`: the key's own document, or one that it writes. `dependency`: a document which matters only if
   * the key's last run read it.
   */
  readonly type: 'changed' | 'dependency';
  readonly version: Version;
  /** The keys of one lane wait for each other, and not for those of another lane. */
  readonly lane?: string;
  /** The document asks for access to end, which holds even if the run fails before it can say so. */
  readonly urgent?: boolean;
  /** The key sums up others, so it is best run after the rest of its batch. */
  readonly last?: boolean;
  /** It comes from the timer's catch-up, not from the feed. */
  readonly caughtUp?: boolean;
}

/** Whether a wake tells of anything that the key's last run did not know. */
export function isNews(wake: Wake, record: Schedule | undefined): boolean {
  if (record === undefined || record.runs === 0) return true;
  const { id, fingerprint } = wake.version;
  if (record.replaced?.includes(fingerprint)) return false;
  return Object.hasOwn(record.seen, id) ? record.seen[id] !== fingerprint : wake.type === 'changed';
}

/** Whether it shows the feed at work, to a key that has missed it. */
export function isLateArrival(wake: Wake, record: Schedule | undefined): boolean {
  return !wake.caughtUp && record?.missedAt !== undefined;
}

/** Whether a wake changes nothing for a key, not even its record. */
export function isIdle(wake: Wake, record: Schedule | undefined): boolean {
  return !isNews(wake, record) && !isLateArrival(wake, record);
}

/**
 * What these wakes tell of the feed. The Functions host tells nobody how far one has got, and this rides on a write
 * that is made anyway.
 */
export function feedMarks(
  wakes: readonly Wake[],
  record: Schedule | undefined,
): Pick<Schedule, 'fedAt' | 'missedAt'> {
  const latest = (some: readonly Wake[]): number =>
    some.reduce((time, { version }) => Math.max(time, version.second * 1000), record?.fedAt ?? 0);
  const fed = wakes.filter(({ caughtUp }) => !caughtUp);
  if (fed.length > 0) return { fedAt: latest(fed), missedAt: undefined };
  // The catch-up also runs a key again for a document that its runs do not read.
  const isMissed = latest(wakes) > Math.max(record?.fedAt ?? 0, record?.finishedAt ?? 0);
  return isMissed ? { missedAt: record?.missedAt ?? latest(wakes) } : {};
}

export function keyText(key: Key): string {
  return `${key.partition}/${key.name}`;
}

/** Groups wakes by key, with the partitions taking turns, so that a busy one keeps no other waiting. */
export function byKey(wakes: readonly Wake[]): { key: Key; wakes: Wake[] }[] {
  const groups = new Map<string, { key: Key; wakes: Wake[]; turn: number }>();
  const turns = new Map<string, number>();
  for (const wake of wakes) {
    const { key } = wake;
    const group = groups.get(keyText(key));
    if (group) group.wakes.push(wake);
    else {
      const turn = (turns.get(key.partition) ?? 0) + 1;
      turns.set(key.partition, turn);
      groups.set(keyText(key), { key, wakes: [wake], turn });
    }
  }
  return [...groups.values()].sort((a, b) => a.turn - b.turn);
}

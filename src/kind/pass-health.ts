import type { PassHealth } from '../contract/replies.ts';
import type { Schedule } from '../reconcile/schedule.ts';
import { timestamp } from '../reconcile/time.ts';

/** A key's schedule record, as a row of `idsync describe`. */
export function passHealth(pass: string, record: Schedule | undefined): PassHealth {
  const time = (ms: number | null | undefined): string | undefined =>
    ms && !Number.isNaN(new Date(ms).getTime()) ? timestamp(ms) : undefined;
  return {
    pass,
    state: record?.state ?? 'new',
    failures: record?.failures ?? 0,
    message: record?.message,
    lastRunAt: time(record?.finishedAt),
    nextRunAt: time(record?.dueAt),
  };
}

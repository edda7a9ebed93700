import { isLeased, leased, newSchedule, requested } from '../reconcile/schedule.ts';
import type { Wake } from '../reconcile/wakes.ts';
import type { Runtime } from './pass.ts';
import type { Slot } from './records.ts';

/** Another run has the key now. The one that gets this must stop writing. */
export class LeaseLostError extends Error {
  override readonly name: string = 'LeaseLostError';
  readonly conflict = true;

  constructor() {
    super('the lease was lost to another run');
  }
}

export interface Lease {
  readonly holder: string;
  hold(this: void): Promise<void>;
}

/** Takes the key's lease. If another run has it, and may have missed a wake, that run is asked to go round again. */
export async function acquireLease(
  slot: Slot,
  wakes: readonly Wake[],
  { clock, settings: { leaseDuration } }: Runtime,
): Promise<Lease | undefined> {
  const holder = `${clock.now().toString(36)}-${clock.random().toString(36).slice(2)}`;
  const versions = wakes.map(({ version: { id, fingerprint } }) => `${id} ${fingerprint}`);
  const version = versions.at(-1);
  await slot.update((record) => {
    const now = clock.now();
    // The write has landed, and only its reply was lost.
    if (record?.lease?.holder === holder) return record;
    if (record && isLeased(record, now)) {
      // In a burst, the feed and the timer's catch-up often bring the same change at the same time.
      const known = versions.every((each) => each === record.lease?.version);
      return known ? record : requested(record, false, now);
    }
    return leased(record ?? newSchedule(now), { holder, version }, now, leaseDuration);
  });
  if (slot.current?.lease?.holder !== holder) return undefined;

  return {
    holder,
    hold: () =>
      slot.update((record) => {
        if (record?.lease?.holder !== holder) throw new LeaseLostError();
        // Two thirds of the lease must be left, to outlast the write that follows.
        const left = record.lease.until - clock.now();
        return left > (leaseDuration * 2) / 3
          ? record
          : leased(record, record.lease, clock.now(), leaseDuration);
      }),
  };
}

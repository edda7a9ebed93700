import { setTimeout as sleep } from 'node:timers/promises';

/** Fires once, and gives the number of documents delivered. */
type Fire = () => Promise<number>;

/** A timer or a feed. */
export interface Trigger {
  fire: Fire;
  /** Fires by itself, until it is stopped. */
  run(signal: AbortSignal): Promise<void>;
}

/** Makes each firing wait for the one before it. */
export function withoutOverlap(fire: Fire): Fire {
  let last: Promise<unknown> = Promise.resolve();
  return () => {
    const firing = last.then(fire);
    last = firing.catch(() => {});
    return firing;
  };
}

/** `pause` gives the milliseconds until the next firing, or undefined for none. `delivered` is undefined at first. */
export async function fireUntil(
  signal: AbortSignal,
  fire: Fire,
  pause: (delivered?: number) => number | undefined,
): Promise<void> {
  for (let wait = pause(); wait !== undefined;) {
    const due = Date.now() + wait;
    // A timeout can end a moment early, and cannot be longer than 24 days.
    while (Date.now() < due && !signal.aborted) {
      await sleep(Math.min(due - Date.now(), 2 ** 30), undefined, { signal }).catch(() => {});
    }
    if (signal.aborted) return;
    // The failure has been logged.
    wait = pause(await fire().catch(() => 0));
  }
}

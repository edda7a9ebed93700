import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError } from './client.ts';

/** How long a pass gets to catch up with a state that can be seen before it has run. */
export const GRACE = 5000;

/** Asks until the answer is yes, at first often. False if `deadline` comes first. It outlasts a restart of the app. */
export async function pollUntil(isOver: () => Promise<boolean>, deadline: () => number): Promise<boolean> {
  const start = Date.now();
  for (let answered = false; ;) {
    const asked = Date.now();
    try {
      if (await isOver()) return true;
      answered = true;
    } catch (error) {
      const mayPass =
        error instanceof ApiError && (error.status === undefined ? answered : error.status >= 500);
      if (!mayPass || Date.now() >= deadline()) throw error;
    }
    const now = Date.now();
    if (now >= deadline()) return false;
    // Never busier than half the time, however large the listing.
    const pause = Math.max(100, now - asked, Math.min(1000, (now - start) / 10));
    await sleep(Math.min(pause, deadline() - now));
  }
}

import type { Clock } from '../runtime/pass.ts';

/** Numbers in [0, 1) that one seed replays. */
export function seededRandom(seed: number): () => number {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** A `Clock` that moves only when it is told to. */
export interface VirtualClock extends Clock {
  readonly now: () => number;
  readonly random: () => number;
  readonly sleep: (ms: number) => Promise<void>;
  /** Lets `ms` pass, waking each sleeper in turn. */
  advance(ms: number): Promise<void>;
  /** Lets time pass until the work has ended. The work must wait for nothing but this clock. */
  run<T>(work: Promise<T>): Promise<T>;
}

/** Resolves once every promise that can settle without the clock has. */
const idle = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

/** After `maxWakes` it throws, so that a livelock is no hang. */
export function virtualClock({
  start = Date.UTC(2030, 0, 1),
  seed = 1,
  maxWakes = Infinity,
} = {}): VirtualClock {
  let now = start;
  let wakes = 0;
  /** Latest first. */
  const timers: { at: number; wake: () => void }[] = [];

  /** Wakes the next sleeper, unless there is none up to `limit`. */
  async function step(limit = Infinity): Promise<boolean> {
    const timer = timers.at(-1);
    if (timer === undefined || timer.at > limit) return false;
    if (++wakes > maxWakes) throw new Error(`the work has not ended after ${maxWakes} sleeps`);
    timers.pop();
    now = Math.max(now, timer.at);
    timer.wake();
    await idle();
    return true;
  }

  return {
    now: () => now,
    random: seededRandom(seed),
    sleep: (ms) =>
      new Promise<void>((wake) => {
        const at = now + Math.max(0, ms);
        timers.splice(timers.findLastIndex((timer) => timer.at > at) + 1, 0, { at, wake });
      }),

    async advance(ms) {
      const end = now + ms;
      await idle();
      while (await step(end));
      now = end;
    },

    async run(work) {
      const state = { ended: false };
      const end = (): boolean => (state.ended = true);
      work.then(end, end);
      await idle();
      while (!state.ended)
        if (!(await step())) throw new Error('the work waits for something other than the clock');
      return work;
    },
  };
}

// Anyone with the read key can reload the page or poll the health, so what those ask of other services is cached.
import { LRUCache } from 'lru-cache';
import pTimeout from 'p-timeout';
import type { Clock } from '../../runtime/pass.ts';

const TIMEOUT = 5000;
const LIFE = 10_000;

export interface Probes {
  /** Asks at most once at a time, and once in ten seconds. Rejects if there is no answer within five. */
  ask<T>(name: string, probe: () => Promise<T>): Promise<T>;
  /** When this process last had an answer from a resource's service, by the resource's path. */
  readonly reachedAt: LRUCache<string, number>;
}

export function newProbes(clock: Pick<Clock, 'now'>): Probes {
  const answers = new LRUCache<string, { answer: Promise<unknown>; until: number }>({ max: 5000 });
  return {
    ask<T>(name: string, probe: () => Promise<T>) {
      const known = answers.get(name);
      if (known && clock.now() < known.until) return known.answer as Promise<T>;
      const asked = probe();
      const message = `there was no answer within ${TIMEOUT / 1000} s`;
      const entry = { answer: pTimeout(asked, { milliseconds: TIMEOUT, message }), until: Infinity };
      // Not from the timeout on, or calls to a server that hangs would pile up.
      void Promise.allSettled([asked]).then(() => (entry.until = clock.now() + LIFE));
      answers.set(name, entry);
      return entry.answer;
    },
    reachedAt: new LRUCache({ max: 5000 }),
  };
}

// What stands between the passes and a server, in one process: a cap on calls at once, and a breaker for outages.
import pLimit from 'p-limit';
import { OutageError } from '../../reconcile/errors.ts';
import type { Clock } from '../../runtime/pass.ts';
import type { Gate } from '../ports.ts';

/** This many outages in a row open the breaker. */
const TRIPS_AT = 3;
/** For how long after an outage calls fail at once, and for how long they wait for the one that probes. */
const PAUSE = 1000;

/** One server's gates. Each realm has its own breaker, since one can be down while the others answer. */
export function serverGates(clock: Clock, cap: number): (realm: string) => Gate {
  const limit = pLimit(cap);
  const gates = new Map<string, Gate>();
  return (realm) => {
    const breaker = gates.get(realm) ?? newBreaker(clock);
    gates.set(realm, breaker);
    return (call) => breaker(() => limit(call));
  };
}

function newBreaker(clock: Clock): Gate {
  let outages = 0;
  let last: { error: OutageError; at: number } | undefined;
  let probe: Promise<unknown> | undefined;

  async function watched<T>(call: () => Promise<T>): Promise<T> {
    try {
      const result = await call();
      outages = 0;
      return result;
    } catch (error) {
      outages = error instanceof OutageError ? outages + 1 : 0;
      if (error instanceof OutageError) last = { error, at: clock.now() };
      throw error;
    }
  }

  return async (call) => {
    if (outages >= TRIPS_AT && probe) await Promise.race([probe, clock.sleep(PAUSE)]);
    if (outages < TRIPS_AT || last === undefined) return watched(call);
    if (probe || clock.now() < last.at + PAUSE) throw last.error;
    const result = watched(call);
    probe = Promise.allSettled([result]).then(() => (probe = undefined));
    return result;
  };
}

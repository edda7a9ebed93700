// Every call that an instance makes passes through here, which is where time passes and things go wrong.
import { ConflictError, OutageError, RetryableWithDelayError } from '../../src/reconcile/errors.ts';

export const LEASE = 30_000;

export type Fault =
  | 'crash before'
  | 'crash after'
  | 'lost reply'
  | '412'
  | '429'
  | '500'
  | 'timeout'
  | 'slow'
  | 'stall before'
  | 'stall after';

const ANY: Fault[] = ['429', '500', 'timeout', 'crash before', 'stall after'];
const WRITES: Fault[] = [...ANY, 'crash after', 'crash after', 'lost reply', 'lost reply', 'stall before'];

/** Writes are where faults do harm, and are rare among calls, so they get more than their share. */
export function randomFaults(random) {
  const rate = [0.02, 0.05, 0.1][Math.floor(random() * 3)];
  return ({ service, isWrite }): Fault | undefined => {
    const isCosmos = service === 'cosmos';
    // A slow read of Keycloak lets the documents change under a run that still has its lease.
    if (service === 'keycloak' && !isWrite && random() < rate) return 'slow';
    if (random() >= rate * (isWrite ? (isCosmos ? 1 : 4) : 0.25)) return undefined;
    const choices: Fault[] = isWrite ? [...WRITES, ...(isCosmos ? (['412'] as const) : [])] : ANY;
    return choices[Math.floor(random() * choices.length)];
  };
}

/** One fault, at the nth write from now. */
export function faultAtWrite(n, fault: Fault) {
  let writes = 0;
  return ({ isWrite }) => (isWrite && ++writes === n ? fault : undefined);
}

/** What a call of a dead process comes to. */
const never = () => new Promise<never>(() => {});

export async function call(world, instance, service, name, isWrite, apply) {
  const { clock, random } = world;
  await clock.sleep(world.frozen ? 0 : 1 + Math.floor(random() ** 3 * 200));
  if (instance.dead) return never();
  const fault: Fault | undefined =
    clock.now() < instance.sparedUntil ? undefined : world.faults?.({ service, name, isWrite });
  if (fault) {
    world.struck.push(fault);
    world.trace?.(`#${instance.id} ${fault.toUpperCase()} at ${service} ${name}`);
  }

  async function stall() {
    const length = LEASE + 5000 + random() * 30_000;
    instance.stalledUntil = Math.max(instance.stalledUntil, clock.now() + length);
    world.stalls.push({ from: clock.now(), to: clock.now() + length });
    // The one double fault that nothing heals: see "Late writes" in docs/guarantees.md.
    if (fault === 'stall before' && service !== 'cosmos')
      instance.sparedUntil = instance.stalledUntil + 10_000;
    await clock.sleep(length);
    if (instance.dead) await never();
  }
  const crash = () => (instance.crash(), never());

  if (fault === 'crash before') return crash();
  if (fault === '412') throw new ConflictError(`${service}: 412`);
  if (fault === '429') throw new RetryableWithDelayError(`${service}: 429`, 2000);
  if (fault === '500') throw new Error(`${service}: 500`);
  if (fault === 'timeout')
    await clock.sleep(3000).then(() => Promise.reject(new OutageError(`${service}: timed out`)));
  if (fault === 'stall before') await stall();
  if (fault === 'slow') await clock.sleep(4000 + random() * 4000);
  if (instance.dead) return never();

  if (isWrite) {
    world.writes.push(`${service} ${name}`);
    world.trace?.(`#${instance.id} ${service} ${name}`);
  }
  const result = await apply();
  if (fault === 'crash after') return crash();
  if (fault === 'lost reply') throw new OutageError(`${service}: the connection was reset`);
  if (fault === 'stall after') await stall();
  return result;
}

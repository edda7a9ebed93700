import { seededRandom } from '../../src/testing/virtual-clock.ts';
import { randomFaults } from './faults.ts';
import { comparePlan } from './foresight.ts';
import { simulateOddities } from './oddities.ts';
import { quiet, settle, unmet } from './outcome.ts';
import { runWorkload } from './workload.ts';
import { newWorld } from './world.ts';
import { writersOf } from './writers.ts';

/** Runs one seed's workload with faults. Returns all that went wrong, and the faults that struck. */
export async function simulate(seed, { without, trace }: any = {}) {
  const world = newWorld(seed, { faults: randomFaults(seededRandom(~seed)), skewed: true, without, trace });
  const { clusterSteps, disturb, mend } = await runWorkload(world, seed);
  await world.clock.advance(30_000);

  world.trace?.('--- quiet, with the slips still in the documents ---');
  await quiet(world, () => unmet(world));
  await comparePlan(world, disturb);
  world.trace?.('--- mended ---');
  await mend();

  // The oracle knows only people. Clusters are compared with what the same steps give without faults.
  const clean = newWorld(seed, { clustersOnly: true });
  const writers = writersOf(clean);
  for (const step of clusterSteps) step(writers, clean);
  await settle(world, await settle(clean));
  await comparePlan(world, disturb);

  world.trace?.('--- in an odd realm ---');
  const odd = await simulateOddities(seed, { without, trace });
  const violations = [
    ...world.violations,
    ...clean.violations.map((each) => `without faults: ${each}`),
    ...odd.violations.map((each) => `in an odd realm: ${each}`),
  ];
  return { violations, struck: [...world.struck, ...odd.struck] as string[], compared: world.compared ?? 0 };
}

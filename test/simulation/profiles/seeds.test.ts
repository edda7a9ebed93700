import { expect, test } from 'vitest';
import { simulateProfiles } from './workload.ts';

const SEEDS = 50;

// They never wait, so they take as long as their share of the processor allows.
test(`${SEEDS} seeds with profiles and assignments break no rule`, { timeout: 400_000 }, async () => {
  const [struck, reached] = [new Set(), new Set()];
  for (let seed = 1; seed <= SEEDS; seed++) {
    const result = await simulateProfiles(seed);
    expect(result.violations, `npm run simulate -- --profiles --from ${seed} --seeds 1 --trace`).toEqual([]);
    for (const fault of result.struck) struck.add(fault);
    for (const each of result.reached) reached.add(each);
  }
  expect(struck.size, 'kinds of fault that struck').toBe(10);
  const states = ['pending', 'scheduled', 'active', 'ended', 'denied'];
  const answers = ['approve', 'deny', 'refused one who is no approver', 'refused one who wrote it'];
  expect([...reached]).toEqual(
    expect.arrayContaining([...states, ...answers, 'gave deployer', 'signed out']),
  );
});

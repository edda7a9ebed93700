import { describe, expect, test } from 'vitest';
import { faultAtWrite, type Fault } from '../faults.ts';
import { ASSIGNMENT } from './documents.ts';
import { rest } from './outcome.ts';
import { openShop } from './script.ts';

const nothing = () => {};
const give = (t, username) => t.give({ username });

/** What is there beforehand, the change, and afterwards the person's roles, their session and the assignment's state. */
const SCENARIOS = {
  'a grant': [
    nothing,
    (t, username) => t.assign({ username, profile: 'sales' }),
    [['seller'], true, 'active'],
  ],
  'an approval': [
    (t, username) => t.assign({ username }),
    (t) => t.approve(),
    [['deployer'], true, 'active'],
  ],
  'an end': [(t, username) => t.give({ username, duration: '40s' }), nothing, [[], false, 'ended']],
  'a revocation': [give, (t) => t.delete(ASSIGNMENT, 'grant-1'), [[], false, undefined]],
} as const;

async function run([before, change]: readonly any[], username, faults?) {
  const t = await openShop();
  await before(t, username);
  await t.pass(10);
  t.world.faults = faults;
  await change(t, username);
  await t.pass(40);
  t.world.faults = undefined;
  await rest(t.world);
  const { violations, struck } = t.world;
  return { violations, struck, state: [t.held(username), t.account(username).session, t.status()?.state] };
}

describe.each(Object.entries(SCENARIOS))('%s', (_name, scenario) => {
  describe.each(['ann', 'sam'])('for %s', (username) => {
    test.each<Fault>(['crash after', 'lost reply', 'stall before'])(
      'ends as it would have anyway, given a %s at any one write',
      async (fault) => {
        let write = 1;
        for (; ; write++) {
          const result = await run(scenario, username, faultAtWrite(write, fault));
          expect([result.state, result.violations], `at write ${write}`).toEqual([scenario[2], []]);
          if (result.struck.length === 0) break;
        }
        expect(write).toBeGreaterThan(3);
      },
    );
  });
});

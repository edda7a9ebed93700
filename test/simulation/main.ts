import { parseArgs } from 'node:util';
import { ALL_BUGS, plant } from './bugs.ts';
import { startCoverage } from './coverage.ts';
import { SAFEGUARDS } from './safeguards.ts';

const USAGE = `usage: npm run simulate -- [--seeds N] [--from SEED] [--trace] [--keep-going] [--profiles|--workloads|--oddities] [--coverage] [--without ${Object.keys(SAFEGUARDS).join('|')}] [--bug ${Object.keys(ALL_BUGS).join('|')}]`;

const { values } = parseArgs({
  options: {
    seeds: { type: 'string', default: '1000' },
    from: { type: 'string', default: '1' },
    trace: { type: 'boolean' },
    'keep-going': { type: 'boolean' },
    profiles: { type: 'boolean' },
    workloads: { type: 'boolean' },
    oddities: { type: 'boolean' },
    coverage: { type: 'boolean' },
    without: { type: 'string' },
    bug: { type: 'string' },
  },
});
const [count, from] = [Number(values.seeds), Number(values.from)];
const without = values.bug && ALL_BUGS[values.bug] ? await plant(values.bug) : SAFEGUARDS[values.without!];
if (
  !Number.isInteger(count) ||
  count < 1 ||
  !Number.isInteger(from) ||
  ((values.without ?? values.bug) && !without)
) {
  console.error(USAGE);
  process.exit(2);
}

const unreached = values.coverage ? await startCoverage() : undefined;
const { simulate } = await import('./simulate.ts');
const { simulateSignIns } = await import('./sign-ins.ts');
const { simulateOddities } = await import('./oddities.ts');
const { simulateProfiles } = await import('./profiles/workload.ts');
const FAMILIES = { profiles: simulateProfiles, workloads: simulateSignIns, oddities: simulateOddities };
const family = Object.keys(FAMILIES).find((name) => values[name]);
const run = family ? FAMILIES[family] : simulate;
let [passed, failed, faults] = [0, 0, 0];
for (let seed = from; seed < from + count; seed++) {
  const { violations, struck } = await run(seed, { without, trace: values.trace && console.log }).catch(
    (error) => ({ violations: [String(error)], struck: [] }),
  );
  faults += struck.length;
  if (violations.length === 0) {
    if (++passed % 1000 === 0) console.error(`${passed} seeds passed`);
    continue;
  }
  failed++;
  console.log([`seed ${seed} failed:`, ...new Set(violations)].join('\n  '));
  console.log(
    `replay it: npm run simulate -- --from ${seed} --seeds 1 --trace${family ? ` --${family}` : ''}${values.bug ? ` --bug ${values.bug}` : without ? ` --without ${values.without}` : ''}`,
  );
  if (!values['keep-going']) break;
}
const missed = await unreached?.();
if (missed) console.log([...missed, `${missed.length} branches of the planners were not reached`].join('\n'));
console.log(`${faults} faults injected\n${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;

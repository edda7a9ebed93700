import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { assignments } from './assignments.ts';
import { events } from './events.ts';
import { git } from './git.ts';
import { grants } from './grants.ts';
import { counts, fleet, limits } from './identity.ts';
import { actions, realm } from './keycloak.ts';
import { load } from './load.ts';
import { expiries, neighbours } from './neighbours.ts';

const PARTS = {
  load,
  counts,
  limits,
  actions,
  realm,
  git,
  grants,
  events,
  neighbours,
  expiries,
  assignments,
  fleet,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { scale: { type: 'string', default: '1' } },
});
const scale = Number(values.scale);
if (positionals.some((name) => !Object.hasOwn(PARTS, name)) || !Number.isInteger(scale * 100) || scale <= 0) {
  console.error(`usage: npm run bench -- [--scale 0.1] [${Object.keys(PARTS).join(' ')}]`);
  process.exit(2);
}

console.log(
  `${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GB, Node ${process.version}\n`,
);
console.log('| Work | Target | Measured | |\n|---|---|---|---|');
function report(...rows) {
  for (const { work, target, measured, met } of rows) {
    console.log(`| ${work} | ${target} | ${measured} | ${met ? 'met' : '**missed**'} |`);
    if (!met) process.exitCode = 1;
  }
}
// A part gives its rows at the end, or reports each as it has it.
for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS))
  report(...((await PARTS[name](scale, report)) ?? []));

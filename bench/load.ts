import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { DIST, median, number, row, withRig } from './rig.ts';

const SDKS = [
  '@azure/functions',
  '@azure/cosmos',
  '@azure/identity',
  '@azure/arm-msi',
  '@azure/keyvault-secrets',
  '@keycloak/keycloak-admin-client',
];
const RUNS = 15;

async function importTime(specifiers, env) {
  const script = `const start = performance.now();
    for (const each of ${JSON.stringify(specifiers)}) await import(each);
    console.log(performance.now() - start);
    process.exit();`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], {
    env,
    cwd: import.meta.dirname,
  });
  return Number(stdout.trim().split('\n').at(-1));
}

export function load() {
  return withRig({}, async ({ settings, cloud }) => {
    const telemetry = `InstrumentationKey=00000000-0000-4000-8000-000000000000;IngestionEndpoint=${cloud.controlUrl}`;
    const env = { ...process.env, ...settings, APPLICATIONINSIGHTS_CONNECTION_STRING: telemetry };
    const [app, sdks]: number[][] = [[], []];
    for (let run = 0; run < RUNS; run++) {
      app.push(await importTime([pathToFileURL(join(DIST, 'app.js')).href], env));
      sdks.push(await importTime(SDKS, env));
    }
    const ratio = median(app) / median(sdks);
    const measured = `${number(ratio, 2)} (${number(median(app))} ms against ${number(median(sdks))} ms)`;
    return [row('Loading the app', 'at most 0.5 of the unbundled SDKs', measured, ratio <= 0.5)];
  });
}

import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { dirname, join, resolve } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { temporaryDirectory } from './support/cloud.ts';
import { isAllowed } from './support/loopback-only.js';

const importing = (from) => `export { a } from '${from}';`;
const using = (expression) => `export const a = (): unknown => ${expression};`;
const DEFAULT_CREDENTIAL = "export { DefaultAzureCredential } from '@azure/identity';";
const LAYERS = ['reconcile', 'runtime', 'identity', 'keycloak', 'api', 'kind', 'contract', 'testing'];

const REFUSED = [
  ...['zod', 'node:crypto', '../runtime/store.ts', './../runtime/store.ts'].map((from) => [
    'src/reconcile',
    importing(from),
  ]),
  ['src/reconcile', 'export async function a(): Promise<void> {}'],
  ...[
    'Date.now()',
    'new Date()',
    'Date()',
    'performance.now()',
    'Math.random()',
    'crypto.randomUUID()',
    'process.env',
    "fetch('')",
    'console.log()',
    'setTimeout(a)',
    'setImmediate(a)',
    "import('node:fs')",
  ].map((expression) => ['src/reconcile', using(expression)]),
  ...[
    'export async function a(): Promise<void> {}',
    using('Date.now()'),
    using('Math.random()'),
    importing('node:crypto'),
    importing('../record.ts'),
    importing('../../server/servers.ts'),
    importing('../../../runtime/store.ts'),
  ].map((code) => ['src/keycloak/account/plan', code]),
  ['src/identity', importing('../keycloak/ports.ts')],
  ['src/keycloak', importing('../identity/ports.ts')],
  ...['runtime', 'kind', 'contract', 'testing'].flatMap((layer) =>
    ['identity', 'keycloak', 'api'].map((above) => [`src/${layer}`, importing(`../${above}/ports.ts`)]),
  ),
  ...[...LAYERS, 'cli', 'local'].flatMap((layer) =>
    ['@azure/cosmos', '@keycloak/keycloak-admin-client/lib/client.js'].map((sdk) => [
      `src/${layer}`,
      importing(sdk),
    ]),
  ),
  ['src', importing('@azure/cosmos')],
  ['functions', importing('@azure/cosmos')],
  ...LAYERS.map((layer) => [`src/${layer}`, importing('../adapters/arm.ts')]),
  ['src', importing('./adapters/arm.ts')],
  ...[...LAYERS, 'adapters'].map((layer) => [`src/${layer}`, importing('../local/azure/arm.ts')]),
  ['src', importing('./local/dev.ts')],
  ['functions', importing('../src/local/dev.ts')],
  ['src/adapters', DEFAULT_CREDENTIAL],
  ['test', DEFAULT_CREDENTIAL],
];

const ALLOWED = [
  ['src/reconcile', importing('./json.ts')],
  ['src/reconcile', using('Math.round(0.5)')],
  ['src/keycloak/account/plan', importing('../../../reconcile/json.ts')],
  ['src/keycloak/account/plan', "export type { A } from '../facts.ts';"],
  ['src/identity', importing('../runtime/store.ts')],
  ['src/adapters', importing('@azure/cosmos')],
  ['src/cli', importing('../local/dev.ts')],
  ['functions', importing('../src/wiring.ts')],
];

describe('the linter', () => {
  const cases = [...REFUSED, ...ALLOWED];
  const pathOf = (folder, code) =>
    `${folder}/case${cases.findIndex(([a, b]) => a === folder && b === code)}.ts`;
  let diagnostics: any[];
  const rulesBrokenBy = (folder, code) =>
    diagnostics.filter(({ filename }) => filename === pathOf(folder, code)).map((each) => each.code);

  beforeAll(() => {
    const cwd = temporaryDirectory();
    cpSync('.oxlintrc.json', join(cwd, '.oxlintrc.json'));
    for (const [folder, code] of cases) {
      const path = join(cwd, pathOf(folder, code));
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, `${code}\n`);
    }
    for (const [name, other] of ['AB', 'BA'])
      writeFileSync(
        join(cwd, `src/${name}.ts`),
        `import type { ${other} } from './${other}.ts';\nexport interface ${name} { other?: ${other} }\n`,
      );
    const oxlint = resolve('node_modules/oxlint/bin/oxlint');
    const { stdout } = spawnSync(process.execPath, [oxlint, '--format', 'json'], { cwd, encoding: 'utf8' });
    rmSync(cwd, { recursive: true });
    ({ diagnostics } = JSON.parse(stdout));
  });

  test.each(REFUSED)('refuses in %s: %s', (folder, code) => {
    expect(rulesBrokenBy(folder, code).join()).toMatch(/no-restricted|no-async-await/);
  });

  test('refuses a circle of types', () => {
    const ofA = diagnostics.filter(({ filename }) => filename === 'src/A.ts');
    expect(ofA.map(({ code }) => code)).toEqual([expect.stringContaining('no-cycle')]);
  });

  test.each(ALLOWED)('allows in %s: %s', (folder, code) => {
    expect(rulesBrokenBy(folder, code)).toEqual([]);
  });
});

describe('the guard on connections', () => {
  const REFUSAL = 'tests may only connect to loopback, not to example.invalid';

  test('refuses another host, however it is asked for', async () => {
    expect(() => net.connect(80, 'example.invalid')).toThrow(REFUSAL);
    expect(() => net.connect({ host: 'example.invalid', port: 80 })).toThrow(REFUSAL);
    for (const scheme of ['http', 'https']) {
      await expect(fetch(`${scheme}://example.invalid`)).rejects.toMatchObject({
        cause: { message: REFUSAL },
      });
    }
  });

  test('is inherited by a child process', () => {
    const script = "require('node:net').connect(80, 'example.invalid')";
    expect(spawnSync(process.execPath, ['-e', script], { encoding: 'utf8' }).stderr).toContain(REFUSAL);
  });

  test.each([
    ['127.0.0.1', true],
    ['localhost', true],
    ['127.example.invalid', false],
    ['192.0.2.1', false],
  ])('takes %s for loopback: %s', (host, allowed) => expect(isAllowed(host)).toBe(allowed));
});

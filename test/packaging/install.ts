// npm run test:install. It installs a copy of the checkout as a user would, on the oldest Node that it supports.
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { temporaryDirectory } from '../support/cloud.ts';

const dir = temporaryDirectory();
const checkout = join(dir, 'checkout');
const GUARD = { NODE_OPTIONS: `--import=${pathToFileURL('test/support/loopback-only.js').href}` };

const { engines } = JSON.parse(readFileSync('package.json', 'utf8'));
const OLDEST = [.../^>=([\d.]+)$/.exec(engines.node)![1].split('.'), '0', '0'].slice(0, 3).join('.');
const oldest = join(dir, 'oldest');

// Without what `npm run` adds: this project's own Node, and its idea of where the project is.
const ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache)$)/.test(name)),
  ),
  PATH: process.env.PATH.split(delimiter)
    .filter((path) => !/node_modules[\\/]\.bin/.test(path))
    .join(delimiter),
};

async function run(cwd, [program, ...args], env = {}) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env: { ...ENV, ...env } }).catch(
    (error) => {
      throw new Error(`${error.message}\n${error.stdout}`);
    },
  );
  return stdout.trim();
}

beforeAll(async () => {
  mkdirSync(oldest);
  writeFileSync(join(oldest, 'package.json'), '{ "private": true, "allowScripts": { "node": true } }');
  await run(oldest, ['npm', 'install', '--no-audit', '--no-fund', `node@${OLDEST}`]);
  ENV.PATH = [join(oldest, 'node_modules/.bin'), ENV.PATH].join(delimiter);

  const files = await run('.', ['git', 'ls-files', '--cached', '--others', '--exclude-standard']);
  for (const file of files.split('\n').filter(existsSync)) cpSync(file, join(checkout, file));
  await run(checkout, ['git', 'init']);
  await run(checkout, ['git', 'add', '.']);
  await run(checkout, [
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    'commit',
    '-qm',
    'Copy',
  ]);
});
afterAll(() => rmSync(dir, { recursive: true, force: true }));

async function tarball() {
  symlinkSync(resolve('node_modules'), join(checkout, 'node_modules'));
  const output = await run(checkout, ['npm', 'pack', '--silent', '--pack-destination', dir]);
  return join(dir, output.split('\n').at(-1));
}

const TYPED = `
import { registerController, z, type Context, type Handler } from 'idsync';
import { testController } from 'idsync/testing';

const handler: Handler<{ size: number }> = {
  kind: 'Widget',
  spec: z.object({ size: z.number() }),
  async createOrUpdate({ spec }, context: Context) {
    // @ts-expect-error -- the spec has its type
    spec.size.toUpperCase();
    // @ts-expect-error -- the runtime's own parts are not public
    void context.run;
    // @ts-expect-error -- likewise
    void context.client.sweep;
    return { phase: context.client.allReady ? 'complete' : 'in-progress', reason: 'Made', message: '' };
  },
  delete: async () => undefined,
};
registerController(handler);
await testController(handler).apply({ kind: 'Widget', name: 'w', labels: { a: 'b' }, spec: { size: 1 } });
`;

describe.each([
  ['npm pack', tarball, ['--engine-strict']],
  // npm builds it there, with tools that ask for a later Node, and bring their own.
  ['a git URL', () => `git+${pathToFileURL(checkout).href}`, []],
])('installed from %s', (name, source, flags) => {
  const project = join(dir, name.replaceAll(' ', '-'));
  const examples = 'node_modules/idsync/examples';
  const dev = (...args) =>
    run(project, ['node_modules/.bin/idsync', 'dev', '--port', '0', '--once', ...args], GUARD);

  beforeAll(async () => {
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{ "type": "module", "private": true }');
    await run(project, [
      'npm',
      'install',
      '--prefer-offline',
      '--no-audit',
      '--no-fund',
      ...flags,
      await source(),
    ]);
  });

  test(`it is on Node ${OLDEST}, and has nothing that only the command bundles`, async () => {
    expect(await run(project, ['node', '--version'])).toBe(`v${OLDEST}`);
    expect(
      ['node', 'commander', 'yaml'].filter((each) => existsSync(join(project, 'node_modules', each))),
    ).toEqual([]);
  });

  test('it has the OpenAPI document, which is not in git', () => {
    const { paths } = JSON.parse(
      readFileSync(join(project, 'node_modules/idsync/schemas/openapi.json'), 'utf8'),
    );
    expect(paths).toHaveProperty(['/v1/whoami', 'get']);
  });

  test('idsync dev syncs the examples', async () => {
    const output = await dev('--apply', examples);
    expect(output).toMatch(/shop-prod.*complete/i);
    expect(output).toMatch(/add-alice.*complete/i);
  });

  test('the example controller loads beside the app', async () => {
    cpSync(join(project, examples, 'controller/team.js'), join(project, 'team.js'));
    expect(await dev('--app', 'team.js', '--apply', `${examples}/keycloak.yaml`)).toMatch(/sso.*complete/i);
  });

  test("the example controller's tests pass", async () => {
    const args = ['--test-reporter=tap', `${examples}/controller/team.test.js`];
    expect(await run(project, ['node', ...args], GUARD)).toContain('# pass 4');
  });

  test('a controller in TypeScript compiles against its types', async () => {
    writeFileSync(join(project, 'widget.ts'), TYPED);
    const options = ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'es2023'];
    const tsc = [process.execPath, resolve('node_modules/typescript/bin/tsc')];
    expect(await run(project, [...tsc, ...options, 'widget.ts'])).toBe('');
  });
});

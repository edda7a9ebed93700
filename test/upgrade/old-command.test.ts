// The command line of release 137aff0, built from the history, against the current app.
import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startDev } from '../../src/local/dev.ts';
import { temporaryDirectory } from '../support/cloud.ts';
import { handsOn } from '../support/keycloak-realm.ts';
import { keycloakAdmin } from '../support/keycloak.ts';

const RELEASE = '137aff0';
const isInHistory = spawnSync('git', ['cat-file', '-e', `${RELEASE}^{commit}`]).status === 0;
if (!isInHistory) {
  console.warn(`skipping the released command line: commit ${RELEASE} is absent; run git fetch --unshallow`);
}

/** Unpacks the release into `folder`, and bundles its command with this checkout's dependencies. */
async function buildRelease(folder) {
  const archive = join(folder, 'release.tar');
  execFileSync('git', ['archive', '--output', archive, RELEASE, 'src', 'examples', 'package.json']);
  execFileSync('tar', ['-xf', archive, '-C', folder]);
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'), 'junction');
  await build({
    absWorkingDir: folder,
    entryPoints: ['src/cli/idsync.ts'],
    outdir: 'dist/cli',
    bundle: true,
    splitting: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    logLevel: 'warning',
  });
}

describe.skipIf(!isInHistory)(`the command line of ${RELEASE}`, () => {
  let folder, dev, shop;

  function run(line): Promise<{ code: unknown; stdout: string; stderr: string }> {
    const env = Object.fromEntries(
      Object.entries(process.env).filter(([name]) => !name.startsWith('IDSYNC_')),
    );
    const args = ['dist/cli/idsync.js', ...line.split(' ')];
    return new Promise((done) => {
      execFile(process.execPath, args, { cwd: folder, env }, (error, stdout, stderr) =>
        done({ code: error ? error.code : 0, stdout, stderr }),
      );
    });
  }

  async function ok(line) {
    const { code, stdout, stderr } = await run(line);
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  }

  beforeAll(async () => {
    folder = temporaryDirectory();
    await buildRelease(folder);
    // The steps of CHANGELOG.md for the old effect. The slice is last in that file.
    const file = join(folder, 'examples/keycloak.yaml');
    const atOnce = readFileSync(file, 'utf8').replace(/^( +)prune:/m, '$1deleteAfter: 0s\n$&');
    writeFileSync(file, `${atOnce}  allowedRoles: [viewer, editor]\n`);
    dev = await startDev({ dir: join(folder, '.idsync'), distDir: 'dist' });
    shop = handsOn(keycloakAdmin(dev.keycloak), 'shop');
  });

  afterAll(async () => {
    await dev?.close();
    rmSync(folder, { recursive: true, force: true });
  });

  test("apply --wait settles the release's examples", async () => {
    expect(await ok('apply -f examples --wait')).toMatch(
      /action\/add-alice created[^]*action\/add-alice +complete/,
    );
    expect(await shop.rolesOf('alice')).toEqual(['editor', 'viewer']);
    expect(await ok('apply -f examples/user.yaml')).toBe('action/add-alice unchanged\n');
  });

  test('get lists every kind, and prints a document', async () => {
    const table = await ok('get all');
    for (const kind of ['cluster', 'serviceprovidercluster', 'keycloak', 'slice', 'user', 'action'])
      expect(table).toMatch(new RegExp(`^${kind}/.* complete`, 'm'));
    expect(table).not.toContain('undefined');
    expect(await ok('get keycloak sso')).toMatch(/REALM +USERNAME.*\nshop +alice /);
    const { status } = JSON.parse(await ok('get action add-alice -o json'));
    expect(status).toMatchObject({ phase: 'complete', secretName: expect.stringMatching(/^kc-shop-alice-/) });
  });

  test('describe shows each kind', async () => {
    const [entry] = JSON.parse(await ok('get users -o json'));
    const others = ['keycloak sso', 'slice shop', `user ${entry.metadata.name}`, 'cluster shop-prod'];
    for (const what of ['action add-alice', ...others]) {
      const text = await ok(`describe ${what}`);
      expect(text, what).toContain('complete');
      expect(text, what).not.toMatch(/undefined|\[object/);
    }
    expect(await ok('describe action add-alice')).toMatch(/SharedServiceAction +succeeded[^]*Ready +True/);
  });

  test('plan shows drift, and sync repairs it', async () => {
    expect(await ok('plan keycloak sso --exit-code')).toBe('no changes\n');
    await shop.mapRole('DELETE', 'alice', 'editor');
    await shop.addUser('stranger');
    for (const line of ['plan keycloak sso', 'plan keycloak sso -f examples/keycloak.yaml']) {
      const { code, stdout, stderr } = await run(`${line} --exit-code`);
      expect(code, stderr).toBe(1);
      expect(stdout, stderr).toMatch(/~ update alice\n.*editor/);
      expect(stdout).toContain('- delete stranger');
      expect(stdout).toContain('0 to create, 1 to update, 1 to delete');
    }

    expect(await ok('sync keycloak sso')).toContain('keycloak/sso');
    expect(await shop.rolesOf('alice')).toEqual(['editor', 'viewer']);
    expect(await shop.usernames()).toEqual(['alice']);
  });

  test.each(['sync action add-alice', 'sync --all'])('%s makes a deleted account again', async (line) => {
    await shop.asUser('alice', 'DELETE');
    expect(await ok(line)).toContain('action/add-alice');
    expect(await shop.usernames()).toEqual(['alice']);
    await ok('wait action add-alice --for complete');
  });

  test('doctor passes', async () => {
    expect(await ok('doctor')).toMatch(/ok +keycloak default\/sso, realm shop/);
  });

  test('delete removes the account, and wait sees it go', async () => {
    await ok('delete action add-alice');
    await ok('wait action add-alice --for deleted');
    expect(await shop.usernames()).toEqual([]);
    expect((await run('get action add-alice')).code).toBe(1);
  });
});

import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { setup } from '../../src/cli/commands/setup.ts';
import { wire } from '../../src/wiring.ts';
import { useCloud } from '../support/cloud.ts';

const cloud = useCloud();

async function run(content, env = {}) {
  const file = join(cloud.dir, 'local.settings.json');
  writeFileSync(
    file,
    typeof content === 'string' ? content : JSON.stringify({ Values: { ...cloud.settings, ...content } }),
  );
  const lines = [];
  await setup(file, env, (line) => lines.push(line));
  return lines;
}

const NAMES = ['clusters', 'services', 'state', 'leases'];

test('it creates the database and the four containers, once', async () => {
  expect(await run({ COSMOS_DATABASE: 'new' })).toEqual(NAMES.map((name) => `new/${name} created`));
  expect(await run({ COSMOS_DATABASE: 'new' })).toEqual(NAMES.map((name) => `new/${name} exists`));
  const { account } = wire(cloud.settings).containers.state;
  const keys = await Promise.all(NAMES.map((name) => account.partitionKeyOf('new', name)));
  expect(keys).toEqual(['/partitionKey', '/partitionKey', '/partitionKey', '/id']);
});

test('the environment wins over the file, and needs no file', async () => {
  expect(await run({ COSMOS_DATABASE: 'file' }, { COSMOS_DATABASE: 'env' })).toContain('env/state created');
  const lines = [];
  await setup(join(cloud.dir, 'none.json'), cloud.settings, (line) => lines.push(line));
  expect(lines).toContain('idsync/state exists');
});

test('it refuses a container with another partition key', async () => {
  await wire(cloud.settings).containers.state.account.createContainer('odd', 'services', '/tenant');
  await expect(run({ COSMOS_DATABASE: 'odd' })).rejects.toThrow('odd/services is partitioned by /tenant');
});

test("it never creates another service's container", async () => {
  await expect(run({ CLUSTERS_CONTAINER: 'theirs' })).rejects.toThrow('idsync/theirs does not exist');
});

test("it signs in as the caller, never as the file's managed identity", async () => {
  // No `az` can be found, so the sign-in goes nowhere.
  vi.stubEnv('PATH', '');
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(run({ COSMOS: '', COSMOS__accountEndpoint: cloud.settings.ARM_ENDPOINT })).rejects.toThrow(
    'Cosmos',
  );
  expect(await cloud.control('GET', '/requests')).toMatchObject({ token: 0 });
});

test('idsync setup reads local.settings.json in the working directory', async () => {
  writeFileSync(
    join(cloud.dir, 'local.settings.json'),
    JSON.stringify({ Values: { ...cloud.settings, COSMOS_DATABASE: 'cli' } }),
  );
  const options = { cwd: cloud.dir, env: { NODE_OPTIONS: process.env.NODE_OPTIONS } };
  const { stdout, stderr } = await promisify(execFile)(
    process.execPath,
    [resolve('dist/cli/idsync.js'), 'setup'],
    options,
  );
  expect([stdout, stderr]).toEqual([NAMES.map((name) => `cli/${name} created\n`).join(''), '']);
});

test('a file that cannot be read is named, and not quoted', async () => {
  const error = await run('{"Values": {"COSMOS": AccountKey=hunter2').catch((error) => error);
  expect(error.message).toMatch(/local\.settings\.json must be plain JSON/);
  expect(error.message).not.toContain('hunter2');
});

import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { schemaFiles } from '../../scripts/schemas.js';
import { temporaryDirectory } from '../support/cloud.ts';
import { memoryApi } from './memory-api.ts';

const served = () => memoryApi().call('GET', 'read/openapi.json');

test('schemas/ is what npm run schemas would write', () => {
  const names = readdirSync('schemas').filter((name) => name !== 'openapi.json');
  const files = names.map((name) => [name, readFileSync(`schemas/${name}`, 'utf8')]);
  expect(Object.fromEntries(files)).toEqual(schemaFiles());
});

test('the OpenAPI document that is packaged is the one that is served', async ({ onTestFinished }) => {
  const dir = temporaryDirectory();
  onTestFinished(() => rmSync(dir, { recursive: true }));
  execFileSync(process.execPath, ['scripts/openapi.js', join(dir, 'openapi.json')], { stdio: 'pipe' });
  expect(JSON.parse(readFileSync(join(dir, 'openapi.json'), 'utf8'))).toEqual((await served()).body);
});

test('its operations are distinct, and every reference in it resolves', async () => {
  const { body, text } = await served();
  const ids = [...text.matchAll(/"operationId":"(.*?)"/g)].map(([, id]) => id);
  expect(new Set(ids).size).toBe(ids.length);
  const references = new Set([...text.matchAll(/"\$ref":"(.*?)"/g)].map(([, each]) => each));
  expect(references).toContain('#/components/schemas/Diff');
  for (const reference of references) expect({ '#': body }).toHaveProperty(reference.split('/'));
});

test('its operations hold no schema of their own, and two parameters of one name stay apart', async () => {
  const { paths, components } = (await served()).body;
  expect(JSON.stringify(paths).match(/"schema":\{"(?!\$ref)/g)).toBeNull();
  const viewsOf = (path) =>
    paths[path].get.parameters
      .map(({ $ref }) => components.parameters[$ref.split('/').at(-1)])
      .find(({ name }) => name === 'view').schema.enum;
  expect(viewsOf('/read/users')).toEqual(['document', 'summary']);
  expect(viewsOf('/read/users/{namespace}/{name}')).toEqual(['document', 'summary', 'detail']);
});

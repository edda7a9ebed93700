// Bad bodies as large as a body may be. The API runs in a process with a small heap, which holding one would crash.
import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { MAX_BATCH_BYTES } from '../../src/contract/limits.ts';
import { action } from './documents.ts';

const SERVE_ONE = `
  import { text } from 'node:stream/consumers';
  import { memoryApi } from './test/api/memory-api.ts';
  console.log((await memoryApi().manage('POST', process.argv[1], await text(process.stdin))).text);`;

function post(path, input) {
  const flags = [
    '--max-old-space-size=200',
    '--import=./test/support/loopback-only.js',
    '--input-type=module',
  ];
  const { stdout, stderr, status } = spawnSync(process.execPath, [...flags, '-e', SERVE_ONE, path], {
    input,
    encoding: 'utf8',
  });
  expect(status, stderr.slice(0, 500)).toBe(0);
  return stdout;
}

const filled = (unit, size = MAX_BATCH_BYTES - 100) => unit.repeat(Math.floor(size / unit.length));
const toReview = (document, count) => JSON.stringify({ items: Array(count).fill({ name: 'a', document }) });

test.each<[string, string, () => string, string]>([
  ['nested lists', 'actions/default', () => filled('[', 8e6) + filled(']', 8e6), 'more than 500000 values'],
  ['empty maps', 'diff/default', () => `[${filled('{},')}1]`, 'more than 500000 values'],
  ['wrong values', 'diff/default', () => `{"apply": [${'1,'.repeat(499_000)}1]}`, 'some are wrong'],
  [
    'unknown fields',
    'actions/default',
    () => `{"items": [${'{"a":1},'.repeat(240_000)}1]}`,
    'some are wrong',
  ],
  [
    'one deep document',
    'actions/default',
    () => `{"items": [{"name": "a", "document": ${filled('[', 4e5)}${filled(']', 4e5)}}]}`,
    'more than 63 levels',
  ],
  [
    'wrong values within text',
    'actions/default',
    () => toReview(action('a', { clientRoles: `{"a": [${filled('1,', 1e6)}1]}` }), 15),
    'some are wrong',
  ],
  [
    'wrong names within text',
    'actions/default',
    () => toReview(action('a', { roles: filled('.,', 1e6) }), 15),
    'some are wrong',
  ],
])('a body full of %s is refused', (_, path, body, cause) => {
  expect(post(path, body())).toContain(cause);
});

test('brackets, commas and quotes within text are no values', () => {
  const document = action('a', {}, {}, { annotations: { note: filled('\\"[{,', 500_000) } });
  expect(JSON.parse(post('actions/default', toReview(document, 10))).items).toHaveLength(10);
});

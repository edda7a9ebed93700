import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { readFiles } from '../../src/cli/files/read.ts';
import { readManifests } from '../../src/cli/files/manifests.ts';
import { parseDocuments } from '../../src/cli/files/parse.ts';
import { formatted } from '../../src/cli/output/terminal.ts';
import { action, cluster } from '../api/documents.ts';
import { temporaryDirectory } from '../support/cloud.ts';

const dir = temporaryDirectory();
afterAll(() => rmSync(dir, { recursive: true }));

function read(content, namespace?) {
  writeFileSync(
    join(dir, 'in.yaml'),
    typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content),
  );
  return readManifests([join(dir, 'in.yaml')], namespace);
}
const causeOf = (promise) =>
  promise.then(
    () => 'accepted',
    (error) => error.errors?.join('\n') ?? error.message,
  );
const yaml = (name) => `kind: sharedServiceACTION # any case\nmetadata:\n  name: ${name}\n`;
const nested = (depth) => `${'{"a":'.repeat(depth)}1${'}'.repeat(depth)}`;

test.each([
  [
    'a BOM, CRLF, comments and empty documents',
    `\uFEFF---\n# none\n---\n${yaml('a')}---\n---\n${yaml('b')}...\n`.replaceAll('\n', '\r\n'),
  ],
  [
    'comments after spaces and tabs',
    `- \t# one\n  kind: SharedServiceAction\n \t# two\n  metadata: {name: a} # three\n- ${JSON.stringify(action('b'))}`,
  ],
  ['lines that end in CR', `# two\n${yaml('a')}---\n${yaml('b')}`.replaceAll('\n', '\r')],
  ['a JSON array indented with tabs', JSON.stringify([action('a'), action('b')], null, '\t')],
  [
    'anchors and merge keys',
    '- &a {kind: SharedServiceAction, metadata: {name: a}}\n- {<<: *a, metadata: {name: b}}',
  ],
])('reads %s', async (_, content) => {
  expect((await read(content)).map(({ path }) => path)).toEqual(['actions/default/a', 'actions/default/b']);
});

test("reads a folder's files whatever the case of their extensions, and nothing else in it", async () => {
  mkdirSync(join(dir, 'all/inner.yaml'), { recursive: true });
  const files = {
    'a.YAML': yaml('a'),
    'b.Yml': yaml('b'),
    'c.JSON': JSON.stringify(action('c')),
    'd.txt': '{',
    '._a.yaml': '{',
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, 'all', name), text);
  expect((await readManifests([join(dir, 'all')], 'team')).map(({ path }) => path)).toEqual(
    ['a', 'b', 'c'].map((name) => `actions/team/${name}`),
  );
});

const anchors = (count) => Array.from({ length: count }, (_, n) => `k${n}: &a${n} x`).join('\n');
const keys = (count) => Array.from({ length: count }, (_, n) => `  k${n}: 1`).join('\n');
const laughs = Array.from(
  { length: 12 },
  (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`).join()}]`,
);
test.each([
  ['a file over 16 MB', '#'.repeat(2 ** 24 + 1), 'larger than 16 MB'],
  [
    'a document over 1 MB',
    `a: [${'some text,'.repeat(2 ** 20)}]`,
    'line 1: the document is larger than 1 MB',
  ],
  ['a list without end', `[${'1,'.repeat(2 ** 22)}]`, 'more than 100000 documents'],
  ['64 levels', nested(64), 'more than 63 levels'],
  ['a million levels', '['.repeat(1e6), 'more than 63 levels'],
  ['aliases that multiply', `a0: &a0 x\n${laughs.join('\n')}`, 'more than 5000 anchors'],
  [
    'many merges of a large map',
    `- &a\n${keys(20_000)}\n${'- {<<: *a}\n'.repeat(200)}`,
    'aliases stand for more than 16 MB',
  ],
  [
    'aliases of aliases',
    `z: &z []\na: &a [${'*z,'.repeat(900)}]\nb: [${'*a,'.repeat(900)}]`,
    'more than 5000 anchors',
  ],
  ['a merge of itself', '&a {<<: *a}', 'aliases cannot be expanded'],
  ['aliases of a long text', `a: &a ${'x'.repeat(1e5)}\nb: [${'*a,'.repeat(50)}]`, 'larger than 1 MB'],
  ['30,000 anchors', anchors(30_000), 'line 1: it has more than 5000 anchors and aliases'],
  ['as many in several documents', Array(10).fill(anchors(3000)).join('\n---\n'), 'more than 5000 anchors'],
  ['60,000 values', `a: [${'1,'.repeat(60_000)}]`, 'more than 50000 values'],
  ['an alias of itself', '&a {b: *a}', 'more than 63 levels'],
  ['a repeated key', '{"a": 1,\n"a": 2}', 'line 2: the key "a" is repeated'],
  ['a list with a gap', '[{},\n,{}]', 'line 2: Unexpected ,'],
  ['an unknown tag', 'a: !secret b', 'Unresolved tag'],
  ['broken YAML', `${yaml('a')}---\na: [1\nb: 2`, 'in.yaml, line 6'],
  ['UTF-16', Buffer.from(`\uFEFF${yaml('a')}`, 'utf16le'), 'is not UTF-8'],
  ['nothing', '# only this\n', 'there is no document'],
  ['a scalar', 'hello', 'document 1 (line 1): must be a map'],
  ['a mistyped kind', 'kind: Keycloack', 'did you mean Keycloak?'],
  ['a short kind', 'kind: action', 'did you mean SharedServiceAction?'],
  ['a name that is a number', yaml('12345'), 'metadata.name: must be text, not a number; put it in quotes'],
  ['a malformed cluster id', [cluster('a', { id: '/subscriptions/x' })], 'id: must have the form'],
  [
    'one resource twice',
    `${yaml('a')}---\n${yaml('a')}`,
    'document 2 (line 5): action/a is also declared in',
  ],
  ['one cluster in two casings', [cluster('a'), cluster('A')], 'is also declared in'],
])('refuses %s', async (_, content, cause) => {
  expect(await causeOf(read(content))).toContain(cause);
});

test('refuses a namespace that contradicts -n', async () => {
  expect(await causeOf(read([action('a', {}, {}, { namespace: 'one' })], 'two'))).toContain(
    'is one, but -n says two',
  );
});

test('takes any number of documents with a few anchors each', () => {
  expect(parseDocuments(Array(600).fill(anchors(10)).join('\n---\n'), 'f')).toHaveLength(600);
});

test.each([
  ['JSON', '[\n  {"a": [1, 2]},\n\n  {"b": "x,y"}\n  , {"c": 3},\n]'],
  ['YAML', '# list\n  - a:\n    - 1\n  - b: x,y # -\n  - c: 3\n'],
])('tells the line of each item of a %s list, though it reads one at a time', (_, text) => {
  expect(parseDocuments(text, 'f').map(({ origin, content }) => [origin, Object.keys(content)])).toEqual([
    ['f, document 1 (line 2)', ['a']],
    ['f, document 2 (line 4)', ['b']],
    ['f, document 3 (line 5)', ['c']],
  ]);
});

test('takes 63 levels, and a list of documents that is over 1 MB in all', () => {
  expect(parseDocuments(`[${nested(63)}]`, 'f')).toHaveLength(1);
  expect(parseDocuments(JSON.stringify(Array(30).fill({ a: 'x'.repeat(1e5) })), 'f')).toHaveLength(30);
});

test('reads any JSON object as JSON.parse does, `__proto__` included', async () => {
  const key = fc.oneof(fc.constantFrom('__proto__', '<<', 'null', '1.10'), fc.string({ unit: 'binary' }));
  const property = fc.property(key, fc.jsonValue({ maxDepth: 3, stringUnit: 'binary' }), (name, value) => {
    const text = JSON.stringify({ [name]: value });
    expect(JSON.stringify(parseDocuments(text, 'f')[0].content)).toBe(text);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test('any text survives being written as YAML and read again', async () => {
  const text = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.string({ unit: fc.constantFrom(...'a0 :#-\n\t\r"\'\\<|~.'.split('')) }),
  );
  const roundTrip = fc.asyncProperty(text, text, async (key, value) => {
    const data = { spec: { [`k${key}`]: value, list: [key, value] } };
    expect(parseDocuments(await formatted(data, 'yaml'), 'x')[0].content).toEqual(data);
  });
  await fc.assert(roundTrip, { seed: 1, numRuns: 1000 });
});

test('a loop of links ends', async () => {
  mkdirSync(join(dir, 'loop/inner'), { recursive: true });
  writeFileSync(join(dir, 'loop/inner/a.yaml'), yaml('a'));
  symlinkSync('..', join(dir, 'loop/inner/up'));
  expect((await readFiles([join(dir, 'loop')], true)).documents).toHaveLength(1);
});

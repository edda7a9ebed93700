// Bad files as large as a file may be. The command has a small heap, so one that it tried to hold would crash it.
import { expect, test } from 'vitest';
import { MAX_FILE_BYTES } from '../../src/contract/limits.ts';
import { action } from '../api/documents.ts';
import { start } from './running.ts';

const MB = 2 ** 20;
const filled = (unit, size = MAX_FILE_BYTES - 100) => unit.repeat(Math.floor(size / unit.length));
const stairs = (line) => Array.from({ length: 4000 }, (_, depth) => `${' '.repeat(depth)}${line}\n`).join('');

function run(args, input) {
  const env = {
    NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --max-old-space-size=400`,
    IDSYNC_URL: 'http://127.0.0.1:1',
  };
  return start([...args, '-f', '-'], { input, env }).done;
}

test.each<[string, () => string, string]>([
  ['closing brackets', () => filled(']', MB), 'line 1: Unexpected flow-seq-end'],
  ['closing brackets after a document', () => `a: 1\n${filled('}')}`, 'line 2: Unexpected flow-map-end'],
  ['faults within one document', () => `{${filled(',', 499_000)}}`, 'line 1: Unexpected ,'],
  ['unknown tags', () => `a: [${filled('!x ,', 300_000)}]`, 'Unresolved tag'],
  ['empty documents', () => filled('---\n'), 'more than 100000 documents'],
  ['empty maps', () => filled('---\n{}\n'), 'more than 100000 documents'],
  ['ends of documents', () => `a: 1\n${filled('...\n')}`, 'more than 100000 documents'],
  ['comments', () => filled('#\n'), 'more than 500000 tokens'],
  ['blank lines', () => filled(`---\n${filled('\n', 400_000)}`), 'more than 8000000 tokens'],
  [
    'blank lines and then comments',
    () => `${filled(`---\na: 1\n${'\n'.repeat(250_000)}#\n${' #\n'.repeat(80_000)}`, 8 * MB)}]`,
    'Unexpected flow-seq-end',
  ],
  ['nested flow maps', () => filled('{a: '), 'more than 63 levels'],
  ['nested block lists', () => filled('- '), 'more than 63 levels'],
  ['nested block maps', () => stairs('a:'), 'more than 63 levels'],
  ['one text', () => `a: "${filled('x\n ')}"`, 'larger than 1 MB'],
  [
    'a list of large documents',
    () => `[${filled(`{"a":[${filled('{},', 140_000)}1]},`)}]`,
    'more than 1000000 values',
  ],
  [
    'a list with an anchor',
    () => `- &a {}\n${filled('- [1, 2, 3, 4, 5]\n')}`,
    'the limit for a list with anchors',
  ],
  [
    'aliases',
    () => filled(`---\na: &a x\nb: [${filled('*a,', 3000)}]\n`),
    'more than 5000 anchors and aliases',
  ],
  [
    'good documents in a JSON list, and then a fault',
    () => `[${filled(`${JSON.stringify(action('a'), null, 2)},\n`)}{"a": 1, "a": 2}]`,
    'the key "a" is repeated',
  ],
])('a file full of %s is refused', async (_, text, cause) => {
  const { code, stderr } = await run(['apply'], text());
  expect({ code, stderr: stderr.slice(0, 500) }).toEqual({ code: 1, stderr: expect.stringContaining(cause) });
});

test('so is a connection that no vault would hold', async () => {
  const { code, stderr } = await run(['secret', 'set', 'sso'], `{"realms": [${filled('1,')}1]}`);
  expect({ code, stderr: stderr.slice(0, 500) }).toEqual({
    code: 1,
    stderr: expect.stringContaining('larger than 25 KB'),
  });
});

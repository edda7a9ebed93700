import { spawnSync } from 'node:child_process';
import { describe, expect, test, vi } from 'vitest';
import { registerController, z } from '../../src/index.ts';
import { strict } from '../../src/runtime/strict.ts';
import { validate } from '../../src/runtime/validation.ts';

test('importing the package needs no settings, registers nothing, and gives these names', () => {
  const script = "console.log(Object.keys(await import('idsync')).join(' '))";
  const env = { NODE_OPTIONS: process.env.NODE_OPTIONS };
  const { stdout, stderr } = spawnSync(process.execPath, ['--input-type=module', '-e', script], {
    env,
    encoding: 'utf8',
  });
  // With no host, @azure/functions warns of each registration.
  expect(stderr).toBe('');
  expect(stdout.trim().split(' ')).toEqual([
    'BlockedError',
    'RetryableError',
    'RetryableWithDelayError',
    'backoff',
    'classify',
    'diffOwned',
    'jitter',
    'parseDuration',
    'readSettings',
    'registerController',
    'setCondition',
    'setting',
    'z',
  ]);
});

test('idsync/testing gives one name, and the example controller passes its tests on it', async () => {
  expect(Object.keys(await import('../../src/testing/index.ts'))).toEqual(['testController']);
  const args = ['--test-reporter=tap', 'examples/controller/team.test.js'];
  const { status, stdout } = spawnSync(process.execPath, args, { encoding: 'utf8' });
  expect(status, stdout).toBe(0);
  expect(stdout).toContain('# pass 4');
});

test.each([
  ['my kind', 'letters and digits'],
  ['Keycloak', "idsync's own"],
  ['Keycloakuser', "idsync's own"],
  ['SharedServiceSlice', "idsync's own"],
])('a controller for %j is refused', (kind, why) => {
  vi.stubEnv('COSMOS', 'AccountEndpoint=http://127.0.0.1:1/;AccountKey=a2V5;');
  expect(() => registerController({ kind, spec: z.object({}) } as any)).toThrow(why);
});

describe("a custom kind's spec", () => {
  const leaf = z.object({ size: z.number() });
  const tree: any = z.object({
    size: z.number(),
    get next() {
      return tree.optional();
    },
  });
  const lazy: any = z.lazy(() => z.object({ size: z.number(), next: lazy.optional() }));
  const asIs = (value) => value;

  test.each([
    ['an object', leaf, asIs],
    ['an optional field', z.object({ a: leaf.optional() }), (a) => ({ a })],
    ['a list with a default', z.array(leaf).default([]), (a) => [a]],
    ['a map', z.record(z.string(), leaf), (a) => ({ a })],
    ['a tuple', z.tuple([leaf]), (a) => [a]],
    ['a union', z.union([z.string(), leaf]), asIs],
    [
      'a tagged union',
      z.discriminatedUnion('t', [leaf.extend({ t: z.literal('x') })]),
      (a) => ({ ...a, t: 'x' }),
    ],
    ['an intersection', leaf.and(z.object({ b: z.number() })), (a) => ({ ...a, b: 1 })],
    ['a refined object', leaf.refine(({ size }) => size > 0), asIs],
    ['a transformed object', leaf.transform(({ size }) => size), asIs],
    ['a recursive object', tree, (next) => ({ size: 1, next })],
    ['a lazy object', lazy, (next) => ({ size: 1, next })],
  ])('refuses an unknown field in %s', (_, schema, wrap) => {
    const good = wrap({ size: 1 });
    const bad = wrap({ size: 1, sise: 2 });
    expect(schema.safeParse(good).success).toBe(true);
    expect(strict(schema).parse(good)).toEqual(schema.parse(good));
    expect(strict(schema).safeParse(bad).success).toBe(false);
    expect(schema.safeParse(bad).success).toBe(true);
  });

  test('suggests the field that was meant', () => {
    expect(validate(strict(z.object({ a: leaf })), { a: { size: 1, sise: 2 } }, 'spec')).toMatchObject({
      message: 'spec.a.sise: unknown field; did you mean size?',
    });
  });

  test('keeps its refinements, and a loose object stays loose', () => {
    expect(strict(leaf.refine(({ size }) => size > 0)).safeParse({ size: 0 }).success).toBe(false);
    expect(strict(leaf.loose()).parse({ size: 1, more: 2 })).toEqual({ size: 1, more: 2 });
  });
});

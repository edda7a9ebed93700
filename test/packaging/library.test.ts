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
    ['a nullable, read-only object', leaf.readonly().nullable(), asIs],
    ['a field that is made required', z.object({ a: leaf.optional() }).required(), (a) => ({ a })],
    ['an exactly optional field', z.object({ a: leaf.exactOptional() }), (a) => ({ a })],
    ['an object with a prefault', leaf.prefault({ size: 0 }), asIs],
    ["an object's further fields", z.object({}).catchall(leaf), (a) => ({ a })],
    ['a partial map', z.partialRecord(z.enum(['a', 'b']), leaf), (a) => ({ a })],
    ['a loose map', z.looseRecord(z.string().max(1), leaf), (a) => ({ a, other: 1 })],
    ["a tuple's rest", z.tuple([z.string()], leaf), (a) => ['x', a]],
    ['an exclusive union', z.xor([z.string(), leaf]), asIs],
    ['a preprocessed object', z.preprocess((text) => JSON.parse(String(text)), leaf), JSON.stringify],
    [
      'a codec',
      z.codec(leaf, z.number(), { decode: ({ size }) => size, encode: (size) => ({ size }) }),
      asIs,
    ],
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

  test('takes the option of a union that knows every field', () => {
    const schema = strict(z.union([leaf, leaf.extend({ colour: z.string() })]));
    expect(schema.parse({ size: 1, colour: 'red' })).toEqual({ size: 1, colour: 'red' });
  });

  test('keeps its messages, its limits, its fallbacks, and defaults that are made anew each time', () => {
    let made = 0;
    const schema = strict(
      z
        .array(leaf, 'needs leaves')
        .max(1, 'too many')
        .default(() => [{ size: ++made }]),
    );
    expect([schema.parse(undefined), schema.parse(undefined)]).toEqual([[{ size: 1 }], [{ size: 2 }]]);
    expect(validate(schema, 1, 'spec')).toMatchObject({ message: 'spec: needs leaves' });
    expect(validate(schema, [{ size: 1 }, { size: 2 }], 'spec')).toMatchObject({ message: 'spec: too many' });
    expect(strict(leaf.catch({ size: 0 })).parse({ size: 'x' })).toEqual({ size: 0 });
  });

  test('keeps its refinements, and a loose object stays loose', () => {
    expect(strict(leaf.refine(({ size }) => size > 0)).safeParse({ size: 0 }).success).toBe(false);
    expect(strict(leaf.loose()).parse({ size: 1, more: 2 })).toEqual({ size: 1, more: 2 });
  });
});

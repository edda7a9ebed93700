import * as fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { readAhead } from '../../src/runtime/read-ahead.ts';
import { save } from '../../src/runtime/store.ts';
import { memoryStore } from '../../src/testing/memory-store.ts';

const OF_A = [['kind', '=', 'a']] as const;
const query = (store) => store.query({ partition: 'p', where: OF_A, limit: 100 });

function storeWith(...ids) {
  const store: any = memoryStore(() => 0);
  for (const id of ids) store.put({ id, partitionKey: 'p', kind: id[0] });
  return store;
}

test('what was expected takes one query, and what is asked again is read again', async () => {
  const store = storeWith('a1', 'a2', 'b1');
  const [reads, queries] = [vi.spyOn(store, 'read'), vi.spyOn(store, 'query')];
  const ahead = await readAhead(store, 'p', { ids: ['b1', 'b2'], queries: [OF_A] });
  expect([(await ahead.read('p', 'b1'))?.id, await ahead.read('p', 'b2')]).toEqual(['b1', undefined]);
  expect((await query(ahead)).documents.map(({ id }) => id)).toEqual(['a1', 'a2']);
  expect([reads.mock.calls.length, queries.mock.calls.length]).toEqual([0, 1]);

  store.drop('p', 'b1');
  store.drop('p', 'a1');
  expect([await ahead.read('p', 'b1'), (await query(ahead)).documents.length]).toEqual([undefined, 1]);
});

test('more than a page of it is not taken for all', async () => {
  const store = storeWith(...Array.from({ length: 120 }, (_, index) => `a${index}`), 'b1');
  const ahead = await readAhead(store, 'p', { ids: ['b1'], queries: [OF_A] });
  expect([(await ahead.read('p', 'b1'))?.id, (await query(ahead)).continuation]).toEqual([
    'b1',
    expect.any(String),
  ]);
});

test('a run sees its own writes', async () => {
  const id = fc.constantFrom('a1', 'a2', 'b1', 'b2');
  const writes = fc.array(fc.tuple(id, fc.constantFrom('a', 'b', undefined)), { maxLength: 3 });
  const property = fc.asyncProperty(writes, id, async (all, asked) => {
    const store = storeWith('a1', 'b1');
    const ahead = await readAhead(store, 'p', { ids: ['a1', 'b1', 'b2'], queries: [OF_A] });
    for (const [name, kind] of all) {
      const stored = store.get('p', name);
      if (kind) await save(ahead, stored, { id: name, partitionKey: 'p', kind });
      else if (stored) await ahead.remove(stored);
    }
    expect([await ahead.read('p', asked), (await query(ahead)).documents]).toEqual([
      await store.read('p', asked),
      (await query(store)).documents,
    ]);
  });
  await fc.assert(property, { seed: 1 });
});

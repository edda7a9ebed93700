import { describe, expect, test } from 'vitest';
import { BlockedError, ConflictError } from '../../src/reconcile/errors.ts';
import { JanitorClient } from '../../src/runtime/janitor-client.ts';
import { withVerdict } from '../../src/runtime/resources.ts';
import { ScopedClient } from '../../src/runtime/scoped-client.ts';
import { memoryStore } from '../../src/testing/memory-store.ts';
import { COMPLETE, resource } from './widgets.ts';

const scope = { namespace: 'default', environment: 'dev' };
const clock = { now: () => 0 };
const owner = { kind: 'Widget', name: 'w' };
const part = (name, spec = {}) => ({ kind: 'Part', name, spec });

function storeWith(...documents) {
  const store = memoryStore();
  for (const document of documents) store.put(document);
  return store;
}

describe('a ScopedClient', () => {
  test('stamps its environment on what it creates, and writes only changes', async () => {
    const client = new ScopedClient(storeWith(), scope, clock);
    const first = await client.apply(part('a'));
    expect(first.metadata).toMatchObject({ labels: { environment: 'dev' }, generation: 1 });
    expect(await client.apply(part('a'))).toBe(first);
    expect(await client.apply(part('a', { size: 2 }))).toMatchObject({ metadata: { generation: 2 } });
    expect(await client.list('Part')).toMatchObject([{ spec: { size: 2 } }]);
    await client.delete(part('a'));
    expect(await client.get(part('a'))).toBeUndefined();
  });

  test.each([{ environment: 'prod' }, {}])(
    'cannot see, delete or take over one labelled %j',
    async (labels) => {
      const store = storeWith(resource('Part', 'a', {}, { labels }));
      const before = store.all();
      const client = new ScopedClient(store, scope, clock);
      expect([await client.get(part('a')), await client.list('Part')]).toEqual([undefined, []]);
      await client.delete(part('a'));
      await expect(client.apply(part('a', { size: 2 }))).rejects.toThrow(BlockedError);
      expect(store.all()).toEqual(before);
    },
  );

  test('sets labels, leaves them if none are given, and lists by all of them', async () => {
    const client = new ScopedClient(storeWith(), scope, clock);
    const names = async (labels) => (await client.list('Part', { labels })).map(({ id }) => id);
    await client.apply({ ...part('a'), labels: { team: 'ops', 'example.com/tier': '1' } });
    await client.apply({ ...part('b'), labels: { team: 'ops' } });
    await client.apply(part('a'));
    expect(await names({ team: 'ops' })).toEqual(['Part:a', 'Part:b']);
    expect(await names({ team: 'ops', 'example.com/tier': '1' })).toEqual(['Part:a']);

    const { metadata } = await client.apply({ ...part('a'), labels: { team: 'dev' } });
    expect([metadata.labels, metadata.generation]).toEqual([{ team: 'dev', environment: 'dev' }, 1]);
    await expect(client.apply({ ...part('c'), labels: { environment: 'prod' } })).rejects.toThrow(
      BlockedError,
    );
  });

  test('cannot see another namespace', async () => {
    const client = new ScopedClient(
      storeWith({ ...resource('Part', 'a'), partitionKey: 'other' }),
      scope,
      clock,
    );
    expect([await client.get(part('a')), await client.list('Part')]).toEqual([undefined, []]);
  });

  test('only marks a resource that has finalizers', async () => {
    const store = storeWith(resource('Part', 'a', {}, { finalizers: ['theirs'] }));
    await new ScopedClient(store, scope, clock).delete(part('a'));
    expect(store.all()).toMatchObject([{ metadata: { deletionTimestamp: '1970-01-01T00:00:00Z' } }]);
  });
});

describe('a JanitorClient', () => {
  const janitor = (store, ownership = {}) =>
    new JanitorClient(store, scope, clock, { owner, remembered: [], confirm: async () => {}, ...ownership });

  test.each([
    ["another owner's child", { owner: { kind: 'Widget', name: 'other' } }],
    ["the child of another kind's owner of the same name", { owner: { kind: 'Gadget', name: 'w' } }],
    ["its namesake's child in another environment", { owner, labels: { environment: 'prod' } }],
    ['a resource with no owner', {}],
  ])('can never reach %s', async (_, metadata) => {
    const store = storeWith(resource('Part', 'a', {}, metadata));
    const before = store.all();
    const client = janitor(store);
    await expect(client.apply(part('a', { size: 2 }))).rejects.toThrow(BlockedError);
    await client.delete(part('a'));
    await client.sweep();
    expect([store.all(), client.changed]).toEqual([before, false]);
  });

  test('knows a child that lost its owner to an overwrite', async () => {
    const store = storeWith(resource('Part', 'a'), resource('Part', 'b'));
    const client = janitor(store, { remembered: ['Part:a', 'Part:b'] });
    await client.apply(part('a'));
    await client.sweep();
    expect(store.all()).toMatchObject([{ id: 'Part:a', metadata: { owner } }]);
  });

  test('tells whether any child changed and whether all are ready', async () => {
    const store = storeWith();
    async function pass(spec) {
      const client = janitor(store);
      await client.apply(part('a', spec));
      return [client.changed, client.allReady];
    }
    expect(await pass({ size: 1 })).toEqual([true, false]);
    store.put(withVerdict(store.all()[0], COMPLETE, [], 0));
    expect(await pass({ size: 1 })).toEqual([false, true]);
    expect(await pass({ size: 2 })).toEqual([true, false]);
  });

  test('deletes nothing on a decision that is out of date', async () => {
    const store = storeWith(resource('Part', 'a', {}, { owner }));
    const confirm = () => Promise.reject(new ConflictError('an input changed'));
    await expect(janitor(store, { confirm }).sweep()).rejects.toThrow(ConflictError);
    expect(store.all()).toHaveLength(1);
  });
});

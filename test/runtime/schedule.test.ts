import { describe, expect, test } from 'vitest';
import { BlockedError, ConflictError, RetryableWithDelayError } from '../../src/reconcile/errors.ts';
import { drain, HOUR, MINUTE, SECOND } from '../support/memory-app.ts';
import { key, probe } from './probe.ts';

const failWith = (error) => () => Promise.reject(error);
const putMany = (app, length, prefix = 'k') => Array.from({ length }, (_, n) => app.put(`${prefix}${n}-`));

async function ranOnce(work?, settings?) {
  const app = probe(settings);
  if (work) app.work = work;
  app.put();
  await app.poll();
  return app;
}

describe('how a pass ends', () => {
  test.each([
    ['success', undefined, 'succeeded', 30 * MINUTE],
    ['success with a time', () => ({ type: 'done', after: 7000 }), 'succeeded', 7000],
    ['waiting', () => ({ type: 'waiting', after: 3000, message: 'm' }), 'waiting', 3000],
    ['an unknown error', failWith(new TypeError('m')), 'failing', SECOND],
    ['a thrown null', failWith(null), 'failing', SECOND],
    ['an error with a delay', failWith(new RetryableWithDelayError('m', 9000)), 'failing', 9000],
  ])('after %s the key runs again when due, and no sooner', async (_, work, state, after) => {
    const app = await ranOnce(work, { catchUpDelay: 0 });
    expect(await app.record()).toMatchObject({ state });
    await app.tickAfter(after - 1);
    expect(app.runs).toHaveLength(1);
    await app.tickAfter(1);
    expect(app.runs).toHaveLength(2);
  });

  test('the backoff doubles up to its limit, and success resets it', async () => {
    const app = await ranOnce(failWith(new Error('down')), { maxBackoff: 10 * SECOND });
    const delays: number[] = [];
    while (delays.length < 6) {
      delays.push(await app.dueIn());
      await app.tickAfter(delays.at(-1));
    }
    expect(delays).toEqual([1000, 2000, 4000, 8000, 10_000, 10_000]);
    expect(await app.record()).toMatchObject({ failures: 7, message: 'down' });
    app.work = () => undefined;
    await app.tickAfter(10 * SECOND);
    expect(await app.record()).toMatchObject({ state: 'succeeded', failures: 0 });
    expect((await app.record()).message).toBeUndefined();
  });

  test('a blocked key runs again only on a change or on request', async () => {
    const app = await ranOnce(failWith(new BlockedError('no')));
    for (let hour = 0; hour < 3; hour++) await app.tickAfter(HOUR);
    expect(app.runs).toEqual(['a1']);
    app.put('a', 2);
    await app.poll();
    await app.force(key());
    await app.tick();
    expect(app.runs).toEqual(['a1', 'a2', 'a2']);
  });

  test('a blocked key whose document is removed loses its record', async () => {
    const app = await ranOnce(failWith(new BlockedError('no')));
    app.services.drop('p', 'a');
    await app.tickAfter(HOUR);
    expect(await app.record()).toBeUndefined();
  });

  test('an etag conflict is read again and rerun, and loses no write', async () => {
    const app = probe();
    app.work = async (document, run) => {
      if (document.value === 1) app.put('a', 2);
      await run.store.replace({ ...document, done: true });
    };
    await app.deliver(app.put());
    expect(app.services.get('p', 'a')).toMatchObject({ value: 2, done: true });
    expect(await app.record()).toMatchObject({ state: 'succeeded', runs: 1 });
  });

  test('conflicts that go on leave the key due at once, with no failure', async () => {
    const app = probe();
    app.work = () => app.clock.sleep(SECOND).then(failWith(new ConflictError('stale')));
    await app.deliver(app.put());
    expect(await app.record()).toMatchObject({ failures: 0, dueAt: app.clock.now() });
  });
});

describe('the Cosmos trigger', () => {
  test('runs each key of a batch once, on what is stored now', async () => {
    const app = probe();
    const batch = [app.put('a', 1), app.put('a', 2), app.put('b', 1)];
    app.put('a', 3);
    await app.deliver(...batch);
    expect(app.runs).toEqual(['a3', 'b1']);
  });

  test('runs MAX_CONCURRENT_RECONCILES keys at a time', async () => {
    const app = probe({ maxConcurrentReconciles: 3 });
    app.work = () => app.clock.sleep(SECOND);
    const start = app.clock.now();
    await app.deliver(...putMany(app, 7));
    const seconds = app.state.all().map((record) => (record.startedAt - start) / SECOND);
    expect(seconds).toEqual([0, 0, 0, 1, 1, 1, 2]);
  });

  test("one key's failure goes into its own record, and touches no other", async () => {
    const app = probe();
    app.work = ({ id }) => (id === 'a' ? Promise.reject(new Error('bad')) : undefined);
    await app.deliver(app.put('a'), app.put('b'));
    expect(await app.record('a')).toMatchObject({ state: 'failing', message: 'bad' });
    expect(await app.record('b')).toMatchObject({ state: 'succeeded' });
  });

  test('a failed read of the document does not make it throw', async () => {
    const app = probe();
    app.intercept('services read', failWith(new Error('503')));
    await app.deliver(app.put());
    expect(await app.record()).toMatchObject({ state: 'failing' });
  });

  test('throws when a record cannot be written, and its retry repeats only that key', async () => {
    const app = probe();
    const batch = [app.put('a'), app.put('b')];
    const restore = app.intercept('state create', (proceed, record) =>
      record.key === 'a' ? Promise.reject(new Error('503')) : proceed(),
    );
    await expect(app.deliver(...batch)).rejects.toThrow('503');
    restore();
    await app.deliver(...batch);
    expect(app.runs).toEqual(['a1', 'b1', 'a1']);
  });

  test('a document with no partition key holds up no other', async () => {
    const app = probe();
    await app.deliver({ id: 'lost', _etag: '1', _ts: 1 }, app.put());
    expect(app.runs).toEqual(['a1']);
  });
});

describe('no loops', () => {
  const write = async (document, run) => {
    await run.store.replace({ ...document, tries: (document.tries ?? 0) + 1 });
  };
  const writeAndFail = (document, run) => write(document, run).then(failWith(new Error('down')));

  test("the echo of a pass's own write ends in no run and no write, on any instance", async () => {
    const app = await ranOnce(write);
    app.operations.length = 0;
    await drain(app);
    expect(app.operations).toEqual([]);
    await app.deliver(app.services.get('p', 'a'));
    expect([app.runs, app.writes()]).toEqual([['a1'], []]);
  });

  test('nor does the echo of a write that the same run then replaced', async () => {
    let first;
    const app = await ranOnce(async (document, run) => {
      first = await run.store.replace({ ...document, step: 1 });
      await run.store.replace({ ...first, step: 2 });
    });
    await app.deliver(first);
    expect(app.runs).toEqual(['a1']);
  });

  test('neither an echo, a late event nor the catch-up cuts a backoff short', async () => {
    const app = probe({ requeueAfterOnError: 5 * MINUTE });
    app.work = writeAndFail;
    const first = app.put();
    await drain(app);
    const record = await app.record();
    await app.deliver(first, app.services.get('p', 'a'));
    await app.tickAfter(MINUTE);
    expect([app.runs, await app.record()]).toEqual([['a1'], record]);
  });

  test('a changed input does cut it short', async () => {
    const app = await ranOnce(writeAndFail);
    app.put('a', 2);
    await drain(app);
    expect(app.runs).toEqual(['a1', 'a2']);
  });
});

describe('the timer', () => {
  test('catches up on a change once CATCH_UP_DELAY has passed, and only once', async () => {
    const app = probe();
    app.put();
    await app.tickAfter(29 * SECOND);
    expect(app.runs).toEqual([]);
    await app.tickAfter(3 * SECOND);
    app.operations.length = 0;
    await app.tickAfter(MINUTE);
    expect([app.runs, app.operations]).toEqual([['a1'], ['state query', 'services query']]);
  });

  test('misses no document that shares a second with one already handled', async () => {
    const app = probe({ catchUpDelay: 0 });
    for (let n = 0; n < 8; n++) {
      app.put(`k${n}-`);
      await app.tickAfter(400);
    }
    await app.tickAfter(2 * SECOND);
    expect(app.runs).toHaveLength(8);
  });

  test('pages through more documents of one second than a page holds', async () => {
    const app = probe();
    putMany(app, 250);
    await app.tickAfter(MINUTE);
    expect(new Set(app.runs).size).toBe(250);
    await app.tickAfter(HOUR);
    expect(app.runs).toHaveLength(500);
  });

  test('does not move its watermark past a key whose record could not be written', async () => {
    const app = probe();
    app.put();
    const restore = app.intercept('state create', (proceed, { type }) =>
      type === 'schedule' ? Promise.reject(new Error('503')) : proceed(),
    );
    await expect(app.tickAfter(MINUTE)).rejects.toThrow('503');
    restore();
    await app.tick();
    expect(await app.record()).toMatchObject({ state: 'succeeded' });
  });

  test('shares its time budget between both halves, and leaves the rest to later ticks', async () => {
    const app = probe({ tickBudget: 10 * SECOND, maxConcurrentReconciles: 1, requeueAfter: HOUR });
    await app.deliver(...putMany(app, 30, 'due'));
    await app.tickAfter(MINUTE);
    putMany(app, 30, 'new');
    app.runs.length = 0;
    app.work = () => app.clock.sleep(SECOND);
    await app.tickAfter(HOUR);
    for (const half of ['due', 'new']) {
      expect([4, 5, 6, 7]).toContain(app.runs.filter((run) => run.startsWith(half)).length);
    }
    for (let tick = 0; tick < 6; tick++) await app.tick();
    expect([app.runs.length, new Set(app.runs).size]).toEqual([60, 60]);
  });

  test('runs and rewrites a record that it cannot read', async () => {
    const app = await ranOnce();
    app.state.put({ ...app.state.all()[0], visitAt: 0, failures: 'many' });
    await app.tick();
    expect(await app.record()).toMatchObject({ state: 'succeeded', failures: 0 });
    expect(app.runs).toHaveLength(2);
  });
});

test('a requested run is forced, past any backoff, and the next one is not', async () => {
  const app = await ranOnce(failWith(new RetryableWithDelayError('later', HOUR)));
  const forced: boolean[] = [];
  app.work = (_, run) => void forced.push(run.forced);
  await app.force(key());
  await app.tick();
  await app.tickAfter(HOUR);
  expect(forced).toEqual([true, false]);
});

test('a burst that is seen again costs one query, and its one change still runs', async () => {
  const app = probe();
  const documents = putMany(app, 150);
  await app.poll();
  app.runs.length = app.operations.length = 0;
  await app.deliver(...documents.slice(0, -1), app.put('k149-', 2));
  expect(app.runs).toEqual(['k149-2']);
  expect(app.operations.filter((name) => name.startsWith('state'))).toEqual([
    'state query',
    'state read',
    'state replace',
  ]);
});

test("a record of the same name in another partition hides no key's news", async () => {
  const app = probe();
  const documents = putMany(app, 5);
  await app.poll();
  for (const record of app.state.all()) {
    app.state.drop(record.partitionKey, record.id);
    app.state.put({ ...record, partitionKey: 'other' });
  }
  await app.deliver(...documents);
  expect(app.runs).toHaveLength(10);
});

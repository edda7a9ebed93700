import { describe, expect, test } from 'vitest';
import { backoff, isLeased, leased, newSchedule, requested, settle } from '../../src/reconcile/schedule.ts';
import { byKey, isNews } from '../../src/reconcile/wakes.ts';
import { advance, nextWindow } from '../../src/reconcile/watermark.ts';

const timing = { requeueAfter: 100_000, requeueAfterOnError: 1000, maxBackoff: 300_000, jitterFactor: 0.7 };
const NOW = 1_000_000;

test.each([
  [1, 0, 1000],
  [2, 0, 2000],
  [4, 0.5, 10_800],
  [9, 0, 256_000],
  [9, 0.5, 300_000],
  [5000, 0.9, 300_000],
])('after failure %i, with r %d, the backoff is %i ms', (failures, random, ms) => {
  expect(backoff(failures, timing, random)).toBe(ms);
});

describe('settling a record', () => {
  const failing: any = { ...newSchedule(0), state: 'failing', failures: 2, message: 'old' };
  const after = (outcome, record = failing, answers?) =>
    settle(record, { outcome, startedAt: 1, seen: {}, memo: undefined, answers }, NOW, 0.5, timing);

  test.each([
    [{ type: 'done' }, 'succeeded', 0, NOW + 135_000],
    [{ type: 'done', after: 7 }, 'succeeded', 0, NOW + 7],
    [{ type: 'retry', message: 'm' }, 'failing', 3, NOW + 5400],
    [{ type: 'delay', message: 'm', after: 900_000 }, 'failing', 3, NOW + 900_000],
    [{ type: 'blocked', message: 'm' }, 'blocked', 2, null],
    [{ type: 'waiting', message: 'm', after: 7 }, 'waiting', 0, NOW + 7],
    [{ type: 'throttled', message: 'm', after: 7 }, 'throttled', 2, NOW + 7],
    [{ type: 'continue' }, 'waiting', 0, NOW],
    [{ type: 'conflict' }, 'waiting', 2, NOW],
  ])('after %j it is %s with %i failures, due at %s', (outcome: any, state, failures, dueAt) => {
    expect(after(outcome)).toMatchObject({ state, failures, dueAt, message: outcome.message });
  });

  test('a request stands until a run that began after it has ended', () => {
    const once = requested(failing, true, 0);
    expect(after({ type: 'done' }, once, 1)).toMatchObject({ request: undefined, dueAt: NOW + 135_000 });
    expect(after({ type: 'conflict' }, once, 1).request).toEqual(once.request);
    expect(after({ type: 'blocked' }, requested(once, false, 0), 1)).toMatchObject({
      request: { force: true },
      dueAt: NOW,
    });
  });

  test('a leased key falls due when its lease ends, and settling releases it', () => {
    const record = leased(failing, { holder: 'me' }, NOW, 60);
    expect([isLeased(record, NOW + 59), isLeased(record, NOW + 60)]).toEqual([true, false]);
    expect([record.visitAt, requested(record, false, NOW).visitAt]).toEqual([NOW + 60, NOW + 60]);
    expect(after({ type: 'done' }, record).lease).toBeUndefined();
  });

  test('a takeover is noted, and a renewal is not', () => {
    const record = leased(failing, { holder: 'me' }, 0, 60);
    expect(['me', 'you'].map((holder) => leased(record, { holder }, NOW, 60).leaseLostAt)).toEqual([
      undefined,
      NOW,
    ]);
  });
});

describe('wakes', () => {
  const ran = { ...newSchedule(0), state: 'succeeded', runs: 1, startedAt: 50, seen: { a: '1' } };
  const wake = (type, id, fingerprint) => ({ type, version: { id, fingerprint } });

  test.each([
    ['any wake of a new key', wake('dependency', 'b', '1'), undefined, true],
    ['a version that the last run saw', wake('changed', 'a', '1'), ran, false],
    ['another version', wake('dependency', 'a', '2'), ran, true],
    ['an own document that was not read', wake('changed', 'constructor', '1'), ran, true],
    ['a dependency that was not read', wake('dependency', 'b', '1'), ran, false],
  ])('whether %s is news', (_, each: any, record: any, news) => expect(isNews(each, record)).toBe(news));

  test('each key comes once, and partitions take turns', () => {
    const wakes: any = ['p1', 'p2', 'p1', 'p3', 'q1'].map(([partition, name]) => ({
      key: { partition, name },
    }));
    expect(byKey(wakes).map(({ key, wakes }) => `${key.partition}${key.name}×${wakes.length}`)).toEqual([
      'p1×2',
      'q1×1',
      'p2×1',
      'p3×1',
    ]);
  });
});

describe('the watermark', () => {
  test.each([
    [0, 100_999, { after: 0, through: 69 }],
    [0, 101_000, { after: 0, through: 70 }],
    [69, 100_999, undefined],
    [500, 100_999, undefined],
  ])('from second %i, at %i ms, covers only whole seconds that are 30 s old', (through, now, window) => {
    expect(nextWindow({ through }, now, 30_000)).toEqual(window);
  });

  test('keeps a half-read window as it was, and moves only at its end', () => {
    const partial = advance({ after: 5, through: 9 }, 'token');
    const resumed = nextWindow(partial, NOW, 0)!;
    expect([partial.through, resumed]).toEqual([5, { after: 5, through: 9, continuation: 'token' }]);
    expect(advance(resumed, undefined)).toEqual({ through: 9 });
  });
});

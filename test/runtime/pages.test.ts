import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { findAll, scan } from '../../src/runtime/store.ts';

const MINUTE = 60_000;
beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('a scan gives up on pages that never end', async () => {
  const query = vi.fn(async () => {
    vi.advanceTimersByTime(MINUTE);
    return { documents: [], continuation: query.mock.calls.length < 1000 ? 'more' : undefined };
  });
  await expect(findAll({ query } as any, { where: [] })).rejects.toThrow('had not ended after 10 minutes');
});

test("a slow reader's own time does not count", async () => {
  const query = async ({ continuation = 0 }) => ({
    documents: [continuation],
    continuation: [1, 2][continuation],
  });
  const read: unknown[] = [];
  for await (const document of scan({ query } as any, { where: [] })) {
    read.push(document);
    vi.advanceTimersByTime(60 * MINUTE);
  }
  expect(read).toEqual([0, 1, 2]);
});

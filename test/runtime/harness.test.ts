import { expect, test } from 'vitest';
import { BlockedError, RetryableWithDelayError, z } from '../../src/index.ts';
import { testController } from '../../src/testing/index.ts';
import { COMPLETE } from './widgets.ts';

const WIDGET = { kind: 'Widget', name: 'w', spec: {} };
const harness = (createOrUpdate): any =>
  testController({ kind: 'Widget', spec: z.object({}), createOrUpdate, delete: async () => undefined });

test('time passes only when it is told to, and every retry in it runs', async () => {
  let runs = 0;
  const app = harness(() => Promise.reject(new RetryableWithDelayError(`try ${++runs}`, 60_000)));
  await app.apply(WIDGET);
  await app.advance('59s');
  expect(runs).toBe(1);
  await app.advance('4m1s');
  expect(app.get(WIDGET).status.message).toBe('try 6');
});

test('a handler may wait for something real', async () => {
  const app = harness(() => new Promise((done) => setTimeout(done, 5, COMPLETE)));
  expect((await app.apply(WIDGET)).status.phase).toBe('complete');
});

test('deleting what blocks a resource frees it', async () => {
  const freeze = { kind: 'Freeze', name: 'all', spec: {} };
  const app = harness(async (_, { client }) =>
    (await client.get(freeze)) ? Promise.reject(new BlockedError('frozen')) : COMPLETE,
  );
  await app.apply(freeze);
  expect((await app.apply(WIDGET)).status.message).toBe('frozen');
  await app.delete(freeze);
  expect(app.get(WIDGET).status.phase).toBe('complete');
});

test('the spec is as strict as in the app', async () => {
  const { status } = await harness(async () => COMPLETE).apply({ ...WIDGET, spec: { size: 1 } });
  expect(status.message).toBe('spec.size: unknown field');
});

const CONDITION = { type: 'Quota', status: 'True', reason: 'Mine', message: '' };
test.each([
  [undefined, 'result: is required'],
  [{ ...COMPLETE, phase: 'completed' }, 'result.phase: must be complete or'],
  [{ ...COMPLETE, message: undefined }, 'result.message: is required'],
  [{ ...COMPLETE, after: '30s' }, 'result.after: must be milliseconds'],
  [
    { ...COMPLETE, conditions: [{ ...CONDITION, status: true }] },
    'result.conditions[0].status: must be True',
  ],
  [{ ...COMPLETE, conditions: [{ ...CONDITION, type: 'Ready' }] }, 'follows from the phase'],
])('a handler that returns %j is told what is wrong', async (result, fault) => {
  const { status } = await harness(async () => result).apply(WIDGET);
  expect(status.conditions[0]).toMatchObject({ status: 'False', message: expect.stringContaining(fault) });
});

test('a delete that returns complete is done', async () => {
  const done = async () => COMPLETE;
  const app = testController({ kind: 'Widget', spec: z.object({}), createOrUpdate: done, delete: done });
  await app.apply(WIDGET);
  await app.delete(WIDGET);
  expect(app.get(WIDGET)).toBeUndefined();
});

test('a controller that never rests is an error, not a hang', async () => {
  const app = harness(async () => ({ ...COMPLETE, after: 0 }));
  await expect(app.apply(WIDGET)).rejects.toThrow('never comes to rest');
});

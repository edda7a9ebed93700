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

test('a handler that sets Ready itself is told that it cannot', async () => {
  const conditions = [{ type: 'Ready', status: 'False', reason: 'Mine', message: '' }];
  const { status } = await harness(async () => ({ ...COMPLETE, conditions })).apply(WIDGET);
  expect(status).toMatchObject({
    phase: 'blocked',
    message: expect.stringContaining('follows from the phase'),
  });
});

test('a controller that never rests is an error, not a hang', async () => {
  const app = harness(async () => ({ ...COMPLETE, after: 0 }));
  await expect(app.apply(WIDGET)).rejects.toThrow('never comes to rest');
});

import { expect, onTestFinished, test, vi } from 'vitest';
import { newTelemetry } from '../../src/adapters/telemetry.ts';
import { wire } from '../../src/wiring.ts';
import { useCloud } from '../support/cloud.ts';
import { startIngestion } from './ingestion.ts';

vi.mock('../../src/adapters/functions.ts');

const cloud = useCloud();

const telemetryWith = (settings) => wire({ ...cloud.settings, ...settings }).runtime.telemetry;
const run = (telemetry) =>
  telemetry.run('Pass', { partition: 'p', name: 'n' }, async () => ({ type: 'done' }));

test('a run that outlasts its invocation is flushed when it ends', async () => {
  const flush = vi.fn(async () => {});
  const telemetry = newTelemetry(async () => flush);
  const { promise, resolve } = Promise.withResolvers<any>();
  let running: Promise<unknown> | undefined;
  await telemetry.invocation(
    async () => void (running = telemetry.run('Pass', { partition: 'p', name: 'n' }, () => promise)),
  );
  flush.mockClear();
  resolve({ type: 'done' });
  await running;
  expect(flush).toHaveBeenCalledOnce();
});

test('a flush that hangs holds up one invocation for a while, and no other', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { promise, resolve } = Promise.withResolvers<void>();
  const flush = vi.fn(() => promise);
  const telemetry = newTelemetry(async () => flush);
  const tick = () => telemetry.invocation(async () => telemetry.overdue('Pass', 0));
  await Promise.all([tick(), vi.advanceTimersByTimeAsync(3000)]);
  await tick();
  expect(flush).toHaveBeenCalledOnce();
  resolve();
  await vi.advanceTimersByTimeAsync(0);
  await tick();
  expect(flush).toHaveBeenCalledTimes(2);
});

test('a connection string with no key is a bad setting, and is not repeated', () => {
  expect(() =>
    telemetryWith({ APPLICATIONINSIGHTS_CONNECTION_STRING: 'IngestionEndpoint=https://127.0.0.1' }),
  ).toThrow('APPLICATIONINSIGHTS_CONNECTION_STRING is malformed');
});

test('passes run on when the exporter refuses to start, and that is logged once', async () => {
  const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => logged.mockRestore());
  const telemetry = telemetryWith({
    APPLICATIONINSIGHTS_CONNECTION_STRING: `InstrumentationKey=${'-'.repeat(36)};IngestionEndpoint=https://127.0.0.1`,
  });
  expect([await run(telemetry), await run(telemetry)]).toEqual([{ type: 'done' }, { type: 'done' }]);
  expect(logged.mock.calls).toEqual([[expect.stringContaining('telemetry is not exported')]]);
});

test('the export starts with the first run, loses nothing of it, and is flushed before the invocation returns', async () => {
  const ingestion = await startIngestion(cloud.dir);
  onTestFinished(ingestion.close);
  const telemetry = telemetryWith({
    APPLICATIONINSIGHTS_CONNECTION_STRING: ingestion.connectionString,
    METRICS_INTERVAL: '1h',
  });
  await telemetry.invocation(async () => {
    telemetry.overdue('Pass', 1500);
    await run(telemetry);
  });

  const arrived = ingestion.envelopes.flatMap(({ data }) => data.baseData.metrics ?? data.baseData);
  expect(arrived).toContainEqual(expect.objectContaining({ name: 'Pass', success: true }));
  expect(arrived).toContainEqual(expect.objectContaining({ name: 'idsync.overdue.age', value: 1.5 }));
  expect(arrived).toContainEqual(expect.objectContaining({ name: 'idsync.pass.outcomes', value: 1 }));
});

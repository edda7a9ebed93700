// Import this file only when it is needed: evaluating these SDKs would slow every cold start.
import type { TokenCredential } from '@azure/core-auth';
// Pinned: later versions poll a settings service at Microsoft, and cannot be told not to.
import { AzureMonitorMetricExporter, AzureMonitorTraceExporter } from '@azure/monitor-opentelemetry-exporter';
import { context, metrics, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { resourceFromAttributes } from '@opentelemetry/resources';
import { MeterProvider, PeriodicExportingMetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';

export interface ExportOptions {
  readonly connectionString: string;
  readonly credential: TokenCredential;
  /** Between two exports of the metrics, in milliseconds. */
  readonly interval: number;
}

/**
 * Sends this process's spans and metrics to Application Insights. Nothing is instrumented automatically,
 * since a URL can be signed. The function that it returns sends all that has been recorded, at once.
 */
export function exportToAzureMonitor({ interval, ...target }: ExportOptions): () => Promise<void> {
  // The exporter's reports on itself begin with a call to the cloud metadata address. This is their only switch.
  process.env.APPLICATION_INSIGHTS_NO_STATSBEAT = 'true';
  const options = { ...target, disableOfflineStorage: true };
  const resource = resourceFromAttributes({ 'service.name': 'idsync' });

  const spans = new BatchSpanProcessor(new AzureMonitorTraceExporter(options));
  const reader = new PeriodicExportingMetricReader({
    exporter: new AzureMonitorMetricExporter(options),
    exportIntervalMillis: interval,
  });
  const tracers = new BasicTracerProvider({ resource, spanProcessors: [spans] });
  const meters = new MeterProvider({ resource, readers: [reader] });

  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(tracers);
  metrics.setGlobalMeterProvider(meters);
  return async () => {
    await Promise.allSettled([tracers.forceFlush(), meters.forceFlush()]);
  };
}

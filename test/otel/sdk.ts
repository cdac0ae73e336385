import { context } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base'
import { onTestFinished } from 'vitest'

class OnDemand extends MetricReader {
  protected async onShutdown() {}
  protected async onForceFlush() {}
}

/** The OpenTelemetry SDK, exporting to memory. */
export function startSdk() {
  const exporter = new InMemorySpanExporter()
  const reader = new OnDemand()
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] })
  const meterProvider = new MeterProvider({ readers: [reader] })
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
  onTestFinished(async () => {
    context.disable()
    await Promise.all([tracerProvider.shutdown(), meterProvider.shutdown()])
  })
  return {
    providers: { tracerProvider, meterProvider },
    tracer: tracerProvider.getTracer('application'),
    spans: (prefix = 'process') => exporter.getFinishedSpans().filter(({ name }) => name.startsWith(prefix)),
    async points(name: string) {
      const { resourceMetrics, errors } = await reader.collect()
      if (errors.length > 0) throw errors[0]
      const metric = resourceMetrics.scopeMetrics
        .flatMap(({ metrics }) => metrics)
        .find(({ descriptor }) => descriptor.name === name)
      return (metric?.dataPoints ?? []).map(({ attributes, value }) => {
        return { attributes, value: typeof value === 'number' ? value : value.count }
      })
    },
  }
}

/** The ids of the span that produced record `n`. */
export function producerOf(n: number) {
  return { traceId: String(n + 1).padStart(32, 'a'), spanId: String(n + 1).padStart(16, 'b') }
}

export function traced(n: number, partition = 0) {
  const { traceId, spanId } = producerOf(n)
  const headers = [
    { key: 'traceparent', value: `00-${traceId}-${spanId}-01` },
    { key: 'tracestate', value: `shop=${n}` },
  ]
  return { partition, key: `k${n}`, value: String(n), headers }
}

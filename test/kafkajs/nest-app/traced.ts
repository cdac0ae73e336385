// Makes one request with OpenTelemetry's kafkajs instrumentation on, and prints the spans.
import { register } from 'node:module'
import { context, propagation, SpanKind, trace } from '@opentelemetry/api'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import { W3CTraceContextPropagator } from '@opentelemetry/core'
import { registerInstrumentations } from '@opentelemetry/instrumentation'
import { KafkaJsInstrumentation } from '@opentelemetry/instrumentation-kafkajs'
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base'

// Nest loads kafkajs with `import`, which OpenTelemetry sees only through this hook.
register('@opentelemetry/instrumentation/hook.mjs', import.meta.url, { data: { include: ['kafkajs'] } })
const exporter = new InMemorySpanExporter()
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
propagation.setGlobalPropagator(new W3CTraceContextPropagator())
trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }))
registerInstrumentations({ instrumentations: [new KafkaJsInstrumentation()] })

const { Shop, start } = await import('./app.js')
const app = await start()
await app.get(Shop).sum([1, 2])
await app.close()

const spans = exporter.getFinishedSpans()
const names = spans.map(({ kind, name }) => `${SpanKind[kind]} ${name}`).sort()
console.log(JSON.stringify({ names, traces: new Set(spans.map((span) => span.spanContext().traceId)).size }))

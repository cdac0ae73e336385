import { type Attributes, context, type Meter, SpanKind, SpanStatusCode, type Tracer, trace } from '@opentelemetry/api'
import { OdradekError } from '../errors.ts'
import type { SendTracer } from '../producer/tracing.ts'
import { destination, errorType, operation, server, TOPIC } from './attributes.ts'
import { MESSAGES, operationDuration } from './metrics.ts'
import { traceHeaders } from './propagation.ts'

/** A span for each record, from its `send` until the broker's answer. The record's headers carry that span on. */
export function sendTracer(tracer: Tracer, meter: Meter, client: Attributes, clientId: string): SendTracer {
  const durations = operationDuration(meter)
  const sent = meter.createCounter('messaging.client.sent.messages', {
    ...MESSAGES,
    description: 'Number of messages producer attempted to send to the broker.',
  })
  return ({ topic, value }) => {
    const startedAt = performance.now()
    const common = { ...client, ...operation('send', 'send'), [TOPIC]: topic }
    const attributes: Attributes = { ...common, 'messaging.client.id': clientId }
    if (value === null) attributes['messaging.kafka.message.tombstone'] = true
    const span = tracer.startSpan(`send ${topic}`, { kind: SpanKind.PRODUCER, attributes })
    return {
      headers: traceHeaders(trace.setSpan(context.active(), span)),
      end(outcome) {
        const failed = outcome instanceof OdradekError
        const result = failed ? { ...errorType(outcome), ...server(outcome.broker) } : destination(outcome)
        sent.add(1, { ...common, ...result })
        durations.record((performance.now() - startedAt) / 1000, { ...common, ...result })
        span.setAttributes(result)
        if (failed) span.setStatus({ code: SpanStatusCode.ERROR, message: outcome.message }).recordException(outcome)
        else if (outcome.offset >= 0n) span.setAttributes({ 'messaging.kafka.offset': Number(outcome.offset) })
        span.end()
      },
    }
  }
}

import {
  type Attributes,
  type Context,
  type Link,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api'
import { messageOf } from '../errors.ts'
import type { Delivery } from '../processing/tracing.ts'
import type { AnyRecord } from '../processing/types.ts'
import { destination, errorType, message, TOPIC } from './attributes.ts'
import { producerContext } from './propagation.ts'

/** A record's span is a child of its producer's. A span has one parent, so a batch starts a trace and links to each. */
export function startSpan(tracer: Tracer, delivery: Delivery, common: Attributes): { span: Span; context: Context } {
  const { records, batch, attempt } = delivery
  const first = records[0] as AnyRecord
  const parent = batch ? ROOT_CONTEXT : producerContext(first)
  const details = batch ? { 'messaging.batch.message_count': records.length } : message(first)
  const attributes = { ...common, ...details, 'odradek.attempt': attempt }
  const name = common[TOPIC] === undefined ? 'process' : `process ${first.topic}`
  const links = batch ? records.flatMap(linkTo) : undefined
  const span = tracer.startSpan(name, { kind: SpanKind.CONSUMER, attributes, links }, parent)
  return { span, context: trace.setSpan(parent, span) }
}

export function endSpan(span: Span, { outcome, error }: Delivery): void {
  span.setAttributes({ 'odradek.outcome': outcome })
  if (outcome === 'failed') {
    span.setAttributes(errorType(error))
    span.recordException(error instanceof Error ? error : messageOf(error))
    span.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(error) })
  }
  span.end()
}

function linkTo(record: AnyRecord): Link[] {
  const context = trace.getSpanContext(producerContext(record))
  return context ? [{ context, attributes: { ...destination(record), ...message(record) } }] : []
}

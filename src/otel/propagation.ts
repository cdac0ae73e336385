import {
  type Context,
  createTraceState,
  isSpanContextValid,
  propagation,
  ROOT_CONTEXT,
  type TextMapGetter,
  trace,
} from '@opentelemetry/api'
import { header } from '../processing/header.ts'
import type { AnyRecord } from '../processing/types.ts'

/** Version 00 has exactly four fields, a later one may have more, and ff is forbidden. */
const TRACEPARENT = /^(?!ff|00.{54})[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})(?:$|-)/

const headers = {
  keys: (record) => record.headers.map(({ key }) => key),
  get: (record, name) => header(record, name)?.toString(),
} satisfies TextMapGetter<AnyRecord>

/**
 * The context that the producer wrote into the record. It starts from the root: whatever is active when a fetch
 * arrives has nothing to do with the record. The application's propagator goes first, for baggage and other formats.
 */
export function producerContext(record: AnyRecord): Context {
  if (record.headers.length === 0) return ROOT_CONTEXT
  const context = propagation.extract(ROOT_CONTEXT, record, headers)
  if (trace.getSpanContext(context)) return context
  const [, traceId = '', spanId = '', flags = ''] =
    TRACEPARENT.exec(headers.get(record, 'traceparent')?.trim() ?? '') ?? []
  const parent = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true }
  if (!isSpanContextValid(parent)) return context
  const state = headers.get(record, 'tracestate')
  return trace.setSpanContext(context, state ? { ...parent, traceState: createTraceState(state) } : parent)
}

/** What the application's propagator writes, or if that is nothing, the W3C headers. */
export function traceHeaders(context: Context): { key: string; value: string }[] {
  const carrier: Record<string, string> = {}
  propagation.inject(context, carrier)
  const span = trace.getSpanContext(context)
  if (Object.keys(carrier).length === 0 && span && isSpanContextValid(span)) {
    carrier.traceparent = `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, '0')}`
    if (span.traceState) carrier.tracestate = span.traceState.serialize()
  }
  return Object.entries(carrier).map(([key, value]) => ({ key, value }))
}

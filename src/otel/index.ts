import {
  type Attributes,
  type Context,
  context,
  type Meter,
  type MeterProvider,
  metrics,
  type Tracer as SpanTracer,
  type TracerProvider,
  trace,
} from '@opentelemetry/api'
import { fields, must } from '../client/checks.ts'
import type { Consumer } from '../consumer/consumer.ts'
import { runsOf } from '../consumer/runs.ts'
import { invalidOption, OdradekError } from '../errors.ts'
import { type Tracer, type Tracing, tracingOf } from '../processing/tracing.ts'
import type { CommonEvents } from '../processing/types.ts'
import type { Producer } from '../producer/producer.ts'
import { sendTracingOf } from '../producer/tracing.ts'
import type { ShareConsumer } from '../share/share-consumer.ts'
import { operation, sharedDestination } from './attributes.ts'
import { observeLag } from './lag.ts'
import { Metrics } from './metrics.ts'
import { sendTracer } from './sends.ts'
import { endSpan, startSpan } from './spans.ts'

/** Both default to the providers that are registered globally. */
export interface InstrumentOptions {
  /** The default is the global one. */
  tracerProvider?: TracerProvider
  /** The default is the global one. */
  meterProvider?: MeterProvider
}

/** What `instrument` gives. */
export interface Instrumentation {
  /** The context of what a loop or `poll` has in hand. Only `run` can make its span the active one by itself. */
  context(): Context
  /** Ends the instrumentation. Closing the client does so too. */
  disable(): void
}

interface Emitter {
  on<Name extends keyof CommonEvents>(name: Name, listener: (event: CommonEvents[Name]) => unknown): () => void
}

const SCOPE = 'odradek'
const KAFKA = { 'messaging.system': 'kafka' }

const checkOptions = fields({
  tracerProvider: must(
    'a TracerProvider',
    (value) => typeof (value as TracerProvider | null)?.getTracer === 'function',
  ),
  meterProvider: must('a MeterProvider', (value) => typeof (value as MeterProvider | null)?.getMeter === 'function'),
})

/** Reports a client's work to OpenTelemetry, by the messaging conventions. docs/monitoring.md lists what is sent. */
export function instrument(
  client: Pick<Consumer | ShareConsumer | Producer, 'connect' | 'close'> | Pick<Consumer, 'health' | 'lag'>,
  options: InstrumentOptions = {},
): Instrumentation {
  checkOptions(options, '')
  // The kafkajs adapter's consumer makes a new Consumer for each run.
  const runs = runsOf(client)
  if (runs) return { context: () => context.active(), disable: runs.follow((each) => instrument(each, options)) }
  const [tracing, sending] = [tracingOf(client), sendTracingOf(client)]
  if (!tracing && !sending) {
    throw invalidOption('client', 'must be a Consumer, ShareConsumer or Producer from this copy of odradek')
  }
  if (tracing?.tracer ?? sending?.tracer) {
    throw new OdradekError('INVALID_STATE', 'The client is already instrumented. Call disable() on that first')
  }
  const spans = (options.tracerProvider ?? trace).getTracer(SCOPE)
  const meter = (options.meterProvider ?? metrics).getMeter(SCOPE)
  const undos: (() => void)[] = []
  const disable = (): void => {
    for (const undo of undos.splice(0)) undo()
  }
  const events = client as unknown as Emitter
  undos.push(events.on('close', disable))
  if (sending) {
    sending.tracer = sendTracer(spans, meter, KAFKA, sending.clientId)
    undos.push(() => (sending.tracer = undefined))
  }
  const inHand = tracing && instrumentDeliveries(client as Consumer, tracing, { spans, meter, undos })
  return { context: () => inHand?.() ?? context.active(), disable }
}

/** Adds to `undos` what ends it. Gives the context of what a loop has in hand. */
function instrumentDeliveries(
  consumer: Consumer | ShareConsumer,
  tracing: Tracing,
  { spans, meter, undos }: { spans: SpanTracer; meter: Meter; undos: (() => void)[] },
): () => Context | undefined {
  const { groupId, clientId } = tracing
  const client: Attributes = { ...KAFKA }
  if (groupId !== undefined) client['messaging.consumer.group.name'] = groupId
  const meters = new Metrics(meter, client)
  const processing = { ...client, ...operation('process', 'process') }
  let inHand: Context | undefined

  const tracer: Tracer = (delivery, inLoop) => {
    const startedAt = performance.now()
    const attributes = { ...processing, ...sharedDestination(delivery.records) }
    meters.began(delivery)
    const started = startSpan(spans, delivery, { ...attributes, 'messaging.client.id': clientId })
    if (inLoop) inHand = started.context
    return {
      run: (handler) => context.with(started.context, handler),
      end() {
        inHand = undefined
        meters.ended(delivery, attributes, performance.now() - startedAt)
        endSpan(started.span, delivery)
      },
    }
  }
  const events: Emitter = consumer
  undos.push(
    events.on('request', meters.request),
    events.on('failure', meters.failure),
    events.on('retry', meters.retry),
    events.on('outage', ({ source }) => meters.setOutage(source, true)),
    events.on('outageEnded', ({ source }) => meters.setOutage(source, false)),
    () => meters.end(),
    () => (tracing.tracer = undefined),
  )
  if ('lag' in consumer) undos.push(observeLag(meter, client, consumer))
  tracing.tracer = tracer
  return () => inHand
}

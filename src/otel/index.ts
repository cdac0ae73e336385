import {
  type Attributes,
  type Context,
  context,
  type MeterProvider,
  metrics,
  type TracerProvider,
  trace,
} from '@opentelemetry/api'
import { fields, must } from '../client/checks.ts'
import type { Consumer } from '../consumer/consumer.ts'
import { invalidOption, OdradekError } from '../errors.ts'
import { type Tracer, tracingOf } from '../processing/tracing.ts'
import type { CommonEvents, TopicDeserializers } from '../processing/types.ts'
import type { ShareConsumer } from '../share/share-consumer.ts'
import { operation, sharedDestination } from './attributes.ts'
import { observeLag } from './lag.ts'
import { Metrics } from './metrics.ts'
import { endSpan, startSpan } from './spans.ts'

/** Both default to the providers that are registered globally. */
export interface InstrumentOptions {
  tracerProvider?: TracerProvider
  meterProvider?: MeterProvider
}

export interface Instrumentation {
  /** The context of what a loop or `poll` has in hand. Only `run` can make its span the active one by itself. */
  context(): Context
  /** Ends the instrumentation. Closing the consumer does so too. */
  disable(): void
}

interface Emitter {
  on<Name extends keyof CommonEvents>(name: Name, listener: (event: CommonEvents[Name]) => unknown): () => void
}

const SCOPE = 'odradek'

const checkOptions = fields({
  tracerProvider: must(
    'a TracerProvider',
    (value) => typeof (value as TracerProvider | null)?.getTracer === 'function',
  ),
  meterProvider: must('a MeterProvider', (value) => typeof (value as MeterProvider | null)?.getMeter === 'function'),
})

/** Reports a consumer's work to OpenTelemetry, by the messaging conventions. docs/monitoring.md lists what is sent. */
export function instrument<K, V, T extends TopicDeserializers>(
  consumer: Consumer<K, V, T> | ShareConsumer<K, V>,
  options: InstrumentOptions = {},
): Instrumentation {
  const tracing = tracingOf(consumer)
  if (!tracing) throw invalidOption('consumer', 'must be a Consumer or ShareConsumer from this copy of odradek')
  checkOptions(options, '')
  if (tracing.tracer) {
    throw new OdradekError('INVALID_STATE', 'The consumer is already instrumented. Call disable() on that first')
  }
  const { groupId, clientId } = tracing
  const client: Attributes = { 'messaging.system': 'kafka' }
  if (groupId !== undefined) client['messaging.consumer.group.name'] = groupId
  const spans = (options.tracerProvider ?? trace).getTracer(SCOPE)
  const meter = (options.meterProvider ?? metrics).getMeter(SCOPE)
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
  const disable = (): void => {
    if (tracing.tracer === tracer) tracing.tracer = undefined
    for (const undo of undos.splice(0)) undo()
  }
  const events: Emitter = consumer
  const undos = [
    events.on('request', meters.request),
    events.on('failure', meters.failure),
    events.on('close', disable),
  ]
  if ('lag' in consumer) undos.push(observeLag(meter, client, consumer))
  tracing.tracer = tracer
  return { context: () => inHand ?? context.active(), disable }
}

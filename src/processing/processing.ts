import { MAX_INT32 } from '../client/checks.ts'
import { type Client, createClient } from '../client/client.ts'
import type { Lifecycle } from '../client/lifecycle.ts'
import { MAX_RESPONSE_BYTES } from '../cluster/index.ts'
import { OdradekError } from '../errors.ts'
import { RecordDeserializer } from './deserialize.ts'
import { type FailureOptions, FailurePolicy } from './failures.ts'
import { Pacer } from './pacer.ts'
import { Subscription } from './subscription.ts'
import { Tracing } from './tracing.ts'
import type { CommonEvents, Retry } from './types.ts'

/** The parts that `Consumer` and `ShareConsumer` both have. */
export interface Processing<Events extends CommonEvents = CommonEvents> extends Client<Events> {
  readonly subscription: Subscription
  readonly deserializer: RecordDeserializer
  readonly failures: FailurePolicy
  /** The constructor's option. */
  readonly retry: Retry | undefined
  readonly tracing: Tracing
  readonly pacer: Pacer
}

export function createProcessing<Events extends CommonEvents>(
  owner: object,
  options: FailureOptions & { until?: unknown; retry?: Retry },
  events: readonly (keyof Events & string)[],
): Processing<Events> {
  // A fetch is at most a third of the budget, so a raised budget never runs into the cap.
  const maxResponseBytes =
    options.maxResponseBytes ?? Math.min(MAX_INT32, Math.max(MAX_RESPONSE_BYTES, options.maxBufferedBytes ?? 0))
  const client = createClient<Events>(owner, { ...options, maxResponseBytes }, [
    ...events,
    'revoked',
    'fetch',
    'failure',
    'retry',
    'outage',
    'outageEnded',
  ])
  const tracing = new Tracing(owner, client.reporter, options)
  client.lifecycle.on('dispose', () => tracing.letGo(false))
  return {
    ...client,
    subscription: new Subscription(client, options, options.until !== undefined),
    deserializer: new RecordDeserializer(options.deserializers, options.retryTopics),
    failures: new FailurePolicy(client, options),
    retry: options.retry,
    tracing,
    pacer: new Pacer(),
  }
}

/** The refusal of a read that begins while another goes on. */
export function overlappingRead(lifecycle: Lifecycle): OdradekError {
  if (lifecycle.isClosed) return lifecycle.whyClosed
  const message = 'The consumer is already being read. Use one loop, poll() or run() at a time, and await each read'
  return new OdradekError('INVALID_STATE', message)
}

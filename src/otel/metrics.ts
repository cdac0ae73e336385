import {
  type Attributes,
  type Counter,
  type Histogram,
  type Meter,
  type UpDownCounter,
  ValueType,
} from '@opentelemetry/api'
import type { Delivery } from '../processing/tracing.ts'
import type { AnyRecord, CommonEvents, OutageSource } from '../processing/types.ts'
import { destination, errorType, operation, server } from './attributes.ts'

/** The boundaries that the messaging conventions advise. */
const SECONDS = {
  unit: 's',
  advice: { explicitBucketBoundaries: [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10] },
}
export const MESSAGES = { unit: '{message}', valueType: ValueType.INT }
const POLL = operation('poll', 'receive')
const OPERATIONS = new Map([
  ['Fetch', POLL],
  ['ShareFetch', POLL],
  ['OffsetCommit', operation('commit', 'settle')],
  ['ShareAcknowledge', operation('ack', 'settle')],
])

export function operationDuration(meter: Meter): Histogram {
  return meter.createHistogram('messaging.client.operation.duration', {
    ...SECONDS,
    description: 'Duration of messaging operation initiated by a producer or consumer client.',
  })
}

export class Metrics {
  readonly #retries: Counter
  readonly #outages: UpDownCounter
  readonly #inOutage = new Set<OutageSource>()
  readonly #client: Attributes
  readonly #consumed: Counter
  readonly #failed: Counter
  readonly #processing: Histogram
  readonly #operations: Histogram

  constructor(meter: Meter, client: Attributes) {
    this.#client = client
    this.#consumed = meter.createCounter('messaging.client.consumed.messages', {
      ...MESSAGES,
      description: 'Number of messages that were delivered to the application.',
    })
    this.#failed = meter.createCounter('odradek.failed.messages', {
      ...MESSAGES,
      description: 'Records that were skipped, dead-lettered, sent to a retry topic or stopped the consumer.',
    })
    this.#processing = meter.createHistogram('messaging.process.duration', {
      ...SECONDS,
      description: 'Duration of processing operation.',
    })
    this.#operations = operationDuration(meter)
    this.#retries = meter.createCounter('odradek.retries', {
      unit: '{call}',
      valueType: ValueType.INT,
      description: 'Calls of a handler or async deserializer that failed, and are made again.',
    })
    this.#outages = meter.createUpDownCounter('odradek.outages.active', {
      unit: '{outage}',
      valueType: ValueType.INT,
      description: 'Consumers that hold failed records because most records fail.',
    })
  }

  /** Records come in runs of one partition, and each run is one addition. */
  began({ records, retry }: Delivery): void {
    if (retry) return
    for (let start = 0, end = 1; start < records.length; end++) {
      const first = records[start] as AnyRecord
      const next = records[end]
      if (next?.partition === first.partition && next.topic === first.topic) continue
      this.#consumed.add(end - start, { ...this.#client, ...POLL, ...destination(first) })
      start = end
    }
  }

  ended({ outcome, error }: Delivery, attributes: Attributes, durationMs: number): void {
    this.#processing.record(
      durationMs / 1000,
      outcome === 'failed' ? { ...attributes, ...errorType(error) } : attributes,
    )
  }

  readonly request = ({ api, broker, durationMs, error }: CommonEvents['request']): void => {
    const kind = OPERATIONS.get(api)
    const problem = error && errorType(error)
    if (kind) this.#operations.record(durationMs / 1000, { ...this.#client, ...kind, ...server(broker), ...problem })
  }

  readonly retry = ({ error }: CommonEvents['retry']): void => {
    const { topic = '', partition = -1 } = error
    this.#retries.add(1, { ...this.#client, ...destination({ topic, partition }), ...errorType(error.cause) })
  }

  setOutage(source: OutageSource, active: boolean): void {
    if (active === this.#inOutage.has(source)) return
    if (active) this.#inOutage.add(source)
    else this.#inOutage.delete(source)
    this.#outages.add(active ? 1 : -1, { ...this.#client, 'odradek.source': source })
  }

  /** A consumer that has gone must not count as being in an outage for ever. */
  end(): void {
    for (const source of this.#inOutage) this.setOutage(source, false)
  }

  readonly failure = ({ error, outcome }: CommonEvents['failure']): void => {
    const { topic = '', partition = -1 } = error
    const what = { ...destination({ topic, partition }), ...errorType(error), 'odradek.outcome': outcome }
    this.#failed.add(1, { ...this.#client, ...what })
  }
}

import { type Attributes, type Counter, type Histogram, type Meter, ValueType } from '@opentelemetry/api'
import type { Delivery } from '../processing/tracing.ts'
import type { AnyRecord, CommonEvents } from '../processing/types.ts'
import { destination, errorType, operation } from './attributes.ts'

/** The boundaries that the messaging conventions advise. */
const SECONDS = {
  unit: 's',
  advice: { explicitBucketBoundaries: [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10] },
}
const MESSAGES = { unit: '{message}', valueType: ValueType.INT }
const POLL = operation('poll', 'receive')
const OPERATIONS = new Map([
  ['Fetch', POLL],
  ['ShareFetch', POLL],
  ['OffsetCommit', operation('commit', 'settle')],
  ['ShareAcknowledge', operation('ack', 'settle')],
])

export class Metrics {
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
      description: 'Records that were skipped, dead-lettered or stopped the consumer.',
    })
    this.#processing = meter.createHistogram('messaging.process.duration', {
      ...SECONDS,
      description: 'Duration of processing operation.',
    })
    this.#operations = meter.createHistogram('messaging.client.operation.duration', {
      ...SECONDS,
      description: 'Duration of messaging operation initiated by a producer or consumer client.',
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

  readonly request = ({ api, durationMs, error }: CommonEvents['request']): void => {
    const kind = OPERATIONS.get(api)
    if (kind) this.#operations.record(durationMs / 1000, { ...this.#client, ...kind, ...(error && errorType(error)) })
  }

  readonly failure = ({ error, outcome }: CommonEvents['failure']): void => {
    const { topic = '', partition = -1 } = error
    const what = { ...destination({ topic, partition }), ...errorType(error), 'odradek.outcome': outcome }
    this.#failed.add(1, { ...this.#client, ...what })
  }
}

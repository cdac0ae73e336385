import type { OdradekError } from '../errors.ts'
import type { HandlerContext } from '../processing/types.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import type { Outcome, Range } from './range.ts'
import type { AnyShareRecord } from './types.ts'

/** One record, from when it is handed out until the application lets go of it. */
export class InFlightRecord {
  readonly range: Range
  readonly raw: ConsumerRecord
  readonly since: number
  /** What the application sees. */
  readonly record: AnyShareRecord
  readonly #index: number
  #acknowledged = false
  #aborted: OdradekError | undefined
  #controller: AbortController | undefined

  /** Takes the next waiting offset of `range`. */
  constructor(range: Range, raw: ConsumerRecord, now: number) {
    const { topic, partition, offset, timestamp, timestampType, key, value, headers } = raw
    const { deliveryCount } = range
    this.range = range
    this.raw = raw
    this.since = now
    this.record = { topic, partition, offset, timestamp, timestampType, key, value, headers, deliveryCount }
    this.#index = range.take()
  }

  /** It has its outcome, or can no longer be given one. */
  get acknowledged(): boolean {
    return this.#acknowledged
  }

  /** Why the record was taken away, if it was. */
  get aborted(): OdradekError | undefined {
    return this.#aborted
  }

  /** Made on demand, as it costs more than the record. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController()
    if (this.#aborted) this.#controller.abort(this.#aborted)
    return this.#controller.signal
  }

  /** The first outcome stands. */
  acknowledge(outcome: Outcome): void {
    if (this.#acknowledged) return
    this.#acknowledged = true
    this.range.acknowledge(this.#index, outcome)
  }

  abort(reason: OdradekError): void {
    this.#acknowledged = true
    this.#aborted = reason
    this.#controller?.abort(reason)
  }
}

export class ShareContext implements HandlerContext {
  readonly attempt: number
  readonly #inFlight: InFlightRecord

  constructor(inFlight: InFlightRecord) {
    this.attempt = inFlight.range.deliveryCount
    this.#inFlight = inFlight
  }

  get signal(): AbortSignal {
    return this.#inFlight.signal
  }
}

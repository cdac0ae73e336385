import type { HandlerContext } from '../consumer/types.ts'
import type { OdradekError } from '../errors.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import type { Acquisition } from './acquisition.ts'
import type { Outcome, Range } from './range.ts'
import type { AnyShareRecord } from './types.ts'

/** One record, from when it is handed out until the application lets go of it. */
export class Ticket {
  readonly acquisition: Acquisition
  readonly raw: ConsumerRecord
  readonly deliveryCount: number
  readonly since: number
  /** What the application sees. */
  record: AnyShareRecord
  settled = false
  /** Why the record was taken away, if it was. */
  revoked: OdradekError | undefined
  readonly #range: Range
  readonly #index: number
  #controller: AbortController | undefined

  constructor(acquisition: Acquisition, range: Range, index: number, raw: ConsumerRecord, now: number) {
    const { topic, partition, offset, timestamp, timestampType, key, value, headers } = raw
    const { deliveryCount } = range
    this.acquisition = acquisition
    this.raw = raw
    this.deliveryCount = deliveryCount
    this.since = now
    this.record = { topic, partition, offset, timestamp, timestampType, key, value, headers, deliveryCount }
    this.#range = range
    this.#index = index
  }

  /** Made on demand, as it costs more than the record. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController()
    if (this.revoked) this.#controller.abort(this.revoked)
    return this.#controller.signal
  }

  /** The first outcome stands. */
  settle(outcome: Outcome): void {
    if (this.settled) return
    this.settled = true
    if (!this.acquisition.lost) this.acquisition.settle(this.#range, this.#index, outcome)
  }

  revoke(reason: OdradekError): void {
    this.settled = true
    this.revoked = reason
    this.#controller?.abort(reason)
  }
}

export class TicketContext implements HandlerContext {
  readonly attempt: number
  readonly #ticket: Ticket

  constructor(ticket: Ticket) {
    this.attempt = ticket.deliveryCount
    this.#ticket = ticket
  }

  get signal(): AbortSignal {
    return this.#ticket.signal
  }
}

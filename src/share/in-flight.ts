import type { OdradekError } from '../errors.ts'
import type { HandlerContext } from '../processing/types.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import type { Outcome, Range } from './range.ts'
import type { AnyShareRecord } from './types.ts'

/** One record, from when it is handed out until the application lets go of it. */
export class InFlightRecord {
  readonly range: Range
  /** Its place in the range. */
  readonly index: number
  readonly raw: ConsumerRecord
  /** The broker's count, and this member's own deliveries since. */
  readonly deliveryCount: number
  readonly since: number
  /** What the application sees. */
  readonly record: AnyShareRecord
  /** Its place in an `InFlightSet`. */
  slot = -1
  #decided = false
  #aborted: OdradekError | undefined
  #controller: AbortController | undefined

  constructor(range: Range, index: number, raw: ConsumerRecord, deliveryCount: number, now: number) {
    // What an attempt does to its bytes must not reach the next attempt, or the dead letter.
    const { topic, partition, offset, timestamp, timestampType, key, value, headers } =
      deliveryCount > 1 ? copyOf(raw) : raw
    this.range = range
    this.index = index
    this.raw = raw
    this.deliveryCount = deliveryCount
    this.since = now
    this.record = { topic, partition, offset, timestamp, timestampType, key, value, headers, deliveryCount }
  }

  /** This delivery has its outcome, or can no longer be given one. */
  get decided(): boolean {
    return this.#decided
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

  /** The first outcome stands. True if this is the first, and then the caller must see to the acknowledgement. */
  decide(): boolean {
    const first = !this.#decided
    this.#decided = true
    return first
  }

  acknowledge(outcome: Outcome): void {
    if (this.decide()) this.range.acknowledge(this.index, outcome)
  }

  abort(reason: OdradekError): void {
    this.#decided = true
    this.#aborted = reason
    this.#controller?.abort(reason)
  }

  /** Another delivery under the same lock. */
  again(now: number): InFlightRecord {
    return new InFlightRecord(this.range, this.index, this.raw, this.deliveryCount + 1, now)
  }
}

function copyOf(raw: ConsumerRecord): ConsumerRecord {
  const copy = (bytes: Buffer | null): Buffer | null => bytes && Buffer.from(bytes)
  const headers = raw.headers.map(({ key, value }) => ({ key, value: copy(value) }))
  return { ...raw, key: copy(raw.key), value: copy(raw.value), headers }
}

/** A `Set` would spend more on each record than decoding does. */
export class InFlightSet {
  readonly #items: InFlightRecord[] = []
  #size = 0

  get size(): number {
    return this.#size
  }

  add(item: InFlightRecord): void {
    item.slot = this.#size++
    this.#items[item.slot] = item
  }

  delete({ slot }: InFlightRecord): void {
    const last = this.#items[--this.#size] as InFlightRecord
    last.slot = slot
    this.#items[slot] = last
    // An array that is emptied gives up its memory, and would have to grow again for the next record.
    this.#items[this.#size] = undefined as never
  }

  toArray(): InFlightRecord[] {
    return this.#items.slice(0, this.#size)
  }
}

export class ShareContext implements HandlerContext {
  readonly attempt: number
  readonly #inFlight: InFlightRecord
  readonly #stop: AbortSignal | undefined

  /** Without `stop`, the handler is not asked to end early. */
  constructor(inFlight: InFlightRecord, stop: AbortSignal | undefined) {
    this.#stop = stop
    this.attempt = inFlight.deliveryCount
    this.#inFlight = inFlight
  }

  get signal(): AbortSignal {
    return this.#inFlight.signal
  }

  get stopping(): AbortSignal {
    return this.#stop ?? this.signal
  }
}

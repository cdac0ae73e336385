import type { OwnedLease } from '../../consumer/port.ts'
import type { ConsumerRecord, Header } from '../../protocol/records/index.ts'
import type { IBatchProcessEvent } from '../event-types.ts'
import type { Batch, IHeaders, KafkaMessage } from '../types.ts'

const LAST_DIGITS = Array.from({ length: 1000 }, (_, value) => String(value).padStart(3, '0'))

/** Prints numbers that lie close together, by reusing all but the last three digits. */
class Digits {
  #base = NaN
  #leading = ''

  of(value: number): string {
    const rest = value - this.#base
    if (rest >= 0 && rest < 1000) return this.#leading + (LAST_DIGITS[rest | 0] as string)
    if (value >= 1000) {
      this.#base = value - (value % 1000)
      this.#leading = String(this.#base / 1000)
    }
    return String(value)
  }
}

/** Gives a lease's records in kafkajs's form. */
export class Messages {
  readonly #slice: OwnedLease['slice']
  /** Set if the offsets follow each other and fit a number, which spares printing a bigint for each. */
  readonly #firstOffset: number | undefined
  readonly #offsets = new Digits()
  #timestamp = NaN
  #timestampText = ''

  constructor({ slice }: OwnedLease) {
    this.#slice = slice
    const length = slice.size
    const first = Number(slice.offsetAt(0))
    const last = Number(slice.offsetAt(length - 1))
    this.#firstOffset = Number.isSafeInteger(last) && last - first === length - 1 ? first : undefined
  }

  at(index: number): KafkaMessage {
    const { offset, timestamp, key, value, headers } = this.#slice.record(index) as ConsumerRecord
    if (timestamp !== this.#timestamp) {
      this.#timestamp = timestamp
      this.#timestampText = String(timestamp)
    }
    const message = {
      magicByte: 2,
      attributes: 0,
      timestamp: this.#timestampText,
      offset: this.#firstOffset === undefined ? offset.toString() : this.#offsets.of(this.#firstOffset + index),
      key,
      value,
      headers: headers.length === 0 ? {} : headersOf(headers),
      isControlRecord: false,
    }
    return message
  }

  all(): KafkaMessage[] {
    const messages: KafkaMessage[] = []
    for (let index = 0, { size } = this.#slice; index < size; index++) messages.push(this.at(index))
    return messages
  }
}

function headersOf(list: readonly Header[]): IHeaders {
  const headers: Record<string, unknown> = {}
  for (const { key, value } of list) {
    const earlier = headers[key]
    if (earlier === undefined) headers[key] = value
    else if (!Object.hasOwn(headers, key)) {
      // A name that every object inherits. Assigning to `__proto__` would replace the prototype.
      Object.defineProperty(headers, key, { value, enumerable: true, writable: true, configurable: true })
    } else if (Array.isArray(earlier)) earlier.push(value)
    else headers[key] = [earlier, value]
  }
  return headers as IHeaders
}

/** The last offset covers the transaction markers after the last message, so that the lag reaches zero. */
export function summaryOf({ partition: { topic, partition, highWatermark }, slice }: OwnedLease): IBatchProcessEvent {
  const first = slice.offsetAt(0)
  const last = slice.end.offset - 1n
  return {
    topic,
    partition,
    highWatermark: highWatermark.toString(),
    offsetLag: (highWatermark - 1n - last).toString(),
    offsetLagLow: (highWatermark - 1n - first).toString(),
    batchSize: slice.size,
    firstOffset: first.toString(),
    lastOffset: last.toString(),
  }
}

export function batchOf(summary: IBatchProcessEvent, messages: KafkaMessage[]): Batch {
  return {
    topic: summary.topic,
    partition: summary.partition,
    highWatermark: summary.highWatermark,
    messages,
    isEmpty: () => messages.length === 0,
    firstOffset: () => summary.firstOffset,
    lastOffset: () => summary.lastOffset,
    offsetLag: () => summary.offsetLag,
    offsetLagLow: () => summary.offsetLagLow,
  }
}

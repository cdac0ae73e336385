import { OdradekError } from '../errors.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import { BatchReader, type ConsumerRecord, type DecodeSettings } from '../protocol/records/index.ts'
import { GAP, type Outcome, Range, RELEASE } from './range.ts'
import { Ticket } from './ticket.ts'

const DECODE_RECORDS = 256
const DECODE_BYTES = 256 * 1024
/** Brokers lock a few thousand offsets, rounded up to whole batches. */
const MAX_OFFSETS = 1n << 26n

export interface SharePartition extends TopicPartition {
  topicId: string
}

export interface Acquired {
  records: Buffer | null
  acquiredRecords: readonly { firstOffset: bigint; lastOffset: bigint; deliveryCount: number }[]
}

/** The records that one response locked in one partition. They stay bytes until their turn comes. */
export class Acquisition {
  readonly source: SharePartition
  readonly ranges: Range[]
  readonly bytes: number
  /** Offsets that have not been handed out. */
  waiting = 0
  /** The locks are gone, so no outcome counts. */
  lost = false
  /** The earliest that the locks can run out. */
  expiresAt = Infinity
  renewAt = Infinity
  readonly #reader: BatchReader
  readonly #changed: () => void
  #decoded: ConsumerRecord[] = []
  #recordAt = 0
  #rangeAt = 0

  /** `changed` is called when there is news for the broker. */
  constructor(source: SharePartition, acquired: Acquired, settings: DecodeSettings, changed: () => void) {
    checkRanges(source, acquired)
    const bytes = acquired.records ?? Buffer.alloc(0)
    this.source = source
    this.ranges = acquired.acquiredRecords.map((each) => new Range(each))
    this.bytes = bytes.length
    for (const { size } of this.ranges) this.waiting += size
    const fromOffset = this.ranges[0]?.firstOffset ?? 0n
    this.#reader = new BatchReader(bytes, { topic: source.topic, partition: source.partition, fromOffset }, settings)
    this.#changed = changed
  }

  get sawTransactional(): boolean {
    return this.#reader.sawTransactional
  }

  /** Offsets whose outcome the broker has not been sent. */
  get unfinished(): number {
    return this.ranges.reduce((sum, { open, unsent }) => sum + open + unsent, 0)
  }

  /** The locks began no earlier than `askedAt`. */
  locked(askedAt: number, now: number, lockMs: number): void {
    this.expiresAt = askedAt + lockMs
    this.renewAt = now + (this.expiresAt - now) / 3
  }

  /** Moves to the next locked record, settling the offsets that have none. False at the end. Throws at a bad batch. */
  advance(): boolean {
    for (let range = this.ranges[this.#rangeAt]; range; range = this.ranges[++this.#rangeAt]) {
      while (range.taken < range.size) {
        const record = this.#decoded[this.#recordAt]
        if (record) {
          const index = Number(record.offset - range.firstOffset)
          if (index === range.taken) return true
          // A batch also holds records that are not ours.
          if (index < range.taken) this.#recordAt++
          else this.passOver(range, GAP, index)
        } else if (this.#reader.done) {
          this.passOver(range, GAP, Number(this.#reader.nextOffset - range.firstOffset))
          // No batch vouches for these, and calling them gaps would delete them.
          this.passOver(range, RELEASE)
        } else {
          this.#decoded = []
          this.#recordAt = 0
          this.#reader.read(this.#decoded, DECODE_RECORDS, DECODE_BYTES)
        }
      }
    }
    return false
  }

  /** The record that `advance` stopped at. */
  take(now: number): Ticket {
    const range = this.ranges[this.#rangeAt] as Range
    this.waiting--
    return new Ticket(this, range, range.taken++, this.#decoded[this.#recordAt++] as ConsumerRecord, now)
  }

  settle(range: Range, index: number, outcome: Outcome): void {
    if (range.settle(index, outcome)) this.#changed()
  }

  /** Settles waiting offsets without handing them out. */
  passOver(range: Range, outcome: Outcome, end = range.size): void {
    for (; range.taken < Math.min(end, range.size); this.waiting--) this.settle(range, range.taken++, outcome)
  }
}

function checkRanges(source: SharePartition, { acquiredRecords }: Acquired): void {
  let previous = -1n
  let total = 0n
  for (const { firstOffset, lastOffset } of acquiredRecords) {
    total += lastOffset - firstOffset + 1n
    if (firstOffset <= previous || lastOffset < firstOffset || total > MAX_OFFSETS) {
      const message = `The broker locked impossible offsets of ${partitionKey(source)}: ${firstOffset} to ${lastOffset}`
      throw new OdradekError('MALFORMED_MESSAGE', message, { topic: source.topic, partition: source.partition })
    }
    previous = lastOffset
  }
}

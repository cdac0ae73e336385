import { OdradekError } from '../errors.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import { BatchReader, type ConsumerRecord, type DecodeSettings } from '../protocol/records/index.ts'
import { InFlightRecord } from './in-flight.ts'
import { type AcquiredRecords, GAP, Range, RELEASE } from './range.ts'

const DECODE_RECORDS = 256
const DECODE_BYTES = 256 * 1024
/** Brokers lock a few thousand offsets, rounded up to whole batches. */
const MAX_OFFSETS = 1n << 26n
const MIN_RENEWAL_MS = 100
const BAD_BATCH = "Its records are released. The broker gives them up once they reach the group's delivery limit."

export interface SharePartition extends TopicPartition {
  topicId: string
}

export interface Acquired {
  records: Buffer | null
  acquiredRecords: readonly AcquiredRecords[]
}

/** The records that one response locked in one partition. They stay bytes until their turn comes. */
export class Acquisition {
  readonly source: SharePartition
  readonly ranges: Range[]
  readonly #bytes: number
  /** Dropped at the end, so that a lock that is kept for long keeps no response in memory. */
  #reader: BatchReader | undefined
  #decoded: ConsumerRecord[] = []
  #recordAt = 0
  #rangeAt = 0
  #expiresAt = Infinity
  #renewAt = Infinity

  /** `onDue` is called when there is news for the broker. */
  constructor(source: SharePartition, acquired: Acquired, settings: DecodeSettings, onDue: () => void) {
    checkRanges(source, acquired)
    const bytes = acquired.records ?? Buffer.alloc(0)
    this.source = source
    this.ranges = acquired.acquiredRecords.map((each) => new Range(each, onDue))
    this.#bytes = bytes.length
    const from = { ...topicPartition(source), fromOffset: this.ranges[0]?.firstOffset ?? 0n, advice: BAD_BATCH }
    this.#reader = new BatchReader(bytes, from, settings)
  }

  /** What it keeps in memory. */
  get bytes(): number {
    return this.ranges.some(({ inUse }) => inUse) ? this.#bytes : 0
  }

  /** The earliest that the locks can run out. */
  get expiresAt(): number {
    return this.#expiresAt
  }

  get renewAt(): number {
    return this.#renewAt
  }

  /** Offsets that have not been handed out. */
  get waiting(): number {
    return this.ranges.reduce((sum, { waiting }) => sum + waiting, 0)
  }

  get sawTransactional(): boolean {
    return this.#reader?.sawTransactional ?? false
  }

  /** Offsets whose outcome the broker has not been sent. */
  get unfinished(): number {
    return this.ranges.reduce((sum, { open, unsent }) => sum + open + unsent, 0)
  }

  /** The locks began no earlier than `askedAt`. */
  locked(askedAt: number, now: number, lockMs: number): void {
    this.#expiresAt = askedAt + lockMs
    this.renewLater(now)
  }

  /** Also after a refused renewal, which leaves the locks as they were. */
  renewLater(now: number): void {
    this.#renewAt = now + Math.max(MIN_RENEWAL_MS, (this.#expiresAt - now) / 3)
  }

  /** Moves to the next locked record, acknowledging the offsets that have none. False at the end. Throws at a bad batch. */
  advance(): boolean {
    const reader = this.#reader
    if (!reader) return false
    for (let range = this.ranges[this.#rangeAt]; range; range = this.ranges[++this.#rangeAt]) {
      while (range.waiting > 0) {
        const record = this.#decoded[this.#recordAt]
        if (record) {
          const index = Number(record.offset - range.firstOffset)
          if (index === range.taken) return true
          // A batch also holds records that are not ours.
          if (index < range.taken) this.#recordAt++
          else range.passOver(GAP, index)
        } else if (reader.done) {
          range.passOver(GAP, Number(reader.nextOffset - range.firstOffset))
          // No batch vouches for these, and calling them gaps would delete them.
          range.passOver(RELEASE)
        } else {
          this.#decoded = []
          this.#recordAt = 0
          reader.read(this.#decoded, DECODE_RECORDS, DECODE_BYTES)
        }
      }
    }
    this.#reader = undefined
    this.#decoded = []
    return false
  }

  /** The record that `advance` stopped at. */
  take(now: number): InFlightRecord {
    const range = this.ranges[this.#rangeAt] as Range
    const raw = this.#decoded[this.#recordAt++] as ConsumerRecord
    return new InFlightRecord(range, range.take(), raw, range.deliveryCount, now)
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

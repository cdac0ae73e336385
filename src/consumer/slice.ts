import type { OdradekError } from '../errors.ts'
import type { Position } from '../fetch/index.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import type { AnyRecord } from './types.ts'

/**
 * Consecutive records of one partition and one leader epoch, with the positions on both sides. It may have no
 * records: markers, aborted data and gaps move the position too. Progress is two counts, so a record costs no bigint.
 */
export class Slice {
  records: AnyRecord[]
  /** The same records as bytes, unless they were deserialized in place. */
  raw: ConsumerRecord[] | undefined
  readonly start: Position
  end: Position
  /** What it counts for in the budget. */
  bytes: number
  /** How many records have been handed out. */
  taken = 0
  /** How many records are done, with none before them that is not. */
  doneCount = 0
  /** A seek or the loss of the partition has voided it. */
  stale = false
  /** Not deliverable yet: a deserializer or `onFailure` is at work, or its one record has `failure`. */
  blocked = false
  failure: OdradekError | undefined
  /** Records that were done out of turn. */
  #early: Uint8Array | undefined

  constructor(records: AnyRecord[], raw: ConsumerRecord[] | undefined, start: Position, end: Position, bytes: number) {
    this.records = records
    this.raw = raw
    this.start = start
    this.end = end
    this.bytes = bytes
  }

  /** The position just after the first `count` records. */
  positionAfter(count: number): Position {
    if (count >= this.records.length) return this.end
    if (count === 0) return this.start
    return { offset: this.offsetAt(count - 1) + 1n, leaderEpoch: this.end.leaderEpoch }
  }

  /** The application owns the records it was given, and may have made their offsets fit for JSON. */
  offsetAt(index: number): bigint {
    return BigInt((this.records[index] as AnyRecord).offset)
  }

  /** How many of the records that were handed out are at or before `offset`. */
  countThrough(offset: bigint): number {
    let low = 0
    let high = this.taken
    while (low < high) {
      const middle = (low + high) >> 1
      if (this.offsetAt(middle) <= offset) low = middle + 1
      else high = middle
    }
    return low
  }

  markDone(index: number): void {
    if (index === this.doneCount) {
      this.doneCount++
      while (this.#early?.[this.doneCount] === 1) this.doneCount++
    } else if (index > this.doneCount) {
      this.#early ??= new Uint8Array(this.records.length)
      this.#early[index] = 1
    }
  }

  /** Keeps the first `count` records and gives the rest, which must not have been handed out. */
  split(count: number): Slice {
    const { records, raw, end } = this
    const middle = { offset: this.offsetAt(count), leaderEpoch: end.leaderEpoch }
    const bytes = Math.floor((this.bytes * (records.length - count)) / records.length)
    const rest = records.splice(count)
    this.end = count === 0 ? this.start : middle
    this.bytes -= bytes
    return new Slice(rest, raw === records ? (rest as ConsumerRecord[]) : raw?.splice(count), this.end, end, bytes)
  }
}

import { OdradekError } from '../../errors.ts'
import type { Position } from '../../fetch/index.ts'
import type { AnyRecord } from '../../processing/types.ts'
import type { ConsumerRecord } from '../../protocol/records/index.ts'

/** Gives the record at an index as it is in the log, in bytes that nobody else has. */
export type Original = (index: number) => ConsumerRecord

/** What the parts of a slice share. The application never sees these arrays. */
interface Decoded {
  readonly records: readonly AnyRecord[]
  readonly raw: readonly ConsumerRecord[] | undefined
  readonly original: Original | undefined
  /** Noted before the application can edit a record. Consecutive offsets need only their first. */
  readonly offsets: bigint | readonly bigint[]
  /** Where each leader epoch ends. */
  readonly ends: readonly Position[]
}

/**
 * Consecutive records of one partition, with the positions on both sides. It never changes. It may have no records:
 * markers, aborted data and gaps move the position too.
 */
export class Slice {
  readonly start: Position
  readonly end: Position
  readonly size: number
  /** What it counts for in the budget. */
  readonly bytes: number
  /** Set if its one record could not be deserialized. */
  readonly failure: OdradekError | undefined
  readonly #decoded: Decoded
  readonly #from: number

  private constructor(
    decoded: Decoded,
    from: number,
    size: number,
    [start, end]: [Position, Position],
    bytes: number,
    failure?: OdradekError,
  ) {
    this.#decoded = decoded
    this.#from = from
    this.size = size
    this.start = start
    this.end = end
    this.bytes = bytes
    this.failure = failure
  }

  /** `raw` is the same records as bytes, for key ordering. */
  static of(
    records: readonly AnyRecord[],
    start: Position,
    end: Position,
    bytes: number,
    raw?: readonly ConsumerRecord[],
    original?: Original,
  ): Slice {
    return new Slice(
      { records, raw, original, offsets: offsetsOf(records), ends: [end] },
      0,
      records.length,
      [start, end],
      bytes,
    )
  }

  /** For slices that follow each other, and of which the application has seen no record. */
  static join(slices: readonly Slice[]): Slice {
    const [first, last] = [slices[0], slices.at(-1)] as [Slice, Slice]
    if (first === last) return first
    const records = ([] as AnyRecord[]).concat(...slices.map((slice) => slice.records()))
    const raw = first.#decoded.raw && slices.flatMap((slice) => slice.#of(slice.#decoded.raw ?? []))
    const ends = slices.flatMap((slice) => slice.#decoded.ends)
    const bytes = slices.reduce((sum, slice) => sum + slice.bytes, 0)
    const original: Original = (index) => {
      let rest = index
      const holder = slices.find(({ size }) => (rest -= size) < 0) as Slice
      return holder.original(rest + holder.size)
    }
    const decoded = { records, raw, original, offsets: offsetsOf(records), ends }
    return new Slice(decoded, 0, records.length, [first.start, last.end], bytes)
  }

  /** The log was cut back or replaced, so the offsets after this slice were used before. */
  get jumpsBack(): boolean {
    return this.end.offset < this.start.offset
  }

  record(index: number): AnyRecord {
    return this.#decoded.records[this.#from + index] as AnyRecord
  }

  /** A new array, since the application may sort or empty it. */
  records(from = 0, to = this.size): AnyRecord[] {
    return this.#decoded.records.slice(this.#from + from, this.#from + to)
  }

  /** A new copy of the record as it is in the log, whatever the application has done to the one that it was given. */
  original(index: number): ConsumerRecord {
    return (this.#decoded.original as Original)(this.#from + index)
  }

  /** False if the application has written to the bytes that `original` needs for these records. */
  hasOriginals(from: number, to: number): boolean {
    try {
      for (let index = from; index < to; index++) this.original(index)
      return true
    } catch (error) {
      if (error instanceof OdradekError) return false
      throw error
    }
  }

  /** The same stretch of the log, with its records deserialized. */
  with(records: readonly AnyRecord[]): Slice {
    const { raw, original, offsets, ends } = this.#decoded
    const from = this.#from
    const decoded: Decoded = {
      records,
      raw: raw && this.#of(raw),
      original: from === 0 || !original ? original : (index) => original(from + index),
      offsets: typeof offsets === 'bigint' ? this.offsetAt(0) : this.#of(offsets),
      ends,
    }
    return new Slice(decoded, 0, this.size, [this.start, this.end], this.bytes)
  }

  raw(index: number): ConsumerRecord | undefined {
    return this.#decoded.raw?.[this.#from + index]
  }

  offsetAt(index: number): bigint {
    const { offsets } = this.#decoded
    return typeof offsets === 'bigint' ? offsets + BigInt(this.#from + index) : (offsets[this.#from + index] as bigint)
  }

  /** Exact up to 2^53, and it allocates no bigint. */
  offsetNumberAt(index: number): number {
    const { offsets } = this.#decoded
    return typeof offsets === 'bigint' ? Number(offsets) + this.#from + index : Number(offsets[this.#from + index])
  }

  leaderEpochAt(index: number): number {
    const { ends } = this.#decoded
    if (ends.length === 1) return (ends[0] as Position).leaderEpoch
    const offset = this.offsetAt(index)
    return (ends.find((end) => end.offset > offset) ?? this.end).leaderEpoch
  }

  /** The position just after the first `count` records. */
  positionAfter(count: number): Position {
    if (count >= this.size) return this.end
    return count === 0 ? this.start : this.#positionAt(this.offsetAt(count - 1) + 1n, count)
  }

  /** How many records are at or before `offset`. */
  countThrough(offset: bigint): number {
    let low = 0
    for (let high = this.size; low < high; ) {
      const middle = (low + high) >> 1
      if (this.offsetAt(middle) <= offset) low = middle + 1
      else high = middle
    }
    return low
  }

  /** The records from index `from` up to `to`. Parts that meet share a position, and their bytes add up. */
  part(from: number, to = this.size, failure?: OdradekError): Slice {
    const before = (index: number): Position => {
      return index === 0 || index === this.size
        ? this.positionAfter(index)
        : this.#positionAt(this.offsetAt(index), index)
    }
    const bytes = Math.floor((this.bytes * to) / this.size) - Math.floor((this.bytes * from) / this.size)
    return new Slice(this.#decoded, this.#from + from, to - from, [before(from), before(to)], bytes, failure)
  }

  /** A position carries the leader epoch of the last of the `count` records before it. */
  #positionAt(offset: bigint, count: number): Position {
    return { offset, leaderEpoch: this.leaderEpochAt(count - 1) }
  }

  #of<T>(all: readonly T[]): T[] {
    return all.slice(this.#from, this.#from + this.size)
  }
}

function offsetsOf(records: readonly AnyRecord[]): Decoded['offsets'] {
  const first = records[0]?.offset ?? 0n
  const consecutive = records.at(-1)?.offset === first + BigInt(records.length - 1)
  return consecutive ? first : records.map(({ offset }) => offset)
}

/** `decode` is called at the first need. Its records share bytes with the application's, so they are copied at once. */
export function originalsOf(decode: () => ConsumerRecord[]): Original {
  let records: ConsumerRecord[] | undefined
  return (index) => copyOf((records ??= decode().map(copyOf))[index] as ConsumerRecord)
}

export function copyOf(record: ConsumerRecord): ConsumerRecord {
  const copy = (bytes: Buffer | null): Buffer | null => bytes && Buffer.from(bytes)
  const headers = record.headers.map(({ key, value }) => ({ key, value: copy(value) }))
  return { ...record, key: copy(record.key), value: copy(record.value), headers }
}

import { OdradekError } from '../errors.ts'
import type { Budget, Cursor, Position } from '../fetch/index.ts'
import type { Converted, Decoding } from '../processing/deserialize.ts'
import type { FailurePolicy } from '../processing/failures.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import { Slice } from './slice.ts'
import type { AnyRecord } from './types.ts'

/** Few enough records that they die young, and enough that a slice's own cost vanishes. */
export const SLICE_RECORDS = 500
export const SLICE_BYTES = 256 * 1024
/** One Kafka batch can hold far more. It is cut up, so that handing out part of a slice stays cheap. */
export const MAX_SLICE_RECORDS = 2 * SLICE_RECORDS
/** Roughly what a record's objects take beside its bytes. */
const RECORD_OVERHEAD_BYTES = 200

export interface BacklogContext {
  readonly budget: Budget
  readonly decoding: Decoding
  readonly failures: FailurePolicy
  /** Dead letters and key ordering need the bytes of every record. */
  readonly needsRaw: boolean
}

/** One partition's records that are decoded and not yet handed out, in order. */
export class Backlog {
  bytes = 0
  /** When the async deserializers that it waits for were called, or Infinity. */
  convertingSince = Infinity
  #slices: Slice[] = []
  #records = 0
  #blockedSlices = 0
  #cleared = 0
  readonly #cursor: Cursor
  readonly #readable: () => void
  readonly #context: BacklogContext

  constructor(cursor: Cursor, context: BacklogContext, readable: () => void) {
    this.#readable = readable
    this.#cursor = cursor
    this.#context = context
  }

  get records(): number {
    return this.#records
  }

  get head(): Slice | undefined {
    return this.#slices[0]
  }

  /** Waiting will not bring more records soon. */
  get cutShort(): boolean {
    const cursor = this.#cursor
    if (this.#blockedSlices > 0) return this.#slices.some((slice) => slice.failure !== undefined)
    return cursor.exhausted
  }

  /** Decodes until that many records or bytes can be handed out, and gives how many records can. */
  fill(records: number, bytes: number): number {
    while (this.#blockedSlices === 0 && this.#records < records && (this.#records === 0 || this.bytes < bytes)) {
      if (!this.#cursor.prepareRead()) break
      this.#decode()
    }
    if (this.#blockedSlices === 0) return this.#records
    let count = 0
    for (const slice of this.#slices) {
      if (slice.blocked) break
      count += slice.records.length
    }
    return count
  }

  /** Takes the head, or its first `maxRecords` records. It stays in the budget. */
  shift(maxRecords: number): Slice {
    const slice = this.#slices.shift() as Slice
    if (slice.records.length > maxRecords) this.#slices.unshift(slice.split(maxRecords))
    this.#count(slice, -1)
    return slice
  }

  unshift(slice: Slice): void {
    this.#slices.unshift(slice)
    this.#count(slice, 1)
  }

  /** Moves the position, after the records before it. */
  pushJump(start: Position, end: Position): void {
    this.#push(new Slice([], undefined, start, end, 0))
  }

  /** Frees everything that is buffered, to be fetched again. */
  rewind(): void {
    const position = this.head?.start ?? this.#cursor.position
    this.clear()
    this.#cursor.moveTo(position)
  }

  clear(): void {
    for (const slice of this.#slices) slice.stale = true
    const { bytes } = this
    this.#cleared++
    this.convertingSince = Infinity
    this.#slices = []
    this.#records = this.#blockedSlices = this.bytes = 0
    this.#context.budget.removeDecoded(bytes)
  }

  #decode(): void {
    const cursor = this.#cursor
    const { decoding, needsRaw, budget, failures } = this.#context
    const start = cursor.position as Position
    const records: AnyRecord[] = []
    let bytes = needsRaw || decoding.plain ? undefined : this.#readInPlace(records)
    const inPlace = bytes !== undefined
    try {
      bytes ??= cursor.read(records, SLICE_RECORDS, SLICE_BYTES)
    } catch (error) {
      if (!(error instanceof OdradekError)) throw error
      return cursor.failHere(error)
    }
    bytes = records.length === 0 ? 0 : bytes + records.length * RECORD_OVERHEAD_BYTES
    budget.addDecoded(bytes)
    const raw = inPlace ? undefined : (records as ConsumerRecord[])
    const slice = new Slice(records, raw, start, cursor.position as Position, bytes)
    if (records.length === 0) budget.offerRoom()
    // A dead letter must be the original, whatever a handler has assigned to its record, so then it gets a copy.
    if (inPlace || (decoding.plain && !failures.writesLetters)) return this.#pushAll(cut(slice, []))
    const cleared = this.#cleared
    const converted = decoding.convert(records as ConsumerRecord[])
    // A deserializer is the application's code, and may have sought or stopped.
    if (cleared !== this.#cleared) return budget.removeDecoded(bytes)
    if (Array.isArray(converted)) return this.#pushAll(cutConverted(slice, converted))
    slice.blocked = true
    this.convertingSince = performance.now()
    this.#push(slice)
    void converted.then((results) => {
      if (slice.stale) return
      this.convertingSince = Infinity
      const [, ...after] = this.#slices.splice(this.#slices.lastIndexOf(slice))
      for (const each of [slice, ...after]) this.#count(each, -1)
      slice.blocked = false
      this.#pushAll([...cutConverted(slice, results), ...after])
      this.#readable()
    })
  }

  /** Undefined if that fails: reading the batch again as bytes finds the record at fault. */
  #readInPlace(records: AnyRecord[]): number | undefined {
    const { inPlace } = this.#context.decoding
    try {
      return inPlace && this.#cursor.read(records, SLICE_RECORDS, SLICE_BYTES, inPlace.key, inPlace.value)
    } catch {
      return undefined
    }
  }

  #pushAll(slices: Slice[]): void {
    for (const slice of slices) this.#push(slice)
  }

  #push(slice: Slice): void {
    const last = this.#slices.at(-1)
    if (slice.records.length === 0 && last?.records.length === 0) last.end = slice.end
    else {
      this.#slices.push(slice)
      this.#count(slice, 1)
    }
  }

  #count(slice: Slice, sign: 1 | -1): void {
    this.#records += sign * slice.records.length
    this.bytes += sign * slice.bytes
    if (slice.blocked) this.#blockedSlices += sign
  }
}

/** Cuts at the given ascending indexes, and wherever a part would be too long. From the back, to copy each record once. */
function cut(slice: Slice, indexes: number[]): Slice[] {
  const parts: Slice[] = []
  for (;;) {
    const { length } = slice.records
    while ((indexes.at(-1) ?? 0) >= length && indexes.length > 0) indexes.pop()
    const longest = length > MAX_SLICE_RECORDS ? Math.floor((length - 1) / MAX_SLICE_RECORDS) * MAX_SLICE_RECORDS : 0
    const at = Math.max(indexes.at(-1) ?? 0, longest)
    if (at === 0) break
    parts.push(slice.split(at))
  }
  parts.push(slice)
  return parts.reverse()
}

/** Gives each record that failed a blocked slice of its own. */
function cutConverted(slice: Slice, converted: Converted[]): Slice[] {
  const raw = slice.records
  const indexes: number[] = []
  slice.records = converted.map((result, index) => {
    if (!(result instanceof OdradekError)) return result
    indexes.push(index, index + 1)
    return raw[index] as AnyRecord
  })
  const parts = cut(slice, indexes)
  let index = 0
  for (const part of parts) {
    const first = converted[index]
    part.blocked = first instanceof OdradekError
    if (first instanceof OdradekError) part.failure = first
    index += part.records.length
  }
  return parts
}

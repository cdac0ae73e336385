import { OdradekError } from '../../errors.ts'
import type { Budget, Cursor, Position } from '../../fetch/index.ts'
import type { Converted, InPlace, RecordDeserializer } from '../../processing/deserialize.ts'
import type { FailurePolicy } from '../../processing/failures.ts'
import type { AnyRecord } from '../../processing/types.ts'
import type { ConsumerRecord } from '../../protocol/records/index.ts'
import { copyOf, originalsOf, Slice } from './slice.ts'

/** Few enough records that they die young, and enough that a slice's own cost vanishes. */
export const SLICE_RECORDS = 500
export const SLICE_BYTES = 256 * 1024
export const MAX_SLICE_RECORDS = 2 * SLICE_RECORDS
/** Records of a retry topic may stay for hours, so fewer are decoded at a time. */
const RETRY_SLICE_RECORDS = 50
const RETRY_SLICE_BYTES = 16 * 1024
/** Roughly what a record's objects take beside its bytes. */
const RECORD_OVERHEAD_BYTES = 200

export interface BufferSetup {
  readonly budget: Budget
  readonly deserializer: RecordDeserializer
  readonly failures: Pick<FailurePolicy, 'isRetryTopic' | 'dueAt'>
  /** Async deserializers have given these. */
  converted(results: readonly Converted[]): void
}

/** One partition's records that are decoded and not yet handed out, in order. */
export class RecordBuffer {
  readonly #cursor: Cursor
  readonly #setup: BufferSetup
  readonly #readable: () => void
  readonly #inPlace: InPlace | undefined
  readonly #isRetryTopic: boolean
  #keepsRaw = false
  #copies = false
  #slices: Slice[] = []
  #records = 0
  #bytes = 0
  #failures = 0
  /** The slice that deserializers are at work on. It holds records of bytes until they have finished. */
  #converting: { slice: Slice; since: number } | undefined
  /** In a retry topic, the slice that holds records of bytes until each is due. */
  #waiting: { slice: Slice; dueAt: number } | undefined

  /** `readable` is called when async deserializers have finished. */
  constructor(cursor: Cursor, setup: BufferSetup, readable: () => void) {
    this.#cursor = cursor
    this.#setup = setup
    this.#readable = readable
    this.#inPlace = setup.deserializer.inPlace(cursor.topic)
    this.#isRetryTopic = setup.failures.isRetryTopic(cursor.topic)
  }

  get records(): number {
    return this.#records
  }

  get bytes(): number {
    return this.#bytes
  }

  get head(): Slice | undefined {
    return this.#slices[0]
  }

  /** The records that could not be deserialized, each a slice. */
  get failed(): Slice[] {
    return this.#slices.filter(({ failure }) => failure)
  }

  /** When the async deserializers that it waits for were called, or Infinity. */
  get convertingSince(): number {
    return this.#converting?.since ?? Infinity
  }

  /** When the next record of a retry topic is due, by `Date.now()`. */
  get dueAt(): number | undefined {
    return this.#waiting?.dueAt
  }

  /** Waiting will not bring more records soon. */
  get cutShort(): boolean {
    return this.#failures > 0 || (!this.#converting && this.#cursor.exhausted)
  }

  /** Decodes until that many records or bytes can be handed out, and gives how many records can. */
  fill(records: number, bytes: number): number {
    this.#admitDue()
    while (!this.#blocked && this.#records < records && (this.#records === 0 || this.#bytes < bytes)) {
      if (!this.#cursor.prepareRead()) break
      this.#decode()
    }
    if (!this.#blocked) return this.#records
    let count = 0
    for (const slice of this.#slices) {
      if (slice.failure || slice === this.#converting?.slice || slice === this.#waiting?.slice) break
      count += slice.size
    }
    return count
  }

  /** Takes `count` of the records that `fill` counted, or fewer if the offsets jump back. They stay in the budget. */
  take(count: number): Slice {
    const slices: Slice[] = []
    for (let left = count; left > 0 && !this.head?.jumpsBack; ) {
      const slice = this.shift()
      if (slice.size > left) this.unshift(slice.part(left))
      slices.push(slice.size > left ? slice.part(0, left) : slice)
      left -= slice.size
    }
    return Slice.join(slices)
  }

  shift(): Slice {
    return this.#count(this.#slices.shift() as Slice, -1)
  }

  unshift(slice: Slice): void {
    this.#slices.unshift(this.#count(slice, 1))
  }

  /** A record that could not be deserialized now has been. */
  mend(slice: Slice, record: AnyRecord): void {
    const index = this.#slices.indexOf(slice)
    if (index >= 0) this.#slices[index] = this.#count(this.#count(slice, -1).with([record]), 1)
  }

  /** Moves the position, after the records before it. */
  pushJump(start: Position, end: Position): void {
    this.#push(Slice.of([], start, end, 0))
  }

  /** Key ordering needs the bytes of every key. Records that were decoded without them are fetched again. */
  keepRaw(): void {
    this.#keepsRaw = true
    if (this.head) this.rewind()
  }

  /** For an application that writes to its records' bytes: from now on it gets copies, so that the originals last. */
  handOutCopies(): void {
    this.#copies = true
  }

  /** Frees everything that is buffered, to be fetched again. */
  rewind(): void {
    const position = this.head?.start ?? this.#cursor.position
    this.clear()
    this.#cursor.moveTo(position)
  }

  clear(): void {
    const bytes = this.#bytes
    this.#slices = []
    this.#converting = this.#waiting = undefined
    this.#records = this.#failures = this.#bytes = 0
    this.#setup.budget.removeDecoded(bytes)
  }

  get #blocked(): boolean {
    return this.#failures > 0 || this.#converting !== undefined || this.#waiting !== undefined
  }

  #decode(): void {
    const cursor = this.#cursor
    const { budget } = this.#setup
    const start = cursor.position as Position
    const records: AnyRecord[] = []
    const plain = this.#inPlace !== undefined && !this.#inPlace.key && !this.#inPlace.value
    let bytes = this.#keepsRaw || this.#copies || plain ? undefined : this.#readInPlace(records)
    const converted = bytes !== undefined || plain
    try {
      bytes ??= cursor.read(records, ...this.#limits())
    } catch (error) {
      if (!(error instanceof OdradekError)) throw error
      return cursor.failHere(error)
    }
    const raw = records as ConsumerRecord[]
    if (this.#copies) for (const [index, record] of raw.entries()) raw[index] = copyOf(record)
    bytes = records.length === 0 ? 0 : bytes + records.length * RECORD_OVERHEAD_BYTES
    budget.addDecoded(bytes)
    const original = records.length === 0 ? undefined : originalsOf(cursor.original())
    const slice = Slice.of(
      records,
      start,
      cursor.position as Position,
      bytes,
      this.#keepsRaw ? raw : undefined,
      original,
    )
    this.#push(slice)
    if (records.length === 0) budget.offerRoom()
    else if (this.#isRetryTopic) {
      this.#waiting = { slice, dueAt: 0 }
      this.#admitDue()
    } else if (!converted) this.#convert(slice, raw)
  }

  /** Deserializes the records that are due, and passes over those of other groups. */
  #admitDue(): void {
    const { failures, budget } = this.#setup
    while (this.#waiting && !this.#converting && this.#waiting.dueAt <= Date.now()) {
      const { slice } = this.#waiting
      const now = Date.now()
      const dueAt = failures.dueAt(slice.record(0))
      if (dueAt !== undefined && dueAt > now) {
        this.#waiting.dueAt = dueAt
        return
      }
      const isAlike = (other: number | undefined): boolean =>
        dueAt === undefined ? other === undefined : (other ?? Infinity) <= now
      let count = 1
      while (count < slice.size && isAlike(failures.dueAt(slice.record(count)))) count++
      const first = slice.part(0, count)
      const rest = count < slice.size ? slice.part(count) : undefined
      this.#waiting = rest && { slice: rest, dueAt: 0 }
      this.#replace(slice, [
        dueAt === undefined ? Slice.of([], first.start, first.end, 0) : first,
        ...(rest ? [rest] : []),
      ])
      if (dueAt === undefined) budget.removeDecoded(first.bytes)
      else this.#convert(first, first.records() as ConsumerRecord[])
    }
  }

  #replace(slice: Slice, parts: readonly Slice[]): void {
    const [, ...after] = this.#slices.splice(this.#slices.lastIndexOf(slice)).map((each) => this.#count(each, -1))
    for (const each of [...parts, ...after]) this.#push(each)
  }

  /** Decoded records can be ten times their bytes on the wire, so a slice takes no more than the budget has left. */
  #limits(): [records: number, bytes: number] {
    if (this.#isRetryTopic) return [RETRY_SLICE_RECORDS, RETRY_SLICE_BYTES]
    const { maxBytes, decodedBytes } = this.#setup.budget
    const room = Math.min(SLICE_BYTES, Math.max(maxBytes - decodedBytes, maxBytes / 16) / 2)
    return [Math.min(SLICE_RECORDS, Math.ceil(room / RECORD_OVERHEAD_BYTES)), room]
  }

  /** Undefined if that fails: reading the batch again as bytes finds the record at fault. */
  #readInPlace(records: AnyRecord[]): number | undefined {
    const inPlace = this.#inPlace
    try {
      return inPlace && this.#cursor.read(records, ...this.#limits(), inPlace.key, inPlace.value)
    } catch {
      return undefined
    }
  }

  #convert(slice: Slice, raw: ConsumerRecord[]): void {
    const replace = (results: Converted[]): void => {
      // A deserializer is the application's code, and may have sought or stopped.
      if (this.#converting?.slice !== slice) return
      this.#converting = undefined
      this.#replace(slice, cutAtFailures(slice, raw, results))
    }
    this.#converting = { slice, since: performance.now() }
    const results = this.#setup.deserializer.convert(raw)
    if (Array.isArray(results)) return replace(results)
    void results.then((later) => {
      if (this.#converting?.slice === slice) this.#setup.converted(later)
      replace(later)
      this.#readable()
    })
  }

  #push(slice: Slice): void {
    const last = this.#slices.at(-1)
    const merges = slice.size === 0 && last?.size === 0
    if (merges) this.#slices[this.#slices.length - 1] = Slice.of([], last.start, slice.end, 0)
    else this.#slices.push(this.#count(slice, 1))
  }

  #count(slice: Slice, sign: 1 | -1): Slice {
    this.#records += sign * slice.size
    this.#bytes += sign * slice.bytes
    if (slice.failure) this.#failures += sign
    return slice
  }
}

/** Gives each record that failed a slice of its own, in which it stays bytes. */
function cutAtFailures(slice: Slice, raw: ConsumerRecord[], results: Converted[]): Slice[] {
  const records = results.map((result, index) => (result instanceof OdradekError ? (raw[index] as AnyRecord) : result))
  const whole = slice.with(records)
  const parts: Slice[] = []
  let from = 0
  results.forEach((result, index) => {
    if (!(result instanceof OdradekError)) return
    if (from < index) parts.push(whole.part(from, index))
    from = index + 1
    parts.push(whole.part(index, from, result))
  })
  return from < whole.size ? [...parts, whole.part(from)] : parts
}

import type { Slice } from './slice.ts'

/** Tells the records of one period of ownership from those of earlier ones, so that `commit` can refuse the latter. */
export class HandedOut {
  /** How far earlier periods handed records out. */
  readonly #earlierEnd: bigint
  /** Only where two periods overlap does it take more than an offset to tell their records apart. */
  readonly #again = new WeakSet<object>()
  /** The records below `end` that were handed out since the log was cut or replaced. */
  #newLog: { end: bigint; records: WeakSet<object> } | undefined
  #first: bigint | undefined
  #end = 0n

  constructor(earlierEnd: bigint) {
    this.#earlierEnd = earlierEnd
  }

  /** How far this period and the earlier ones have handed records out. */
  get end(): bigint {
    return this.#end > this.#earlierEnd ? this.#end : this.#earlierEnd
  }

  add(slice: Slice): void {
    const { start, end } = slice
    if (this.#first === undefined || start.offset < this.#first) this.#first = start.offset
    if (end.offset > this.#end) this.#end = end.offset
    if (start.offset < this.#earlierEnd) for (const record of slice.records()) this.#again.add(record)
    const newLog = this.#newLog
    if (newLog && start.offset < newLog.end) for (const record of slice.records()) newLog.records.add(record)
  }

  /** These stand in for records that were handed out, in a later attempt. */
  addCopies(records: readonly object[]): void {
    if ((this.#first ?? 0n) < this.#earlierEnd) for (const record of records) this.#again.add(record)
    for (const record of records) this.#newLog?.records.add(record)
  }

  logReplaced(): void {
    this.#newLog = { end: this.#end, records: new WeakSet() }
  }

  /** Whether another record may have taken its offset. */
  isOfOldLog(record: object, offset: bigint): boolean {
    return this.#newLog !== undefined && offset < this.#newLog.end && !this.#newLog.records.has(record)
  }

  has(record: object, offset: bigint): boolean {
    if (this.#first === undefined || offset < this.#first || offset >= this.#end) return false
    return offset >= this.#earlierEnd || this.#again.has(record)
  }
}

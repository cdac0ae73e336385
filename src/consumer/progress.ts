import type { Budget, Position } from '../fetch/index.ts'
import type { Slice } from './slice.ts'

/** How far one partition's records have been handed out, and how far they are done. */
export class Progress {
  /** Rises with each seek, and each jump backwards. A commit prepared under an older stamp is dropped. */
  stamp = 0
  /** Records handed out and not yet done. */
  openRecords = 0
  openBytes = 0
  /** Where the open slices start. */
  #base: Position | undefined
  /** The lowest offset that can have been handed out under this stamp. */
  firstOffset = 0n
  /** Just after the last record that is done. From there to `#base` the log holds nothing for the application. */
  #lastRecordEnd = 0n
  #open: Slice[] = []
  readonly #budget: Budget

  constructor(budget: Budget) {
    this.#budget = budget
  }

  /** What may be committed: every record before it is done. */
  get done(): Position | undefined {
    const [first] = this.#open
    return first ? first.positionAfter(first.doneCount) : this.#base
  }

  get delivered(): Position | undefined {
    const last = this.#open.at(-1)
    return last ? last.positionAfter(last.taken) : this.#base
  }

  restart(position: Position | undefined): void {
    this.stamp++
    for (const slice of this.#open) slice.stale = true
    this.#open = []
    this.#budget.removeDecoded(this.openBytes)
    this.openRecords = this.openBytes = 0
    this.#base = position
    this.firstOffset = this.#lastRecordEnd = position?.offset ?? 0n
  }

  open(slice: Slice): void {
    this.#open.push(slice)
    this.openRecords += slice.records.length
    this.openBytes += slice.bytes
    if (slice.records.length === 0) this.sweep()
  }

  /** Takes back what has not been handed out of the last open slice. */
  takeBack(slice: Slice): Slice {
    const rest = slice.split(slice.taken)
    this.openRecords -= rest.records.length
    this.openBytes -= rest.bytes
    return rest
  }

  /** Moves past the slices that are wholly done. */
  sweep(): void {
    for (let slice = this.#open[0]; slice && slice.doneCount >= slice.records.length; slice = this.#open[0]) {
      this.#open.shift()
      const { records, start, end, bytes } = slice
      if (records.length > 0) this.#lastRecordEnd = slice.offsetAt(records.length - 1) + 1n
      else if (end.offset < start.offset) {
        this.stamp++
        this.firstOffset = this.#lastRecordEnd = end.offset
      }
      this.#base = end
      this.openRecords -= records.length
      this.openBytes -= bytes
      this.#budget.removeDecoded(bytes)
    }
  }

  markDelivered(): void {
    for (const slice of this.#open) slice.doneCount = slice.taken
    this.sweep()
  }

  /** Marks the record and all before it done, and gives the position that covers just those. */
  markThrough(offset: bigint): Position {
    for (const slice of this.#open) slice.doneCount = Math.max(slice.doneCount, slice.countThrough(offset))
    this.sweep()
    const base = this.#base as Position
    const done = this.done as Position
    const next = offset + 1n
    if (next === done.offset) return done
    // Markers that follow the record are covered too, so that lag reaches zero.
    if (next === this.#lastRecordEnd) return base
    return { offset: next, leaderEpoch: -1 }
  }

  /** Marks this record alone. */
  markOne(offset: bigint): void {
    for (const slice of this.#open) {
      const count = slice.countThrough(offset)
      if (count > 0 && slice.offsetAt(count - 1) === offset) slice.markDone(count - 1)
    }
    this.sweep()
  }
}

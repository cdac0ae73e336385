import type { DoneRange } from '../../group/checkpoint.ts'
import type { Slice } from './slice.ts'

/**
 * Records that are done, though one before them is not. Each is named by its offset and its leader epoch, so a record
 * that has taken the place of another, after the log was cut back, is never mistaken for it.
 */
export class DoneList {
  /** In order, and apart from each other. */
  readonly #ranges: DoneRange[]

  constructor(ranges: readonly DoneRange[] = []) {
    this.#ranges = [...ranges]
  }

  get ranges(): readonly DoneRange[] {
    return this.#ranges
  }

  /** Whether any listed record lies at or past this offset. */
  reaches(offset: bigint): boolean {
    return (this.#ranges.at(-1)?.to ?? 0n) > offset
  }

  /** Adds the records of the slice that `isDone` picks. The markers around them count too, so that ranges can join. */
  add(slice: Slice, isDone: (index: number) => boolean): void {
    const { start, end, size } = slice
    if (size === 0) this.#insert({ from: start.offset, to: end.offset, leaderEpoch: end.leaderEpoch })
    for (let first = 0, after = 1; first < size; first = after++) {
      if (!isDone(first)) continue
      const leaderEpoch = slice.leaderEpochAt(first)
      while (after < size && isDone(after) && slice.leaderEpochAt(after) === leaderEpoch) after++
      const from = first === 0 ? start.offset : slice.offsetAt(first)
      this.#insert({ from, to: slice.positionAfter(after).offset, leaderEpoch })
    }
  }

  /** Forgets all but the offsets from `from` up to `to`. */
  keep(from: bigint, to?: bigint): void {
    const ranges = this.#ranges
    if (to !== undefined) {
      const index = this.#firstPast(to)
      const [cut] = ranges.splice(index)
      if (cut && cut.from < to) ranges.push({ ...cut, to })
    }
    if ((ranges[0]?.from ?? from) >= from) return
    ranges.splice(0, this.#firstPast(from))
    if (ranges[0] && ranges[0].from < from) ranges[0] = { ...ranges[0], from }
  }

  /** Whether the slice begins with listed records, and for how many records that stays so. */
  leading(slice: Slice): { done: boolean; count: number } {
    const offset = slice.offsetAt(0)
    const range = this.#ranges[this.#firstPast(offset)]
    if (!range) return { done: false, count: slice.size }
    if (range.from > offset) return { done: false, count: slice.countThrough(range.from - 1n) }
    const count = slice.countThrough(range.to - 1n)
    const done = [0, count - 1].every((index) => slice.leaderEpochAt(index) === range.leaderEpoch)
    return { done, count }
  }

  /** The index of the first range that ends after `offset`. */
  #firstPast(offset: bigint): number {
    let low = 0
    for (let high = this.#ranges.length; low < high; ) {
      const middle = (low + high) >> 1
      if ((this.#ranges[middle] as DoneRange).to <= offset) low = middle + 1
      else high = middle
    }
    return low
  }

  /** What it overlaps under another epoch is of a log that was cut back, and goes. */
  #insert({ from, to, leaderEpoch }: DoneRange): void {
    // Without an epoch, nothing would show that a record has been replaced.
    if (leaderEpoch < 0 || from >= to) return
    const ranges = this.#ranges
    let first = this.#firstPast(from - 1n)
    if (ranges[first]?.to === from && ranges[first]?.leaderEpoch !== leaderEpoch) first++
    let end = first
    for (let next = ranges[end]; next && next.from <= to; next = ranges[++end]) {
      if (next.leaderEpoch !== leaderEpoch) {
        if (next.from === to) break
        continue
      }
      if (next.from < from) from = next.from
      if (next.to > to) to = next.to
    }
    ranges.splice(first, end - first, { from, to, leaderEpoch })
  }
}

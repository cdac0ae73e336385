import type { OffsetFinder, OffsetSpec } from '../fetch/index.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'

/** Where a bounded read of one partition finishes. */
export interface End extends TopicPartition {
  /** As found at connect. */
  readonly taken: bigint
  /** How far this member reads: `taken`, or the end of a log that has since become shorter. */
  readTo: bigint
  /** The commit that this member waits for while another owns the partition. Undefined if there is nothing to read. */
  awaited: bigint | undefined
}

/** The ends for `until`. */
export class Ends {
  readonly all = new Map<string, End>()
  readonly #finder: OffsetFinder
  readonly #landmark: 'latest' | Date
  readonly #revising = new Set<End>()

  constructor(finder: OffsetFinder, until: 'end' | Date) {
    this.#finder = finder
    this.#landmark = until === 'end' ? 'latest' : until
  }

  /**
   * Members that take their ends at the same moment could each wait for more than the other reads. So one that
   * `waitsForOthers` looks twice, waits for the first ends and reads to the second: the first to have looked can finish.
   */
  async take(partitions: readonly TopicPartition[], waitsForOthers: boolean): Promise<void> {
    const findAll = (landmark: OffsetSpec): Promise<bigint[]> =>
      Promise.all(partitions.map(async (tp) => (await this.#finder.find(tp, landmark)) ?? 0n))
    const [starts, first] = await Promise.all([findAll('earliest'), findAll(this.#landmark)])
    const second = waitsForOthers ? await findAll(this.#landmark) : first
    partitions.forEach((tp, index) => {
      const taken = second[index] as bigint
      const awaited = toAwait(starts[index] as bigint, first[index] as bigint)
      this.all.set(partitionKey(tp), { ...tp, taken, readTo: taken, awaited })
    })
  }

  /**
   * A log may be cut back or replaced, and then the end that was taken would never come. If it grows again, `readTo`
   * follows it back up, since another member may have seen it that long.
   */
  async revise(end: End): Promise<void> {
    if (this.#revising.has(end)) return
    this.#revising.add(end)
    const [start, latest] = await Promise.all([this.#finder.find(end, 'earliest'), this.#finder.find(end, 'latest')])
    this.#revising.delete(end)
    if (start === undefined || latest === undefined) return
    end.readTo = lower(end.taken, latest)
    if (end.awaited !== undefined) end.awaited = toAwait(start, lower(end.awaited, latest))
  }
}

function toAwait(start: bigint, end: bigint): bigint | undefined {
  return start < end ? end : undefined
}

function lower(a: bigint, b: bigint): bigint {
  return a < b ? a : b
}

import type { OffsetFinder } from '../fetch/index.ts'
import type { GroupOffsets } from '../group/index.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import { Alarm } from '../time.ts'
import type { Commits } from './commits.ts'
import { type FinalShareHost, hasFinalShare } from './final-share.ts'
import type { Lifecycle } from './lifecycle.ts'
import type { Partition } from './partition.ts'

/** How often the commits of other members are looked at, once our own partitions are finished. */
const OTHERS_POLL_MS = 250

export interface BoundsHost extends FinalShareHost {
  readonly finder: OffsetFinder
  /** Set if progress is committed by itself. */
  readonly autoCommits: Commits | undefined
  readonly offsets: GroupOffsets | undefined
  readonly lifecycle: Lifecycle
  fail(error: unknown): void
}

/** The `until` option: the ends of all partitions, and noticing when they have been reached. */
export class Bounds {
  readonly #host: BoundsHost
  readonly #until: 'end' | Date
  readonly #ends = new Map<string, TopicPartition & { end: bigint; empty: boolean }>()
  /** Owned partitions that have not been seen at their ends. */
  #unfinished = new Set<Partition>()
  readonly #alarm = new Alarm(() => this.check())
  #asking = false
  #closed = false

  constructor(host: BoundsHost, until: 'end' | Date) {
    this.#host = host
    this.#until = until
  }

  async take(partitions: readonly TopicPartition[]): Promise<void> {
    const { finder } = this.#host
    const landmark = this.#until === 'end' ? 'latest' : this.#until
    await Promise.all(
      partitions.map(async (tp) => {
        const [start = 0n, end = 0n] = await Promise.all([finder.find(tp, 'earliest'), finder.find(tp, landmark)])
        this.#ends.set(partitionKey(tp), { ...tp, end, empty: start >= end })
      }),
    )
  }

  /** A partition that was created after the ends were taken has nothing to read. */
  assigned(partition: Partition): void {
    partition.cursor.endOffset = this.#ends.get(partition.key)?.end ?? 0n
    this.#unfinished.add(partition)
  }

  /** Call when a partition's done position may have moved. */
  progressed(partition: Partition): void {
    if (!isFinished(partition)) {
      this.#unfinished.add(partition)
      return
    }
    if (!this.#unfinished.delete(partition)) return
    // Other members wait for this commit.
    const { autoCommits, ownership } = this.#host
    if (ownership.size < this.#ends.size) autoCommits?.done([partition]).catch(() => {})
    this.check()
  }

  check(): void {
    const { ownership, offsets, autoCommits } = this.#host
    if (this.#closed || this.#asking) return
    for (const partition of this.#unfinished) {
      if (partition.phase !== 'released' && !isFinished(partition)) {
        if (!endsEarly(partition)) return this.#checkLater()
        this.#asking = true
        return void this.#lowerOwnEnd(partition).catch(this.#host.fail)
      }
      this.#unfinished.delete(partition)
    }
    if (!this.#host.settled) return this.#checkLater()
    const others = [...this.#ends.values()].filter((each) => !each.empty && !ownership.get(each))
    if (others.length === 0 || !offsets) return this.#host.lifecycle.stop()
    this.#asking = true
    const topics = new Set(others.map(({ topic }) => topic))
    const asked = autoCommits ? this.#askAbout(others, autoCommits, offsets) : hasFinalShare(this.#host, topics)
    asked.then((finished) => this.#answered(finished), this.#host.fail)
  }

  close(): void {
    this.#closed = true
    this.#alarm.clear()
  }

  /** The log may have been cut back or replaced, and then the end that was taken would never come. */
  async #lowerEnd(tp: TopicPartition): Promise<void> {
    const end = await this.#host.finder.find(tp, 'latest')
    const taken = this.#ends.get(partitionKey(tp))
    if (!taken || end === undefined || end >= taken.end) return
    taken.end = end
    const owned = this.#host.ownership.get(tp)
    if (owned) owned.cursor.endOffset = end
  }

  async #lowerOwnEnd(partition: Partition): Promise<void> {
    await this.#lowerEnd(partition)
    this.#asking = false
    this.#checkLater()
  }

  async #askAbout(
    others: (TopicPartition & { end: bigint })[],
    commits: Commits,
    offsets: GroupOffsets,
  ): Promise<boolean> {
    // A commit that fails here is tried again in the next round, and reported by the one at close.
    await commits.done(this.#host.ownership.partitions).catch(() => {})
    const stored = new Map((await offsets.fetch(others)).map((commit) => [partitionKey(commit), commit.offset]))
    const awaited = others.find((each) => (stored.get(partitionKey(each)) ?? -1n) < each.end)
    if (awaited) await this.#lowerEnd(awaited)
    return awaited === undefined
  }

  #answered(finished: boolean): void {
    this.#asking = false
    if (finished && [...this.#host.ownership.partitions].every(isFinished)) this.#host.lifecycle.stop()
    else this.#checkLater()
  }

  #checkLater(): void {
    if (!this.#closed) this.#alarm.by(performance.now() + OTHERS_POLL_MS)
  }
}

/** The broker has nothing more, though the end is not reached. */
function endsEarly({ cursor }: Partition): boolean {
  return cursor.active && !cursor.behind
}

function isFinished({ progress, cursor }: Partition): boolean {
  const { done } = progress
  return done !== undefined && done.offset >= (cursor.endOffset ?? 0n) && cursor.check !== 'range' && !cursor.error
}

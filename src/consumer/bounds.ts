import { Alarm } from '../async.ts'
import type { Lifecycle } from '../client/lifecycle.ts'
import type { OffsetFinder } from '../fetch/index.ts'
import type { GroupOffsets } from '../group/index.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import type { Commits } from './commits.ts'
import { type End, Ends } from './ends.ts'
import { type FinalShareHost, hasFinalShare } from './final-share.ts'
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

/** The `until` option: notices when all partitions have reached their ends. */
export class Bounds {
  readonly #host: BoundsHost
  readonly #ends: Ends
  /** Owned partitions that have not been seen at their ends. */
  #unfinished = new Set<Partition>()
  readonly #alarm = new Alarm(() => this.check())
  #asking = false
  #closed = false

  constructor(host: BoundsHost, until: 'end' | Date) {
    this.#host = host
    this.#ends = new Ends(host.finder, until)
  }

  take(partitions: readonly TopicPartition[]): Promise<void> {
    const { member, autoCommits } = this.#host
    return this.#ends.take(partitions, member !== undefined && autoCommits !== undefined)
  }

  /** A partition that was created after the ends were taken has nothing to read. */
  assigned(partition: Partition): void {
    partition.cursor.endAt(this.#ends.all.get(partition.key)?.readTo ?? 0n)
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
    if (ownership.size < this.#ends.all.size) autoCommits?.done([partition]).catch(() => {})
    this.check()
  }

  check(): void {
    const { ownership, offsets, autoCommits } = this.#host
    if (this.#closed || this.#asking) return
    for (const partition of this.#unfinished) {
      if (partition.phase !== 'released' && !isFinished(partition)) {
        if (endsEarly(partition)) this.#revise(this.#ends.all.get(partition.key))
        return this.#checkLater()
      }
      this.#unfinished.delete(partition)
    }
    if (!this.#host.settled) return this.#checkLater()
    const others = [...this.#ends.all.values()].filter((each) => each.awaited !== undefined && !ownership.get(each))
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

  /** Nothing waits for this: a partition without a leader can still be finished from what was fetched. */
  #revise(end: End | undefined): void {
    if (!end) return
    this.#ends.revise(end).then(
      () => {
        const owned = this.#host.ownership.get(end)
        if (this.#closed || !owned || owned.cursor.endOffset === end.readTo) return
        owned.cursor.endAt(end.readTo)
        this.progressed(owned)
      },
      (error: unknown) => this.#closed || this.#host.fail(error),
    )
  }

  async #askAbout(others: End[], commits: Commits, offsets: GroupOffsets): Promise<boolean> {
    // A commit that fails here is tried again in the next round, and reported by the one at close.
    await commits.done(this.#host.ownership.partitions).catch(() => {})
    const stored = new Map((await offsets.fetch(others)).map((commit) => [partitionKey(commit), commit.offset]))
    const late = others.find((each) => (stored.get(partitionKey(each)) ?? -1n) < (each.awaited ?? -1n))
    if (!late) return true
    for (const end of this.#ends.all.values()) if (end === late || end.readTo < end.taken) this.#revise(end)
    return false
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
  return cursor.atLogEnd
}

function isFinished({ progress, cursor }: Partition): boolean {
  const { done } = progress
  return done !== undefined && done.offset >= (cursor.endOffset ?? 0n) && !cursor.checkingRange && !cursor.error
}

import { Alarm } from '../../async.ts'
import type { OffsetFinder } from '../../fetch/index.ts'
import { partitionKey, type TopicPartition } from '../../partitions.ts'
import type { Processing } from '../../processing/processing.ts'
import type { Commits } from '../commits.ts'
import type { Group } from '../group.ts'
import type { Partition } from '../partition/partition.ts'
import type { ConsumerEvents } from '../types.ts'
import { type End, EndOffsets } from './end-offsets.ts'
import { hasFinalAssignment, type Membership } from './final-assignment.ts'

/** How often the commits of other members are looked at, once our own partitions are finished. */
const OTHERS_POLL_MS = 250

interface Parts extends Membership {
  processing: Processing<ConsumerEvents>
  finder: OffsetFinder
  commits: Commits | undefined
}

/** The option `until`: stops the consumer when all partitions have reached their ends. */
export class Until {
  readonly #parts: Parts
  /** Set if progress is committed by itself. */
  readonly #autoCommits: Commits | undefined
  readonly #ends: EndOffsets
  /** Owned partitions that have not been seen at their ends. */
  readonly #unfinished = new Set<Partition>()
  readonly #alarm = new Alarm(() => this.#check())
  #asking = false

  constructor(parts: Parts, until: 'end' | Date) {
    const { processing, assignment, rebalance, finder, commits } = parts
    this.#parts = parts
    this.#autoCommits = commits?.auto ? commits : undefined
    this.#ends = new EndOffsets(finder, until)
    assignment.onAdd((partition) => {
      // A partition that was created after the ends were taken has nothing to read.
      partition.cursor.endAt(this.#ends.all.get(partition.key)?.readTo ?? 0n)
      this.#unfinished.add(partition)
    })
    assignment.onProgress((partition) => this.#progressed(partition))
    processing.reporter.on('assigned', () => rebalance.changed().then(() => this.#check()))
    processing.lifecycle.on('stop', () => this.#alarm.clear())
  }

  takeEnds(partitions: readonly TopicPartition[]): Promise<void> {
    return this.#ends.take(partitions, this.#parts.group?.member !== undefined && this.#autoCommits !== undefined)
  }

  get #stopping(): boolean {
    return this.#parts.processing.lifecycle.stopping
  }

  #progressed(partition: Partition): void {
    if (!isFinished(partition)) return void this.#unfinished.add(partition)
    if (!this.#unfinished.delete(partition)) return
    // Other members wait for this commit.
    if (this.#parts.assignment.size < this.#ends.all.size) this.#autoCommits?.commitDone([partition]).catch(() => {})
    this.#check()
  }

  #check(): void {
    const { processing, assignment, rebalance, group } = this.#parts
    if (this.#stopping || this.#asking) return
    for (const partition of this.#unfinished) {
      if (partition.phase !== 'released' && !isFinished(partition)) {
        if (partition.cursor.atLogEnd) this.#revise(this.#ends.all.get(partition.key))
        return this.#checkLater()
      }
      this.#unfinished.delete(partition)
    }
    if (!rebalance.isStable) return this.#checkLater()
    const others = [...this.#ends.all.values()].filter((each) => each.awaited !== undefined && !assignment.get(each))
    if (others.length === 0 || !group) return processing.lifecycle.stop()
    this.#asking = true
    const asked = this.#autoCommits
      ? this.#othersHaveCommitted(others, this.#autoCommits, group)
      : hasFinalAssignment(this.#parts, new Set(others.map(({ topic }) => topic)))
    asked.then((finished) => {
      this.#asking = false
      if (finished && [...assignment.partitions].every(isFinished)) processing.lifecycle.stop()
      else this.#checkLater()
    }, processing.lifecycle.fail)
  }

  /** Nothing waits for this: a partition without a leader can still be finished from what was fetched. */
  #revise(end: End | undefined): void {
    if (!end) return
    this.#ends.revise(end).then(
      () => {
        const owned = this.#parts.assignment.get(end)
        if (this.#stopping || !owned || owned.cursor.endOffset === end.readTo) return
        owned.cursor.endAt(end.readTo)
        this.#progressed(owned)
      },
      (error: unknown) => this.#stopping || this.#parts.processing.lifecycle.fail(error),
    )
  }

  async #othersHaveCommitted(others: End[], commits: Commits, { offsets }: Group): Promise<boolean> {
    // A commit that fails here is tried again in the next round, and reported by the one at close.
    await commits.commitDone(this.#parts.assignment.partitions).catch(() => {})
    const stored = new Map((await offsets.fetch(others)).map((commit) => [partitionKey(commit), commit.offset]))
    const late = others.find((each) => (stored.get(partitionKey(each)) ?? -1n) < (each.awaited ?? -1n))
    if (!late) return true
    for (const end of this.#ends.all.values()) if (end === late || end.readTo < end.taken) this.#revise(end)
    return false
  }

  #checkLater(): void {
    if (!this.#stopping) this.#alarm.by(performance.now() + OTHERS_POLL_MS)
  }
}

function isFinished({ offsets: { safe: done }, cursor }: Partition): boolean {
  return done !== undefined && done.offset >= (cursor.endOffset ?? 0n) && !cursor.checkingRange && !cursor.error
}

import { setMaxListeners } from 'node:events'
import type { OdradekError } from '../errors.ts'
import type { Cursor, CursorOwner, Fetcher, Gap, Position } from '../fetch/index.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import { Backlog, type BacklogContext } from './backlog.ts'
import { Progress } from './progress.ts'
import { Slice } from './slice.ts'
import type { AnyRecord, HandlerContext } from './types.ts'

export interface PartitionHost extends BacklogContext {
  readonly fetcher: Fetcher
  /** The partition may have something to hand out, or has stopped flowing. */
  offer(partition: Partition): void
  /** Gives an error if reading must stop there. */
  reportGap(gap: Gap): OdradekError | undefined
}

/** `assigned` waits for its hook, and `leaving` for its handlers and its commit. */
export type Phase = 'assigned' | 'owned' | 'leaving' | 'released'

/** One period of owning one partition. A later period is another object, so nothing can leak from one into the next. */
export class Partition implements TopicPartition, CursorOwner {
  readonly topic: string
  readonly partition: number
  readonly key: string
  readonly cursor: Cursor
  readonly backlog: Backlog
  readonly progress: Progress
  /** What a first attempt gets. */
  readonly context: HandlerContext
  phase: Phase = 'assigned'
  /** Records may be handed out. */
  flowing = false
  /** Loop bodies and handlers that have its records. */
  holders = 0
  /** The last commit known to be stored, or the start if that needs none. */
  committed: { offset: bigint; stamp: number; storedAt: number } | undefined
  doneAtRelease: bigint | undefined
  /** Set while the offset of a seek is being looked up. */
  seeking: Promise<void> | undefined
  /** Where this period and earlier ones have handed out records, to tell whose a record is. */
  readonly handedOut: { first: bigint | undefined; end: bigint; earlierEnd: bigint; again: WeakSet<object> }
  readonly #host: PartitionHost
  readonly #abort = new AbortController()

  constructor(tp: TopicPartition, earlierEnd: bigint, host: PartitionHost) {
    this.topic = tp.topic
    this.partition = tp.partition
    this.key = partitionKey(tp)
    this.#host = host
    this.handedOut = { first: undefined, end: 0n, earlierEnd, again: new WeakSet() }
    this.cursor = host.fetcher.open(tp, this)
    this.backlog = new Backlog(this.cursor, host, () => this.readable())
    this.progress = new Progress(host.budget)
    this.context = Object.freeze({ signal: this.#abort.signal, attempt: 1 })
    setMaxListeners(0, this.#abort.signal)
  }

  get paused(): boolean {
    return this.cursor.paused
  }

  setPaused(paused: boolean): void {
    if (paused === this.paused) return
    this.cursor.setPaused(paused)
    this.#update()
  }

  enter(phase: Phase): void {
    if (this.phase === 'released') return
    this.phase = phase
    if (phase === 'leaving') {
      this.backlog.clear()
      this.cursor.close()
    } else if (phase === 'released') {
      this.doneAtRelease = this.progress.done?.offset
      this.restart(undefined)
      this.cursor.close()
    }
    this.#update()
  }

  abortHandlers(reason: OdradekError): void {
    this.#abort.abort(reason)
  }

  /** Voids all that is buffered or handed out. With no position, the partition waits for one. */
  restart(position: Position | undefined): void {
    this.seeking = undefined
    this.backlog.clear()
    this.progress.restart(position)
    if (this.phase !== 'leaving') this.cursor.moveTo(position)
    this.#host.offer(this)
  }

  checkRange(): void {
    this.cursor.checkRange()
  }

  /** Hands out the head of the backlog, or its first `maxRecords` records. */
  take(maxRecords: number): Slice {
    const slice = this.backlog.shift(maxRecords)
    const { handedOut } = this
    const { start, end, records } = slice
    if (handedOut.first === undefined || start.offset < handedOut.first) handedOut.first = start.offset
    if (end.offset > handedOut.end) handedOut.end = end.offset
    // Only where two periods overlap does it take more than an offset to tell their records apart.
    if (start.offset < handedOut.earlierEnd) for (const record of records) handedOut.again.add(record)
    this.progress.open(slice)
    return slice
  }

  /** Settles the record at the head, which could not be deserialized. Call it with the partition held. */
  async settleHead(): Promise<void> {
    const slice = this.backlog.head as Slice
    const { stamp } = this.progress
    const { failure } = slice
    slice.failure = undefined
    const error = await this.#host.failures.settle(
      failure as OdradekError,
      slice.records[0] as AnyRecord,
      slice.raw?.[0],
    )
    if (stamp !== this.progress.stamp) return
    if (!error) {
      // A handover empties the backlog, and must still commit past the record, or its letter is written twice.
      if (!slice.stale) this.backlog.shift(1)
      this.progress.open(new Slice([], undefined, slice.start, slice.end, slice.stale ? 0 : slice.bytes))
    } else if (!slice.stale) {
      this.backlog.rewind()
      this.cursor.failHere(error)
    }
  }

  /** Puts back what has not been handed out of the slice that was taken last. */
  giveBack(slice: Slice): void {
    if (slice.stale || slice.taken >= slice.records.length) return
    const rest = this.progress.takeBack(slice)
    if (this.phase === 'leaving') this.#host.budget.removeDecoded(rest.bytes)
    else this.backlog.unshift(rest)
  }

  /** Whether the record was handed out in this period of ownership. */
  owns(record: { offset: bigint }): boolean {
    const { first, end, earlierEnd, again } = this.handedOut
    if (first === undefined || record.offset < first || record.offset >= end) return false
    return record.offset >= earlierEnd || again.has(record)
  }

  readable(): void {
    this.#host.offer(this)
  }

  outOfRange(gap: Gap): void {
    const { cursor } = this
    const error = this.#host.reportGap(gap)
    if (cursor.position?.offset !== gap.from) return
    const end = { offset: gap.to, leaderEpoch: -1 }
    // Offsets of the old topic must never be committed onto the new one, not even those in hand.
    if (gap.reason === 'recreated') {
      this.committed = undefined
      this.restart(error ? undefined : end)
    } else if (!error) {
      this.backlog.pushJump(cursor.position, end)
      cursor.moveTo(end)
    }
    if (error) cursor.failHere(error)
    this.readable()
  }

  #update(): void {
    this.flowing = this.phase === 'owned' && !this.paused
    this.#host.offer(this)
  }
}

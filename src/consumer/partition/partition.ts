import { setMaxListeners } from 'node:events'
import type { OdradekError } from '../../errors.ts'
import type { Cursor, CursorOwner, Fetcher, Gap, Position } from '../../fetch/index.ts'
import type { DoneRange } from '../../group/checkpoint.ts'
import { partitionKey, type TopicPartition } from '../../partitions.ts'
import type { HandlerContext } from '../../processing/types.ts'
import { ZERO_UUID } from '../../protocol/index.ts'
import { type BufferSetup, RecordBuffer } from './buffer.ts'
import { HandedOut } from './handed-out.ts'
import type { Lease, Lessor } from './lease.ts'
import { PartitionOffsets } from './offsets.ts'
import { Slice } from './slice.ts'

export interface PartitionSetup extends BufferSetup {
  readonly fetcher: Fetcher
  /** Under KIP-848 a topic that is created again is another topic, whose partitions the coordinator assigns anew. */
  readonly assignedByTopicId: boolean
  /** It may have something to hand out, or has stopped flowing. */
  offer(partition: Partition): void
  /** The application has begun to hold it. */
  held(partition: Partition): void
  /** Its done position may have moved, or a holder has let go. */
  progressed(partition: Partition): void
  /** Gives an error if reading must stop there. */
  reportGap(gap: Gap): OdradekError | undefined
}

/** `assigned` waits for its hook, and `leaving` for its handlers and its commit. */
export type Phase = 'assigned' | 'owned' | 'leaving' | 'released'

export type PartitionLease = Lease<Partition>

/** One period of owning one partition. A later period is another object, so nothing can leak from one into the next. */
export class Partition implements TopicPartition, CursorOwner, Lessor {
  readonly topic: string
  readonly partition: number
  readonly key: string
  readonly cursor: Cursor
  readonly buffer: RecordBuffer
  readonly offsets: PartitionOffsets<Partition>
  readonly handedOut: HandedOut
  /** What a first attempt gets. */
  readonly context: HandlerContext
  readonly #setup: PartitionSetup
  readonly #abort = new AbortController()
  readonly #stopping = new AbortController()
  #phase: Phase = 'assigned'
  #flowing = false
  #holders = 0
  #furthestStarted = -1
  #leavingSince = Infinity
  /** Its topic has been created again, and the new one is not this member's. */
  #replaced = false
  #doneAtRelease: bigint | undefined

  constructor(tp: TopicPartition, earlierEnd: bigint, setup: PartitionSetup) {
    this.topic = tp.topic
    this.partition = tp.partition
    this.key = partitionKey(tp)
    this.#setup = setup
    this.cursor = setup.fetcher.open(tp, this)
    this.buffer = new RecordBuffer(this.cursor, setup, () => this.readable())
    this.offsets = new PartitionOffsets<Partition>(this, (bytes) => setup.budget.removeDecoded(bytes))
    this.handedOut = new HandedOut(earlierEnd)
    this.context = Object.freeze({ signal: this.#abort.signal, stopping: this.#stopping.signal, attempt: 1 })
    setMaxListeners(0, this.#abort.signal, this.#stopping.signal)
  }

  get phase(): Phase {
    return this.#phase
  }

  get leavingSince(): number {
    return this.#leavingSince
  }

  /** Records may be handed out. */
  get flowing(): boolean {
    return this.#flowing
  }

  get paused(): boolean {
    return this.cursor.paused
  }

  /** A loop body, handler or `onFailure` has records of it, so a revoke must wait. */
  get held(): boolean {
    return this.#holders > 0
  }

  /** Every record before this offset is done, and what was sent for it is safe. It outlasts the release. */
  get done(): bigint | undefined {
    return this.#phase === 'released' ? this.#doneAtRelease : this.offsets.safe?.offset
  }

  /** Rises whenever the position is set anew. It is 0 until the partition is started, sought or given up. */
  get version(): number {
    return this.offsets.version
  }

  /** Undefined on brokers that have no topic ids. */
  get topicId(): string | undefined {
    return this.cursor.topicId === ZERO_UUID ? undefined : this.cursor.topicId
  }

  get mayCommit(): boolean {
    return this.#phase !== 'released' && !this.cursor.topicMissing && !this.#replaced
  }

  /** The highest offset that a handler was given, if records are handled side by side and so end in any order. */
  get furthestStarted(): bigint | undefined {
    return this.#furthestStarted < 0 ? undefined : BigInt(this.#furthestStarted)
  }

  /** Records are waiting to be handed out. */
  get hasRecords(): boolean {
    return this.#flowing && (this.buffer.records > 0 || this.cursor.hasChunks || this.cursor.evicted)
  }

  get highWatermark(): bigint {
    return this.cursor.highWatermark
  }

  noteStarted(offset: number): void {
    if (offset > this.#furthestStarted) this.#furthestStarted = offset
  }

  setPaused(paused: boolean): void {
    if (paused === this.paused) return
    this.cursor.setPaused(paused)
    this.#update()
  }

  enter(phase: Phase): void {
    if (this.#phase === 'released') return
    if (phase === 'released') this.#doneAtRelease = this.done
    if (phase === 'leaving') this.#leavingSince = Math.min(this.#leavingSince, performance.now())
    this.#phase = phase
    if (phase === 'leaving' || phase === 'released') {
      this.learnEpoch()
      this.buffer.clear()
      this.cursor.close()
    }
    if (phase === 'released') this.offsets.restart(undefined)
    this.#update()
    if (phase === 'leaving' || phase === 'released') this.#stopping.abort()
  }

  abortHandlers(reason: OdradekError): void {
    this.#abort.abort(reason)
    this.#stopping.abort(reason)
  }

  /** Voids all that is buffered or handed out. Nothing is fetched or committed until there is a position again. */
  losePosition(): void {
    this.#restart(undefined)
  }

  /** Reads again what an aborted transaction covered. */
  rewindToCommit(): void {
    const { lastCommitted, isDoubted } = this.offsets
    if (lastCommitted) this.seekTo(lastCommitted, !isDoubted)
    this.offsets.noteAbort()
  }

  /** Starts from the group's commit, with the records past it that its checkpoint lists as done. */
  startAt(position: Position, doneEarlier: readonly DoneRange[], isStored = true): void {
    this.#restart(position, doneEarlier)
    this.offsets.noteStart(isStored)
    // A commit past the end may be left from another log, and no fetch would find that out.
    if (position.offset > (this.cursor.endOffset ?? position.offset)) this.cursor.checkRange()
    this.advance()
  }

  /** Without `isInLog`, the position is not committed until the log is known to reach it. */
  seekTo(position: Position, isInLog: boolean): void {
    this.#restart(position)
    if (!isInLog) this.offsets.doubt()
    if (this.#phase !== 'leaving') this.cursor.seekTo(position)
    this.advance()
  }

  /** Hands out the records from `offset` on again, and leaves those before it in hand. */
  rewindTo(offset: bigint): void {
    if (offset >= (this.offsets.delivered?.offset ?? 0n)) return
    this.buffer.clear()
    this.cursor.moveTo(this.offsets.rewindTo(offset))
    this.advance()
    this.readable()
  }

  /** A position that came without a leader epoch gets the one that fetching has found, by which a later cut will show. */
  learnEpoch(): void {
    const { position } = this.cursor
    if (position && position.leaderEpoch >= 0 && !this.buffer.head) this.offsets.confirm(position)
  }

  /** Drops what is buffered, to fetch it again. */
  refetch(): void {
    this.buffer.rewind()
  }

  /** Moves past the markers and gaps that stand before the next record. */
  passEmpty(): void {
    while (this.buffer.head?.size === 0) {
      if (this.buffer.head.jumpsBack) this.handedOut.logReplaced()
      this.offsets.pass(this.buffer.shift())
      this.advance()
    }
  }

  /**
   * How many of the `count` records at the head may be leased together. Undefined if it has moved past some instead,
   * which an earlier owner has done.
   */
  passDoneEarlier(count: number): number | undefined {
    const { head } = this.buffer
    const leading = head && (count > 0 || head.failure) ? this.offsets.doneEarlier(head) : undefined
    if (!leading?.done) return Math.min(count, leading?.count ?? count)
    this.offsets.pass(head?.failure ? this.buffer.shift() : this.buffer.take(leading.count))
    this.advance()
    return undefined
  }

  /** Hands out that many buffered records, and holds the partition until the lease is released. */
  lease(count: number): PartitionLease {
    const slice = this.buffer.take(count)
    this.handedOut.add(slice)
    this.hold()
    return this.offsets.lease(slice)
  }

  /** The record at the head could not be deserialized, and has been given up. With `error`, reading stops there. */
  failureEnded(slice: Slice, error: OdradekError | undefined): void {
    const buffered = this.buffer.head === slice
    // A revoke empties the buffer, and must still commit past the record, or its letter is written twice.
    if (!error) this.offsets.pass(buffered ? this.buffer.shift() : Slice.of([], slice.start, slice.end, 0))
    else if (buffered) {
      this.buffer.rewind()
      this.cursor.failHere(error)
    }
  }

  hold(): void {
    if (this.#holders++ === 0) this.#setup.held(this)
  }

  letGo(): void {
    this.#holders--
    this.advance()
  }

  released(rest: Slice | undefined): void {
    if (rest && this.#phase === 'leaving') this.#setup.budget.removeDecoded(rest.bytes)
    else if (rest) this.buffer.unshift(rest)
    this.letGo()
  }

  advance(): void {
    this.offsets.sweep()
    this.cursor.keepLast(this.buffer.records + this.offsets.openRecords)
    this.#setup.progressed(this)
  }

  readable(): void {
    this.#setup.offer(this)
  }

  outOfRange(gap: Gap, leaderEpoch = -1): void {
    const { cursor } = this
    const error = this.#setup.reportGap(gap)
    if (cursor.position?.offset !== gap.from) return
    const end = { offset: gap.to, leaderEpoch }
    if (gap.to < gap.from) this.#furthestStarted = -1
    // Offsets of the old topic must never be committed onto the new one, not even those in hand.
    if (gap.reason === 'recreated') {
      this.offsets.forgetCommit()
      this.handedOut.logReplaced()
      this.#replaced = this.#setup.assignedByTopicId
      this.#restart(error || this.#replaced ? undefined : end)
    } else if (!error) {
      this.buffer.pushJump(cursor.position, end)
      cursor.moveTo(end)
    }
    if (error) cursor.failHere(error)
    this.readable()
  }

  #restart(position: Position | undefined, doneEarlier?: readonly DoneRange[]): void {
    // A handler that is still running may yet seek to its own record, which lies past those that this voids.
    if (!this.held && this.offsets.unfinished === 0) this.#furthestStarted = -1
    this.buffer.clear()
    this.offsets.restart(position, doneEarlier)
    if (this.#phase !== 'leaving') this.cursor.moveTo(position)
    this.readable()
  }

  #update(): void {
    this.#flowing = this.#phase === 'owned' && !this.paused
    this.readable()
  }
}

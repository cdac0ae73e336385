import { backoffMs } from '../async.ts'
import { OdradekError } from '../errors.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import { ZERO_UUID } from '../protocol/index.ts'
import type { BatchReader, ConsumerRecord, Slicer } from '../protocol/records/index.ts'
import { type Budget, CHUNK_OVERHEAD_BYTES } from './budget.ts'
import type { Chunk } from './chunk.ts'
import { paceCollections } from './gc-pacing.ts'
import type { Inflater } from './inflater.ts'

/** The next offset to read, with the leader epoch of the batch before it (-1 if unknown). */
export interface Position {
  readonly offset: bigint
  readonly leaderEpoch: number
}

/** The log no longer holds the position `from`, and reading goes on at `to`. */
export interface Gap extends TopicPartition {
  from: bigint
  to: bigint
  reason: 'deleted' | 'truncated' | 'out-of-range' | 'recreated'
}

export interface CursorOwner {
  /** There is something new to read, or an `error`. */
  readable(): void
  /** The cursor has nothing buffered and asks to be moved. With `leaderEpoch`, a further cut at `gap.to` will show. */
  outOfRange(gap: Gap, leaderEpoch?: number): void
}

/** What fetches for a cursor. */
export interface CursorBroker {
  readonly nodeId: number
  addBuffered(bytes: number): void
  fetchIfDue(): void
}

/** A cursor changes only through its methods, each of which has it routed again if that is needed. */
export type Cursor = Readonly<CursorState>
export const openCursor = (...args: ConstructorParameters<typeof CursorState>): Cursor => new CursorState(...args)

/** The part of a cursor that is for its owner. */
export type ConsumerCursor = Pick<Cursor, keyof TopicPartition | Facts | Ends | Conditions | Moves | Reads>
type Facts = 'topicId' | 'topicMissing' | 'position' | 'endOffset' | 'paused' | 'error' | 'filledAt'
type Ends = 'highWatermark' | 'logEnd' | 'logEndAt'
type Conditions = 'hasChunks' | 'failing' | 'exhausted' | 'atLogEnd' | 'checkingRange' | 'evicted'
type Moves = 'moveTo' | 'seekTo' | 'checkRange' | 'endAt' | 'setPaused' | 'failHere' | 'close'
type Reads = 'prepareRead' | 'read' | 'original' | 'keepLast'

/** One partition's place in the log: what is fetched, and how much of that has been read. */
class CursorState {
  readonly topic: string
  readonly partition: number
  readonly owner: CursorOwner
  topicId: string = ZERO_UUID
  /** Metadata has said that the topic does not exist. */
  topicMissing = false
  /** Rises whenever replies to earlier requests must be dropped. */
  version = 0
  /** Where the next fetch starts. Undefined until the position is known. */
  fetched: Position | undefined
  /** Where the next `read` starts. */
  position: Position | undefined
  /** Nothing at or past this offset is read. */
  endOffset: bigint | undefined
  /** The position was typed by the user, so being past the end does not mean that the log was replaced. */
  sought = false
  paused = false
  /** Its buffer was taken for other partitions. Nothing more is fetched until its reader asks. */
  evicted = false
  closed = false
  /** Reported once the chunks before it have been read. */
  error: OdradekError | undefined
  /** What must be settled with the leader before the next fetch. */
  check: 'epoch' | 'range' | undefined
  checking = false
  leader = -1
  leaderEpoch = -1
  preferredReplica: { nodeId: number; since: number } | undefined
  broker: CursorBroker | undefined
  highWatermark = -1n
  /** As far as this consumer may read: the last stable offset under read_committed, else the high watermark. */
  logEnd: bigint | undefined
  /** When a broker last confirmed `logEnd`, by `performance.now()`. */
  logEndAt = 0
  /** The last response left records behind. Assumed until a response says otherwise. */
  behind = true
  bufferedBytes = 0
  /** When a response last brought records. */
  filledAt = 0
  readAt = 0
  retryAt = 0
  failures = 0
  /** Why fetches have been failing, and since when. */
  failing: { error: OdradekError; since: number } | undefined
  readonly #chunks: Chunk[] = []
  readonly #budget: Budget
  readonly #inflater: Inflater
  readonly #route: (cursor: Cursor) => void
  #lastRead: { reopen: () => BatchReader; count: number } | undefined
  #recordsRead = 0
  /** Pooled bytes that have been read, each with `#recordsRead` at its end. */
  #lent: { bytes: Buffer; recordsRead: number }[] = []

  constructor(
    { topic, partition }: TopicPartition,
    owner: CursorOwner,
    budget: Budget,
    inflater: Inflater,
    route: (it: Cursor) => void,
  ) {
    this.topic = topic
    this.partition = partition
    this.owner = owner
    this.#budget = budget
    this.#inflater = inflater
    this.#route = route
  }

  get hasChunks(): boolean {
    return this.#chunks.length > 0
  }

  /** A response has shown that there is more to fetch. */
  get hasBacklog(): boolean {
    return this.behind && this.highWatermark > (this.fetched?.offset ?? 0n)
  }

  /** Has a position to fetch from, whether or not it is paused or has room. */
  get active(): boolean {
    const { fetched, endOffset } = this
    if (fetched === undefined || this.error !== undefined || this.check !== undefined) return false
    return endOffset === undefined || fetched.offset < endOffset
  }

  /** Nothing is buffered, and nothing more will come. */
  get exhausted(): boolean {
    return !this.hasChunks && (this.error !== undefined || (!this.active && this.check === undefined))
  }

  get atLogEnd(): boolean {
    return this.active && !this.behind
  }

  get checkingRange(): boolean {
    return this.check === 'range'
  }

  /** The broker to fetch from, or -1. */
  get nodeId(): number {
    return this.preferredReplica?.nodeId ?? this.leader
  }

  /** Drops all that is buffered or in flight. The only way to drop it, so a fetch position never stays ahead. */
  moveTo(position: Position | undefined): void {
    if (this.closed) return
    // What is known of a position outlasts the dropping of a buffer.
    if (position === undefined || position.offset !== this.fetched?.offset) {
      this.sought = false
      this.check = undefined
    }
    this.version++
    this.fetched = this.position = position
    this.error = undefined
    this.behind = true
    this.evicted = false
    this.retryAt = 0
    this.#checkEpoch()
    while (this.hasChunks) this.#shift()
    this.#lent = []
    this.#route(this)
  }

  seekTo(position: Position): void {
    this.moveTo(position)
    this.sought = true
  }

  /** Asks the leader whether the log holds the position. */
  checkRange(): void {
    this.check = 'range'
    this.#route(this)
  }

  endAt(offset: bigint): void {
    this.endOffset = offset
    this.#route(this)
  }

  setPaused(paused: boolean): void {
    if (paused === this.paused) return
    this.paused = paused
    if (paused) this.filledAt = performance.now()
    else this.#route(this)
  }

  close(): void {
    this.moveTo(undefined)
    this.closed = true
  }

  evict(): void {
    this.moveTo(this.position)
    this.evicted = true
  }

  /** Offsets belong to one life of a topic. Without topic ids, only having seen it missing tells two lives apart. */
  followTopic(id: string | undefined): void {
    const wasMissing = this.topicMissing
    this.topicMissing = id === undefined
    if (id === undefined) return
    const hasIds = id !== ZERO_UUID && this.topicId !== ZERO_UUID
    const recreated = hasIds ? id !== this.topicId : wasMissing && this.position?.offset !== 0n
    if (id !== ZERO_UUID) this.topicId = id
    const { topic, partition, position } = this
    if (!recreated || position === undefined) return
    this.moveTo(position)
    this.owner.outOfRange({ topic, partition, from: position.offset, to: 0n, reason: 'recreated' })
  }

  followLeader(leader: number, leaderEpoch: number): void {
    // A missing topic is reported, and looked for, by whoever subscribed to it.
    if (this.topicMissing) this.failing = undefined
    if (leader === this.leader && leaderEpoch === this.leaderEpoch) return
    this.leader = leader
    this.leaderEpoch = leaderEpoch
    this.preferredReplica = undefined
    this.retryAt = 0
    this.version++
    this.#checkEpoch()
  }

  /** Undefined goes back to the leader. */
  preferReplica(replica: Cursor['preferredReplica']): void {
    this.preferredReplica = replica
    this.#route(this)
  }

  setChecking(checking: boolean): void {
    this.checking = checking
    if (!checking) this.#route(this)
  }

  passCheck(check: 'epoch' | 'range'): void {
    if (this.check === check) this.check = undefined
  }

  /** A failure that may pass. The next attempt goes to the leader. */
  fetchFailed(error: OdradekError): void {
    this.failing = { error, since: this.failing?.since ?? performance.now() }
    this.preferReplica(undefined)
  }

  retryLater(error: OdradekError, baseMs?: number): void {
    this.retryAt = performance.now() + backoffMs(this.failures++, baseMs)
    this.fetchFailed(error)
  }

  clearFailure(): void {
    this.failures = 0
    this.failing = undefined
  }

  /** A broker has served the fetch position, with or without records. */
  fetchSucceeded(nothingLeft: boolean, now: number): void {
    this.clearFailure()
    this.logEndAt = now
    if (nothingLeft) this.behind = false
    // An offset that came without an epoch is now known to be in this leader's log, so a later cut will show.
    const { position, fetched, leaderEpoch } = this
    if (position?.leaderEpoch !== -1) return
    this.position = { offset: position.offset, leaderEpoch }
    if (fetched?.offset === position.offset) this.fetched = this.position
  }

  noteLogEnd(highWatermark: bigint, logEnd: bigint): void {
    if (highWatermark >= 0n) this.highWatermark = highWatermark
    if (logEnd >= 0n) this.logEnd = logEnd
    this.behind = (this.fetched?.offset ?? 0n) < logEnd
  }

  /** Fetches no more. The reader meets `error` after what is buffered. */
  failAfterChunks(error: OdradekError): void {
    this.error = error
  }

  /** Under a leader other than the one that wrote the last batch, the log may have been cut (KIP-320). */
  #checkEpoch(): void {
    const epoch = this.fetched?.leaderEpoch ?? -1
    if (epoch >= 0 && this.leaderEpoch >= 0 && epoch !== this.leaderEpoch) this.check ??= 'epoch'
  }

  attach(broker: CursorBroker | undefined): void {
    this.broker?.addBuffered(-this.bufferedBytes)
    broker?.addBuffered(this.bufferedBytes)
    this.broker = broker
    this.version++
  }

  push(chunk: Chunk, fetched: Position): void {
    this.#chunks.push(chunk)
    this.#budget.add(chunk)
    this.#inflater.add(chunk)
    this.#budget.pool?.borrow(chunk.bytes)
    this.#count(chunk.bytes.length + CHUNK_OVERHEAD_BYTES)
    this.fetched = fetched
    this.filledAt = performance.now()
    this.sought = false
  }

  /** Whether to `read` now. If the next batch has yet to be inflated, the owner is told when to ask again. */
  prepareRead(): boolean {
    if (this.evicted) {
      this.evicted = false
      this.#route(this)
    }
    const [chunk] = this.#chunks
    return chunk !== undefined && this.#inflater.mayRead(chunk)
  }

  /** Decodes the next records of one leader epoch into the empty `out`, and gives their inflated size. Needs `hasChunks`. */
  read(
    out: ConsumerRecord<unknown, unknown>[],
    maxRecords: number,
    maxBytes: number,
    key?: Slicer,
    value?: Slicer,
  ): number {
    const chunk = this.#chunks[0] as Chunk
    const { reader } = chunk
    this.readAt = performance.now()
    const wireStart = reader.bytesRead
    const reopen = reader.bookmark()
    const bytes = reader.read(out, maxRecords, maxBytes, key, value)
    if (!this.#budget.pool) paceCollections(out.length, bytes)
    this.#budget.noteRead(bytes, reader.bytesRead - wireStart)
    this.#inflater.update(chunk)
    const position = { offset: reader.nextOffset, leaderEpoch: reader.leaderEpoch }
    const end = this.endOffset
    const ended = end !== undefined && position.offset >= end
    if (ended) while (out.length > 0 && (out.at(-1) as ConsumerRecord<unknown, unknown>).offset >= end) out.pop()
    // It would keep the response alive.
    if (!this.#lastRead) void Promise.resolve().then(() => (this.#lastRead = undefined))
    this.#lastRead = { reopen, count: out.length }
    if (ended) {
      this.moveTo({ offset: end, leaderEpoch: position.leaderEpoch })
      return bytes
    }
    // Batches that end before the position say nothing about its epoch.
    if (position.offset !== this.position?.offset) this.position = position
    this.#recordsRead += out.length
    if (reader.done) {
      if (this.#budget.pool) this.#lent.push({ bytes: chunk.bytes, recordsRead: this.#recordsRead })
      this.#shift()
      this.broker?.fetchIfDue()
    }
    return bytes
  }

  /**
   * Call it in the same tick as a `read`. Gives a function that decodes those records again, as bytes. It throws if a
   * checksum shows that the application has written to their batch.
   */
  original(): () => ConsumerRecord[] {
    const { reopen, count } = this.#lastRead as { reopen: () => BatchReader; count: number }
    const { topic, partition } = this
    return () => {
      const reader = reopen()
      const records: ConsumerRecord[] = []
      try {
        while (records.length < count && !reader.done) reader.read(records, count, Infinity)
      } catch (cause) {
        const offset = reader.nextOffset
        const message = `The application has written to the bytes of a record near offset ${offset} of ${partitionKey({ topic, partition })}. Copy a Buffer before changing it`
        throw new OdradekError('CORRUPT_BATCH', message, { topic, partition, offset, cause })
      }
      return records
    }
  }

  /** Of the records read, only the last `count` are still in use. Offsets would not do, as they can jump back. */
  keepLast(count: number): void {
    for (let lent = this.#lent[0]; lent && lent.recordsRead <= this.#recordsRead - count; lent = this.#lent[0]) {
      this.#lent.shift()
      this.#budget.pool?.giveBack(lent.bytes)
    }
  }

  /** Stops at the read position. `error` is the next thing that the reader meets. */
  failHere(error: OdradekError): void {
    this.moveTo(this.position)
    this.error = error
  }

  #shift(): void {
    const chunk = this.#chunks.shift() as Chunk
    this.#budget.remove(chunk)
    this.#inflater.drop(chunk)
    this.#count(-chunk.bytes.length - CHUNK_OVERHEAD_BYTES)
  }

  #count(bytes: number): void {
    this.bufferedBytes += bytes
    this.broker?.addBuffered(bytes)
  }
}

import type { OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { ZERO_UUID } from '../protocol/index.ts'
import type { ConsumerRecord, Slicer } from '../protocol/records/index.ts'
import { type Budget, CHUNK_OVERHEAD_BYTES } from './budget.ts'
import type { Chunk } from './chunk.ts'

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
  /** The cursor has nothing buffered and asks to be moved. */
  outOfRange(gap: Gap): void
}

/** What fetches for a cursor. */
export interface CursorSource {
  bufferedBytes: number
  poke(): void
}

/** One partition's place in the log: what is fetched, and how much of that has been read. */
export class Cursor implements TopicPartition {
  readonly topic: string
  readonly partition: number
  readonly owner: CursorOwner
  topicId: string = ZERO_UUID
  /** Metadata has said that the topic does not exist. */
  topicMissing = false
  /** Rises whenever replies to earlier requests must be dropped. */
  stamp = 0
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
  parked = false
  /** Reported once the chunks before it have been read. */
  error: OdradekError | undefined
  /** What must be settled with the leader before the next fetch. */
  check: 'epoch' | 'range' | undefined
  checking = false
  leader = -1
  leaderEpoch = -1
  preferredReplica: { nodeId: number; until: number } | undefined
  source: CursorSource | undefined
  highWatermark = -1n
  /** The last response left records behind. Assumed until a response says otherwise. */
  behind = true
  bufferedBytes = 0
  /** When a response last brought records. */
  filledAt = 0
  readAt = 0
  retryAt = 0
  failures = 0
  /** Why fetches have been failing, and since when. */
  trouble: { error: OdradekError; since: number } | undefined
  readonly #chunks: Chunk[] = []
  readonly #budget: Budget
  readonly #moved: (cursor: Cursor) => void
  #inflating: Chunk | undefined
  #recordsRead = 0
  /** Pooled bytes that have been read, each with `#recordsRead` at its end. */
  #lent: { bytes: Buffer; recordsRead: number }[] = []

  constructor(
    { topic, partition }: TopicPartition,
    owner: CursorOwner,
    budget: Budget,
    moved: (cursor: Cursor) => void,
  ) {
    this.topic = topic
    this.partition = partition
    this.owner = owner
    this.#budget = budget
    this.#moved = moved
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

  /** Drops all that is buffered or in flight. The only way to drop it, so a fetch position never stays ahead. */
  moveTo(position: Position | undefined): void {
    // What is known of a position outlasts the dropping of a buffer.
    if (position === undefined || position.offset !== this.fetched?.offset) {
      this.sought = false
      this.check = undefined
    }
    this.stamp++
    this.fetched = this.position = position
    this.error = undefined
    this.behind = true
    this.parked = false
    this.retryAt = 0
    this.checkEpoch()
    while (this.hasChunks) this.#shift()
    this.#lent = []
    this.#moved(this)
  }

  /** Under a leader other than the one that wrote the last batch, the log may have been cut (KIP-320). */
  checkEpoch(): void {
    const epoch = this.fetched?.leaderEpoch ?? -1
    if (epoch >= 0 && this.leaderEpoch >= 0 && epoch !== this.leaderEpoch) this.check ??= 'epoch'
  }

  attach(source: CursorSource | undefined): void {
    if (this.source) this.source.bufferedBytes -= this.bufferedBytes
    if (source) source.bufferedBytes += this.bufferedBytes
    this.source = source
    this.stamp++
  }

  push(chunk: Chunk, fetched: Position): void {
    this.#chunks.push(chunk)
    this.#budget.add(chunk)
    this.#budget.pool?.borrow(chunk.bytes)
    this.#count(chunk.bytes.length + CHUNK_OVERHEAD_BYTES)
    this.fetched = fetched
    this.sought = false
  }

  /** Whether to `read` now. If the next batch is still on the thread pool, the owner is told when it is back. */
  prepareRead(): boolean {
    if (this.parked) {
      this.parked = false
      this.#moved(this)
    }
    const [chunk] = this.#chunks
    if (!chunk || chunk === this.#inflating) return false
    const aheadBytes = this.#budget.aheadBytes(chunk)
    const inflated = aheadBytes > 0 ? chunk.reader.inflateAhead(aheadBytes) : undefined
    if (!inflated) return true
    this.#inflating = chunk
    void inflated.then(() => {
      if (this.#inflating === chunk) this.#inflating = undefined
      this.owner.readable()
    })
    return false
  }

  /** Decodes the next batches of one leader epoch into the empty `out`, and gives their inflated size. Needs `hasChunks`. */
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
    const bytes = reader.read(out, maxRecords, maxBytes, key, value)
    const position = { offset: reader.nextOffset, leaderEpoch: reader.leaderEpoch }
    const end = this.endOffset
    if (end !== undefined && position.offset >= end) {
      while (out.length > 0 && (out.at(-1) as ConsumerRecord<unknown, unknown>).offset >= end) out.pop()
      this.moveTo({ offset: end, leaderEpoch: position.leaderEpoch })
      return bytes
    }
    // Batches that end before the position say nothing about its epoch.
    if (position.offset !== this.position?.offset) this.position = position
    this.#recordsRead += out.length
    if (reader.done) {
      if (this.#budget.pool) this.#lent.push({ bytes: chunk.bytes, recordsRead: this.#recordsRead })
      this.#shift()
      this.source?.poke()
    }
    return bytes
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
    this.#count(-chunk.bytes.length - CHUNK_OVERHEAD_BYTES)
  }

  #count(bytes: number): void {
    this.bufferedBytes += bytes
    if (this.source) this.source.bufferedBytes += bytes
  }
}

import type { Chunk, Frame } from './chunk.ts'
import type { FramePool } from './frame-pool.ts'

/** Roughly what a chunk's objects take beside its bytes. On a trickle of small records, that is most of the memory. */
export const CHUNK_OVERHEAD_BYTES = 1024
/** A waiting application is better served by a fetch this small than by none. */
const URGENT_BYTES = 16 * 1024
const RECENT_BYTES = 4 * 1024 * 1024

/** Counts what is fetched and not yet done: requests in flight, responses, inflated batches and decoded records. */
export class Budget {
  readonly maxBytes: number
  /** The share of inflated batches, which fetches leave free once any compressed batch has come. */
  readonly maxInflatedBytes: number
  /** A fetch is waiting for room, so whoever is gathering records should hand them over. */
  exhausted = false
  /** The application is waiting, and nothing buffered is of use to it. */
  readerWaiting = false
  /** How many brokers the budget is shared between. */
  brokers = 0
  /** All that has been decoded so far, inflated. */
  readBytes = 0
  pool: FramePool | undefined
  // Arrays, not sets: V8 chains a set's discarded tables, and they would keep old responses alive until a full collection.
  readonly #frames: Frame[] = []
  readonly #onRoom: () => void
  readonly #onRefusal: () => void
  #reservedBytes = 0
  #frameBytes = 0
  #inflatedBytes = 0
  #decodedBytes = 0
  #recentBytes = 1
  #recentWireBytes = 1
  #compressed = false
  #overdrawn = false

  constructor(maxBytes: number, onRoom: () => void, onRefusal: () => void) {
    this.maxBytes = maxBytes
    this.maxInflatedBytes = maxBytes / 3
    this.#onRoom = onRoom
    this.#onRefusal = onRefusal
  }

  get bufferedBytes(): number {
    return this.#frameBytes + this.#inflatedBytes + this.#decodedBytes
  }

  /** By how much what was read of late has inflated. */
  get compressionRatio(): number {
    return this.#recentBytes / this.#recentWireBytes
  }

  get overdrawn(): boolean {
    return this.#overdrawn
  }

  get inflatedBytes(): number {
    return this.#inflatedBytes
  }

  get decodedBytes(): number {
    return this.#decodedBytes
  }

  /** Sets aside up to `wanted` bytes for a request, or gives 0 if too little of that is free. */
  reserve(wanted: number): number {
    if (this.#freeBytes() < wanted / 2) this.#compact()
    const free = this.#freeBytes()
    const granted =
      free < Math.min(wanted / 2, this.readerWaiting ? URGENT_BYTES : Infinity) ? 0 : Math.min(wanted, free)
    if (granted === 0) this.#onRefusal()
    this.#reservedBytes += granted
    return granted
  }

  unreserve(bytes: number): void {
    this.#reservedBytes -= bytes
  }

  add(chunk: Chunk): void {
    const { frame } = chunk
    if (frame.chunks.length === 0) {
      this.#frames.push(frame)
      this.#frameBytes += frame.size
    }
    frame.chunks.push(chunk)
    this.#compressed ||= chunk.compression !== 'none'
    this.#frameBytes += CHUNK_OVERHEAD_BYTES
  }

  remove(chunk: Chunk): void {
    const { frame } = chunk
    without(frame.chunks, chunk)
    this.#frameBytes -= CHUNK_OVERHEAD_BYTES
    if (frame.chunks.length > 0) return
    without(this.#frames, frame)
    this.#frameBytes -= frame.size
  }

  /**
   * The application waits while records that it cannot finish fill the budget, as behind stuck keys or partitions.
   * Until most of those are done, a quarter of the budget stays open to the others.
   */
  overdraw(): void {
    this.#overdrawn = true
    this.offerRoom()
  }

  noteRead(bytes: number, wireBytes: number): void {
    this.readBytes += bytes
    const kept = this.#recentBytes > RECENT_BYTES ? 0.5 : 1
    this.#recentBytes = this.#recentBytes * kept + bytes
    this.#recentWireBytes = this.#recentWireBytes * kept + wireBytes
  }

  addInflated(bytes: number): void {
    this.#inflatedBytes += bytes
  }

  addDecoded(bytes: number): void {
    this.#decodedBytes += bytes
  }

  removeDecoded(bytes: number): void {
    this.#decodedBytes -= bytes
    if (this.#decodedBytes < this.maxBytes / 4) this.#overdrawn = false
    this.offerRoom()
  }

  offerRoom(): void {
    if (this.exhausted) this.#onRoom()
  }

  #freeBytes(): number {
    const held = this.#decodedBytes + Math.max(this.#inflatedBytes, this.#compressed ? this.maxInflatedBytes : 0)
    const counted = this.#overdrawn ? Math.min(held, (this.maxBytes * 3) / 4) : held
    return Math.floor(this.maxBytes - this.#reservedBytes - this.#frameBytes - counted)
  }

  /** One slow partition would otherwise pin every response that it has a share in, and starve the others. */
  #compact(): void {
    for (const frame of this.#frames.slice()) {
      let liveBytes = 0
      for (const chunk of frame.chunks) liveBytes += chunk.bytes.length
      if (liveBytes * 3 >= frame.size) continue
      for (const chunk of frame.chunks.slice()) {
        this.remove(chunk)
        chunk.detach()
        this.add(chunk)
      }
    }
  }
}

function without<T>(items: T[], item: T): void {
  const index = items.indexOf(item)
  if (index >= 0) items.splice(index, 1)
}

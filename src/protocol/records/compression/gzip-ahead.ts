import { type Gunzip, gunzip } from 'node:zlib'
import { ATTRIBUTES_AT, CODEC_MASK, COMPRESSIONS, entryEnd, isLegacy, RECORDS_AT } from '../layout.ts'
import { Region, type Span } from '../region.ts'
import { statedGzipBytes } from './gzip.ts'

const GZIP = COMPRESSIONS.indexOf('gzip')
const MEMBER_MAGIC = Buffer.of(0x1f, 0x8b, 0x08)

/** Small enough that several threads share a fetch, and large enough to pay for the hand-over. */
const JOB_BYTES = 256 * 1024
const MAX_JOB_BATCHES = 1024
/** For less than this, the thread pool only adds latency. */
const MIN_JOB_BYTES = 16 * 1024

interface Batch {
  at: number
  end: number
  inflatedBytes: number
  job?: Promise<void>
  /** Stays undefined if the job failed. Inflating the batch by itself then finds out why. */
  records?: Span
}

export function isGzipBatch(view: DataView, at: number): boolean {
  return !isLegacy(view, at) && (view.getInt16(at + ATTRIBUTES_AT) & CODEC_MASK) === GZIP
}

/** It may say no by chance, about once in 16 MB. */
function isOneMember(compressed: Buffer): boolean {
  return compressed.indexOf(MEMBER_MAGIC) === 0 && !compressed.includes(MEMBER_MAGIC, 1)
}

/**
 * Inflates a reader's next gzip batches on Node's thread pool. Inflating is four fifths of the work on a gzip topic.
 * A run of batches goes in one call, as the members of one gzip stream.
 */
export class GzipAhead {
  readonly #source: Region
  /** By position. Batches leave as they are read. */
  readonly #batches = new Map<number, Batch>()
  #heldBytes = 0
  #plannedTo = 0

  constructor(source: Region) {
    this.#source = source
  }

  /** Tops up to `maxBytes` ahead of the entry at `readAt`, and gives that entry's job if it is still running. */
  fill(readAt: number, maxBytes: number, maxBatchBytes: number): Promise<void> | undefined {
    this.#plannedTo = Math.max(this.#plannedTo, readAt)
    // Waiting for room for a whole job keeps the jobs from dwindling to one batch each.
    while (maxBytes - this.#heldBytes >= Math.min(JOB_BYTES, maxBytes) && this.#startJob(maxBytes, maxBatchBytes));
    return this.#batches.get(readAt)?.job
  }

  /** The inflated records of the batch at `at`, if they are ready. */
  get(at: number): Span | undefined {
    return this.#batches.get(at)?.records
  }

  isInflating(at: number): boolean {
    return this.#batches.get(at)?.job !== undefined
  }

  release(at: number): void {
    this.#heldBytes -= this.#batches.get(at)?.inflatedBytes ?? 0
    this.#batches.delete(at)
  }

  #startJob(maxBytes: number, maxBatchBytes: number): boolean {
    const source = this.#source
    const batches: Batch[] = []
    let bytes = 0
    let at = this.#plannedTo
    // Entries of other kinds, such as transaction markers, are passed over.
    for (let end = 0; bytes < JOB_BYTES && batches.length < MAX_JOB_BATCHES; at = end) {
      end = entryEnd(source.view, at, source.bytes.length)
      if (end < 0) break
      if (!isGzipBatch(source.view, at)) continue
      const inflatedBytes = statedGzipBytes(source, at + RECORDS_AT, end)
      if (inflatedBytes === 0 || inflatedBytes > Math.min(maxBytes, maxBatchBytes)) continue
      if (this.#heldBytes + bytes + inflatedBytes > maxBytes) break
      if (!isOneMember(source.slice(at + RECORDS_AT, end))) continue
      batches.push({ at, end, inflatedBytes })
      bytes += inflatedBytes
    }
    const moved = at > this.#plannedTo
    this.#plannedTo = at
    if (bytes < MIN_JOB_BYTES) return moved

    const job = inflateTogether(source, batches, bytes)
    for (const batch of batches) {
      batch.job = job
      this.#batches.set(batch.at, batch)
    }
    this.#heldBytes += bytes
    return true
  }
}

/**
 * Each batch's share of the output is sure to be its own. No member can start inside a batch, as none holds the magic.
 * If all input is used, every member therefore ends in some batch's trailer, whose size zlib checks. And if the
 * output is as long as all those sizes together, no member ran on into the next batch.
 */
function inflateTogether(source: Region, batches: Batch[], bytes: number): Promise<void> {
  const members = Buffer.concat(batches.map(({ at, end }) => source.slice(at + RECORDS_AT, end)))
  return new Promise((resolve) => {
    gunzip(members, { chunkSize: bytes + 1, maxOutputLength: bytes, info: true }, (error, result) => {
      // Node's types leave out what `info` does to the result.
      const { buffer, engine } = (result ?? {}) as unknown as { buffer: Buffer; engine: Gunzip }
      const sound = error === null && engine.bytesWritten === members.length && buffer.length === bytes
      const region = sound ? new Region(buffer) : undefined
      // A spent zlib stream lives until a full collection. Left as it is, it would keep the output and the response too.
      if (sound) Object.assign(engine, { cb: null, buffers: null, _outBuffer: null })
      let start = 0
      for (const batch of batches) {
        batch.job = undefined
        batch.records = region && { region, start, end: start + batch.inflatedBytes }
        start += batch.inflatedBytes
      }
      resolve()
    })
  })
}

import { crc32, gunzip } from 'node:zlib'
import { ATTRIBUTES_AT, CODEC_MASK, COMPRESSIONS, entryEnd, isLegacy, RECORDS_AT } from '../layout.ts'
import { Region, type Span } from '../region.ts'
import { statedGzipBytes } from './gzip.ts'

const GZIP = COMPRESSIONS.indexOf('gzip')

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

function inflateTogether(source: Region, batches: Batch[], bytes: number): Promise<void> {
  const members = Buffer.concat(batches.map(({ at, end }) => source.slice(at + RECORDS_AT, end)))
  return new Promise((resolve) => {
    gunzip(members, { chunkSize: bytes + 1, maxOutputLength: bytes }, (error, output) => {
      if (error === null && output.length === bytes) share(source, batches, new Region(output))
      for (const batch of batches) batch.job = undefined
      resolve()
    })
  })
}

/** A batch may hold more than one member. Its own trailer's checksum shows that its share of the output is its own. */
function share(source: Region, batches: Batch[], region: Region): void {
  let start = 0
  for (const batch of batches) {
    const end = start + batch.inflatedBytes
    if (crc32(region.slice(start, end)) !== source.view.getUint32(batch.end - 8, true)) return
    batch.records = { region, start, end }
    start = end
  }
}

// Inflating a run of consecutive batches ahead of their reader. That only makes reading cheaper: the reader inflates
// whatever is left out here by itself, and finds out then what is wrong with it.
import { type Gunzip, gunzip } from 'node:zlib'
import { COMPRESSIONS, codecOf, entryEnd, RECORDS_AT } from '../layout.ts'
import { Region } from '../region.ts'
import { statedGzipBytes } from './gzip.ts'
import { inflateBriefly } from './index.ts'

const GZIP = COMPRESSIONS.indexOf('gzip')
const MEMBER_MAGIC = Buffer.of(0x1f, 0x8b, 0x08)
/** Later batches of a run may inflate a little more than its first. */
const HEADROOM = 1.1

export interface InflatedRun {
  /** The records of the batches, one after the other. */
  memory: ArrayBuffer
  /** For each batch, in order: where it starts in the run, and where its records end in `memory`. */
  batches: number[]
  /** How many bytes on the wire these came from. */
  wireBytes: number
}

function* compressedBatches({ view, bytes }: Region): Generator<{ at: number; end: number; codec: number }> {
  for (let at = 0, end = 0; (end = entryEnd(view, at, bytes.length)) >= 0; at = end) {
    const codec = codecOf(view, at)
    if (codec !== 0) yield { at, end, codec }
  }
}

/** Stops at a bad batch, and before it would pass `maxBytes`. */
export function inflateRun(run: Uint8Array, maxBytes: number): InflatedRun {
  const source = new Region(run)
  const batches: number[] = []
  let output = Buffer.allocUnsafeSlow(0)
  let used = 0
  let wireBytes = 0
  try {
    for (const { at, end, codec } of compressedBatches(source)) {
      const records = inflateBriefly(codec, source, at + RECORDS_AT, end, maxBytes - used)
      const needed = used + records.length
      if (needed > output.length) {
        const expected = end === run.length ? needed : Math.ceil(((needed * run.length) / end) * HEADROOM)
        const larger = Buffer.allocUnsafeSlow(Math.min(maxBytes, expected))
        output.copy(larger, 0, 0, used)
        output = larger
      }
      output.set(records, used)
      used = needed
      wireBytes = end
      batches.push(at, used)
    }
  } catch {}
  return { memory: output.buffer as ArrayBuffer, batches, wireBytes }
}

/** It may say no by chance, about once in 16 MB. */
function isOneMember(compressed: Buffer): boolean {
  return compressed.indexOf(MEMBER_MAGIC) === 0 && !compressed.includes(MEMBER_MAGIC, 1)
}

/**
 * Inflates the gzip batches of a run on Node's thread pool, in one call, as the members of one stream.
 *
 * Each batch's share of the output is sure to be its own. No member can start inside a batch, as none holds the magic.
 * If all input is used, every member therefore ends in some batch's trailer, whose size zlib checks. And if the
 * output is as long as all those sizes together, no member ran on into the next batch.
 */
export async function gunzipRun(run: Uint8Array, maxBytes: number): Promise<InflatedRun | undefined> {
  const source = new Region(run)
  const members: Buffer[] = []
  const batches: number[] = []
  let bytes = 0
  let wireBytes = 0
  for (const { at, end, codec } of compressedBatches(source)) {
    const member = source.slice(at + RECORDS_AT, end)
    const stated = codec === GZIP ? statedGzipBytes(source, at + RECORDS_AT, end) : 0
    if (bytes + stated > maxBytes) break
    if (stated === 0 || !isOneMember(member)) continue
    members.push(member)
    bytes += stated
    wireBytes = end
    batches.push(at, bytes)
  }
  if (bytes === 0) return undefined
  const stream = Buffer.concat(members)
  // An output this large is never a part of Node's shared pool.
  const options = { chunkSize: Math.max(bytes + 1, Buffer.poolSize), maxOutputLength: bytes, info: true }
  return new Promise((resolve) => {
    gunzip(stream, options, (error, result) => {
      // Node's types leave out what `info` does to the result.
      const { buffer, engine } = (result ?? {}) as unknown as { buffer: Buffer; engine: Gunzip }
      if (error || engine.bytesWritten !== stream.length || buffer.length !== bytes) return resolve(undefined)
      // A spent zlib stream lives until a full collection. Left as it is, it would keep the output and the response too.
      Object.assign(engine, { cb: null, buffers: null, _outBuffer: null })
      resolve({ memory: buffer.buffer as ArrayBuffer, batches, wireBytes })
    })
  })
}

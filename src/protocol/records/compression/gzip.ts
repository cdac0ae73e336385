import { constants, gunzipSync } from 'node:zlib'
import { inflatesPast } from '../bad-batch.ts'
import type { Region } from '../region.ts'

const MIN_MEMBER_BYTES = 18
const MAX_DEFLATE_RATIO = 1032

/** The inflated size that the trailer states, or 0 if it cannot be true. It covers the last member only. */
export function statedGzipBytes({ view }: Region, start: number, end: number): number {
  const stated = end - start < MIN_MEMBER_BYTES ? 0 : view.getUint32(end - 4, true)
  return stated > (end - start) * MAX_DEFLATE_RATIO ? 0 : stated
}

export function inflateGzip(source: Region, start: number, end: number, maxBytes: number): Buffer {
  const stated = statedGzipBytes(source, start, end)
  if (stated > maxBytes) throw inflatesPast(maxBytes)
  // One spare byte tells zlib that the output is whole, so it neither allocates again nor concatenates.
  const chunkSize = Math.max(stated + 1, end - start, constants.Z_MIN_CHUNK)
  return gunzipSync(source.slice(start, end), { chunkSize, maxOutputLength: maxBytes })
}

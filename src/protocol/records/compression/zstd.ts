import zlib from 'node:zlib'
import { BadBatch, corrupt, inflatesPast } from '../bad-batch.ts'
import { type Region, type Span, spanOf } from '../region.ts'

interface NodeZstd {
  zstdCompressSync(bytes: Buffer): Buffer
  zstdDecompressSync(bytes: Buffer, options: zlib.ZlibOptions): Buffer
}

/** Undefined before Node 22.15. */
export const nodeZstd = 'zstdDecompressSync' in zlib ? (zlib as unknown as NodeZstd) : undefined

const MAGIC = 0xfd2fb528
const SKIPPABLE_MAGIC = 0x184d2a50
const MAX_BLOCK_BYTES = 128 * 1024
const RLE_BLOCK = 1
const COMPRESSED_BLOCK = 2

interface Frame {
  end: number
  /** Bounds on the inflated size. */
  minBytes: number
  maxBytes: number
}

/** Some Node versions stop after one frame, and take a cut frame for a whole one, so frames are delimited here. */
function walkFrame({ view, bytes }: Region, at: number, limit: number): Frame {
  const need = (end: number): number => {
    if (end > limit) throw corrupt('its zstd data is cut short')
    return end
  }
  need(at + 8)
  const magic = view.getUint32(at, true)
  if (magic >>> 4 === SKIPPABLE_MAGIC >>> 4) {
    return { end: need(at + 8 + view.getUint32(at + 4, true)), minBytes: 0, maxBytes: 0 }
  }
  if (magic !== MAGIC) throw corrupt('its zstd data has no frame header')
  const flags = view.getUint8(at + 4)
  const singleSegment = (flags >> 5) & 1
  const sizeBytes = flags >> 6 === 0 ? singleSegment : 1 << (flags >> 6)
  const dictionaryBytes = (1 << (flags & 3)) >> 1
  at = need(at + 6 - singleSegment + dictionaryBytes + sizeBytes)
  let stated = 0
  for (let i = 1; i <= sizeBytes; i++) stated = stated * 256 + bytes[at - i]!
  if (sizeBytes === 2) stated += 256

  let minBytes = 0
  let maxBytes = 0
  for (let last = 0; last === 0; ) {
    const header = bytes.readUIntLE(need(at + 3) - 3, 3)
    const type = (header >> 1) & 3
    const size = header >> 3
    last = header & 1
    minBytes += type === COMPRESSED_BLOCK ? 0 : size
    maxBytes += type === COMPRESSED_BLOCK ? MAX_BLOCK_BYTES : size
    at += 3 + (type === RLE_BLOCK ? 1 : size)
  }
  const end = need(at + (flags & 4))
  if (sizeBytes === 0) return { end, minBytes, maxBytes }
  if (stated < minBytes || stated > maxBytes) throw corrupt('its zstd frame states an impossible size')
  return { end, minBytes: stated, maxBytes: stated }
}

/** Streaming writers such as Java's state no size. A topic's batches are alike, so the last one is a good guess. */
let lastRatio = 4

export function inflateZstd(source: Region, start: number, end: number, maxBytes: number): Span {
  if (nodeZstd === undefined) {
    throw new BadBatch(
      'UNSUPPORTED_CODEC',
      'is compressed with zstd, which this Node.js lacks: use Node.js 22.15 or later, or pass a decoder as codecs.zstd',
    )
  }
  const parts: Buffer[] = []
  let room = maxBytes
  for (let at = start; at < end; ) {
    const frame = walkFrame(source, at, end)
    if (frame.minBytes > room) throw inflatesPast(maxBytes)
    if (frame.maxBytes > 0) {
      const guess = Math.min(
        Math.max(Math.ceil((frame.end - at) * lastRatio * 1.25), frame.minBytes),
        frame.maxBytes,
        room,
      )
      const chunkSize = Math.max(guess + 1, zlib.constants.Z_MIN_CHUNK)
      const part = nodeZstd.zstdDecompressSync(source.slice(at, frame.end), { chunkSize, maxOutputLength: room + 1 })
      room -= part.length
      if (room < 0) throw inflatesPast(maxBytes)
      lastRatio = Math.min(Math.max(part.length / (frame.end - at), 1), 64)
      parts.push(part)
    }
    at = frame.end
  }
  return spanOf(parts.length === 1 ? parts[0]! : Buffer.concat(parts))
}

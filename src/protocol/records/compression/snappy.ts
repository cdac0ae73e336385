import { type BadBatch, corrupt, inflatesPast } from '../bad-batch.ts'
import type { Region, Span } from '../region.ts'
import { claim, copy16, copyLiteral, isShortLiteral, isShortMatch, repeat, reserve } from './slab.ts'

const XERIAL_HEADER_BYTES = 16
/** The densest element is a three-byte copy of 64 bytes. */
const MAX_RATIO = 22

interface Block {
  start: number
  end: number
  inflatedBytes: number
}

function invalid(): BadBatch {
  return corrupt('its snappy data is invalid')
}

/** Only the magic counts: writers disagree on the byte order of the version fields after it. */
function isXerialHeader(view: DataView, at: number, end: number): boolean {
  return end - at >= XERIAL_HEADER_BYTES && view.getUint32(at) === 0x82534e41 && view.getUint32(at + 4) === 0x50505900
}

function blockAt(bytes: Buffer, at: number, end: number): Block {
  let inflatedBytes = 0
  for (let scale = 1; at < end && scale <= 2 ** 28; scale *= 128) {
    const byte = bytes[at++]!
    inflatedBytes += (byte & 0x7f) * scale
    if (byte >= 0x80) continue
    if (inflatedBytes > (end - at) * MAX_RATIO) break
    return { start: at, end, inflatedBytes }
  }
  throw invalid()
}

function forEachBlock({ bytes, view }: Region, at: number, end: number, visit: (block: Block) => void): void {
  if (!isXerialHeader(view, at, end)) return visit(blockAt(bytes, at, end))
  while (at < end) {
    // Streams may be concatenated, each with its header.
    if (isXerialHeader(view, at, end)) {
      at += XERIAL_HEADER_BYTES
      continue
    }
    if (end - at < 4) throw invalid()
    const blockEnd = at + 4 + view.getUint32(at)
    if (blockEnd > end) throw invalid()
    visit(blockAt(bytes, at + 4, blockEnd))
    at = blockEnd
  }
}

function inflateBlock(source: Region, at: number, end: number, target: Region, first: number, limit: number): void {
  const { bytes, view: input } = source
  const output = target.view
  const sourceBytes = bytes.length
  let to = first
  while (at < end) {
    const tag = bytes[at++]!
    const kind = tag & 3
    let length = (tag >> 2) + 1
    if (kind === 0) {
      if (length > 60) {
        const width = length - 60
        if (width > end - at) throw invalid()
        length = Math.min(bytes.readUIntLE(at, width) + 1, end) | 0
        at += width
      }
      if (length > end - at || length > limit - to) throw invalid()
      if (isShortLiteral(at, length, sourceBytes)) {
        for (let i = 0; i < length; i += 16) copy16(input, at + i, output, to + i)
      } else copyLiteral(source, at, target, to, length)
      at += length
    } else {
      const from = at
      at += kind === 3 ? 4 : kind
      if (at > end) throw invalid()
      let distance: number
      if (kind === 1) {
        length = ((tag >> 2) & 7) + 4
        distance = ((tag >> 5) << 8) | bytes[from]!
      } else distance = kind === 2 ? input.getUint16(from, true) : input.getInt32(from, true)
      if (distance <= 0 || distance > to - first || length > limit - to) throw invalid()
      if (isShortMatch(distance, length)) {
        for (let i = to; i < to + length; i += 16) copy16(output, i - distance, output, i)
      } else repeat(target, to, distance, length)
    }
    to += length
  }
  if (to !== limit) throw invalid()
}

/** Reads one raw block, or the xerial framing that Java writes. */
export function inflateSnappy(source: Region, start: number, end: number, maxBytes: number): Span {
  let total = 0
  forEachBlock(source, start, end, (block) => {
    total += block.inflatedBytes
  })
  if (total > maxBytes) throw inflatesPast(maxBytes)
  const room = reserve(total | 0)
  let to = room.start
  forEachBlock(source, start, end, (block) => {
    const limit = (to + block.inflatedBytes) | 0
    inflateBlock(source, block.start, block.end, room.region, to, limit)
    to = limit
  })
  return claim(room, to)
}

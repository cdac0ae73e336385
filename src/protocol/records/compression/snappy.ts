import { type BadBatch, corrupt, inflatesPast } from '../bad-batch.ts'
import type { Region } from '../region.ts'
import * as shared from './workspace.ts'

// Local constants, which V8 compiles into the loop.
const { copyLiteral, copyMatch, inWorkspace, workspace } = shared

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
    const size = end - at < 4 ? -1 : view.getInt32(at)
    if (size < 0 || size > end - at - 4) throw invalid()
    visit(blockAt(bytes, at + 4, at + 4 + size))
    at += 4 + size
  }
}

function inflateBlock(at: number, end: number, first: number, limit: number): void {
  const { bytes, view } = workspace.input
  let to = first
  while (at < end) {
    const tag = bytes[at++]!
    const kind = tag & 3
    // A tag that is cut short reads into the slack, and fails the checks below.
    const next = view.getInt32(at, true)
    let length = (tag >> 2) + 1
    if (kind === 0) {
      if (length > 60) {
        const width = length - 60
        length = ((next & (-1 >>> (32 - 8 * width))) + 1) | 0
        at += width
      }
      if (length <= 0 || length > end - at || length > limit - to) throw invalid()
      copyLiteral(at, to, length)
      at += length
    } else {
      let distance = next
      if (kind === 3) at += 4
      else {
        // Kinds 1 and 2 come in no pattern, so they are told apart without a branch.
        const short = -(kind & 1)
        distance = (next & (0xffff >> (short & 8))) | (short & ((tag >> 5) << 8))
        length = (~short & length) | (short & (((tag >> 2) & 7) + 4))
        at += kind
      }
      if (distance <= 0 || distance > to - first || length > limit - to) throw invalid()
      copyMatch(distance, to, length)
    }
    to += length
  }
  if (at !== end || to !== limit) throw invalid()
}

/** Reads one raw block, or the xerial framing that Java writes. */
export function inflateSnappy(source: Region, start: number, end: number, maxBytes: number): Buffer {
  let total = 0
  forEachBlock(source, start, end, (block) => {
    total += block.inflatedBytes
  })
  if (total > maxBytes) throw inflatesPast(maxBytes)
  return inWorkspace(source.slice(start, end), total, () => {
    let to = 0
    forEachBlock(source, start, end, (block) => {
      const limit = (to + block.inflatedBytes) | 0
      inflateBlock(block.start - start, block.end - start, to, limit)
      to = limit
    })
    return to
  })
}

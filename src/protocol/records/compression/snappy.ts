import { type BadBatch, corrupt, inflatesPast } from '../bad-batch.ts'
import type { Region } from '../region.ts'
import * as shared from './workspace.ts'

// Local constants, which V8 compiles into the loop.
const { copyRun, inWorkspace, workspace } = shared

const XERIAL_HEADER_BYTES = 16
/** The densest element is a three-byte copy of 64 bytes. */
const MAX_RATIO = 22

/** By tag: the length, or 0 for the rare long forms, and above it the part of the distance that the tag holds. */
const TAGS = new Int32Array(256)
/** By tag: which of the next four bytes hold a distance or the length of a long literal. */
const OPERAND_MASKS = new Int32Array(256)
for (let tag = 0; tag < 256; tag++) {
  const kind = tag & 3
  const upper = tag >> 2
  const operandBytes = kind === 0 ? Math.max(upper - 59, 0) : kind === 3 ? 4 : kind
  OPERAND_MASKS[tag] = 2 ** (8 * operandBytes) - 1
  if (kind === 1) TAGS[tag] = ((upper & 7) + 4) | ((tag >> 5) << 16)
  else if (kind === 2 || operandBytes === 0) TAGS[tag] = upper + 1
}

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
  // `| 0` has V8 unbox a parameter once, and not in every round.
  at |= 0
  end |= 0
  first |= 0
  limit |= 0
  const { bytes, view } = workspace
  let to = first
  while (at < end) {
    const tag = bytes[at++]!
    const kind = tag & 3
    // Literals and copies come in no pattern, so they are told apart with masks and a table instead of branches.
    const literal = (kind - 1) >> 31
    const entry = TAGS[tag]!
    // An element that is cut short reads into the slack, and fails the checks below.
    const operand = view.getInt32(at, true) & OPERAND_MASKS[tag]!
    let length = entry & 0xff
    const distance = (entry >> 8) | operand
    let from = (literal & at) | (~literal & (to - distance))
    if (length !== 0) at += kind | (literal & ((tag >> 2) + 1))
    else if (kind === 0) {
      length = (operand + 1) | 0
      from = at + (tag >> 2) - 59
      if (length <= 0 || length > end - from) throw invalid()
      at = from + length
    } else {
      length = (tag >> 2) + 1
      if (distance < 0) throw invalid()
      at += 4
    }
    if ((~literal & ((distance - 1) | (from - first))) < 0 || length > limit - to) throw invalid()
    copyRun(from, to, length)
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
  return inWorkspace(source.slice(start, end), total, (outputAt) => {
    let to = outputAt
    forEachBlock(source, start, end, (block) => {
      const limit = (to + block.inflatedBytes) | 0
      inflateBlock(block.start - start, block.end - start, to, limit)
      to = limit
    })
    return to
  })
}

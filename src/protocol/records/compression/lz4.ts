import { type BadBatch, corrupt, inflatesPast } from '../bad-batch.ts'
import type { Region } from '../region.ts'
import * as shared from './workspace.ts'

// Local constants, which V8 compiles into the loop.
const { copyLiteral, copyRun, inWorkspace, workspace, WORKSPACE_BYTES } = shared

const MAGIC = 0x184d2204
const SKIPPABLE_MAGIC = 0x184d2a50
const INDEPENDENT_BLOCKS = 0x20
const BLOCK_CHECKSUMS = 0x10
const CONTENT_SIZE = 0x08
const CONTENT_CHECKSUM = 0x04
const DICTIONARY = 0x01
const MIN_MATCH = 4
const MAX_RATIO = 255

/** `linked` blocks may refer to the output of the earlier blocks of their frame. */
type Visit = (start: number, end: number, stored: boolean, linked: boolean, maxBlockBytes: number) => void

function invalid(): BadBatch {
  return corrupt('its LZ4 data is invalid')
}

/**
 * The frame's own checksums are passed over. The batch checksum already covers these bytes, and writers of
 * magic 0 computed the one in the frame header wrongly.
 */
function forEachBlock({ view }: Region, at: number, end: number, visit: Visit): void {
  while (at < end) {
    if (end - at < 8) throw invalid()
    const magic = view.getUint32(at, true)
    if (magic >>> 4 === SKIPPABLE_MAGIC >>> 4) {
      at += 8 + view.getUint32(at + 4, true)
      continue
    }
    const flags = view.getUint8(at + 4)
    const sizeCode = view.getUint8(at + 5) >> 4
    if (magic !== MAGIC || flags >> 6 !== 1 || flags & DICTIONARY || sizeCode < 4 || sizeCode > 7) throw invalid()
    at += flags & CONTENT_SIZE ? 15 : 7
    for (let linked = false; ; linked = (flags & INDEPENDENT_BLOCKS) === 0) {
      if (end - at < 4) throw invalid()
      const header = view.getInt32(at, true)
      at += 4
      if (header === 0) break
      const size = header & 0x7fffffff
      if (size > end - at) throw invalid()
      visit(at, at + size, header < 0, linked, 1 << (8 + 2 * sizeCode))
      at += flags & BLOCK_CHECKSUMS ? size + 4 : size
    }
    if (flags & CONTENT_CHECKSUM) at += 4
  }
  if (at > end) throw invalid()
}

/** The inflated size of a block, without inflating it. */
function measureBlock(bytes: Buffer, at: number, end: number): number {
  let size = 0
  const length = (bits: number): number => {
    if (bits < 15) return bits
    do bits += bytes[at] ?? 0
    while (bytes[at++] === 255 && at < end)
    return bits
  }
  while (at < end) {
    const token = bytes[at++]!
    const literals = length(token >> 4)
    if (literals > end - at) throw invalid()
    at += literals + 2
    size += literals + (at > end ? 0 : length(token & 15) + MIN_MATCH)
  }
  return size
}

/** Gives where the output ends. Matches may reach back as far as `first`. */
function inflateBlock(at: number, end: number, first: number, to: number, limit: number): number {
  // `| 0` has V8 unbox a parameter once, and not in every round.
  at |= 0
  end |= 0
  first |= 0
  to |= 0
  limit |= 0
  const { bytes, view } = workspace
  while (at < end) {
    const token = bytes[at++]!
    let length = token >> 4
    if (length === 15) {
      do length += bytes[at]!
      while (bytes[at++] === 255 && at < end)
    }
    if (length > end - at || length > limit - to) throw invalid()
    copyLiteral(at, to, length)
    at += length
    to += length
    if (end - at < 2) break
    const distance = view.getUint16(at, true)
    at += 2
    length = (token & 15) + MIN_MATCH
    if (length === 15 + MIN_MATCH) {
      do length += bytes[at]!
      while (bytes[at++] === 255 && at < end)
    }
    if (distance === 0 || distance > to - first || length > limit - to) throw invalid()
    copyRun(to - distance, to, length)
    to += length
  }
  if (at !== end) throw invalid()
  return to
}

/** Enough for the whole output. It is measured only if the sizes of the blocks do not show that it fits. */
function roomNeeded(source: Region, start: number, end: number, maxBytes: number): number {
  let bound = 0
  forEachBlock(source, start, end, (from, to, stored, _linked, maxBlockBytes) => {
    bound += stored ? to - from : Math.min((to - from) * MAX_RATIO, maxBlockBytes)
  })
  if (bound <= Math.min(maxBytes, WORKSPACE_BYTES)) return bound
  let exact = 0
  forEachBlock(source, start, end, (from, to, stored) => {
    exact += stored ? to - from : measureBlock(source.bytes, from, to)
    if (exact > maxBytes) throw inflatesPast(maxBytes)
  })
  return exact
}

/** Reads the LZ4 frame format. */
export function inflateLz4(source: Region, start: number, end: number, maxBytes: number): Buffer {
  const room = roomNeeded(source, start, end, maxBytes)
  return inWorkspace(source.slice(start, end), room, (outputAt) => {
    const limit = outputAt + room
    let first = outputAt
    let to = outputAt
    forEachBlock(source, start, end, (from, blockEnd, stored, linked) => {
      if (!linked) first = to
      if (stored) {
        if (blockEnd - from > limit - to) throw invalid()
        copyLiteral(from - start, to, blockEnd - from)
        to += blockEnd - from
      } else to = inflateBlock(from - start, blockEnd - start, first, to, limit)
    })
    return to
  })
}

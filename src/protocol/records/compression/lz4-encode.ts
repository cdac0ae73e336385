import * as shared from './matches.ts'

// Local constants, which V8 compiles into the loop.
const { BYTES, copyLiterals, encodeBlocks, findMatches, MATCHES, MIN_MATCH, OUTPUT_AT, VIEW } = shared

/** The magic; independent blocks of 64 KB with no checksums, as Java writes; the checksum of those two bytes. */
const FRAME_HEADER = Uint8Array.of(0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82)
const END_MARK = new Uint8Array(4)
const STORED = 0x80000000

/** The part of a length that does not fit in the four bits of the token. */
function writeLength(length: number, to: number): number {
  let rest = length - 15
  for (; rest >= 255; rest -= 255) BYTES[to++] = 255
  BYTES[to] = rest
  return to + 1
}

function writeLiterals(from: number, length: number, matchBits: number, to: number): number {
  BYTES[to++] = (Math.min(length, 15) << 4) | matchBits
  return copyLiterals(from, length, length < 15 ? to : writeLength(length, to))
}

function encodeBlock(block: Uint8Array): number {
  const used = findMatches(block)
  const start = OUTPUT_AT + 4
  let to = start
  let from = 0
  for (let i = 0; i < used; i += 3) {
    const at = MATCHES[i]!
    const extra = MATCHES[i + 2]! - MIN_MATCH
    to = writeLiterals(from, at - from, Math.min(extra, 15), to)
    VIEW.setUint16(to, MATCHES[i + 1]!, true)
    to = extra < 15 ? to + 2 : writeLength(extra, to + 2)
    from = at + extra + MIN_MATCH
  }
  to = writeLiterals(from, block.length - from, 0, to)
  const pays = to - start < block.length
  VIEW.setInt32(OUTPUT_AT, pays ? to - start : block.length | STORED, true)
  return pays ? to : copyLiterals(0, block.length, start)
}

/** One LZ4 frame, in pieces. */
export function compressLz4(bytes: Uint8Array): Uint8Array[] {
  return [FRAME_HEADER, ...encodeBlocks(bytes, encodeBlock), END_MARK]
}

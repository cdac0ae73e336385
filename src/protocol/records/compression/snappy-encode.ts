import * as shared from './matches.ts'

// Local constants, which V8 compiles into the loop.
const { BYTES, copyLiterals, encodeBlocks, findMatches, MATCHES, OUTPUT_AT, VIEW } = shared

/** The magic, then the version and the oldest version that can read it. */
const XERIAL_HEADER = Uint8Array.of(0x82, 0x53, 0x4e, 0x41, 0x50, 0x50, 0x59, 0, 0, 0, 0, 1, 0, 0, 0, 1)
const MAX_TAG_LITERALS = 60
const MAX_COPY = 64

function writeLiterals(from: number, length: number, to: number): number {
  if (length <= MAX_TAG_LITERALS) BYTES[to++] = (length - 1) << 2
  else {
    const lengthBytes = length <= 256 ? 1 : 2
    BYTES[to] = (MAX_TAG_LITERALS - 1 + lengthBytes) << 2
    VIEW.setUint16(to + 1, length - 1, true)
    to += 1 + lengthBytes
  }
  return copyLiterals(from, length, to)
}

function writeCopy(distance: number, length: number, to: number): number {
  if (length >= 4 && length < 12 && distance < 2048) {
    BYTES[to] = ((distance >> 8) << 5) | ((length - 4) << 2) | 1
    BYTES[to + 1] = distance
    return to + 2
  }
  BYTES[to] = ((length - 1) << 2) | 2
  VIEW.setUint16(to + 1, distance, true)
  return to + 3
}

function encodeBlock(block: Uint8Array): number {
  const used = findMatches(block)
  let to = OUTPUT_AT + 4
  let size = block.length
  for (; size > 0x7f; size >>= 7) BYTES[to++] = size | 0x80
  BYTES[to++] = size
  let from = 0
  for (let i = 0; i < used; i += 3) {
    const at = MATCHES[i]!
    const distance = MATCHES[i + 1]!
    let length = MATCHES[i + 2]!
    if (at > from) to = writeLiterals(from, at - from, to)
    from = at + length
    for (; length > MAX_COPY; length -= MAX_COPY) to = writeCopy(distance, MAX_COPY, to)
    to = writeCopy(distance, length, to)
  }
  to = writeLiterals(from, block.length - from, to)
  VIEW.setInt32(OUTPUT_AT, to - OUTPUT_AT - 4)
  return to
}

/** The xerial framing that Java writes, in pieces. */
export function compressSnappy(bytes: Uint8Array): Uint8Array[] {
  return [XERIAL_HEADER, ...encodeBlocks(bytes, encodeBlock)]
}

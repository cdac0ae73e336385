// What the snappy and LZ4 encoders share: both describe a block as literals and copies of earlier bytes.

/** Distances then fit in 16 bits. */
export const BLOCK_BYTES = 64 * 1024
export const MIN_MATCH = 4
/** LZ4 wants the last five bytes as literals, and no match that starts in the last twelve. */
const END_LITERALS = 5
const END_MARGIN = 12
const HASH_BITS = 13
/** Reads and writes go eight bytes at a time, and may pass the end. */
const SLACK = 32
const LONG_COPY = 64

/** The block in hand, and after it the room for its encoding. */
export const BYTES = new Uint8Array(3 * BLOCK_BYTES)
export const VIEW = new DataView(BYTES.buffer)
export const OUTPUT_AT = BLOCK_BYTES + SLACK
/** For each match: where it starts, its distance and its length. */
export const MATCHES = new Int32Array((3 * BLOCK_BYTES) / MIN_MATCH)
/** By hash: where those bytes were last seen. */
const POSITIONS = new Uint16Array(1 << HASH_BITS)

/** Of five bytes, since matches of four save next to nothing and take as long as any other. */
const hashAt = (at: number): number =>
  (Math.imul(VIEW.getInt32(at, true), 0x9e3779b1) + Math.imul(BYTES[at + 4]!, 0x85ebca6b)) >>> (32 - HASH_BITS)

/** Takes the block in hand, fills `MATCHES` greedily, and gives how much of it is used. */
export function findMatches(block: Uint8Array): number {
  BYTES.set(block)
  POSITIONS.fill(0)
  const lastStart = (block.length - END_MARGIN) | 0
  const lastEnd = (block.length - END_LITERALS) | 0
  let used = 0
  let literalsAt = 0
  let misses = 0
  for (let at = 1; at <= lastStart; ) {
    const hash = hashAt(at)
    let from = POSITIONS[hash]!
    POSITIONS[hash] = at
    if (VIEW.getInt32(from, true) !== VIEW.getInt32(at, true)) {
      // The steps grow over data that does not compress.
      at += 1 + (misses++ >> 5)
      continue
    }
    const distance = at - from
    let end = at + MIN_MATCH
    while (end < lastEnd) {
      const difference = VIEW.getInt32(end, true) ^ VIEW.getInt32(end - distance, true)
      if (difference !== 0) {
        end += (31 - Math.clz32(difference & -difference)) >> 3
        break
      }
      end += 4
    }
    if (end > lastEnd) end = lastEnd
    for (; at > literalsAt && from > 0 && BYTES[at - 1] === BYTES[from - 1]; at--) from--
    MATCHES[used++] = at
    MATCHES[used++] = distance
    MATCHES[used++] = end - at
    POSITIONS[hashAt(end - 2)] = end - 2
    at = literalsAt = end
    misses = 0
  }
  return used
}

/** Copies from the block to the output, and gives where the output ends. */
export function copyLiterals(from: number, length: number, to: number): number {
  if (length > LONG_COPY) BYTES.copyWithin(to, from, from + length)
  else {
    for (let i = 0; i < length; i += 8) {
      VIEW.setInt32(to + i, VIEW.getInt32(from + i, true), true)
      VIEW.setInt32(to + i + 4, VIEW.getInt32(from + i + 4, true), true)
    }
  }
  return to + length
}

/** The encodings of the blocks of `bytes`. `encode` writes one from `OUTPUT_AT`, and gives where it ends. */
export function encodeBlocks(bytes: Uint8Array, encode: (block: Uint8Array) => number): Uint8Array[] {
  const blocks: Uint8Array[] = []
  for (let at = 0; at < bytes.length; at += BLOCK_BYTES) {
    blocks.push(Buffer.from(BYTES.subarray(OUTPUT_AT, encode(bytes.subarray(at, at + BLOCK_BYTES)))))
  }
  return blocks
}

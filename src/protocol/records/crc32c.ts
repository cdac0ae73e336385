import { Region } from './region.ts'

const POLYNOMIAL = 0x82f63b78

/** Entry `256 * n + byte` is the remainder of that byte followed by n zero bytes. */
const TABLE = new Int32Array(16 * 256)
for (let i = 0; i < TABLE.length; i++) {
  let crc = i < 256 ? i : TABLE[i - 256]!
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? POLYNOMIAL : 0)
  TABLE[i] = crc
}

/** Slicing-by-16. */
function lookUp(crc: number, view: DataView, at: number, end: number): number {
  const table = TABLE
  for (; at + 16 <= end; at += 16) {
    const a = view.getInt32(at, true) ^ crc
    const b = view.getInt32(at + 4, true)
    const c = view.getInt32(at + 8, true)
    const d = view.getInt32(at + 12, true)
    // The terms that wait for the previous round come last, so the processor can start on the others.
    crc =
      table[d >>> 24]! ^
      table[256 + ((d >>> 16) & 255)]! ^
      table[512 + ((d >>> 8) & 255)]! ^
      table[768 + (d & 255)]! ^
      table[1024 + (c >>> 24)]! ^
      table[1280 + ((c >>> 16) & 255)]! ^
      table[1536 + ((c >>> 8) & 255)]! ^
      table[1792 + (c & 255)]! ^
      table[2048 + (b >>> 24)]! ^
      table[2304 + ((b >>> 16) & 255)]! ^
      table[2560 + ((b >>> 8) & 255)]! ^
      table[2816 + (b & 255)]! ^
      (table[3072 + (a >>> 24)]! ^
        table[3328 + ((a >>> 16) & 255)]! ^
        (table[3584 + ((a >>> 8) & 255)]! ^ table[3840 + (a & 255)]!))
  }
  for (; at + 4 <= end; at += 4) {
    const a = view.getInt32(at, true) ^ crc
    crc =
      table[a >>> 24]! ^ table[256 + ((a >>> 16) & 255)]! ^ table[512 + ((a >>> 8) & 255)]! ^ table[768 + (a & 255)]!
  }
  for (; at < end; at++) crc = table[(crc ^ view.getUint8(at)) & 255]! ^ (crc >>> 8)
  return crc
}

// With y = x^64, the polynomial divides y^209 + y^144 + y^54 + y^39 + y^14 + 1. So a 64-bit word can be dropped from
// the message, without changing the checksum, by XORing it into the words 65, 155, 170, 195 and 209 places later.
// That shrinks any message to its last 209 words, at five XORs a word and no table.
const LAGS = [65, 155, 170, 195, 209]
const KEPT_WORDS = 209
const KEPT_BYTES = KEPT_WORDS * 8
const CHUNK_WORDS = 2048
const FOLD_FROM_BYTES = 3072

/** The last `KEPT_WORDS` words that were dropped, then the chunk in hand. V8 compiles XORs on it to machine words. */
const WORDS = new BigInt64Array(KEPT_WORDS + CHUNK_WORDS)
const WORD_BYTES = new Uint8Array(WORDS.buffer)
const WORD_VIEW = new DataView(WORDS.buffer)

function foldChunk(count: number): void {
  const words = WORDS
  for (let i = 0; i < count; i++) {
    words[i + 209] = words[i + 209]! ^ words[i + 144]! ^ words[i + 54]! ^ words[i + 39]! ^ words[i + 14]! ^ words[i]!
  }
}

/** The kept words receive from dropped words, but not from each other. */
function foldIntoKept(lag: number): void {
  const words = WORDS
  for (let i = KEPT_WORDS; i < KEPT_WORDS + lag; i++) words[i] = words[i]! ^ words[i - lag]!
}

function fold(region: Region, start: number, end: number): number {
  WORD_BYTES.fill(0, 0, KEPT_BYTES)
  // The checksum's initial value. The first word of the window reaches the first word of the message and no other.
  WORD_VIEW.setInt32(0, -1)
  let at = start
  for (let left = ((end - start) >>> 3) - KEPT_WORDS; left > 0; left -= CHUNK_WORDS) {
    const count = Math.min(left, CHUNK_WORDS)
    WORD_BYTES.set(region.slice(at, at + count * 8), KEPT_BYTES)
    foldChunk(count)
    WORDS.copyWithin(0, count, count + KEPT_WORDS)
    at += count * 8
  }
  WORD_BYTES.set(region.slice(at, end), KEPT_BYTES)
  for (const lag of LAGS) foldIntoKept(lag)
  return lookUp(0, WORD_VIEW, KEPT_BYTES, KEPT_BYTES + end - at)
}

/** The checksum as a signed integer, which V8 never has to box. */
export function signedCrc32c(region: Region, start: number, end: number): number {
  return ~(end - start < FOLD_FROM_BYTES ? lookUp(-1, region.view, start, end) : fold(region, start, end))
}

/** The CRC-32C (Castagnoli) of `bytes.subarray(start, end)`, unsigned. */
export function crc32c(bytes: Uint8Array, start?: number, end?: number): number {
  const part = bytes.subarray(start, end)
  return signedCrc32c(new Region(part), 0, part.length) >>> 0
}

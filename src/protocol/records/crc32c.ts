import { Region } from './region.ts'

const POLYNOMIAL = 0x82f63b78

/** The remainder of each byte when `zeros` zero bytes follow it. */
function table(zeros: number): Int32Array {
  const remainders = new Int32Array(256)
  for (let byte = 1; byte < 256; byte++) {
    const lowBit = byte & -byte
    let crc = byte
    // Remainders add up by XOR, so only single bits need dividing.
    if (byte !== lowBit) crc = remainders[lowBit]! ^ remainders[byte ^ lowBit]!
    else for (let bit = 0; bit < 8 + 8 * zeros; bit++) crc = (crc >>> 1) ^ (crc & 1 ? POLYNOMIAL : 0)
    remainders[byte] = crc
  }
  return remainders
}

type Tables = [T, T, T, T, T, T, T, T, T, T, T, T, T, T, T, T]
type T = Int32Array
const [T0, T1, T2, T3, T4, T5, T6, T7, T8, T9, T10, T11, T12, T13, T14, T15] = Array.from({ length: 16 }, (_, zeros) =>
  table(zeros),
) as Tables

/** Slicing-by-16. */
function lookUp(crc: number, view: DataView, at: number, end: number): number {
  for (; at + 16 <= end; at += 16) {
    const a = view.getInt32(at, true) ^ crc
    const b = view.getInt32(at + 4, true)
    const c = view.getInt32(at + 8, true)
    const d = view.getInt32(at + 12, true)
    // The terms that wait for the previous round come last, so the processor can start on the others.
    crc = T3[d & 255]! ^ T2[(d >>> 8) & 255]! ^ T1[(d >>> 16) & 255]! ^ T0[d >>> 24]!
    crc ^= T7[c & 255]! ^ T6[(c >>> 8) & 255]! ^ T5[(c >>> 16) & 255]! ^ T4[c >>> 24]!
    crc ^= T11[b & 255]! ^ T10[(b >>> 8) & 255]! ^ T9[(b >>> 16) & 255]! ^ T8[b >>> 24]!
    crc ^= T15[a & 255]! ^ T14[(a >>> 8) & 255]! ^ (T13[(a >>> 16) & 255]! ^ T12[a >>> 24]!)
  }
  for (; at + 4 <= end; at += 4) {
    const a = view.getInt32(at, true) ^ crc
    crc = T3[a & 255]! ^ T2[(a >>> 8) & 255]! ^ (T1[(a >>> 16) & 255]! ^ T0[a >>> 24]!)
  }
  for (; at < end; at++) crc = T0[(crc ^ view.getUint8(at)) & 255]! ^ (crc >>> 8)
  return crc
}

// With y = x^64, the polynomial divides y^209 + y^144 + y^54 + y^39 + y^14 + 1. So a 64-bit word can be dropped from
// the message, without changing the checksum, by XORing it into the words 65, 155, 170, 195 and 209 places later.
// That shrinks any message to its last 209 words, at five XORs a word and no table.
const KEPT_WORDS = 209
const KEPT_BYTES = KEPT_WORDS * 8
const CHUNK_WORDS = 2048
const FOLD_FROM_BYTES = 3072

/** The last `KEPT_WORDS` words that were dropped, then the chunk in hand. V8 compiles XORs on it to machine words. */
const WORDS = new BigInt64Array(KEPT_WORDS + CHUNK_WORDS)
const WORD_BYTES = new Uint8Array(WORDS.buffer)
const WORD_VIEW = new DataView(WORDS.buffer)

// Views of one length, read at one index, share a single bounds check.
const lagged = (lag: number): BigInt64Array => WORDS.subarray(KEPT_WORDS - lag, KEPT_WORDS - lag + CHUNK_WORDS)
const CHUNK = lagged(0)
const LAG_65 = lagged(65)
const LAG_155 = lagged(155)
const LAG_170 = lagged(170)
const LAG_195 = lagged(195)
const LAG_209 = lagged(209)

function foldChunk(count: number): void {
  for (let i = 0; i < count; i++) {
    CHUNK[i] = CHUNK[i]! ^ LAG_65[i]! ^ LAG_155[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  }
}

/** The kept words receive from dropped words, but not from each other. */
function foldIntoKept(): void {
  let i = 0
  for (; i < 65; i++) CHUNK[i] = CHUNK[i]! ^ LAG_65[i]! ^ LAG_155[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  for (; i < 155; i++) CHUNK[i] = CHUNK[i]! ^ LAG_155[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  for (; i < 170; i++) CHUNK[i] = CHUNK[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  for (; i < 195; i++) CHUNK[i] = CHUNK[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  for (; i < 209; i++) CHUNK[i] = CHUNK[i]! ^ LAG_209[i]!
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
  foldIntoKept()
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

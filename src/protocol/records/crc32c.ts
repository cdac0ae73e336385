import { ATTRIBUTES_AT, CRC_AT, entryEnd, isLegacy } from './layout.ts'
import { Region } from './region.ts'

const POLYNOMIAL = 0x82f63b78

/** Entry `256 * n + byte` is the remainder of that byte followed by n zero bytes. */
const TABLE = new Int32Array(16 * 256)
for (let i = 0; i < 256; i++) {
  let crc = i
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? POLYNOMIAL : 0)
  TABLE[i] = crc
}
for (let i = 256; i < TABLE.length; i++) TABLE[i] = TABLE[TABLE[i - 256]! & 255]! ^ (TABLE[i - 256]! >>> 8)

/** The remainder of four bytes. `row` is 256 times the number of bytes that follow them. */
const remainder = (word: number, row: number): number =>
  TABLE[row + 768 + (word & 255)]! ^
  TABLE[row + 512 + ((word >>> 8) & 255)]! ^
  (TABLE[row + 256 + ((word >>> 16) & 255)]! ^ TABLE[row + (word >>> 24)]!)

/** Slicing-by-16. */
function lookUp(initial: number, view: DataView, start: number, end: number): number {
  let crc = initial | 0
  let at = start | 0
  for (const last = (end - 16) | 0; at <= last; at += 16) {
    // The term that waits for the previous round comes last, so the processor can start on the others.
    crc =
      remainder(view.getInt32(at + 12, true), 0) ^
      remainder(view.getInt32(at + 8, true), 1024) ^
      remainder(view.getInt32(at + 4, true), 2048) ^
      remainder(view.getInt32(at, true) ^ crc, 3072)
  }
  for (; at + 4 <= end; at += 4) crc = remainder(view.getInt32(at, true) ^ crc, 0)
  for (; at < end; at++) crc = TABLE[(crc ^ view.getUint8(at)) & 255]! ^ (crc >>> 8)
  return crc
}

// With y = x^64, the polynomial divides y^209 + y^144 + y^54 + y^39 + y^14 + 1. So a 64-bit word can be dropped from
// the message, without changing the checksum, by XORing it into the words 65, 155, 170, 195 and 209 places later.
// That shrinks any message to its last 209 words, at five XORs a word and no table.
const KEPT_WORDS = 209
const KEPT_BYTES = KEPT_WORDS * 8
const CHUNK_WORDS = 16_384
const CHUNK_BYTES = CHUNK_WORDS * 8
/** A message longer than the chunk goes through it in steps that fit the fastest cache. */
const STEP_WORDS = 2048
/** Bun's engine does not compile XORs of bigints to machine words, so there the table is far faster. */
const FOLD_FROM_BYTES = process.versions.bun ? Infinity : 3072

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

/**
 * Folds `count` words of the chunk, a multiple of four, or, given 0, the kept words.
 *
 * Do not split this function. It must be too long to inline: Node 24's mid-tier compiler would copy a short one into
 * its caller and allocate a bigint for each XOR there, which makes the checksum thirty times slower.
 */
function foldChunk(count: number): void {
  let i = 0
  for (const end = count | 0; i < end; i++) {
    CHUNK[i] = CHUNK[i]! ^ LAG_65[i]! ^ LAG_155[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
    i++
    CHUNK[i] = CHUNK[i]! ^ LAG_65[i]! ^ LAG_155[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
    i++
    CHUNK[i] = CHUNK[i]! ^ LAG_65[i]! ^ LAG_155[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
    i++
    CHUNK[i] = CHUNK[i]! ^ LAG_65[i]! ^ LAG_155[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  }
  if (count > 0) return
  // The kept words receive from dropped words, but not from each other.
  for (; i < 65; i++) CHUNK[i] = CHUNK[i]! ^ LAG_65[i]! ^ LAG_155[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  for (; i < 155; i++) CHUNK[i] = CHUNK[i]! ^ LAG_155[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  for (; i < 170; i++) CHUNK[i] = CHUNK[i]! ^ LAG_170[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  for (; i < 195; i++) CHUNK[i] = CHUNK[i]! ^ LAG_195[i]! ^ LAG_209[i]!
  for (; i < 209; i++) CHUNK[i] = CHUNK[i]! ^ LAG_209[i]!
}

let isWarm = false

/** Compiled in the middle of its first long loop, `foldChunk` would be thrown away again at each branch that it had not seen. */
function warmUp(): void {
  isWarm = true
  for (let round = 0; round < 12; round++) for (const count of [4, 0]) foldChunk(count)
}

function clearWindow(): void {
  if (!isWarm) warmUp()
  WORD_BYTES.fill(0, 0, KEPT_BYTES)
  // The checksum's initial value. The first word of the window reaches the first word of the message and no other.
  WORD_VIEW.setInt32(0, -1)
}

/** The remainder of a message whose last `length` bytes, `KEPT_BYTES` at least, are the chunk. */
function finish(length: number): number {
  const count = ((length >>> 3) - KEPT_WORDS) & ~3
  const rest = length - count * 8
  if (count > 0) foldChunk(count)
  WORD_BYTES.copyWithin(0, count * 8, KEPT_BYTES + length)
  foldChunk(0)
  return lookUp(0, WORD_VIEW, KEPT_BYTES, KEPT_BYTES + rest)
}

function fold(region: Region, start: number, end: number): number {
  clearWindow()
  let at = start
  for (; end - at > CHUNK_BYTES; at += STEP_WORDS * 8) {
    WORD_BYTES.set(region.slice(at, at + STEP_WORDS * 8), KEPT_BYTES)
    foldChunk(STEP_WORDS)
    WORDS.copyWithin(0, STEP_WORDS, STEP_WORDS + KEPT_WORDS)
  }
  WORD_BYTES.set(region.slice(at, end), KEPT_BYTES)
  return finish(end - at)
}

/** The end of the longest run of whole batches from `start` that `verifyRun` can take. */
export function runEnd({ view, bytes }: Region, start: number): number {
  const limit = Math.min(bytes.length, start + CHUNK_BYTES)
  let at = start
  for (let end = entryEnd(view, at, limit); end >= 0 && !isLegacy(view, at); end = entryEnd(view, at, limit)) at = end
  return at
}

/**
 * Checks consecutive batches as one message, which leaves one remainder to look up and lets small batches be folded.
 * False if any is damaged, or if they are too few for this to pay: then each needs its own check.
 *
 * A message followed by its own remainder leaves zero. So each batch's unchecked head is replaced by the remainder that
 * the batch before it claims, and the run ends on the last batch's checksum if all claims are true. Damage to one batch
 * shows exactly when its own check would show it, and damage to several cancels out once in 2^32 times.
 */
export function verifyRun(region: Region, start: number, end: number): boolean {
  if (end - start < FOLD_FROM_BYTES) return false
  const { view } = region
  const first = start + ATTRIBUTES_AT
  clearWindow()
  WORD_BYTES.set(region.slice(first, end), KEPT_BYTES)
  let claimed = ~view.getInt32(start + CRC_AT)
  for (let at = entryEnd(view, start, end); at < end; at = entryEnd(view, at, end)) {
    const head = KEPT_BYTES + at - first
    WORD_VIEW.setInt32(head, claimed, true)
    for (let i = 4; i < ATTRIBUTES_AT; i += 4) WORD_VIEW.setInt32(head + i, 0)
    // The initial value again.
    WORD_VIEW.setInt32(head + ATTRIBUTES_AT, ~view.getInt32(at + ATTRIBUTES_AT))
    claimed = ~view.getInt32(at + CRC_AT)
  }
  return finish(end - first) === claimed
}

/** Verifies some batches from `start` on, and gives where the intact ones end: `start` if the first is not. */
export function verifyFrom(region: Region, start: number): number {
  const { view, bytes } = region
  const last = runEnd(region, start)
  if (verifyRun(region, start, last)) return last
  let at = start
  do {
    const end = entryEnd(view, at, bytes.length)
    if (end < 0 || isLegacy(view, at)) break
    if (signedCrc32c(region, at + ATTRIBUTES_AT, end) !== view.getInt32(at + CRC_AT)) break
    at = end
  } while (at < last)
  return at
}

/** Whether all whole entries are batches whose checksums match. */
export function allIntact(log: Buffer): boolean {
  const region = new Region(log)
  for (let at = 0, next = 0; entryEnd(region.view, at, log.length) >= 0; at = next) {
    next = verifyFrom(region, at)
    if (next === at) return false
  }
  return true
}

/** The checksum as a signed integer, which V8 never has to box. */
export function signedCrc32c(region: Region, start: number, end: number): number {
  return ~(end - start < FOLD_FROM_BYTES ? lookUp(-1, region.view, start, end) : fold(region, start, end))
}

/** The CRC-32C (Castagnoli) of `bytes.subarray(start, end)`, unsigned. */
export function crc32c(bytes: Uint8Array, start?: number, end?: number): number {
  const part = start === undefined && end === undefined ? bytes : bytes.subarray(start, end)
  if (part.length >= Math.min(FOLD_FROM_BYTES, CHUNK_BYTES)) return signedCrc32c(new Region(part), 0, part.length) >>> 0
  // Copying a short input is cheaper than making a view of it.
  WORD_BYTES.set(part)
  return ~lookUp(-1, WORD_VIEW, 0, part.length) >>> 0
}

import type { Region } from './region.ts'
import { utf8Slicer } from './text.ts'

const SLOT_BITS = 8
const MAX_KEY_BYTES = 60
/** The key, then its tail. */
const SLOT_BYTES = MAX_KEY_BYTES + 4

const keys: string[] = Array.from({ length: 1 << SLOT_BITS }, () => '')
const keyLengths = new Uint8Array(1 << SLOT_BITS)
const keyBytes = new Uint8Array(SLOT_BYTES << SLOT_BITS)
const keyWords = new DataView(keyBytes.buffer)

/**
 * Header keys repeat from record to record, and comparing one costs far less than making a string.
 * `start` must be at least 4, as it is in any record.
 */
export function headerKey({ bytes, view }: Region, start: number, length: number): string {
  if (length === 0 || length > MAX_KEY_BYTES) return utf8Slicer(bytes, start, start + length)
  // The last four bytes, or all of a shorter key.
  const tail = view.getInt32(start + length - 4, true) >> (length < 4 ? 32 - 8 * length : 0)
  const slot = Math.imul(tail + (bytes[start]! << 7) + length, 0x9e3779b1) >>> (32 - SLOT_BITS)
  const slotAt = slot * SLOT_BYTES
  if (keyLengths[slot] === length && keyWords.getInt32(slotAt + MAX_KEY_BYTES, true) === tail) {
    let at = 0
    while (at < length - 4 && keyWords.getInt32(slotAt + at, true) === view.getInt32(start + at, true)) at += 4
    if (at >= length - 4) return keys[slot]!
  }
  return remember(slot, tail, bytes, start, length)
}

function remember(slot: number, tail: number, bytes: Buffer, start: number, length: number): string {
  const slotAt = slot * SLOT_BYTES
  for (let i = 0; i < length; i++) keyBytes[slotAt + i] = bytes[start + i]!
  keyWords.setInt32(slotAt + MAX_KEY_BYTES, tail, true)
  keyLengths[slot] = length
  keys[slot] = utf8Slicer(bytes, start, start + length)
  return keys[slot]
}

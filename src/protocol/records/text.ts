import type { Region } from './region.ts'

/** Decodes UTF-8 straight from the batch. Invalid sequences become U+FFFD, as in Java. */
export function utf8Slicer(bytes: Buffer, start: number, end: number): string {
  // With no encoding named, `toString` skips looking one up.
  return bytes.toString(undefined, start, end)
}

const SLOTS = 256
const MAX_CACHED_KEY_BYTES = 128
const cachedKeys: string[] = Array.from({ length: SLOTS }, () => '')

/** Header keys repeat from record to record, and comparing one costs far less than making a string. */
export function headerKey({ bytes }: Region, start: number, end: number): string {
  const length = end - start
  if (length === 0) return ''
  const slot = (length * 61 + bytes[start]! * 31 + bytes[start + (length >> 1)]! * 7 + bytes[end - 1]!) & (SLOTS - 1)
  const cached = cachedKeys[slot]!
  if (cached.length === length) {
    let same = 0
    while (same < length && cached.charCodeAt(same) === bytes[start + same]) same++
    if (same === length) return cached
  }
  const key = utf8Slicer(bytes, start, end)
  // With one character for each byte, the key is ASCII, or holds U+FFFD and can never compare equal.
  if (key.length === length && length <= MAX_CACHED_KEY_BYTES) cachedKeys[slot] = key
  return key
}

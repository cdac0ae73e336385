import * as encoder from '../../protocol/records/record-encoder.ts'

const { writeBytes } = encoder

const M = 0x5bd1e995
const SEED = 0x9747b28c
const SCRATCH = Buffer.allocUnsafeSlow(1024)

function murmur2(bytes: Uint8Array, length: number): number {
  const whole = length & ~3
  let hash = SEED ^ length
  for (let at = 0; at < whole; at += 4) {
    const word = Math.imul(bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24), M)
    hash = Math.imul(hash, M) ^ Math.imul(word ^ (word >>> 24), M)
  }
  if (whole < length) {
    for (let at = whole; at < length; at++) hash ^= bytes[at]! << ((at - whole) << 3)
    hash = Math.imul(hash, M)
  }
  hash = Math.imul(hash ^ (hash >>> 13), M)
  return hash ^ (hash >>> 15)
}

/** The partition that the Java producer picks for a key of `length` bytes. */
export function partitionForKey(key: Uint8Array | string, length: number, partitionCount: number): number {
  const isShortText = typeof key === 'string' && length <= SCRATCH.length
  if (isShortText) writeBytes(SCRATCH, 0, key, length)
  const bytes = isShortText ? SCRATCH : typeof key === 'string' ? Buffer.from(key) : key
  return (murmur2(bytes, length) & 0x7fffffff) % partitionCount
}

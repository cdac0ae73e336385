import * as encoder from '../../protocol/records/record-encoder.ts'
import type { RawRecord } from './types.ts'

const { writeBytes } = encoder

/** Small copies share memory, as with `Buffer.from`, which takes three times as long. */
const SLAB_BYTES = 32 * 1024
const MAX_SHARED_BYTES = 4096

let slab = Buffer.alloc(0)
let memory = slab.buffer
let used = 0

function copyBytes(bytes: encoder.Bytes): encoder.Bytes {
  if (bytes == null || typeof bytes === 'string') return bytes
  const { length } = bytes
  if (length > MAX_SHARED_BYTES) return Buffer.from(bytes)
  if (used + length > slab.length) {
    slab = Buffer.allocUnsafeSlow(SLAB_BYTES)
    memory = slab.buffer
    used = 0
  }
  writeBytes(slab, used, bytes, length)
  used += length
  return new Uint8Array(memory, used - length, length)
}

/** A record that no longer refers to memory that its sender can change. */
export function copyOf(record: RawRecord): RawRecord & { timestamp: number } {
  return {
    topic: record.topic,
    partition: record.partition,
    key: copyBytes(record.key),
    value: copyBytes(record.value),
    headers: record.headers?.map(({ key, value }) => ({ key, value: copyBytes(value) })),
    timestamp: record.timestamp ?? Date.now(),
  }
}

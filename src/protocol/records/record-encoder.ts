// A record is its length, an unused byte, its timestamp and offset as deltas, and then its body: key, value and headers.
// Numbers are zigzag varints. These functions trust their caller to have made room.

/** Text is written as UTF-8. */
export type Bytes = Uint8Array | string | null | undefined

export interface HeaderInput {
  key: string
  value?: Bytes
}

/** The most that a record takes beside its body. */
export const MAX_PREFIX_BYTES = 5 + 1 + 10 + 5

/** Up to here, a loop is faster than a call into the runtime. */
const SHORT_TEXT = 40
const SHORT_BYTES = 16

function varintBytes(value: number): number {
  if (value < 64 && value >= -64) return 1
  if (value < 8192 && value >= -8192) return 2
  let count = 3
  for (let limit = 2 ** 20; value >= limit || value < -limit; limit *= 128) count++
  return count
}

function writeVarint(target: Buffer, at: number, value: number): number {
  if (value < 0 || value >= 8192) return writeAnyVarint(target, at, value)
  if (value < 64) {
    target[at] = value << 1
    return at + 1
  }
  target[at] = (value << 1) | 0x80
  target[at + 1] = value >> 6
  return at + 2
}

function writeAnyVarint(target: Buffer, at: number, value: number): number {
  // The sign goes in separately, since doubling the number could pass 2^53.
  const magnitude = value < 0 ? -value - 1 : value
  let byte = (magnitude % 64) * 2 + (value < 0 ? 1 : 0)
  for (let rest = Math.floor(magnitude / 64); rest > 0; rest = Math.floor(rest / 128)) {
    target[at++] = byte | 0x80
    byte = rest % 128
  }
  target[at] = byte
  return at + 1
}

/** -1 for null. */
export function byteLength(bytes: Bytes): number {
  if (typeof bytes !== 'string') return bytes == null ? -1 : bytes.length
  if (bytes.length > SHORT_TEXT) return Buffer.byteLength(bytes)
  let bits = 0
  for (let i = 0; i < bytes.length; i++) bits |= bytes.charCodeAt(i)
  return bits < 0x80 ? bytes.length : Buffer.byteLength(bytes)
}

/** `length` is from `byteLength`. */
export function writeBytes(target: Buffer, at: number, bytes: Uint8Array | string, length: number): void {
  if (typeof bytes !== 'string') {
    if (length > SHORT_BYTES) target.set(bytes, at)
    else for (let i = 0; i < length; i++) target[at + i] = bytes[i]!
  } else if (length > SHORT_TEXT || length !== bytes.length) target.write(bytes, at, length)
  else for (let i = 0; i < length; i++) target[at + i] = bytes.charCodeAt(i)
}

function writeSized(target: Buffer, at: number, bytes: Bytes, length: number): number {
  if (bytes == null) {
    target[at] = 1
    return at + 1
  }
  const start = writeVarint(target, at, length)
  writeBytes(target, start, bytes, length)
  return start + length
}

function sizedBytes(length: number): number {
  return length < 0 ? 1 : varintBytes(length) + length
}

/** The size of a body whose key and value have these lengths. */
export function bodyBytes(keyLength: number, valueLength: number, headers: readonly HeaderInput[] | undefined): number {
  const size = sizedBytes(keyLength) + sizedBytes(valueLength)
  return size + (headers === undefined ? 1 : headersBytes(headers))
}

function headersBytes(headers: readonly HeaderInput[]): number {
  let size = varintBytes(headers.length)
  for (const { key, value } of headers) size += sizedBytes(byteLength(key)) + sizedBytes(byteLength(value))
  return size
}

/** Writes all that comes before a body of `size` bytes, and gives where that starts. */
export function writePrefix(
  target: Buffer,
  at: number,
  timestampDelta: number,
  offsetDelta: number,
  size: number,
): number {
  at = writeVarint(target, at, 1 + varintBytes(timestampDelta) + varintBytes(offsetDelta) + size)
  target[at] = 0
  return writeVarint(target, writeVarint(target, at + 1, timestampDelta), offsetDelta)
}

/** Gives where the body ends. */
export function writeBody(
  target: Buffer,
  at: number,
  record: { key?: Bytes; value?: Bytes; headers?: readonly HeaderInput[] },
  keyLength: number,
  valueLength: number,
): number {
  const { key, value, headers } = record
  at = writeSized(target, writeSized(target, at, key, keyLength), value, valueLength)
  if (headers !== undefined) return writeHeaders(target, at, headers)
  target[at] = 0
  return at + 1
}

function writeHeaders(target: Buffer, at: number, headers: readonly HeaderInput[]): number {
  at = writeVarint(target, at, headers.length)
  for (const { key, value } of headers) {
    at = writeSized(target, writeSized(target, at, key, byteLength(key)), value, byteLength(value))
  }
  return at
}

/** Takes apart the records that were written to `bytes`, so that they can be put into other batches. */
export function* writtenRecords(bytes: Buffer): Generator<{ timestampDelta: number; body: Buffer }> {
  let at = 0
  const readVarint = (): number => {
    const first = bytes[at]!
    let magnitude = (first & 0x7f) >> 1
    for (let scale = 64; bytes[at++]! > 0x7f; scale *= 128) magnitude += (bytes[at]! & 0x7f) * scale
    return first & 1 ? -magnitude - 1 : magnitude
  }
  while (at < bytes.length) {
    const end = readVarint() + at
    at++
    const timestampDelta = readVarint()
    readVarint()
    yield { timestampDelta, body: bytes.subarray(at, end) }
    at = end
  }
}

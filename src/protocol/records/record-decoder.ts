import { corrupt, MAX_BATCH_ITEMS, tooManyItems } from './bad-batch.ts'
import {
  ATTRIBUTES_AT,
  BASE_TIMESTAMP_AT,
  LAST_OFFSET_DELTA_AT,
  LOG_APPEND_TIME,
  MAX_TIMESTAMP_AT,
  RECORD_COUNT_AT,
  timestampAt,
} from './layout.ts'
import type { Region } from './region.ts'
import { headerKey } from './text.ts'
import type { ConsumerRecord, Header, Slicer } from './types.ts'

export const NO_HEADERS: readonly Header[] = Object.freeze([])

/** Where records go, and what they are labelled and deserialized with. */
export interface Sink {
  out: ConsumerRecord<unknown, unknown>[]
  topic: string
  partition: number
  key: Slicer | undefined
  value: Slicer | undefined
}

/** A key or value. Length -1 is null, which is not the same as empty. */
export function field(region: Region, start: number, length: number, slicer: Slicer | undefined): unknown {
  if (length < 0) return null
  return slicer === undefined ? region.slice(start, start + length) : slicer(region.bytes, start, start + length)
}

const MIN_RECORD_BYTES = 7
const MIN_HEADER_BYTES = 2

/** Decodes the records of magic 2 batches. This is the hot loop: measure any change with `npm run bench:decode`. */
export class RecordDecoder {
  #at = 0
  #itemsLeft = 0

  /**
   * The batch header is at `batchAt` in `header`, and its records, inflated, are `region[start..end)`.
   * Records whose offset delta is below `fromDelta` are checked and left out.
   */
  decode(
    header: DataView,
    batchAt: number,
    region: Region,
    start: number,
    end: number,
    fromDelta: number,
    sink: Sink,
  ): void {
    const count = header.getInt32(batchAt + RECORD_COUNT_AT)
    if (count < 0 || count * MIN_RECORD_BYTES > end - start) throw corrupt('its record count is impossible')
    if (count > MAX_BATCH_ITEMS) throw tooManyItems()
    const baseOffset = header.getBigInt64(batchAt)
    const lastDelta = header.getInt32(batchAt + LAST_OFFSET_DELTA_AT)
    const appendTime = (header.getInt16(batchAt + ATTRIBUTES_AT) & LOG_APPEND_TIME) !== 0
    const baseTimestamp = timestampAt(header, batchAt + (appendTime ? MAX_TIMESTAMP_AT : BASE_TIMESTAMP_AT))
    const timestampType = appendTime ? 'LogAppendTime' : 'CreateTime'
    const { out, topic, partition, key, value } = sink
    const { bytes } = region
    this.#at = start
    this.#itemsLeft = MAX_BATCH_ITEMS - count

    let previousDelta = -1
    for (let i = 0; i < count; i++) {
      const recordEnd = this.#varint(bytes) + this.#at
      if (recordEnd > end) throw corrupt('a record runs past its end')
      this.#at++ // Record attributes, which are unused.
      const timestampDelta = this.#varint(bytes)
      const delta = this.#varint(bytes)
      if (delta <= previousDelta || delta > lastDelta) throw corrupt('its offsets are out of order')
      previousDelta = delta
      const keyLength = this.#varint(bytes)
      const keyAt = this.#skip(keyLength, recordEnd)
      const valueLength = this.#varint(bytes)
      const valueAt = this.#skip(valueLength, recordEnd)
      const headerCount = this.#varint(bytes)
      const headers = headerCount === 0 ? NO_HEADERS : this.#headers(region, headerCount, recordEnd)
      if (this.#at !== recordEnd) throw corrupt('the fields of a record do not add up to its length')
      if (delta < fromDelta) continue
      out.push({
        topic,
        partition,
        offset: BigInt.asIntN(64, baseOffset + BigInt(delta)),
        timestamp: appendTime ? baseTimestamp : baseTimestamp + timestampDelta,
        timestampType,
        key: field(region, keyAt, keyLength, key),
        value: field(region, valueAt, valueLength, value),
        headers,
      })
    }
    if (this.#at !== end) throw corrupt('bytes are left over after its last record')
  }

  #headers(region: Region, count: number, recordEnd: number): Header[] {
    if (count < 0 || count * MIN_HEADER_BYTES > recordEnd - this.#at) throw corrupt('a header count is impossible')
    this.#itemsLeft -= count
    if (this.#itemsLeft < 0) throw tooManyItems()
    // oxlint-disable-next-line unicorn/no-new-array -- `push` would reserve room for 17
    const headers = new Array<Header>(count)
    for (let i = 0; i < count; i++) {
      const keyLength = this.#varint(region.bytes)
      if (keyLength < 0) throw corrupt('a header has no key')
      const keyAt = this.#skip(keyLength, recordEnd)
      const valueLength = this.#varint(region.bytes)
      const valueAt = this.#skip(valueLength, recordEnd)
      headers[i] = {
        key: headerKey(region, keyAt, keyAt + keyLength),
        value: valueLength < 0 ? null : region.slice(valueAt, valueAt + valueLength),
      }
    }
    return headers
  }

  /** Steps over a field, and gives where it starts. */
  #skip(length: number, recordEnd: number): number {
    const at = this.#at
    if (length > recordEnd - at) throw corrupt('a field runs past the end of its record')
    if (length > 0) this.#at = at + length
    return at
  }

  /** A zigzag varint. It may run past its record, which the caller finds out from the position. */
  #varint(bytes: Buffer): number {
    let raw = bytes[this.#at++]!
    if (!(raw < 0x80)) {
      const second = bytes[this.#at]!
      if (!(second < 0x80)) return this.#longVarint(bytes)
      this.#at++
      raw = (raw & 0x7f) | (second << 7)
    }
    return (raw >> 1) ^ -(raw & 1)
  }

  /** Exact up to 2^53, which covers every length and every date. */
  #longVarint(bytes: Buffer): number {
    const first = bytes[this.#at - 1]!
    let magnitude = (first & 0x7f) >> 1
    for (let scale = 64; scale <= 2 ** 62 && this.#at < bytes.length; scale *= 128) {
      const byte = bytes[this.#at++]!
      magnitude += (byte & 0x7f) * scale
      if (byte < 0x80) return first & 1 ? -magnitude - 1 : magnitude
    }
    throw corrupt('a varint does not end')
  }
}

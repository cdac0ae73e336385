// The hot loop: measure any change with `npm run bench:decode`. Its helpers are local constants, which V8 inlines
// without first checking that they are still the same function.
import { corrupt, MAX_BATCH_ITEMS, tooManyItems } from './bad-batch.ts'
import { headerKey } from './header-keys.ts'
import {
  ATTRIBUTES_AT,
  BASE_TIMESTAMP_AT,
  LAST_OFFSET_DELTA_AT,
  LOG_APPEND_TIME,
  MAX_TIMESTAMP_AT,
  timestampAt,
} from './layout.ts'
import { BufferView, type Region } from './region.ts'
import { BatchText } from './text.ts'
import type { ConsumerRecord, Header, Slicer, TimestampType } from './types.ts'

export const NO_HEADERS: readonly Header[] = Object.freeze([])

/** Where records go, and what they are labelled and deserialized with. */
export interface Sink {
  out: ConsumerRecord<unknown, unknown>[]
  topic: string
  partition: number
  key: Slicer | undefined
  value: Slicer | undefined
  /** Decoding stops, even inside a batch, once `out` is this long. */
  maxRecords: number
}

/** The records of a batch that are still to be decoded: `region[start..end)`, inflated. */
export interface OpenBatch {
  readonly region: Region
  start: number
  readonly end: number
  count: number
  previousDelta: number
}

const MIN_RECORD_BYTES = 7
const MIN_HEADER_BYTES = 2

const View = BufferView

// These make plain objects, as a literal would. But if a collection happens to find most objects of a literal alive, V8
// puts all later ones in the old generation, where they and their responses wait for full collections.
function plain<A extends unknown[], T>(fill: (this: T, ...fields: A) => void): new (...fields: A) => T {
  fill.prototype = Object.prototype
  return fill as never
}

const NewHeader = plain(function (this: Header, key: string, value: Buffer | null) {
  this.key = key
  this.value = value
})

const NewRecord = plain(function (
  this: ConsumerRecord<unknown, unknown>,
  topic: string,
  partition: number,
  offset: bigint,
  timestamp: number,
  timestampType: TimestampType,
  key: unknown,
  value: unknown,
  headers: readonly Header[],
) {
  this.topic = topic
  this.partition = partition
  this.offset = offset
  this.timestamp = timestamp
  this.timestampType = timestampType
  this.key = key
  this.value = value
  this.headers = headers
})

/** Set at the start of each record and not read once a slicer has run, so a slicer may decode batches too. */
const cursor = { at: 0 }

/** A zigzag varint. It may run past its record, which the caller finds out from the cursor. */
const varint = (bytes: Buffer): number => {
  let at = cursor.at
  let raw = bytes[at++]!
  if (!(raw < 0x80)) {
    const second = bytes[at++]!
    if (!(second < 0x80)) return longVarint(bytes)
    raw = (raw & 0x7f) | (second << 7)
  }
  cursor.at = at
  return (raw >> 1) ^ -(raw & 1)
}

/** Exact up to 2^53, which covers every length and every date. */
function longVarint(bytes: Buffer): number {
  const first = bytes[cursor.at++]!
  let magnitude = (first & 0x7f) >> 1
  for (let scale = 64; scale <= 2 ** 62 && cursor.at < bytes.length; scale *= 128) {
    const byte = bytes[cursor.at++]!
    magnitude += (byte & 0x7f) * scale
    if (byte < 0x80) return first & 1 ? -magnitude - 1 : magnitude
  }
  throw corrupt('a varint does not end')
}

/** Steps over a field, and gives where it starts. Length -1 is null, which is not the same as empty. */
const skip = (length: number, recordEnd: number): number => {
  const at = cursor.at
  if (length > recordEnd - at) throw corrupt('a field runs past the end of its record')
  if (length > 0) cursor.at = (at + length) | 0
  return at
}

function readHeaders(region: Region, count: number, recordEnd: number): Header[] {
  const { bytes, memory, byteOffset } = region
  // `push` would reserve room for 17, and `new` would act as a literal does.
  const headers = Array<Header>(count)
  for (let i = 0; i < count; i++) {
    const keyLength = varint(bytes)
    if (keyLength < 0) throw corrupt('a header has no key')
    const keyAt = skip(keyLength, recordEnd)
    const valueLength = varint(bytes)
    const valueAt = skip(valueLength, recordEnd)
    headers[i] = new NewHeader(
      headerKey(region, keyAt, keyLength),
      valueLength < 0 ? null : new View(memory, byteOffset + valueAt, valueLength),
    )
  }
  return headers
}

/**
 * Decodes records of the magic 2 batch whose header is at `batchAt`, until the sink is full or one ends past `stopAt`.
 * Those whose offset delta is below `fromDelta` are checked and left out. If it throws, `batch` is as it was.
 */
export function decodeRecords(
  header: DataView,
  batchAt: number,
  batch: OpenBatch,
  fromDelta: number,
  stopAt: number,
  sink: Sink,
): void {
  const { region, start, end } = batch
  let { count, previousDelta } = batch
  if (count < 0 || count * MIN_RECORD_BYTES > end - start) throw corrupt('its record count is impossible')
  let itemsLeft = MAX_BATCH_ITEMS - count
  if (itemsLeft < 0) throw tooManyItems()
  const baseOffset = header.getBigInt64(batchAt)
  const lastDelta = header.getInt32(batchAt + LAST_OFFSET_DELTA_AT)
  const appendTime = (header.getInt16(batchAt + ATTRIBUTES_AT) & LOG_APPEND_TIME) !== 0
  const baseTimestamp = timestampAt(header, batchAt + (appendTime ? MAX_TIMESTAMP_AT : BASE_TIMESTAMP_AT))
  const timestampType = appendTime ? 'LogAppendTime' : 'CreateTime'
  const { out, topic, partition, key, value, maxRecords } = sink
  const { bytes, memory, byteOffset } = region
  const text = count > 1 && (key ?? value) ? new BatchText(region, end) : undefined

  let recordEnd = start
  while (count > 0) {
    count--
    cursor.at = recordEnd
    recordEnd = varint(bytes) + cursor.at
    if (recordEnd > end) throw corrupt('a record runs past its end')
    cursor.at++ // Record attributes, which are unused.
    const timestampDelta = varint(bytes)
    const delta = varint(bytes)
    if (delta <= previousDelta || delta > lastDelta) throw corrupt('its offsets are out of order')
    previousDelta = delta
    const keyLength = varint(bytes)
    const keyAt = skip(keyLength, recordEnd)
    const valueLength = varint(bytes)
    const valueAt = skip(valueLength, recordEnd)
    let headers = NO_HEADERS
    if (bytes[cursor.at] === 0) cursor.at++
    else {
      const headerCount = varint(bytes)
      if (headerCount < 0 || headerCount * MIN_HEADER_BYTES > recordEnd - cursor.at)
        throw corrupt('a header count is impossible')
      itemsLeft -= headerCount
      if (itemsLeft < 0) throw tooManyItems()
      headers = readHeaders(region, headerCount, recordEnd)
    }
    if (cursor.at !== recordEnd) throw corrupt('the fields of a record do not add up to its length')
    if (delta < fromDelta) continue
    // V8 leaves `push` as a call here.
    out[out.length] = new NewRecord(
      topic,
      partition,
      BigInt.asIntN(64, baseOffset + BigInt(delta)),
      appendTime ? baseTimestamp : baseTimestamp + timestampDelta,
      timestampType,
      keyLength < 0
        ? null
        : key
          ? key(bytes, keyAt, keyAt + keyLength, text)
          : new View(memory, byteOffset + keyAt, keyLength),
      valueLength < 0
        ? null
        : value
          ? value(bytes, valueAt, valueAt + valueLength, text)
          : new View(memory, byteOffset + valueAt, valueLength),
      headers,
    )
    if (recordEnd >= stopAt || out.length >= maxRecords) break
  }
  if (count === 0 && recordEnd !== end) throw corrupt('bytes are left over after its last record')
  batch.start = recordEnd
  batch.count = count
  batch.previousDelta = previousDelta
}

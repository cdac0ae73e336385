import { crc32 } from 'node:zlib'
import { corrupt, MAX_BATCH_ITEMS, tooManyItems } from './bad-batch.ts'
import { inflate } from './compression/index.ts'
import {
  CODEC_MASK,
  COMPRESSIONS,
  entryEnd,
  isLegacy,
  LEGACY_ATTRIBUTES_AT,
  LOG_APPEND_TIME,
  LOG_OVERHEAD,
  MAGIC_AT,
  timestampAt,
} from './layout.ts'
import { NO_HEADERS, type OpenBatch, type Sink } from './record-decoder.ts'
import type { Region, Span } from './region.ts'
import type { DecodeSettings, Slicer, TimestampType } from './types.ts'

const TIMESTAMP_AT = 18

/** A message of magic 0 or 1, which brokers before 4.0 serve as it was written. */
interface Message {
  offset: bigint
  magic: number
  attributes: number
  timestamp: number
  keyAt: number
  keyLength: number
  valueAt: number
  valueLength: number
}

function parseMessage(region: Region, at: number, end: number, checkCrc: boolean): Message {
  const { view } = region
  if (checkCrc && crc32(region.slice(at + MAGIC_AT, end)) !== view.getUint32(at + LOG_OVERHEAD)) {
    throw corrupt('its checksum does not match')
  }
  const magic = view.getUint8(at + MAGIC_AT)
  const keyAt = at + TIMESTAMP_AT + (magic === 0 ? 0 : 8) + 4
  const keyLength = view.getInt32(keyAt - 4)
  const valueAt = keyAt + Math.max(keyLength, 0) + 4
  if (valueAt > end) throw corrupt('a key runs past the end of its message')
  const valueLength = view.getInt32(valueAt - 4)
  if (valueAt + Math.max(valueLength, 0) !== end) throw corrupt('the fields of a message do not add up to its length')
  const offset = view.getBigInt64(at)
  const attributes = view.getUint8(at + LEGACY_ATTRIBUTES_AT)
  const timestamp = magic === 0 ? -1 : timestampAt(view, at + TIMESTAMP_AT)
  return { offset, magic, attributes, timestamp, keyAt, keyLength, valueAt, valueLength }
}

/** A legacy entry whose messages have all been checked. */
export interface OpenLegacy extends OpenBatch {
  /** How far its last offset lies past its own. */
  readonly lastDelta: number
  readonly offsetShift: bigint
  readonly timestampType: TimestampType
  readonly appendTime: number | undefined
}

/** The value of a compressed message is a log of its own. */
function unwrap(region: Region, wrapper: Message, settings: DecodeSettings): Span {
  const codec = wrapper.attributes & CODEC_MASK
  if (COMPRESSIONS[codec] === 'zstd') throw corrupt('its message format does not allow zstd')
  if (wrapper.valueLength < 0) throw corrupt('a compressed message has no value')
  return inflate(codec, region, wrapper.valueAt, wrapper.valueAt + wrapper.valueLength, settings)
}

export function openLegacy(log: Region, entryAt: number, entryLimit: number, settings: DecodeSettings): OpenLegacy {
  const outer = parseMessage(log, entryAt, entryLimit, settings.checkCrc)
  const compressed = (outer.attributes & CODEC_MASK) !== 0
  const { region, start, end } = compressed
    ? unwrap(log, outer, settings)
    : { region: log, start: entryAt, end: entryLimit }
  let count = 0
  let first: bigint | undefined
  let last = 0n
  for (let at = start, next = 0; at < end; at = next) {
    next = entryEnd(region.view, at, end)
    if (next < 0 || !isLegacy(region.view, at)) throw corrupt('an inner message has an impossible length or magic')
    const message = compressed ? parseMessage(region, at, next, settings.checkCrc) : outer
    if (message.attributes & CODEC_MASK) throw corrupt('its compression is nested')
    if (count > 0 && message.offset <= last) throw corrupt('its offsets are out of order')
    if (++count > MAX_BATCH_ITEMS) throw tooManyItems()
    first ??= message.offset
    last = message.offset
  }
  if (first === undefined) throw corrupt('a compressed message is empty')
  // Inner offsets are relative under magic 1. Some producers leave the wrapper's offset at 0.
  const offsetShift = outer.magic === 0 || outer.offset === 0n ? 0n : outer.offset - last
  if (first + offsetShift < 0n) throw corrupt('its offsets are out of order')
  const lastDelta = Math.max(Number(last + offsetShift - outer.offset), 0)
  if (lastDelta > (outer.offset === 0n ? count : 0)) throw corrupt('its messages lie past its own offset')
  const appendTime = outer.magic === 1 && outer.attributes & LOG_APPEND_TIME ? outer.timestamp : undefined
  const timestampType =
    outer.magic === 0 ? 'NoTimestampType' : appendTime === undefined ? 'CreateTime' : 'LogAppendTime'
  return { region, start, end, count, previousDelta: -1, lastDelta, offsetShift, timestampType, appendTime }
}

function field(region: Region, start: number, length: number, slicer: Slicer | undefined): unknown {
  if (length < 0) return null
  return slicer ? slicer(region.bytes, start, start + length) : region.slice(start, start + length)
}

/** As `decodeRecords`. */
export function decodeLegacy(batch: OpenLegacy, fromOffset: bigint, stopAt: number, sink: Sink): void {
  const { region, end } = batch
  let { start: at, count } = batch
  while (count > 0) {
    const next = entryEnd(region.view, at, end)
    const message = parseMessage(region, at, next, false)
    const offset = message.offset + batch.offsetShift
    at = next
    count--
    if (offset < fromOffset) continue
    sink.out.push({
      topic: sink.topic,
      partition: sink.partition,
      offset,
      timestamp: batch.appendTime ?? message.timestamp,
      timestampType: batch.timestampType,
      key: field(region, message.keyAt, message.keyLength, sink.key),
      value: field(region, message.valueAt, message.valueLength, sink.value),
      headers: NO_HEADERS,
    })
    if (at >= stopAt || sink.out.length >= sink.maxRecords) break
  }
  batch.start = at
  batch.count = count
}

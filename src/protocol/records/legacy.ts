import { crc32 } from 'node:zlib'
import { corrupt, MAX_BATCH_ITEMS, tooManyItems } from './bad-batch.ts'
import { inflate } from './compression/index.ts'
import {
  CODEC_MASK,
  COMPRESSIONS,
  entryEnd,
  isLegacy,
  LOG_APPEND_TIME,
  LOG_OVERHEAD,
  MAGIC_AT,
  timestampAt,
} from './layout.ts'
import { NO_HEADERS, type Sink } from './record-decoder.ts'
import type { Region } from './region.ts'
import type { DecodeSettings, Slicer } from './types.ts'

export const LEGACY_ATTRIBUTES_AT = 17
const TIMESTAMP_AT = 18

/** A message of magic 0 or 1, which brokers before 4.0 serve as it was written. */
interface Message {
  region: Region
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
  return { region, offset, magic, attributes, timestamp, keyAt, keyLength, valueAt, valueLength }
}

/** The value of a compressed message is a log of its own. */
function unwrap(wrapper: Message, settings: DecodeSettings): { messages: Message[]; size: number } {
  const codec = wrapper.attributes & CODEC_MASK
  if (COMPRESSIONS[codec] === 'zstd') throw corrupt('its message format does not allow zstd')
  if (wrapper.valueLength < 0) throw corrupt('a compressed message has no value')
  const { region, start, end } = inflate(
    codec,
    wrapper.region,
    wrapper.valueAt,
    wrapper.valueAt + wrapper.valueLength,
    settings,
  )
  const messages: Message[] = []
  for (let at = start; at < end; ) {
    const next = entryEnd(region.view, at, end)
    if (next < 0 || !isLegacy(region.view, at)) throw corrupt('an inner message has an impossible length or magic')
    const message = parseMessage(region, at, next, settings.checkCrc)
    if (message.attributes & CODEC_MASK) throw corrupt('its compression is nested')
    if (messages.push(message) > MAX_BATCH_ITEMS) throw tooManyItems()
    at = next
  }
  if (messages.length === 0) throw corrupt('a compressed message is empty')
  return { messages, size: end - start }
}

function field(region: Region, start: number, length: number, slicer: Slicer | undefined): unknown {
  if (length < 0) return null
  return slicer ? slicer(region.bytes, start, start + length) : region.slice(start, start + length)
}

/** Decodes one legacy entry. Gives its inflated size, and how far its last offset lies past its own. */
export function decodeLegacy(
  region: Region,
  at: number,
  end: number,
  fromOffset: bigint,
  settings: DecodeSettings,
  sink: Sink,
): { size: number; lastDelta: number } {
  const outer = parseMessage(region, at, end, settings.checkCrc)
  const { messages, size } =
    outer.attributes & CODEC_MASK ? unwrap(outer, settings) : { messages: [outer], size: end - at }
  // Inner offsets are relative under magic 1. Some producers leave the wrapper's offset at 0.
  const shift = outer.magic === 0 || outer.offset === 0n ? 0n : outer.offset - messages.at(-1)!.offset
  const lastDelta = Math.max(Number(messages.at(-1)!.offset + shift - outer.offset), 0)
  if (lastDelta > (outer.offset === 0n ? messages.length : 0)) throw corrupt('its messages lie past its own offset')
  const appendTime = outer.magic === 1 && (outer.attributes & LOG_APPEND_TIME) !== 0
  const timestampType = outer.magic === 0 ? 'NoTimestampType' : appendTime ? 'LogAppendTime' : 'CreateTime'
  let previous = -1n
  for (const message of messages) {
    const offset = message.offset + shift
    if (offset <= previous) throw corrupt('its offsets are out of order')
    previous = offset
    if (offset < fromOffset) continue
    sink.out.push({
      topic: sink.topic,
      partition: sink.partition,
      offset,
      timestamp: appendTime ? outer.timestamp : message.timestamp,
      timestampType,
      key: field(message.region, message.keyAt, message.keyLength, sink.key),
      value: field(message.region, message.valueAt, message.valueLength, sink.value),
      headers: NO_HEADERS,
    })
  }
  return { size, lastDelta }
}

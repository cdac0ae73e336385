import { gzipSync } from 'node:zlib'
import { OdradekError } from '../../errors.ts'
import { nodeZstd } from './compression/zstd.ts'
import { crc32c } from './crc32c.ts'
import * as layout from './layout.ts'
import type { Header } from './types.ts'

export interface RecordInput {
  /** Defaults to one more than the previous record's. */
  offsetDelta?: number
  /** Defaults to now. */
  timestamp?: number
  key?: Buffer | null
  value?: Buffer | null
  headers?: readonly Header[]
}

export interface BatchInput {
  baseOffset?: bigint
  leaderEpoch?: number
  producerId?: bigint
  producerEpoch?: number
  baseSequence?: number
  transactional?: boolean
  control?: boolean
  logAppendTime?: boolean
  /** Defaults to the last record's. It is larger once compaction has removed the tail. */
  lastOffsetDelta?: number
  /** Defaults to the latest timestamp of the records. */
  maxTimestamp?: number
  /** Snappy and LZ4 are read but not written. */
  compression?: layout.Compression
  records: readonly RecordInput[]
}

/** Bytes, or a number to be written as a zigzag varint. */
type Part = number | Buffer

/** Writes at `at` if there is a target, and gives the position after the parts either way. */
function writeParts(parts: readonly Part[], target?: Buffer, at = 0): number {
  for (const part of parts) {
    if (typeof part !== 'number') {
      target?.set(part, at)
      at += part.length
      continue
    }
    // The sign goes in separately, since doubling the number could pass 2^53.
    const magnitude = part < 0 ? -part - 1 : part
    let byte = (magnitude % 64) * 2 + (part < 0 ? 1 : 0)
    for (let rest = Math.floor(magnitude / 64); rest > 0; rest = Math.floor(rest / 128)) {
      if (target) target[at] = byte | 0x80
      at++
      byte = rest % 128
    }
    if (target) target[at] = byte
    at++
  }
  return at
}

function sized(bytes: Buffer | null | undefined): Part[] {
  return bytes ? [bytes.length, bytes] : [-1]
}

function compress(compression: layout.Compression, bytes: Buffer): Buffer {
  if (compression === 'none') return bytes
  if (compression === 'gzip') return gzipSync(bytes)
  if (compression === 'zstd' && nodeZstd) return nodeZstd.zstdCompressSync(bytes)
  throw new OdradekError('UNSUPPORTED_CODEC', `Cannot write ${compression}: use none, gzip or, from Node 22.15, zstd`)
}

/** One record batch of magic 2. */
export function encodeBatch(batch: BatchInput): Buffer {
  const { records, compression = 'none' } = batch
  const now = Date.now()
  const baseTimestamp = records.length === 0 ? -1 : (records[0]!.timestamp ?? now)
  let maxTimestamp = baseTimestamp
  let lastDelta = -1
  const parts: Part[] = []
  for (const { offsetDelta = lastDelta + 1, timestamp = now, key, value, headers = [] } of records) {
    if (!Number.isSafeInteger(timestamp) || !Number.isSafeInteger(offsetDelta)) {
      throw new OdradekError('INVALID_MESSAGE', 'The timestamp and offset delta of a record must be whole numbers')
    }
    const fields = [0, timestamp - baseTimestamp, offsetDelta, ...sized(key), ...sized(value), headers.length]
    for (const header of headers) fields.push(...sized(Buffer.from(header.key)), ...sized(header.value))
    parts.push(writeParts(fields))
    for (const part of fields) parts.push(part)
    maxTimestamp = Math.max(maxTimestamp, timestamp)
    lastDelta = offsetDelta
  }
  const body = Buffer.allocUnsafe(writeParts(parts))
  writeParts(parts, body)

  const attributes =
    layout.COMPRESSIONS.indexOf(compression) |
    (batch.logAppendTime ? layout.LOG_APPEND_TIME : 0) |
    (batch.transactional ? layout.TRANSACTIONAL : 0) |
    (batch.control ? layout.CONTROL : 0)
  const bytes = Buffer.concat([Buffer.alloc(layout.RECORDS_AT), compress(compression, body)])
  bytes.writeBigInt64BE(batch.baseOffset ?? 0n)
  bytes.writeInt32BE(bytes.length - layout.LOG_OVERHEAD, layout.LENGTH_AT)
  bytes.writeInt32BE(batch.leaderEpoch ?? -1, layout.LEADER_EPOCH_AT)
  bytes.writeInt8(2, layout.MAGIC_AT)
  bytes.writeInt16BE(attributes, layout.ATTRIBUTES_AT)
  bytes.writeInt32BE(batch.lastOffsetDelta ?? Math.max(lastDelta, 0), layout.LAST_OFFSET_DELTA_AT)
  bytes.writeBigInt64BE(BigInt(baseTimestamp), layout.BASE_TIMESTAMP_AT)
  bytes.writeBigInt64BE(BigInt(batch.maxTimestamp ?? maxTimestamp), layout.MAX_TIMESTAMP_AT)
  bytes.writeBigInt64BE(batch.producerId ?? -1n, layout.PRODUCER_ID_AT)
  bytes.writeInt16BE(batch.producerEpoch ?? -1, layout.PRODUCER_EPOCH_AT)
  bytes.writeInt32BE(batch.baseSequence ?? -1, layout.BASE_SEQUENCE_AT)
  bytes.writeInt32BE(records.length, layout.RECORD_COUNT_AT)
  bytes.writeUInt32BE(crc32c(bytes, layout.ATTRIBUTES_AT), layout.CRC_AT)
  return bytes
}

import { OdradekError } from '../../errors.ts'
import { compressSync } from './compression/compress.ts'
import { crc32c } from './crc32c.ts'
import * as layout from './layout.ts'
import { bodyBytes, byteLength, MAX_PREFIX_BYTES, writeBody, writePrefix } from './record-encoder.ts'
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
  compression?: layout.Compression
  records: readonly RecordInput[]
}

export interface BatchHeader extends Omit<BatchInput, 'records'> {
  count: number
  baseTimestamp: number
  maxTimestamp: number
  lastOffsetDelta: number
}

/** Fills in the start of a batch whose records are in place, checksum included. */
export function writeBatchHeader(bytes: Buffer, header: BatchHeader): void {
  const attributes =
    layout.COMPRESSIONS.indexOf(header.compression ?? 'none') |
    (header.logAppendTime ? layout.LOG_APPEND_TIME : 0) |
    (header.transactional ? layout.TRANSACTIONAL : 0) |
    (header.control ? layout.CONTROL : 0)
  bytes.writeBigInt64BE(header.baseOffset ?? 0n)
  bytes.writeInt32BE(bytes.length - layout.LOG_OVERHEAD, layout.LENGTH_AT)
  bytes.writeInt32BE(header.leaderEpoch ?? -1, layout.LEADER_EPOCH_AT)
  bytes.writeInt8(2, layout.MAGIC_AT)
  bytes.writeInt16BE(attributes, layout.ATTRIBUTES_AT)
  bytes.writeInt32BE(header.lastOffsetDelta, layout.LAST_OFFSET_DELTA_AT)
  bytes.writeBigInt64BE(BigInt(header.baseTimestamp), layout.BASE_TIMESTAMP_AT)
  bytes.writeBigInt64BE(BigInt(header.maxTimestamp), layout.MAX_TIMESTAMP_AT)
  bytes.writeBigInt64BE(header.producerId ?? -1n, layout.PRODUCER_ID_AT)
  bytes.writeInt16BE(header.producerEpoch ?? -1, layout.PRODUCER_EPOCH_AT)
  bytes.writeInt32BE(header.baseSequence ?? -1, layout.BASE_SEQUENCE_AT)
  bytes.writeInt32BE(header.count, layout.RECORD_COUNT_AT)
  bytes.writeUInt32BE(crc32c(bytes, layout.ATTRIBUTES_AT), layout.CRC_AT)
}

/** Joins the pieces of a batch's records, after room for its header. */
export function withHeaderRoom(pieces: readonly Uint8Array[]): Buffer {
  return Buffer.concat([new Uint8Array(layout.RECORDS_AT), ...pieces])
}

/** One record batch of magic 2. */
export function encodeBatch(batch: BatchInput): Buffer {
  const { records, compression = 'none' } = batch
  const now = Date.now()
  const baseTimestamp = records.length === 0 ? -1 : (records[0]!.timestamp ?? now)
  const sizes = records.map(({ key, value, headers }) => bodyBytes(byteLength(key), byteLength(value), headers))
  const room = Buffer.allocUnsafe(sizes.reduce((sum, size) => sum + MAX_PREFIX_BYTES + size, 0))
  let maxTimestamp = baseTimestamp
  let lastDelta = -1
  let at = 0
  for (const [index, record] of records.entries()) {
    const { offsetDelta = lastDelta + 1, timestamp = now, key, value } = record
    if (!Number.isSafeInteger(timestamp) || !Number.isSafeInteger(offsetDelta)) {
      throw new OdradekError('INVALID_MESSAGE', 'The timestamp and offset delta of a record must be whole numbers')
    }
    at = writePrefix(room, at, timestamp - baseTimestamp, offsetDelta, sizes[index]!)
    at = writeBody(room, at, record, byteLength(key), byteLength(value))
    maxTimestamp = Math.max(maxTimestamp, timestamp)
    lastDelta = offsetDelta
  }
  const written = room.subarray(0, at)
  const bytes = withHeaderRoom(compression === 'none' ? [written] : compressSync(compression, written))
  writeBatchHeader(bytes, {
    ...batch,
    count: records.length,
    baseTimestamp,
    maxTimestamp: batch.maxTimestamp ?? maxTimestamp,
    lastOffsetDelta: batch.lastOffsetDelta ?? Math.max(lastDelta, 0),
  })
  return bytes
}

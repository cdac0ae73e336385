import { KafkaCode } from '../../protocol/index.ts'
import { crc32c, decodeBatches } from '../../protocol/records/index.ts'
import * as layout from '../../protocol/records/layout.ts'
import type { Config } from '../configs.ts'
import { isV2 } from './entry.ts'

const FIRST_VERSION_WITH_ZSTD = 7

const checksum = (batch: Buffer): number => crc32c(batch, layout.ATTRIBUTES_AT, batch.length) >>> 0

/** The error code unless `bytes` are exactly one v2 batch, which is what a Produce request must carry. */
export function checkFraming(bytes: Buffer, version: number): number {
  if (!isV2(bytes) || bytes.readInt32BE(layout.LENGTH_AT) !== bytes.length - layout.LOG_OVERHEAD) {
    return KafkaCode.INVALID_RECORD
  }
  const codec = layout.COMPRESSIONS[bytes.readInt16BE(layout.ATTRIBUTES_AT) & layout.CODEC_MASK]
  return codec === 'zstd' && version < FIRST_VERSION_WITH_ZSTD ? KafkaCode.UNSUPPORTED_COMPRESSION_TYPE : KafkaCode.NONE
}

/** The error code for a client's batch, by its content and the topic's config. */
export function checkContent(bytes: Buffer, config: Config): number {
  if (bytes.readBigInt64BE() !== 0n) return KafkaCode.INVALID_RECORD
  if (bytes.length > config.number('max.message.bytes')) return KafkaCode.MESSAGE_TOO_LARGE
  if (checksum(bytes) !== bytes.readUInt32BE(layout.CRC_AT)) return KafkaCode.CORRUPT_MESSAGE
  try {
    const { records, control, lastOffsetDelta, producerId, baseSequence } = decodeBatches(bytes, {
      checkCrc: false,
    })[0]!
    const needsKeys = config.get('cleanup.policy').includes('compact')
    const valid =
      !control &&
      records.length > 0 &&
      records.length === lastOffsetDelta + 1 &&
      (producerId < 0n || baseSequence >= 0) &&
      !(needsKeys && records.some(({ key }) => key === null))
    return valid ? KafkaCode.NONE : KafkaCode.INVALID_RECORD
  } catch {
    return KafkaCode.INVALID_RECORD
  }
}

/** Writes the time into the batch if the topic asks for that, and returns it. Otherwise -1. */
export function applyLogAppendTime(batch: Buffer, config: Config): bigint {
  if (config.get('message.timestamp.type') !== 'LogAppendTime') return -1n
  const now = BigInt(Date.now())
  batch.writeInt16BE(batch.readInt16BE(layout.ATTRIBUTES_AT) | layout.LOG_APPEND_TIME, layout.ATTRIBUTES_AT)
  batch.writeBigInt64BE(now, layout.MAX_TIMESTAMP_AT)
  batch.writeUInt32BE(checksum(batch), layout.CRC_AT)
  return now
}

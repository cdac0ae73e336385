import { BatchReader } from './batch-reader.ts'
import {
  ATTRIBUTES_AT,
  BASE_SEQUENCE_AT,
  CODEC_MASK,
  COMPRESSIONS,
  CONTROL,
  type Compression,
  CUT,
  entryEnd,
  isLegacy,
  LEGACY_ATTRIBUTES_AT,
  LOG_APPEND_TIME,
  lastOffsetDeltaOf,
  leaderEpochOf,
  MAGIC_AT,
  MAX_TIMESTAMP_AT,
  PRODUCER_EPOCH_AT,
  PRODUCER_ID_AT,
  TRANSACTIONAL,
  timestampAt,
} from './layout.ts'
import { Region } from './region.ts'
import type { ConsumerRecord, DecodeSettings } from './types.ts'

export interface DecodedRecord extends Omit<ConsumerRecord, 'topic' | 'partition'> {
  offsetDelta: number
}

/** `encodeBatch` takes one of these back. */
export interface DecodedBatch {
  /** The whole entry as it was on the wire. */
  bytes: Buffer
  magic: number
  baseOffset: bigint
  lastOffsetDelta: number
  leaderEpoch: number
  maxTimestamp: number
  producerId: bigint
  producerEpoch: number
  baseSequence: number
  compression: Compression
  logAppendTime: boolean
  transactional: boolean
  control: boolean
  records: DecodedRecord[]
}

/** Every whole batch with its header, control batches too, whatever their offsets. For tools; consumers use `BatchReader`. */
export function decodeBatches(bytes: Buffer, settings: DecodeSettings = { checkCrc: true }): DecodedBatch[] {
  const batches: DecodedBatch[] = []
  const { view } = new Region(bytes)
  for (let at = 0, end = 0; (end = entryEnd(view, at, bytes.length)) !== CUT; at = end) {
    // The reader throws on an impossible entry.
    const entry = bytes.subarray(at, end < 0 ? undefined : end)
    const records: ConsumerRecord[] = []
    new BatchReader(entry, { topic: '', partition: -1, fromOffset: 0n }, settings, true).read(
      records,
      Infinity,
      Infinity,
    )
    batches.push(describe(entry, records))
  }
  return batches
}

function describe(bytes: Buffer, records: ConsumerRecord[]): DecodedBatch {
  const { view } = new Region(bytes)
  const legacy = isLegacy(view, 0)
  const attributes = legacy
    ? view.getUint8(LEGACY_ATTRIBUTES_AT) & (CODEC_MASK | LOG_APPEND_TIME)
    : view.getInt16(ATTRIBUTES_AT)
  const baseOffset = legacy ? records[0]!.offset : view.getBigInt64(0)
  return {
    bytes,
    magic: view.getUint8(MAGIC_AT),
    baseOffset,
    lastOffsetDelta: legacy ? Number(records.at(-1)!.offset - baseOffset) : lastOffsetDeltaOf(view, 0),
    leaderEpoch: leaderEpochOf(view, 0),
    maxTimestamp: legacy
      ? records.reduce((max, { timestamp }) => Math.max(max, timestamp), -1)
      : timestampAt(view, MAX_TIMESTAMP_AT),
    producerId: legacy ? -1n : view.getBigInt64(PRODUCER_ID_AT),
    producerEpoch: legacy ? -1 : view.getInt16(PRODUCER_EPOCH_AT),
    baseSequence: legacy ? -1 : view.getInt32(BASE_SEQUENCE_AT),
    compression: COMPRESSIONS[attributes & CODEC_MASK] ?? 'none',
    logAppendTime: (attributes & LOG_APPEND_TIME) !== 0,
    transactional: (attributes & TRANSACTIONAL) !== 0,
    control: (attributes & CONTROL) !== 0,
    records: records.map(({ offset, timestamp, timestampType, key, value, headers }) => {
      return { offset, offsetDelta: Number(offset - baseOffset), timestamp, timestampType, key, value, headers }
    }),
  }
}

import { decodeBatches, encodeBatch } from '../../protocol/records/index.ts'
import * as layout from '../../protocol/records/layout.ts'

export type Ending = 'commit' | 'abort'

/** Who wrote a batch, from its header. */
export interface Origin {
  producerId: bigint
  epoch: number
  firstSequence: number
  lastSequence: number
  transactional: boolean
}

/** One batch in a log. */
export interface Entry {
  bytes: Buffer
  baseOffset: bigint
  lastOffset: bigint
  maxTimestamp: bigint
  leaderEpoch: number
  origin?: Origin
  /** Set if the batch is a transaction's marker. */
  ending?: Ending
}

/** Sequence numbers wrap to 0 here. */
export const SEQUENCES = 2 ** 31

export function isV2(bytes: Buffer): boolean {
  return bytes.length >= layout.RECORDS_AT && bytes[layout.MAGIC_AT] === 2
}

/** Whatever does not frame as an entry is kept as the last piece, so that tests can store garbage. */
export function* splitEntries(bytes: Buffer): Generator<Buffer> {
  for (let rest = bytes; rest.length > 0; ) {
    const length = rest.length > layout.MAGIC_AT ? rest.readInt32BE(layout.LENGTH_AT) : 0
    const size = length > 0 ? layout.LOG_OVERHEAD + length : rest.length
    yield rest.subarray(0, size)
    rest = rest.subarray(size)
  }
}

/** Undefined for a batch without a producer id. */
export function originOf(batch: Buffer): Origin | undefined {
  const producerId = batch.readBigInt64BE(layout.PRODUCER_ID_AT)
  if (producerId < 0n) return undefined
  const firstSequence = batch.readInt32BE(layout.BASE_SEQUENCE_AT)
  return {
    producerId,
    epoch: batch.readInt16BE(layout.PRODUCER_EPOCH_AT),
    firstSequence,
    lastSequence: (firstSequence + batch.readInt32BE(layout.LAST_OFFSET_DELTA_AT)) % SEQUENCES,
    transactional: (batch.readInt16BE(layout.ATTRIBUTES_AT) & layout.TRANSACTIONAL) !== 0,
  }
}

export function encodeMarker(producerId: bigint, producerEpoch: number, ending: Ending): Buffer {
  const marker = { key: Buffer.from([0, 0, 0, ending === 'commit' ? 1 : 0]), value: Buffer.alloc(6) }
  return encodeBatch({ producerId, producerEpoch, transactional: true, control: true, records: [marker] })
}

function endingOf(batch: Buffer): Ending | undefined {
  if (!(batch.readInt16BE(layout.ATTRIBUTES_AT) & layout.CONTROL)) return undefined
  const key = decodeBatches(batch, { checkCrc: false })[0]?.records[0]?.key
  return key ? (['abort', 'commit'] as const)[key.readInt16BE(2)] : undefined
}

/** Writes in the offset and leader epoch, which no checksum covers. An offset past `endOffset` is kept. */
export function stamp(bytes: Buffer, endOffset: bigint, leaderEpoch: number): Entry {
  const entry: Entry = { bytes, baseOffset: endOffset, lastOffset: endOffset, maxTimestamp: -1n, leaderEpoch }
  if (bytes.length <= layout.MAGIC_AT) return entry
  const own = bytes.readBigInt64BE()
  const offset = own > endOffset ? own : endOffset
  bytes.writeBigInt64BE(offset)
  // A legacy entry is labelled with its last offset.
  if (!isV2(bytes)) return { ...entry, lastOffset: offset }
  bytes.writeInt32BE(leaderEpoch, layout.LEADER_EPOCH_AT)
  const ending = endingOf(bytes)
  const control = bytes.readInt16BE(layout.ATTRIBUTES_AT) & layout.CONTROL
  return {
    ...entry,
    baseOffset: offset,
    lastOffset: offset + BigInt(Math.max(0, bytes.readInt32BE(layout.LAST_OFFSET_DELTA_AT))),
    maxTimestamp: bytes.readBigInt64BE(layout.MAX_TIMESTAMP_AT),
    // A marker that compaction has emptied neither opens nor ends a transaction.
    origin: control && !ending ? undefined : originOf(bytes),
    ending,
  }
}

/** The part of `entry` below `offset`. */
export function cutAt(entry: Entry, offset: bigint): Entry {
  const batch = decodeBatches(entry.bytes)[0]!
  const lastOffsetDelta = Number(offset - entry.baseOffset) - 1
  const records = batch.records.filter(({ offsetDelta }) => offsetDelta <= lastOffsetDelta)
  const bytes = encodeBatch({ ...batch, compression: 'none', lastOffsetDelta, records })
  return stamp(bytes, entry.baseOffset, entry.leaderEpoch)
}

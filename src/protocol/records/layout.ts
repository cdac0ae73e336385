// A log is a run of entries: record batches (magic 2) or legacy messages (magic 0 and 1).
// Positions are in bytes from the start of an entry. The first three hold in every format.
export const LENGTH_AT = 8
export const LOG_OVERHEAD = 12
export const MAGIC_AT = 16

export const LEADER_EPOCH_AT = 12
export const CRC_AT = 17
export const ATTRIBUTES_AT = 21
export const LAST_OFFSET_DELTA_AT = 23
export const BASE_TIMESTAMP_AT = 27
export const MAX_TIMESTAMP_AT = 35
export const PRODUCER_ID_AT = 43
export const PRODUCER_EPOCH_AT = 51
export const BASE_SEQUENCE_AT = 53
export const RECORD_COUNT_AT = 57
export const RECORDS_AT = 61

export const LEGACY_ATTRIBUTES_AT = 17

export const CODEC_MASK = 0x07
export const LOG_APPEND_TIME = 0x08
export const TRANSACTIONAL = 0x10
export const CONTROL = 0x20

/** Indexed by the codec bits of the attributes. */
export const COMPRESSIONS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const
export type Compression = (typeof COMPRESSIONS)[number]

export const TWO_32 = 0x1_0000_0000

const MIN_V0_BYTES = 26
const MIN_V1_BYTES = 34

/** What `entryEnd` gives for an entry that a fetch limit cut short. */
export const CUT = -1
/** What `entryEnd` gives for a length or magic that no entry can have. */
export const IMPOSSIBLE = -2

/** Where the entry at `at` ends, or `CUT` (also when nothing is left), or `IMPOSSIBLE`. */
export function entryEnd(view: DataView, at: number, limit: number): number {
  if (limit - at < LOG_OVERHEAD) return CUT
  const size = LOG_OVERHEAD + view.getInt32(at + LENGTH_AT)
  if (size < MIN_V0_BYTES) return IMPOSSIBLE
  if (limit - at <= MAGIC_AT) return CUT
  const magic = view.getUint8(at + MAGIC_AT)
  if (magic === 2 ? size < RECORDS_AT : magic > 2 || (magic === 1 && size < MIN_V1_BYTES)) return IMPOSSIBLE
  return size > limit - at ? CUT : at + size
}

export function isLegacy(view: DataView, at: number): boolean {
  return view.getUint8(at + MAGIC_AT) < 2
}

/** Of a batch, and 0 for a legacy entry. */
export function codecOf(view: DataView, at: number): number {
  return isLegacy(view, at) ? 0 : view.getUint8(at + ATTRIBUTES_AT + 1) & CODEC_MASK
}

export function leaderEpochOf(view: DataView, at: number): number {
  return isLegacy(view, at) ? -1 : view.getInt32(at + LEADER_EPOCH_AT)
}

/** A legacy entry carries the offset of its last message, so its delta is 0. */
export function lastOffsetDeltaOf(view: DataView, at: number): number {
  return isLegacy(view, at) ? 0 : view.getInt32(at + LAST_OFFSET_DELTA_AT)
}

/** Taken from the header, since compaction may have removed the last records, or all of them. */
export function nextOffsetOf(view: DataView, at: number): bigint {
  return view.getBigInt64(at) + BigInt(lastOffsetDeltaOf(view, at) + 1)
}

export function timestampAt(view: DataView, at: number): number {
  return view.getInt32(at) * TWO_32 + view.getUint32(at + 4)
}

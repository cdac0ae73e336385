import {
  CODEC_MASK,
  COMPRESSIONS,
  type Compression,
  codecOf,
  entryEnd,
  IMPOSSIBLE,
  isLegacy,
  LEGACY_ATTRIBUTES_AT,
  leaderEpochOf,
  nextOffsetOf,
} from './layout.ts'

export interface BatchScan {
  /** Leaves out a last entry that was cut short. */
  wholeBytes: number
  /** After the last whole entry, or -1n if there is none. */
  nextOffset: bigint
  leaderEpoch: number
  /** Of the last entry that is compressed. */
  compression: Compression
  /** An impossible length or magic stopped the walk. A `BatchReader` throws on reaching it. */
  corrupt: boolean
}

/** Walks the headers only, so that the next fetch can leave before anything is decoded. Stops past `enough`. */
export function scanBatches(bytes: Buffer, enough = Infinity): BatchScan {
  const limit = bytes.length
  const view = new DataView(bytes.buffer, bytes.byteOffset, limit)
  let last = -1
  let at = 0
  let codec = 0
  let end = entryEnd(view, at, limit)
  while (end >= 0 && at < enough) {
    codec = (isLegacy(view, at) ? view.getUint8(at + LEGACY_ATTRIBUTES_AT) & CODEC_MASK : codecOf(view, at)) || codec
    last = at
    at = end
    end = entryEnd(view, at, limit)
  }
  return {
    wholeBytes: at,
    nextOffset: last < 0 ? -1n : nextOffsetOf(view, last),
    leaderEpoch: last < 0 ? -1 : leaderEpochOf(view, last),
    compression: COMPRESSIONS[codec] ?? 'none',
    corrupt: end === IMPOSSIBLE,
  }
}

import { entryEnd, IMPOSSIBLE, leaderEpochOf, nextOffsetOf } from './layout.ts'

export interface BatchScan {
  /** Leaves out a last entry that was cut short. */
  wholeBytes: number
  /** After the last whole entry, or -1n if there is none. */
  nextOffset: bigint
  leaderEpoch: number
  /** An impossible length or magic stopped the walk. A `BatchReader` throws on reaching it. */
  corrupt: boolean
}

/** Walks the headers only, so that the next fetch can leave before anything is decoded. */
export function scanBatches(bytes: Buffer): BatchScan {
  const limit = bytes.length
  const view = new DataView(bytes.buffer, bytes.byteOffset, limit)
  let last = -1
  let at = 0
  let end = entryEnd(view, at, limit)
  while (end >= 0) {
    last = at
    at = end
    end = entryEnd(view, at, limit)
  }
  return {
    wholeBytes: at,
    nextOffset: last < 0 ? -1n : nextOffsetOf(view, last),
    leaderEpoch: last < 0 ? -1 : leaderEpochOf(view, last),
    corrupt: end === IMPOSSIBLE,
  }
}

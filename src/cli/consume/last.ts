import type { Extent, Session } from '../connection/session.ts'
import { type Judge, type Range, scan } from '../reading/scan.ts'

/** By how much each look further back is wider than the one before. */
const GROWTH = 4n

/**
 * Where each partition's last `count` records begin. Transaction markers, aborted records and compaction take offsets
 * without giving records, so this reads backwards, a stretch at a time, and counts.
 */
export async function lastRecords(session: Session, extents: readonly Extent[], count: number): Promise<Range[]> {
  const searches = extents.map((extent) => ({ extent, from: extent.end, missing: count }))
  for (let width = BigInt(count); ; width *= GROWTH) {
    for (const search of searches) {
      if (search.from - search.extent.start <= search.missing) search.from = search.extent.start
    }
    const open = searches.filter(({ extent, from, missing }) => missing > 0 && from > extent.start)
    if (open.length === 0) return searches.map(({ extent, from }) => ({ ...extent, offset: from }))

    const ranges = open.map((search) => {
      const { extent, from } = search
      const offset = from - width > extent.start ? from - width : extent.start
      // `latest` is a ring of the last offsets seen.
      return { ...extent, offset, end: from, search, seen: 0, latest: [] as bigint[] }
    })
    const judgeFor =
      (range: (typeof ranges)[number]): Judge =>
      ({ offset }) => {
        range.latest[range.seen++ % range.search.missing] = offset
        return 'pass'
      }
    await scan(session, { ranges, judgeFor })
    for (const { search, offset, seen, latest } of ranges) {
      search.from = seen >= search.missing ? (latest[seen % search.missing] as bigint) : offset
      search.missing = Math.max(0, search.missing - seen)
    }
  }
}

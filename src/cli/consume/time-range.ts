// Producers stamp their records, so a log need not be in the order of time. One record from a clock that runs ahead
// makes Kafka's "first offset at this time" too early for every time before its stamp.
import type { TopicPartition } from '../../partitions.ts'
import type { Session } from '../connection/session.ts'
import { tell } from '../messages.ts'
import { type Judge, scan } from '../reading/scan.ts'
import { named } from '../terminal/words.ts'

/** A partition is taken to be past a time after this many records in a row, or bytes, that are stamped later. */
const RUN_RECORDS = 10_000
const RUN_BYTES = 4 * 2 ** 20

/** Takes the records that are stamped from `from` up to `until`. */
export function stampedWithin(partition: TopicPartition, from: Date | undefined, until: Date): Judge {
  const [fromMs, untilMs] = [from?.getTime() ?? -Infinity, until.getTime()]
  let [records, bytes, disordered] = [0, 0, false]
  return ({ offset, timestamp, value }) => {
    if (timestamp < untilMs) {
      disordered ||= records > 0
      records = bytes = 0
      return timestamp >= fromMs ? 'take' : 'pass'
    }
    if (records++ < RUN_RECORDS && bytes < RUN_BYTES) {
      bytes += value?.length ?? 0
      return 'pass'
    }
    if (disordered) {
      tell(`Timestamps are out of order in ${named(partition)}. Records from offset ${offset} on were not looked at`)
    }
    return 'stop'
  }
}

/** A group's commit cannot leave a record out, so a member ends at the first one that is stamped `until` or later. */
export async function tellOfRecordsBehind(session: Session, topics: readonly string[], until: Date): Promise<void> {
  const partitions = await session.partitions(topics)
  const [stops, extents] = await Promise.all([session.offsets(partitions, until), session.extents(partitions)])
  const ranges = extents.map((extent, index) => ({ ...extent, offset: stops[index] as bigint }))
  const judgeFor = (range: (typeof ranges)[number]): Judge => {
    const judge = stampedWithin(range, undefined, until)
    return (record) => {
      const verdict = judge(record)
      if (verdict !== 'take') return verdict
      tell(
        `Timestamps are out of order in ${named(range)}. The group stops at offset ${range.offset}, which is stamped ` +
          `after --until, though offset ${record.offset} is stamped before it. Without -g, all in the range are printed`,
      )
      return 'stop'
    }
  }
  await scan(session, { ranges, judgeFor })
}

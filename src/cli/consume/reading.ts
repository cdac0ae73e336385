// Turns a request into the options of its consumer, and a rule for each partition's records.
import type { ConsumerOptions } from '../../consumer/types.ts'
import { quote } from '../../errors.ts'
import { partitionKey, type TopicPartition } from '../../partitions.ts'
import type { Session } from '../connection/session.ts'
import { tell, usageError } from '../messages.ts'
import { requireOffsetWithin } from '../reading/offsets.ts'
import type { Judge } from '../reading/scan.ts'
import { counted, named } from '../terminal/words.ts'
import { lastRecords } from './last.ts'
import type { Request } from './request.ts'
import { stampedWithin } from './time-range.ts'

export interface Reading {
  options: Pick<ConsumerOptions, 'topics' | 'partitions' | 'groupId' | 'from' | 'until'>
  judgeFor?: (partition: TopicPartition) => Judge
}

export async function planReading(session: Session, request: Request): Promise<Reading> {
  const { topics, groupId, from, until, offset, last } = request
  // Never a file's group.id: a look at a topic must not take records from the application that the file is for.
  if (groupId !== undefined) return { options: { topics, groupId, from, until } }

  const byTime: Reading['judgeFor'] =
    until instanceof Date ? (each) => stampedWithin(each, from instanceof Date ? from : undefined, until) : undefined
  const end = until && 'end'
  if (!request.partitions && offset === undefined && last === undefined) {
    return { options: { topics, from, until: end }, judgeFor: byTime }
  }

  const partitions = await session.partitions(topics, request.partitions)
  if (offset !== undefined && !request.partitions && partitions.length > 1) {
    throw usageError(`Offsets count within a partition, and there are ${partitions.length}. Name one with -p`)
  }
  const extents = await session.extents(partitions, last !== undefined && until instanceof Date ? until : 'latest')
  if (last !== undefined) {
    const ranges = await lastRecords(session, extents, last)
    const ends = new Map(ranges.map((range) => [partitionKey(range), range.end]))
    const upToEnd = (partition: TopicPartition): Judge => {
      const stopAt = ends.get(partitionKey(partition)) as bigint
      return (record) => (record.offset < stopAt ? 'take' : 'stop')
    }
    const starts = ranges.map((range) => ({ topic: range.topic, partition: range.partition, offset: range.offset }))
    return { options: { partitions: starts, until: end }, judgeFor: end && upToEnd }
  }
  if (offset === undefined) return { options: { partitions, from, until: end }, judgeFor: byTime }

  for (const extent of extents) await requireOffsetWithin(session, extent, offset)
  return {
    options: { partitions: partitions.map((each) => ({ ...each, offset })), until: end },
    judgeFor: (partition) => tellingOfHole(offset, byTime?.(partition)),
  }
}

/** Whoever asks for one offset must not take the next record for it. */
function tellingOfHole(offset: bigint, judge: Judge | undefined): Judge {
  let first = true
  return (record) => {
    if (first && record.offset !== offset) {
      const causes = 'it was compacted away, was aborted, or ends a transaction'
      tell(`Offset ${offset} of ${named(record)} has no record: ${causes}. The next is at ${record.offset}`)
    }
    first = false
    return judge?.(record) ?? 'take'
  }
}

export async function tellOfCommits(session: Session, groupId: string, topics: readonly string[]): Promise<void> {
  const commits = await session.admin.committed(groupId, { topics })
  if (commits.length === 0) return
  tell(
    `Group ${quote(groupId)} has commits for ${counted(commits.length, 'partition')}, and they come before --from. ` +
      'Leave -g out to read from there, or move the group with odradek reset',
  )
}

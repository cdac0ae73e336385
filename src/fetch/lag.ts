import { type TopicPartition, topicPartition } from '../partitions.ts'
import type { OffsetFinder } from './offset-finder.ts'

/** Offsets are numbers here, so that a report survives `JSON.stringify`. They are exact up to 2^53. */
export interface PartitionLag extends TopicPartition {
  /** Null if the group has no commit. */
  committed: number | null
  /** The last stable offset under read_committed, else the high watermark. */
  end: number
  /** Offsets still to be done. Deleted records do not count, transaction markers do. */
  lag: number
}

/** Undefined if the partition does not exist. With no position, all of it counts. */
export async function lagOf(
  finder: OffsetFinder,
  tp: TopicPartition,
  committed: bigint | undefined,
  done = committed,
): Promise<PartitionLag | undefined> {
  const [start, end] = await Promise.all([finder.find(tp, 'earliest'), finder.find(tp, 'latest')])
  if (start === undefined || end === undefined) return undefined
  const lag = Math.max(0, Number(end - (done !== undefined && done > start ? done : start)))
  return { ...topicPartition(tp), committed: committed === undefined ? null : Number(committed), end: Number(end), lag }
}

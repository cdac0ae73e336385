import { applicationMetadata, decodeCheckpoint, encodeCheckpoint } from '../group/checkpoint.ts'
import type { OffsetToCommit } from '../group/index.ts'
import { partitionKey } from '../partitions.ts'
import type { FirstSubscription } from './assignment/first-subscription.ts'
import type { Group } from './group.ts'
import type { Partition } from './partition/partition.ts'

/** Brokers expire a commit that is not repeated, after a minute at the soonest. Its partition would go back to `from`. */
export const KEEP_ALIVE_MS = 20_000
/** While a group has members, the commits of their topics do not expire. This is for the time after a crash. */
export const MEMBER_KEEP_ALIVE_MS = 3_600_000

/**
 * Repeats the group's commits for these partitions. They are read first, since the application may be storing them
 * through a producer's transactions, and a partition that is worked on meanwhile is left alone.
 */
export async function keepAlive(
  group: Group,
  first: FirstSubscription,
  partitions: readonly Partition[],
  signal?: AbortSignal,
): Promise<void> {
  const delivered = new Map(partitions.map((partition) => [partition, partition.offsets.delivered?.offset]))
  const commits = new Map((await group.offsets.fetch(partitions, { signal })).map((each) => [partitionKey(each), each]))
  const stillIdle = (): Partition[] =>
    partitions.filter((each) => each.mayCommit && !each.held && each.offsets.delivered?.offset === delivered.get(each))
  let repeated: Partition[] = []
  await group.offsets.commit(() => {
    repeated = stillIdle()
    return repeated.flatMap(({ topic, partition, key, topicId, offsets }): OffsetToCommit | [] => {
      // Kafka expires all commits of a classic group some time after its last member has left, however new they are.
      const commit = commits.get(key) ?? (offsets.stored && { ...offsets.stored, metadata: null })
      if (!commit) return []
      const { offset, leaderEpoch, metadata } = commit
      const same = { topic, partition, topicId, offset, leaderEpoch, metadata }
      if (applicationMetadata(metadata)) return same
      const checkpoint = encodeCheckpoint(offset, {
        ...decodeCheckpoint(offset, metadata),
        ...first.checkpointOf(topic),
      })
      return { ...same, metadata: checkpoint, checkpoint: true }
    })
  }, signal)
  for (const { offsets } of repeated) offsets.noteKeptAlive(performance.now())
}

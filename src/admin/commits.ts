// A group's committed offsets, read and set from outside the group.
import { Coordinator } from '../cluster/index.ts'
import { OdradekError } from '../errors.ts'
import { applicationMetadata, movedCheckpoint } from '../group/checkpoint.ts'
import { type CommittedOffset, GroupOffsets } from '../group/index.ts'
import { comparePartitions, partitionKey, type TopicPartition } from '../partitions.ts'
import type { Call } from './call.ts'
import { findGroup, requireNoMembers } from './groups.ts'
import { topicNotFound } from './metadata.ts'
import { requirePartitions } from './offsets.ts'
import type { GroupCommit } from './types.ts'

/** As Java's admin client does, it takes what is committed now, and does not wait for open transactions. */
export function storedCommits(
  call: Call,
  coordinator: Coordinator,
  groupId: string,
  partitions?: readonly TopicPartition[],
): Promise<CommittedOffset[]> {
  return new GroupOffsets(call.cluster, coordinator, groupId).fetch(partitions, {
    requireStable: false,
    signal: call.signal,
  })
}

export async function readCommits(call: Call, groupId: string, topics?: readonly string[]): Promise<GroupCommit[]> {
  const stored = await storedCommits(call, new Coordinator(call.cluster, groupId), groupId)
  const wanted = topics && new Set(topics)
  return stored
    .filter(({ topic }) => wanted?.has(topic) ?? true)
    .map(({ topic, partition, offset, metadata }) => {
      return { topic, partition, nextOffset: offset, metadata: applicationMetadata(metadata) }
    })
    .sort(comparePartitions)
}

export async function setCommits(call: Call, groupId: string, commits: readonly GroupCommit[]): Promise<void> {
  const { cluster } = call
  const coordinator = new Coordinator(cluster, groupId)
  await requirePartitions(call, commits)
  requireNoMembers(await findGroup(call, coordinator, groupId))
  const stored = await storedCommits(call, coordinator, groupId, commits)
  const before = new Map(stored.map((commit) => [partitionKey(commit), commit]))
  const offsets = commits.map(({ topic, partition, nextOffset: offset, metadata }) => {
    const old = before.get(partitionKey({ topic, partition }))
    return {
      topic,
      partition,
      offset,
      leaderEpoch: -1,
      topicId: cluster.metadata.topic(topic)?.id,
      metadata: metadata || (old && movedCheckpoint(old.metadata, old.offset, offset)),
    }
  })
  const collect = (): typeof offsets => {
    call.sendingChange()
    return offsets
  }
  const accepted = await new GroupOffsets(cluster, coordinator, groupId)
    .commit(collect, call.signal)
    .catch(async (error: unknown) => {
      // A member may have joined since the look above.
      if (error instanceof OdradekError && error.code === 'COMMIT_FAILED' && !call.signal.aborted) {
        requireNoMembers(await findGroup(call, coordinator, groupId))
      }
      throw error
    })
  const keys = new Set(accepted.map(partitionKey))
  const dropped = commits.find((commit) => !keys.has(partitionKey(commit)))
  if (dropped) throw topicNotFound(dropped.topic)
}

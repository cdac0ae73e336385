import {
  KafkaCode,
  OffsetCommit,
  OffsetFetch,
  type RequestOf,
  type ResponseInput,
  ZERO_UUID,
} from '../../protocol/index.ts'
import { ConsumerGroup } from '../groups/consumer.ts'
import type { Group } from '../groups/group.ts'
import type { MemberClaim } from '../groups/membership.ts'
import { nestPartitions } from '../log/topic.ts'
import type { TopicRef } from '../state.ts'
import { type Context, coordinated, service } from './service.ts'

/** The errors that OffsetFetch reports for a partition, not for the group. */
const PARTITION_ERRORS: readonly number[] = [
  KafkaCode.UNSTABLE_OFFSET_COMMIT,
  KafkaCode.UNKNOWN_TOPIC_OR_PARTITION,
  KafkaCode.UNKNOWN_TOPIC_ID,
  KafkaCode.TOPIC_AUTHORIZATION_FAILED,
]

type PartitionCommit = RequestOf<typeof OffsetCommit>['topics'][number]['partitions'][number]

type CommitRequest = Pick<
  RequestOf<typeof OffsetCommit>,
  'memberId' | 'groupInstanceId' | 'generationIdOrMemberEpoch' | 'topics'
>

export function claimOf(request: CommitRequest, { cluster, version }: Context, transactional: boolean): MemberClaim {
  const { memberId, groupInstanceId, generationIdOrMemberEpoch: generation } = request
  const partitions = request.topics
    .flatMap((topic) => topic.partitions.map(({ partitionIndex }) => cluster.findPartition(topic, partitionIndex)))
    .filter((found) => typeof found !== 'number')
  return { memberId, groupInstanceId, generation, version, transactional, partitions }
}

/** Answers for each partition. `group` is the error code if the request is refused as a whole. */
export function storeCommits<T extends TopicRef & { partitions: PartitionCommit[] }>(
  topics: T[],
  group: Group | number,
  { cluster, fault }: Context,
  producerId?: bigint,
): (Omit<T, 'partitions'> & { partitions: { partitionIndex: number; errorCode: number }[] })[] {
  return topics.map((topic) => ({
    ...topic,
    partitions: topic.partitions.map(({ partitionIndex, committedOffset, committedLeaderEpoch, committedMetadata }) => {
      const partition = fault || cluster.findPartition(topic, partitionIndex)
      const metadata = committedMetadata ?? ''
      const reply = (errorCode: number) => ({ partitionIndex, errorCode })
      if (typeof partition === 'number') return reply(partition)
      if (typeof group === 'number') return reply(group)
      if (metadata.length > cluster.settings.offsetMetadataMaxBytes) return reply(KafkaCode.OFFSET_METADATA_TOO_LARGE)
      group.commits.set(partition, { offset: committedOffset, leaderEpoch: committedLeaderEpoch, metadata }, producerId)
      return reply(KafkaCode.NONE)
    }),
  }))
}

export const offsetCommit = service(OffsetCommit, (request, context) => {
  const { version } = context
  const claim = claimOf(request, context, false)
  const found = coordinated(context, request.groupId)
  let group = typeof found === 'number' ? found : found.checkCommit(claim) || found
  if (group === KafkaCode.GROUP_ID_NOT_FOUND && version < 9 && !context.fault) group = KafkaCode.ILLEGAL_GENERATION
  return { topics: storeCommits(request.topics, group, context) }
})

interface Query {
  groupId: string
  memberId?: string | null
  memberEpoch?: number
  topics: { name: string; topicId?: string; partitionIndexes: number[] }[] | null
}
type Topics = NonNullable<ResponseInput<typeof OffsetFetch>['topics']>

function fetchCommits(query: Query, requireStable: boolean, context: Context): { errorCode: number; topics: Topics } {
  const { groupId, memberId = null, memberEpoch = -1 } = query
  // Version 1 has no place for a group's error but its partitions.
  const perPartition = context.version < 2 || PARTITION_ERRORS.includes(context.fault)
  const group = coordinated(context, groupId)
  if (typeof group === 'number' && !perPartition) return { errorCode: group, topics: [] }
  const { membership, commits } = context.cluster.group(groupId)
  if (membership instanceof ConsumerGroup && (memberId !== null || memberEpoch >= 0)) {
    const errorCode = membership.checkEpoch(memberId ?? '', memberEpoch)
    if (errorCode) return { errorCode, topics: [] }
  }
  const asked =
    query.topics ??
    nestPartitions(commits.partitions()).map(({ topicName, topicId, partitions }) => ({
      name: topicName,
      topicId,
      partitionIndexes: partitions,
    }))
  const topics = asked.map(({ name, topicId = ZERO_UUID, partitionIndexes }) => ({
    name,
    topicId,
    partitions: partitionIndexes.map((partitionIndex) => {
      const partition = context.cluster.findPartition({ name, topicId }, partitionIndex)
      const unknownId = partition === KafkaCode.UNKNOWN_TOPIC_ID ? partition : KafkaCode.NONE
      const unstable = requireStable && typeof partition !== 'number' && commits.isPending(partition)
      const errorCode = typeof group === 'number' ? group : unstable ? KafkaCode.UNSTABLE_OFFSET_COMMIT : unknownId
      const commit = errorCode || typeof partition === 'number' ? undefined : commits.get(partition)
      const { offset = -1n, leaderEpoch = -1, metadata = '' } = commit ?? {}
      return { partitionIndex, committedOffset: offset, committedLeaderEpoch: leaderEpoch, metadata, errorCode }
    }),
  }))
  return { errorCode: KafkaCode.NONE, topics }
}

export const offsetFetch = service(OffsetFetch, (request, context) => {
  if (context.version < 8) return fetchCommits(request, request.requireStable, context)
  return {
    groups: request.groups.map((query) => ({
      groupId: query.groupId,
      ...fetchCommits(query, request.requireStable, context),
    })),
  }
})

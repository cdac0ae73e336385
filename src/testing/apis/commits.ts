import { KafkaCode, OffsetCommit, OffsetFetch, type ResponseInput, ZERO_UUID } from '../../protocol/index.ts'
import { ConsumerGroup, nestPartitions } from '../groups/consumer.ts'
import type { MemberClaim } from '../groups/membership.ts'
import type { Group } from '../state.ts'
import { coordinated } from './groups.ts'
import { type Context, service } from './service.ts'

/** Kafka's `offset.metadata.max.bytes`. */
const MAX_METADATA_LENGTH = 4096
/** The errors that OffsetFetch reports for a partition, not for the group. */
const PARTITION_ERRORS: readonly number[] = [
  KafkaCode.UNSTABLE_OFFSET_COMMIT,
  KafkaCode.UNKNOWN_TOPIC_OR_PARTITION,
  KafkaCode.UNKNOWN_TOPIC_ID,
  KafkaCode.TOPIC_AUTHORIZATION_FAILED,
]

function checkCommit({ membership, commits }: Group, claim: MemberClaim, version: number): number {
  if (membership) return membership.checkCommit(claim, version)
  if (claim.generationIdOrMemberEpoch < 0) return KafkaCode.NONE
  if (commits.size > 0) return KafkaCode.UNKNOWN_MEMBER_ID
  return version >= 9 ? KafkaCode.GROUP_ID_NOT_FOUND : KafkaCode.ILLEGAL_GENERATION
}

export const offsetCommit = service(OffsetCommit, (request, context) => {
  const found = coordinated(context, request.groupId)
  const group = typeof found === 'number' ? found : checkCommit(found, request, context.version) || found
  return {
    topics: request.topics.map(({ partitions, ...topic }) => ({
      ...topic,
      partitions: partitions.map(({ partitionIndex, committedOffset, committedLeaderEpoch, committedMetadata }) => {
        const partition = context.fault || context.cluster.findPartition(topic, partitionIndex)
        const metadata = committedMetadata ?? ''
        const reply = (errorCode: number) => ({ partitionIndex, errorCode })
        if (typeof partition === 'number') return reply(partition)
        if (typeof group === 'number') return reply(group)
        if (metadata.length > MAX_METADATA_LENGTH) return reply(KafkaCode.OFFSET_METADATA_TOO_LARGE)
        group.commits.set(partition, { offset: committedOffset, leaderEpoch: committedLeaderEpoch, metadata })
        return reply(KafkaCode.NONE)
      }),
    })),
  }
})

interface Query {
  groupId: string
  memberId?: string | null
  memberEpoch?: number
  topics: { name: string; topicId?: string; partitionIndexes: number[] }[] | null
}
type Topics = NonNullable<ResponseInput<typeof OffsetFetch>['topics']>

function fetchCommits(query: Query, context: Context): { errorCode: number; topics: Topics } {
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
    nestPartitions(commits.keys()).map(({ topicName, topicId, partitions }) => ({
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
      const errorCode = typeof group === 'number' ? group : unknownId
      const commit = errorCode || typeof partition === 'number' ? undefined : commits.get(partition)
      const { offset = -1n, leaderEpoch = -1, metadata = '' } = commit ?? {}
      return { partitionIndex, committedOffset: offset, committedLeaderEpoch: leaderEpoch, metadata, errorCode }
    }),
  }))
  return { errorCode: KafkaCode.NONE, topics }
}

export const offsetFetch = service(OffsetFetch, (request, context) => {
  if (context.version < 8) return fetchCommits(request, context)
  return { groups: request.groups.map((query) => ({ groupId: query.groupId, ...fetchCommits(query, context) })) }
})

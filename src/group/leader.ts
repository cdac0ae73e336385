import type { MetadataCache, TopicInfo } from '../cluster/index.ts'
import { messageOf, OdradekError, quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { brokerError, decodeSubscription, encodeAssignment, KafkaCode } from '../protocol/index.ts'
import { type AssignorMember, runAssignor } from './assignors/index.ts'
import { flatten, nest } from './topic-lists.ts'
import type { Answer, JoinedMember, LeadRequest } from './types.ts'

type Warn = (error: OdradekError) => void

/** Changes when a topic is created, deleted, recreated or grown. */
export function topicShape(topic: TopicInfo | undefined): string {
  return topic?.partitions.length ? `${topic.id}/${topic.partitions.length}` : ''
}

/** The leader's part of a classic rebalance. `watcher` keeps the whole group's topics in the metadata cache. */
export async function lead(
  { assignor, members: joined, skip }: LeadRequest,
  metadata: MetadataCache,
  watcher: object,
  warn: Warn,
): Promise<Answer> {
  const members = joined.map((member) => readMember(member, warn))
  const topics = [...new Set(members.flatMap((member) => member.topics))]
  metadata.watch(watcher, topics)
  // Stale metadata could take partitions from others. A member on its own just catches up at the next refresh.
  if (members.length > 1 || topics.some((topic) => !topicShape(metadata.topic(topic)))) await metadata.refresh()

  const shapes = new Map(topics.map((topic) => [topic, topicShape(metadata.topic(topic))]))
  if (skip) return { type: 'led', assignments: [], shapes }

  const partitionCounts = new Map<string, number>()
  for (const topic of topics) {
    const info = metadata.topic(topic)
    if (info?.partitions.length) partitionCounts.set(topic, info.partitions.length)
    else if (info?.errorCode === KafkaCode.TOPIC_AUTHORIZATION_FAILED) {
      warn(brokerError(info.errorCode, `Cannot assign ${quote(topic)} as the group's leader`, { topic }))
    }
  }
  const racksOf = (partition: TopicPartition): string[] => {
    return (metadata.partition(partition)?.replicas ?? []).flatMap((nodeId) => metadata.broker(nodeId)?.rack ?? [])
  }
  const result = await runAssignor(assignor, { members, partitionCounts, racksOf })
  const assignments = Array.from(result, ([memberId, partitions]) => {
    return { memberId, assignment: encodeAssignment({ assignedPartitions: nest(partitions) }) }
  })
  return { type: 'led', assignments, shapes }
}

function readMember({ memberId, groupInstanceId: instanceId, metadata }: JoinedMember, warn: Warn): AssignorMember {
  try {
    const { topics, ownedPartitions, generationId: generation, rackId: rack, userData } = decodeSubscription(metadata)
    return { memberId, instanceId, topics, owned: flatten(ownedPartitions), generation, rack, userData }
  } catch (cause) {
    // Failing here would stop every member that took its turn as leader.
    const message = `Member ${quote(memberId)} gets no partitions, since its subscription cannot be read: ${messageOf(cause)}`
    warn(new OdradekError('INCONSISTENT_GROUP', message, { cause }))
    return { memberId, instanceId, topics: [], owned: [], generation: -1, rack: null, userData: null }
  }
}

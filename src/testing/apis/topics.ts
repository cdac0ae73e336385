import {
  CreatePartitions,
  CreateTopics,
  DeleteRecords,
  DeleteTopics,
  KafkaCode,
  type RequestOf,
  ZERO_UUID,
} from '../../protocol/index.ts'
import { topicConfig } from '../configs.ts'
import { isTopicName } from '../log/topic.ts'
import { MAX_PARTITIONS } from '../settings.ts'
import type { ClusterState } from '../state.ts'
import { ledPartition, service } from './service.ts'

const HIGH_WATERMARK = -1n

interface Refusal {
  errorCode: number
  errorMessage: string
}

const refuse = (code: keyof typeof KafkaCode, errorMessage: string): Refusal => ({
  errorCode: KafkaCode[code],
  errorMessage,
})

function checkAssignments(assignments: { brokerIds: number[] }[], { brokers }: ClusterState): Refusal | undefined {
  const valid = assignments.every(({ brokerIds }) => brokerIds.length > 0 && brokerIds.every((id) => brokers[id - 1]))
  return valid ? undefined : refuse('INVALID_REPLICA_ASSIGNMENT', `Replicas must be brokers 1 to ${brokers.length}`)
}

function checkNewTopic(
  topic: RequestOf<typeof CreateTopics>['topics'][number],
  cluster: ClusterState,
): Refusal | undefined {
  const { name, numPartitions, replicationFactor, assignments } = topic
  if (!isTopicName(name))
    return refuse('INVALID_TOPIC_EXCEPTION', 'A name is 1 to 249 letters, digits, ".", "_" or "-"')
  if (cluster.topics.has(name)) return refuse('TOPIC_ALREADY_EXISTS', `Topic '${name}' already exists`)
  if (assignments.length > 0 && (numPartitions !== -1 || replicationFactor !== -1)) {
    return refuse('INVALID_REQUEST', 'Give either an assignment, or the numbers of partitions and replicas')
  }
  if (replicationFactor !== -1 && (replicationFactor < 1 || replicationFactor > cluster.brokers.length)) {
    return refuse('INVALID_REPLICATION_FACTOR', `The replication factor must be from 1 to ${cluster.brokers.length}`)
  }
  if (numPartitions !== -1 && (numPartitions < 1 || numPartitions > MAX_PARTITIONS)) {
    return refuse('INVALID_PARTITIONS', `The number of partitions must be from 1 to ${MAX_PARTITIONS}`)
  }
  return checkAssignments(assignments, cluster)
}

export const createTopics = service(CreateTopics, ({ topics, validateOnly }, { cluster, fault }) => ({
  topics: topics.map((topic) => {
    const { name, numPartitions, assignments, configs } = topic
    if (fault) return { name, errorCode: fault }
    const config = topicConfig()
    const problem = config.set(Object.fromEntries(configs.map((each) => [each.name, each.value])))
    const refusal = checkNewTopic(topic, cluster) ?? (problem && refuse('INVALID_CONFIG', problem))
    if (refusal) return { name, ...refusal }
    const count = numPartitions === -1 ? assignments.length || 1 : numPartitions
    const topicId = validateOnly ? ZERO_UUID : cluster.createTopic(name, count, config).id
    return { name, topicId, errorCode: KafkaCode.NONE, numPartitions: count, replicationFactor: cluster.brokers.length }
  }),
}))

export const createPartitions = service(CreatePartitions, ({ topics, validateOnly }, { cluster, fault }) => ({
  results: topics.map(({ name, count, assignments }) => {
    const topic = fault || cluster.findTopic({ name })
    if (typeof topic === 'number') return { name, errorCode: topic }
    const { length } = topic.partitions
    const refusal =
      count > length && count <= MAX_PARTITIONS
        ? checkAssignments(assignments ?? [], cluster)
        : refuse('INVALID_PARTITIONS', `The topic has ${length} partition(s), and can grow to ${MAX_PARTITIONS}`)
    if (!refusal && !validateOnly) cluster.grow(topic, count)
    return { name, errorCode: KafkaCode.NONE, ...refusal }
  }),
}))

export const deleteTopics = service(DeleteTopics, ({ topics, topicNames }, { cluster, fault }) => ({
  responses: [...topics, ...topicNames.map((name) => ({ name }))].map((ref) => {
    const topic = fault || cluster.findTopic(ref)
    if (typeof topic === 'number') return { ...ref, errorCode: topic }
    cluster.deleteTopic(topic)
    return { name: topic.name, topicId: topic.id, errorCode: KafkaCode.NONE }
  }),
}))

export const deleteRecords = service(DeleteRecords, ({ topics }, context) => ({
  topics: topics.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map(({ partitionIndex, offset }) => {
      const refused = (errorCode: number) => ({ partitionIndex, lowWatermark: -1n, errorCode })
      const partition = ledPartition(context, { name }, partitionIndex)
      if (typeof partition === 'number') return refused(partition)
      const { log, topic } = partition
      if (topic.config.get('cleanup.policy') === 'compact') return refused(KafkaCode.POLICY_VIOLATION)
      if (offset < HIGH_WATERMARK || offset > log.endOffset) return refused(KafkaCode.OFFSET_OUT_OF_RANGE)
      log.deleteBefore(offset === HIGH_WATERMARK ? log.endOffset : offset)
      return { partitionIndex, lowWatermark: log.startOffset, errorCode: KafkaCode.NONE }
    }),
  })),
}))

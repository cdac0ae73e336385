import { CreateTopics, DeleteTopics, KafkaCode, ZERO_UUID } from '../../protocol/index.ts'
import { topicConfig } from '../configs.ts'
import { isTopicName } from '../log/topic.ts'
import { MAX_PARTITIONS } from '../settings.ts'
import { service } from './service.ts'

export const createTopics = service(CreateTopics, ({ topics, validateOnly }, { cluster, fault }) => ({
  topics: topics.map(({ name, numPartitions, assignments, configs }) => {
    const count = numPartitions === -1 ? assignments.length || 1 : numPartitions
    if (fault) return { name, errorCode: fault }
    if (!isTopicName(name)) return { name, errorCode: KafkaCode.INVALID_TOPIC_EXCEPTION }
    if (cluster.topics.has(name)) return { name, errorCode: KafkaCode.TOPIC_ALREADY_EXISTS }
    if (count < 1 || count > MAX_PARTITIONS) return { name, errorCode: KafkaCode.INVALID_PARTITIONS }
    const config = topicConfig()
    const errorMessage = config.set(Object.fromEntries(configs.map((each) => [each.name, each.value])))
    if (errorMessage) return { name, errorCode: KafkaCode.INVALID_CONFIG, errorMessage }
    const topicId = validateOnly ? ZERO_UUID : cluster.createTopic(name, count, config).id
    return { name, topicId, errorCode: KafkaCode.NONE, numPartitions: count, replicationFactor: cluster.brokers.length }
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

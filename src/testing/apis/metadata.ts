import { CreateTopics, DeleteTopics, FindCoordinator, KafkaCode, Metadata, ZERO_UUID } from '../../protocol/index.ts'
import { MAX_PARTITIONS } from '../settings.ts'
import { isTopicName } from '../state.ts'
import { endpoint, service } from './service.ts'

const GROUP_KEY = 0

export const metadata = service(Metadata, ({ topics }, { cluster, broker, version, fault }) => {
  const { brokers, running } = cluster
  const everything = topics === null || (version === 0 && topics.length === 0)
  const asked = everything ? Array.from(cluster.topics.keys(), (name) => ({ name, topicId: ZERO_UUID })) : topics
  const rebootstrap = fault === KafkaCode.REBOOTSTRAP_REQUIRED
  const replicas = {
    replicaNodes: brokers.map(({ nodeId }) => nodeId),
    isrNodes: running.map(({ nodeId }) => nodeId),
    offlineReplicas: brokers.filter((each) => !each.running).map(({ nodeId }) => nodeId),
  }
  return {
    errorCode: rebootstrap ? fault : KafkaCode.NONE,
    brokers: rebootstrap ? [] : running.map(endpoint),
    clusterId: cluster.clusterId,
    controllerId: broker.nodeId,
    topics: (rebootstrap ? [] : asked).map((ref) => {
      const misnamed = ref.topicId === ZERO_UUID && !isTopicName(ref.name)
      const topic = fault || (misnamed ? KafkaCode.INVALID_TOPIC_EXCEPTION : cluster.findTopic(ref))
      if (typeof topic === 'number') {
        return { ...ref, name: ref.name ?? (version < 12 ? '' : null), errorCode: topic, partitions: [] }
      }
      const partitions = topic.partitions.map(({ index, log }) => ({
        errorCode: log.leader < 0 ? KafkaCode.LEADER_NOT_AVAILABLE : KafkaCode.NONE,
        partitionIndex: index,
        leaderId: log.leader,
        leaderEpoch: log.leaderEpoch,
        ...replicas,
      }))
      return { errorCode: KafkaCode.NONE, name: topic.name, topicId: topic.id, partitions }
    }),
  }
})

export const findCoordinator = service(FindCoordinator, (request, { cluster, version, fault }) => {
  const find = (key: string): { errorCode: number; nodeId: number; host: string; port: number } => {
    const refusal = fault || (request.keyType === GROUP_KEY ? KafkaCode.NONE : KafkaCode.INVALID_REQUEST)
    const broker = refusal ? undefined : cluster.brokers[cluster.group(key).coordinator - 1]
    if (broker) return { errorCode: KafkaCode.NONE, nodeId: broker.nodeId, host: broker.host, port: broker.port }
    return { errorCode: refusal || KafkaCode.COORDINATOR_NOT_AVAILABLE, nodeId: -1, host: '', port: -1 }
  }
  if (version < 4) return find(request.key)
  return { coordinators: request.coordinatorKeys.map((key) => ({ key, ...find(key) })) }
})

export const createTopics = service(CreateTopics, ({ topics, validateOnly }, { cluster, fault }) => ({
  topics: topics.map(({ name, numPartitions, assignments }) => {
    const count = numPartitions === -1 ? assignments.length || 1 : numPartitions
    if (fault) return { name, errorCode: fault }
    if (!isTopicName(name)) return { name, errorCode: KafkaCode.INVALID_TOPIC_EXCEPTION }
    if (cluster.topics.has(name)) return { name, errorCode: KafkaCode.TOPIC_ALREADY_EXISTS }
    if (count < 1 || count > MAX_PARTITIONS) return { name, errorCode: KafkaCode.INVALID_PARTITIONS }
    const topicId = validateOnly ? ZERO_UUID : cluster.createTopic(name, count).id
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

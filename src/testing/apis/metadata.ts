import { FindCoordinator, KafkaCode, Metadata, ZERO_UUID } from '../../protocol/index.ts'
import { isTopicName } from '../log/topic.ts'
import { endpoint, service } from './service.ts'

const GROUP_KEY = 0
const TRANSACTION_KEY = 1

export const metadata = service(Metadata, ({ topics }, { cluster, broker, version, fault }) => {
  const { brokers, running } = cluster
  const everything = topics === null || (version === 0 && topics.length === 0)
  const asked = everything ? Array.from(cluster.topics.keys(), (name) => ({ name, topicId: ZERO_UUID })) : topics
  const rebootstrap = fault === KafkaCode.REBOOTSTRAP_REQUIRED
  const replicas = {
    replicaNodes: brokers.map(({ nodeId }) => nodeId),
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
      const partitions = topic.partitions.map((partition) => ({
        errorCode: partition.log.leader < 0 ? KafkaCode.LEADER_NOT_AVAILABLE : KafkaCode.NONE,
        partitionIndex: partition.index,
        leaderId: partition.log.leader,
        leaderEpoch: partition.log.leaderEpoch,
        isrNodes: cluster.inSyncReplicas(partition),
        ...replicas,
      }))
      return { errorCode: KafkaCode.NONE, name: topic.name, topicId: topic.id, partitions }
    }),
  }
})

export const findCoordinator = service(FindCoordinator, (request, { cluster, version, fault }) => {
  const find = (key: string): { errorCode: number; nodeId: number; host: string; port: number } => {
    const { keyType } = request
    const refusal = fault || (keyType === GROUP_KEY || keyType === TRANSACTION_KEY ? 0 : KafkaCode.INVALID_REQUEST)
    const nodeOf = () =>
      keyType === GROUP_KEY ? cluster.group(key).coordinator : cluster.transactionCoordinator(key).nodeId
    const broker = refusal ? undefined : cluster.brokers[nodeOf() - 1]
    if (broker) return { errorCode: KafkaCode.NONE, nodeId: broker.nodeId, host: broker.host, port: broker.port }
    return { errorCode: refusal || KafkaCode.COORDINATOR_NOT_AVAILABLE, nodeId: -1, host: '', port: -1 }
  }
  if (version < 4) return find(request.key)
  return { coordinators: request.coordinatorKeys.map((key) => ({ key, ...find(key) })) }
})

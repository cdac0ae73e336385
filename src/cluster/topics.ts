import { isRetriableCode, KafkaCode, type Metadata, type ResponseOf, ZERO_UUID } from '../protocol/index.ts'

/** A partition's leader and replicas, by their brokers' ids. */
export interface PartitionInfo {
  partition: number
  /** -1 if there is none. */
  leader: number
  /** -1 if unknown or not to be trusted. */
  leaderEpoch: number
  replicas: number[]
  /** Sorted, so that a new order is no change. */
  inSyncReplicas: number[]
  offlineReplicas: number[]
}

export interface TopicInfo {
  name: string
  /** `ZERO_UUID` if unknown. */
  id: string
  internal: boolean
  errorCode: number
  /** By index. */
  partitions: PartitionInfo[]
}

type ReportedTopic = ResponseOf<typeof Metadata>['topics'][number]

/** Before this version of Metadata, brokers could report stale epochs during a reassignment. */
const RELIABLE_EPOCHS_SINCE = 9

/** The errors that say something about the topic itself. Any other is about the moment. */
const LASTING_ERRORS = new Set<number>([
  KafkaCode.UNKNOWN_TOPIC_OR_PARTITION,
  KafkaCode.TOPIC_AUTHORIZATION_FAILED,
  KafkaCode.INVALID_TOPIC_EXCEPTION,
])

export function readTopic(topic: ReportedTopic, version: number): TopicInfo {
  const partitions = topic.partitions
    .map(({ partitionIndex, leaderId, leaderEpoch, replicaNodes, isrNodes, offlineReplicas }) => ({
      partition: partitionIndex,
      leader: leaderId,
      leaderEpoch: version >= RELIABLE_EPOCHS_SINCE ? leaderEpoch : -1,
      replicas: replicaNodes,
      inSyncReplicas: isrNodes.toSorted((a, b) => a - b),
      offlineReplicas,
    }))
    .sort((a, b) => a.partition - b.partition)
  const whole = partitions.length > 0 && partitions.every(({ partition }, index) => partition === index)
  const understood = LASTING_ERRORS.has(topic.errorCode) || isRetriableCode(topic.errorCode)
  // Whatever else is wrong, the topic has no known leader for now, and is asked for again.
  const errorCode = understood ? topic.errorCode : topic.errorCode || !whole ? KafkaCode.LEADER_NOT_AVAILABLE : 0
  const { name, topicId, isInternal } = topic
  return { name: name ?? '', id: topicId, internal: isInternal, errorCode, partitions: errorCode ? [] : partitions }
}

function isSameTopic(known: TopicInfo, reported: TopicInfo): boolean {
  return known.id !== ZERO_UUID && known.id === reported.id
}

/** Whether a report reads as a deleted or recreated topic. A broker that is behind reports the same. */
export function looksReplaced(known: TopicInfo, reported: TopicInfo | undefined): boolean {
  if (known.errorCode !== 0) return false
  if (!reported || reported.errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION) return true
  if (reported.errorCode !== 0 || isSameTopic(known, reported)) return false
  if (known.id !== ZERO_UUID && reported.id !== ZERO_UUID) return true
  return known.partitions.some((partition, index) => isOlder(reported.partitions[index], partition))
}

/** Takes from a report what is not older than what is known (KIP-320). */
export function mergeTopic(known: TopicInfo | undefined, reported: TopicInfo): TopicInfo {
  if (!known || known.errorCode !== 0) return reported
  if (reported.errorCode !== 0) return LASTING_ERRORS.has(reported.errorCode) ? reported : known
  // Without ids, a lower epoch may be that of a new topic, and ignoring it would stall for ever.
  if (!isSameTopic(known, reported)) return reported
  const partitions = [...reported.partitions]
  for (const [index, partition] of known.partitions.entries()) {
    if (isOlder(partitions[index], partition)) partitions[index] = partition
  }
  return { ...reported, partitions }
}

function isOlder(reported: PartitionInfo | undefined, known: PartitionInfo): boolean {
  return !reported || (reported.leaderEpoch >= 0 && reported.leaderEpoch < known.leaderEpoch)
}

import { OdradekError, quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { brokerError, KafkaCode } from '../protocol/index.ts'
import type { MetadataCache } from './metadata.ts'
import type { PartitionInfo } from './topics.ts'

/** Where to send a request for a partition, or else the error that metadata gives: `TOPIC_NOT_FOUND` if it does not exist. */
export function findLeader(
  metadata: MetadataCache,
  target: TopicPartition,
  what: string,
): PartitionInfo | OdradekError {
  const info = metadata.partition(target)
  if (info && info.leader >= 0) return info
  const errorCode = info ? KafkaCode.LEADER_NOT_AVAILABLE : metadata.topic(target.topic)?.errorCode
  if (errorCode && errorCode !== KafkaCode.UNKNOWN_TOPIC_OR_PARTITION) return partitionError(errorCode, what, target)
  const { topic, partition } = target
  const message = `Partition ${partition} of topic ${quote(topic)} does not exist`
  return new OdradekError('TOPIC_NOT_FOUND', message, { topic, partition, retriable: true })
}

export function partitionError(
  errorCode: number,
  what: string,
  { topic, partition }: TopicPartition,
  details: { broker?: string; message?: string | null; retriable?: boolean } = {},
): OdradekError {
  return brokerError(errorCode, `${what} topic ${quote(topic)} partition ${partition}`, {
    ...details,
    topic,
    partition,
  })
}

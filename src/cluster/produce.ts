import { backoffMs, sleep, within } from '../async.ts'
import { isRetriable, OdradekError, quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { KafkaCode, Produce, ZERO_UUID } from '../protocol/index.ts'
import type { Cluster } from './cluster.ts'
import { findLeader, partitionError } from './leaders.ts'

const WHAT = 'Writing to'
const ALL_IN_SYNC_REPLICAS = -1
const TOPIC_IDS_SINCE = 13

/**
 * Writes one batch, and resolves once all in-sync replicas have it. The topic must be watched. A retry may write it
 * twice, which is fine for dead letters, its only use.
 */
export function produce(cluster: Cluster, target: TopicPartition, batch: Buffer, timeoutMs: number): Promise<void> {
  const { topic, partition } = target
  let failure: OdradekError | undefined
  let expired = false

  async function keepTrying(): Promise<void> {
    for (let attempt = 0; !expired; attempt++) {
      try {
        return await write(cluster, target, batch, Math.min(timeoutMs, cluster.requestTimeoutMs))
      } catch (error) {
        if (!isRetriable(error)) throw error
        failure = error
      }
      if (expired) return
      await Promise.all([cluster.metadata.refresh(), sleep(backoffMs(attempt), cluster.signal)])
    }
  }

  return within(timeoutMs, keepTrying(), () => {
    expired = true
    const reason = failure ? `: ${failure.message}` : ''
    const message = `${WHAT} topic ${quote(topic)} did not succeed within ${timeoutMs} ms${reason}`
    const code = failure?.code === 'TOPIC_NOT_FOUND' ? failure.code : 'REQUEST_TIMED_OUT'
    return new OdradekError(code, message, { topic, partition, cause: failure, kafkaCode: failure?.kafkaCode })
  })
}

async function write(cluster: Cluster, target: TopicPartition, records: Buffer, timeoutMs: number): Promise<void> {
  const found = findLeader(cluster.metadata, target, WHAT)
  if (found instanceof OdradekError) throw found
  const channel = cluster.channel(found.leader, 'admin')
  const topicId = cluster.metadata.topic(target.topic)?.id ?? ZERO_UUID
  const topicData = [{ name: target.topic, topicId, partitionData: [{ index: target.partition, records }] }]
  const { responses } = await channel.send(
    Produce,
    { transactionalId: null, acks: ALL_IN_SYNC_REPLICAS, timeoutMs: Math.ceil(timeoutMs), topicData },
    { maxVersion: topicId === ZERO_UUID ? TOPIC_IDS_SINCE - 1 : undefined },
  )
  const answer = responses[0]?.partitionResponses[0]
  const errorCode = answer?.errorCode ?? KafkaCode.UNKNOWN_SERVER_ERROR
  if (errorCode)
    throw partitionError(errorCode, WHAT, target, { broker: channel.address, message: answer?.errorMessage })
}

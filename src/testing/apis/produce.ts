import { KafkaCode, Produce, type RequestOf, type ResponseInput } from '../../protocol/index.ts'
import { type Origin, originOf } from '../log/entry.ts'
import type { Partition } from '../log/topic.ts'
import { applyLogAppendTime, checkContent, checkFraming } from '../log/validate.ts'
import { type Context, endpoint, service } from './service.ts'
import { enlist } from './transactions.ts'

type Request = RequestOf<typeof Produce>
type Result = Omit<ResponseInput<typeof Produce>['responses'][number]['partitionResponses'][number], 'index'>

const ALL_REPLICAS = -1
const SECOND_TRANSACTION_PROTOCOL = 12

const refused = (errorCode: number): Result => ({ errorCode, baseOffset: -1n })

/** The error code for a batch that belongs to a transaction. */
function checkTransaction(
  partition: Partition,
  origin: Origin,
  transactionalId: string | null,
  context: Context,
): number {
  const { producers } = partition.log
  if (transactionalId === null) return KafkaCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
  if (producers.isInTransaction(origin)) return KafkaCode.NONE
  if (producers.isFenced(origin)) return KafkaCode.INVALID_PRODUCER_EPOCH
  const producer = { transactionalId, producerId: origin.producerId, producerEpoch: origin.epoch }
  const errorCode = enlist(context, producer, partition, SECOND_TRANSACTION_PROTOCOL)
  // Kafka picks an error that every producer retries.
  return errorCode === KafkaCode.COORDINATOR_NOT_AVAILABLE ? KafkaCode.NOT_ENOUGH_REPLICAS : errorCode
}

function write(partition: Partition, batch: Buffer, { acks, transactionalId }: Request, context: Context): Result {
  const { cluster, broker, version } = context
  const { log, topic } = partition
  const malformed = checkFraming(batch, version)
  if (malformed) return refused(malformed)
  if (acks < ALL_REPLICAS || acks > 1) return refused(KafkaCode.INVALID_REQUIRED_ACKS)
  if (log.leader !== broker.nodeId) {
    const currentLeader = version >= 10 ? { leaderId: log.leader, leaderEpoch: log.leaderEpoch } : undefined
    return { ...refused(KafkaCode.NOT_LEADER_OR_FOLLOWER), currentLeader }
  }
  const origin = originOf(batch)
  const unverified = origin?.transactional && checkTransaction(partition, origin, transactionalId, context)
  if (unverified) return refused(unverified)
  const needed = Math.min(topic.config.number('min.insync.replicas'), cluster.brokers.length)
  if (acks === ALL_REPLICAS && cluster.inSyncReplicas(partition).length < needed) {
    return refused(KafkaCode.NOT_ENOUGH_REPLICAS)
  }
  const invalid = checkContent(batch, topic.config)
  if (invalid) return refused(invalid)

  const logStartOffset = log.startOffset
  const duplicate = origin && log.producers.duplicateOf(origin)
  if (duplicate) return { errorCode: KafkaCode.NONE, baseOffset: duplicate.baseOffset, logStartOffset }
  const errorCode = origin
    ? log.producers.check(origin, origin.transactional && version >= SECOND_TRANSACTION_PROTOCOL)
    : KafkaCode.NONE
  if (errorCode) return { ...refused(errorCode), logStartOffset }
  const logAppendTimeMs = applyLogAppendTime(batch, topic.config)
  return { errorCode, baseOffset: log.append(batch), logAppendTimeMs, logStartOffset }
}

export const produce = service(Produce, (request, context) => {
  const { cluster, fault } = context
  const hinted = new Set<number | undefined>()
  const responses = request.topicData.map(({ partitionData, ...topic }) => ({
    ...topic,
    partitionResponses: partitionData.map(({ index, records }) => {
      const partition = fault || cluster.findPartition(topic, index)
      if (typeof partition === 'number') return { index, ...refused(partition) }
      const result = records ? write(partition, records, request, context) : refused(KafkaCode.INVALID_RECORD)
      hinted.add(result.currentLeader?.leaderId)
      return { index, ...result }
    }),
  }))
  return { responses, nodeEndpoints: cluster.running.filter(({ nodeId }) => hinted.has(nodeId)).map(endpoint) }
})

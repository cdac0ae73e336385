import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  EndTxn,
  InitProducerId,
  KafkaCode,
  TxnOffsetCommit,
} from '../../protocol/index.ts'
import type { Group } from '../groups/group.ts'
import {
  NO_PRODUCER,
  type Participant,
  type ProducerIdentity,
  type TransactionCoordinator,
} from '../transaction-coordinator.ts'
import { claimOf, storeCommits } from './commits.ts'
import { type Context, coordinated, service } from './service.ts'

/** Kafka's `transaction.max.timeout.ms`. */
const MAX_TIMEOUT_MS = 900_000

/** The coordinator if it is on this broker, or else the error code. */
function coordinatorHere({ cluster, broker, fault }: Context, id: string): TransactionCoordinator | number {
  if (fault || id === '') return fault || KafkaCode.INVALID_REQUEST
  const coordinator = cluster.transactionCoordinator(id)
  return coordinator.nodeId === broker.nodeId ? coordinator : KafkaCode.NOT_COORDINATOR
}

/** Older versions do not know PRODUCER_FENCED. */
function fencedSince(since: number, { version }: Context, errorCode: number): number {
  return errorCode === KafkaCode.PRODUCER_FENCED && version < since ? KafkaCode.INVALID_PRODUCER_EPOCH : errorCode
}

/**
 * A broker asks the coordinator before a transaction's first write (KIP-890). From version `addsSince` of the request,
 * that adds the participant. Before, the client must have added it. Returns the error code.
 */
export function enlist(
  { cluster, version }: Context,
  request: ProducerIdentity & { transactionalId: string },
  participant: Participant,
  addsSince: number,
): number {
  const coordinator = cluster.transactionCoordinator(request.transactionalId)
  if (coordinator.nodeId < 0) return KafkaCode.COORDINATOR_NOT_AVAILABLE
  const errorCode =
    version >= addsSince ? coordinator.add(request, [participant]) : coordinator.verify(request, participant)
  if (errorCode === KafkaCode.PRODUCER_FENCED) return KafkaCode.INVALID_PRODUCER_EPOCH
  // TRANSACTION_ABORTABLE came one version before the second protocol.
  return errorCode === KafkaCode.TRANSACTION_ABORTABLE && version < addsSince - 1
    ? KafkaCode.INVALID_TXN_STATE
    : errorCode
}

export const initProducerId = service(InitProducerId, (request, context) => {
  const { transactionalId, transactionTimeoutMs, producerId, producerEpoch } = request
  const init = (): ProducerIdentity | number => {
    if (producerId < 0n !== producerEpoch < 0) return KafkaCode.INVALID_REQUEST
    if (transactionalId === null) return { producerId: context.cluster.newProducerId(), producerEpoch: 0 }
    if (transactionTimeoutMs <= 0 || transactionTimeoutMs > MAX_TIMEOUT_MS) return KafkaCode.INVALID_TRANSACTION_TIMEOUT
    const coordinator = coordinatorHere(context, transactionalId)
    return typeof coordinator === 'number' ? coordinator : coordinator.init(request, transactionTimeoutMs)
  }
  const result = context.fault || init()
  if (typeof result === 'number') return { errorCode: fencedSince(4, context, result), ...NO_PRODUCER }
  return { errorCode: KafkaCode.NONE, ...result }
})

export const addPartitionsToTxn = service(AddPartitionsToTxn, (request, context) => {
  // Later versions are for brokers alone.
  if (context.version > 3) return { errorCode: KafkaCode.CLUSTER_AUTHORIZATION_FAILED }
  const { cluster, fault } = context
  const topics = request.v3AndBelowTopics.map(({ name, partitions }) => {
    return {
      name,
      partitions: partitions.map((index) => ({ index, found: fault || cluster.findPartition({ name }, index) })),
    }
  })
  const add = (): number => {
    const all = topics.flatMap(({ partitions }) => partitions.map(({ found }) => found))
    const known = all.filter((found) => typeof found !== 'number')
    if (known.length < all.length) return KafkaCode.OPERATION_NOT_ATTEMPTED
    const coordinator = coordinatorHere(context, request.v3AndBelowTransactionalId)
    const producer = { producerId: request.v3AndBelowProducerId, producerEpoch: request.v3AndBelowProducerEpoch }
    return typeof coordinator === 'number' ? coordinator : coordinator.add(producer, known)
  }
  const errorCode = add()
  return {
    resultsByTopicV3AndBelow: topics.map(({ name, partitions }) => ({
      name,
      resultsByPartition: partitions.map(({ index, found }) => ({
        partitionIndex: index,
        partitionErrorCode: fencedSince(2, context, typeof found === 'number' ? found : errorCode),
      })),
    })),
  }
})

export const addOffsetsToTxn = service(AddOffsetsToTxn, (request, context) => {
  const coordinator = coordinatorHere(context, request.transactionalId)
  const errorCode =
    typeof coordinator === 'number' ? coordinator : coordinator.add(request, [context.cluster.group(request.groupId)])
  return { errorCode: fencedSince(2, context, errorCode) }
})

export const endTxn = service(EndTxn, (request, context) => {
  const coordinator = coordinatorHere(context, request.transactionalId)
  const ending = request.committed ? 'commit' : 'abort'
  const result = typeof coordinator === 'number' ? coordinator : coordinator.end(request, ending, context.version >= 5)
  if (typeof result === 'number') return { errorCode: fencedSince(2, context, result) }
  return { errorCode: KafkaCode.NONE, ...result }
})

export const txnOffsetCommit = service(TxnOffsetCommit, (request, context) => {
  const { version } = context
  const admit = (group: Group): Group | number => {
    const errorCode = enlist(context, request, group, 5) || group.checkCommit(claimOf(request, context, true))
    const isNew = errorCode === KafkaCode.STALE_MEMBER_EPOCH || errorCode === KafkaCode.GROUP_ID_NOT_FOUND
    return isNew && version < 6 ? KafkaCode.ILLEGAL_GENERATION : errorCode || group
  }
  const found = coordinated(context, request.groupId)
  return {
    topics: storeCommits(request.topics, typeof found === 'number' ? found : admit(found), context, request.producerId),
  }
})

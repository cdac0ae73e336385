import { SOFTWARE } from '../../cluster/connection.ts'
import { type Cluster, Coordinator } from '../../cluster/index.ts'
import { partitionError } from '../../cluster/leaders.ts'
import { asOdradekError, OdradekError, quote } from '../../errors.ts'
import { byTopic } from '../../partitions.ts'
import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  ApiVersions,
  brokerError,
  EndTxn,
  InitProducerId,
  isRetriableCode,
  KafkaCode,
  Produce,
  TxnOffsetCommit,
} from '../../protocol/index.ts'
import type { Request, Success } from './transaction-machine.ts'
import type { TransactionSettings } from './types.ts'

/** The version of a request tells the broker which protocol is in use. These are the last of the first. */
export const FIRST_PROTOCOL = { Produce: 11, EndTxn: 4, TxnOffsetCommit: 4 }
const ADD_PARTITIONS_FOR_CLIENTS_UNTIL = 3
const TOPIC_NAMES_UNTIL = 5
/** Of InitProducerId and of TxnOffsetCommit, both in Kafka 2.5. */
const EXPECTED_EPOCH_SINCE = 3
const GENERATION_SINCE = 3

/** Each transaction meets a few, while the last one is being completed. */
const ROUTINE_REFUSALS = 8
const MOVED = ['NOT_COORDINATOR', 'COORDINATOR_NOT_AVAILABLE', 'REQUEST_TIMED_OUT']

type Of<Type> = Extract<Request, { type: Type }>

/** Sends the machine's requests to the transaction's and the groups' coordinators. */
export class TransactionRequests {
  readonly #cluster: Cluster
  readonly #settings: TransactionSettings
  readonly #coordinator: Coordinator
  readonly #name: string
  /** In a row. */
  #refusals = 0
  #group: { groupId: string; coordinator: Coordinator } | undefined

  constructor(cluster: Cluster, settings: TransactionSettings) {
    this.#cluster = cluster
    this.#settings = settings
    this.#coordinator = new Coordinator(cluster, settings.transactionalId, 'transaction')
    this.#name = `transactional id ${quote(settings.transactionalId)}`
  }

  /** One attempt. It never rejects. */
  async send(request: Request, protocol: 1 | 2): Promise<Success | OdradekError> {
    const refusals = this.#refusals
    this.#refusals = 0
    const coordinator =
      request.type === 'commitOffsets' ? this.#coordinatorOf(request.group.groupId) : this.#coordinator
    try {
      if (request.type === 'init') return await this.#init(request)
      if (request.type === 'end') return await this.#end(request, protocol)
      if (request.type === 'addPartitions') await this.#addPartitions(request)
      else if (request.type === 'addGroup') await this.#addGroup(request)
      else await this.#commitOffsets(request, coordinator, protocol)
      return {}
    } catch (thrown) {
      const error = asOdradekError(thrown)
      const { retriable, kafkaCode } = error
      if (kafkaCode && MOVED.includes(kafkaCode)) coordinator.invalidate()
      if (retriable && kafkaCode) this.#refusals = refusals + 1
      if (this.#refusals > ROUTINE_REFUSALS) coordinator.noteRefusal(error)
      return this.#withAdvice(error)
    }
  }

  async #init({ expected, unsure }: Of<'init'>): Promise<Success> {
    const { transactionalId, timeoutMs: transactionTimeoutMs } = this.#settings
    const { finalizedFeatures } = await this.#coordinator.send(ApiVersions, SOFTWARE)
    const level = finalizedFeatures.find(({ name }) => name === 'transaction.version')?.maxVersionLevel ?? 0
    let hasSecond = level >= 2
    for (const api of [Produce, EndTxn, TxnOffsetCommit]) {
      hasSecond &&= (await this.#coordinator.version(api)) > FIRST_PROTOCOL[api.name as keyof typeof FIRST_PROTOCOL]
    }
    const { errorCode, producerId, producerEpoch } = await this.#coordinator.send(
      InitProducerId,
      (version) => ({
        transactionalId,
        transactionTimeoutMs,
        ...(expected &&
          version >= EXPECTED_EPOCH_SINCE && { producerId: expected.producerId, producerEpoch: expected.epoch }),
      }),
      { minVersion: unsure ? EXPECTED_EPOCH_SINCE : 0 },
    )
    this.#check(errorCode, 'Starting')
    return { identity: { producerId, epoch: producerEpoch }, protocol: hasSecond ? 2 : 1 }
  }

  async #addPartitions({ identity, partitions }: Of<'addPartitions'>): Promise<void> {
    const { resultsByTopicV3AndBelow } = await this.#coordinator.send(
      AddPartitionsToTxn,
      {
        v3AndBelowTransactionalId: this.#settings.transactionalId,
        v3AndBelowProducerId: identity.producerId,
        v3AndBelowProducerEpoch: identity.epoch,
        v3AndBelowTopics: byTopic(partitions, (name, all) => ({ name, partitions: all.map((each) => each.partition) })),
      },
      { maxVersion: ADD_PARTITIONS_FOR_CLIENTS_UNTIL },
    )
    const results = resultsByTopicV3AndBelow.flatMap(({ name, resultsByPartition }) =>
      resultsByPartition.map((each) => ({
        topic: name,
        partition: each.partitionIndex,
        errorCode: each.partitionErrorCode,
      })),
    )
    checkAll(results, 'Writing to', this.#coordinator.address)
  }

  async #addGroup({ identity, groupId }: Of<'addGroup'>): Promise<void> {
    const { errorCode } = await this.#coordinator.send(AddOffsetsToTxn, { ...this.#sender(identity), groupId })
    this.#check(errorCode, `Adding group ${quote(groupId)} to the transaction of`)
  }

  async #commitOffsets(request: Of<'commitOffsets'>, coordinator: Coordinator, protocol: 1 | 2): Promise<void> {
    const { groupId, generationId, memberId, groupInstanceId = null } = request.group
    // A member that is between generations must be refused, and not pass for an outsider.
    const isMember = generationId >= 0 || memberId !== ''
    if (isMember && (await coordinator.version(TxnOffsetCommit)) < GENERATION_SINCE) {
      const message = "Committing a group member's offsets in a transaction needs Kafka 2.5 or later (KIP-447)"
      throw new OdradekError('UNSUPPORTED_VERSION', message, { broker: coordinator.address })
    }
    const { topics } = await coordinator.send(
      TxnOffsetCommit,
      {
        ...this.#sender(request.identity),
        groupId,
        ...(isMember && { generationIdOrMemberEpoch: generationId, memberId, groupInstanceId }),
        topics: byTopic(request.offsets, (name, offsets) => ({
          name,
          partitions: offsets.map(({ partition, offset, leaderEpoch = -1, metadata = '' }) => ({
            partitionIndex: partition,
            committedOffset: offset,
            committedLeaderEpoch: leaderEpoch,
            committedMetadata: metadata,
          })),
        })),
      },
      { maxVersion: protocol === 1 ? FIRST_PROTOCOL.TxnOffsetCommit : TOPIC_NAMES_UNTIL },
    )
    const results = topics.flatMap(({ name, partitions }) =>
      partitions.map(({ partitionIndex, errorCode }) => ({ topic: name, partition: partitionIndex, errorCode })),
    )
    checkAll(results, `Committing for group ${quote(groupId)} in`, coordinator.address)
  }

  async #end({ identity, commit }: Of<'end'>, protocol: 1 | 2): Promise<Success> {
    const { errorCode, producerId, producerEpoch } = await this.#coordinator.send(
      EndTxn,
      { ...this.#sender(identity), committed: commit },
      { maxVersion: protocol === 1 ? FIRST_PROTOCOL.EndTxn : undefined },
    )
    this.#check(errorCode, `${commit ? 'Committing' : 'Aborting'} the transaction of`)
    return producerId < 0n ? {} : { identity: { producerId, epoch: producerEpoch } }
  }

  #sender(identity: Of<'end'>['identity']): { transactionalId: string; producerId: bigint; producerEpoch: number } {
    const { transactionalId } = this.#settings
    return { transactionalId, producerId: identity.producerId, producerEpoch: identity.epoch }
  }

  #coordinatorOf(groupId: string): Coordinator {
    if (this.#group?.groupId !== groupId)
      this.#group = { groupId, coordinator: new Coordinator(this.#cluster, groupId) }
    return this.#group.coordinator
  }

  #check(errorCode: number, what: string): void {
    if (errorCode !== 0) throw brokerError(errorCode, `${what} ${this.#name}`, { broker: this.#coordinator.address })
  }

  #withAdvice(error: OdradekError): OdradekError {
    const { code, kafkaCode, broker } = error
    const advice =
      kafkaCode === 'TRANSACTIONAL_ID_AUTHORIZATION_FAILED'
        ? `: it needs Write and Describe on the ${this.#name} (kafka-acls.sh --transactional-id)`
        : kafkaCode === 'INVALID_TRANSACTION_TIMEOUT'
          ? `. The timeout of ${this.#settings.timeoutMs} ms is above the broker's transaction.max.timeout.ms`
          : undefined
    return advice ? new OdradekError(code, error.message + advice, { kafkaCode, broker }) : error
  }
}

/** Throws the error that matters most: one that will not pass, before one that will. */
function checkAll(
  results: { topic: string; partition: number; errorCode: number }[],
  what: string,
  broker: string,
): void {
  const failed = results.filter(({ errorCode }) => errorCode !== 0)
  const causes = failed.filter(({ errorCode }) => errorCode !== KafkaCode.OPERATION_NOT_ATTEMPTED)
  const worst = causes.find(({ errorCode }) => !isRetriableCode(errorCode)) ?? causes[0] ?? failed[0]
  if (worst) throw partitionError(worst.errorCode, what, worst, { broker })
}

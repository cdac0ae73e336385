// A producer that sends exactly the request it is told to, and keeps only the id and epoch that it was last given.
import type { Connection } from '../../src/cluster/index.ts'
import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  EndTxn,
  InitProducerId,
  OffsetFetch,
  Produce,
  TxnOffsetCommit,
} from '../../src/protocol/index.ts'
import { encodeBatch } from '../../src/protocol/records/index.ts'
import { waitFor } from '../support/kafka/wait.ts'
import { nameOf } from './wire.ts'

export interface Target {
  /** Topic, group and transactional id. */
  name: string
  topicId: string
  leader: Connection
  groupCoordinator: Connection
  transactionCoordinator: Connection
}

export class RawProducer {
  id = { producerId: -1n, producerEpoch: -1 }

  constructor(
    readonly target: Target,
    /** Which of the transaction protocols, or 0 for a producer that is only idempotent. */
    readonly protocol: 0 | 1 | 2,
  ) {}

  get #identity() {
    return { transactionalId: this.target.name, ...this.id }
  }

  /** The same producer, as it is now. */
  copy() {
    return Object.assign(new RawProducer(this.target, this.protocol), { id: this.id })
  }

  async init({ transactionTimeoutMs = 60_000, version = 5 } = {}) {
    const transactionalId = this.protocol === 0 ? null : this.target.name
    const request = { ...this.id, transactionalId, transactionTimeoutMs }
    return this.#adopt(await this.target.transactionCoordinator.send(InitProducerId, request, { version }))
  }

  async addPartitions(partitions = [0], version = 3) {
    const { name, transactionCoordinator } = this.target
    const request = {
      v3AndBelowTransactionalId: name,
      v3AndBelowProducerId: this.id.producerId,
      v3AndBelowProducerEpoch: this.id.producerEpoch,
      v3AndBelowTopics: [{ name, partitions }],
    }
    const [result] = (await transactionCoordinator.send(AddPartitionsToTxn, request, { version }))
      .resultsByTopicV3AndBelow
    const results = result!.resultsByPartition.toSorted((a, b) => a.partitionIndex - b.partitionIndex)
    return results.map(({ partitionErrorCode }) => nameOf(partitionErrorCode)).join()
  }

  async addOffsets() {
    const { name, transactionCoordinator } = this.target
    return nameOf((await transactionCoordinator.send(AddOffsetsToTxn, { ...this.#identity, groupId: name })).errorCode)
  }

  /** The offset, or the name of the error. */
  async produce(
    baseSequence: number,
    { count = 1, transactional = this.protocol > 0, version = 10 + this.protocol } = {},
  ) {
    const { name, leader } = this.target
    const value = Buffer.from(String(baseSequence))
    const records = encodeBatch({ ...this.id, baseSequence, transactional, records: Array(count).fill({ value }) })
    const topicData = [{ name, partitionData: [{ index: 0, records }] }]
    const request = { transactionalId: transactional ? name : null, acks: -1, timeoutMs: 20_000, topicData }
    const { errorCode, baseOffset } = (await leader.send(Produce, request, { version })).responses[0]!
      .partitionResponses[0]!
    return errorCode ? nameOf(errorCode) : Number(baseOffset)
  }

  async commitOffset(offset: number, member = {}, version = 3 + this.protocol) {
    const { name, topicId, groupCoordinator } = this.target
    const partitions = [{ partitionIndex: 0, committedOffset: BigInt(offset), committedMetadata: null }]
    const request = { ...this.#identity, ...member, groupId: name, topics: [{ name, topicId, partitions }] }
    return nameOf(
      (await groupCoordinator.send(TxnOffsetCommit, request, { version })).topics[0]!.partitions[0]!.errorCode,
    )
  }

  async end(ending: 'commit' | 'abort', version = 3 + this.protocol) {
    const request = { ...this.#identity, committed: ending === 'commit' }
    return this.#adopt(await this.target.transactionCoordinator.send(EndTxn, request, { version }))
  }

  #adopt({ errorCode, producerId, producerEpoch }: { errorCode: number; producerId: bigint; producerEpoch: number }) {
    if (errorCode === 0 && producerId >= 0n) this.id = { producerId, producerEpoch }
    return nameOf(errorCode)
  }
}

/** Real Kafka writes a transaction's markers after it has answered, and asks clients to wait meanwhile. */
export async function patiently<T>(request: () => Promise<T>) {
  const busy = /CONCURRENT_TRANSACTIONS|COORDINATOR|NOT_ENOUGH_REPLICAS/
  const [answer] = await waitFor(async () => {
    const result = await request()
    return !busy.test(String(result)) && [result]
  })
  return answer
}

/** The offset, or the name of the error. */
export async function committedOffset({ name, groupCoordinator }: Target, requireStable = true) {
  const request = { groupId: name, topics: [{ name, partitionIndexes: [0] }], requireStable }
  const [partition] = (await groupCoordinator.send(OffsetFetch, request, { version: 7 })).topics[0]!.partitions
  return partition!.errorCode ? nameOf(partition!.errorCode) : Number(partition!.committedOffset)
}

// One face for the test broker and real Kafka, so that a scenario is written once and the two cannot drift apart.
import { startCluster, type TestCluster } from 'odradek/testing'
import { afterAll, beforeAll, describe } from 'vitest'
import { describeKafka } from '../support/index.ts'
import type { GroupDescription, Kafka, Place, RecordToProduce, Transaction } from '../support/kafka/index.ts'

export type GroupProtocol = 'classic' | 'consumer'

/** Shared by the tests of a suite, so topics and groups need `unique` names. */
export interface Backend {
  readonly kind: 'test broker' | 'real Kafka'
  /** The group protocols it speaks. Unlike the rest, this can be read while tests are being declared. */
  readonly groupProtocols: readonly GroupProtocol[]
  readonly brokers: string
  createTopic(name: string, options?: { partitions?: number }): Promise<void>
  deleteTopic(name: string): Promise<void>
  addPartitions(name: string, total: number): Promise<void>
  /** Records with neither key nor partition are spread differently by the two backends. */
  produce(
    topic: string,
    records: readonly RecordToProduce[],
    options?: { transaction?: 'commit' | 'abort'; compression?: 'none' | 'gzip'; recordsPerBatch?: number },
  ): Promise<Place[]>
  /** Stays open until told otherwise. */
  transaction(): Transaction
  deleteRecords(topic: string, partition: number, before: bigint): Promise<void>
  /** The high watermark of each partition. */
  endOffsets(topic: string): Promise<bigint[]>
  /** Sorted by topic and partition. */
  committed(groupId: string): Promise<(Place & { topic: string; leaderEpoch: number; metadata: string })[]>
  describeGroup(groupId: string): Promise<{ assignor: string | null; members: GroupDescription['members'] }>
}

function onTestBroker(cluster: () => TestCluster): Backend {
  return {
    kind: 'test broker',
    groupProtocols: ['classic', 'consumer'],
    get brokers() {
      return cluster().brokers
    },
    createTopic: async (name, options) => cluster().createTopic(name, options),
    deleteTopic: async (name) => cluster().deleteTopic(name),
    addPartitions: async (name, total) => cluster().addPartitions(name, total),
    produce: async (topic, records, { recordsPerBatch, ...options } = {}) =>
      cluster().produce(topic, records, { ...options, batchRecords: recordsPerBatch }),
    transaction() {
      const transaction = cluster().beginTransaction()
      return {
        produce: async (topic, records) => transaction.produce(topic, records),
        commit: async () => transaction.commit(),
        abort: async () => transaction.abort(),
      }
    },
    deleteRecords: async (topic, partition, before) => cluster().deleteRecords(topic, partition, before),
    endOffsets: async (topic) =>
      cluster()
        .describeTopic(topic)
        .partitions.map(({ endOffset }) => endOffset),
    committed: async (groupId) => cluster().committed(groupId),
    describeGroup: async (groupId) => cluster().describeGroup(groupId),
  }
}

function onKafka(kafka: Kafka): Backend {
  return {
    kind: 'real Kafka',
    groupProtocols: kafka.version === '2.1.1' ? ['classic'] : ['classic', 'consumer'],
    brokers: kafka.brokers,
    createTopic: (name, options) => kafka.createTopic(name, options),
    deleteTopic: (name) => kafka.deleteTopic(name),
    addPartitions: (name, total) => kafka.addPartitions(name, total),
    produce: (topic, records, options) => kafka.produce(topic, records, options),
    transaction: () => kafka.transaction(),
    deleteRecords: (topic, partition, before) => kafka.deleteRecords(topic, partition, before),
    endOffsets: (topic) => kafka.endOffsets(topic),
    committed: (groupId) => kafka.groupOffsets(groupId),
    describeGroup: (groupId) => kafka.describeGroup(groupId),
  }
}

/** Declares `body` twice. For files named *.kafka.test.ts; the test broker's half runs even where Kafka cannot. */
export function describeBoth(name: string, body: (backend: Backend) => void): void {
  describe(`${name}, on the test broker`, () => {
    let cluster: TestCluster
    beforeAll(async () => {
      cluster = await startCluster({ brokers: 3 })
    })
    afterAll(() => cluster.close())
    body(onTestBroker(() => cluster))
  })
  describeKafka(`${name}, on real Kafka`, (kafka) => body(onKafka(kafka)))
}

import { randomUUID } from 'node:crypto'
import { callAgent } from './agent.ts'
import { type KafkaVersion, LATEST, spawnJava } from './jvm.ts'
import { type KcatOptions, type KcatRecord, produceWithKcat } from './kcat.ts'
import { outputOf } from './lifetime.ts'
import { waitFor } from './wait.ts'

type Bytes = string | Uint8Array | null
export type Config = Record<string, string | number | boolean>
export type Compression = 'none' | 'gzip' | 'snappy' | 'lz4' | 'zstd'

export interface TopicOptions {
  partitions?: number
  /** Default: every node, up to three. */
  replicationFactor?: number
  /** Node ids for each partition, leader first. */
  replicaAssignment?: number[][]
  config?: Config
}

export interface RecordToProduce {
  key?: Bytes
  value?: Bytes
  partition?: number
  timestamp?: number
  headers?: readonly { key: string; value: Bytes }[]
}

export interface ProduceOptions {
  compression?: Compression
  /** Writes in a transaction of its own, and returns once the markers are in the log. */
  transaction?: 'commit' | 'abort'
  /** One batch per partition. Records that name no partition go to partition 0. */
  oneBatch?: boolean
  /** Ends the open batches after every so many records, and at no other time. */
  recordsPerBatch?: number
  /** Settings of the Java producer. */
  config?: Config
}

/** Record n has the value "n", then a space and random letters up to `valueBytes`: `parseInt` gets n back. */
export interface FillOptions extends Omit<ProduceOptions, 'oneBatch'> {
  count: number
  valueBytes?: number
  /** The first record's number. Default: 0. */
  first?: number
  /** Record n gets the key `key-${n % keys}`. Default: no key. */
  keys?: number
  /** Default: n, or the key's number, modulo the partition count. */
  partition?: number
}

export interface Place {
  partition: number
  offset: bigint
}

export interface JavaRecord extends Place {
  topic: string
  timestamp: number
  timestampType: 'CreateTime' | 'LogAppendTime' | 'NoTimestampType'
  key: Buffer | null
  value: Buffer | null
  headers: { key: string; value: Buffer | null }[]
}

export interface Transaction {
  produce(topic: string, records: readonly RecordToProduce[]): Promise<Place[]>
  commit(): Promise<void>
  abort(): Promise<void>
}

export interface TopicDescription {
  topicId: string
  partitions: { partition: number; leader: number; replicas: number[]; isr: number[] }[]
}

export interface GroupDescription {
  state: string
  type: string
  assignor: string
  coordinator: number
  members: {
    memberId: string
    instanceId: string | null
    clientId: string
    assignment: { topic: string; partition: number }[]
  }[]
}

export type GroupOffset = Place & { topic: string; leaderEpoch: number; metadata: string }

const OFFSETS_TOPIC = '__consumer_offsets'
const toBase64 = (bytes: Bytes | undefined) => (bytes == null ? null : Buffer.from(bytes).toString('base64'))
const fromBase64 = (text: unknown) => (typeof text === 'string' ? Buffer.from(text, 'base64') : null)
const withBigOffset = <T extends Place>(item: T): T => ({ ...item, offset: BigInt(item.offset) })

/** A Kafka cluster as Apache's own clients and tools see it. Each change resolves once it shows. */
export class Kafka {
  readonly brokers: string
  readonly version: KafkaVersion
  /** Stops the cluster, if it was started for us. */
  readonly stop: () => Promise<void>

  constructor(brokers: string, version: KafkaVersion, stop = async () => {}) {
    this.brokers = brokers
    this.version = version
    this.stop = stop
  }

  #call<Result = void>(operation: string, request: object): Promise<Result> {
    return callAgent(operation, { brokers: this.brokers, ...request })
  }

  createTopic(topic: string, options: TopicOptions = {}): Promise<void> {
    return this.#call('createTopic', { topic, ...options })
  }

  deleteTopic(topic: string): Promise<void> {
    return this.#call('deleteTopic', { topic })
  }

  addPartitions(topic: string, total: number): Promise<void> {
    return this.#call('addPartitions', { topic, total })
  }

  deleteRecords(topic: string, partition: number, before: bigint): Promise<void> {
    return this.#call('deleteRecords', { topic, partition, before: String(before) })
  }

  setTopicConfig(topic: string, config: Config): Promise<void> {
    return this.#call('setTopicConfig', { topic, config })
  }

  setGroupConfig(group: string, config: Config): Promise<void> {
    return this.#call('setGroupConfig', { group, config })
  }

  moveLeader(topic: string, partition: number, nodeId: number): Promise<void> {
    return this.#call('moveLeader', { topic, partition, nodeId })
  }

  /** For clusters from `startKafka`, where one partition holds all groups: they all move. */
  async moveCoordinator(group: string, nodeId: number): Promise<void> {
    // Looking for the coordinator creates the offsets topic.
    await this.groupOffsets(group)
    const { partitions } = await this.describeTopic(OFFSETS_TOPIC)
    if (partitions.length > 1) throw new Error(`moveCoordinator needs ${OFFSETS_TOPIC} to have one partition`)
    await this.moveLeader(OFFSETS_TOPIC, 0, nodeId)
    await this.groupOffsets(group)
  }

  /** Elects a replica that is out of sync. Waits for the partition to lose its leader first. */
  async electUnclean(topic: string, partition: number): Promise<void> {
    const leaderless = async () => (await this.describeTopic(topic)).partitions[partition]?.leader === -1
    await waitFor(leaderless, `${topic}-${partition} to lose its leader`)
    await this.#call('electUnclean', { topic, partition })
  }

  describeTopic(topic: string): Promise<TopicDescription> {
    return this.#call('describeTopic', { topic })
  }

  /** The high watermark of each partition. */
  async endOffsets(topic: string): Promise<bigint[]> {
    return (await this.#call<string[]>('endOffsets', { topic })).map(BigInt)
  }

  describeGroup(group: string): Promise<GroupDescription> {
    return this.#call('describeGroup', { group })
  }

  /** Whether the cluster's feature share.version is on. */
  hasShareGroups(): Promise<boolean> {
    return this.#call('hasShareGroups', {})
  }

  /** Sorted by topic and partition. */
  async groupOffsets(group: string): Promise<GroupOffset[]> {
    const offsets = await this.#call<GroupOffset[]>('groupOffsets', { group })
    return offsets.map(withBigOffset).sort((a, b) => a.topic.localeCompare(b.topic) || a.partition - b.partition)
  }

  /** Writes with the Java producer. */
  produce(topic: string, records: readonly RecordToProduce[], options: ProduceOptions = {}): Promise<Place[]> {
    return this.#transact(options, (id) => this.#produce(topic, records, options, id))
  }

  /** Writes numbered records, made inside the JVM: the quick way to a backlog. */
  fill(topic: string, options: FillOptions): Promise<void> {
    const batchBytes = (options.recordsPerBatch ?? 0) * ((options.valueBytes ?? 0) + 64)
    const clientConfig = { 'batch.size': 1 << 17, ...this.#producerConfig(options, batchBytes) }
    return this.#transact(options, (transactionalId) =>
      this.#call('fill', { ...options, topic, clientConfig, transactionalId }),
    )
  }

  /** A transaction that stays open until told otherwise. It begins with its first record. */
  transaction(options: Pick<ProduceOptions, 'compression' | 'config'> = {}): Transaction {
    const id = randomUUID()
    return {
      produce: (topic, records) => this.#produce(topic, records, options, id),
      commit: () => this.#endTransaction(id, true),
      abort: () => this.#endTransaction(id, false),
    }
  }

  /** Writes with librdkafka. */
  produceWithKcat(topic: string, records: readonly KcatRecord[], options?: KcatOptions): Promise<void> {
    return produceWithKcat(this.brokers, topic, records, options)
  }

  /** All that the Java consumer finds in a topic, by partition and offset. Default: read_committed. */
  async readWithJava(
    topic: string,
    { isolation = 'read_committed' }: { isolation?: 'read_committed' | 'read_uncommitted' } = {},
  ): Promise<JavaRecord[]> {
    const records = await this.#call<JavaRecord[]>('read', { topic, isolation })
    return records.map((record) => ({
      ...withBigOffset(record),
      key: fromBase64(record.key),
      value: fromBase64(record.value),
      headers: record.headers.map(({ key, value }) => ({ key, value: fromBase64(value) })),
    }))
  }

  /** Runs a class under org.apache.kafka.tools, such as 'consumer.group.ConsumerGroupCommand', in a new JVM. */
  async tool(name: string, args: readonly string[]): Promise<string> {
    const needsServer = name !== 'DumpLogSegments' && !args.includes('--bootstrap-server')
    const server = needsServer ? ['--bootstrap-server', this.brokers] : []
    return outputOf(await spawnJava(`org.apache.kafka.tools.${name}`, [...server, ...args], { version: LATEST }), name)
  }

  async #produce(
    topic: string,
    records: readonly RecordToProduce[],
    options: ProduceOptions,
    transactionalId?: string,
  ) {
    const encoded = records.map(({ key, value, partition, timestamp, headers }) => ({
      key: toBase64(key),
      value: toBase64(value),
      partition: partition ?? (options.oneBatch ? 0 : undefined),
      timestamp,
      headers: headers?.map((header) => ({ key: header.key, value: toBase64(header.value) })),
    }))
    const { oneBatch, recordsPerBatch } = options
    // As JSON, records take more room than in a batch.
    const batchBytes = oneBatch || recordsPerBatch ? Buffer.byteLength(JSON.stringify(encoded)) : 0
    const clientConfig = this.#producerConfig(options, batchBytes, transactionalId)
    const request = { topic, records: encoded, recordsPerBatch, clientConfig, transactionalId }
    return (await this.#call<Place[]>('produce', request)).map(withBigOffset)
  }

  #producerConfig(options: ProduceOptions, batchBytes: number, transactionalId?: string): Config {
    return {
      'compression.type': options.compression ?? 'none',
      // Topics in the old message formats refuse an idempotent producer.
      ...(this.version === '2.1.1' &&
        !options.transaction &&
        !transactionalId && { 'enable.idempotence': false, 'max.in.flight.requests.per.connection': 1 }),
      ...(batchBytes > 0 && { 'batch.size': Math.ceil(batchBytes * 1.1) + 1024, 'linger.ms': 60_000 }),
      ...options.config,
    }
  }

  async #transact<T>({ transaction }: ProduceOptions, write: (transactionalId?: string) => Promise<T>): Promise<T> {
    if (!transaction) return write()
    const id = randomUUID()
    const written = await write(id)
    await this.#endTransaction(id, transaction === 'commit')
    return written
  }

  #endTransaction(transactionalId: string, commit: boolean): Promise<void> {
    return this.#call('endTransaction', { transactionalId, commit })
  }
}

import type { Duplex } from 'node:stream'
import { anObject, arrayOf, boolean, checkedElsewhere, fields, integer, must, oneOf } from '../client/checks.ts'
import { invalidOption, messageOf, OdradekError, quote } from '../errors.ts'
import { comparePartitions, type TopicPartition } from '../partitions.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import { type ApiName, services } from './apis/index.ts'
import type { Interceptor } from './call.ts'
import { type Config, type ConfigValues, topicConfig } from './configs.ts'
import { Dispatcher, type Interception } from './dispatcher.ts'
import type { Commit } from './groups/commits.ts'
import { type GroupDescription, topicPartitionsOf } from './groups/membership.ts'
import { ShareGroup } from './groups/share.ts'
import type { SharePartition, ShareRecordState } from './groups/share-partition.ts'
import type { PartitionLog } from './log/partition-log.ts'
import { type ReadOptions, readTopic } from './log/read.ts'
import { isTopicName, type Partition, type Topic } from './log/topic.ts'
import { append, type BatchOptions, type Produced, type TestRecords, Transaction } from './log/write.ts'
import { Broker } from './network/broker.ts'
import { refusedSocket } from './network/memory-sockets.ts'
import { checkInteger, MAX_PARTITIONS, resolveSettings, type Settings } from './settings.ts'
import { ClusterState } from './state.ts'
import type { TransactionDescription } from './transaction-coordinator.ts'

/** The highest version to offer, by API. -1 removes the API. */
export type MaxVersions = Partial<Record<ApiName, number>>

/** What `startCluster` takes. */
export interface TestClusterOptions extends Partial<Settings> {
  /** The highest version of each API, to act as an older broker. -1 removes the API. */
  maxVersions?: MaxVersions
}

/** What `produce` takes. */
export interface ProduceOptions extends BatchOptions {
  /** Writes the records in a transaction that ends this way. */
  transaction?: 'commit' | 'abort'
}

/** A partition's leader and the ends of its log. */
export interface PartitionDescription {
  partition: number
  /** A node id, or -1 while there is none. */
  leader: number
  leaderEpoch: number
  startOffset: bigint
  lastStableOffset: bigint
  endOffset: bigint
}

/** A group's commit for one partition. */
export type CommittedOffset = TopicPartition & Commit

/** A commit to store for a group. */
export interface OffsetToCommit extends TopicPartition, Partial<Omit<Commit, 'offset'>> {
  offset: bigint | number
}

/** A share group's progress in one partition. */
export interface SharePartitionDescription extends TopicPartition {
  /** Every record before it is acknowledged or archived. */
  startOffset: bigint
  /** Every record that the group has acquired so far, before the start offset too. */
  records: ShareRecordState[]
}

const aString = must('a string', (value) => typeof value === 'string')

function configure(config: Config, values: ConfigValues): Config {
  anObject(values, 'config')
  const problem = config.set(values)
  if (problem) throw invalidOption('config', `is refused. ${problem}`)
  return config
}

/** A Kafka cluster in this process. Only starting and stopping are asynchronous. */
export class TestCluster {
  readonly #state: ClusterState
  readonly #dispatcher: Dispatcher
  /** Starts and stops take effect in the order in which they were called. */
  #lifecycle: Promise<unknown> = Promise.resolve()
  #closed = false

  /** @internal */
  constructor(options: TestClusterOptions) {
    const settings = resolveSettings(options)
    this.#state = new ClusterState(settings)
    this.#dispatcher = new Dispatcher(this.#state)
    this.capVersions(options.maxVersions ?? {})
    for (let nodeId = 1; nodeId <= settings.brokers; nodeId++) {
      const node = { nodeId, rack: settings.racks[nodeId - 1] ?? null, listen: settings.listen }
      this.#state.brokers.push(new Broker(node, this.#dispatcher.respond, this.#state.changed))
    }
  }

  /** Every broker's `host:port`, joined by commas. */
  get brokers(): string {
    return this.nodes.map(({ host, port }) => `${host}:${port}`).join(',')
  }

  /** Each broker's address and state. */
  get nodes(): {
    nodeId: number
    host: string
    port: number
    rack: string | null
    running: boolean
    connections: number
  }[] {
    return this.#state.brokers.map(({ nodeId, host, port, rack, running, connections }) => {
      return { nodeId, host, port, rack, running, connections: connections.size }
    })
  }

  /** For a consumer's option of the same name: connects in memory, with no socket. */
  readonly socketFactory = ({ host, port }: { host: string; port: number }): Duplex => {
    const broker = this.#state.running.find((each) => each.host === host && each.port === port)
    return broker ? broker.connectInMemory() : refusedSocket(host, port)
  }

  /** Leaders are dealt out in turn: partition 0 to broker 1, and so on. */
  createTopic(name: string, options: { partitions?: number; config?: ConfigValues } = {}): void {
    fields({ partitions: integer(1, MAX_PARTITIONS), config: anObject })(options, '')
    if (!isTopicName(name)) throw invalidOption('name', 'of a topic must be 1 to 249 letters, digits, ".", "_" or "-"')
    if (this.#state.topics.has(name)) throw new OdradekError('INVALID_STATE', `Topic ${quote(name)} already exists`)
    this.#state.createTopic(name, options.partitions ?? 1, configure(topicConfig(), options.config ?? {}))
  }

  /** Sets Kafka's topic configs, such as `max.message.bytes`. Others keep their values. */
  configureTopic(name: string, config: ConfigValues): void {
    configure(this.#topic(name).config, config)
  }

  /** Sets Kafka's group configs, such as `share.auto.offset.reset`. The group need not exist. */
  configureGroup(groupId: string, config: ConfigValues): void {
    configure(this.#state.group(groupId).config, config)
  }

  /** Its committed offsets go with it. */
  deleteTopic(name: string): void {
    this.#state.deleteTopic(this.#topic(name))
  }

  /** Grows the topic to `total` partitions. */
  addPartitions(name: string, total: number): void {
    const topic = this.#topic(name)
    this.#state.grow(topic, checkInteger('total', total, topic.partitions.length + 1, MAX_PARTITIONS))
  }

  /** The topic's id, and each partition's leader and offsets. */
  describeTopic(name: string): { name: string; id: string; partitions: PartitionDescription[] } {
    const { id, partitions } = this.#topic(name)
    return {
      name,
      id,
      partitions: partitions.map(
        ({ index, log: { leader, leaderEpoch, startOffset, lastStableOffset, endOffset } }) => {
          return { partition: index, leader, leaderEpoch, startOffset, lastStableOffset, endOffset }
        },
      ),
    }
  }

  /** Returns where each record went, in order. */
  produce(topic: string, records: TestRecords, { transaction: ending, ...options }: ProduceOptions = {}): Produced[] {
    if (ending === undefined) return append(this.#topic(topic), records, options)
    oneOf('commit', 'abort')(ending, 'transaction')
    const transaction = this.beginTransaction()
    const produced = transaction.produce(topic, records, options)
    transaction[ending]()
    return produced
  }

  /** The records that a consumer would get from the beginning, in order of partition and offset. */
  read(topic: string, options: ReadOptions = {}): ConsumerRecord[] {
    return readTopic(this.#topic(topic), options)
  }

  /** Opens a transaction, which holds back `read_committed` readers until it ends. */
  beginTransaction(): Transaction {
    return new Transaction(this.#state.newProducerId(), (name) => this.#topic(name))
  }

  /**
   * Stores bytes unchecked, and returns their first offset. Each batch is given the log's next offset,
   * unless it carries a higher one, which leaves a hole as compaction does.
   */
  appendRaw(topic: string, partition: number, bytes: Uint8Array): bigint {
    return this.#log(topic, partition).append(bytes)
  }

  /** As retention does: the log now starts at `before`. */
  deleteRecords(topic: string, partition: number, before: bigint | number): void {
    const log = this.#log(topic, partition)
    log.deleteBefore(BigInt(checkInteger('before', Number(before), 0, Number(log.endOffset))))
  }

  /** As an unclean election does: the log now ends at `end`, under a new leader epoch. */
  truncate(topic: string, partition: number, end: bigint | number): void {
    const log = this.#log(topic, partition)
    log.truncate(BigInt(checkInteger('end', Number(end), Number(log.startOffset), Number(log.endOffset))))
  }

  /** Sorted by topic and partition. `offset` is the next one to read. */
  committed(groupId: string): CommittedOffset[] {
    const commits = this.#state.findGroup(groupId)?.commits
    return (commits?.partitions() ?? [])
      .map((partition) => ({ topic: partition.topic.name, partition: partition.index, ...commits!.get(partition)! }))
      .sort(comparePartitions)
  }

  /** Stores commits as a tool outside the group does, but even while the group has members. */
  setCommitted(groupId: string, offsets: readonly OffsetToCommit[]): void {
    const place = { topic: aString, partition: integer(0), offset: checkedElsewhere }
    arrayOf(fields({ ...place, leaderEpoch: integer(-1, 2 ** 31 - 1), metadata: aString }))(offsets, 'offsets')
    const checked = offsets.map((given): [Partition, Commit] => {
      const { topic, partition, leaderEpoch = -1, metadata = '' } = given
      const offset = BigInt(checkInteger('offset', Number(given.offset), -1, Number.MAX_SAFE_INTEGER))
      return [this.#partition(topic, partition), { offset, leaderEpoch, metadata }]
    })
    const { commits } = this.#state.group(groupId)
    for (const [partition, commit] of checked) commits.set(partition, commit)
  }

  /** Drops the commits that Kafka would drop once the retention time had passed, and returns their partitions. */
  expireCommits(groupId: string): TopicPartition[] {
    const expired = this.#state.group(groupId).expireCommits(Infinity)
    return topicPartitionsOf(expired).sort(comparePartitions)
  }

  /** Forgets its commits and any members, as when a broker comes back empty. */
  deleteGroup(groupId: string): void {
    this.#state.group(groupId).delete()
  }

  /** The group's state, members and coordinator. */
  describeGroup(groupId: string): GroupDescription & { coordinator: number } {
    const { coordinator, membership } = this.#state.group(groupId)
    const unused: GroupDescription = { protocol: 'classic', state: 'Empty', generation: 0, assignor: null, members: [] }
    return { ...(membership?.describe() ?? unused), coordinator }
  }

  /** The state of a share group's records, in each partition that it has fetched from. */
  describeSharePartitions(groupId: string): SharePartitionDescription[] {
    return this.#sharePartitions(groupId)
      .map(([{ topic, index }, shared]) => ({ topic: topic.name, partition: index, ...shared.describe() }))
      .sort(comparePartitions)
  }

  /** Ends a share group's acquisition locks, or one member's, as if their time had run out. */
  expireLocks(groupId: string, memberId?: string): void {
    for (const [, shared] of this.#sharePartitions(groupId)) shared.release(memberId)
  }

  /** Throws a member out, as if its session had expired. */
  expireMember(groupId: string, memberId: string): void {
    if (this.#state.group(groupId).membership?.expire(memberId)) return
    const message = `Group ${quote(groupId)} has no member ${quote(memberId)}: describeGroup() lists them`
    throw new OdradekError('INVALID_STATE', message)
  }

  /** What the coordinator knows of a client's transactional id. */
  describeTransaction(transactionalId: string): TransactionDescription {
    return this.#state.transactionCoordinator(transactionalId).describe()
  }

  /** Aborts a client's open transaction, as if it had timed out. False if none is open. */
  expireTransaction(transactionalId: string): boolean {
    return this.#state.transactionCoordinator(transactionalId).abort()
  }

  /** Forgets the sequences and transactional ids of producers with no open transaction, as Kafka does after days. */
  expireProducers(): void {
    this.#state.expireProducers()
  }

  /** To `nodeId` (-1 for no leader), or else to the next running broker. Returns the new leader. */
  moveLeader(topic: string, partition: number, nodeId?: number): number {
    const log = this.#log(topic, partition)
    log.elect(this.#destination(log.leader, nodeId))
    return log.leader
  }

  /** A follower that is out of sync leaves the ISR and copies no more records, but still answers fetches. */
  setInSync(topic: string, partition: number, nodeId: number, inSync: boolean): void {
    const log = this.#log(topic, partition)
    boolean(inSync, 'inSync')
    if (this.#broker(nodeId).nodeId === log.leader && !inSync) {
      throw new OdradekError('INVALID_STATE', `Broker ${nodeId} leads the partition: call moveLeader() first`)
    }
    log.setInSync(nodeId, inSync)
  }

  /** To `nodeId` (-1 for none), or else to the next running broker. Returns the new coordinator. */
  moveCoordinator(groupId: string, nodeId?: number): number {
    const group = this.#state.group(groupId)
    group.moveCoordinator(this.#destination(group.coordinator, nodeId))
    return group.coordinator
  }

  /** As `moveCoordinator`. An open transaction stays open. */
  moveTransactionCoordinator(transactionalId: string, nodeId?: number): number {
    const coordinator = this.#state.transactionCoordinator(transactionalId)
    coordinator.nodeId = this.#destination(coordinator.nodeId, nodeId)
    return coordinator.nodeId
  }

  /** Its partitions and groups pass to the next running broker. With `failover: false` they wait for a broker to start. */
  stopBroker(nodeId: number, options: { failover?: boolean } = {}): Promise<void> {
    return this.#inTurn(async () => {
      fields({ failover: boolean })(options, '')
      const stopped = this.#broker(nodeId).stop()
      this.#state.transfer(nodeId, options.failover === false ? -1 : this.#state.successorOf(nodeId))
      await stopped
    })
  }

  /** It takes over every partition and group that has no broker. */
  startBroker(nodeId: number, options: { newPort?: boolean } = {}): Promise<void> {
    return this.#inTurn(async () => {
      fields({ newPort: boolean })(options, '')
      const broker = this.#broker(nodeId)
      if (this.#closed) throw new OdradekError('CLOSED', 'The test cluster is closed')
      if (broker.running) return
      await broker.start(options.newPort === true || broker.port === 0)
      this.#state.transfer(-1, nodeId)
    })
  }

  /** All of them, or those to one broker or from one client. */
  dropConnections(only: { nodeId?: number; clientId?: string } = {}): void {
    fields({ nodeId: integer(1), clientId: aString })(only, '')
    for (const { connections } of only.nodeId === undefined ? this.#state.brokers : [this.#broker(only.nodeId)]) {
      for (const connection of connections) {
        if (only.clientId === undefined || only.clientId === connection.clientId) connection.sever()
      }
    }
  }

  /** Makes the brokers forget their fetch sessions, as when their caches are full. */
  evictFetchSessions(): void {
    for (const { fetchSessions } of this.#state.brokers) fetchSessions.clear()
  }

  /** Replaces earlier caps. Clients find out when they next connect. */
  capVersions(maxVersions: MaxVersions): void {
    fields(Object.fromEntries(Object.keys(services).map((name) => [name, integer(-1, 32_767)])))(maxVersions, '')
    this.#state.maxVersions = { ...maxVersions }
  }

  /** Passes each request of an API (`'*'` for all) to `handler`, or only the next `times`. Returns a function that ends it. */
  intercept<N extends ApiName>(api: N | '*', handler: Interceptor<N>, options: { times?: number } = {}): () => void {
    fields({ times: integer(1) })(options, '')
    if (api !== '*' && !Object.hasOwn(services, api)) {
      throw invalidOption('api', `must be '*' or one of: ${Object.keys(services).join(', ')}`)
    }
    const interception = { api, handler, timesLeft: options.times ?? Infinity } as unknown as Interception
    this.#dispatcher.interceptions.add(interception)
    return () => void this.#dispatcher.interceptions.delete(interception)
  }

  /** Frees every port and timer. Then it rejects if an interceptor ever threw, so that a failed assertion is not lost. */
  close(): Promise<void> {
    return this.#inTurn(async () => {
      this.#closed = true
      const stopped = this.#state.brokers.map((broker) => broker.stop())
      this.#state.close()
      await Promise.all(stopped)
      for (const cause of this.#dispatcher.failures.splice(0)) {
        throw new OdradekError('HOOK_FAILED', `The test cluster could not answer a request: ${messageOf(cause)}`, {
          cause,
        })
      }
    })
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #inTurn(step: () => Promise<void>): Promise<void> {
    const done = this.#lifecycle.then(step)
    this.#lifecycle = done.catch(() => {})
    return done
  }

  #topic(name: string): Topic {
    const topic = this.#state.topics.get(name)
    if (topic) return topic
    throw new OdradekError('TOPIC_NOT_FOUND', `The test cluster has no topic ${quote(name)}: call createTopic() first`)
  }

  #log(topic: string, partition: number): PartitionLog {
    return this.#partition(topic, partition).log
  }

  #partition(topic: string, partition: number): Partition {
    const { partitions } = this.#topic(topic)
    return partitions[checkInteger('partition', partition, 0, partitions.length - 1)]!
  }

  #sharePartitions(groupId: string): [Partition, SharePartition][] {
    const membership = this.#state.findGroup(groupId)?.membership
    return membership instanceof ShareGroup ? membership.partitions : []
  }

  #broker(nodeId: number): Broker {
    const { brokers } = this.#state
    return brokers[checkInteger('nodeId', nodeId, 1, brokers.length) - 1]!
  }

  #destination(from: number, to = this.#state.successorOf(from)): number {
    if (to === -1 || this.#broker(to).running) return to
    throw new OdradekError('INVALID_STATE', `Broker ${to} is stopped: call startBroker(${to}) first`)
  }
}

/** Starts a Kafka cluster in this process, on loopback and in memory. Close it when the test ends. */
export async function startCluster(options: TestClusterOptions = {}): Promise<TestCluster> {
  const cluster = new TestCluster(options)
  try {
    for (const { nodeId } of cluster.nodes) await cluster.startBroker(nodeId)
  } catch (error) {
    await cluster.close()
    throw error
  }
  return cluster
}

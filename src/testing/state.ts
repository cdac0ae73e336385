import { KafkaCode, ZERO_UUID } from '../protocol/index.ts'
import { type Config, groupConfig, topicConfig } from './configs.ts'
import { Group } from './groups/group.ts'
import { randomId } from './ids.ts'
import { PartitionLog } from './log/partition-log.ts'
import type { Partition, Topic } from './log/topic.ts'
import type { Broker } from './network/broker.ts'
import type { Settings } from './settings.ts'
import { TransactionCoordinator } from './transaction-coordinator.ts'

/** A request names a topic one way or the other, by version. */
export interface TopicRef {
  name: string | null
  topicId?: string
}

/** All that the brokers know. They share it, which stands in for replication. */
export class ClusterState {
  readonly clusterId = randomId()
  readonly settings: Settings
  readonly brokers: Broker[] = []
  readonly topics = new Map<string, Topic>()
  /** Caps by API name. Below an API's lowest version, the API is gone. */
  maxVersions: Readonly<Record<string, number | undefined>> = {}
  /** Parked fetches, each called after any change that could end its wait. */
  readonly watchers = new Set<() => void>()
  readonly #groups = new Map<string, Group>()
  readonly #topicsById = new Map<string, Topic>()
  readonly #transactionCoordinators = new Map<string, TransactionCoordinator>()
  #placed = 0
  #nextProducerId = 1000n

  constructor(settings: Settings) {
    this.settings = settings
  }

  readonly changed = (): void => {
    for (const watcher of this.watchers) watcher()
  }

  get running(): Broker[] {
    return this.brokers.filter(({ running }) => running)
  }

  /** The next running broker in a ring, which is `nodeId` itself if it runs alone, or -1. */
  successorOf(nodeId: number): number {
    const { running } = this
    return (running.find((broker) => broker.nodeId > nodeId) ?? running[0])?.nodeId ?? -1
  }

  createTopic(name: string, partitionCount: number, config: Config = topicConfig()): Topic {
    const topic: Topic = { name, id: randomId(), partitions: [], config, roundRobin: 0 }
    this.topics.set(name, topic)
    this.#topicsById.set(topic.id, topic)
    this.grow(topic, partitionCount)
    return topic
  }

  grow(topic: Topic, total: number): void {
    for (let index = topic.partitions.length; index < total; index++) {
      const leader = this.successorOf(topic.partitions.at(-1)?.log.leader ?? 0)
      topic.partitions.push({ topic, index, log: new PartitionLog(leader, this.changed) })
    }
    this.changed()
  }

  deleteTopic(topic: Topic): void {
    this.topics.delete(topic.name)
    this.#topicsById.delete(topic.id)
    for (const { commits } of this.#groups.values()) for (const partition of topic.partitions) commits.delete(partition)
    this.changed()
  }

  /** The topic, or the error code for its absence. */
  findTopic({ name, topicId = ZERO_UUID }: TopicRef): Topic | number {
    if (topicId !== ZERO_UUID) return this.#topicsById.get(topicId) ?? KafkaCode.UNKNOWN_TOPIC_ID
    return this.topics.get(name ?? '') ?? KafkaCode.UNKNOWN_TOPIC_OR_PARTITION
  }

  findPartition(ref: TopicRef, index: number): Partition | number {
    const topic = this.findTopic(ref)
    return typeof topic === 'number' ? topic : (topic.partitions[index] ?? KafkaCode.UNKNOWN_TOPIC_OR_PARTITION)
  }

  /** Every group id has a coordinator. Old commits expire here, when the group is looked at, so that no timer runs. */
  group(groupId: string): Group {
    let group = this.#groups.get(groupId)
    if (!group) {
      this.#placed = this.successorOf(this.#placed)
      group = new Group(groupId, this.#placed, groupConfig(this.settings))
      this.#groups.set(groupId, group)
    }
    group.expireCommits(Date.now() - this.settings.offsetsRetentionMs)
    return group
  }

  /** Those that have members or commits, or have had members. */
  get groups(): Group[] {
    return Array.from(this.#groups.keys(), (groupId) => this.group(groupId)).filter(({ exists }) => exists)
  }

  /** Unlike `group`, this gives no coordinator to a new id. */
  findGroup(groupId: string): Group | undefined {
    return this.#groups.has(groupId) ? this.group(groupId) : undefined
  }

  readonly newProducerId = (): bigint => this.#nextProducerId++

  transactionCoordinator(transactionalId: string): TransactionCoordinator {
    let coordinator = this.#transactionCoordinators.get(transactionalId)
    if (!coordinator) {
      this.#placed = this.successorOf(this.#placed)
      coordinator = new TransactionCoordinator(this.#placed, this.settings, this.newProducerId)
      this.#transactionCoordinators.set(transactionalId, coordinator)
    }
    return coordinator
  }

  /** Forgets every producer that has no open transaction. */
  expireProducers(): void {
    for (const { partitions } of this.topics.values()) for (const { log } of partitions) log.producers.expire()
    for (const coordinator of this.#transactionCoordinators.values()) coordinator.expire()
  }

  inSyncReplicas({ log }: Partition): number[] {
    return this.running.map(({ nodeId }) => nodeId).filter((nodeId) => log.isInSync(nodeId))
  }

  /** Gives `to` every partition, group and transactional id of `from`. Either may be -1. */
  transfer(from: number, to: number): void {
    for (const { partitions } of this.topics.values())
      for (const { log } of partitions) if (log.leader === from) log.elect(to)
    for (const group of this.#groups.values()) if (group.coordinator === from) group.moveCoordinator(to)
    for (const coordinator of this.#transactionCoordinators.values())
      if (coordinator.nodeId === from) coordinator.nodeId = to
  }

  /** Clears every timer. */
  close(): void {
    for (const { membership } of this.#groups.values()) membership?.close()
    for (const coordinator of this.#transactionCoordinators.values()) coordinator.close()
    this.changed()
  }
}

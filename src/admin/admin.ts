import { boolean, type Check, fields, milliseconds, text } from '../client/checks.ts'
import { type Client, createClient } from '../client/client.ts'
import { type ClientOptions, clientChecks, clientHints } from '../client/options.ts'
import type { ClientEvents } from '../client/reporter.ts'
import { topicName } from '../client/topics.ts'
import type { TopicPartition } from '../partitions.ts'
import { Call } from './call.ts'
import * as checks from './checks.ts'
import { readCommits, setCommits } from './commits.ts'
import { deleteGroup, describeGroup, listGroups } from './groups.ts'
import { readGroupLag } from './lag.ts'
import { describeCluster, describeConfig, describeTopics } from './metadata.ts'
import { deleteRecords, offsetsAt, partitionsOf, requirePartitions } from './offsets.ts'
import { createTopic, deleteTopic, growTopic } from './topics.ts'
import type {
  CallOptions,
  ClusterDescription,
  ConfigEntry,
  CreateTopicOptions,
  GroupCommit,
  GroupDescription,
  GroupListing,
  GroupPartitionLag,
  GrowTopicOptions,
  IsolationOptions,
  LogOffset,
  TopicDescription,
} from './types.ts'

/** The options for connecting, and `logger` and `signal`. */
export type AdminOptions = ClientOptions
/** The events of `Admin`, by name. */
export type AdminEvents = ClientEvents

/**
 * Topics, groups and commits, for operators and their scripts. It connects on first use, and its calls share one set of
 * connections and may run side by side. Each retries passing errors until its timeout. Call `close()` when done.
 */
export class Admin implements AsyncDisposable {
  readonly #client: Client

  constructor(options: AdminOptions) {
    fields(clientChecks, clientHints)(options, '')
    this.#client = createClient(this, options, [])
  }

  /** Optional, since any call connects. If no broker can be reached or the login is refused, the `Admin` closes. */
  connect(): Promise<void> {
    return this.#client.lifecycle.connect()
  }

  /** Ends the connections. Calls that are still running reject with `CLOSED`. */
  close(): Promise<void> {
    return this.#client.lifecycle.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  /** Adds a listener, and gives the function that removes it. */
  on<Name extends keyof AdminEvents>(name: Name, listener: (event: AdminEvents[Name]) => unknown): () => void {
    return this.#client.reporter.on(name, listener)
  }

  /** The cluster's id and its brokers. */
  async describeCluster(options: CallOptions = {}): Promise<ClusterDescription> {
    return this.#call('describeCluster', options, {}, describeCluster)
  }

  /** The names of the topics that this principal may see, sorted. Kafka's own are left out unless `internal` is set. */
  async listTopics(options: CallOptions & { internal?: boolean } = {}): Promise<string[]> {
    const topics = await this.#call('listTopics', options, { internal: boolean }, (call) => describeTopics(call))
    return topics.filter(({ internal }) => options.internal || !internal).map(({ topic }) => topic)
  }

  /** Partitions, leaders and replicas, in the order of `topics`. Without names, of every topic. */
  async describeTopics(topics?: readonly string[], options: CallOptions = {}): Promise<TopicDescription[]> {
    if (topics !== undefined) checks.topicNames(topics, 'topics')
    return this.#call('describeTopics', options, {}, (call) => describeTopics(call, topics))
  }

  /** The configuration of a topic or a broker, sorted by name. */
  async describeConfig(of: { topic: string } | { broker: number }, options: CallOptions = {}): Promise<ConfigEntry[]> {
    checks.configResource(of, 'of')
    return this.#call('describeConfig', options, {}, (call) => describeConfig(call, of))
  }

  /** Resolves when every partition has a leader that answers. Rejects with `TOPIC_EXISTS` if the name is taken. */
  async createTopic(topic: string, options: CreateTopicOptions = {}): Promise<void> {
    topicName(topic, 'topic')
    return this.#call('createTopic', options, checks.newTopic, (call) => createTopic(call, topic, options))
  }

  /** Adds partitions until there are `partitions` in all. Keys then map to other partitions than before. */
  async growTopic(topic: string, partitions: number, options: GrowTopicOptions = {}): Promise<void> {
    topicName(topic, 'topic')
    checks.partitionCount(partitions, 'partitions')
    return this.#call('growTopic', options, checks.growth, (call) => growTopic(call, topic, partitions, options))
  }

  /** Deletes the topic, its records, and every group's commits for it. */
  async deleteTopic(topic: string, options: CallOptions = {}): Promise<void> {
    topicName(topic, 'topic')
    return this.#call('deleteTopic', options, {}, (call) => deleteTopic(call, topic))
  }

  /**
   * Where each partition begins or ends, or its first record at or after a time (the end, if there is none).
   * `of` is a topic, for all of its partitions, or a list of partitions.
   */
  async listOffsets(
    of: string | readonly TopicPartition[],
    at: 'earliest' | 'latest' | Date,
    options: CallOptions & IsolationOptions = {},
  ): Promise<LogOffset[]> {
    checks.topicOrPartitions(of, 'of')
    checks.place(at, 'at')
    return this.#call('listOffsets', options, { isolation: checks.isolation }, async (call) => {
      if (typeof of !== 'string') await requirePartitions(call, of)
      return offsetsAt(call, typeof of === 'string' ? await partitionsOf(call, [of]) : of, at, options)
    })
  }

  /** Deletes each partition's records before `offset`, and gives where the partitions now begin. */
  async deleteRecords(before: readonly LogOffset[], options: CallOptions = {}): Promise<LogOffset[]> {
    checks.logOffsets(before, 'before')
    return this.#call('deleteRecords', options, {}, (call) => deleteRecords(call, before))
  }

  /** Groups of every type that this principal may see, sorted. */
  async listGroups(options: CallOptions = {}): Promise<GroupListing[]> {
    return this.#call('listGroups', options, {}, listGroups)
  }

  /** The state and members of a classic, KIP-848 or share group. Rejects with `GROUP_NOT_FOUND` if there is none. */
  async describeGroup(groupId: string, options: CallOptions = {}): Promise<GroupDescription> {
    text(groupId, 'groupId')
    return this.#call('describeGroup', options, {}, (call) => describeGroup(call, groupId))
  }

  /** Deletes the group and its commits. Rejects with `GROUP_NOT_EMPTY` while it has members. */
  async deleteGroup(groupId: string, options: CallOptions = {}): Promise<void> {
    text(groupId, 'groupId')
    return this.#call('deleteGroup', options, {}, (call) => deleteGroup(call, groupId))
  }

  /** The group's commits, sorted. A partition without one is left out. */
  async committed(groupId: string, options: CallOptions & { topics?: readonly string[] } = {}): Promise<GroupCommit[]> {
    text(groupId, 'groupId')
    const known = { topics: checks.topicNames }
    return this.#call('committed', options, known, (call) => readCommits(call, groupId, options.topics))
  }

  /** Sets where the group goes on. Rejects with `GROUP_NOT_EMPTY` while it has members, who would overwrite it. */
  async commitOffsets(groupId: string, offsets: readonly GroupCommit[], options: CallOptions = {}): Promise<void> {
    text(groupId, 'groupId')
    checks.commits(offsets, 'offsets')
    return this.#call('commitOffsets', options, {}, (call) => setCommits(call, groupId, offsets))
  }

  /** The group's lag in every partition of the topics that it has commits or members for, and of `topics`. */
  async groupLag(
    groupId: string,
    options: CallOptions & IsolationOptions & { topics?: readonly string[] } = {},
  ): Promise<GroupPartitionLag[]> {
    text(groupId, 'groupId')
    const known = { topics: checks.topicNames, isolation: checks.isolation }
    return this.#call('groupLag', options, known, (call) => readGroupLag(call, groupId, options.topics ?? [], options))
  }

  #call<T>(
    method: string,
    options: CallOptions,
    known: Record<string, Check>,
    work: (call: Call) => Promise<T>,
  ): Promise<T> {
    fields({ ...known, timeoutMs: milliseconds }, checks.hints)(options, '')
    return Call.run(this.#client, `${method}()`, options.timeoutMs ?? this.#client.cluster.requestTimeoutMs, work)
  }
}

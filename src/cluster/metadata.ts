import { isDeepStrictEqual } from 'node:util'
import { backoffMs, closedError, type Deferred, deferred, MAX_DELAY_MS, persist, sleep } from '../async.ts'
import { asOdradekError, isRetriable, OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { brokerError, KafkaCode, Metadata, ZERO_UUID } from '../protocol/index.ts'
import type { Channel } from './channel.ts'
import type { Pool } from './pool.ts'
import { looksReplaced, mergeTopic, type PartitionInfo, readTopic, type TopicInfo } from './topics.ts'

/** A broker, at the address that it advertises. */
export interface BrokerInfo {
  nodeId: number
  host: string
  port: number
  rack: string | null
}

/** One broker's view of the cluster. */
export interface Snapshot {
  clusterId: string | null
  brokers: BrokerInfo[]
  topics: Map<string, TopicInfo>
}

export interface MetadataHost {
  pool: Pool
  signal: AbortSignal
  maxAgeMs: number
  connect(): Promise<void>
  warn(error: OdradekError): void
  fatal(error: OdradekError): void
}

/** Older versions cannot forbid the creation of a missing topic. */
const MIN_VERSION = 4
const MIN_GAP_MS = 10
/** Refreshes closer together than this are taken as a caller waiting for a change. */
const BURST_GAP_MS = 3000
const UNCHANGED_BEFORE_ROTATING = 4

/** What is known of the brokers and of the watched topics. Entries are replaced, never changed. */
export class MetadataCache {
  readonly #host: MetadataHost
  readonly #interests = new Map<object, readonly string[] | 'all'>()
  readonly #listeners = new Set<() => void>()
  #clusterId: string | null = null
  #brokers = new Map<number, BrokerInfo>()
  #topics = new Map<string, TopicInfo>()
  #namesById = new Map<string, string>()
  /** For those who wait for a request that is not yet sent. */
  #next: Deferred<void> | undefined
  #refreshing = false
  #refreshedAt = -Infinity
  /** Refreshes in a row that changed nothing: those in quick succession, and those from the present broker. */
  #unchanged = 0
  #sameAnswers = 0
  /** Whether a refresh was asked for by someone who will not see its error. */
  #unattended = false
  #notifyQueued = false
  #timer: NodeJS.Timeout | undefined

  constructor(host: MetadataHost) {
    this.#host = host
    host.signal.addEventListener('abort', () => clearTimeout(this.#timer), { once: true })
  }

  get clusterId(): string | null {
    return this.#clusterId
  }

  /** Replaces the owner's interest, from the next refresh on. */
  watch(owner: object, topics: readonly string[] | 'all'): void {
    if (!isDeepStrictEqual(this.#interests.get(owner) ?? [], topics)) this.#unchanged = 0
    if (topics.length === 0) this.#interests.delete(owner)
    else this.#interests.set(owner, topics === 'all' ? topics : [...topics])
  }

  /** Resolves after the answer to a request sent after this call. Retriable errors are retried without end. */
  refresh(): Promise<void> {
    this.#next ??= deferred()
    const { promise } = this.#next
    if (!this.#refreshing) void this.#run()
    return promise
  }

  requestRefresh(): void {
    this.#unattended = true
    void this.refresh()
  }

  topic(name: string): TopicInfo | undefined {
    return this.#topics.get(name)
  }

  topicById(id: string): TopicInfo | undefined {
    const name = this.#namesById.get(id)
    return name === undefined ? undefined : this.#topics.get(name)
  }

  topics(): Iterable<TopicInfo> {
    return this.#topics.values()
  }

  partition({ topic, partition }: TopicPartition): PartitionInfo | undefined {
    return this.#topics.get(topic)?.partitions[partition]
  }

  broker(nodeId: number): BrokerInfo | undefined {
    return this.#brokers.get(nodeId)
  }

  brokers(): Iterable<BrokerInfo> {
    return this.#brokers.values()
  }

  /** Takes a new leader named in a response, if it is newer and has an address (KIP-951). */
  applyLeaderHint(
    target: TopicPartition,
    { leaderId, leaderEpoch }: { leaderId: number; leaderEpoch: number },
    endpoints: readonly BrokerInfo[],
  ): boolean {
    const topic = this.#topics.get(target.topic)
    const known = this.partition(target)
    const leader = endpoints.find(({ nodeId }) => nodeId === leaderId) ?? this.#brokers.get(leaderId)
    if (!topic || !known || !leader || leaderEpoch <= known.leaderEpoch) return false
    const partitions = topic.partitions.with(target.partition, { ...known, leader: leaderId, leaderEpoch })
    this.#topics.set(topic.name, { ...topic, partitions })
    const { host, port } = this.#brokers.get(leaderId) ?? {}
    if (host !== leader.host || port !== leader.port) this.#setBrokers([...this.#brokers.values(), leader])
    this.#notifySoon()
    return true
  }

  /** Calls `listener` after every refresh or run of hints that changed something, until the result is called. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  /** @internal Asks one broker about the watched topics. */
  async load(channel: Channel): Promise<Snapshot> {
    const interests = [...this.#interests.values()]
    const names = [...new Set(interests.flatMap((topics) => (topics === 'all' ? [] : topics)))]
    if (!interests.includes('all')) return this.#request(channel, names)
    const snapshot = await this.#request(channel, null)
    // The full list leaves out missing and forbidden topics alike. Asking by name tells which.
    const absent = names.filter((name) => !snapshot.topics.has(name))
    if (absent.length > 0) {
      for (const [name, topic] of (await this.#request(channel, absent)).topics) snapshot.topics.set(name, topic)
    }
    return snapshot
  }

  /** @internal */
  apply({ clusterId, brokers, topics: reported }: Snapshot): void {
    const before = { brokers: this.#brokers, topics: this.#topics }
    this.#clusterId = clusterId
    this.#topics = new Map()
    this.#namesById = new Map()
    const leaders = new Set<number>()
    for (const [name, report] of reported) {
      const topic = mergeTopic(before.topics.get(name), report)
      this.#topics.set(name, topic)
      if (topic.id !== ZERO_UUID) this.#namesById.set(topic.id, name)
      if (topic === report) continue
      for (const { leader, partition } of topic.partitions) {
        if (leader !== report.partitions[partition]?.leader) leaders.add(leader)
      }
    }
    // A leader that is newer than this answer may be missing from it.
    this.#setBrokers([...[...before.brokers.values()].filter(({ nodeId }) => leaders.has(nodeId)), ...brokers])

    const changed = !isDeepStrictEqual(before, { brokers: this.#brokers, topics: this.#topics })
    const now = performance.now()
    this.#unchanged = changed || now - this.#refreshedAt > BURST_GAP_MS ? 0 : this.#unchanged + 1
    this.#sameAnswers = changed ? 0 : this.#sameAnswers + 1
    this.#refreshedAt = now
    this.#schedule()
    if (changed) this.#notify()
  }

  async #request(channel: Channel, names: string[] | null): Promise<Snapshot> {
    let version = 0
    const topics = names?.map((name) => ({ name })) ?? null
    const body = (negotiated: number): { topics: typeof topics; allowAutoTopicCreation: false } => {
      version = negotiated
      return { topics, allowAutoTopicCreation: false }
    }
    const response = await channel.send(Metadata, body, { minVersion: MIN_VERSION })
    const details = { broker: channel.address, retriable: true }
    if (response.errorCode === KafkaCode.REBOOTSTRAP_REQUIRED) {
      this.#host.pool.rebootstrap()
      const message = `${channel.address} sent the client back to the addresses in "brokers"`
      throw new OdradekError('BROKER_ERROR', message, { ...details, kafkaCode: 'REBOOTSTRAP_REQUIRED' })
    }
    if (response.errorCode !== 0) throw brokerError(response.errorCode, 'Metadata', details)
    if (response.brokers.length === 0) {
      throw new OdradekError('BROKER_ERROR', `${channel.address} knows of no live broker yet`, details)
    }
    const reports = response.topics.map((topic) => readTopic(topic, version))
    const { clusterId, brokers } = response
    return { clusterId, brokers, topics: new Map(reports.map((topic) => [topic.name, topic])) }
  }

  async #run(): Promise<void> {
    const { signal } = this.#host
    this.#refreshing = true
    for (let round = this.#next; round; round = this.#next) {
      try {
        await this.#host.connect()
        const gapMs = this.#unchanged === 0 ? MIN_GAP_MS : backoffMs(this.#unchanged - 1)
        const waitMs = this.#refreshedAt + Math.min(gapMs, this.#host.maxAgeMs) - performance.now()
        if (waitMs > 0) await sleep(waitMs, signal)
        this.#next = undefined
        const snapshot = await this.#loadConfirmed()
        if (signal.aborted) throw closedError()
        if (!this.#next) this.#unattended = false
        this.apply(snapshot)
        round.resolve()
      } catch (error) {
        if (this.#next === round) this.#next = undefined
        round.reject(error)
        if (this.#unattended && !signal.aborted) this.#host.fatal(asOdradekError(error))
        this.#unattended = false
        if (this.#refreshedAt > -Infinity) this.#schedule()
      }
    }
    this.#refreshing = false
  }

  /** A broker may be behind or cut off, so another is asked before a topic is given up, and when nothing moves. */
  async #loadConfirmed(): Promise<Snapshot> {
    const { pool } = this.#host
    if (this.#sameAnswers >= UNCHANGED_BEFORE_ROTATING) {
      this.#sameAnswers = 0
      pool.rotate()
    }
    const snapshot = await this.#loadFromAny()
    const doubted = (known: TopicInfo): boolean =>
      looksReplaced(known, snapshot.topics.get(known.name)) && this.#isWatched(known.name)
    if (![...this.#topics.values()].some(doubted)) return snapshot
    pool.rotate()
    return this.#loadFromAny()
  }

  #loadFromAny(): Promise<Snapshot> {
    const { pool, signal } = this.#host
    let failures = 0
    const report = (error: unknown): never => {
      if (failures++ > 0 && isRetriable(error) && error.code === 'BROKER_ERROR') this.#host.warn(error)
      throw error
    }
    return persist(() => pool.ask((channel) => this.load(channel)).catch(report), signal)
  }

  #isWatched(name: string): boolean {
    return [...this.#interests.values()].some((topics) => topics === 'all' || topics.includes(name))
  }

  #setBrokers(brokers: readonly BrokerInfo[]): void {
    this.#brokers = new Map(brokers.map(({ nodeId, host, port, rack }) => [nodeId, { nodeId, host, port, rack }]))
    this.#host.pool.setNodes(this.#brokers)
  }

  #schedule(): void {
    clearTimeout(this.#timer)
    if (this.#host.signal.aborted) return
    this.#timer = setTimeout(() => this.requestRefresh(), Math.min(this.#host.maxAgeMs, MAX_DELAY_MS))
  }

  /** One response may hold thousands of hints, and each listener looks at every partition. */
  #notifySoon(): void {
    if (this.#notifyQueued) return
    this.#notifyQueued = true
    queueMicrotask(() => {
      this.#notifyQueued = false
      try {
        if (!this.#host.signal.aborted) this.#notify()
      } catch (error) {
        this.#host.fatal(asOdradekError(error))
      }
    })
  }

  #notify(): void {
    for (const listener of this.#listeners) listener()
  }
}

import { Alarm } from '../async.ts'
import type { Cluster } from '../cluster/index.ts'
import { OdradekError } from '../errors.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import { KafkaCode } from '../protocol/index.ts'
import { BrokerFetcher, type FetchResources } from './broker-fetcher.ts'
import { Budget } from './budget.ts'
import { type ConsumerCursor, type Cursor, type CursorOwner, openCursor } from './cursor.ts'
import { FramePool } from './frame-pool.ts'
import { Inflater } from './inflater.ts'
import { OffsetFinder } from './offset-finder.ts'
import { PositionChecks } from './position-checks.ts'
import { isOnline } from './receive.ts'
import type { FetchObserver, FetchSettings } from './settings.ts'
import { FetchThreads } from './thread/threads.ts'

/** How often cursors that cannot fetch yet are looked at again. */
const REVISIT_MS = 100
/** How long the application may wait for records while the budget is full of others that it cannot take. */
const STARVED_MS = 100

/** Routes each cursor to the broker that serves it, and keeps it there as leaders and topics change. */
export class Fetcher {
  readonly budget: Budget
  readonly finder: OffsetFinder
  readonly #cluster: Cluster
  readonly #resources: FetchResources
  readonly #cursors = new Set<Cursor>()
  /** Cursors without a leader, or with a check that cannot start yet. */
  readonly #delayed = new Set<Cursor>()
  /** Cursors that have changed in this tick. */
  readonly #changed = new Set<Cursor>()
  /** In the order of their turn at the budget. */
  readonly #brokers: BrokerFetcher[] = []
  readonly #inflater: Inflater
  readonly #checks: PositionChecks
  readonly #alarm = new Alarm(() => this.#delayed.forEach(this.#routeSoon))
  readonly #starved = new Alarm(() => this.#evict())
  /** Connections to each broker. They stay when the threads go, since merging them would wait out a long poll. */
  #lanes = 1
  #fetchQueued = false
  #closed = false

  constructor(cluster: Cluster, settings: FetchSettings, observer: FetchObserver) {
    this.#cluster = cluster
    this.budget = new Budget(settings.maxBufferedBytes, this.#fetchSoon, this.#noRoom)
    this.#inflater = new Inflater(this.budget, settings.codecs)
    const threads = new FetchThreads(cluster.customSockets ? 0 : settings.threads, settings.checkCrc, this.budget, {
      changed: this.#threadsChanged,
      warning: (error) => observer.warning?.(error),
    })
    this.#resources = { cluster, settings, budget: this.budget, threads, observer }
    this.finder = new OffsetFinder(cluster, settings.readCommitted)
    this.#checks = new PositionChecks(cluster, this.finder, (error) => observer.fatal(error))
    cluster.metadata.onChange(() => {
      for (const cursor of this.#cursors) {
        // The leader may name the same follower again, since some brokers serve from replicas that are never in sync.
        const replica = cursor.preferredReplica?.nodeId
        if (replica !== undefined && !cluster.metadata.partition(cursor)?.inSyncReplicas.includes(replica)) {
          cursor.preferReplica(undefined)
        }
        this.#route(cursor)
      }
    })
  }

  open(tp: TopicPartition, owner: CursorOwner): ConsumerCursor {
    const cursor = openCursor(tp, owner, this.budget, this.#inflater, this.#routeSoon)
    this.#cursors.add(cursor)
    this.#route(cursor)
    return cursor
  }

  /** Whether the application is waiting, with nothing buffered that is of use to it. */
  setWaiting(waiting: boolean): void {
    if (waiting === this.budget.readerWaiting) return
    this.budget.readerWaiting = waiting
    if (waiting) for (const broker of this.#brokers) broker.fetchIfDue()
  }

  /** Only for a reader that keeps no bytes of a record that is done, and says so through `keepLast`. */
  reuseResponses(): void {
    this.budget.pool = new FramePool()
  }

  close(): void {
    this.#closed = true
    this.#alarm.clear()
    this.#starved.clear()
    this.#inflater.close()
    this.#resources.threads.stop()
    for (const broker of this.#brokers) broker.close()
  }

  /** A thread serves a broker only through a connection of its own, with partitions of its own. */
  readonly #threadsChanged = (): void => {
    const { threads } = this.#resources
    this.#inflater.onThreads = threads.active ? threads.inflate : undefined
    this.#resources.observer.threaded?.(threads.readSockets)
    const nodes = new Set(Array.from(this.#cursors, ({ nodeId }) => nodeId)).size
    const lanes = Math.ceil(Math.max(2, threads.count) / Math.max(1, nodes))
    if (threads.readSockets && lanes > this.#lanes) {
      this.#lanes = lanes
      for (const cursor of this.#cursors) this.#attach(cursor, -1)
      this.#cursors.forEach(this.#routeSoon)
    }
    this.#fetchSoon()
  }

  readonly #noRoom = (): void => {
    if (this.budget.readerWaiting) this.#starved.by(performance.now() + STARVED_MS)
    if (this.budget.exhausted) return
    this.budget.exhausted = true
    this.#resources.observer.exhausted()
  }

  readonly #route = (cursor: Cursor): void => {
    this.#delayed.delete(cursor)
    if (cursor.closed && this.#cursors.delete(cursor)) this.#attach(cursor, -1)
    if (this.#closed || cursor.closed) return
    const { metadata } = this.#cluster
    const now = performance.now()
    const topic = metadata.topic(cursor.topic)
    if (topic?.errorCode === 0) cursor.followTopic(topic.id)
    else if (topic?.errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION) cursor.followTopic(undefined)
    const info = cursor.topicMissing ? undefined : metadata.partition(cursor)
    cursor.followLeader(info?.leader ?? -1, info?.leaderEpoch ?? -1)
    const replica = cursor.preferredReplica
    if (replica && !isOnline(metadata, cursor, replica.nodeId)) cursor.preferReplica(undefined)
    this.#attach(cursor, cursor.nodeId)

    const { check, fetched } = cursor
    if (cursor.leader < 0) {
      if (!cursor.topicMissing) this.#awaitLeader(cursor, now)
    } else if (check !== undefined && fetched !== undefined && !cursor.checking && !cursor.error) {
      // Records fetched before the position went out of range are good, and are read first.
      if (cursor.retryAt > now || (check === 'range' && cursor.hasChunks)) this.#delayed.add(cursor)
      else this.#checks.begin(cursor, fetched)
    }
    if (this.#delayed.size > 0) this.#alarm.by(now + REVISIT_MS)
    this.#fetchSoon()
  }

  readonly #routeSoon = (cursor: Cursor): void => {
    this.#changed.add(cursor)
    this.#fetchSoon()
  }

  /** Drops the largest buffers that nobody is reading, such as those of partitions whose handlers are blocked. */
  #evict(): void {
    const { budget } = this
    if (!budget.readerWaiting || !budget.exhausted) return
    const now = performance.now()
    // What was fetched before the position went out of range cannot be fetched again.
    const holders = [...this.#cursors].filter((cursor) => cursor.hasChunks && !cursor.checkingRange)
    const idle = holders.filter(({ readAt, filledAt }) => now - Math.max(readAt, filledAt) >= STARVED_MS)
    if (idle.length < holders.length) this.#starved.by(now + STARVED_MS)
    let freedBytes = 0
    for (const cursor of idle.sort((a, b) => b.bufferedBytes - a.bufferedBytes)) {
      if (freedBytes >= budget.maxBytes / 4) break
      freedBytes += cursor.bufferedBytes
      cursor.evict()
    }
    if (budget.decodedBytes >= budget.maxBytes / 4 && !budget.overdrawn) budget.overdraw()
  }

  #awaitLeader(cursor: Cursor, now: number): void {
    this.#delayed.add(cursor)
    if (cursor.retryAt > now) return
    const { topic, partition, failing } = cursor
    const message = `Partition ${partitionKey(cursor)} has no leader`
    cursor.retryLater(failing?.error ?? new OdradekError('BROKER_ERROR', message, { topic, partition }), REVISIT_MS)
    this.#cluster.metadata.requestRefresh()
  }

  #attach(cursor: Cursor, nodeId: number): void {
    if ((cursor.broker?.nodeId ?? -1) === nodeId) return
    const from = this.#brokers.find((broker) => broker === cursor.broker)
    if (from?.cursors.delete(cursor) && from.cursors.size === 0) this.budget.brokers--
    if (nodeId < 0) return cursor.attach(undefined)
    const lanes = this.#brokers.filter((broker) => broker.nodeId === nodeId)
    let [to] = lanes.toSorted((a, b) => a.cursors.size - b.cursors.size)
    if (!to || (to.cursors.size > 0 && lanes.length < this.#lanes)) {
      to = new BrokerFetcher(nodeId, lanes.length, this.#resources)
      this.#brokers.push(to)
    }
    if (to.cursors.add(cursor).size === 1) this.budget.brokers++
    cursor.attach(to)
  }

  /** Changes made in one tick share a request. Brokers take turns at being first to the budget. */
  readonly #fetchSoon = (): void => {
    if (this.#fetchQueued) return
    this.#fetchQueued = true
    queueMicrotask(() => {
      this.#changed.forEach(this.#route)
      this.#changed.clear()
      this.#fetchQueued = false
      this.budget.exhausted = false
      for (const broker of this.#brokers) broker.fetchIfDue()
      this.#brokers.push(...this.#brokers.splice(0, 1))
    })
  }
}

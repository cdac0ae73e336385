import { Alarm, backoffMs } from '../async.ts'
import type { Cluster } from '../cluster/index.ts'
import { OdradekError } from '../errors.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import { KafkaCode, ZERO_UUID } from '../protocol/index.ts'
import { Budget } from './budget.ts'
import type { FetchContext, FetchObserver, FetchSettings } from './context.ts'
import { Cursor, type CursorOwner } from './cursor.ts'
import { OffsetFinder } from './offset-finder.ts'
import { PositionChecks } from './position-checks.ts'
import { Source } from './source.ts'

/** How often cursors that cannot fetch yet are looked at again. */
const REVISIT_MS = 100
/** How long the application may wait for records while the budget is full of others that it cannot take. */
const STARVED_MS = 100

/** Routes each cursor to the broker that serves it, and keeps it there as leaders and topics change. */
export class Fetcher implements FetchContext {
  readonly cluster: Cluster
  readonly settings: FetchSettings
  readonly observer: FetchObserver
  readonly budget: Budget
  readonly finder: OffsetFinder
  hungry = false
  readonly #cursors = new Set<Cursor>()
  /** Cursors without a leader, or with a check that cannot start yet. */
  readonly #waiting = new Set<Cursor>()
  /** Cursors that were moved in this tick. */
  readonly #moved = new Set<Cursor>()
  readonly #sources = new Map<number, Source>()
  readonly #checks: PositionChecks
  readonly #alarm = new Alarm(() => this.#revisit())
  readonly #starved = new Alarm(() => this.#evict())
  #activeSources = 0
  #pokeQueued = false
  #closed = false

  constructor(cluster: Cluster, settings: FetchSettings, observer: FetchObserver) {
    this.cluster = cluster
    this.settings = settings
    this.observer = observer
    this.budget = new Budget(settings.maxBufferedBytes)
    this.budget.onRoom = () => this.#pokeSoon()
    this.finder = new OffsetFinder(cluster, settings.readCommitted)
    this.#checks = new PositionChecks(this, this.finder)
    cluster.metadata.onChange(() => {
      for (const cursor of this.#cursors) this.route(cursor)
    })
  }

  get shareBytes(): number {
    return this.budget.maxBytes / Math.max(1, this.#activeSources)
  }

  open(tp: TopicPartition, owner: CursorOwner): Cursor {
    const cursor = new Cursor(tp, owner, this.budget, this.#routeSoon)
    this.#cursors.add(cursor)
    this.route(cursor)
    return cursor
  }

  remove(cursor: Cursor): void {
    this.#cursors.delete(cursor)
    this.#waiting.delete(cursor)
    cursor.moveTo(undefined)
    this.#attach(cursor, -1)
  }

  setHungry(hungry: boolean): void {
    if (hungry === this.hungry) return
    this.hungry = hungry
    if (hungry) for (const source of this.#sources.values()) source.poke()
  }

  noRoom(): void {
    if (this.hungry) this.#starved.by(performance.now() + STARVED_MS)
    if (this.budget.exhausted) return
    this.budget.exhausted = true
    this.observer.exhausted()
  }

  route(cursor: Cursor): void {
    if (this.#closed || !this.#cursors.has(cursor)) return
    const now = performance.now()
    this.#followTopic(cursor)
    const info = cursor.topicMissing ? undefined : this.cluster.metadata.partition(cursor)
    const leader = info?.leader ?? -1
    const leaderEpoch = info?.leaderEpoch ?? -1
    if (leader !== cursor.leader || leaderEpoch !== cursor.leaderEpoch) {
      cursor.leader = leader
      cursor.leaderEpoch = leaderEpoch
      cursor.preferredReplica = undefined
      cursor.retryAt = 0
      cursor.stamp++
      cursor.checkEpoch()
    }
    if (cursor.preferredReplica) {
      const { nodeId, until } = cursor.preferredReplica
      const usable = this.cluster.metadata.broker(nodeId) && !info?.offlineReplicas.includes(nodeId)
      if (!usable || now > until) cursor.preferredReplica = undefined
    }
    this.#attach(cursor, cursor.preferredReplica?.nodeId ?? leader)

    const { check, fetched } = cursor
    if (leader < 0) {
      // A missing topic is reported, and looked for, by whoever subscribed to it.
      if (cursor.topicMissing) cursor.trouble = undefined
      else this.#awaitLeader(cursor, now)
    } else if (check !== undefined && fetched !== undefined && !cursor.checking && !cursor.error) {
      // Records fetched before the position went out of range are good, and are read first.
      if (cursor.retryAt > now || (check === 'range' && cursor.hasChunks)) this.#wait(cursor)
      else this.#checks.begin(cursor, fetched)
    }
    this.#pokeSoon()
  }

  retryLater(cursor: Cursor, error: OdradekError): void {
    const now = performance.now()
    cursor.retryAt = now + backoffMs(cursor.failures++)
    cursor.trouble = { error, since: cursor.trouble?.since ?? now }
    this.route(cursor)
  }

  close(): void {
    this.#closed = true
    this.#alarm.clear()
    this.#starved.clear()
    for (const source of this.#sources.values()) source.close()
  }

  readonly #routeSoon = (cursor: Cursor): void => {
    this.#moved.add(cursor)
    this.#pokeSoon()
  }

  /** Drops the largest buffer that nobody is reading, such as that of a partition whose handler is blocked. */
  #evict(): void {
    if (!this.hungry || !this.budget.exhausted) return
    const now = performance.now()
    let largest: Cursor | undefined
    for (const cursor of this.#cursors) {
      if (!cursor.hasChunks || !cursor.active) continue
      if (now - Math.max(cursor.readAt, cursor.filledAt) < STARVED_MS) this.#starved.by(now + STARVED_MS)
      else if (cursor.bufferedBytes > (largest?.bufferedBytes ?? 0)) largest = cursor
    }
    if (!largest) return
    largest.moveTo(largest.position)
    largest.parked = true
  }

  /** Offsets belong to one life of a topic. Without topic ids, only having seen it missing tells two lives apart. */
  #followTopic(cursor: Cursor): void {
    const topic = this.cluster.metadata.topic(cursor.topic)
    if (topic?.errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION) cursor.topicMissing = true
    if (topic?.errorCode !== 0) return
    const hasIds = topic.id !== ZERO_UUID && cursor.topicId !== ZERO_UUID
    const recreated = hasIds ? topic.id !== cursor.topicId : cursor.topicMissing
    cursor.topicMissing = false
    if (topic.id !== ZERO_UUID) cursor.topicId = topic.id
    if (!recreated || cursor.position === undefined) return
    const gap = { topic: cursor.topic, partition: cursor.partition, from: cursor.position.offset, to: 0n }
    if (gap.from === 0n && !hasIds) return
    cursor.moveTo(cursor.position)
    cursor.owner.outOfRange({ ...gap, reason: 'recreated' })
  }

  #awaitLeader(cursor: Cursor, now: number): void {
    const { topic, partition } = cursor
    cursor.trouble ??= {
      error: new OdradekError('BROKER_ERROR', `Partition ${partitionKey(cursor)} has no leader`, { topic, partition }),
      since: now,
    }
    if (cursor.retryAt <= now) {
      cursor.retryAt = now + backoffMs(cursor.failures++, REVISIT_MS)
      this.cluster.metadata.requestRefresh()
    }
    this.#wait(cursor)
  }

  #wait(cursor: Cursor): void {
    this.#waiting.add(cursor)
    this.#alarm.by(performance.now() + REVISIT_MS)
  }

  #revisit(): void {
    const waiting = [...this.#waiting]
    this.#waiting.clear()
    for (const cursor of waiting) this.route(cursor)
  }

  #attach(cursor: Cursor, nodeId: number): void {
    const from = cursor.source as Source | undefined
    if ((from?.nodeId ?? -1) === nodeId) return
    if (from?.cursors.delete(cursor) && from.cursors.size === 0) this.#activeSources--
    if (nodeId < 0) return cursor.attach(undefined)
    const to = this.#sources.get(nodeId) ?? new Source(nodeId, this)
    this.#sources.set(nodeId, to)
    if (to.cursors.add(cursor).size === 1) this.#activeSources++
    cursor.attach(to)
  }

  /** Changes made in one tick share a request. Brokers take turns at being first to the budget. */
  #pokeSoon(): void {
    if (this.#pokeQueued) return
    this.#pokeQueued = true
    queueMicrotask(() => {
      for (const cursor of this.#moved) this.route(cursor)
      this.#moved.clear()
      this.#pokeQueued = false
      this.budget.exhausted = false
      const sources = [...this.#sources.values()]
      for (const source of sources) source.poke()
      const [first] = sources
      if (first && this.#sources.delete(first.nodeId)) this.#sources.set(first.nodeId, first)
    })
  }
}

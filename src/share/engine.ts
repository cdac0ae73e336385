import { setMaxListeners } from 'node:events'
import { closedError, deferred } from '../async.ts'
import { createCluster } from '../client/connect.ts'
import { Lifecycle } from '../client/lifecycle.ts'
import { Reporter } from '../client/reporter.ts'
import { type Cluster, Coordinator } from '../cluster/index.ts'
import { overlappingRead } from '../consumer/delivery/loop.ts'
import { memberOptions } from '../consumer/options.ts'
import type { Topics } from '../consumer/types.ts'
import { OdradekError } from '../errors.ts'
import { dialects } from '../group/dialects.ts'
import { Member } from '../group/index.ts'
import { type TopicPartition, topicPartition } from '../partitions.ts'
import { Subscription } from '../processing/subscription.ts'
import { selectTopics, type TopicSelection } from '../processing/topics.ts'
import { Tracing } from '../processing/tracing.ts'
import { ShareGroupHeartbeat } from '../protocol/index.ts'
import type { DecodeSettings } from '../protocol/records/index.ts'
import { GroupSettings } from './group-settings.ts'
import { Inbox } from './inbox.ts'
import { Outcomes } from './outcomes.ts'
import { Router } from './router.ts'
import { IDLE_WAIT_MS } from './session.ts'
import type { AnyShareOptions, ShareConsumerEvents, ShareStats } from './types.ts'
import { ShareWatchdog } from './watchdog.ts'

/** Wires the parts of a share consumer together. */
export class ShareEngine {
  readonly options: AnyShareOptions
  readonly decodeSettings: DecodeSettings
  readonly reporter: Reporter<ShareConsumerEvents>
  readonly tracing: Tracing
  readonly cluster: Cluster
  readonly lifecycle: Lifecycle
  readonly settings: GroupSettings
  readonly inbox: Inbox
  readonly outcomes: Outcomes
  readonly router: Router
  readonly member: Member
  readonly subscription: Subscription
  readonly watchdog: ShareWatchdog
  readonly counts = { fetches: 0, fetchedBytes: 0, accepted: 0, released: 0, rejected: 0, renewed: 0, lost: 0 }
  readonly stopSignal: AbortSignal
  connected = false
  readonly #stop = new AbortController()
  #selection: TopicSelection | undefined
  #connecting: Promise<void> | undefined

  constructor(consumer: object, options: AnyShareOptions) {
    const { groupId, topics, checkCrc = true, codecs, maxInflatedBytes } = options
    this.options = options
    this.decodeSettings = { checkCrc, codecs, maxInflatedBytes }
    this.stopSignal = this.#stop.signal
    setMaxListeners(0, this.stopSignal)
    this.#selection = topics === undefined ? undefined : selectTopics(topics)
    this.reporter = new Reporter(consumer, ['assigned', 'revoked', 'fetch'], options.logger)
    this.tracing = new Tracing(consumer, this.reporter, options)
    this.cluster = createCluster(options, this.reporter, this.fail)
    this.lifecycle = new Lifecycle(options, this.reporter, {
      drain: () => this.#drain(),
      abandon: () => this.#abandon(),
      settle: () => this.#settle(),
      dispose: () => this.#dispose(),
    })
    this.settings = new GroupSettings(this.cluster, groupId, options.deliveryLimit)
    this.inbox = new Inbox(this)
    this.outcomes = new Outcomes(this)
    this.router = new Router(this)
    this.watchdog = new ShareWatchdog(this)
    this.member = this.#createMember()
    this.subscription = new Subscription(this.cluster, options.deadLetterTopic, {
      changed: () => this.#join(),
      warn: (warning) => this.reporter.warn(warning),
      fatal: this.fail,
    })
  }

  readonly fail = (error: unknown): void => {
    this.lifecycle.fail(error)
    // A stop may be waiting for records that will not be handled now.
    if (this.lifecycle.error) this.inbox.end()
  }

  /** A failure closes the consumer, and the promise rejects after that. */
  connect(): Promise<void> {
    this.#connecting ??= this.#connect()
    return this.#connecting
  }

  subscribe(topics: Topics): void {
    this.#selection = selectTopics(topics)
    if (this.#connecting) this.subscription.select(this.#selection).catch(this.fail)
  }

  beginReading(slots: number, wake: () => void): void {
    const { inbox, lifecycle } = this
    if (inbox.appetite.slots > 0) throw lifecycle.isClosed ? (lifecycle.error ?? closedError()) : overlappingRead()
    inbox.appetite.slots = slots
    inbox.wakeReader = wake
    // The read ends with the same error.
    this.connect().catch(() => {})
    this.#join()
    if (this.#selection) return
    this.reporter.warn(
      new OdradekError('INVALID_STATE', 'There is nothing to read yet. Set "topics", or call subscribe()'),
    )
  }

  stats(): ShareStats {
    const { skipped, deadLettered } = this.outcomes.failures
    const { bufferedBytes, routes } = this.router
    return {
      records: this.inbox.handedOut,
      ...this.counts,
      bufferedBytes,
      skipped,
      deadLettered,
      partitions: routes.size,
    }
  }

  async #connect(): Promise<void> {
    const { lifecycle } = this
    if (!lifecycle.stopping) {
      this.watchdog.start()
      await this.#reachCluster().catch(this.fail)
    }
    if (!lifecycle.stopping) return
    await lifecycle.outcome()
    if (!this.connected) throw closedError()
  }

  async #reachCluster(): Promise<void> {
    const { cluster } = this
    await (this.#selection ? this.subscription.select(this.#selection) : cluster.connect())
    // If this broker has just gone, the first heartbeat finds out instead.
    const version = await cluster
      .anyChannel()
      .version(ShareGroupHeartbeat)
      .catch(() => undefined)
    if (version === -1) throw new OdradekError('UNSUPPORTED_VERSION', dialects.share.unsupported)
    await this.settings.refresh()
    this.connected = true
    this.#join()
  }

  /** A member that does not read would only keep partitions from those that do. */
  #join(): void {
    const reading = this.connected && this.inbox.appetite.slots > 0 && !this.lifecycle.stopping
    if (reading) this.member.subscribe(this.subscription.topics)
  }

  #createMember(): Member {
    const { cluster, reporter, router } = this
    const { groupId, rack } = this.options
    const revoke = async (partitions: TopicPartition[]): Promise<void> => {
      router.revoke(partitions)
      reporter.emit('revoked', { partitions: partitions.map(topicPartition) })
    }
    const options = { ...memberOptions({ brokers: '', rack }, groupId), protocol: 'share' as const }
    return new Member(cluster, new Coordinator(cluster, groupId), options, {
      assign: async (added) => {
        router.assign(added)
        reporter.info(`assigned ${added.length} partitions, and now has ${router.routes.size}`)
        reporter.emit('assigned', { partitions: added.map(topicPartition), assignment: router.assignment })
      },
      revoke,
      lose: revoke,
      // Locks, not membership, say which records are ours.
      fenced: () => {},
      warn: (error) => reporter.warn(error),
      fatal: this.fail,
    })
  }

  async #drain(): Promise<void> {
    const { inbox, lifecycle, router, options } = this
    this.member.freeze()
    this.#stop.abort()
    inbox.releaseWaiting(!lifecycle.error)
    // A fetch in flight may bring records on their last delivery.
    const patienceMs = Math.min(2 * IDLE_WAIT_MS, (options.closeTimeoutMs ?? Infinity) / 2)
    const patience = deferred()
    const timer = setTimeout(patience.resolve, patienceMs)
    await Promise.race([patience.promise, lifecycle.until(() => inbox.ended || !router.busy)])
    clearTimeout(timer)
    await lifecycle.until(() => inbox.held === 0)
    inbox.end()
  }

  #abandon(): void {
    const reason = new OdradekError('CLOSE_TIMED_OUT', 'The consumer is closing, and cannot wait any longer')
    this.inbox.end()
    for (const ticket of this.inbox.inHand) {
      this.outcomes.release(ticket)
      if (!ticket.revoked) ticket.revoke(reason)
    }
  }

  async #settle(): Promise<void> {
    await Promise.all([this.router.close(), this.member.leave()])
  }

  #dispose(): void {
    this.tracing.letGo(false)
    this.watchdog.close()
    this.cluster.close()
    this.router.dispose()
  }
}

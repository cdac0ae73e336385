import { Alarm, backoffMs, deferred } from '../async.ts'
import type { Channel } from '../cluster/index.ts'
import { partitionError } from '../cluster/leaders.ts'
import { asOdradekError, type OdradekError } from '../errors.ts'
import { groupBy } from '../partitions.ts'
import { brokerError, KafkaCode, type ResponseOf, ShareAcknowledge, ShareFetch } from '../protocol/index.ts'
import { Acquisition, type SharePartition } from './acquisition.ts'
import type { ShareEngine } from './engine.ts'
import { idOf, Locks, type Reports } from './locks.ts'
import type { Route } from './router.ts'

const OPENING_EPOCH = 0
const CLOSING_EPOCH = -1
const MAX_EPOCH = 0x7fffffff
export const IDLE_WAIT_MS = 500
/** A session has one request in flight, so outcomes and renewals wait for the fetch ahead of them. */
const BUSY_WAIT_MS = 100
const WHOLE_BATCHES = 0
const EXACT_COUNT = 1
const RANGE_RECORDS = 500

const LEADER_MOVED = new Set<number>([
  KafkaCode.NOT_LEADER_OR_FOLLOWER,
  KafkaCode.FENCED_LEADER_EPOCH,
  KafkaCode.UNKNOWN_TOPIC_OR_PARTITION,
  KafkaCode.UNKNOWN_TOPIC_ID,
])

type Reply = ResponseOf<typeof ShareFetch> | ResponseOf<typeof ShareAcknowledge>
type PartitionReply = Reply['responses'][number]['partitions'][number]

/** The share session with one broker. Fetches and acknowledgements count on one epoch, so they go one at a time. */
export class Session {
  readonly locks: Locks
  /** The assigned partitions that this broker leads, by `idOf`. */
  routes = new Map<string, Route>()
  readonly #engine: ShareEngine
  readonly #nodeId: number
  readonly #channel: Channel
  readonly #alarm = new Alarm(() => this.wake())
  readonly #ended = deferred()
  /** The partitions that the broker has in the session. */
  #known = new Map<string, SharePartition>()
  #epoch = OPENING_EPOCH
  #version = 0
  #lockMs = 0
  #failures = 0
  #retryAt = 0
  #busy = false
  #closing = false
  #scheduled: NodeJS.Immediate | undefined

  constructor(engine: ShareEngine, nodeId: number) {
    this.#engine = engine
    this.#nodeId = nodeId
    this.#channel = engine.cluster.channel(nodeId, 'fetch')
    this.locks = new Locks(engine)
  }

  /** Deferred, so that all that happens in this turn of the event loop shares a request. */
  readonly wake = (): void => {
    if (this.#busy || this.#scheduled || this.#engine.cluster.signal.aborted) return
    this.#scheduled = setImmediate(() => {
      this.#scheduled = undefined
      this.#step()
    })
  }

  /** Sends the last outcomes and ends the session. */
  close(): Promise<void> {
    this.#closing = true
    this.wake()
    return this.#ended.promise
  }

  dispose(): void {
    this.#alarm.clear()
    clearImmediate(this.#scheduled)
    this.locks.lose(() => true, 'the broker did not answer before the consumer closed')
    this.#ended.resolve()
  }

  get busy(): boolean {
    return this.#busy
  }

  get #canRenew(): boolean {
    return this.#version >= 2 && this.#engine.settings.allowsRenewal
  }

  #step(): void {
    const request = this.#nextRequest(performance.now())
    if (!request) return
    this.#busy = true
    void request.catch(this.#engine.fail).then(() => {
      this.#busy = false
      this.#engine.lifecycle.changed()
      this.wake()
    })
  }

  #nextRequest(now: number): Promise<void> | undefined {
    const { locks } = this
    const { lifecycle, router } = this.#engine
    locks.lose(({ expiresAt }) => expiresAt <= now, this.#whyExpired())
    if (this.#closing || (this.routes.size === 0 && locks.isEmpty)) {
      if (this.#epoch !== OPENING_EPOCH) return this.#acknowledge(locks.takeOutcomes(Infinity), 'close')
      if (this.#closing) this.#ended.resolve()
      return undefined
    }
    const renewAt = this.#canRenew ? locks.earliest('renewAt') : Infinity
    if (renewAt <= now) return this.#acknowledge(locks.takeRenewals(), 'renew')

    const routes = lifecycle.stopping ? [] : [...this.routes.values()]
    const retryAt = Math.max(
      this.#retryAt,
      routes.reduce((at, route) => Math.min(at, route.retryAt), Infinity),
    )
    const share = retryAt <= now ? router.share(now) : undefined
    if (share) {
      return this.#fetch(
        routes.filter((route) => route.retryAt <= now),
        share,
        now,
      )
    }
    const { outcomesDueAt } = locks
    if (outcomesDueAt <= now) return this.#acknowledge(locks.takeOutcomes(Infinity), 'settle')
    const wakeAt = Math.min(renewAt, outcomesDueAt, locks.earliest('expiresAt'), retryAt > now ? retryAt : Infinity)
    this.#alarm.by(wakeAt)
    return undefined
  }

  #whyExpired(): string {
    const ranOut = `the lock of ${this.#lockMs} ms ran out`
    if (this.#canRenew) return `${ranOut} before it could be renewed. Does a handler block the event loop?`
    const reason = this.#version < 2 ? 'renewing needs Kafka 4.2' : 'share.renew.acknowledge.enable is false'
    return `${ranOut}, and ${reason}. Raise the group's share.record.lock.duration.ms`
  }

  async #fetch(routes: Route[], share: { records: number; bytes: number }, askedAt: number): Promise<void> {
    const { inbox, cluster, counts, reporter } = this.#engine
    const { inBulk, msPerRecord } = inbox.appetite
    const reports = this.locks.takeOutcomes(inBulk ? askedAt : Infinity)
    const wanted = new Map(routes.map((route) => [idOf(route), route]))
    const named = new Map<string, SharePartition>([...wanted].filter(([id]) => !this.#known.has(id)))
    for (const [id, { source }] of reports) named.set(id, source)
    // Naming a partition adds it to the session, even if only to acknowledge.
    const forgotten = [...new Map([...this.#known, ...named])].filter(([id]) => !wanted.has(id)).map(([, each]) => each)
    const maxWaitMs = this.locks.isEmpty
      ? IDLE_WAIT_MS
      : Math.min(BUSY_WAIT_MS, Math.ceil(inbox.held * msPerRecord) || 1)
    const body = (version: number) => {
      this.#version = version
      return {
        ...this.#identity(this.#epoch),
        maxWaitMs,
        minBytes: 1,
        maxBytes: share.bytes,
        maxRecords: share.records,
        batchSize: Math.min(share.records, RANGE_RECORDS),
        shareAcquireMode: inBulk ? WHOLE_BATCHES : EXACT_COUNT,
        topics: topicsOf(named.values(), reports),
        forgottenTopicsData: topicsOf(forgotten, reports).map(({ topicId, partitions }) => {
          return { topicId, partitions: partitions.map(({ partitionIndex }) => partitionIndex) }
        }),
      }
    }
    const timeoutMs = cluster.requestTimeoutMs + maxWaitMs
    const reply = await this.#exchange('ShareFetch', this.#channel.send(ShareFetch, body, { timeoutMs }), reports)
    if (!reply) return
    this.#known = wanted
    this.#lockMs = reply.acquisitionLockTimeoutMs || this.#lockMs

    const now = performance.now()
    const acquisitions: Acquisition[] = []
    for (const [id, part] of partsOf(reply)) {
      this.#answered(reports, id, part.acknowledgeErrorCode, part.acknowledgeErrorMessage, part, reply)
      const route = wanted.get(id)
      if (!route) continue
      if (part.errorCode !== 0) this.#fetchRefused(route, part, reply)
      else if (part.acquiredRecords.length > 0) {
        const acquisition = new Acquisition(route, part, this.#engine.decodeSettings, this.wake)
        acquisition.locked(askedAt, now, this.#lockMs)
        this.locks.add(acquisition)
        acquisitions.push(acquisition)
      }
    }
    for (const route of routes) if (route.retryAt <= askedAt) route.answered()
    const bytes = acquisitions.reduce((sum, each) => sum + each.bytes, 0)
    counts.fetches++
    counts.fetchedBytes += bytes
    reporter.emit('fetch', { nodeId: this.#nodeId, bytes, partitions: acquisitions.length, durationMs: now - askedAt })
    if (acquisitions.length > 0) inbox.add(acquisitions, now)
  }

  /** A broker undoes all that a request says about a partition if any of it fails, so renewals travel alone. */
  async #acknowledge(reports: Reports, purpose: 'settle' | 'renew' | 'close'): Promise<void> {
    if (reports.size === 0 && purpose !== 'close') return
    const askedAt = performance.now()
    const sources = Array.from(reports.values(), ({ source }) => source)
    const request = this.#channel.send(ShareAcknowledge, {
      ...this.#identity(purpose === 'close' ? CLOSING_EPOCH : this.#epoch),
      isRenewAck: purpose === 'renew',
      topics: topicsOf(sources, reports),
    })
    const reply = await this.#exchange('ShareAcknowledge', request, reports)
    if (!reply) return
    if (purpose === 'close') this.#forgetSession()
    this.#lockMs = reply.acquisitionLockTimeoutMs || this.#lockMs
    for (const [id, part] of partsOf(reply)) {
      const error = this.#answered(reports, id, part.errorCode, part.errorMessage, part, reply)
      const renewed = (purpose === 'renew' && reports.get(id)?.acquisitions) || []
      if (error) this.locks.lose((each) => renewed.includes(each), error.message, error)
      else for (const acquisition of renewed) acquisition.locked(askedAt, performance.now(), this.#lockMs)
    }
  }

  #identity(shareSessionEpoch: number): { groupId: string; memberId: string; shareSessionEpoch: number } {
    const { options, member } = this.#engine
    return { groupId: options.groupId, memberId: member.info.memberId, shareSessionEpoch }
  }

  /** Undefined if the request failed as a whole, which ends the session and its locks. */
  async #exchange<R extends Reply>(api: string, request: Promise<R>, reports: Reports): Promise<R | undefined> {
    try {
      const reply = await request
      if (reply.errorCode !== 0) {
        // Closing the connection makes the broker release what the session held, if it still has one.
        this.#channel.reset()
        throw brokerError(reply.errorCode, api, { broker: this.#channel.address, message: reply.errorMessage })
      }
      this.#epoch = (this.#epoch % MAX_EPOCH) + 1
      this.#failures = 0
      return reply
    } catch (thrown) {
      const error = asOdradekError(thrown)
      this.#forgetSession()
      this.#retryAt = performance.now() + backoffMs(this.#failures++)
      for (const report of reports.values()) this.locks.unconfirmed(report, error)
      this.locks.lose(() => true, error.message, error)
      for (const route of this.routes.values()) route.troubled(error)
      if (error.retriable) this.#engine.cluster.metadata.requestRefresh()
      else this.#engine.fail(error)
      return undefined
    }
  }

  #forgetSession(): void {
    this.#epoch = OPENING_EPOCH
    this.#known = new Map()
  }

  /** Takes the broker's answer to a report, and gives its error. */
  #answered(
    reports: Reports,
    id: string,
    errorCode: number,
    message: string | null,
    part: PartitionReply,
    reply: Reply,
  ): OdradekError | undefined {
    const report = reports.get(id)
    if (!report) return undefined
    if (errorCode === 0) {
      this.locks.confirmed(report)
      return undefined
    }
    const broker = this.#channel.address
    const error = partitionError(errorCode, 'Acknowledging records of', report.source, { broker, message })
    this.locks.unconfirmed(report, error)
    if (LEADER_MOVED.has(errorCode)) this.#leaderMoved(report.source, error, part, reply)
    else if (error.code === 'AUTHORIZATION_FAILED') this.#engine.fail(error)
    return error
  }

  #fetchRefused(route: Route, part: PartitionReply, reply: Reply): void {
    const { errorCode, errorMessage: message } = part
    const error = partitionError(errorCode, 'Fetching', route, { broker: this.#channel.address, message })
    // These two come while the broker loads or resets a partition's share state.
    const passing = errorCode === KafkaCode.UNKNOWN_SERVER_ERROR || errorCode === KafkaCode.FENCED_STATE_EPOCH
    if (!error.retriable && !passing) return this.#engine.fail(error)
    route.backOff(error)
    if (LEADER_MOVED.has(errorCode)) this.#leaderMoved(route, error, part, reply)
  }

  /** Locks live in the leader's memory, and do not move with it. */
  #leaderMoved(source: SharePartition, error: OdradekError, part: PartitionReply, reply: Reply): void {
    const { metadata } = this.#engine.cluster
    this.locks.lose((each) => idOf(each.source) === idOf(source), error.message, error)
    if (!metadata.applyLeaderHint(source, part.currentLeader, reply.nodeEndpoints)) metadata.requestRefresh()
  }
}

function topicsOf(sources: Iterable<SharePartition>, reports: Reports) {
  return Array.from(
    groupBy(sources, ({ topicId }) => topicId),
    ([topicId, group]) => ({
      topicId,
      partitions: group.map((source) => ({
        partitionIndex: source.partition,
        acknowledgementBatches: reports.get(idOf(source))?.batches ?? [],
      })),
    }),
  )
}

function partsOf<P extends PartitionReply>(reply: {
  responses: { topicId: string; partitions: P[] }[]
}): [string, P][] {
  return reply.responses.flatMap(({ topicId, partitions }) => {
    return partitions.map((part): [string, P] => [idOf({ topicId, partition: part.partitionIndex }), part])
  })
}

import { Alarm, backoffMs, deferred } from '../async.ts'
import type { Channel } from '../cluster/index.ts'
import { partitionError } from '../cluster/leaders.ts'
import { asOdradekError, type OdradekError } from '../errors.ts'
import { groupBy } from '../partitions.ts'
import type { Processing } from '../processing/processing.ts'
import { brokerError, KafkaCode, type ResponseOf, ShareAcknowledge, ShareFetch } from '../protocol/index.ts'
import type { DecodeSettings } from '../protocol/records/index.ts'
import { Acquisition, type SharePartition } from './acquisition.ts'
import type { ShareBuffer } from './buffer.ts'
import type { GroupSettings } from './group-settings.ts'
import { idOf, Locks, type Reports } from './locks.ts'
import type { Route } from './route.ts'

const OPENING_EPOCH = 0
const CLOSING_EPOCH = -1
const MAX_EPOCH = 0x7fffffff
export const IDLE_WAIT_MS = 500
/** A session has one request in flight, so outcomes and renewals wait for the fetch ahead of them. */
const BUSY_WAIT_MS = 100
/** A connection that is closed for being idle takes its locks with it. */
const KEEP_ALIVE_MS = 30_000
/** A response that times out costs each of its records a delivery, so sizes start low and follow the link's speed. */
const MIN_FETCH_BYTES = 16 * 1024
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

/** What all the sessions of a member work with. */
export interface SessionSetup {
  processing: Processing
  settings: GroupSettings
  buffer: ShareBuffer
  decode: DecodeSettings
  identity(): { groupId: string; memberId: string }
}

/** The most that one fetch may ask for. */
export interface FetchLimits {
  records: number
  bytes: number
}

/** The memory that the sessions of a member share. */
export interface SessionBudget {
  limits(now: number): FetchLimits | undefined
  /** A session may hold less than it did. */
  freed(): void
}

/** The share session with one broker. Fetches and acknowledgements count on one epoch, so they go one at a time. */
export class Session {
  readonly #setup: SessionSetup
  readonly #budget: SessionBudget
  readonly #locks: Locks
  readonly #nodeId: number
  readonly #channel: Channel
  readonly #alarm = new Alarm(() => this.wake())
  readonly #ended = deferred()
  readonly #counts = { fetches: 0, fetchedBytes: 0 }
  /** The assigned partitions that this broker leads. */
  #routes: readonly Route[] = []
  /** The partitions that the broker has in the session. */
  #known = new Map<string, SharePartition>()
  #epoch = OPENING_EPOCH
  #version = 0
  #lockMs = 0
  #linkBytes = 4 * MIN_FETCH_BYTES
  #answeredAt = 0
  #renewalRefused: OdradekError | undefined
  #failures = 0
  #retryAt = 0
  #request: Promise<void> | undefined
  #closing = false
  #scheduled: NodeJS.Immediate | undefined

  constructor(setup: SessionSetup, nodeId: number, budget: SessionBudget) {
    this.#setup = setup
    this.#budget = budget
    this.#nodeId = nodeId
    this.#channel = setup.processing.cluster.channel(nodeId, 'fetch')
    this.#locks = new Locks(setup.processing, setup.settings, setup.buffer)
  }

  get stats(): Locks['stats'] & { fetches: number; fetchedBytes: number } {
    return { ...this.#counts, ...this.#locks.stats }
  }

  get bufferedBytes(): number {
    return this.#locks.bytes
  }

  /** The request in flight. It never rejects. */
  get request(): Promise<void> | undefined {
    return this.#request
  }

  assign(routes: readonly Route[]): void {
    this.#routes = routes
    this.wake()
  }

  /** Deferred, so that all that happens in this turn of the event loop shares a request. */
  readonly wake = (): void => {
    if (this.#request || this.#scheduled || this.#setup.processing.cluster.signal.aborted) return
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
    this.#locks.lose(() => true, 'the broker did not answer before the consumer closed')
    this.#ended.resolve()
  }

  get #canRenew(): boolean {
    return this.#version >= 2 && this.#setup.settings.allowsRenewal
  }

  #step(): void {
    this.#request = this.#nextRequest(performance.now())
      ?.catch(this.#setup.processing.lifecycle.fail)
      .then(() => {
        this.#request = undefined
        this.wake()
      })
    this.#budget.freed()
  }

  #nextRequest(now: number): Promise<void> | undefined {
    const locks = this.#locks
    locks.lose(({ expiresAt }) => expiresAt <= now, this.#whyExpired())
    if (this.#closing || (this.#routes.length === 0 && locks.isEmpty)) {
      if (this.#epoch !== OPENING_EPOCH) return this.#acknowledge(locks.takeOutcomes(Infinity), 'close')
      if (this.#closing) this.#ended.resolve()
      return undefined
    }
    const renewAt = this.#canRenew ? locks.renewAt : Infinity
    if (renewAt <= now) return this.#acknowledge(locks.takeRenewals(), 'renew')

    const routes = this.#setup.processing.lifecycle.stopping ? [] : this.#routes
    const retryAt = Math.max(
      this.#retryAt,
      routes.reduce((at, route) => Math.min(at, route.retryAt), Infinity),
    )
    const limits = retryAt <= now ? this.#budget.limits(now) : undefined
    const due = routes.filter((route) => route.retryAt <= now)
    // A fetch that carried releases would get those very records, before a member that has no outage could.
    const releasesFirst = this.#setup.processing.failures.outages.handler.active && locks.outcomesDueAt < Infinity
    if (limits && !releasesFirst) return this.#fetch(due, limits, now)
    const sendAt = locks.isEmpty ? Infinity : Math.min(locks.outcomesDueAt, this.#answeredAt + KEEP_ALIVE_MS)
    if (sendAt <= now) return this.#acknowledge(locks.takeOutcomes(Infinity), 'outcomes')
    this.#alarm.by(Math.min(renewAt, sendAt, locks.expiresAt, retryAt > now ? retryAt : Infinity))
    return undefined
  }

  #whyExpired(): string {
    const ranOut = `the lock of ${this.#lockMs} ms ran out`
    if (this.#renewalRefused) return `${ranOut}, and renewing it was refused: ${this.#renewalRefused.message}`
    if (this.#canRenew) return `${ranOut} before it could be renewed. Does a handler block the event loop?`
    const reason = this.#version < 2 ? 'renewing needs Kafka 4.2' : 'share.renew.acknowledge.enable is false'
    return `${ranOut}, and ${reason}. Raise the group's share.record.lock.duration.ms`
  }

  async #fetch(routes: Route[], limits: FetchLimits, askedAt: number): Promise<void> {
    const { buffer, processing, decode } = this.#setup
    const { cluster, reporter } = processing
    const { inBulk, msPerRecord } = buffer.prefetch
    const reports = this.#locks.takeOutcomes(inBulk ? askedAt : Infinity)
    const wanted = new Map(routes.map((route) => [idOf(route), route]))
    const named = new Map<string, SharePartition>([...wanted].filter(([id]) => !this.#known.has(id)))
    for (const [id, { source }] of reports) named.set(id, source)
    // Naming a partition adds it to the session, even if only to acknowledge.
    const forgotten = [...new Map([...this.#known, ...named])].filter(([id]) => !wanted.has(id)).map(([, each]) => each)
    const workMs = Math.ceil(buffer.held * msPerRecord) || BUSY_WAIT_MS
    const maxWaitMs = this.#locks.isEmpty ? IDLE_WAIT_MS : Math.min(BUSY_WAIT_MS, workMs)
    const body = (version: number) => {
      this.#version = version
      return {
        ...this.#setup.identity(),
        shareSessionEpoch: this.#epoch,
        maxWaitMs,
        minBytes: 1,
        maxBytes: Math.min(limits.bytes, this.#linkBytes),
        maxRecords: limits.records,
        batchSize: Math.min(limits.records, RANGE_RECORDS),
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
      this.#answered(reports, id, part.acknowledgeErrorCode, part.acknowledgeErrorMessage, part, reply, true)
      const route = wanted.get(id)
      if (!route) continue
      if (part.errorCode !== 0) this.#fetchRefused(route, part, reply)
      else if (part.acquiredRecords.length > 0) {
        const acquisition = new Acquisition(route, part, decode, this.wake)
        acquisition.locked(askedAt, now, this.#lockMs)
        this.#locks.add(acquisition)
        acquisitions.push(acquisition)
      }
    }
    for (const route of routes) if (route.retryAt <= askedAt) route.answered()
    const bytes = acquisitions.reduce((sum, each) => sum + each.bytes, 0)
    this.#measureLink(bytes, now - askedAt)
    this.#counts.fetches++
    this.#counts.fetchedBytes += bytes
    reporter.emit('fetch', { nodeId: this.#nodeId, bytes, partitions: acquisitions.length, durationMs: now - askedAt })
    if (acquisitions.length > 0) buffer.add(acquisitions, now)
  }

  /** A fetch should take a small part of a request's timeout, and of its locks. */
  #measureLink(bytes: number, durationMs: number): void {
    if (bytes === 0) return
    const targetMs = Math.min(this.#setup.processing.cluster.requestTimeoutMs, this.#lockMs) / 8
    const fits = Math.ceil((bytes * targetMs) / Math.max(1, durationMs))
    const grown = Math.max(this.#linkBytes, Math.min(fits, 8 * bytes))
    this.#linkBytes = durationMs > targetMs + IDLE_WAIT_MS ? Math.max(MIN_FETCH_BYTES, fits) : grown
  }

  /** A broker undoes all that a request says about a partition if any of it fails, so renewals travel alone. */
  async #acknowledge(reports: Reports, purpose: 'outcomes' | 'renew' | 'close'): Promise<void> {
    const askedAt = performance.now()
    const sources = Array.from(reports.values(), ({ source }) => source)
    const request = this.#channel.send(ShareAcknowledge, {
      ...this.#setup.identity(),
      shareSessionEpoch: purpose === 'close' ? CLOSING_EPOCH : this.#epoch,
      isRenewAck: purpose === 'renew',
      topics: topicsOf(sources, reports),
    })
    const reply = await this.#exchange('ShareAcknowledge', request, reports)
    if (!reply) return
    if (purpose === 'close') this.#forgetSession()
    this.#lockMs = reply.acquisitionLockTimeoutMs || this.#lockMs
    const now = performance.now()
    const renewing = (id: string): Acquisition[] => (purpose === 'renew' && reports.get(id)?.acquisitions) || []
    for (const id of reports.keys()) for (const each of renewing(id)) each.renewLater(now)
    for (const [id, part] of partsOf(reply)) {
      const error = this.#answered(reports, id, part.errorCode, part.errorMessage, part, reply, purpose === 'outcomes')
      if (purpose === 'renew') this.#renewalRefused = error
      if (!error) for (const each of renewing(id)) each.locked(askedAt, now, this.#lockMs)
    }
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
      this.#answeredAt = performance.now()
      return reply
    } catch (thrown) {
      const error = asOdradekError(thrown)
      this.#forgetSession()
      this.#retryAt = performance.now() + backoffMs(this.#failures++)
      for (const report of reports.values()) this.#locks.unconfirmed(report, error)
      this.#locks.lose(() => true, error.message, error)
      for (const route of this.#routes) route.failed(error)
      if (error.code === 'REQUEST_TIMED_OUT') this.#linkBytes = MIN_FETCH_BYTES
      if (isFatal(error)) this.#setup.processing.lifecycle.fail(error)
      else this.#setup.processing.cluster.metadata.requestRefresh()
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
    canResend: boolean,
  ): OdradekError | undefined {
    const report = reports.get(id)
    if (!report) return undefined
    if (errorCode === 0) {
      this.#locks.confirmed(report)
      return undefined
    }
    const broker = this.#channel.address
    const error = partitionError(errorCode, 'Acknowledging records of', report.source, { broker, message })
    const moved = LEADER_MOVED.has(errorCode)
    if (canResend && error.retriable && !moved) this.#locks.resend(report)
    else this.#locks.unconfirmed(report, error)
    if (moved) this.#leaderMoved(report.source, error, part, reply)
    else if (isFatal(error)) this.#setup.processing.lifecycle.fail(error)
    return error
  }

  #fetchRefused(route: Route, part: PartitionReply, reply: Reply): void {
    const { errorCode, errorMessage: message } = part
    const error = partitionError(errorCode, 'Fetching', route, { broker: this.#channel.address, message })
    if (isFatal(error)) return this.#setup.processing.lifecycle.fail(error)
    route.backOff(error)
    if (LEADER_MOVED.has(errorCode)) this.#leaderMoved(route, error, part, reply)
  }

  /** Locks live in the leader's memory, and do not move with it. */
  #leaderMoved(source: SharePartition, error: OdradekError, part: PartitionReply, reply: Reply): void {
    const { metadata } = this.#setup.processing.cluster
    this.#locks.lose((each) => idOf(each.source) === idOf(source), error.message, error)
    if (!metadata.applyLeaderHint(source, part.currentLeader, reply.nodeEndpoints)) metadata.requestRefresh()
  }
}

/** Of a broker's error codes, only a denial or an unsupported version is. Others come and go with topics and groups. */
function isFatal({ retriable, code }: OdradekError): boolean {
  return !retriable && code !== 'BROKER_ERROR'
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

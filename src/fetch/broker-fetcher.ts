import { Alarm, backoffMs } from '../async.ts'
import type { Cluster } from '../cluster/index.ts'
import { isRetriable, type OdradekError } from '../errors.ts'
import { brokerError, Fetch, KafkaCode, type ResponseOf } from '../protocol/index.ts'
import type { Budget } from './budget.ts'
import type { Cursor, CursorBroker } from './cursor.ts'
import { FetchConnection } from './fetch-connection.ts'
import { receive } from './receive.ts'
import { FetchSession } from './session.ts'
import type { FetchObserver, FetchSettings } from './settings.ts'
import { FetchSizing } from './sizing.ts'
import type { FetchThreads } from './thread/threads.ts'

/** An application that takes this long over a response gets some of every partition buffered, so that none starves. */
const SLOW_READER_MS = 100
const MIN_PARTITION_BYTES = 16 * 1024
/** A broker works through every partition of a fetch, though a few with a backlog fill the response. The rest wait their turn. */
const MAX_BACKLOGS_PER_FETCH = 24
/** How long a follower that the leader named is used before the leader is asked again (KIP-392). */
const REPLICA_LEASE_MS = 300_000
/** A follower that is out of sync has nothing to give, and looks like a quiet topic. */
const QUIET_REPLICA_LEASE_MS = 30_000
const SESSION_ERRORS: readonly number[] = [
  KafkaCode.FETCH_SESSION_ID_NOT_FOUND,
  KafkaCode.INVALID_FETCH_SESSION_EPOCH,
  KafkaCode.FETCH_SESSION_TOPIC_ID_ERROR,
]

/** What all of a consumer's broker fetchers use. */
export interface FetchResources {
  cluster: Cluster
  settings: FetchSettings
  budget: Budget
  threads: FetchThreads
  observer: FetchObserver
}

/** What is known of a request beside its response. */
interface Exchange {
  sentAt: number
  firstByteMs: number | undefined
  verified: boolean
}

interface Plan {
  cursors: Cursor[]
  partitionBytes: number
  maxWaitMs: number
}

function leaseHasEnded({ filledAt }: Cursor, since: number, now: number): boolean {
  return now - since > REPLICA_LEASE_MS || now - Math.max(since, filledAt) > QUIET_REPLICA_LEASE_MS
}

/** Fetches from one broker, one request at a time, for the cursors routed to it. */
export class BrokerFetcher implements CursorBroker {
  /** In the order of their turn: one that got records goes to the back. */
  readonly cursors: Set<Cursor> = new Set<Cursor>()
  readonly nodeId: number
  readonly #cluster: Cluster
  readonly #settings: FetchSettings
  readonly #budget: Budget
  readonly #observer: FetchObserver
  readonly #threads: FetchThreads
  readonly #connection: FetchConnection
  readonly #session = new FetchSession()
  readonly #sizing = new FetchSizing()
  readonly #alarm = new Alarm(() => this.fetchIfDue())
  #bufferedBytes = 0
  #busy = false
  #closed = false
  #filledAt = 0
  #retryAt = 0
  #failures = 0

  constructor(nodeId: number, lane: number, { cluster, settings, budget, threads, observer }: FetchResources) {
    this.nodeId = nodeId
    this.#cluster = cluster
    this.#settings = settings
    this.#budget = budget
    this.#observer = observer
    this.#threads = threads
    this.#connection = new FetchConnection(cluster, nodeId, lane, threads)
  }

  addBuffered(bytes: number): void {
    this.#bufferedBytes += bytes
  }

  fetchIfDue(): void {
    if (this.#busy || this.#closed) return
    if (!this.#threads.active) this.#connection.leaveThread()
    if (this.cursors.size === 0) return
    const budget = this.#budget
    const shareBytes = budget.maxBytes / Math.max(1, budget.brokers)
    const now = performance.now()
    if (now < this.#retryAt) return this.#alarm.by(this.#retryAt)
    const wantedBytes = this.#sizing.windowBytes(
      shareBytes,
      budget.pool !== undefined,
      budget.compressionRatio,
      this.#threads.active,
    )
    const windowBytes = Math.min(wantedBytes, this.#settings.maxFetchBytes)
    const ahead = this.#bufferedBytes >= windowBytes * 1.5
    if (ahead && !budget.readerWaiting && now < this.#filledAt + SLOW_READER_MS) {
      return this.#alarm.by(this.#filledAt + SLOW_READER_MS)
    }
    const plan = this.#plan(now, windowBytes, shareBytes, ahead)
    if (plan.cursors.length === 0) return
    const maxBytes = budget.reserve(windowBytes)
    if (maxBytes === 0) return
    this.#busy = true
    this.#fetch(plan, maxBytes).catch((error: unknown) => this.#observer.fatal(error))
  }

  close(): void {
    this.#closed = true
    this.#alarm.clear()
    this.#connection.leaveThread()
  }

  #plan(now: number, windowBytes: number, shareBytes: number, ahead: boolean): Plan {
    let behind = 0
    for (const cursor of this.cursors) if (cursor.behind && !cursor.paused && cursor.active) behind++
    let partitionBytes = this.#sizing.partitionBytes(windowBytes, behind)
    if (ahead) partitionBytes = Math.min(partitionBytes, Math.max(MIN_PARTITION_BYTES, shareBytes / 2 / behind))
    partitionBytes = this.#settings.maxPartitionBytes ?? Math.ceil(partitionBytes)

    const cursors: Cursor[] = []
    const roomBytes = ahead ? 1 : partitionBytes * 2
    let backlogs = Math.max(MAX_BACKLOGS_PER_FETCH, (2 * windowBytes) / partitionBytes)
    let { maxWaitMs } = this.#settings
    for (const cursor of this.cursors) {
      if (cursor.preferredReplica && leaseHasEnded(cursor, cursor.preferredReplica.since, now))
        cursor.preferReplica(undefined)
      if (!cursor.active || cursor.nodeId !== this.nodeId) continue
      if (cursor.retryAt > now) {
        this.#alarm.by(cursor.retryAt)
        maxWaitMs = Math.min(maxWaitMs, cursor.retryAt - now)
      } else if (!cursor.paused && !cursor.evicted && cursor.bufferedBytes < roomBytes) {
        if (!cursor.hasBacklog || backlogs-- > 0) cursors.push(cursor)
        else maxWaitMs = 0
      } else if (cursor.behind) {
        // It will want more, and must not wait out a long poll of idle partitions. The longer it lasts, the longer we poll.
        maxWaitMs = Math.min(maxWaitMs, (now - cursor.filledAt) / 2 + 1)
      }
    }
    return { cursors, partitionBytes, maxWaitMs: Math.ceil(maxWaitMs) }
  }

  async #fetch({ cursors, partitionBytes, maxWaitMs }: Plan, maxBytes: number): Promise<void> {
    const settings = this.#settings
    const request = {
      maxWaitMs,
      minBytes: Math.min(settings.minBytes, maxBytes),
      maxBytes,
      isolationLevel: settings.readCommitted ? 1 : 0,
      rackId: settings.rack ?? '',
      ...this.#session.next(cursors, partitionBytes),
    }
    const exchange: Exchange = { sentAt: performance.now(), firstByteMs: undefined, verified: false }
    const options = {
      timeoutMs: this.#cluster.requestTimeoutMs + maxWaitMs,
      maxVersion: this.#session.maxVersion,
      waitWhileArriving: this.#sizing.slowLink,
      allocate: this.#budget.pool?.allocate,
      onFirstByte: (ms: number): void => void (exchange.firstByteMs = ms),
      onVerified: (): void => void (exchange.verified = true),
    }
    let response: ResponseOf<typeof Fetch> | undefined
    try {
      response = await this.#connection.channel().send(Fetch, request, options)
    } catch (error) {
      if (this.#closed) return
      if (!isRetriable(error)) throw error
      if (error.code === 'REQUEST_TIMED_OUT' && exchange.firstByteMs !== undefined)
        this.#sizing.observeTimeout(maxBytes)
      this.#session.reset()
      this.#connection.leaveThread()
      this.#failed(cursors, error)
    }
    this.#budget.unreserve(maxBytes)
    if (this.#closed) return
    const filled = response ? this.#answered(cursors, response, exchange) : []
    // With a backlog, the next request leaves before any record is decoded. At the end of the log, records go first.
    const hasBacklog = filled.some((cursor) => cursor.behind)
    this.#threads.fetched(hasBacklog)
    if (filled.length === 0 || hasBacklog) this.#fetchAgain()
    else setImmediate(this.#fetchAgain)
    for (const cursor of filled) cursor.owner.readable()
  }

  readonly #fetchAgain = (): void => {
    this.#busy = false
    // Otherwise an idle broker would take its reservation straight back from those that wait for room.
    if (this.#budget.exhausted) this.#budget.offerRoom()
    else this.fetchIfDue()
  }

  #answered(cursors: Cursor[], response: ResponseOf<typeof Fetch>, exchange: Exchange): Cursor[] {
    const { sentAt, firstByteMs = 0, verified } = exchange
    this.#session.answered(response)
    const { errorCode } = response
    if (errorCode !== 0) {
      const error = brokerError(errorCode, 'Fetch', { broker: this.#cluster.channel(this.nodeId, 'fetch').address })
      const passing = error.retriable || SESSION_ERRORS.includes(errorCode)
      if (!passing && errorCode !== KafkaCode.UNKNOWN_SERVER_ERROR) throw error
      this.#failed(cursors, error)
      return []
    }
    this.#failures = 0
    const now = performance.now()
    const { filled, bytes } = receive(
      response,
      verified,
      this.#session,
      this.#sizing,
      this.nodeId,
      this.#cluster,
      this.#settings,
    )
    for (const cursor of cursors) {
      // All that were not refused are well, including those that an incremental response leaves out.
      if (cursor.retryAt > now || cursor.nodeId !== this.nodeId || !this.#session.isCurrent(cursor)) continue
      if (response.throttleTimeMs && bytes === 0) cursor.clearFailure()
      else cursor.fetchSucceeded(bytes === 0, now)
    }
    if (bytes > 0) {
      this.#filledAt = now
      this.#sizing.observeTransfer(bytes, now - sentAt - firstByteMs, this.#cluster.requestTimeoutMs)
      // Only a fetch that left records behind is sure not to have waited at the broker.
      if (filled.some((cursor) => cursor.behind)) this.#sizing.observeFetch(bytes, firstByteMs, now)
    }
    for (const cursor of filled) if (this.cursors.delete(cursor)) this.cursors.add(cursor)
    this.#observer.fetched?.({ nodeId: this.nodeId, bytes, partitions: filled.length, durationMs: now - sentAt })
    return filled
  }

  #failed(cursors: Cursor[], error: OdradekError): void {
    this.#retryAt = performance.now() + backoffMs(this.#failures++)
    this.#cluster.metadata.requestRefresh()
    for (const cursor of cursors) if (cursor.broker === this) cursor.fetchFailed(error)
  }
}

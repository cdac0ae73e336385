import { Alarm, backoffMs } from '../async.ts'
import { isRetriable, type OdradekError } from '../errors.ts'
import { brokerError, Fetch, KafkaCode, type ResponseOf } from '../protocol/index.ts'
import type { FetchContext } from './context.ts'
import type { Cursor, CursorSource } from './cursor.ts'
import { receive } from './receive.ts'
import { FetchSession } from './session.ts'
import { FetchSizing } from './sizing.ts'

/** An application that takes this long over a response gets some of every partition buffered, so that none starves. */
const SLOW_READER_MS = 100
const MIN_PARTITION_BYTES = 16 * 1024
/** A broker works through every partition of a fetch, though a few with a backlog fill the response. The rest wait their turn. */
const MAX_BACKLOGS_PER_FETCH = 24
const SESSION_ERRORS: readonly number[] = [
  KafkaCode.FETCH_SESSION_ID_NOT_FOUND,
  KafkaCode.INVALID_FETCH_SESSION_EPOCH,
  KafkaCode.FETCH_SESSION_TOPIC_ID_ERROR,
]

interface Plan {
  cursors: Cursor[]
  partitionBytes: number
  maxWaitMs: number
}

/** Fetches from one broker, one request at a time, for the cursors routed to it. */
export class Source implements CursorSource {
  /** In the order of their turn: one that got records goes to the back. */
  readonly cursors = new Set<Cursor>()
  readonly nodeId: number
  bufferedBytes = 0
  readonly #context: FetchContext
  readonly #session = new FetchSession()
  readonly #sizing = new FetchSizing()
  readonly #alarm = new Alarm(() => this.poke())
  #busy = false
  #closed = false
  #filledAt = 0
  #retryAt = 0
  #failures = 0

  constructor(nodeId: number, context: FetchContext) {
    this.nodeId = nodeId
    this.#context = context
  }

  /** Sends a fetch if one is due. */
  poke(): void {
    if (this.#busy || this.#closed || this.cursors.size === 0) return
    const { budget, observer, settings, shareBytes, hungry } = this.#context
    const now = performance.now()
    if (now < this.#retryAt) return this.#alarm.by(this.#retryAt)
    const windowBytes = Math.min(
      this.#sizing.windowBytes(shareBytes, budget.pool !== undefined),
      settings.maxFetchBytes,
    )
    const ahead = this.bufferedBytes >= windowBytes * 1.5
    if (ahead && !hungry && now < this.#filledAt + SLOW_READER_MS) {
      return this.#alarm.by(this.#filledAt + SLOW_READER_MS)
    }
    const plan = this.#plan(now, windowBytes, ahead)
    if (plan.cursors.length === 0) return
    const maxBytes = budget.reserve(windowBytes, hungry)
    if (maxBytes > 0) {
      this.#busy = true
      this.#fetch(plan, maxBytes).catch((error: unknown) => observer.fatal(error))
    } else this.#context.noRoom()
  }

  close(): void {
    this.#closed = true
    this.#alarm.clear()
  }

  #plan(now: number, windowBytes: number, ahead: boolean): Plan {
    const { settings, shareBytes } = this.#context
    let behind = 0
    for (const cursor of this.cursors) if (cursor.behind && !cursor.paused && cursor.active) behind++
    let partitionBytes = this.#sizing.partitionBytes(windowBytes, behind)
    if (ahead) partitionBytes = Math.min(partitionBytes, Math.max(MIN_PARTITION_BYTES, shareBytes / 2 / behind))
    partitionBytes = settings.maxPartitionBytes ?? Math.ceil(partitionBytes)

    const cursors: Cursor[] = []
    const roomBytes = ahead ? 1 : partitionBytes * 2
    let backlogs = Math.max(MAX_BACKLOGS_PER_FETCH, (2 * windowBytes) / partitionBytes)
    let { maxWaitMs } = settings
    for (const cursor of this.cursors) {
      if (!cursor.active) continue
      if (cursor.retryAt > now) {
        this.#alarm.by(cursor.retryAt)
        maxWaitMs = Math.min(maxWaitMs, cursor.retryAt - now)
      } else if (!cursor.paused && !cursor.parked && cursor.bufferedBytes < roomBytes) {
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
    const { cluster, settings, budget } = this.#context
    const request = {
      maxWaitMs,
      minBytes: Math.min(settings.minBytes, maxBytes),
      maxBytes,
      isolationLevel: settings.readCommitted ? 1 : 0,
      rackId: settings.rack ?? '',
      ...this.#session.next(cursors, partitionBytes),
    }
    let firstByteMs = 0
    const options = {
      timeoutMs: cluster.requestTimeoutMs + maxWaitMs,
      maxVersion: this.#session.maxVersion,
      allocate: budget.pool?.allocate,
      onFirstByte: (ms: number): void => {
        firstByteMs = ms
      },
    }
    const sentAt = performance.now()
    let response: ResponseOf<typeof Fetch> | undefined
    try {
      response = await cluster.channel(this.nodeId, 'fetch').send(Fetch, request, options)
    } catch (error) {
      if (this.#closed) return
      if (!isRetriable(error)) throw error
      this.#session.reset()
      this.#failed(cursors, error)
    }
    budget.unreserve(maxBytes)
    if (this.#closed) return
    const filled = response ? this.#answered(cursors, response, sentAt, firstByteMs) : []
    // With a backlog, the next request leaves before any record is decoded. At the end of the log, records go first.
    if (filled.length === 0 || filled.some((cursor) => cursor.behind)) this.#fetchAgain()
    else setImmediate(this.#fetchAgain)
    for (const cursor of filled) cursor.owner.readable()
  }

  readonly #fetchAgain = (): void => {
    this.#busy = false
    this.#context.budget.offerRoom()
    this.poke()
  }

  #answered(cursors: Cursor[], response: ResponseOf<typeof Fetch>, sentAt: number, firstByteMs: number): Cursor[] {
    this.#session.answered(response)
    const { errorCode } = response
    if (errorCode !== 0) {
      const error = brokerError(errorCode, 'Fetch', {
        broker: this.#context.cluster.channel(this.nodeId, 'fetch').address,
      })
      const passing = error.retriable || SESSION_ERRORS.includes(errorCode)
      if (!passing && errorCode !== KafkaCode.UNKNOWN_SERVER_ERROR) throw error
      this.#failed(cursors, error)
      return []
    }
    this.#failures = 0
    const now = performance.now()
    const { filled, bytes } = receive(response, this.#session, this.#sizing, this.nodeId, this.#context)
    for (const cursor of cursors) {
      // All that were not refused are well, including those that an incremental response leaves out.
      if (cursor.retryAt > now || cursor.source !== this) continue
      cursor.failures = 0
      cursor.trouble = undefined
      if (bytes === 0 && !response.throttleTimeMs) cursor.behind = false
    }
    if (bytes > 0) {
      this.#filledAt = now
      // Only a fetch that left records behind is sure not to have waited at the broker.
      if (filled.some((cursor) => cursor.behind)) this.#sizing.observeFetch(bytes, firstByteMs, now)
    }
    for (const cursor of filled) if (this.cursors.delete(cursor)) this.cursors.add(cursor)
    this.#context.observer.fetched?.({
      nodeId: this.nodeId,
      bytes,
      partitions: filled.length,
      durationMs: now - sentAt,
    })
    return filled
  }

  #failed(cursors: Cursor[], error: OdradekError): void {
    const now = performance.now()
    this.#retryAt = now + backoffMs(this.#failures++)
    this.#context.cluster.metadata.requestRefresh()
    for (const cursor of cursors) {
      if (cursor.source !== this) continue
      cursor.trouble = { error, since: cursor.trouble?.since ?? now }
      cursor.preferredReplica = undefined
      this.#context.route(cursor)
    }
  }
}

import { backoffMs, closedError, deadline, sleep } from '../async.ts'
import { isRetriable, OdradekError, quote } from '../errors.ts'
import {
  type AnyApi,
  brokerError,
  FindCoordinator,
  isRetriableCode,
  KafkaCode,
  type ResponseOf,
} from '../protocol/index.ts'
import { formatAddress } from './address.ts'
import type { Channel, Target } from './channel.ts'
import type { Cluster } from './cluster.ts'
import type { CoordinatorLane } from './pool.ts'
import type { Body, SendOptions } from './wire.ts'

const BATCHED_SINCE = 4
const MIN_GAP_MS = 50
const LOOKUPS_BEFORE_ROTATING = 3
/** A coordinator takes a moment to move, and a new cluster to create its offsets topic, which is worth no warning. */
const QUIET_REFUSALS = 8
const QUIET_MS = 4000
/** Refusals further apart than this are separate events. */
const REFUSAL_GAP_MS = 15_000

const LIKELY_CAUSES: Record<string, string | undefined> = {
  COORDINATOR_NOT_AVAILABLE:
    'The topic __consumer_offsets may lack replicas: check offsets.topic.replication.factor and min.insync.replicas against the brokers that are up',
  UNSTABLE_OFFSET_COMMIT: "A producer's open transaction holds offsets for this group",
}

const KEY_TYPES = { group: 0, join: 0, transaction: 1 } as const

/** The coordinator of a group or a transactional id. It borrows the cluster's sockets, so there is nothing to close. */
export class Coordinator {
  readonly #cluster: Cluster
  readonly #key: string
  readonly #lane: CoordinatorLane
  /** For messages. */
  readonly #subject: string
  /** Each is called once, with an error unless the coordinator was found. */
  readonly #waiters = new Set<(error?: unknown) => void>()
  #target: Target | undefined
  /** Requests that are on the target's channel. */
  #pending = 0
  #known = false
  #discovering = false
  #lookupAt = 0
  /** Since the last response from a coordinator. */
  #lookups = 0
  #refusals = { count: 0, firstAt: 0, lastAt: -Infinity }

  /** Under `'transaction'` the key is a transactional id. `'join'` is for the requests that a group's coordinator parks. */
  constructor(cluster: Cluster, key: string, lane: CoordinatorLane = 'group') {
    this.#cluster = cluster
    this.#key = key
    this.#lane = lane
    this.#subject = `${lane === 'transaction' ? 'transactional id' : 'group'} ${quote(key)}`
  }

  /** `host:port` of the last coordinator found. */
  get address(): string {
    return this.#target ? formatAddress(this.#target) : 'an unknown broker'
  }

  /** As `Channel.send`, once the coordinator is found. Only `timeoutMs`, if given, limits the wait for that. */
  async send<A extends AnyApi>(api: A, body: Body<A>, options?: SendOptions): Promise<ResponseOf<A>> {
    const response = await this.#use(options?.timeoutMs, (channel) => channel.send(api, body, options))
    this.#lookups = 0
    return response
  }

  version(api: AnyApi): Promise<number> {
    return this.#use(undefined, (channel) => channel.version(api))
  }

  /** Makes the next request look the coordinator up again. */
  invalidate(): void {
    this.#known = false
  }

  /** Notes an error code that will be retried. A run of them is a warning, whatever succeeds in between. */
  noteRefusal(error: OdradekError): void {
    const now = performance.now()
    if (now - this.#refusals.lastAt > REFUSAL_GAP_MS) this.#refusals = { count: 0, firstAt: now, lastAt: now }
    this.#refusals.lastAt = now
    if (++this.#refusals.count <= QUIET_REFUSALS || now - this.#refusals.firstAt < QUIET_MS) return
    const { code, kafkaCode = '', broker = this.address, topic, partition } = error
    const message = [error.message, LIKELY_CAUSES[kafkaCode], 'Retrying'].filter(Boolean).join('. ')
    this.#cluster.warn(new OdradekError(code, message, { kafkaCode, broker, topic, partition, retriable: true }))
  }

  /** Drops the socket. Pending requests reject as retriable, also those that wait for the lookup. */
  reset(): void {
    this.#channel()?.reset()
    const dropped = new OdradekError('CONNECTION_FAILED', 'The request to the coordinator was withdrawn', {
      retriable: true,
    })
    this.#release(this.#cluster.signal.aborted ? closedError() : dropped)
  }

  #channel(): Channel | undefined {
    return this.#target && this.#cluster.pool.coordinator(this.#target, this.#lane)
  }

  async #use<T>(timeoutMs: number | undefined, use: (channel: Channel) => Promise<T>): Promise<T> {
    const request = (): Promise<T> => {
      this.#pending++
      return use(this.#channel() as Channel).finally(() => this.#pending--)
    }
    try {
      return await (this.#known ? request() : this.#afterDiscovery(timeoutMs, request))
    } catch (error) {
      if (isRetriable(error)) this.invalidate()
      throw error
    }
  }

  #afterDiscovery<T>(timeoutMs: number | undefined, request: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const waiter = (error?: unknown): void => {
        this.#waiters.delete(waiter)
        cancel?.()
        if (error) reject(error)
        else resolve(request())
      }
      const expire = (): void => {
        const message = `No coordinator for ${this.#subject} was found within ${timeoutMs} ms`
        waiter(new OdradekError('REQUEST_TIMED_OUT', message, { retriable: true }))
      }
      const cancel = timeoutMs === undefined ? undefined : deadline(timeoutMs, expire)
      this.#waiters.add(waiter)
      if (!this.#discovering) void this.#discover()
    })
  }

  async #discover(): Promise<void> {
    const cluster = this.#cluster
    this.#discovering = true
    try {
      await cluster.connect()
      for (let attempt = 0; !this.#known && this.#waiters.size > 0; attempt++) {
        const waitMs = this.#lookupAt - performance.now()
        if (waitMs > 0) await sleep(waitMs, cluster.signal)
        try {
          // A broker that is cut off from the rest keeps naming the old coordinator.
          if (++this.#lookups % LOOKUPS_BEFORE_ROTATING === 0) cluster.pool.rotate()
          const target = await this.#lookUp()
          // The old coordinator may never answer.
          if (this.#pending > 0 && formatAddress(target) !== this.address) this.#channel()?.reset()
          this.#target = target
          this.#known = true
        } catch (error) {
          if (!isRetriable(error)) throw error
          if (error.kafkaCode) this.noteRefusal(error)
        }
        this.#lookupAt = performance.now() + backoffMs(this.#known ? 0 : attempt, MIN_GAP_MS)
      }
      this.#discovering = false
      this.#release()
    } catch (error) {
      this.#discovering = false
      this.#release(error)
    }
  }

  async #lookUp(): Promise<Target> {
    const key = this.#key
    const keyType = KEY_TYPES[this.#lane]
    const { response, broker } = await this.#cluster.pool.ask(async (channel) => ({
      response: await channel.send(FindCoordinator, (version) =>
        version >= BATCHED_SINCE ? { keyType, coordinatorKeys: [key] } : { keyType, key },
      ),
      broker: channel.address,
    }))
    const { errorCode, errorMessage, nodeId, host, port } = response.coordinators[0] ?? response
    if (errorCode === 0) return { nodeId, host, port }
    const retriable = isRetriableCode(errorCode) || errorCode === KafkaCode.UNKNOWN_SERVER_ERROR
    const details = { broker, message: errorMessage, retriable }
    throw brokerError(errorCode, `Finding the coordinator of ${this.#subject}`, details)
  }

  #release(error?: unknown): void {
    for (const waiter of Array.from(this.#waiters)) waiter(error)
  }
}

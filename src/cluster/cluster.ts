import { setMaxListeners } from 'node:events'
import { closedError } from '../async.ts'
import { OdradekError } from '../errors.ts'
import type { Channel, Target } from './channel.ts'
import { firstContact } from './first-contact.ts'
import { MetadataCache } from './metadata.ts'
import { type Brokers, type Lane, Pool } from './pool.ts'
import { type RequestInfo, Settings, type TransportOptions } from './settings.ts'

const METADATA_MAX_AGE_MS = 15_000
const WARNING_INTERVAL_MS = 30_000

export interface ClusterOptions extends TransportOptions {
  /** A function is asked again whenever no known broker answers. */
  brokers: Brokers
  /** How soon new partitions and newly matching topics are noticed. The default is 15,000. */
  metadataMaxAgeMs?: number
}

/** None of these may throw. */
export interface ClusterObserver {
  /** Trouble that is being retried. At most once in 30 s for each broker and code. */
  warn(error: OdradekError): void
  /** A background refresh met an error that retrying will not cure. */
  fatal(error: OdradekError): void
  request?(info: RequestInfo): void
}

/** The connections to a Kafka cluster, and what is known about it. */
export class Cluster {
  readonly metadata: MetadataCache
  /** Aborted by `close`. */
  readonly signal: AbortSignal
  readonly requestTimeoutMs: number
  /** Whether the application makes the sockets. */
  readonly customSockets: boolean
  /** @internal */
  readonly pool: Pool
  readonly #settings: Settings
  readonly #observer: ClusterObserver
  readonly #closing = new AbortController()
  readonly #warnedAt = new Map<string, number>()
  #connecting: Promise<void> | undefined
  #connected = false

  constructor(options: ClusterOptions, observer: ClusterObserver) {
    const settings = new Settings(options)
    const { signal } = this.#closing
    setMaxListeners(0, signal)
    this.signal = signal
    this.requestTimeoutMs = settings.requestTimeoutMs
    this.customSockets = settings.socketFactory !== undefined
    this.#settings = settings
    this.#observer = observer
    const warn = this.warn.bind(this)
    this.pool = new Pool(
      { settings, signal, request: observer.request?.bind(observer), trouble: this.#trouble.bind(this), warn },
      options.brokers,
    )
    this.metadata = new MetadataCache({
      pool: this.pool,
      signal,
      maxAgeMs: options.metadataMaxAgeMs ?? METADATA_MAX_AGE_MS,
      connect: () => this.connect(),
      warn,
      fatal: (error) => observer.fatal(error),
    })
  }

  /** Makes the first contact and loads the first metadata. After a failure, the next call tries again. */
  connect(): Promise<void> {
    if (this.signal.aborted) return Promise.reject(closedError())
    this.#connecting ??= this.#bootstrap().catch((error: unknown) => {
      this.#connecting = undefined
      throw error
    })
    return this.#connecting
  }

  /** One socket for each broker and lane, so that nothing waits behind a long-polling fetch. */
  channel(nodeId: number, lane: Lane): Channel {
    return this.pool.channel(nodeId, lane)
  }

  anyChannel(): Channel {
    return this.pool.any()
  }

  /** Passes a warning on, unless one like it was passed on lately. */
  warn(error: OdradekError): void {
    if (this.signal.aborted) return
    const now = performance.now()
    for (const [key, warnedAt] of this.#warnedAt) if (now - warnedAt >= WARNING_INTERVAL_MS) this.#warnedAt.delete(key)
    const key = `${error.code} ${error.kafkaCode} ${error.broker}`
    if (this.#warnedAt.has(key)) return
    this.#warnedAt.set(key, now)
    this.#observer.warn(error)
  }

  /** Ends all sockets and timers now. Pending and later calls reject with `CLOSED`. */
  close(): void {
    this.#closing.abort()
    this.pool.resetAll()
  }

  async #bootstrap(): Promise<void> {
    const { seed, answer } = await firstContact({
      settings: this.#settings,
      signal: this.signal,
      seeds: () => this.pool.seeds(),
      ask: (channel) => this.metadata.load(channel),
    })
    if (this.signal.aborted) throw closedError()
    this.#connected = true
    this.pool.prefer(seed)
    this.metadata.apply(answer)
  }

  #trouble(error: OdradekError, target: Target | undefined, reached: boolean): void {
    // The first contact reports its failures in one error.
    if (!this.#connected) return
    const { code, message, broker, cause, kafkaCode } = error
    const advertised =
      target && target.nodeId >= 0 && !reached && code !== 'AUTHENTICATION_FAILED' && code !== 'INVALID_OPTION'
    const advice = advertised
      ? `. The cluster gave this address for broker ${target.nodeId}: if that broker is up, check its advertised.listeners`
      : ''
    this.warn(new OdradekError(code, `${message}${advice}. Retrying`, { broker, cause, kafkaCode, retriable: true }))
  }
}

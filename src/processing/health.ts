import type { OdradekError } from '../errors.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'
import { MAX_PROCESSING_MS } from './options.ts'
import type { Processing } from './processing.ts'
import type { Health } from './types.ts'

/** A leader change takes less, so a failure that lasts this long is worth a word. */
const FAILING_MS = 5000

export interface Fetched extends TopicPartition {
  /** Why fetches have been failing, and since when. */
  readonly failing: { error: OdradekError; since: number } | undefined
}

/** What differs between the two consumers. */
export interface HealthProbe {
  /** Deals with the application's work that began before `limit`, and gives whether there is any. */
  watch(limit: number): boolean
  /** The partitions that should be fetched now. */
  fetched(): Iterable<Fetched>
  /** What else keeps the consumer from being ready. */
  obstacle(): string | undefined
  /** The reason to give when all is well. */
  activity(): string
}

/** Notices a stuck handler or a failing partition, and answers `health()`. */
export class HealthMonitor {
  readonly #processing: Processing
  readonly #probe: HealthProbe
  readonly #maxProcessingMs: number
  #stuck = false

  constructor(processing: Processing, probe: HealthProbe, maxProcessingMs = MAX_PROCESSING_MS) {
    this.#processing = processing
    this.#probe = probe
    this.#maxProcessingMs = maxProcessingMs
    const tickMs = Math.min(1000, Math.ceil(maxProcessingMs / 10))
    let timer: NodeJS.Timeout | undefined
    processing.lifecycle.on('connect', () => (timer = setInterval(() => this.#tick(tickMs), tickMs)))
    processing.lifecycle.on('dispose', () => clearInterval(timer))
  }

  health(): Health {
    const { error, isClosed } = this.#processing.lifecycle
    const stuck = this.#stuck && `stuck: a handler or hook has run for over ${this.#maxProcessingMs} ms`
    const death = error ? `${error.code}: ${error.message}` : isClosed ? 'closed' : stuck
    if (death) return { live: false, ready: false, reason: death }
    const obstacle = this.#obstacle()
    return { live: true, ready: obstacle === undefined, reason: obstacle ?? this.#probe.activity() }
  }

  #obstacle(): string | undefined {
    const { lifecycle, subscription, failures } = this.#processing
    if (lifecycle.stopping) return 'stopping'
    if (lifecycle.connection !== 'connected')
      return lifecycle.connection === 'none' ? 'not connected yet' : 'connecting'
    if (subscription.isEmpty) return 'no topics: set "topics" or call subscribe()'
    if (subscription.missing.length > 0) return `waiting for topic ${subscription.missing[0]}`
    for (const [key, error] of this.#failing()) return `cannot fetch ${key}: ${error.message}`
    for (const { error } of [...Object.values(failures.outages), failures.outputOutage])
      if (error) return `outage: ${error.message}`
    return this.#probe.obstacle()
  }

  *#failing(): Iterable<[string, OdradekError]> {
    const limit = performance.now() - FAILING_MS
    for (const each of this.#probe.fetched()) {
      if (each.failing && each.failing.since < limit) yield [partitionKey(each), each.failing.error]
    }
  }

  #tick(tickMs: number): void {
    const { pacer, cluster } = this.#processing
    // Readers stamp their work with the pacer's clock, so it is never more than a tick behind.
    this.#stuck = this.#probe.watch(pacer.readClock() - this.#maxProcessingMs - tickMs)
    for (const [, error] of this.#failing()) cluster.warn(error)
  }
}

import { waitAtMost } from '../async.ts'
import type { TopicPartition } from '../partitions.ts'
import { HealthMonitor } from '../processing/health.ts'
import { recordsPerSecond } from '../processing/options.ts'
import { createProcessing, type Processing } from '../processing/processing.ts'
import type { RecordOf } from '../processing/record-types.ts'
import { refuseStream } from '../processing/streams.ts'
import type { Health, TopicDeserializers, Topics } from '../processing/types.ts'
import { ShareBuffer } from './buffer.ts'
import { GroupSettings } from './group-settings.ts'
import { ShareHealth } from './health.ts'
import { Membership } from './membership.ts'
import { checkShareOptions, checkShareRunOptions } from './options.ts'
import { Outcomes } from './outcomes.ts'
import { ACCEPT, REJECT, RELEASE } from './range.ts'
import { type ReaderParts, runHandlers, ShareIterator } from './readers.ts'
import { Router } from './router.ts'
import { IDLE_WAIT_MS } from './session.ts'
import type {
  AnyShareOptions,
  ShareConsumerEvents,
  ShareConsumerOptions,
  ShareRecord,
  ShareRunOptions,
  ShareStats,
} from './types.ts'

/** Reads Kafka topics as a queue (KIP-932). It connects on first use. docs/share-groups.md has the rules. */
export class ShareConsumer<K = Buffer, V = Buffer, T extends TopicDeserializers = {}>
  implements AsyncIterable<RecordOf<K, V, T> & ShareRecord<unknown, unknown>>, AsyncDisposable
{
  readonly #processing: Processing<ShareConsumerEvents>
  readonly #parts: ReaderParts
  readonly #router: Router
  readonly #health: HealthMonitor

  constructor(given: ShareConsumerOptions<K, V, T>) {
    checkShareOptions(given as AnyShareOptions)
    const options = { ...given } as AnyShareOptions
    const { groupId, checkCrc = true, codecs, maxInflatedBytes, closeTimeoutMs = Infinity } = options
    const badRecordAdvice = 'return false for them from "retry.when", or call reject()'
    const processing = createProcessing<ShareConsumerEvents>(this, { ...options, badRecordAdvice }, ['assigned'])
    const { lifecycle, subscription } = processing
    const settings = new GroupSettings(processing, groupId, options.deliveryLimit)
    const buffer = new ShareBuffer(processing, settings, options)
    const decode = { checkCrc, codecs, maxInflatedBytes }
    const identity = () => ({ groupId, memberId: membership.info.memberId })
    const router = new Router({ processing, settings, buffer, decode, identity }, options)
    const membership: Membership = new Membership(processing, router, options)
    const probe = new ShareHealth({ processing, settings, buffer, router, membership }, options)
    this.#processing = processing
    this.#parts = {
      processing,
      buffer,
      membership,
      outcomes: new Outcomes(processing, settings, buffer),
    }
    this.#router = router
    this.#health = new HealthMonitor(processing, probe, options.maxProcessingMs)

    lifecycle.follow({
      async connect() {
        await subscription.connect()
        await membership.checkSupport()
        await settings.refresh()
      },
      async drain() {
        // A fetch in flight may bring records on their last delivery.
        const patienceMs = Math.min(2 * IDLE_WAIT_MS, closeTimeoutMs / 2)
        if (!buffer.ended) await lifecycle.unlessAbandoned(waitAtMost(patienceMs, router.answered()))
        await lifecycle.unlessAbandoned(buffer.emptied())
        buffer.end()
      },
      async leave() {
        await Promise.all([buffer.releases.written().then(() => router.close()), membership.leave()])
        // The last fetch may have brought more.
        await buffer.releases.written()
      },
    })
  }

  /** Resolves once the consumer has closed, for whatever reason. A fatal error goes to the read, and to the `close` event. */
  get closed(): Promise<void> {
    return this.#processing.lifecycle.closed
  }

  /** Optional, as every read connects. Rejects if the brokers cannot be reached, or have no share groups. */
  connect(): Promise<void> {
    return this.#processing.lifecycle.connect()
  }

  /** Sets or replaces the topics. */
  subscribe(topics: Topics): void {
    this.#processing.subscription.replace(topics)
  }

  /** A record is accepted when the loop asks for the next. Leaving the loop releases it, and closes the consumer. */
  [Symbol.asyncIterator](): AsyncIterableIterator<RecordOf<K, V, T> & ShareRecord<unknown, unknown>> {
    refuseStream('Use run(), and await each write in its handler')
    return new ShareIterator(this.#parts) as AsyncIterableIterator<RecordOf<K, V, T> & ShareRecord<unknown, unknown>>
  }

  /** Calls a handler until the consumer closes. A record is accepted when its handler resolves, and released if it throws. */
  async run(options: ShareRunOptions<K, V, T>): Promise<void> {
    const given = options as unknown as ShareRunOptions<unknown, unknown>
    checkShareRunOptions(given)
    runHandlers(this.#parts, given)
    await this.#processing.lifecycle.outcome()
  }

  /** The record in hand is done, whatever the handler or loop body does next. */
  accept(record: ShareRecord<unknown, unknown>): void {
    this.#parts.outcomes.choose(record, ACCEPT, 'accept()')
  }

  /** The record in hand goes back to the group after the backoff, for another delivery. */
  release(record: ShareRecord<unknown, unknown>): void {
    this.#parts.outcomes.choose(record, RELEASE, 'release()')
  }

  /** The record in hand can never be handled, and is not delivered again. */
  reject(record: ShareRecord<unknown, unknown>): void {
    this.#parts.outcomes.choose(record, REJECT, 'reject()')
  }

  /** `Infinity` lifts the limit. */
  setMaxRecordsPerSecond(limit: number): void {
    recordsPerSecond(limit, 'maxRecordsPerSecond')
    this.#processing.failures.throttle.setRate(limit)
  }

  /** The partitions that this member fetches from. Other members may have them too. */
  assignment(): TopicPartition[] {
    return this.#router.assignment
  }

  /** For liveness and readiness probes. It makes no request. */
  health(): Health {
    return this.#health.health()
  }

  /** Counts since the start. It makes no request. */
  stats(): ShareStats {
    return {
      ...this.#parts.outcomes.counts,
      ...this.#router.stats,
      ...this.#processing.failures.counts,
      partitions: this.#router.routes.size,
    }
  }

  /** Gives a function that removes the listener. */
  on<Name extends keyof ShareConsumerEvents>(
    name: Name,
    listener: (event: ShareConsumerEvents[Name]) => unknown,
  ): () => void {
    return this.#processing.reporter.on(name, listener)
  }

  /** Asks for a graceful end: what is in hand finishes and is acknowledged. Safe anywhere, handlers included. */
  stop(): void {
    this.#processing.lifecycle.stop()
  }

  /** Stops and waits, for at most `closeTimeoutMs` before it aborts handlers and releases their records. */
  close(): Promise<void> {
    return this.#processing.lifecycle.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}

import type { Health, Topics } from '../consumer/types.ts'
import type { TopicPartition } from '../partitions.ts'
import { ShareEngine } from './engine.ts'
import { checkShareOptions, checkShareRunOptions } from './options.ts'
import { ACCEPT, REJECT, RELEASE } from './range.ts'
import { ShareIterator, ShareRunner } from './readers.ts'
import type {
  AnyShareOptions,
  ShareConsumerEvents,
  ShareConsumerOptions,
  ShareRecord,
  ShareRunOptions,
  ShareStats,
} from './types.ts'

/** Reads Kafka topics as a queue (KIP-932). It connects on first use. docs/share-groups.md has the rules. */
export class ShareConsumer<K = Buffer, V = Buffer> implements AsyncIterable<ShareRecord<K, V>>, AsyncDisposable {
  readonly #engine: ShareEngine

  constructor(options: ShareConsumerOptions<K, V>) {
    checkShareOptions(options as AnyShareOptions)
    this.#engine = new ShareEngine(this, { ...options } as AnyShareOptions)
  }

  /** Resolves once the consumer has closed, for whatever reason. A fatal error goes to the read, and to the `close` event. */
  get closed(): Promise<void> {
    return this.#engine.lifecycle.closed
  }

  /** Optional, as every read connects. Rejects if the brokers cannot be reached, or have no share groups. */
  connect(): Promise<void> {
    return this.#engine.connect()
  }

  /** Sets or replaces the topics. */
  subscribe(topics: Topics): void {
    this.#engine.subscribe(topics)
  }

  /** A record is accepted when the loop asks for the next. Leaving the loop releases it, and closes the consumer. */
  [Symbol.asyncIterator](): AsyncIterableIterator<ShareRecord<K, V>> {
    return new ShareIterator(this.#engine) as AsyncIterableIterator<ShareRecord<K, V>>
  }

  /** Calls a handler until the consumer closes. A record is accepted when its handler resolves, and released if it throws. */
  async run(options: ShareRunOptions<K, V>): Promise<void> {
    const given = options as ShareRunOptions<unknown, unknown>
    checkShareRunOptions(given)
    const { eachRecord, concurrency = 1 } = given
    this.#engine.beginReading(concurrency, new ShareRunner(this.#engine, eachRecord, concurrency).wake)
    await this.#engine.lifecycle.outcome()
  }

  /** The record in hand is done, whatever the handler or loop body does next. */
  accept(record: ShareRecord<K, V>): void {
    this.#engine.outcomes.choose(record, ACCEPT, 'accept()')
  }

  /** The record in hand goes back to the group, for another delivery. */
  release(record: ShareRecord<K, V>): void {
    this.#engine.outcomes.choose(record, RELEASE, 'release()')
  }

  /** The record in hand can never be handled, and is not delivered again. */
  reject(record: ShareRecord<K, V>): void {
    this.#engine.outcomes.choose(record, REJECT, 'reject()')
  }

  /** The partitions that this member fetches from. Other members may have them too. */
  assignment(): TopicPartition[] {
    return this.#engine.router.assignment
  }

  health(): Health {
    return this.#engine.watchdog.health()
  }

  stats(): ShareStats {
    return this.#engine.stats()
  }

  /** Gives a function that removes the listener. */
  on<Name extends keyof ShareConsumerEvents>(
    name: Name,
    listener: (event: ShareConsumerEvents[Name]) => unknown,
  ): () => void {
    return this.#engine.reporter.on(name, listener)
  }

  /** Asks for a graceful end: what is in hand finishes and is acknowledged. Safe anywhere, handlers included. */
  stop(): void {
    this.#engine.lifecycle.stop()
  }

  /** Stops and waits, for at most `closeTimeoutMs` before it aborts handlers and releases their records. */
  close(): Promise<void> {
    return this.#engine.lifecycle.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}

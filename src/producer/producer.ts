import { unlessAborted } from '../async.ts'
import { callable } from '../client/checks.ts'
import { type Client, createClient, withinTimeout } from '../client/client.ts'
import { topicName } from '../client/topics.ts'
import type { PartitionInfo } from '../cluster/index.ts'
import { OdradekError, quote } from '../errors.ts'
import { ProducerCore } from './core/index.ts'
import { settingsOf } from './options.ts'
import { type Records, Sends } from './sends.ts'
import { SendTracing } from './tracing.ts'
import type { ProducerTransaction } from './transaction.ts'
import { TransactionTurns } from './turns.ts'
import type {
  OpenTransaction,
  Payload,
  ProducerEvents,
  ProducerOptions,
  ProducerRecord,
  ProducerStats,
  SendOptions,
  SendResult,
  Transaction,
} from './types.ts'

/** By default `close` outlasts every send, whose deadline is checked once a second. */
const CLOSE_MARGIN_MS = 3000

/** Writes records to Kafka: once each, in order, and to all in-sync replicas. docs/writing.md is its manual. */
export class Producer<K = Payload, V = Payload> {
  readonly #client: Client
  readonly #core: ProducerCore
  readonly #sends: Sends<K, V>
  readonly #turns: TransactionTurns<K, V> | undefined

  /** Nothing connects until it is needed. */
  constructor(options: ProducerOptions<K, V>) {
    const settings = settingsOf(options)
    const { sendTimeoutMs } = settings
    const closeTimeoutMs = options.closeTimeoutMs ?? sendTimeoutMs + CLOSE_MARGIN_MS
    this.#client = createClient(this, { ...options, closeTimeoutMs }, [])
    const { cluster, lifecycle, reporter } = this.#client
    this.#core = new ProducerCore(cluster, settings, lifecycle.fail)
    const tracing = new SendTracing(this, options.clientId, (warning) => reporter.warn(warning))
    this.#sends = new Sends(this.#core, settings, options.serializers, tracing)
    const { transactions } = this.#core
    if (transactions && settings.transactions) {
      const { requestTimeoutMs } = cluster
      const limits = { transactionTimeoutMs: settings.transactions.timeoutMs, sendTimeoutMs, requestTimeoutMs }
      this.#turns = new TransactionTurns(transactions, this.#sends, limits)
    }
    lifecycle.follow({ connect: () => cluster.connect(), leave: (deadline) => this.#finish(deadline) })
    lifecycle.on('dispose', () => this.#turns?.interrupt(lifecycle.whyClosed))
  }

  /** Resolves after the close, however it came about. */
  get closed(): Promise<void> {
    return this.#client.lifecycle.closed
  }

  /** Optional: it shows at the start whether the brokers can be reached. A transactional id is taken over too. */
  async connect(): Promise<void> {
    const { cluster } = this.#open()
    await cluster.connect()
    const started = this.#core.transactions?.start()
    if (started) await withinTimeout(cluster, 'Starting the transactional id', started)
  }

  /** Copies the record, and resolves when the brokers have it. Each partition keeps the order of the calls. */
  send(record: ProducerRecord<K, V>, options?: SendOptions): Promise<SendResult>
  /** Settles when every record has. If some fail, the `SendError` has each one's result. */
  send(records: readonly ProducerRecord<K, V>[], options?: SendOptions): Promise<SendResult[]>
  send(input: Records<K, V>, options?: SendOptions): Promise<SendResult | SendResult[]> {
    const { lifecycle } = this.#client
    if (lifecycle.stopping) return Promise.reject(lifecycle.whyClosed)
    if (!this.#turns) return this.#sends.send(input, options)
    const message = 'A producer with a "transactionalId" sends only in transactions: use tx.send() inside transaction()'
    return Promise.reject(new OdradekError('INVALID_STATE', message))
  }

  /** Resolves when less than `maxBufferedBytes` is waiting. For callers that do not await each send. */
  async ready(): Promise<void> {
    await this.#sends.serializing
    await this.#core.room()
  }

  /** Resolves when every send so far has settled. Their failures are theirs to report. */
  async flush(): Promise<void> {
    await this.#sends.serializing
    await this.#core.flush()
  }

  /** Commits when `body` has finished, and aborts if it throws. Transactions run one after another. */
  async transaction<T>(body: (transaction: Transaction<K, V>) => T | PromiseLike<T>): Promise<T> {
    callable(body, 'body')
    const transaction = await this.#begin(true)
    let result: T
    try {
      result = await body(transaction)
    } catch (error) {
      await transaction.abort().catch(() => {})
      throw error
    }
    await transaction.commit()
    return result
  }

  /** For a transaction that does not fit in one function. The caller must commit or abort it. */
  async beginTransaction(): Promise<OpenTransaction<K, V>> {
    return this.#begin(false)
  }

  /** A topic's partitions, by index, as the producer knows them. */
  async partitions(topic: string): Promise<PartitionInfo[]> {
    topicName(topic, 'topic')
    const { cluster } = this.#open()
    const partitions = await withinTimeout(cluster, `Describing topic ${quote(topic)}`, this.#core.partitions(topic))
    return structuredClone(partitions) as PartitionInfo[]
  }

  /** How much is waiting to be acknowledged. */
  stats(): ProducerStats {
    return { bufferedBytes: this.#core.bufferedBytes }
  }

  /** Calls `listener` for each such event, until the result is called. */
  on<Name extends keyof ProducerEvents>(name: Name, listener: (event: ProducerEvents[Name]) => unknown): () => void {
    return this.#client.reporter.on(name, listener)
  }

  /** Refuses further sends, waits for those so far and for running transactions, and disconnects. */
  close(): Promise<void> {
    return this.#client.lifecycle.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #open(): Client {
    const { lifecycle } = this.#client
    if (lifecycle.stopping) throw lifecycle.whyClosed
    return this.#client
  }

  #begin(endsItself: boolean): Promise<ProducerTransaction<K, V>> {
    this.#open()
    if (!this.#turns) throw new OdradekError('INVALID_STATE', 'Transactions need the option "transactionalId"')
    return this.#turns.begin(endsItself)
  }

  async #finish(deadline: AbortSignal): Promise<void> {
    const { error } = this.#client.lifecycle
    if (error) return this.#core.close(error)
    await unlessAborted(this.#turns?.close() ?? this.flush(), deadline)
  }
}

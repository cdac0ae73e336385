import { closedError } from '../../async.ts'
import type { Cluster, PartitionInfo } from '../../cluster/index.ts'
import type { OdradekError } from '../../errors.ts'
import { Accumulator } from './accumulator.ts'
import { ProducerIds } from './identities.ts'
import { Sender } from './sender.ts'
import { Transactions } from './transactions.ts'
import type { Completion, CoreSettings, RawRecord, WriteMode } from './types.ts'

export const CORE_DEFAULTS: CoreSettings = {
  mode: { compression: 'none', acks: 'all' },
  idempotence: 'required',
  maxBufferedBytes: 32 * 1024 * 1024,
  /** Within the brokers' default message.max.bytes. */
  maxRequestBytes: 1_000_000,
  sendTimeoutMs: 120_000,
}

/** Writes records on a cluster that someone else owns. It ends when that closes. */
export class ProducerCore {
  /** Set if the settings have `transactions`. */
  readonly transactions: Transactions | undefined
  readonly #settings: CoreSettings
  readonly #accumulator: Accumulator
  readonly #sender: Sender
  readonly #signal: AbortSignal
  #closed = false

  /** `fenced` is called if another producer takes the transactional id, and the core is closed by then. */
  constructor(cluster: Cluster, given: Partial<CoreSettings>, fenced?: (error: OdradekError) => void) {
    const settings = { ...CORE_DEFAULTS, ...given }
    const wake = (): void => this.#sender.wake()
    const accumulator = new Accumulator(cluster, settings, {
      wake,
      failed: (error, transaction) => this.transactions?.recordFailed(error, transaction),
    })
    this.transactions =
      settings.transactions &&
      new Transactions(cluster, settings.transactions, accumulator, {
        wake,
        idle: () => this.#sender.idle(),
        fenced: (error) => {
          this.close(error)
          fenced?.(error)
        },
      })
    const identities = this.transactions ?? new ProducerIds(cluster, settings, accumulator, wake)
    this.#settings = settings
    this.#accumulator = accumulator
    this.#sender = new Sender(cluster, settings, accumulator, identities)
    this.#signal = cluster.signal
    if (this.#signal.aborted) this.close()
    else this.#signal.addEventListener('abort', this.#clusterClosed)
  }

  /** Of the records whose outcome is open, before compression. */
  get bufferedBytes(): number {
    return this.#accumulator.bufferedBytes
  }

  /** Records are still taken, but the caller should wait for `room`. */
  get isFull(): boolean {
    return this.#accumulator.isFull
  }

  /** Copies the record. Modes are compared by reference. A caller with many records can read the clock once, as `now`. */
  append<Token>(
    record: RawRecord,
    completion: Completion<Token>,
    token: Token,
    mode: WriteMode = this.#settings.mode,
    now: number = record.timestamp ?? Date.now(),
  ): void {
    this.#accumulator.append(record, completion, token, mode, now)
  }

  /** By index. It keeps trying while no broker answers. */
  partitions(topic: string): Promise<readonly PartitionInfo[]> {
    return this.#accumulator.topics.describe(topic)
  }

  setMaxBufferedBytes(bytes: number): void {
    this.#accumulator.setMaxBytes(bytes)
  }

  /** Resolves when it is not full. */
  room(): Promise<void> {
    return this.#accumulator.room()
  }

  /** Resolves when the completion of every record so far has been called. It never rejects. */
  flush(): Promise<void> {
    return this.#accumulator.flush()
  }

  /** Fails every record that is held, and every later one. An open transaction is left to time out. */
  close(error: OdradekError = closedError()): void {
    if (this.#closed) return
    this.#closed = true
    this.#signal.removeEventListener('abort', this.#clusterClosed)
    this.#sender.close()
    this.transactions?.close(error)
    this.#accumulator.close(error)
  }

  readonly #clusterClosed = (): void => this.close()
}

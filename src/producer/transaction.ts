import { deferred, waitAtMost, within } from '../async.ts'
import { arrayOf, callable, having, integer, MAX_INT32, must, text } from '../client/checks.ts'
import { topicName } from '../client/topics.ts'
import { asOdradekError, OdradekError } from '../errors.ts'
import { partitionKey } from '../partitions.ts'
import { commitUnknown, type GroupMetadata, type TransactionOffset, type Transactions } from './core/index.ts'
import type { Records, Sends } from './sends.ts'
import type {
  Consumed,
  ConsumedOffset,
  GroupConsumer,
  OpenTransaction,
  ProducerRecord,
  SendOptions,
  SendResult,
} from './types.ts'

/** The producer aborts before the coordinator would, which would fence it too. */
const SHARE_OF_TIMEOUT = 0.9

const checkConsumer = having({ groupMetadata: callable })
const checkGroup = having({
  groupId: text,
  generationId: integer(-1, MAX_INT32),
  memberId: must('a string', (value) => typeof value === 'string'),
})
const checkRecords = arrayOf(
  having({
    topic: topicName,
    partition: integer(0, MAX_INT32),
    offset: must('a bigint of at least -1n', (value) => typeof value === 'bigint' && value >= -1n),
  }),
)

export interface TransactionLimits {
  transactionTimeoutMs: number
  sendTimeoutMs: number
  requestTimeoutMs: number
}

/** One transaction, as the application holds it. Once it has ended, its calls cannot reach the next. */
export class ProducerTransaction<K, V> implements OpenTransaction<K, V> {
  readonly #transactions: Transactions
  readonly #sends: Sends<K, V>
  readonly #limits: TransactionLimits
  readonly #timer: NodeJS.Timeout
  readonly #over = deferred()
  /** What calls reject with from now on. */
  #ended: OdradekError | undefined
  #committing: Promise<void> | undefined
  #aborting: Promise<void> | undefined

  constructor(transactions: Transactions, sends: Sends<K, V>, limits: TransactionLimits) {
    this.#transactions = transactions
    this.#sends = sends
    this.#limits = limits
    const timeoutMs = limits.transactionTimeoutMs
    this.#timer = setTimeout(() => this.interrupt(timedOut(timeoutMs)), timeoutMs * SHARE_OF_TIMEOUT)
  }

  get isOpen(): boolean {
    return this.#ended === undefined
  }

  /** Resolves when the next transaction may begin. */
  get over(): Promise<void> {
    return this.#over.promise
  }

  send(record: ProducerRecord<K, V>, options?: SendOptions): Promise<SendResult>
  send(records: readonly ProducerRecord<K, V>[], options?: SendOptions): Promise<SendResult[]>
  send(input: Records<K, V>, options?: SendOptions): Promise<SendResult | SendResult[]> {
    return this.#ended ? this.#refuse() : reportedByCommit(this.#sends.send(input, options, this.#fail))
  }

  sendOffsets(consumer: GroupConsumer, given: Consumed): Promise<void> {
    if (this.#ended) return this.#refuse()
    try {
      const records = listOf(given)
      checkConsumer(consumer, 'consumer')
      checkRecords(records, 'records')
      if (records.length === 0) return Promise.resolve()
      // A `Consumer` also gives the commits themselves, with their leader epochs and metadata.
      const group: GroupMetadata & { offsets?: TransactionOffset[] } = consumer.groupMetadata(records as never[])
      checkGroup(group, 'consumer.groupMetadata()')
      return this.#transactions.sendOffsets(group.offsets ?? offsetsAfter(records), group)
    } catch (error) {
      this.#fail(asOdradekError(error))
      return reportedByCommit(Promise.reject(error))
    }
  }

  commit(): Promise<void> {
    if (this.#ended) return Promise.reject(this.#ended)
    this.#ended = new OdradekError('INVALID_STATE', 'The transaction has ended. Await its calls before it commits')
    return (this.#committing = this.#commit())
  }

  async abort(): Promise<void> {
    if (!this.#committing) return this.#abort(aborted())
    const committed = await this.#committing.then(
      () => true,
      () => false,
    )
    if (committed) throw new OdradekError('INVALID_STATE', 'The transaction is committed, and cannot be aborted')
  }

  /** Aborts, unless it is too late for that. Whoever holds the transaction learns of it from their next call. */
  interrupt(reason: OdradekError): void {
    if (this.#committing) this.#fail(reason)
    else this.#abort(reason).catch(() => {})
  }

  readonly #fail = (reason: OdradekError): void => this.#transactions.fail(reason)

  /** After an abort the caller has its error, or gets it from `commit`. After a commit, this is the only sign. */
  #refuse(): Promise<never> {
    const refusal = Promise.reject(this.#ended)
    return this.#aborting ? reportedByCommit(refusal) : refusal
  }

  async #commit(): Promise<void> {
    const { sendTimeoutMs } = this.#limits
    await this.#sends.serializing
    try {
      const silence = `It was not confirmed within ${sendTimeoutMs} ms`
      const late = (): OdradekError => commitUnknown(new OdradekError('REQUEST_TIMED_OUT', silence))
      // A record that runs out of time says more than this does, so it goes first.
      await within(sendTimeoutMs + this.#limits.requestTimeoutMs, this.#transactions.commit(), late)
    } catch (thrown) {
      const error = asOdradekError(thrown)
      await this.#abort(error).catch((fatal: OdradekError) => {
        if (fatal.code === 'FENCED' && error.code !== 'SEND_OUTCOME_UNKNOWN') throw fatal
      })
      throw error
    }
    clearTimeout(this.#timer)
    this.#over.resolve()
  }

  /** What is not committed never will be, so there is no need to wait long for a coordinator that is down. */
  #abort(reason: OdradekError): Promise<void> {
    if (this.#aborting) return this.#aborting
    this.#ended ??= reason
    clearTimeout(this.#timer)
    this.#fail(reason)
    // Records that a serializer still holds must meet this transaction's failure, and not join the next.
    const done = Promise.resolve(this.#sends.serializing).then(() => this.#transactions.abort(reason))
    done.then(this.#over.resolve, () => this.#over.resolve())
    return (this.#aborting = waitAtMost(this.#limits.requestTimeoutMs, done))
  }
}

/** A failed call also fails the commit, so leaving it unawaited must not end the process. */
function reportedByCommit<T>(promise: Promise<T>): Promise<T> {
  promise.catch(ignore)
  return promise
}

function ignore(): void {}

function listOf(given: Consumed): readonly ConsumedOffset[] {
  const list: unknown = (given as { records?: unknown } | undefined)?.records ?? given
  return (Array.isArray(list) ? list : [list]) as ConsumedOffset[]
}

function offsetsAfter(records: readonly ConsumedOffset[]): TransactionOffset[] {
  const next = new Map<string, TransactionOffset>()
  for (const { topic, partition, offset } of records) {
    const key = partitionKey({ topic, partition })
    if (offset >= (next.get(key)?.offset ?? -1n)) next.set(key, { topic, partition, offset: offset + 1n })
  }
  return [...next.values()]
}

export function aborted(why = 'The transaction was aborted'): OdradekError {
  return new OdradekError('TRANSACTION_ABORTED', why, { retriable: true })
}

function timedOut(timeoutMs: number): OdradekError {
  return aborted(
    `The transaction is aborted, as it would have outlasted "transactionTimeoutMs" (${timeoutMs} ms). ` +
      'Note that a transaction which is begun inside another waits for that one to end',
  )
}

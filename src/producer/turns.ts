import { deferred, within } from '../async.ts'
import { OdradekError } from '../errors.ts'
import type { Transactions } from './core/index.ts'
import type { Sends } from './sends.ts'
import { aborted, ProducerTransaction, type TransactionLimits } from './transaction.ts'

/** A transactional id has one transaction at a time, so those that are begun meanwhile wait their turn. */
export class TransactionTurns<K, V> {
  readonly #transactions: Transactions
  readonly #sends: Sends<K, V>
  readonly #limits: TransactionLimits
  #last: Promise<void> = Promise.resolve()
  #current: { transaction: ProducerTransaction<K, V>; endsItself: boolean } | undefined
  #closing = false

  constructor(transactions: Transactions, sends: Sends<K, V>, limits: TransactionLimits) {
    this.#transactions = transactions
    this.#sends = sends
    this.#limits = limits
  }

  /** `endsItself` says that a function is running in it, which `close` lets finish. */
  async begin(endsItself: boolean): Promise<ProducerTransaction<K, V>> {
    const over = deferred()
    const started = this.#last.then(async () => {
      // This clears the failure of a start that was refused.
      await this.#transactions.abort()
      await this.#transactions.start()
    })
    this.#last = started.catch(() => {}).then(() => over.promise)
    try {
      await within(this.#limits.sendTimeoutMs, started, () => this.#late())
    } catch (error) {
      over.resolve()
      throw error
    }
    const transaction = new ProducerTransaction(this.#transactions, this.#sends, this.#limits)
    this.#current = { transaction, endsItself }
    void transaction.over.then(() => {
      this.#current = undefined
      over.resolve()
    })
    if (this.#closing) this.#abortUnattended()
    return transaction
  }

  /** Resolves when the transactions so far have ended. Those that nobody has asked to commit are aborted. */
  close(): Promise<void> {
    this.#closing = true
    this.#abortUnattended()
    return this.#last
  }

  /** The producer is closed. */
  interrupt(reason: OdradekError): void {
    this.#current?.transaction.interrupt(reason)
  }

  #abortUnattended(): void {
    const { transaction, endsItself } = this.#current ?? {}
    if (transaction?.isOpen && !endsItself)
      transaction.interrupt(aborted('The producer was closed, which aborted the transaction'))
  }

  #late(): OdradekError {
    const cause = this.#transactions.trouble
    const why = this.#current ? 'an earlier one has not ended' : (cause?.message ?? 'its coordinator did not answer')
    const message = `A transaction could not begin within ${this.#limits.sendTimeoutMs} ms: ${why}`
    return new OdradekError('SEND_TIMED_OUT', message, { cause, retriable: true })
  }
}

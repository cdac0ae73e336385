import { backoffMs, sleep } from '../async.ts'
import type { FailureOutcome } from '../consumer/types.ts'
import { messageOf, OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { type Converted, Decoding } from '../processing/deserialize.ts'
import { FailurePolicy, recordError } from '../processing/failures.ts'
import type { ShareEngine } from './engine.ts'
import { ACCEPT, type Outcome, REJECT, RELEASE } from './range.ts'
import type { Ticket } from './ticket.ts'

/** Decides what becomes of each record in hand. */
export class Outcomes {
  readonly failures: FailurePolicy
  readonly #engine: ShareEngine
  readonly #decoding: Decoding
  /** The outcome that each failed record was given by `onFailure` or the default. */
  readonly #chosen = new WeakMap<object, FailureOutcome>()
  /** Records given up by default since a handler last succeeded. */
  #givenUpInARow = 0
  /** Built when the application first names a record, and kept up from then on. */
  #byRecord: Map<unknown, Ticket> | undefined

  constructor(engine: ShareEngine) {
    const { cluster, options, reporter } = engine
    this.#engine = engine
    this.#decoding = new Decoding(options.deserializers)
    const onFailure: typeof options.onFailure = async (error, record) => {
      const outcome = await (options.onFailure ? options.onFailure(error, record) : this.#byDefault(error))
      this.#chosen.set(error, outcome)
      return outcome
    }
    this.failures = new FailurePolicy(cluster, { ...options, onFailure }, reporter)
  }

  /** Deserializes. False if the record is not for the application after all, and has its outcome. Never rejects. */
  prepare(ticket: Ticket): boolean | Promise<boolean> {
    if (this.#decoding.plain) return this.#present(ticket)
    const converted = this.#decoding.convert([ticket.raw])
    if (Array.isArray(converted)) return this.#adopt(ticket, converted)
    return converted.then((records) => this.#adopt(ticket, records))
  }

  succeeded(ticket: Ticket): void {
    this.#givenUpInARow = 0
    ticket.settle(ACCEPT)
  }

  async handlerFailed(ticket: Ticket, cause: unknown): Promise<void> {
    const { settings, cluster, fail, stopSignal } = this.#engine
    const { deliveryCount, raw } = ticket
    if (ticket.revoked) return
    // The limit may have changed since this member started. The next failure gets to know.
    settings.refresh().catch(fail)
    const last = deliveryCount >= settings.deliveryLimit && !ticket.settled
    const when = last
      ? `its last delivery (${deliveryCount})`
      : `delivery ${deliveryCount} of ${settings.deliveryLimit}`
    const error = recordError('HANDLER_FAILED', raw, `failed on ${when}: ${messageOf(cause)}`, cause)
    if (!last) {
      cluster.warn(error)
      return ticket.settle(RELEASE)
    }
    await this.#applyPolicy(ticket, error)
    // When all records fail, the fault is not theirs, and at full speed the whole topic would be given up.
    if (this.#givenUpInARow > 1) await sleep(backoffMs(this.#givenUpInARow - 2, 100, 5000), stopSignal).catch(() => {})
  }

  release(ticket: Ticket): void {
    if (ticket.settled) return
    if (ticket.deliveryCount >= this.#engine.settings.deliveryLimit) this.reportLastRelease(ticket.raw, 1)
    ticket.settle(RELEASE)
  }

  /** The application's own word on a record. */
  choose(record: unknown, outcome: Outcome, caller: string): void {
    this.#byRecord ??= new Map(Array.from(this.#engine.inbox.inHand, (each) => [each.record, each]))
    const ticket = this.#byRecord.get(record)
    if (!ticket || (ticket.settled && !ticket.revoked)) {
      const problem = ticket
        ? 'was given a record that already has its outcome'
        : 'takes the very record that a handler or loop body was given, before that ends. Await its work there'
      throw new OdradekError('INVALID_STATE', `${caller} ${problem}`)
    }
    if (outcome === RELEASE) this.release(ticket)
    else ticket.settle(outcome)
  }

  finish(ticket: Ticket): void {
    this.#byRecord?.delete(ticket.record)
    this.#engine.inbox.finish(ticket)
  }

  reportLastRelease(first: TopicPartition & { offset: bigint }, count: number): void {
    const others = count > 1 ? `, with the ${count - 1} after it` : ''
    const problem = `was released on its last delivery${others}. The group will not be given it again`
    this.#engine.reporter.warn(recordError('DELIVERY_LIMIT_REACHED', first, problem))
  }

  #adopt(ticket: Ticket, [converted]: Converted[]): boolean | Promise<boolean> {
    if (ticket.revoked || !converted) return false
    if (converted instanceof OdradekError) return this.#applyPolicy(ticket, converted).then(() => false)
    ticket.record.key = converted.key
    ticket.record.value = converted.value
    return this.#present(ticket)
  }

  #present(ticket: Ticket): true {
    this.#engine.inbox.handedOut++
    this.#byRecord?.set(ticket.record, ticket)
    return true
  }

  async #applyPolicy(ticket: Ticket, error: OdradekError): Promise<void> {
    const fatal = await this.failures.settle(error, ticket.record, ticket.raw)
    // Brokers can have a dead-letter topic of their own for rejected records, which would get a second copy.
    if (!fatal) return ticket.settle(this.#chosen.get(error) === 'deadLetter' ? ACCEPT : REJECT)
    this.release(ticket)
    this.#engine.fail(fatal)
  }

  /** Stopping would not save a record on its last delivery, but does save the topic from a wrong deserializer. */
  #byDefault(error: OdradekError): FailureOutcome {
    const { options, reporter } = this.#engine
    if (options.deadLetterTopic !== undefined) return 'deadLetter'
    if (error.code !== 'HANDLER_FAILED') return 'stop'
    const { message, topic, partition, offset, cause } = error
    const advice = 'The group will not be given it again. Set "deadLetterTopic" to keep such records'
    reporter.warn(new OdradekError(error.code, `${message}. ${advice}`, { topic, partition, offset, cause }))
    this.#givenUpInARow++
    return 'skip'
  }
}

import { backoffMs, unlessAborted, waitAtMost } from '../async.ts'
import { callable, fields, must, waitMs } from '../client/checks.ts'
import type { Client } from '../client/client.ts'
import { messageOf, OdradekError } from '../errors.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import { retryMarkOf } from './dead-letter.ts'
import { type FailurePolicy, recordError } from './failures.ts'
import type { Outage, RecordAt } from './outage.ts'
import type { AnyRecord, CommonEvents, Retry } from './types.ts'

/** A record that has been failing for this long is worth a word. */
const LONG_RETRY_MS = 5000
/** How long a stop or revoke waits for a write. After that the record is left uncommitted. */
const WRITE_GRACE_MS = 5000

export const retryCheck = fields(
  {
    attempts: must('a whole number of at least 1, or Infinity', (value) => {
      return value === Infinity || (Number.isSafeInteger(value) && (value as number) >= 1)
    }),
    backoffMs: waitMs,
    maxBackoffMs: waitMs,
    when: callable,
  },
  { retries: 'Use "attempts"' },
)

export type RetryPlan = Required<Omit<Retry, 'when'>> & Pick<Retry, 'when'>

/** What `retry` leaves out is taken from `base`. */
export function retryPlan(retry: Retry = {}, base: Retry = {}): RetryPlan {
  const first = retry.backoffMs ?? base.backoffMs ?? 100
  return {
    attempts: retry.attempts ?? base.attempts ?? 3,
    backoffMs: first,
    maxBackoffMs: retry.maxBackoffMs ?? base.maxBackoffMs ?? Math.max(5000, first),
    when: retry.when ?? base.when,
  }
}

/** What is known of a record or batch from one failure to the next. */
export class FailureHistory {
  readonly since = performance.now()
  /** It would have been given up, but for an outage. */
  held = false
  /** Its latest call began during an outage. */
  probing = false
}

export interface FailedCall {
  readonly at: RecordAt
  /** What `retry.when` and `onFailure` are shown. */
  readonly record: AnyRecord
  readonly error: OdradekError
  readonly attempt: number
  readonly history: FailureHistory
  /** No later record of its partition can be tried before it. */
  readonly blocks: boolean
  /** Nor can any record of another partition. */
  blocksAll?(): boolean
  readonly stopping: AbortSignal
  /** Whether a seek or the loss of its partition has made it someone else's. */
  voided(): boolean
  /** The record as it is in the log. */
  original(): ConsumerRecord
  /** The application's part is over, and the wait that follows is for Kafka. */
  writing(): void
}

/** A number is the backoff before another attempt. `left` is not done and not a failure. An error stops the consumer. */
export type AfterCall = number | 'done' | 'left' | OdradekError

/** Takes a failure of a handler or deserializer to its next step: a retry, a retry topic, or being given up. */
export class Retries {
  readonly plan: RetryPlan
  /** Set where it has a use: if records can be dead-lettered, or are retried without end. */
  readonly outage: Outage | undefined
  readonly #client: Client<CommonEvents>
  readonly #failures: FailurePolicy

  constructor(
    parts: Client<CommonEvents> & { failures: FailurePolicy },
    source: keyof FailurePolicy['outages'],
    plan: RetryPlan,
  ) {
    const { failures } = parts
    this.plan = plan
    this.outage = failures.writesLetters || plan.attempts === Infinity ? failures.outages[source] : undefined
    this.#client = parts
    this.#failures = failures
  }

  /** Whether an outage may make further attempts at this topic's records wait. */
  slows(topic: string): boolean {
    return this.outage !== undefined && this.#failures.nextRetryTopic(topic) === undefined
  }

  async recordFailed(call: FailedCall): Promise<AfterCall> {
    const { at, error, attempt, history } = call
    // A retry topic gathers the bad records, so only those that were sent there by an outage can show one.
    const isGathered = this.#failures.isRetryTopic(at.topic) && !retryMarkOf(call.record)?.inOutage
    const outage = isGathered && !this.outage?.active ? undefined : this.outage
    const again = this.plan.when === undefined || (await this.#asksForRetry(call))
    if (again instanceof OdradekError) return again
    if (call.voided()) return 'left'
    if (!again) {
      outage?.excused(at)
      return this.giveUp(call)
    }
    // A call that began in an outage says nothing about the time after it.
    if (history.probing && !outage?.active) return this.#retry(call)
    if (attempt < this.plan.attempts) {
      outage?.failed(at, error)
      return this.#retry(call)
    }
    const retryTopic = this.#failures.nextRetryTopic(at.topic)
    if (retryTopic) {
      outage?.failed(at, error)
      return this.#written(call, this.#failures.retryLater(retryTopic, error, call.original(), outage?.active === true))
    }
    // `onFailure` is not asked again for each probe.
    if (history.held) return outage?.mayGiveUp(at, error, call.blocks) === false ? this.#retry(call) : this.giveUp(call)
    return this.giveUp(call, outage)
  }

  /** Gives the backoff before the batch is tried again whole, or undefined if its bad record is to be looked for. */
  async batchFailed(call: FailedCall): Promise<number | undefined | OdradekError> {
    if (call.attempt >= this.plan.attempts) return undefined
    const again = this.plan.when === undefined || (await this.#asksForRetry(call))
    return again === true ? this.#retry(call) : again || undefined
  }

  /** Does what the options say, unless `outage` holds the record. */
  async giveUp(call: FailedCall, outage?: Outage): Promise<AfterCall> {
    const { at, error } = call
    const outcome = await this.#failures.decide(error, call.record)
    if (outcome instanceof OdradekError) return outcome
    if (outcome !== 'deadLetter') outage?.excused(at)
    else if (call.voided()) return 'left'
    else if (outage?.mayGiveUp(at, error, call.blocks) === false) {
      call.history.held = true
      return this.#retry(call)
    }
    return this.#written(
      call,
      this.#failures.carryOut(outcome, error, () => call.original()),
    )
  }

  async #asksForRetry({ at, error, record }: FailedCall): Promise<boolean | OdradekError> {
    try {
      return Boolean(await this.plan.when?.(error.cause, record))
    } catch (cause) {
      return recordError('HOOK_FAILED', at, `failed, and retry.when threw: ${messageOf(cause)}`, cause)
    }
  }

  #retry(call: FailedCall): number {
    const { error, attempt, history } = call
    const { attempts, backoffMs: firstMs, maxBackoffMs } = this.plan
    if (attempts === Infinity && call.blocksAll?.()) this.outage?.blocked(error)
    const delayMs = Math.round(backoffMs(Math.min(attempt, attempts) - 1, firstMs, maxBackoffMs))
    if (performance.now() + delayMs - history.since > LONG_RETRY_MS && !this.outage?.active) {
      this.#failures.warnRarely('STILL_RETRYING', `${error.message}. It is still being retried`, error)
    }
    this.#client.reporter.emit('retry', { error, attempt, delayMs })
    return delayMs
  }

  /** A write outlasts any outage of Kafka, but a stop or revoke must not. */
  async #written(call: FailedCall, write: Promise<unknown>): Promise<AfterCall> {
    let after: AfterCall = 'left'
    const ended = write.then((result) => (after = result instanceof OdradekError ? result : 'done'))
    call.writing()
    await unlessAborted(ended, call.stopping)
    if (after === 'left') await waitAtMost(WRITE_GRACE_MS, this.#client.lifecycle.unlessAbandoned(ended))
    return after
  }
}

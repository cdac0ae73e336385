import { messageOf, OdradekError } from '../errors.ts'
import { describe } from '../processing/dead-letter.ts'
import { type Converted, Rejection } from '../processing/deserialize.ts'
import { recordError } from '../processing/failures.ts'
import type { Outage } from '../processing/outage.ts'
import type { Processing } from '../processing/processing.ts'
import { type RetryPlan, retryPlan } from '../processing/retries.ts'
import type { FailureOutcome, Retry } from '../processing/types.ts'
import type { ConsumerRecord } from '../protocol/records/index.ts'
import type { ShareBuffer } from './buffer.ts'
import type { GroupSettings } from './group-settings.ts'
import { type InFlightRecord, ShareContext } from './in-flight.ts'
import { ACCEPT, type Outcome, REJECT, RELEASE } from './range.ts'

const BACKOFF_MS = 1000
const MAX_BACKOFF_MS = 8000

/** Decides how each record in flight is acknowledged. */
export class Outcomes {
  readonly #processing: Processing
  readonly #settings: GroupSettings
  readonly #buffer: ShareBuffer
  #delivered = 0
  #retries = 0
  #plan: RetryPlan
  #outageEndedAt = -Infinity
  /** Built when the application first names a record, and kept up from then on. */
  #byRecord: Map<unknown, InFlightRecord> | undefined

  constructor(processing: Processing, settings: GroupSettings, buffer: ShareBuffer) {
    this.#plan = planOf(processing.retry)
    processing.reporter.on('outageEnded', () => (this.#outageEndedAt = processing.pacer.readClock()))
    this.#processing = processing
    this.#settings = settings
    this.#buffer = buffer
  }

  get counts(): { records: number; retries: number } {
    return { records: this.#delivered, retries: this.#retries }
  }

  /** For `run`, whose settings come before the constructor's. */
  configure(retry: Retry | undefined): void {
    this.#plan = planOf(this.#processing.retry, retry)
  }

  /** A record that may have no other delivery had better be finished, so its handler is not told of a stop. */
  contextOf(inFlight: InFlightRecord): ShareContext {
    const last = this.#settings.mayBeLast(inFlight.range)
    return new ShareContext(inFlight, last ? undefined : this.#processing.lifecycle.stopSignal)
  }

  /** Deserializes. False if the record is not for the application after all, and has its outcome. Never rejects. */
  prepare(inFlight: InFlightRecord): boolean | Promise<boolean> {
    const { deserializer } = this.#processing
    if (deserializer.plain) return this.#present(inFlight)
    const converted = deserializer.convert([inFlight.record as ConsumerRecord])
    if (Array.isArray(converted)) return this.#adopt(inFlight, converted)
    return converted.then((records) => {
      if (!(records[0] instanceof OdradekError)) succeeded(this.#processing.failures.outages.deserializer, inFlight)
      return this.#adopt(inFlight, records)
    })
  }

  /** Accepts the record, unless the application chose otherwise. */
  done(inFlight: InFlightRecord): void {
    if (!inFlight.decided) this.#accept(inFlight)
    this.drop(inFlight)
  }

  /** Releases the record, unless it has another outcome. */
  drop(inFlight: InFlightRecord): void {
    this.#byRecord?.delete(inFlight.record)
    this.#buffer.finish(inFlight)
  }

  async handlerFailed(inFlight: InFlightRecord, cause: unknown): Promise<void> {
    if (inFlight.aborted) return
    const error = this.#errorOf(inFlight, 'failed', cause)
    if (inFlight.decided) this.#processing.cluster.warn(error)
    else await this.#failed(inFlight, error, this.#processing.failures.outages.handler)
  }

  /** The application's own word on a record. */
  choose(record: unknown, outcome: Outcome, caller: string): void {
    this.#byRecord ??= new Map(this.#buffer.inFlight.map((each) => [each.record, each]))
    const inFlight = this.#byRecord.get(record)
    if (!inFlight || (inFlight.decided && !inFlight.aborted)) {
      const problem = inFlight
        ? 'was given a record that already has its outcome'
        : 'takes the very record that a handler or loop body was given, before that ends. Await its work there'
      throw new OdradekError('INVALID_STATE', `${caller} ${problem}`)
    }
    if (inFlight.aborted) return
    if (outcome === ACCEPT) return this.#accept(inFlight)
    if (outcome === RELEASE) return this.#release(inFlight)
    inFlight.acknowledge(REJECT)
    this.#processing.failures.outages.handler.excused(inFlight.raw)
  }

  #accept(inFlight: InFlightRecord): void {
    inFlight.acknowledge(ACCEPT)
    succeeded(this.#processing.failures.outages.handler, inFlight)
  }

  /** A loop has no other way to say that a record failed, so a release counts towards an outage. */
  #release(inFlight: InFlightRecord): void {
    const outage = this.#processing.failures.outages.handler
    if (!this.#triesAgain(inFlight, this.#errorOf(inFlight, 'was released'), outage))
      this.#buffer.releases.now(inFlight)
  }

  async #failed(inFlight: InFlightRecord, error: OdradekError, outage: Outage): Promise<void> {
    const { cluster, lifecycle } = this.#processing
    // The handler may have thrown because of the stop.
    const last = this.#settings.isLast(inFlight) && this.#settings.mayBeLast(inFlight.range)
    if (lifecycle.stopping && !last) return this.#buffer.releases.now(inFlight)
    const { when } = this.#plan
    let bad: boolean
    try {
      bad = when !== undefined && !(await when(error.cause, inFlight.record))
    } catch (cause) {
      const problem = `failed, and retry.when threw: ${messageOf(cause)}`
      return lifecycle.fail(recordError('HOOK_FAILED', inFlight.raw, problem, cause))
    }
    if (inFlight.decided) return
    if (bad) outage.excused(inFlight.raw)
    else if (this.#triesAgain(inFlight, error, outage)) return cluster.warn(error)
    await this.#giveUp(inFlight, error)
  }

  /** Counts a failure. True if the record gets another delivery, as in an outage it does even after its last. */
  #triesAgain(inFlight: InFlightRecord, error: OdradekError, outage: Outage): boolean {
    const last = this.#settings.isLast(inFlight)
    if (last && this.#processing.lifecycle.stopping) return false
    // A call that began before an outage ended says nothing about the time after it.
    if (inFlight.since >= this.#outageEndedAt) {
      if (!last) outage.failed(inFlight.raw, error)
      else if (outage.mayGiveUp(inFlight.raw, error)) return false
    }
    const attempt = inFlight.deliveryCount
    const delayMs = Math.min(this.#plan.maxBackoffMs, this.#plan.backoffMs * 2 ** Math.min(30, attempt - 1))
    this.#buffer.releases.after(delayMs, inFlight, outage)
    this.#retries++
    this.#processing.reporter.emit('retry', { error, attempt, delayMs })
    return true
  }

  #errorOf(inFlight: InFlightRecord, verb: 'failed' | 'was released', cause?: unknown): OdradekError {
    const { deliveryCount, raw } = inFlight
    const { deliveryLimit } = this.#settings
    const delivery =
      deliveryCount < deliveryLimit
        ? `delivery ${deliveryCount} of ${deliveryLimit}`
        : `its last delivery (${deliveryCount})`
    const problem = verb === 'failed' ? `failed on ${delivery}: ${describe(cause)}` : `${verb} on ${delivery}`
    return recordError('HANDLER_FAILED', raw, problem, cause)
  }

  #adopt(inFlight: InFlightRecord, [converted]: Converted[]): boolean | Promise<boolean> {
    if (inFlight.aborted || !converted) return false
    if (converted instanceof OdradekError) {
      const { deserializer } = this.#processing.failures.outages
      const failed =
        converted instanceof Rejection
          ? this.#failed(inFlight, converted, deserializer)
          : this.#giveUp(inFlight, converted)
      return failed.then(() => false)
    }
    inFlight.record.key = converted.key
    inFlight.record.value = converted.value
    return this.#present(inFlight)
  }

  #present(inFlight: InFlightRecord): true {
    this.#delivered++
    this.#byRecord?.set(inFlight.record, inFlight)
    return true
  }

  async #giveUp(inFlight: InFlightRecord, error: OdradekError): Promise<void> {
    const { failures, lifecycle } = this.#processing
    const outcome = await failures.decide(error, inFlight.record, () => this.#byDefault(error))
    if (outcome === 'deadLetter') return this.#buffer.releases.deadLetter(inFlight, error)
    const result = typeof outcome === 'string' ? await failures.carryOut(outcome, error, () => inFlight.raw) : outcome
    if (typeof result === 'string') return inFlight.acknowledge(REJECT)
    this.#buffer.releases.now(inFlight)
    lifecycle.fail(result)
  }

  /** Stopping would not save a record on its last delivery, but does save the topic from a wrong deserializer. */
  #byDefault({ code, message, topic, partition, offset, cause }: OdradekError): FailureOutcome {
    if (code !== 'HANDLER_FAILED') return 'stop'
    const advice = 'The group will not be given it again. Set "deadLetterTopic" to keep such records'
    this.#processing.reporter.warn(new OdradekError(code, `${message}. ${advice}`, { topic, partition, offset, cause }))
    return 'skip'
  }
}

function planOf(base: Retry = {}, retry: Retry = {}): RetryPlan {
  const backoffMs = retry.backoffMs ?? base.backoffMs ?? BACKOFF_MS
  return retryPlan(retry, {
    ...base,
    backoffMs,
    maxBackoffMs: base.maxBackoffMs ?? Math.max(backoffMs, MAX_BACKOFF_MS),
  })
}

function succeeded(outage: Outage, { deliveryCount, raw }: InFlightRecord): void {
  if (deliveryCount > 1) outage.recovered(raw)
  else outage.succeeded()
}

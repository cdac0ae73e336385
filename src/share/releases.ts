import type { OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { recordError } from '../processing/failures.ts'
import type { Outage } from '../processing/outage.ts'
import type { Processing } from '../processing/processing.ts'
import type { GroupSettings } from './group-settings.ts'
import type { InFlightRecord } from './in-flight.ts'
import { ACCEPT, RELEASE } from './range.ts'

/**
 * Gives records back for another delivery. The broker delivers a released record again at once, and drops it if that
 * was its last delivery. So a failed record is held for a while first, and one that the broker might drop is delivered
 * again by this member, or goes to the dead-letter topic.
 */
export class Releases {
  readonly #processing: Processing
  readonly #settings: GroupSettings
  readonly #onRetry: () => void
  /** What each timer does if it cannot be waited for. */
  readonly #delayed = new Map<NodeJS.Timeout, () => void>()
  readonly #retries: { inFlight: InFlightRecord; outage: Outage }[] = []
  readonly #writes = new Set<Promise<void>>()

  /** `onRetry` is called when `takeRetry` has something. */
  constructor(processing: Processing, settings: GroupSettings, onRetry: () => void) {
    this.#processing = processing
    this.#settings = settings
    this.#onRetry = onRetry
  }

  /** Records whose backoff is over, and that this member delivers again. */
  get retries(): number {
    return this.#retries.length
  }

  takeRetry(now: number): InFlightRecord | undefined {
    const [next] = this.#retries
    if (!next || !this.#processing.failures.throttle.admitsRetry(next.outage)) return undefined
    this.#retries.shift()
    return next.inFlight.again(now)
  }

  /** `outage` paces the delivery, if this member makes it. */
  after(ms: number, inFlight: InFlightRecord, outage: Outage): void {
    if (this.#processing.lifecycle.stopping) return this.now(inFlight)
    if (!inFlight.decide()) return
    // The limit may have changed since this member started. The next failure gets to know.
    this.#settings.refresh().catch(this.#processing.lifecycle.fail)
    if (this.#staysHere(inFlight, outage)) this.#retryAfter(ms, inFlight, outage)
    else this.#delay(ms, inFlight.range.reserveRelease(inFlight.index))
  }

  now(inFlight: InFlightRecord): void {
    if (inFlight.decide()) this.#release(inFlight)
  }

  /** The record stays locked until it is written, and no handler waits for that. */
  deadLetter(inFlight: InFlightRecord, error: OdradekError): void {
    if (inFlight.decide()) this.#write(inFlight, error)
  }

  /** Ends every backoff. */
  flush(): void {
    for (const [timer, release] of this.#delayed) {
      clearTimeout(timer)
      release()
    }
    this.#delayed.clear()
    for (const { inFlight } of this.#retries.splice(0)) this.#release(inFlight)
  }

  /** Resolves when the dead letters begun so far have been written, or have failed. */
  async written(): Promise<void> {
    await Promise.all(this.#writes)
  }

  /** Says that `count` records from `first` on were released, and may not come again. */
  reportDropped(first: TopicPartition & { offset: bigint }, count: number, why?: OdradekError): void {
    const others = count > 1 ? `, with the ${count - 1} after it` : ''
    const problem = this.#settings.limitKnown
      ? `was released on its last delivery${others}. The group will not be given it again`
      : `was released on what may be its last delivery${others}. If so, the group will not be given it again`
    const advice = why?.message ?? 'Set "deadLetterTopic" to keep such records'
    this.#processing.reporter.warn(recordError('DELIVERY_LIMIT_REACHED', first, `${problem}. ${advice}`, why))
  }

  /** Whether to save the record's deliveries at the broker for whoever has it after a stop. */
  #staysHere({ range, deliveryCount }: InFlightRecord, outage: Outage): boolean {
    if (this.#settings.mayBeLast(range) || deliveryCount > range.deliveryCount) return true
    // A deserializer that keeps failing ends in a stop.
    if (outage === this.#processing.failures.outages.deserializer) return true
    // The outage may be this member's alone, so the others get every delivery but the last.
    return outage.active && !this.#settings.canSpare(range)
  }

  #retryAfter(ms: number, inFlight: InFlightRecord, outage: Outage): void {
    const retry = (): void => {
      this.#retries.push({ inFlight, outage })
      this.#onRetry()
    }
    this.#delay(ms, retry, () => this.#release(inFlight))
  }

  #delay(ms: number, due: () => void, early = due): void {
    const timer = setTimeout(() => {
      this.#delayed.delete(timer)
      due()
    }, ms)
    this.#delayed.set(timer, early)
  }

  #release(inFlight: InFlightRecord): void {
    if (!this.#settings.mayBeLast(inFlight.range) || !this.#processing.failures.writesLetters)
      return this.#letGo(inFlight)
    this.#write(inFlight, recordError('DELIVERY_LIMIT_REACHED', inFlight.raw, 'was not done, and had no delivery left'))
  }

  #write(inFlight: InFlightRecord, error: OdradekError): void {
    const { failures, cluster, lifecycle } = this.#processing
    const write = failures.deadLetter(error, inFlight.raw).then((failure) => {
      this.#writes.delete(write)
      // Brokers can have a dead-letter topic of their own for rejected records, which would get a second copy.
      if (!failure) return inFlight.range.acknowledge(inFlight.index, ACCEPT)
      this.#letGo(inFlight, failure)
      if (!cluster.signal.aborted) lifecycle.fail(failure)
    })
    this.#writes.add(write)
  }

  #letGo({ range, index, raw }: InFlightRecord, why?: OdradekError): void {
    if (this.#settings.mayBeLast(range)) this.reportDropped(raw, 1, why)
    range.acknowledge(index, RELEASE)
  }
}

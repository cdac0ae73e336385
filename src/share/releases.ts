import type { OdradekError } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { recordError } from '../processing/failures.ts'
import type { Processing } from '../processing/processing.ts'
import type { GroupSettings } from './group-settings.ts'
import type { InFlightRecord } from './in-flight.ts'
import { ACCEPT, RELEASE } from './range.ts'

const BACKOFF_MS = 1000
const MAX_BACKOFF_MS = 8000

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
  readonly #retries: InFlightRecord[] = []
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
    return this.#retries.shift()?.again(now)
  }

  afterBackoff(inFlight: InFlightRecord): void {
    if (this.#processing.lifecycle.stopping) return this.now(inFlight)
    if (!inFlight.decide()) return
    // The limit may have changed since this member started. The next failure gets to know.
    this.#settings.refresh().catch(this.#processing.lifecycle.fail)
    const ms = Math.min(MAX_BACKOFF_MS, BACKOFF_MS * 2 ** (inFlight.deliveryCount - 1))
    if (this.#settings.mayBeLast(inFlight.range)) this.#retryAfter(ms, inFlight)
    else this.#delay(ms, inFlight.range.reserveRelease(inFlight.index))
  }

  now(inFlight: InFlightRecord): void {
    if (inFlight.decide()) this.#release(inFlight)
  }

  /** Ends every backoff. */
  flush(): void {
    for (const [timer, release] of this.#delayed) {
      clearTimeout(timer)
      release()
    }
    this.#delayed.clear()
    for (const each of this.#retries.splice(0)) this.#release(each)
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

  #retryAfter(ms: number, inFlight: InFlightRecord): void {
    const retry = (): void => {
      this.#retries.push(inFlight)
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
    const { range, index, raw } = inFlight
    const { failures } = this.#processing
    if (!this.#settings.mayBeLast(range)) return range.acknowledge(index, RELEASE)
    const drop = (why?: OdradekError): void => {
      this.reportDropped(raw, 1, why)
      range.acknowledge(index, RELEASE)
    }
    if (!failures.writesLetters) return drop()
    const error = recordError('DELIVERY_LIMIT_REACHED', raw, 'was not done, and had no delivery left')
    const write = failures.deadLetter(error, raw).then((failure) => {
      this.#writes.delete(write)
      if (failure) drop(failure)
      else range.acknowledge(index, ACCEPT)
    })
    this.#writes.add(write)
  }
}

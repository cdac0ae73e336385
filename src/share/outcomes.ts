import { backoffMs, sleep } from '../async.ts'
import { messageOf, OdradekError } from '../errors.ts'
import type { Converted } from '../processing/deserialize.ts'
import { recordError } from '../processing/failures.ts'
import type { Processing } from '../processing/processing.ts'
import type { FailureOutcome } from '../processing/types.ts'
import type { ShareBuffer } from './buffer.ts'
import type { GroupSettings } from './group-settings.ts'
import type { InFlightRecord } from './in-flight.ts'
import { ACCEPT, type Outcome, REJECT, RELEASE } from './range.ts'

/** Decides how each record in flight is acknowledged. */
export class Outcomes {
  readonly #processing: Processing
  readonly #settings: GroupSettings
  readonly #buffer: ShareBuffer
  #delivered = 0
  /** Records given up by default since a handler last succeeded. */
  #givenUpInARow = 0
  /** Built when the application first names a record, and kept up from then on. */
  #byRecord: Map<unknown, InFlightRecord> | undefined

  constructor(processing: Processing, settings: GroupSettings, buffer: ShareBuffer) {
    this.#processing = processing
    this.#settings = settings
    this.#buffer = buffer
  }

  /** How many records the application has been given. */
  get delivered(): number {
    return this.#delivered
  }

  /** Deserializes. False if the record is not for the application after all, and has its outcome. Never rejects. */
  prepare(inFlight: InFlightRecord): boolean | Promise<boolean> {
    const { deserializer } = this.#processing
    if (deserializer.plain) return this.#present(inFlight)
    const converted = deserializer.convert([inFlight.raw])
    if (Array.isArray(converted)) return this.#adopt(inFlight, converted)
    return converted.then((records) => this.#adopt(inFlight, records))
  }

  /** Accepts the record, unless the application chose otherwise. */
  done(inFlight: InFlightRecord): void {
    this.#givenUpInARow = 0
    inFlight.acknowledge(ACCEPT)
    this.drop(inFlight)
  }

  /** Releases the record, unless it has another outcome. */
  drop(inFlight: InFlightRecord): void {
    this.#byRecord?.delete(inFlight.record)
    this.#buffer.finish(inFlight)
  }

  async handlerFailed(inFlight: InFlightRecord, cause: unknown): Promise<void> {
    const { cluster, lifecycle } = this.#processing
    const settings = this.#settings
    const { deliveryCount } = inFlight
    if (inFlight.aborted) return
    const last = settings.isLast(inFlight) && !inFlight.decided
    const when = last
      ? `its last delivery (${deliveryCount})`
      : `delivery ${deliveryCount} of ${settings.deliveryLimit}`
    const error = recordError('HANDLER_FAILED', inFlight.raw, `failed on ${when}: ${messageOf(cause)}`, cause)
    if (!last) {
      cluster.warn(error)
      return this.#buffer.releases.afterBackoff(inFlight)
    }
    await this.#giveUp(inFlight, error)
    // When all records fail, the fault is not theirs, and at full speed the whole topic would be given up.
    if (this.#givenUpInARow < 2) return
    await sleep(backoffMs(this.#givenUpInARow - 2, 100, 5000), lifecycle.stopSignal).catch(() => {})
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
    if (outcome !== RELEASE) inFlight.acknowledge(outcome)
    else if (this.#settings.isLast(inFlight)) this.#buffer.releases.now(inFlight)
    else this.#buffer.releases.afterBackoff(inFlight)
  }

  #adopt(inFlight: InFlightRecord, [converted]: Converted[]): boolean | Promise<boolean> {
    if (inFlight.aborted || !converted) return false
    if (converted instanceof OdradekError) return this.#giveUp(inFlight, converted).then(() => false)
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
    const result = await failures.giveUp(error, inFlight.record, inFlight.raw, () => this.#byDefault(error))
    // Brokers can have a dead-letter topic of their own for rejected records, which would get a second copy.
    if (typeof result === 'string') return inFlight.acknowledge(result === 'deadLetter' ? ACCEPT : REJECT)
    this.#buffer.releases.now(inFlight)
    lifecycle.fail(result)
  }

  /** Stopping would not save a record on its last delivery, but does save the topic from a wrong deserializer. */
  #byDefault({ code, message, topic, partition, offset, cause }: OdradekError): FailureOutcome {
    if (code !== 'HANDLER_FAILED') return 'stop'
    const advice = 'The group will not be given it again. Set "deadLetterTopic" to keep such records'
    this.#processing.reporter.warn(new OdradekError(code, `${message}. ${advice}`, { topic, partition, offset, cause }))
    this.#givenUpInARow++
    return 'skip'
  }
}

import { Alarm } from '../async.ts'
import type { Outage } from './outage.ts'

/** Time that was not used is made up for, up to this much, since timers fire late. */
const SLACK_MS = 30
const BATCHES_PER_SECOND = 20

/** Says when the application may be given more: under its rate limit, and during an outage of its handler. */
export class Throttle {
  readonly #outage: Outage | undefined
  readonly #alarm = new Alarm(() => this.ease())
  #listener: () => void = () => {}
  #perSecond = Infinity
  /** When the records so far are paid for. */
  #paidAt: number | undefined
  /** The reader's count when it was last admitted, until what it then took has been charged. */
  #admittedAt: number | undefined

  /** With no `outage`, only the rate counts. */
  constructor(outage: Outage | undefined, perSecond = Infinity) {
    this.#outage = outage
    this.#perSecond = perSecond
  }

  /** False while `admits` would always say yes, so that a quick reader need not ask. */
  get on(): boolean {
    return this.#perSecond !== Infinity || this.#outage?.active === true
  }

  /** The most records that a batch should have. */
  get batchRecords(): number {
    return Math.ceil(this.#perSecond / BATCHES_PER_SECOND)
  }

  /** `listener` is called when a refusal may have ended. */
  onOpen(listener: () => void): void {
    this.#listener = listener
  }

  setRate(perSecond: number): void {
    const now = performance.now()
    const owed = Math.max(0, (this.#paidAt ?? now) - now) * this.#perSecond
    this.#paidAt = owed > 0 && owed < Infinity ? now + owed / perSecond : undefined
    this.#admittedAt = undefined
    this.#perSecond = perSecond
    this.ease()
  }

  /** Whether new records may be taken. `taken` counts all that the reader has taken so far, so asking costs nothing. */
  admits(taken: number): boolean {
    const now = performance.now()
    const records = taken - (this.#admittedAt ?? taken)
    if (records > 0) this.#outage?.started('new')
    this.#paidAt = (this.#paidAt ?? now) + (records * 1000) / this.#perSecond
    this.#admittedAt = undefined
    if (!this.#isDue(Math.max(this.#paidAt - now, this.#outage?.delayMs('new') ?? 0))) return false
    this.#paidAt = Math.max(this.#paidAt, now - SLACK_MS)
    this.#admittedAt = taken
    return true
  }

  ease(): void {
    this.#listener()
  }

  /** Whether a record that has failed may be tried again under `outage`. A yes uses up a probe. */
  admitsRetry(outage: Outage): boolean {
    if (!this.#isDue(outage.delayMs('retry'))) return false
    outage.started('retry')
    return true
  }

  close(): void {
    this.#alarm.clear()
  }

  #isDue(delayMs: number): boolean {
    if (delayMs > 0) this.#alarm.by(performance.now() + delayMs)
    return delayMs <= 0
  }
}

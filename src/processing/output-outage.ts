import { Alarm } from '../async.ts'
import type { OdradekError } from '../errors.ts'
import type { OutageListener } from './outage.ts'

/** Held outputs are tried again more often than this, so by then they have been written, given up or handed over. */
const QUIET_MS = 6000

/** Lasts while records are held because what their handlers sent cannot be written. */
export class OutputOutage {
  readonly #listener: Omit<OutageListener, 'eased'>
  readonly #alarm = new Alarm(() => this.end())
  #error: OdradekError | undefined
  #beganAt = 0

  constructor(listener: Omit<OutageListener, 'eased'>) {
    this.#listener = listener
  }

  /** The latest refusal, while it lasts. */
  get error(): OdradekError | undefined {
    return this.#error
  }

  held(error: OdradekError): void {
    const begins = this.#error === undefined
    this.#error = error
    this.#alarm.clear()
    this.#alarm.by(performance.now() + QUIET_MS)
    if (!begins) return
    this.#beganAt = performance.now()
    this.#listener.began(error)
  }

  end(): void {
    if (this.#error === undefined) return
    this.close()
    this.#listener.ended(performance.now() - this.#beganAt)
  }

  close(): void {
    this.#error = undefined
    this.#alarm.clear()
  }
}

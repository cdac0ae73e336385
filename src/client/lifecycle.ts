import { Alarm, deferred } from '../async.ts'
import { DEFAULTS } from '../consumer/options.ts'
import type { CommonEvents, CommonOptions } from '../consumer/types.ts'
import { asOdradekError, OdradekError } from '../errors.ts'
import type { Reporter } from './reporter.ts'

/** The steps of an orderly end. */
export interface Shutdown {
  /** Stops deliveries at once, and resolves when the application has let go, or `abandoned` is set. */
  drain(): Promise<void>
  /** The application's time is up: aborts its handlers. */
  abandon(): void
  /** Tells the brokers what is done, and leaves. `deadline` aborts when their time is up. */
  settle(deadline: AbortSignal): Promise<void>
  /** Frees every socket and timer. */
  dispose(): void
}

/** Takes a consumer from running to closed, once, whatever asks for it and however often. */
export class Lifecycle {
  stopping = false
  /** Nobody waits for the application any longer. */
  abandoned = false
  isClosed = false
  /** The first fatal error. */
  error: OdradekError | undefined
  readonly #closed = deferred()
  readonly #steps: Shutdown
  readonly #reporter: Reporter<CommonEvents>
  readonly #timeoutMs: number
  readonly #signal: AbortSignal | undefined
  readonly #deadline = new Alarm(() => this.#timedOut())
  #drained = false
  #waiters: { holds: () => boolean; resolve: () => void }[] = []

  constructor(options: CommonOptions<unknown, unknown>, reporter: Reporter<CommonEvents>, steps: Shutdown) {
    this.#steps = steps
    this.#reporter = reporter
    this.#timeoutMs = options.closeTimeoutMs ?? DEFAULTS.closeTimeoutMs
    this.#signal = options.signal
    this.#signal?.addEventListener('abort', this.stop)
    if (this.#signal?.aborted) queueMicrotask(this.stop)
  }

  get closed(): Promise<void> {
    return this.#closed.promise
  }

  readonly stop = (): void => {
    if (this.stopping) return
    this.stopping = true
    void this.#shutDown()
  }

  readonly fail = (thrown: unknown): void => {
    const error = asOdradekError(thrown)
    if (this.isClosed || this.error || (this.stopping && error.code === 'CLOSED')) return
    this.error = error
    this.#reporter.error(error)
    this.stop()
  }

  close(): Promise<void> {
    if (!this.#drained) this.#deadline.by(performance.now() + this.#timeoutMs)
    this.stop()
    return this.closed
  }

  /** How every read ends: after the close, with the error if there was one. */
  async outcome(): Promise<void> {
    await this.closed
    if (this.error) throw this.error
  }

  abandon(): void {
    this.abandoned = true
    this.#steps.abandon()
    this.changed()
  }

  /** Resolves when the condition holds or the application is abandoned. `changed()` must follow whatever it reads. */
  until(holds: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      this.#waiters.push({ holds, resolve })
      this.changed()
    })
  }

  changed(): void {
    if (this.#waiters.length === 0) return
    this.#waiters = this.#waiters.filter(({ holds, resolve }) => {
      if (!this.abandoned && !holds()) return true
      resolve()
      return false
    })
  }

  async #shutDown(): Promise<void> {
    await this.#steps.drain().catch(this.fail)
    this.#drained = true
    this.#deadline.clear()
    const brokers = new AbortController()
    const timeUp = deferred()
    // Even a close that gives handlers no time must be able to commit.
    const timer = setTimeout(timeUp.resolve, Math.max(this.#timeoutMs, 1000))
    const settled = this.#steps.settle(brokers.signal).catch(this.fail)
    await Promise.race([settled, timeUp.promise])
    clearTimeout(timer)
    brokers.abort()
    this.#steps.dispose()
    await settled
    this.#signal?.removeEventListener('abort', this.stop)
    this.isClosed = true
    this.abandoned = true
    this.changed()
    this.#reporter.emit('close', { error: this.error })
    this.#closed.resolve()
  }

  #timedOut(): void {
    const message =
      `close() waited ${this.#timeoutMs} ms for a handler, hook or loop body, and goes on without it. ` +
      'From inside one, call stop() instead: close() waits for its own caller'
    this.#reporter.warn(new OdradekError('CLOSE_TIMED_OUT', message))
    this.abandon()
  }
}

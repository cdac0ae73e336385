import { OdradekError } from './errors.ts'

/** The longest delay that `setTimeout` honours. */
export const MAX_DELAY_MS = 2 ** 31 - 1

/** Doubles from `baseMs` at attempt 0 up to `maxMs`, with 20% jitter so that clients do not retry in step. */
export function backoffMs(attempt: number, baseMs = 50, maxMs = 1000, random: () => number = Math.random): number {
  return Math.min(maxMs, baseMs * 2 ** Math.min(attempt, 30) * (0.8 + 0.4 * random()))
}

export function closedError(): OdradekError {
  return new OdradekError('CLOSED', 'The consumer is closed')
}

/** Resolves after `ms`, or rejects with `CLOSED` as soon as `signal` aborts. */
export function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    if (signal.aborted) return reject(closedError())
    const abort = (): void => {
      clearTimeout(timer)
      reject(closedError())
    }
    const timer = setTimeout(() => {
      signal.removeEventListener('abort', abort)
      resolve()
    }, ms)
    signal.addEventListener('abort', abort, { once: true })
  })
}

export interface Deferred<T> {
  promise: Promise<T>
  resolve: (value: T) => void
  reject: (error: unknown) => void
}

/** A promise settled from outside. Its rejection is never unhandled, since nobody may be waiting. */
export function deferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>
  result.promise = new Promise((resolve, reject) => {
    result.resolve = resolve
    result.reject = reject
  })
  result.promise.catch(() => {})
  return result
}

/** One timer that rings at the earliest time it was set for. Times are those of `performance.now()`. */
export class Alarm {
  readonly #ring: () => void
  #timer: NodeJS.Timeout | undefined
  #at = Infinity

  constructor(ring: () => void) {
    this.#ring = ring
  }

  by(at: number): void {
    if (at >= this.#at) return
    clearTimeout(this.#timer)
    this.#at = at
    const delayMs = Math.min(MAX_DELAY_MS, Math.max(1, Math.ceil(at - performance.now())))
    this.#timer = setTimeout(() => {
      this.#at = Infinity
      this.#ring()
    }, delayMs)
  }

  clear(): void {
    clearTimeout(this.#timer)
    this.#at = Infinity
  }
}

import { isRetriable, OdradekError } from './errors.ts'

/** The longest delay that `setTimeout` honours. */
export const MAX_DELAY_MS = 2 ** 31 - 1

/** Doubles from `baseMs` at attempt 0 up to `maxMs`, with 20% jitter so that clients do not retry in step. */
export function backoffMs(attempt: number, baseMs = 50, maxMs = 1000, random: () => number = Math.random): number {
  return Math.min(maxMs, baseMs * 2 ** Math.min(attempt, 30) * (0.8 + 0.4 * random()))
}

export function closedError(): OdradekError {
  return new OdradekError('CLOSED', 'The client is closed')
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

const LATE_MS = 100
const GRACE_MS = 1000
const MAX_GRACES = 3

/**
 * Calls `expire` after `ms`, unless the returned function is called first. A timer that fires late means that this
 * process was blocked, so the peer gets some more time; and what already waits in a socket is always read first.
 */
export function deadline(ms: number, expire: () => void): () => void {
  let timer: NodeJS.Timeout
  let immediate: NodeJS.Immediate | undefined
  const arm = (delayMs: number, graces: number): void => {
    const dueAt = performance.now() + delayMs
    timer = setTimeout(() => {
      if (graces > 0 && performance.now() - dueAt > LATE_MS) arm(Math.min(ms, GRACE_MS), graces - 1)
      else immediate = setImmediate(expire)
    }, delayMs)
  }
  arm(Math.min(ms, MAX_DELAY_MS), MAX_GRACES)
  return () => {
    clearTimeout(timer)
    if (immediate) clearImmediate(immediate)
  }
}

/** Settles as `work` does, or rejects with `CLOSED` when `signal` aborts. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(closedError())
    if (signal.aborted) abort()
    else signal.addEventListener('abort', abort, { once: true })
    void work.then(resolve, reject).then(() => signal.removeEventListener('abort', abort))
  })
}

/** Settles as `work` does, or rejects with `expired()` after `ms`. The work itself goes on. */
export async function within<T>(ms: number, work: Promise<T>, expired: () => Error): Promise<T> {
  let cancel = (): void => {}
  try {
    return await new Promise<T>((resolve, reject) => {
      cancel = deadline(ms, () => reject(expired()))
      work.then(resolve, reject)
    })
  } finally {
    cancel()
  }
}

/** Resolves when `work` does, or after `ms`. The work itself goes on. */
export async function waitAtMost(ms: number, work: Promise<unknown>): Promise<void> {
  const timeUp = closedError()
  await within(ms, work, () => timeUp).catch((error: unknown) => {
    if (error !== timeUp) throw error
  })
}

/** Resolves when `work` does, or when `signal` aborts. The work itself goes on. */
export async function unlessAborted(work: Promise<unknown>, signal: AbortSignal): Promise<void> {
  await abortable(work, signal).catch((error: unknown) => {
    if (!signal.aborted) throw error
  })
}

/** Repeats `attempt` with backoff while it fails in a retriable way. `stop` is only noticed between attempts. */
export async function persist<T>(attempt: () => Promise<T>, signal: AbortSignal, stop?: AbortSignal): Promise<T> {
  for (let failures = 0; ; failures++) {
    try {
      return await attempt()
    } catch (error) {
      if (!isRetriable(error)) throw error
      await sleep(backoffMs(failures), signal)
      if (stop?.aborted) throw error
    }
  }
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function'
}

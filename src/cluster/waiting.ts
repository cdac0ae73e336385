import { closedError, MAX_DELAY_MS } from '../time.ts'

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

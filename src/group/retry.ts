import { backoffMs, sleep } from '../async.ts'
import type { Coordinator } from '../cluster/index.ts'
import { isRetriable } from '../errors.ts'
import { brokerError, KafkaCode } from '../protocol/index.ts'

const LOOK_ELSEWHERE: readonly number[] = [
  KafkaCode.NOT_COORDINATOR,
  KafkaCode.COORDINATOR_NOT_AVAILABLE,
  KafkaCode.REQUEST_TIMED_OUT,
]

/** Throws a response's error code, and forgets a coordinator that says it is none. */
export function check(
  coordinator: Coordinator,
  code: number,
  what: string,
  details?: Parameters<typeof brokerError>[2],
): void {
  if (code === KafkaCode.NONE) return
  if (LOOK_ELSEWHERE.includes(code)) coordinator.invalidate()
  // A coordinator answers so to any exception that it did not expect, and most of those pass.
  const passing = code === KafkaCode.UNKNOWN_SERVER_ERROR ? { retriable: true } : {}
  const error = brokerError(code, what, { ...passing, ...details })
  if (error.retriable) coordinator.noteRefusal(error)
  throw error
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

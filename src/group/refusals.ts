import type { Coordinator } from '../cluster/index.ts'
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

import { setTimeout as sleep } from 'node:timers/promises'
import { type AnyApi, isRetriableCode, KafkaCode, kafkaCodeName } from '../../../src/protocol.ts'
import { same } from '../report.ts'
import type { Client } from './client.ts'
import type { Topic } from './topic.ts'

export interface Context {
  client: Client
  /** Shared by all checks. */
  topic: Topic
  version: number
  /** For this check's own group or topic. */
  name: string
}

export interface Check {
  api: AnyApi
  behaviour: string
  since?: number
  /** Runs although the broker does not offer the version. */
  unoffered?: boolean
  run(context: Context): Promise<void>
}

export function expectCode(actual: number, expected: keyof typeof KafkaCode = 'NONE'): void {
  same('the error code', kafkaCodeName(actual), expected)
}

export function ensure(holds: boolean, problem: string): void {
  if (!holds) throw new Error(problem)
}

export function only<T>(items: readonly T[] | null | undefined, what: string): T {
  same(`the number of ${what}`, items?.length, 1)
  return items![0]!
}

const PATIENCE_MS = 30_000

/** Repeats `attempt` until `isFinal`. When patience ends, gives the last answer for the caller to judge. */
export async function eventually<T>(attempt: () => Promise<T>, isFinal: (answer: T) => boolean): Promise<T> {
  const deadline = performance.now() + PATIENCE_MS
  for (;;) {
    const answer = await attempt()
    if (isFinal(answer) || performance.now() > deadline) return answer
    await sleep(100)
  }
}

/** Waits out errors that any client would retry, such as those of a coordinator that is still loading. */
export function settled<T extends { errorCode: number }>(attempt: () => Promise<T>): Promise<T> {
  return eventually(attempt, ({ errorCode }) => !isRetriableCode(errorCode))
}

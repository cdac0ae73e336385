import type { OdradekError } from '../../errors.ts'
import type { FailurePolicy } from '../../processing/failures.ts'
import { MAX_FAILED } from '../../processing/outage.ts'

const INTERVAL_MS = 30_000

/** The topic would refuse any output, so this says nothing about the one that met it. */
export function isAboutTopic({ code }: OdradekError): boolean {
  return code === 'TOPIC_NOT_FOUND' || code === 'AUTHORIZATION_FAILED'
}

/**
 * When the outputs of many records cannot be written, as for a missing topic, the fault is not theirs. The outage rule
 * does not see that, since their handlers succeed. So as few are dead-lettered as it would allow.
 */
export class LetterLimit {
  readonly #failures: FailurePolicy
  readonly #isEndless: boolean
  /** Each dead letter uses up one interval. */
  #spentUntil = -Infinity

  /** With endless attempts, the application wants only bad records given up. */
  constructor(failures: FailurePolicy, maxAttempts: number) {
    this.#failures = failures
    this.#isEndless = maxAttempts === Infinity
  }

  /** False if the record must be held instead, which is reported as an outage. */
  mayGiveUp(refusal: OdradekError): boolean {
    if (!this.#failures.writesLetters) return true
    const now = performance.now()
    const earned = Math.min(MAX_FAILED, (now - this.#spentUntil) / INTERVAL_MS)
    if (earned < 1 || (this.#isEndless && isAboutTopic(refusal))) {
      this.#failures.outputOutage.held(refusal)
      return false
    }
    this.#spentUntil = now - (earned - 1) * INTERVAL_MS
    return true
  }
}

import type { OdradekError } from '../../errors.ts'
import type { FailurePolicy } from '../../processing/failures.ts'
import { MAX_FAILED } from '../../processing/outage.ts'

const INTERVAL_MS = 30_000

/**
 * When the outputs of many records cannot be written, as for a missing topic, the fault is not theirs. The outage rule
 * does not see that, since their handlers succeed. So as few are dead-lettered as it would allow.
 */
export class LetterLimit {
  readonly #failures: FailurePolicy
  /** Each dead letter uses up one interval. */
  #spentUntil = -Infinity

  constructor(failures: FailurePolicy) {
    this.#failures = failures
  }

  /** False, with a warning, if the record must be held instead. */
  mayGiveUp(error: OdradekError): boolean {
    if (!this.#failures.writesLetters) return true
    const now = performance.now()
    const earned = Math.min(MAX_FAILED, (now - this.#spentUntil) / INTERVAL_MS)
    if (earned >= 1) this.#spentUntil = now - (earned - 1) * INTERVAL_MS
    else
      this.#failures.warnRarely(
        'OUTAGE',
        `The outputs of many records cannot be written, so they are held. ${error.message}`,
        error,
      )
    return earned >= 1
  }
}

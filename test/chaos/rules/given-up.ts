// An outage costs each member five good records, and two more a minute.
import type { Event, History } from '../history.ts'
import type { Judge, Verdict } from './judge.ts'

const AT_FIRST = 5
const ONE_MORE_MS = 30_000

/** Judges only histories with an outage, where nothing else makes a handler fail on a good record. */
export class GivenUp implements Judge {
  readonly #verdict: Verdict
  readonly #bad: Set<number>
  readonly #givenUp = new Map<string, Set<number>>()
  #allowed = 0

  constructor({ written }: History, verdict: Verdict) {
    this.#verdict = verdict
    this.#bad = new Set(written.filter(({ bad }) => bad).map(({ id }) => id))
  }

  see(event: Event): void {
    if (event.type === 'outage') {
      this.#verdict.counts.outages++
      this.#allowed += AT_FIRST + Math.floor(event.ms / ONE_MORE_MS)
    }
    if (event.type !== 'skipped' || event.id === undefined || this.#bad.has(event.id)) return
    this.#givenUp.set(event.member, (this.#givenUp.get(event.member) ?? new Set<number>()).add(event.id))
  }

  conclude(): void {
    for (const [member, { size }] of this.#givenUp) {
      if (this.#allowed === 0 || size <= this.#allowed) continue
      this.#verdict.report(
        'given up',
        `${member} gave up ${size} good records, and the outages explain ${this.#allowed}`,
      )
    }
  }
}

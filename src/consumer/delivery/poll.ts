import type { AnyRecord } from '../../processing/types.ts'
import type { FillPlan } from './fill.ts'
import { Loop } from './loop.ts'

export class Poller extends Loop {
  #ended = false
  #polls = 0

  get polls(): number {
    return this.#polls
  }

  get betweenPolls(): boolean {
    return !this.asking
  }

  /** Whether a poll has already reported the end, with `[]` or the error. */
  get ended(): boolean {
    return this.#ended
  }

  async poll(timeoutMs: number, fill: FillPlan): Promise<AnyRecord[]> {
    const { lifecycle } = this.processing
    // Otherwise a loop that misses the end would spin.
    if (this.#ended) throw lifecycle.whyClosed
    this.#polls++
    try {
      const records = await this.ask((late) => {
        const leases = this.queue.takeAny(fill, late)
        return leases && this.holdAll(leases)
      }, performance.now() + timeoutMs)
      return records ?? []
    } finally {
      this.#ended = lifecycle.isClosed
    }
  }
}

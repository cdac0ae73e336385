import type { AnyRecord } from '../../processing/types.ts'
import type { FillPlan } from './fill.ts'
import { Loop } from './loop.ts'

export class Poller extends Loop {
  #ended = false

  /** Between polls, the application may change to another way of reading. */
  get replaceable(): boolean {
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

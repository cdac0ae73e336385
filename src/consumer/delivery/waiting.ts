import { Alarm } from '../../async.ts'
import type { Budget } from '../../fetch/index.ts'
import type { Partition } from '../partition/partition.ts'
import type { FillPlan } from './fill.ts'

/** Partitions that have records, and wait for a time: for a batch to fill, or for a retry to be due. */
export class Waiting {
  readonly #budget: Budget
  readonly #offer: (partitions: Partition[]) => void
  /** When a filling batch got its first record. `'all'` is a fill across partitions. */
  readonly #fillingSince = new Map<Partition | 'all', number>()
  readonly #fillAlarm = new Alarm(() => this.endFills())
  /** Partitions of retry topics whose next record is not due. */
  readonly #early = new Set<Partition>()
  readonly #dueAlarm = new Alarm(() => {
    this.#offer([...this.#early])
    this.#early.clear()
  })

  /** `offer` is called when a wait may be over. */
  constructor(budget: Budget, offer: (partitions: Partition[]) => void) {
    this.#budget = budget
    this.#offer = offer
  }

  get isFilling(): boolean {
    return this.#fillingSince.size > 0
  }

  /** Whether a batch that is not full should wait for more records. */
  forFill(filling: Partition | 'all', { maxWaitMs }: FillPlan): boolean {
    const budget = this.#budget
    if (budget.exhausted || budget.decodedBytes >= budget.maxBytes) return false
    const now = performance.now()
    const since = this.#fillingSince.get(filling) ?? now
    this.#fillingSince.set(filling, since)
    if (now >= since + maxWaitMs) return false
    this.#fillAlarm.by(since + maxWaitMs)
    return true
  }

  filled(filling: Partition | 'all'): void {
    this.#fillingSince.delete(filling)
  }

  /** Their time is up or the budget is full, so filling batches must go as they are. */
  endFills(): void {
    if (this.isFilling) this.#offer([...this.#fillingSince.keys()].filter((filling) => filling !== 'all'))
  }

  /** A wall clock can jump, so it is read again every second. */
  forRetry(partition: Partition, dueAt: number): void {
    const waitMs = dueAt - Date.now()
    // It is due, and waits only for a deserializer.
    if (waitMs <= 0 && partition.buffer.convertingSince < Infinity) return
    this.#early.add(partition)
    this.#dueAlarm.by(performance.now() + Math.min(waitMs, 1000))
  }

  close(): void {
    this.#fillAlarm.clear()
    this.#dueAlarm.clear()
  }
}

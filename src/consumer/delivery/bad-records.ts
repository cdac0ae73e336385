import { OdradekError } from '../../errors.ts'
import type { FailurePolicy } from '../../processing/failures.ts'
import type { Partition } from '../partition/partition.ts'
import type { Slice } from '../partition/slice.ts'

/** Gives up the records that cannot be deserialized, each when it reaches the head of its partition. */
export class BadRecords {
  readonly #failures: FailurePolicy
  /** When `onFailure` or the dead-letter write began for each. */
  readonly #since = new Map<Slice, number>()

  constructor(failures: FailurePolicy) {
    this.#failures = failures
  }

  busySince(): number {
    return this.#since.values().next().value ?? Infinity
  }

  /** This holds the partition, as a handler would. */
  async giveUp(partition: Partition, slice: Slice): Promise<void> {
    if (!slice.failure || this.#since.has(slice)) return
    const { version } = partition
    this.#since.set(slice, performance.now())
    partition.hold()
    try {
      const outcome = await this.#failures.giveUp(slice.failure, slice.record(0), slice.raw(0))
      const error = outcome instanceof OdradekError ? outcome : undefined
      if (partition.version === version) partition.failureEnded(slice, error)
    } finally {
      this.#since.delete(slice)
      partition.letGo()
      partition.readable()
    }
  }
}

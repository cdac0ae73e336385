import type { OdradekError } from '../../errors.ts'
import type { FailureHistory } from '../../processing/retries.ts'
import type { AnyRecord, HandlerContext } from '../../processing/types.ts'
import type { Staging } from '../output/staging.ts'
import type { Partition, PartitionLease } from '../partition/partition.ts'

/** Records of a lease, from index `from` up to `to`. */
export interface Part {
  readonly lease: PartitionLease
  readonly from: number
  readonly to: number
}

/** One call of a handler: a record of a lease, or a batch that begins with it. */
export interface Job {
  readonly lease: PartitionLease
  readonly index: number
  context: HandlerContext
  readonly batch?: JobBatch
  /** Set from its first failure until it is done. */
  failing?: Failing | undefined
  staging?: Staging | undefined
}

export interface Failing {
  history: FailureHistory
  /** For the next call: its records made afresh from the log, or why they could not be. */
  records?: AnyRecord[] | OdradekError
  /** The job is done because its record was given up. */
  givenUp?: 'for itself' | 'for its outputs'
  /** Records of its batch that have succeeded since the last one that failed. */
  succeeded: number
}

/** Records that were handed out together. After a failure, they go to the handler a part at a time. */
export interface JobBatch {
  /** What the next call gets. Never empty. */
  readonly parts: readonly Part[]
  /** How many records that is. */
  readonly size: number
  /** The next call gets all that was handed out, as it was then. */
  readonly whole: boolean
  /** Leaves the second half of `parts` for later. */
  halve(): void
  /** Whether every lease that it still has is `wanted`. */
  every(wanted: (lease: PartitionLease) => boolean): boolean
  /** Lets go of the leases that are not `wanted`. Gives false if no record is left. */
  keep(wanted: (lease: PartitionLease) => boolean): boolean
}

/** An ordering: decides which records may be worked on. Each job that it starts holds its partition until it ends. */
export interface Scheduler<J extends Job = Job> {
  accepts(partition: Partition): boolean
  /** Something has changed, whether or not a worker is free. */
  wake?(): void
  take(): J | undefined
  /** Marks the job done, and gives what the same worker should do next. */
  done(job: J): J | undefined
  /** Ends the job without marking it done. */
  drop(job: J): void
}

/** The records that the job's next call covers. */
export function partsOf({ lease, index, batch }: Job): readonly Part[] {
  return batch?.parts ?? [{ lease, from: index, to: index + 1 }]
}

import type { HandlerContext } from '../../processing/types.ts'
import type { Partition, PartitionLease } from '../partition/partition.ts'

/** One call of a handler: a record of a lease, or all of it. */
export interface Job {
  readonly lease: PartitionLease
  index: number
  /** It covers the whole lease. */
  whole: boolean
  context: HandlerContext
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
  /** The highest offset that a handler was given, if records of a partition are handled side by side. */
  highestStarted?(partition: Partition): bigint | undefined
}

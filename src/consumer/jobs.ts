import type { ConsumerRecord } from '../protocol/records/index.ts'
import { batchOf, recordsOf } from './loop.ts'
import type { Partition } from './partition.ts'
import type { Slice } from './slice.ts'
import type { AnyRecord } from './types.ts'

/** One call of a handler: a record of a slice, or a batch of whole slices. */
export interface Job {
  readonly partition: Partition
  slice: Slice
  index: number
  /** Set while the job is a whole batch. */
  batch: Slice[] | undefined
}

/** Decides which records may be worked on, and in what order. Each job it starts holds its partition until it ends. */
export interface Scheduler<J extends Job = Job> {
  accepts(partition: Partition): boolean
  start(): J | undefined
  /** Marks the job done, and gives what the same worker should do next. */
  advance(job: J): J | undefined
  /** Ends the job without marking it done. */
  drop(job: J): void
  /** Whether giving the job up would make finished records be read again. */
  mustFinish(job: J): boolean
}

export function recordOf({ slice, index }: Job): AnyRecord {
  return slice.records[index] as AnyRecord
}

export function rawOf({ slice, index }: Job): ConsumerRecord | undefined {
  return slice.raw?.[index]
}

export function batchInputOf(job: Job): unknown {
  return batchOf(job.partition, job.batch ? recordsOf(job.batch) : [recordOf(job)])
}

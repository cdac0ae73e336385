import { type OdradekError, quote } from '../../errors.ts'
import type { Processing } from '../../processing/processing.ts'
import type { WriteMode } from '../../producer/core/index.ts'
import type { Commits } from '../commits.ts'
import type { Job } from '../delivery/jobs.ts'
import type { ReadyQueue } from '../delivery/ready-queue.ts'
import type { Partition } from '../partition/partition.ts'
import type { ConsumerEvents } from '../types.ts'
import type { Output } from './staging.ts'

export interface WriterSetup {
  readonly processing: Processing<ConsumerEvents>
  readonly queue: ReadyQueue
  readonly commits: Commits | undefined
  readonly mode: WriteMode
  /** The most that may wait to be written. Past it, handlers get no more records. */
  readonly maxBytes: number
  readonly maxAttempts: number
}

/** Ends a sentence about the input. */
export function outputProblem({ topic, message }: OdradekError): string {
  return `was handled, but what it sent${topic === undefined ? '' : ` to ${quote(topic)}`} cannot be written: ${message}`
}

/** Writes what handlers send, and keeps commits behind the inputs whose outputs are not safe yet. */
export interface Writer {
  /** If not, it need not hear of a record's first attempt that sends nothing. */
  readonly seesEveryJob: boolean
  /** Whether it has room for what more records of this partition would send. */
  accepts(partition: Partition): boolean
  /** Called before each attempt. It throws `OutputRefused` if the job's outputs are known to fail. */
  beforeCall(job: Job): void
  /** The attempt has failed. */
  failed?(job: Job): void
  /** Called in the same tick as the job is marked done, and before that. */
  write(job: Job, outputs: Output[] | undefined): void
  /** Resolves when the outputs so far are written or have failed, or after a few seconds. */
  flush(): Promise<void>
}

import { backoffMs } from '../../async.ts'
import { messageOf, OdradekError } from '../../errors.ts'
import { recordError } from '../../processing/failures.ts'
import type { Processing } from '../../processing/processing.ts'
import type { Call } from '../../processing/tracing.ts'
import type { AnyRecord, HandlerContext, Retry } from '../../processing/types.ts'
import { type AfterFailure, type JobSource, type Worker } from '../../processing/workers.ts'
import type { Partition } from '../partition/partition.ts'
import type { Job, Scheduler } from './jobs.ts'
import { batchOf } from './loop.ts'
import type { ReadyQueue } from './ready-queue.ts'

export interface RunPlan {
  handler: (input: never, context: HandlerContext) => unknown
  batches: boolean
  scheduler: Scheduler
  retry: Required<Retry>
  /** False if a record that keeps failing always stops the consumer. */
  mayGiveUp: boolean
}

/** The jobs of `run`: calls the handler, retries what fails, and gives up what goes on failing. */
export class HandlerJobs implements JobSource<Job> {
  readonly #processing: Processing
  readonly #queue: ReadyQueue
  readonly #plan: RunPlan
  readonly #scheduler: Scheduler

  constructor(processing: Processing, queue: ReadyQueue, plan: RunPlan) {
    this.#processing = processing
    this.#queue = queue
    this.#plan = plan
    this.#scheduler = plan.scheduler
  }

  accepts(partition: Partition): boolean {
    return this.#scheduler.accepts(partition)
  }

  wake(): void {
    this.#scheduler.wake?.()
  }

  highestStarted(partition: Partition): bigint | undefined {
    return this.#scheduler.highestStarted?.(partition)
  }

  take(): Job | undefined {
    return this.#scheduler.take()
  }

  done(job: Job): Job | undefined {
    return this.#scheduler.done(job)
  }

  drop(job: Job): void {
    this.#scheduler.drop(job)
  }

  call(job: Job): unknown {
    const { handler, batches } = this.#plan
    const { lease } = job
    return handler(
      (batches ? batchOf(lease.partition, recordsOf(job)) : lease.slice.record(job.index)) as never,
      job.context,
    )
  }

  describe(job: Job): Call {
    const { attempt } = job.context
    const batch = this.#plan.batches
    return { records: recordsOf(job), batch, attempt, retry: attempt > 1 || (batch && !job.whole) }
  }

  /** A batch that keeps failing goes on as its first record. */
  async failed(job: Job, error: unknown, worker: Worker): Promise<AfterFailure> {
    const { retry } = this.#plan
    const { lease } = job
    const { signal, attempt } = job.context
    if (lease.isVoid(job.index) || signal.aborted) return 'drop'
    if (attempt < retry.attempts) {
      const ms = backoffMs(attempt - 1, retry.backoffMs, retry.maxBackoffMs)
      if (!(await worker.backOff(ms, () => this.#wanted(job)))) return 'drop'
      this.#queue.counts.retries++
      job.context = { signal, attempt: attempt + 1 }
      return 'retry'
    }
    if (!job.whole || lease.taken === 1) return this.#giveUp(job, error)
    job.whole = false
    job.context = lease.partition.context
    return this.#wanted(job) ? 'retry' : 'drop'
  }

  async #giveUp({ lease, index }: Job, cause: unknown): Promise<AfterFailure> {
    const { retry, mayGiveUp } = this.#plan
    const { failures, lifecycle } = this.#processing
    const { slice } = lease
    const { topic, partition } = lease.partition
    const where = { topic, partition, offset: slice.offsetAt(index) }
    const tries = retry.attempts === 1 ? '' : ` ${retry.attempts} times`
    const failure = recordError('HANDLER_FAILED', where, `failed${tries}: ${messageOf(cause)}`, cause)
    const outcome = mayGiveUp ? await failures.giveUp(failure, slice.record(index), slice.raw(index)) : failure
    if (!(outcome instanceof OdradekError)) return 'done'
    lifecycle.fail(outcome)
    return 'drop'
  }

  /** False if the job should be left for the partition's next owner, or a seek has voided it. */
  #wanted(job: Job): boolean {
    const { partition } = job.lease
    if (job.lease.isVoid(job.index) || partition.context.signal.aborted) return false
    return partition.phase === 'owned' && !this.#processing.lifecycle.stopping
  }
}

function recordsOf({ lease: { slice }, index, whole }: Job): AnyRecord[] {
  return whole ? slice.records() : [slice.record(index)]
}

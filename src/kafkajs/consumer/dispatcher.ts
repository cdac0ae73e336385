import { sleep } from '../../async.ts'
import type { OwnedPartition } from '../../consumer/port.ts'
import type { Call } from '../../processing/tracing.ts'
import type { JobSource, Worker } from '../../processing/workers.ts'
import { KafkaJSError } from '../errors.ts'
import { type RetryPlan, retryTimeMs, verdict } from '../failures.ts'
import type { Logger } from '../types.ts'
import { BatchJob, type BatchSetup } from './batch-job.ts'

export interface DispatchSetup extends BatchSetup {
  readonly retry: RetryPlan
  readonly logger: Logger
  crash(error: Error): void
}

/** How long a batch of which nothing was resolved waits before it comes again. */
const UNRESOLVED_WAIT_MS = 50

/** Reads as kafkajs would: a batch at a time for each partition, and again from the first unresolved message. */
export class Dispatcher implements JobSource<BatchJob> {
  readonly #setup: DispatchSetup
  readonly #backingOff = new Set<OwnedPartition>()
  /** How often the handler has thrown at the same offset. */
  readonly #failures = new WeakMap<OwnedPartition, { offset: bigint | undefined; count: number }>()
  readonly #failed = new WeakSet<BatchJob>()

  constructor(setup: DispatchSetup) {
    this.#setup = setup
  }

  accepts(partition: OwnedPartition): boolean {
    const { eachMessage, eachBatch } = this.#setup.plan
    return !partition.held && !this.#backingOff.has(partition) && Boolean(eachMessage || eachBatch)
  }

  take(): BatchJob | undefined {
    const lease = this.#setup.port.lease()
    return lease && new BatchJob(this.#setup, lease)
  }

  prepare({ lease }: BatchJob): boolean {
    const { plan, port } = this.#setup
    return !plan.eachMessage || (port.isOpen() && lease.next() !== undefined)
  }

  call(job: BatchJob, worker: Worker): unknown {
    return job.call(worker)
  }

  describe(job: BatchJob): Call {
    return job.describe(this.#retryCount(job.lease.partition) + 1)
  }

  done(job: BatchJob): BatchJob | undefined | Promise<BatchJob | undefined> {
    const { plan, committer } = this.#setup
    const next = plan.eachMessage ? job : undefined
    job.handlerReturned()
    if (!next) this.drop(job)
    return plan.autoCommit && committer.due ? committer.now().then(() => next) : next
  }

  drop(job: BatchJob): void {
    const { doneCount, voided, partition } = job.lease
    const failed = this.#failed.has(job)
    job.end(failed)
    this.#setup.committer.soon()
    if (failed || doneCount > 0 || voided || !partition.flowing) return
    // The handler may be waiting for a fuller batch.
    partition.refetch()
    this.#backOff(partition, UNRESOLVED_WAIT_MS)
  }

  failed(job: BatchJob, thrown: unknown): 'drop' {
    const { plan, logger, retry } = this.#setup
    const { partition } = job.lease
    const offset = partition.done
    this.#failed.add(job)
    if (!(thrown instanceof KafkaJSError)) {
      const where = { topic: partition.topic, partition: partition.partition, offset: offset?.toString() }
      const stack = thrown instanceof Error ? thrown.stack : undefined
      const handler = plan.eachMessage ? 'eachMessage' : 'eachBatch'
      logger.error(`Error when calling ${handler}`, { ...where, stack, error: thrown })
    }
    // The partition's next owner gets the message.
    if (partition.phase !== 'owned') return 'drop'
    const retryCount = this.#retryCount(partition)
    this.#failures.set(partition, { offset, count: retryCount + 1 })
    const fatal = verdict(thrown, retry, retryCount)
    if (fatal) this.#setup.crash(fatal)
    else this.#backOff(partition, retryTimeMs(retry, retryCount))
    return 'drop'
  }

  #retryCount(partition: OwnedPartition): number {
    const earlier = this.#failures.get(partition)
    return earlier && earlier.offset === partition.done ? earlier.count : 0
  }

  #backOff(partition: OwnedPartition, ms: number): void {
    const resume = (): void => {
      this.#backingOff.delete(partition)
      partition.readable()
    }
    this.#backingOff.add(partition)
    sleep(ms, this.#setup.port.cluster.signal).then(resume, () => {})
  }
}

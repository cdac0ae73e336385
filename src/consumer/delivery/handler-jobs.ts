import { OdradekError } from '../../errors.ts'
import { describe } from '../../processing/dead-letter.ts'
import { recordError } from '../../processing/failures.ts'
import type { Outage, RecordAt } from '../../processing/outage.ts'
import type { Processing } from '../../processing/processing.ts'
import { type FailedCall, FailureHistory, Retries, type RetryPlan } from '../../processing/retries.ts'
import type { Call } from '../../processing/tracing.ts'
import type { AnyRecord } from '../../processing/types.ts'
import type { AfterFailure, JobSource, Worker } from '../../processing/workers.ts'
import { OutputRefused } from '../output/attempts.ts'
import type { Outputs } from '../output/outputs.ts'
import { notWritten, Stagings } from '../output/staging.ts'
import { outputProblem, type Writer } from '../output/writer.ts'
import type { Partition, PartitionLease } from '../partition/partition.ts'
import type { RunContext } from '../types.ts'
import { type Failing, type Job, partsOf, type Scheduler } from './jobs.ts'
import { batchOf } from './loop.ts'
import type { ReadyQueue } from './ready-queue.ts'

export interface RunPlan {
  handler: (input: never, context: RunContext) => unknown
  /** The handler takes a `Batch`. Otherwise it takes a record, or an array if the scheduler makes batches. */
  batches: boolean
  scheduler: Scheduler
  retry: RetryPlan
  /** False if a record that fails always stops the consumer. */
  mayGiveUp: boolean
  seeks?: { seek(target: RecordAt): void }
  outputs: Outputs
  /** For telling that every partition is stuck. */
  assignment?: { readonly partitions: Iterable<Partition> }
}

const HELD_OUTPUT_MS = 1000

/** The jobs of `run`: calls the handler, retries what fails, and gives up what goes on failing. */
export class HandlerJobs implements JobSource<Job> {
  readonly #processing: Processing
  readonly #queue: ReadyQueue
  readonly #plan: RunPlan
  readonly #scheduler: Scheduler
  readonly #retries: Retries
  readonly #stagings: Stagings
  readonly #handler: RunPlan['handler']
  readonly #writer: Writer
  readonly #outage: Outage | undefined

  constructor(processing: Processing, queue: ReadyQueue, plan: RunPlan) {
    this.#processing = processing
    this.#queue = queue
    this.#plan = plan
    this.#scheduler = plan.scheduler
    this.#retries = new Retries(processing, 'handler', plan.retry)
    this.#outage = this.#retries.outage
    this.#handler = plan.handler
    this.#writer = plan.outputs.writer
    this.#stagings = new Stagings(plan.outputs)
  }

  accepts(partition: Partition): boolean {
    return this.#scheduler.accepts(partition) && this.#writer.accepts(partition)
  }

  flush(): Promise<void> {
    return this.#writer.flush()
  }

  wake(): void {
    this.#scheduler.wake?.()
  }

  take(): Job | undefined {
    return this.#scheduler.take()
  }

  // `call` and `done` are kept short enough for V8 to inline: together they are a fifth of what a small record costs.
  done(job: Job): Job | undefined | Promise<Job | undefined> {
    const outputs = job.staging?.close()
    if (outputs !== undefined || this.#writer.seesEveryJob) this.#writer.write(job, outputs)
    if (job.failing !== undefined) return this.#doneAfterFailure(job, job.failing)
    if (this.#outage !== undefined) this.#succeeded(job, this.#outage)
    const next = this.#scheduler.done(job)
    if (next !== job) this.#stagings.giveBack(job.staging)
    return next
  }

  drop(job: Job): void {
    this.#scheduler.drop(job)
  }

  call(job: Job): unknown {
    if (job.failing !== undefined || job.batch !== undefined) return this.#callAnother(job)
    if (this.#writer.seesEveryJob) this.#writer.beforeCall(job)
    const handler = this.#handler
    return handler(job.lease.slice.record(job.index) as never, this.#stagings.open(job))
  }

  describe(job: Job): Call {
    const { context, batch, failing } = job
    return {
      records: recordsOf(job),
      batch: batch !== undefined,
      attempt: context.attempt,
      retry: failing !== undefined,
    }
  }

  async failed(job: Job, cause: unknown, worker: Worker): Promise<AfterFailure> {
    const { batch, context } = job
    notWritten(job.staging?.close())
    job.staging = undefined
    const refused = cause instanceof OutputRefused ? cause : undefined
    if (!refused) this.#writer.failed?.(job)
    const failing = (job.failing ??= { history: new FailureHistory(), succeeded: 0 })
    // A throw after `stopping` is no failure. The other partitions of its batch are simply called again.
    if (!this.#allWanted(job)) return this.#again(job, failing, worker)
    const call = this.#failedCall(job, failing, cause, worker)
    if (!this.#plan.mayGiveUp) return this.#stop(call.error)
    if (this.#refetchOverwritten(job)) return this.#again(job, failing, worker)
    const several = batch !== undefined && batch.size > 1
    if (!several) this.#countSuccesses(failing)
    const after = several
      ? await (batch.whole && !refused ? this.#retries.batchFailed(call) : undefined)
      : await (!refused
          ? this.#retries.recordFailed(call)
          : refused.isHeld
            ? HELD_OUTPUT_MS
            : this.#retries.giveUp(call))
    if (after instanceof OdradekError) return this.#stop(after)
    if (after === 'done') {
      failing.givenUp = refused ? 'for its outputs' : 'for itself'
      return 'done'
    }
    if (typeof after === 'number') {
      job.context = { ...context, attempt: context.attempt + 1 }
      return this.#again(job, failing, worker, after)
    }
    if (after === undefined) {
      batch?.halve()
      job.context = { ...context, attempt: 1 }
      failing.history = new FailureHistory()
    }
    return this.#again(job, failing, worker, after === undefined && this.#retries.outage?.active ? 0 : undefined)
  }

  /** For all but a record's first attempt. */
  #callAnother(job: Job): unknown {
    this.#writer.beforeCall(job)
    const context = this.#stagings.open(job)
    if (job.failing?.records instanceof OdradekError) throw job.failing.records
    const records = recordsOf(job)
    const input = this.#plan.batches ? batchOf(job.lease.partition, records) : job.batch ? records : records[0]
    const handler = this.#handler
    return handler(input as never, context)
  }

  #succeeded({ lease, batch }: Job, outage: Outage): void {
    // A record of a retry topic has failed before.
    if (outage.active && this.#processing.failures.isRetryTopic(lease.partition.topic)) outage.retryWorked()
    outage.succeeded(batch?.size)
  }

  /** A retry or a letter needs the record's bytes. If the application has written to them, they are fetched again. */
  #refetchOverwritten(job: Job): boolean {
    const overwritten = partsOf(job).filter(({ lease, from, to }) => !lease.slice.hasOriginals(from, to))
    for (const { lease, from } of overwritten) {
      const { topic, partition, buffer, offsets, furthestStarted } = lease.partition
      const failed = lease.slice.offsetAt(from)
      // Where records run side by side, a seek to one leaves the unfinished ones before it in hand.
      const offset = furthestStarted === undefined ? (offsets.done?.offset ?? failed) : failed
      buffer.handOutCopies()
      this.#plan.seeks?.seek({ topic, partition, offset })
    }
    return overwritten.length > 0
  }

  #failedCall(job: Job, { history }: Failing, cause: unknown, worker: Worker): FailedCall {
    const { lease, index, batch } = job
    const { attempt } = job.context
    const at = placeOf(job)
    const others = batch && batch.size > 1 ? `, in a batch of ${batch.size},` : ''
    const problem = `failed${others}${attempt === 1 ? '' : ` ${attempt} times`}`.replace(/,$/, '')
    return {
      at,
      record: recordsOf(job)[0] as AnyRecord,
      error:
        cause instanceof OutputRefused
          ? recordError('HANDLER_FAILED', at, outputProblem(cause.refusal), cause.refusal)
          : recordError('HANDLER_FAILED', at, `${problem}: ${describe(cause)}`, cause),
      attempt,
      history,
      blocks: !this.#scheduler.accepts(lease.partition),
      blocksAll: () => [...(this.#plan.assignment?.partitions ?? [])].every((each) => !this.#scheduler.accepts(each)),
      stopping: lease.partition.context.stopping,
      voided: () => lease.isVoid(index) || lease.partition.context.signal.aborted,
      original: () => lease.slice.original(index),
      writing: () => (worker.since = Infinity),
    }
  }

  async #again(job: Job, failing: Failing, worker: Worker, delayMs?: number): Promise<AfterFailure> {
    const { outage } = this.#retries
    if (delayMs !== undefined) {
      const slowedBy = this.#retries.slows(job.lease.partition.topic) ? outage : undefined
      // When one partition of a batch leaves, the others go on waiting.
      do await worker.backOff(delayMs, () => this.#allWanted(job), slowedBy)
      while (!this.#allWanted(job) && this.#keepWanted(job, failing))
      worker.since = performance.now()
      failing.history.probing = slowedBy?.active === true
    }
    return (await this.#refresh(job, failing)) ? 'retry' : 'drop'
  }

  /** Makes the next call's records afresh, as a handler may have changed them. Gives false if no call is wanted. */
  async #refresh(job: Job, failing: Failing): Promise<boolean> {
    do {
      if (!this.#keepWanted(job, failing)) return false
      const parts = partsOf(job).map(async ({ lease, from, to }) => {
        const originals = Array.from({ length: to - from }, (_, index) => lease.slice.original(from + index))
        const records = await this.#processing.deserializer.convert(originals)
        lease.partition.handedOut.addCopies(records)
        return records
      })
      const converted = (await Promise.all(parts)).flat()
      failing.records = converted.find((each) => each instanceof OdradekError) ?? (converted as AnyRecord[])
    } while (!this.#allWanted(job))
    return true
  }

  #doneAfterFailure(job: Job, failing: Failing): Job | undefined | Promise<Job | undefined> {
    const { outage } = this.#retries
    const size = job.batch?.size ?? 1
    if (!failing.givenUp && size === 1 && job.context.attempt > 1) outage?.recovered(placeOf(job))
    else if (!failing.givenUp) failing.succeeded += size
    const next = this.#scheduler.done(job)
    const batchGoesOn = next === job && job.batch !== undefined
    if (!batchGoesOn || outage?.active) this.#countSuccesses(failing)
    job.failing = batchGoesOn ? { history: new FailureHistory(), succeeded: failing.succeeded } : undefined
    if (job.failing === undefined) return next
    return this.#refresh(job, job.failing).then(
      (wanted) => (wanted ? job : undefined),
      (error: unknown) => {
        this.#processing.lifecycle.fail(error)
        this.drop(job)
        return undefined
      },
    )
  }

  /** Batches are searched side by side. Told each just before its bad record, the rule sees those as far apart as they are. */
  #countSuccesses(failing: Failing): void {
    if (failing.succeeded > 0) this.#retries.outage?.succeeded(failing.succeeded)
    failing.succeeded = 0
  }

  #stop(error: OdradekError): 'drop' {
    this.#processing.failures.stopAt(error)
    return 'drop'
  }

  /** Gives false if nothing is left of the job. */
  #keepWanted(job: Job, failing: Failing): boolean {
    const { lease, batch } = job
    if (!batch) return this.#allWanted(job)
    const left = batch.keep(this.#wanted)
    if (job.lease !== lease) failing.history = new FailureHistory()
    return left
  }

  #allWanted({ lease, index, batch }: Job): boolean {
    return batch ? batch.every(this.#wanted) : this.#wanted(lease, index)
  }

  /** False if its records should be left for the partition's next owner, or a seek has voided them. */
  readonly #wanted = (lease: PartitionLease, index = 0): boolean => {
    this.#queue.checkSession()
    return !lease.isVoid(index) && !lease.partition.context.stopping.aborted && !this.#processing.lifecycle.stopping
  }
}

function placeOf({ lease: { partition, slice }, index }: Job): RecordAt {
  return { topic: partition.topic, partition: partition.partition, offset: slice.offsetAt(index) }
}

/** A new array, since the application may sort or empty it. */
function recordsOf(job: Job): AnyRecord[] {
  const fresh = job.failing?.records
  if (Array.isArray(fresh)) return fresh.slice()
  const [first = [], ...others] = partsOf(job).map(({ lease, from, to }) => lease.slice.records(from, to))
  return others.length === 0 ? first : first.concat(...others)
}

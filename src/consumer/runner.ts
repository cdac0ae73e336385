import { backoffMs, isThenable, MAX_DELAY_MS } from '../async.ts'
import type { Lifecycle } from '../client/lifecycle.ts'
import { messageOf, type OdradekError } from '../errors.ts'
import { type FailurePolicy, recordError } from '../processing/failures.ts'
import type { Tracing } from '../processing/tracing.ts'
import type { Feed, Reader } from './feed.ts'
import { batchInputOf, type Job, rawOf, recordOf, type Scheduler } from './jobs.ts'
import { recordsOf } from './loop.ts'
import type { Partition } from './partition.ts'
import type { HandlerContext, Retry } from './types.ts'

export interface RunnerHost {
  readonly feed: Feed
  readonly lifecycle: Lifecycle
  readonly tracing: Tracing
  retries: number
}

export interface RunPlan {
  handler: (input: never, context: HandlerContext) => unknown
  batches: boolean
  concurrency: number
  retry: Required<Retry>
  scheduler: Scheduler
  failures: Pick<FailurePolicy, 'settle'>
}

interface Worker {
  /** When its handler was called, or Infinity while it waits to retry. */
  since: number
}

/** Calls a handler for the jobs that its scheduler gives, retries those that fail, and settles those that go on failing. */
export class Runner implements Reader {
  readonly isLoop = false
  readonly #host: RunnerHost
  readonly #plan: RunPlan
  readonly #workers = new Set<Worker>()
  /** A worker that waits to retry gives up its slot, so that it holds up only its own partition or key. */
  #freeSlots: number
  readonly #wantSlot: (() => void)[] = []
  readonly #sleepers = new Map<Job, () => void>()
  #starting = false
  #yielding = false

  constructor(host: RunnerHost, plan: RunPlan) {
    this.#host = host
    this.#plan = plan
    this.#freeSlots = plan.concurrency
  }

  accepts(partition: Partition): boolean {
    return this.#plan.scheduler.accepts(partition)
  }

  heldSince(): number {
    let since = Infinity
    for (const worker of this.#workers) since = Math.min(since, worker.since)
    return since
  }

  wake(): void {
    for (const [job, wake] of this.#sleepers) if (!this.#wanted(job)) wake()
    this.#startJobs()
  }

  #startJobs(): void {
    const { feed, lifecycle } = this.#host
    if (this.#starting) return
    this.#starting = true
    try {
      while (this.#freeSlots > 0) {
        const resume = this.#wantSlot.shift()
        if (!resume && (this.#yielding || (feed.pacer.due() && this.#yield()))) break
        const job = resume ? undefined : this.#plan.scheduler.start()
        if (!resume && !job) break
        this.#freeSlots--
        if (job) this.#work(job).catch(lifecycle.fail)
        else resume?.()
      }
    } finally {
      this.#starting = false
    }
  }

  #yield(): true {
    this.#yielding = true
    void this.#host.feed.pacer.turn?.then(() => {
      this.#yielding = false
      this.#host.feed.wake()
    })
    return true
  }

  async #work(first: Job): Promise<void> {
    const { scheduler } = this.#plan
    const { pacer } = this.#host.feed
    const worker: Worker = { since: 0 }
    this.#workers.add(worker)
    let job: Job | undefined = first
    try {
      while (job !== undefined) {
        worker.since = pacer.now
        try {
          const result = this.#call(job, job.partition.context)
          if (isThenable(result)) await result
        } catch (error) {
          if (!(await this.#recover(job, worker, error))) break
        }
        if (--pacer.countdown <= 0 && pacer.due()) {
          worker.since = Infinity
          await pacer.turn
        }
        job = scheduler.advance(job)
      }
    } finally {
      if (job !== undefined) scheduler.drop(job)
      this.#workers.delete(worker)
      this.#freeSlots++
      this.#startJobs()
    }
  }

  #call(job: Job, context: HandlerContext): unknown {
    const { handler, batches } = this.#plan
    const { tracing } = this.#host
    const input = (batches ? batchInputOf(job) : recordOf(job)) as never
    if (!tracing.on) return handler(input, context)
    const { attempt } = context
    const records = job.batch ? recordsOf(job.batch) : [recordOf(job)]
    const retry = attempt > 1 || (batches && !job.batch)
    return tracing.call({ records, batch: batches, attempt, retry }, handler, input, context)
  }

  /** True once the job is done after all. A batch that keeps failing goes on as its first record. */
  async #recover(job: Job, worker: Worker, firstError: unknown): Promise<boolean> {
    const { retry } = this.#plan
    const { signal } = job.partition.context
    let error = firstError
    for (let attempt = 2; ; attempt++) {
      if (job.slice.stale || signal.aborted) return false
      if (attempt <= retry.attempts) {
        if (!(await this.#backOff(job, worker, backoffMs(attempt - 2, retry.backoffMs, retry.maxBackoffMs))))
          return false
        this.#host.retries++
      } else if (job.batch && (job.batch.length > 1 || job.slice.records.length > 1)) {
        if (!this.#wanted(job)) return false
        job.batch = undefined
        attempt = 1
      } else return this.#settle(job, worker, error)
      worker.since = performance.now()
      try {
        await this.#call(job, { signal, attempt })
        return true
      } catch (thrown) {
        error = thrown
      }
    }
  }

  async #settle(job: Job, worker: Worker, cause: unknown): Promise<boolean> {
    const { retry, failures } = this.#plan
    const { topic, partition } = job.partition
    const where = { topic, partition, offset: job.slice.offsetAt(job.index) }
    const tries = retry.attempts === 1 ? '' : ` ${retry.attempts} times`
    const failure = recordError('HANDLER_FAILED', where, `failed${tries}: ${messageOf(cause)}`, cause)
    worker.since = performance.now()
    const fatal: OdradekError | undefined = await failures.settle(failure, recordOf(job), rawOf(job))
    if (fatal) this.#host.lifecycle.fail(fatal)
    return !fatal
  }

  /** False if the job should be left for the partition's next owner, or a seek has voided it. */
  async #backOff(job: Job, worker: Worker, ms: number): Promise<boolean> {
    if (!this.#wanted(job)) return false
    worker.since = Infinity
    this.#freeSlots++
    this.#host.feed.wake()
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        clearTimeout(timer)
        this.#sleepers.delete(job)
        resolve()
      }
      const timer = setTimeout(wake, Math.min(ms, MAX_DELAY_MS))
      this.#sleepers.set(job, wake)
    })
    if (this.#wanted(job)) {
      await new Promise<void>((resolve) => {
        this.#wantSlot.push(resolve)
        this.#startJobs()
      })
    } else this.#freeSlots--
    return this.#wanted(job)
  }

  #wanted(job: Job): boolean {
    const { partition, slice } = job
    if (slice.stale || partition.context.signal.aborted) return false
    return (partition.phase === 'owned' && !this.#host.lifecycle.stopping) || this.#plan.scheduler.mustFinish(job)
  }
}

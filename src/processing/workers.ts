import { isThenable, MAX_DELAY_MS } from '../async.ts'
import type { Outage } from './outage.ts'
import type { Processing } from './processing.ts'
import type { Call } from './tracing.ts'

/** A worker that lasted would become an old object, and each of its awaits would then cost V8 a write barrier. */
const WORKER_CALLS = 256

/** What becomes of a job whose handler has thrown. */
export type AfterFailure = 'retry' | 'done' | 'drop'

/** Gives jobs to the workers and takes their outcomes. A job is one call of a handler. */
export interface JobSource<Job> {
  take(): Job | undefined
  /** False drops the job. For work of the application's that comes before its handler, such as a deserializer. */
  prepare?(job: Job): boolean | Promise<boolean>
  call(job: Job, worker: Worker): unknown
  /** Asked only while deliveries are traced. */
  describe(job: Job): Call
  failed(job: Job, error: unknown, worker: Worker): AfterFailure | Promise<AfterFailure>
  /** Marks the job done, and gives what the same worker does next. */
  done(job: Job): Job | undefined | Promise<Job | undefined>
  /** Ends the job without marking it done. */
  drop(job: Job): void
}

export interface Worker {
  /** When the application was last called or showed that it is alive, or Infinity while it is not at work. */
  since: number
  /**
   * Waits without using up a slot, so that other jobs go on: for `ms`, and then for its turn if there is an `outage`.
   * It ends early once `wanted` is false.
   */
  backOff(ms: number, wanted: () => boolean, outage?: Outage): Promise<void>
}

/** The worker loop: calls handlers, at most `concurrency` at once, traced, timed and paced. */
export class Workers<Job> {
  readonly #processing: Processing
  readonly #source: JobSource<Job>
  readonly #running = new Set<Worker>()
  /** Workers whose backoff is over, by the outage that may slow them. */
  readonly #wantSlot = new Map<Outage | undefined, Set<() => void>>()
  /** Workers that back off, as what wakes each and whether it still has a reason to wait. */
  readonly #sleepers = new Map<() => void, () => boolean>()
  #freeSlots: number
  #starting = false
  #yielding = false

  constructor(processing: Processing, source: JobSource<Job>, concurrency: number) {
    this.#processing = processing
    this.#source = source
    this.#freeSlots = concurrency
  }

  /** When the longest of the running calls began, or Infinity. */
  busySince(): number {
    let since = Infinity
    for (const worker of this.#running) since = Math.min(since, worker.since)
    return since
  }

  /** There may be a job to take, or one that is no longer wanted. */
  wake(): void {
    for (const [wake, wanted] of this.#sleepers) if (!wanted()) wake()
    this.#startJobs()
  }

  #startJobs(): void {
    if (this.#starting) return
    this.#starting = true
    try {
      while (this.#freeSlots > 0) {
        const resume = this.#nextRetry()
        const job = resume || this.#yields() ? undefined : this.#source.take()
        if (!resume && job === undefined) break
        if (job === undefined) resume?.()
        else {
          this.#freeSlots--
          this.#work(job).catch(this.#processing.lifecycle.fail)
        }
      }
    } finally {
      this.#starting = false
    }
  }

  #nextRetry(): (() => void) | undefined {
    for (const [outage, waiting] of this.#wantSlot) {
      if (waiting.size === 0) this.#wantSlot.delete(outage)
      else if (!outage || this.#processing.failures.throttle.admitsRetry(outage)) return waiting.values().next().value
    }
    return undefined
  }

  /** A new worker for each record would cost more than a quick handler. Other slots are left to `#startJobs`, for the order. */
  #takeOver(): Job | undefined {
    const isLast = this.#freeSlots === 0 || this.#starting
    return isLast && this.#wantSlot.size === 0 && !this.#yielding ? this.#source.take() : undefined
  }

  #yields(): boolean {
    const { pacer, lifecycle } = this.#processing
    if (this.#yielding || lifecycle.abandoned || !pacer.due()) return this.#yielding
    this.#yielding = true
    pacer.turn
      ?.then(() => {
        this.#yielding = false
        this.#startJobs()
      })
      .catch(lifecycle.fail)
    return true
  }

  async #work(first: Job): Promise<void> {
    const source = this.#source
    const { pacer, tracing, lifecycle } = this.#processing
    const worker: Worker = { since: 0, backOff: (ms, wanted, outage) => this.#backOff(worker, ms, wanted, outage) }
    this.#running.add(worker)
    let job: Job | undefined = first
    try {
      for (let calls = 1; job !== undefined; calls++) {
        worker.since = pacer.now
        const ready = source.prepare === undefined || source.prepare(job)
        if (ready !== true && !(await ready)) break
        try {
          const result = tracing.on ? this.#trace(job, worker) : source.call(job, worker)
          if (isThenable(result)) await result
        } catch (error) {
          worker.since = performance.now()
          const outcome = await source.failed(job, error, worker)
          if (outcome === 'drop') break
          if (outcome === 'retry') continue
        }
        worker.since = Infinity
        if (--pacer.countdown <= 0 && !lifecycle.abandoned && pacer.due()) await pacer.turn
        const next: Job | undefined | Promise<Job | undefined> = source.done(job)
        job = undefined
        job = next instanceof Promise ? await next : next
        if (calls < WORKER_CALLS) job ??= this.#takeOver()
      }
    } finally {
      if (job !== undefined) source.drop(job)
      this.#running.delete(worker)
      this.#freeSlots++
      this.#startJobs()
    }
  }

  #trace(job: Job, worker: Worker): unknown {
    return this.#processing.tracing.call(this.#source.describe(job), () => this.#source.call(job, worker))
  }

  /** A worker that is woken early takes a slot that may not be free. So it must end, or back off again. */
  #backOff(worker: Worker, ms: number, wanted: () => boolean, outage: Outage | undefined): Promise<void> {
    if (!wanted()) return Promise.resolve()
    worker.since = Infinity
    this.#freeSlots++
    queueMicrotask(() => this.#startJobs())
    return new Promise((resolve) => {
      const resume = (): void => {
        clearTimeout(timer)
        this.#sleepers.delete(resume)
        this.#wantSlot.get(outage)?.delete(resume)
        this.#freeSlots--
        resolve()
      }
      const due = (): void => {
        this.#wantSlot.set(outage, (this.#wantSlot.get(outage) ?? new Set<() => void>()).add(resume))
        this.#startJobs()
      }
      const timer = setTimeout(due, Math.min(ms, MAX_DELAY_MS))
      this.#sleepers.set(resume, wanted)
    })
  }
}

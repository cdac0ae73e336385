import type { HandlerContext } from '../../processing/types.ts'
import type { Partition, PartitionLease } from '../partition/partition.ts'
import type { FillPlan } from './fill.ts'
import type { Failing, Job, JobBatch, Part, Scheduler } from './jobs.ts'
import type { ReadyQueue } from './ready-queue.ts'

/** Batches of one partition, or of all at once. A partition is in one batch at a time. */
export class ByBatch implements Scheduler<BatchJob> {
  readonly #queue: ReadyQueue
  readonly #fill: FillPlan
  readonly #acrossPartitions: boolean

  constructor(queue: ReadyQueue, fill: FillPlan, acrossPartitions: boolean) {
    this.#queue = queue
    // A sink that takes all partitions at once wants few calls, so it gets all that is at hand.
    this.#fill = acrossPartitions ? { ...fill, wantRecords: fill.maxRecords } : fill
    this.#acrossPartitions = acrossPartitions
  }

  accepts(partition: Partition): boolean {
    return !partition.held
  }

  take(): BatchJob | undefined {
    const queue = this.#queue
    const taken = this.#acrossPartitions ? queue.takeAny(this.#fill, false) : queue.takeOne(this.#fill)
    if (!taken) return undefined
    const job = new BatchJob(Array.isArray(taken) ? taken : [taken])
    queue.counts.records += job.size
    return job
  }

  done(job: BatchJob): BatchJob | undefined {
    return job.advance() ? job : undefined
  }

  drop(job: BatchJob): void {
    job.keep(() => false)
  }
}

/** A failing batch is halved until one record fails alone. Once that is dealt with, the rest go as one batch again. */
class BatchJob implements Job, JobBatch {
  context: HandlerContext
  failing: Failing | undefined
  parts: Part[] = []
  size = 0
  whole = true
  /** The records that are not done, in the order of their turn. */
  #rest: Part[]
  /** How many of the first of them failed together, and so hold a bad record. */
  #suspects = 0
  #unlink: (() => void) | undefined

  constructor(leases: readonly PartitionLease[]) {
    for (const lease of leases) lease.takeAll()
    this.#rest = leases.map((lease) => ({ lease, from: 0, to: lease.taken }))
    this.#select(Infinity)
    this.context = this.#link()
  }

  get batch(): JobBatch {
    return this
  }

  get lease(): PartitionLease {
    return (this.parts[0] as Part).lease
  }

  get index(): number {
    return (this.parts[0] as Part).from
  }

  halve(): void {
    this.whole = false
    this.#suspects = this.size
    this.#select(Math.floor(this.size / 2))
  }

  /** Marks `parts` done, and chooses the next. Gives false if no record is left. */
  advance(): boolean {
    const { parts } = this
    for (const { lease, to } of parts) lease.doneThrough(Math.max(to, lease.doneCount))
    this.#rest = this.#rest.flatMap((part, index) => {
      const from = parts[index]?.to ?? part.from
      if (from < part.to) return { ...part, from }
      part.lease.release()
      return []
    })
    this.whole = false
    // A record that has failed alone was the one that was looked for.
    const found = this.size === 1 && (this.failing?.givenUp || this.context.attempt > 1)
    this.#suspects = found ? 0 : this.#suspects - this.size
    return this.#goOn(this.#suspects > 0 ? Math.ceil(this.#suspects / 2) : Infinity)
  }

  every(wanted: (lease: PartitionLease) => boolean): boolean {
    return this.#rest.every(({ lease }) => wanted(lease))
  }

  keep(wanted: (lease: PartitionLease) => boolean): boolean {
    const leaving = new Set(this.#rest.filter(({ lease }) => !wanted(lease)))
    if (leaving.size === 0) return this.#rest.length > 0
    this.#rest = this.#rest.filter((part) => !leaving.has(part))
    for (const { lease } of leaving) lease.release()
    // A record must not inherit the attempts of another.
    const sameRecords = this.#rest[0]?.lease === this.lease
    const { attempt } = this.context
    this.#suspects = 0
    if (!this.#goOn(this.whole || !sameRecords ? Infinity : this.size)) return false
    if (sameRecords) this.context = { ...this.context, attempt }
    return true
  }

  #goOn(size: number): boolean {
    this.#unlink?.()
    if (this.#rest.length === 0) return false
    this.#select(size)
    this.context = this.#link()
    return true
  }

  #select(size: number): void {
    this.parts = []
    this.size = 0
    for (const part of this.#rest) {
      if (this.size >= size) break
      const to = Math.min(part.to, part.from + size - this.size)
      this.parts.push({ ...part, to })
      this.size += to - part.from
    }
  }

  /** A context whose signals fire with those of any of its partitions. `AbortSignal.any` leaks on long-lived signals. */
  #link(): HandlerContext {
    const contexts = this.#rest.map(({ lease }) => lease.partition.context)
    if (contexts.length === 1) return contexts[0] as HandlerContext
    const undos: (() => void)[] = []
    const follow = (name: 'signal' | 'stopping'): AbortSignal => {
      const controller = new AbortController()
      for (const { [name]: signal } of contexts) {
        const abort = (): void => controller.abort(signal.reason)
        if (signal.aborted) abort()
        signal.addEventListener('abort', abort)
        undos.push(() => signal.removeEventListener('abort', abort))
      }
      return controller.signal
    }
    this.#unlink = () => undos.splice(0).forEach((undo) => undo())
    return { ...(contexts[0] as HandlerContext), signal: follow('signal'), stopping: follow('stopping') }
  }
}

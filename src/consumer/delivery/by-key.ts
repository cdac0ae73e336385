import type { Partition, PartitionLease } from '../partition/partition.ts'
import type { Job, Scheduler } from './jobs.ts'
import type { ReadyQueue } from './ready-queue.ts'

/** How far a partition may be worked past its first record that is not done. All of that is repeated after a crash. */
const MIN_WINDOW_RECORDS = 10_000
const WINDOW_RECORDS_PER_HANDLER = 8

interface KeyJob extends Job {
  readonly keys: Keys
  readonly key: string | undefined
  /** Its place among the partition's jobs. */
  readonly sequence: number
  /** The next record with the same key. */
  next: KeyJob | undefined
}

interface Keys {
  /** The last job of each key that has one unfinished. */
  readonly tails: Map<string, KeyJob>
  admitted: number
  highestStarted: number
}

/** Works on many records of a partition at once. Records with the same key wait for each other, unless `ordered` is off. */
export class ByKey implements Scheduler<KeyJob> {
  readonly #queue: ReadyQueue
  readonly #ordered: boolean
  readonly #windowRecords: number
  readonly #windowBytes: number
  readonly #keys = new WeakMap<Partition, Keys>()
  /** The lease whose records are being admitted, one whenever a handler is free. */
  #admitting: PartitionLease | undefined
  /** Jobs that were next for their keys when their partition was paused. */
  readonly #paused = new Map<Partition, KeyJob[]>()

  constructor(queue: ReadyQueue, ordered: boolean, concurrency: number, maxBufferedBytes: number) {
    this.#queue = queue
    this.#ordered = ordered
    this.#windowRecords = Math.max(MIN_WINDOW_RECORDS, concurrency * WINDOW_RECORDS_PER_HANDLER)
    this.#windowBytes = maxBufferedBytes / 2
  }

  accepts({ offsets }: Partition): boolean {
    return offsets.openRecords < this.#windowRecords && offsets.openBytes < this.#windowBytes
  }

  /** A revoke must not wait for a free handler. */
  wake(): void {
    if (this.#admitting?.partition.flowing === false) this.#endLease()
  }

  take(): KeyJob | undefined {
    const job = this.#resume() ?? this.#admit()
    job?.lease.partition.hold()
    return job && this.#started(job)
  }

  done(job: KeyJob): KeyJob | undefined {
    const { lease } = job
    lease.done(job.index)
    // The window has moved, and idle handlers may have been waiting for that.
    if (lease.doneCount === lease.slice.size) this.#queue.wake()
    const next = this.#successor(job)
    if (next && this.#mayStart(next)) return this.#started(next)
    this.#end(job, next)
    return undefined
  }

  /** Its key stays blocked, so the successors of a failed record never start. */
  drop(job: KeyJob): void {
    this.#end(job, job.lease.voided ? this.#successor(job) : undefined)
  }

  mustFinish({ sequence, keys }: KeyJob): boolean {
    return sequence < keys.highestStarted
  }

  #end({ lease: { partition } }: KeyJob, next: KeyJob | undefined): void {
    if (next && !this.#paused.get(partition)?.push(next)) this.#paused.set(partition, [next])
    partition.letGo()
  }

  #started(job: KeyJob): KeyJob {
    if (job.sequence > job.keys.highestStarted) job.keys.highestStarted = job.sequence
    this.#queue.counts.records++
    return job
  }

  /** Before a revoke ends, all that lies below a record already started is finished, so that one commit covers the lot. */
  #mayStart(job: KeyJob): boolean {
    const { partition } = job.lease
    if (partition.flowing && this.#queue.open) return true
    return !partition.paused && !partition.context.signal.aborted && this.mustFinish(job)
  }

  #successor(job: KeyJob): KeyJob | undefined {
    let { next } = job
    while (next?.lease.voided) next = next.next
    if (!next && job.key !== undefined) job.keys.tails.delete(job.key)
    return next
  }

  #resume(): KeyJob | undefined {
    for (const [partition, jobs] of this.#paused) {
      if (partition.phase === 'released') jobs.length = 0
      while (jobs.length > 0 && partition.flowing && this.#queue.open) {
        const paused = jobs.pop() as KeyJob
        const job = paused.lease.voided ? this.#successor(paused) : paused
        if (job) return job
      }
      if (jobs.length === 0) this.#paused.delete(partition)
    }
    return undefined
  }

  /** Gives the next record whose key is free, and queues those before it behind their keys. */
  #admit(): KeyJob | undefined {
    if (!this.#queue.open) return this.#endLease()
    for (; (this.#admitting ??= this.#queue.takeOne()); this.#endLease()) {
      const lease = this.#admitting
      const { partition } = lease
      let keys = this.#keys.get(partition)
      if (!keys) this.#keys.set(partition, (keys = { tails: new Map(), admitted: 0, highestStarted: -1 }))
      while (lease.next() !== undefined) {
        const index = lease.taken - 1
        const key = this.#ordered ? lease.slice.raw(index)?.key?.toString('latin1') : undefined
        const { context } = partition
        const job: KeyJob = {
          lease,
          index,
          whole: false,
          context,
          keys,
          key,
          sequence: keys.admitted++,
          next: undefined,
        }
        if (key === undefined) return job
        const tail = keys.tails.get(key)
        keys.tails.set(key, job)
        if (!tail) return job
        tail.next = job
      }
    }
    return undefined
  }

  #endLease(): undefined {
    const lease = this.#admitting
    this.#admitting = undefined
    lease?.release()
  }
}

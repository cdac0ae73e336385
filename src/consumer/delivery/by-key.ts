import type { Budget } from '../../fetch/index.ts'
import type { HandlerContext } from '../../processing/types.ts'
import type { Partition, PartitionLease } from '../partition/partition.ts'
import type { Job, Scheduler } from './jobs.ts'
import type { ReadyQueue } from './ready-queue.ts'

/** A checkpoint can list any of this many offsets past the commit, or any number of them with this many holes. */
const MIN_WINDOW_OFFSETS = 10_000
const MAX_HOLES = 300
const WINDOW_OFFSETS_PER_HANDLER = 8
/** Other clients cannot read a done list, so a revoke first goes on for this long to close its holes. */
const DRAIN_MS = 1000
const MIN_REMOVALS = 256

/** A class, since V8 may decide to allocate all objects of a literal as old, where they would keep their records alive. */
class KeyJob implements Job {
  readonly lease: PartitionLease
  readonly index: number
  context: HandlerContext
  failing: Job['failing']
  staging: Job['staging']
  readonly keys: Keys
  readonly key: string | undefined
  /** Its place among the partition's jobs. */
  readonly sequence: number
  /** The next record with the same key. */
  next: KeyJob | undefined

  constructor(lease: PartitionLease, index: number, keys: Keys, key: string | undefined) {
    this.lease = lease
    this.index = index
    this.context = lease.partition.context
    this.keys = keys
    this.key = key
    this.sequence = keys.admitted++
  }
}

interface Keys {
  /** The last job of each key that has one unfinished. */
  tails: Map<string, KeyJob>
  /** From `tails`, since that was made. */
  removals: number
  admitted: number
  /** The sequence of the latest record that was started. */
  highestStarted: number
}

/** V8 chains a map's discarded tables, which would keep finished jobs and their responses alive. A copy ends the chain. */
function freeKey(keys: Keys, key: string): void {
  keys.tails.delete(key)
  if (++keys.removals < Math.max(MIN_REMOVALS, keys.tails.size)) return
  keys.tails = new Map(keys.tails)
  keys.removals = 0
}

/** Works on many records of a partition at once. Records with the same key wait for each other, unless `ordered` is off. */
export class ByKey implements Scheduler<KeyJob> {
  readonly #queue: ReadyQueue
  readonly #ordered: boolean
  readonly #windowOffsets: number
  readonly #budget: Budget
  readonly #assignment: { readonly size: number }
  readonly #keys = new WeakMap<Partition, Keys>()
  /** The lease whose records are being admitted, one whenever a handler is free. */
  #admitting: PartitionLease | undefined
  /** Jobs that were next for their keys when their partition was paused. */
  readonly #paused = new Map<Partition, KeyJob[]>()

  constructor(
    queue: ReadyQueue,
    ordered: boolean,
    concurrency: number,
    budget: Budget,
    assignment: { readonly size: number },
  ) {
    this.#queue = queue
    this.#ordered = ordered
    this.#windowOffsets = Math.max(MIN_WINDOW_OFFSETS, concurrency * WINDOW_OFFSETS_PER_HANDLER)
    this.#budget = budget
    this.#assignment = assignment
  }

  /** Partitions that wait for slow records may fill half of the budget. Each of the others still has its part of the rest. */
  accepts({ offsets }: Partition): boolean {
    const { decodedBytes, maxBytes } = this.#budget
    if (decodedBytes >= maxBytes / 2 && offsets.openBytes >= maxBytes / 4 / this.#assignment.size) return false
    const span = Number((offsets.delivered?.offset ?? 0n) - (offsets.done?.offset ?? 0n))
    return span < this.#windowOffsets || offsets.unfinished < MAX_HOLES
  }

  /** A revoke must not wait for a free handler. */
  wake(): void {
    if (this.#admitting?.partition.flowing === false) this.#endLease()
  }

  take(): KeyJob | undefined {
    const job = this.#resume() ?? this.#admit()
    if (!job) return undefined
    job.lease.partition.hold()
    // From its last record on, only running handlers hold the partition.
    if (job.lease === this.#admitting && job.lease.taken === job.lease.slice.size) this.#endLease()
    return this.#started(job)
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
    this.#end(job, job.lease.isVoid(job.index) ? this.#successor(job) : undefined)
  }

  #end({ lease: { partition } }: KeyJob, next: KeyJob | undefined): void {
    if (next && !this.#paused.get(partition)?.push(next)) this.#paused.set(partition, [next])
    partition.letGo()
  }

  #started(job: KeyJob): KeyJob {
    const { keys, sequence, lease, index } = job
    if (sequence > keys.highestStarted) keys.highestStarted = sequence
    lease.partition.noteStarted(lease.slice.offsetNumberAt(index))
    this.#queue.counts.records++
    return job
  }

  #mayStart(job: KeyJob): boolean {
    const { partition } = job.lease
    if (partition.flowing && this.#queue.open) return true
    const { keys, sequence } = job
    if (partition.phase !== 'leaving' || partition.paused || partition.context.signal.aborted) return false
    return sequence < keys.highestStarted && performance.now() < partition.leavingSince + DRAIN_MS
  }

  #successor(job: KeyJob): KeyJob | undefined {
    let { next } = job
    while (next?.lease.isVoid(next.index)) next = next.next
    if (!next && job.key !== undefined) freeKey(job.keys, job.key)
    return next
  }

  #resume(): KeyJob | undefined {
    for (const [partition, jobs] of this.#paused) {
      if (partition.phase === 'released') jobs.length = 0
      while (jobs.length > 0 && partition.flowing && this.#queue.open) {
        const paused = jobs.pop() as KeyJob
        const job = paused.lease.isVoid(paused.index) ? this.#successor(paused) : paused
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
      if (!keys) this.#keys.set(partition, (keys = { tails: new Map(), removals: 0, admitted: 0, highestStarted: -1 }))
      while (lease.next() !== undefined) {
        const index = lease.taken - 1
        const key = this.#ordered ? lease.slice.raw(index)?.key?.toString('latin1') : undefined
        const job = new KeyJob(lease, index, keys, key)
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

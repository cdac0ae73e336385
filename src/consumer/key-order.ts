import type { Feed } from './feed.ts'
import { type Job, rawOf, type Scheduler } from './jobs.ts'
import type { Partition } from './partition.ts'
import type { Slice } from './slice.ts'

/** How far a partition may be worked past its first record that is not done. All of that is repeated after a crash. */
const MIN_WINDOW_RECORDS = 10_000
const WINDOW_RECORDS_PER_HANDLER = 8

interface Task extends Job {
  readonly lanes: Lanes
  readonly key: string | undefined
  /** Its place among the partition's tasks. */
  readonly sequence: number
  /** The next record with the same key. */
  next: Task | undefined
}

interface Lanes {
  /** The last task of each key that has one unfinished. */
  readonly tails: Map<string, Task>
  admitted: number
  highestStarted: number
}

/** Works on many records of a partition at once. Records with the same key wait for each other, unless `byKey` is off. */
export class KeyOrder implements Scheduler<Task> {
  readonly #feed: Feed
  readonly #byKey: boolean
  readonly #windowRecords: number
  readonly #windowBytes: number
  readonly #lanes = new WeakMap<Partition, Lanes>()
  /** The slice whose records are being admitted, one whenever a handler is free. */
  #current: { partition: Partition; slice: Slice } | undefined
  /** Tasks that were next in their lanes when their partition was paused. */
  readonly #parked = new Map<Partition, Task[]>()

  constructor(feed: Feed, byKey: boolean, concurrency: number, maxBufferedBytes: number) {
    this.#feed = feed
    this.#byKey = byKey
    this.#windowRecords = Math.max(MIN_WINDOW_RECORDS, concurrency * WINDOW_RECORDS_PER_HANDLER)
    this.#windowBytes = maxBufferedBytes / 2
  }

  accepts({ progress }: Partition): boolean {
    return progress.openRecords < this.#windowRecords && progress.openBytes < this.#windowBytes
  }

  start(): Task | undefined {
    const task = this.#unpark() ?? this.#admit()
    if (task) this.#feed.hold(task.partition)
    return task && this.#started(task)
  }

  advance(task: Task): Task | undefined {
    const { partition, slice } = task
    slice.markDone(task.index)
    const next = this.#successor(task)
    if (next && this.#mayStart(next)) {
      if (slice.doneCount === slice.records.length) this.#sweep(partition)
      return this.#started(next)
    }
    if (next) this.#park(next)
    this.#feed.release(partition)
    return undefined
  }

  /** Its lane stays blocked, so the successors of a failed record never start. */
  drop(task: Task): void {
    const next = task.slice.stale ? this.#successor(task) : undefined
    if (next) this.#park(next)
    this.#feed.release(task.partition)
  }

  mustFinish({ sequence, lanes }: Task): boolean {
    return sequence < lanes.highestStarted
  }

  #sweep(partition: Partition): void {
    this.#feed.settle(partition)
    // The window has moved, and idle handlers may have been waiting for that.
    this.#feed.wake()
  }

  #started(task: Task): Task {
    if (task.sequence > task.lanes.highestStarted) task.lanes.highestStarted = task.sequence
    this.#feed.records++
    return task
  }

  /** Before a handover, all that lies below a record already started is finished, so that one commit covers the lot. */
  #mayStart(task: Task): boolean {
    const { partition } = task
    if (partition.flowing && this.#feed.open) return true
    return !partition.paused && !partition.context.signal.aborted && this.mustFinish(task)
  }

  #successor(task: Task): Task | undefined {
    let { next } = task
    while (next?.slice.stale) next = next.next
    if (!next && task.key !== undefined) task.lanes.tails.delete(task.key)
    return next
  }

  #park(task: Task): void {
    const parked = this.#parked.get(task.partition)
    if (parked) parked.push(task)
    else this.#parked.set(task.partition, [task])
  }

  #unpark(): Task | undefined {
    for (const [partition, tasks] of this.#parked) {
      if (partition.phase === 'released') tasks.length = 0
      while (tasks.length > 0 && partition.flowing && this.#feed.open) {
        const parked = tasks.pop() as Task
        const task = parked.slice.stale ? this.#successor(parked) : parked
        if (task) return task
      }
      if (tasks.length === 0) this.#parked.delete(partition)
    }
    return undefined
  }

  /** Gives the next record whose key is free, and queues those before it behind their keys. */
  #admit(): Task | undefined {
    for (let current = this.#admitting(); current; current = this.#admitting()) {
      const { partition, slice } = current
      const lanes = this.#lanes.get(partition) ?? { tails: new Map(), admitted: 0, highestStarted: -1 }
      this.#lanes.set(partition, lanes)
      while (slice.taken < slice.records.length) {
        const index = slice.taken++
        const key = this.#byKey
          ? rawOf({ partition, slice, index, batch: undefined })?.key?.toString('latin1')
          : undefined
        const task: Task = {
          partition,
          slice,
          index,
          batch: undefined,
          lanes,
          key,
          sequence: lanes.admitted++,
          next: undefined,
        }
        if (key === undefined) return task
        const tail = lanes.tails.get(key)
        lanes.tails.set(key, task)
        if (!tail) return task
        tail.next = task
      }
    }
    return undefined
  }

  #admitting(): { partition: Partition; slice: Slice } | undefined {
    const feed = this.#feed
    if (this.#current) {
      const { partition, slice } = this.#current
      if (slice.taken < slice.records.length && !slice.stale && partition.flowing && feed.open) return this.#current
      this.#current = undefined
      partition.giveBack(slice)
      feed.settle(partition)
    }
    const portion = feed.takeSlice()
    if (!portion) return undefined
    // Only running tasks hold a partition.
    feed.release(portion.partition)
    this.#current = { partition: portion.partition, slice: portion.slices[0] as Slice }
    return this.#current
  }
}

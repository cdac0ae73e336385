import { Alarm } from '../async.ts'
import type { Lifecycle } from '../client/lifecycle.ts'
import type { Fetcher } from '../fetch/index.ts'
import { Pacer } from '../processing/pacer.ts'
import { type FillPlan, NEXT_RECORD } from './fill.ts'
import type { Partition } from './partition.ts'
import type { Slice } from './slice.ts'

/** A slow reader of single records moves on after this long, so that no partition waits for a whole slice of another. */
export const PARTITION_TURN_MS = 100

/** One of the ways to read. */
export interface Reader {
  /** Whether its records go to a loop body, which hooks must not overlap, and are done in order. */
  readonly isLoop: boolean
  /** Whether it could take more records of this partition now. */
  accepts(partition: Partition): boolean
  /** There may be something to take, or a reason to stop. Always called from a microtask of its own. */
  wake(): void
  /** When the oldest record that the application is still working on was handed out, or Infinity. */
  heldSince(): number
}

/** Records of one partition, handed out together. */
export interface Portion {
  partition: Partition
  slices: Slice[]
}

export interface FeedHost {
  readonly fetcher: Fetcher
  readonly lifecycle: Lifecycle
  /** False if the group may have given our partitions away. */
  sessionHolds(now: number): boolean
  /** The partition's done position may have moved, or a holder has let go. */
  progressed(partition: Partition): void
}

/** Hands out the records of all partitions, in turn, and knows which are held. */
export class Feed {
  readonly pacer = new Pacer()
  /** Partitions with holders, released ones included. */
  readonly held = new Set<Partition>()
  reader: Reader | undefined
  /** Records handed out so far. Readers add to it. */
  records = 0
  readonly #host: FeedHost
  /** Partitions that may have something, in the order of their turn. */
  readonly #ready = new Set<Partition>()
  /** When a filling batch got its first record. The feed itself is the key for a fill across partitions. */
  readonly #fillingSince = new Map<Partition | Feed, number>()
  readonly #alarm = new Alarm(() => this.#offerFilling())
  readonly #settling = new Set<{ since: number }>()
  #gates = 0
  #wakeQueued = false

  constructor(host: FeedHost) {
    this.#host = host
  }

  /** Whether anything may be handed out now. */
  get open(): boolean {
    return this.#gates === 0 && this.#host.sessionHolds(this.pacer.now) && !this.#host.lifecycle.stopping
  }

  /** When the oldest record that the application is still working on was given to it, or Infinity. */
  heldSince(): number {
    let since = this.reader?.heldSince() ?? Infinity
    for (const work of this.#settling) since = Math.min(since, work.since)
    return since
  }

  offer(partition: Partition): void {
    if (partition.flowing) this.#ready.add(partition)
    else {
      this.#ready.delete(partition)
      this.#fillingSince.delete(partition)
    }
    this.wake()
  }

  /** The reader is never entered from inside the call that changed something, but it looks up before its next record. */
  wake(): void {
    this.pacer.countdown = 0
    if (this.#wakeQueued) return
    this.#wakeQueued = true
    void Promise.resolve().then(this.#wakeReader)
  }

  /** The budget is full, so filling batches must go as they are. */
  flush(): void {
    this.#offerFilling()
  }

  /** Runs `hook` while no loop body does. */
  async betweenBodies(hook: () => Promise<void>): Promise<void> {
    if (this.reader?.isLoop === false) return hook()
    this.#gates++
    this.pacer.countdown = 0
    try {
      await this.#host.lifecycle.until(() => this.held.size === 0)
      await hook()
    } finally {
      this.#gates--
      this.wake()
    }
  }

  hold(partition: Partition): void {
    if (partition.holders++ === 0) this.held.add(partition)
  }

  /** A holder has let go, having marked what is done. It takes more by itself, so the reader is not woken. */
  release(partition: Partition): void {
    if (--partition.holders === 0) this.held.delete(partition)
    this.settle(partition)
  }

  /** Moves the partition's done position, and gives it its next turn. */
  settle(partition: Partition): void {
    partition.progress.sweep()
    if (partition.flowing) this.#ready.add(partition)
    this.#host.progressed(partition)
  }

  /** Records of the next partition that has enough of them. */
  takeOne(fill: FillPlan, oneSlice = false): Portion | undefined {
    if (!this.open) return undefined
    for (const partition of this.#ready) {
      this.#ready.delete(partition)
      const count = this.#prepare(partition, fill, 0)
      if (count === 0) continue
      if (count < fill.minRecords && !partition.backlog.cutShort && this.#mayWait(partition, fill)) continue
      this.#fillingSince.delete(partition)
      const most = oneSlice ? (partition.backlog.head as Slice).records.length : fill.maxRecords
      return this.#take(partition, Math.min(count, most))
    }
    this.#host.fetcher.setWaiting(true)
    return undefined
  }

  /** One slice, for a reader that goes record by record and may give the rest back. */
  takeSlice(): Portion | undefined {
    return this.takeOne(NEXT_RECORD, true)
  }

  /** Records of any partitions, once there are enough in all, or however few if `now`. */
  takeAny(fill: FillPlan, now: boolean): Portion[] | undefined {
    if (!this.open) return undefined
    const counts = new Map<Partition, number>()
    let total = 0
    let bytes = 0
    let cutShort = false
    for (const partition of this.#ready) {
      const count = Math.min(this.#prepare(partition, fill, total), fill.maxRecords - total)
      if (count === 0) {
        this.#ready.delete(partition)
        continue
      }
      counts.set(partition, count)
      total += count
      bytes += partition.backlog.bytes
      cutShort ||= fill.minRecords > 1 && partition.backlog.cutShort
      if (total >= fill.wantRecords || (total >= fill.minRecords && bytes >= fill.wantBytes)) break
    }
    if (total === 0) this.#fillingSince.delete(this)
    if (total === 0 || (total < fill.minRecords && !now && !cutShort && this.#mayWait(this, fill))) {
      this.#host.fetcher.setWaiting(true)
      return undefined
    }
    this.#fillingSince.delete(this)
    if (this.#host.lifecycle.stopping) return undefined
    return Array.from(counts, ([partition, count]) => this.#take(partition, count))
  }

  close(): void {
    this.#alarm.clear()
  }

  readonly #wakeReader = (): void => {
    this.#wakeQueued = false
    try {
      this.reader?.wake()
    } catch (error) {
      this.#host.lifecycle.fail(error)
    }
  }

  /** Deals with whatever stands before the partition's next record, and gives how many records can be taken. */
  #prepare(partition: Partition, fill: FillPlan, gathered: number): number {
    if (!partition.flowing || !this.reader?.accepts(partition)) return 0
    const { backlog, cursor } = partition
    const { budget } = this.#host.fetcher
    // Past the minimum, gathering must leave room for fetching. Below it, only the budget stops it.
    backlog.fill(fill.minRecords - gathered, backlog.bytes + budget.maxBytes - budget.decodedBytes)
    const count = backlog.fill(fill.wantRecords - gathered, fill.wantBytes)
    while (backlog.head?.records.length === 0) {
      partition.take(0)
      this.#host.progressed(partition)
    }
    if (!partition.flowing || count > 0) return partition.flowing ? count : 0
    const { lifecycle } = this.#host
    if (backlog.head?.failure) this.#settleHead(partition).catch(lifecycle.fail)
    else if (!backlog.head && cursor.error && !cursor.hasChunks && partition.holders === 0) lifecycle.fail(cursor.error)
    return 0
  }

  /** `onFailure` and the dead-letter write hold the partition, as a handler would. */
  async #settleHead(partition: Partition): Promise<void> {
    const work = { since: performance.now() }
    this.#settling.add(work)
    this.hold(partition)
    try {
      await partition.settleHead()
    } finally {
      this.#settling.delete(work)
      this.release(partition)
      this.wake()
    }
  }

  #take(partition: Partition, count: number): Portion {
    const slices: Slice[] = []
    for (let left = count; left > 0 && partition.backlog.head; ) {
      const slice = partition.take(left)
      left -= slice.records.length
      if (slice.records.length > 0) slices.push(slice)
    }
    this.#ready.delete(partition)
    this.hold(partition)
    this.#host.fetcher.setWaiting(false)
    return { partition, slices }
  }

  #mayWait(filling: Partition | Feed, fill: FillPlan): boolean {
    const { budget } = this.#host.fetcher
    if (budget.exhausted || budget.decodedBytes >= budget.maxBytes) return false
    const now = performance.now()
    const since = this.#fillingSince.get(filling) ?? now
    this.#fillingSince.set(filling, since)
    if (now >= since + fill.maxWaitMs) return false
    this.#alarm.by(since + fill.maxWaitMs)
    return true
  }

  #offerFilling(): void {
    for (const filling of this.#fillingSince.keys()) if (!(filling instanceof Feed)) this.#ready.add(filling)
    if (this.#fillingSince.size > 0) this.wake()
  }
}

import { type Deferred, deferred } from '../../async.ts'
import { abandonedError } from '../../client/lifecycle.ts'
import type { Fetcher } from '../../fetch/index.ts'
import type { Member } from '../../group/index.ts'
import type { Converted } from '../../processing/deserialize.ts'
import { overlappingRead, type Processing } from '../../processing/processing.ts'
import type { Partition, PartitionLease } from '../partition/partition.ts'
import { BadRecords } from './bad-records.ts'
import { type FillPlan, NEXT_SLICE } from './fill.ts'
import type { Reader } from './reader.ts'
import { Turns } from './turns.ts'
import { Waiting } from './waiting.ts'

/** Leases the records of all partitions to the one reader, in turn, and knows which partitions are held. */
export class ReadyQueue {
  /** Readers add to these. */
  readonly counts = { records: 0 }
  readonly #processing: Processing
  readonly #fetcher: Fetcher
  readonly #member: Member | undefined
  readonly #badRecords: BadRecords
  readonly #turns: Turns
  readonly #waiting: Waiting
  /** Partitions with holders, released ones included, and whoever waits for each to be free. */
  readonly #held = new Map<Partition, Deferred<void> | undefined>()
  #reader: Reader | undefined
  /** How many hooks and writes keep it from handing anything out. */
  #closers = 0
  #wakeQueued = false

  constructor(processing: Processing, fetcher: Fetcher, member: Member | undefined) {
    this.#processing = processing
    this.#fetcher = fetcher
    this.#member = member
    this.#turns = new Turns(fetcher.budget)
    this.#waiting = new Waiting(fetcher.budget, (partitions) => {
      for (const partition of partitions) this.offer(partition)
      this.wake()
    })
    this.#badRecords = new BadRecords(processing)
    processing.failures.throttle.onOpen(() => this.wake())
    processing.lifecycle.on('stop', () => this.wake())
    processing.lifecycle.on('abandon', () => {
      for (const partition of this.held) partition.abortHandlers(abandonedError())
      this.wake()
    })
    processing.lifecycle.on('dispose', () => this.#waiting.close())
  }

  get reader(): Reader | undefined {
    return this.#reader
  }

  get held(): Partition[] {
    return [...this.#held.keys()]
  }

  /** Whether anything may be handed out now. */
  get open(): boolean {
    const { pacer, lifecycle, failures } = this.#processing
    if (this.#closers > 0 || this.#member?.checkSession(pacer.now) === false || lifecycle.stopping) return false
    if (!failures.throttle.on) return true
    pacer.countdown = 0
    return failures.throttle.admits(this.counts.records)
  }

  /** If the event loop was blocked past the session's end, the partitions are lost once this returns. */
  checkSession(): void {
    this.#member?.checkSession(performance.now())
  }

  /** Async deserializers have given these. */
  converted(results: readonly Converted[]): void {
    this.#badRecords.converted(results)
  }

  /** When the oldest record that the application is still working on was given to it, or Infinity. */
  busySince(): number {
    return Math.min(this.#reader?.busySince() ?? Infinity, this.#badRecords.busySince())
  }

  refuseSecondReader(): void {
    const isIdle = this.#reader?.betweenPolls && this.#held.size === 0
    if (this.#reader && !isIdle) throw overlappingRead(this.#processing.lifecycle)
  }

  /** Hands nothing out until `work` has resolved. */
  closeUntil(work: Promise<unknown>): void {
    this.#closers++
    this.#processing.pacer.countdown = 0
    void work.then(() => {
      this.#closers--
      this.wake()
    })
  }

  /** Makes `reader` the one reader and connects, or throws. */
  attach(reader: Reader): void {
    const { lifecycle, subscription } = this.#processing
    this.refuseSecondReader()
    this.#reader = reader
    // The read ends with the same error.
    lifecycle.connect().catch(() => {})
    subscription.warnIfEmpty()
    this.wake()
  }

  offer(partition: Partition): void {
    if (partition.flowing) this.#turns.add(partition)
    else {
      this.#turns.delete(partition)
      this.#waiting.filled(partition)
    }
    this.wake()
  }

  hold(partition: Partition): void {
    this.#held.set(partition, undefined)
  }

  /** Gives the partition its next turn. A holder that has let go takes more by itself, so the reader is not woken. */
  progressed(partition: Partition): void {
    if (partition.flowing) this.#turns.add(partition)
    if (partition.held) return
    this.#held.get(partition)?.resolve()
    // What a fill has gathered is no leftover.
    if (this.#held.delete(partition) && !this.#waiting.isFilling) this.#turns.end(partition)
  }

  /** The reader is never entered from inside the call that changed something, but it looks up before its next record. */
  wake(): void {
    this.#processing.pacer.countdown = 0
    if (this.#wakeQueued) return
    this.#wakeQueued = true
    void Promise.resolve().then(this.#wakeReader)
  }

  /** The budget is full, so filling batches must go as they are. */
  flush(): void {
    this.#waiting.endFills()
  }

  /** Resolves when the application has let go of these partitions, or of all. They must have stopped flowing. */
  untilFree(partitions: readonly Partition[] = this.held): Promise<void> {
    const frees = partitions.flatMap((partition) => {
      if (!partition.held) return []
      const free = this.#held.get(partition) ?? deferred()
      this.#held.set(partition, free)
      return free.promise
    })
    return this.#processing.lifecycle.unlessAbandoned(Promise.all(frees))
  }

  /** Runs `hook` while no loop body does. */
  async betweenBodies(hook: () => Promise<void>): Promise<void> {
    if (this.#reader?.isLoop === false) return hook()
    const ran = this.untilFree().then(hook)
    this.closeUntil(ran.catch(() => {}))
    await ran
  }

  /** Records of the next partition that has enough of them. With no fill, as many as were decoded together. */
  takeOne(fill: FillPlan = NEXT_SLICE): PartitionLease | undefined {
    if (!this.open) return undefined
    for (const partition of this.#turns) {
      const count = this.#prepare(partition, fill, 0)
      this.#turns.delete(partition)
      if (count === 0) continue
      const { head } = partition.buffer
      if (count < fill.minRecords && !isCutShort(partition, count) && this.#waiting.forFill(partition, fill)) continue
      this.#waiting.filled(partition)
      return this.#lease(
        partition,
        Math.min(count, this.#maxRecords(fill), (fill === NEXT_SLICE && head?.size) || count),
      )
    }
    this.#fetcher.setWaiting(true)
    return undefined
  }

  /** Records of any partitions, once there are enough in all, or however few if `now`. */
  takeAny(fill: FillPlan, now: boolean): PartitionLease[] | undefined {
    if (!this.open) return undefined
    const counts = new Map<Partition, number>()
    const maxRecords = this.#maxRecords(fill)
    let total = 0
    let bytes = 0
    let cutShort = false
    for (const partition of this.#turns) {
      const count = Math.min(this.#prepare(partition, fill, total), maxRecords - total)
      if (count === 0) {
        this.#turns.delete(partition)
        continue
      }
      counts.set(partition, count)
      total += count
      bytes += partition.buffer.bytes
      cutShort ||= fill.minRecords > 1 && isCutShort(partition, count)
      if (total >= Math.min(fill.wantRecords, maxRecords) || (total >= fill.minRecords && bytes >= fill.wantBytes))
        break
    }
    if (total === 0) this.#waiting.filled('all')
    if (total === 0 || (total < fill.minRecords && !now && !cutShort && this.#waiting.forFill('all', fill))) {
      this.#fetcher.setWaiting(true)
      return undefined
    }
    this.#waiting.filled('all')
    // A deserializer may have stopped, paused or sought since they were counted.
    const leases = [...counts].flatMap(([partition, count]) => {
      const left = partition.flowing ? Math.min(count, partition.buffer.fill(0, 0)) : 0
      return left > 0 ? this.#lease(partition, left) : []
    })
    return leases.length > 0 ? leases : undefined
  }

  readonly #wakeReader = (): void => {
    this.#wakeQueued = false
    try {
      this.#reader?.wake()
    } catch (error) {
      this.#processing.lifecycle.fail(error)
    }
  }

  /** Deals with whatever stands before the partition's next record, and gives how many records can be taken. */
  #prepare(partition: Partition, fill: FillPlan, gathered: number): number {
    if (!partition.flowing || !this.#reader?.accepts(partition)) return 0
    const { buffer, cursor } = partition
    const { budget } = this.#fetcher
    const { lifecycle, failures } = this.#processing
    if (!this.#turns.mayDecode(partition)) return 0
    // Past the minimum, gathering must leave room for fetching. Below it, only the budget stops it.
    let count: number | undefined
    while (count === undefined) {
      buffer.fill(fill.minRecords - gathered, buffer.bytes + budget.maxBytes - budget.decodedBytes)
      const decoded = buffer.fill(fill.wantRecords - gathered, fill.wantBytes)
      partition.passEmpty()
      count = partition.passDoneEarlier(decoded)
    }
    this.#turns.decoded(partition)
    if (buffer.dueAt !== undefined && partition.flowing) this.#waiting.forRetry(partition, buffer.dueAt)
    if (!partition.flowing || count > 0) return partition.flowing ? count : 0
    if (buffer.head?.failure) this.#badRecords.reached(partition, buffer.head).catch(lifecycle.fail)
    else if (!buffer.head && cursor.error && !cursor.hasChunks && !partition.held) failures.stopAt(cursor.error)
    return 0
  }

  #lease(partition: Partition, count: number): PartitionLease {
    this.#turns.begin(partition, this.#processing.pacer.now)
    this.#fetcher.setWaiting(false)
    return partition.lease(count)
  }

  /** Under a rate limit, a large batch would be a burst and then a long silence. */
  #maxRecords({ minRecords, maxRecords }: FillPlan): number {
    return Math.min(maxRecords, Math.max(minRecords, this.#processing.failures.throttle.batchRecords))
  }
}

/** Waiting will not bring more than `count` records soon. */
function isCutShort({ buffer, offsets }: Partition, count: number): boolean {
  return buffer.cutShort || (count > 0 && buffer.head !== undefined && offsets.doneEarlier(buffer.head) !== undefined)
}

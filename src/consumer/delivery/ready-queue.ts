import { Alarm, type Deferred, deferred } from '../../async.ts'
import { abandonedError } from '../../client/lifecycle.ts'
import type { Fetcher } from '../../fetch/index.ts'
import type { Member } from '../../group/index.ts'
import type { Converted } from '../../processing/deserialize.ts'
import { overlappingRead, type Processing } from '../../processing/processing.ts'
import type { Partition, PartitionLease } from '../partition/partition.ts'
import { BadRecords } from './bad-records.ts'
import { type FillPlan, NEXT_SLICE } from './fill.ts'

/** A slow reader of single records moves on after this long, so that no partition waits for a whole slice of another. */
export const PARTITION_TURN_MS = 100

/** One of the ways to read. */
export interface Reader {
  /** Whether its records go to a loop body, which hooks must not overlap, and are done in order. */
  readonly isLoop: boolean
  /** It is between polls, so another reader may take its place. */
  readonly betweenPolls?: boolean
  readonly polls?: number
  /** Whether it could take more records of this partition now. */
  accepts(partition: Partition): boolean
  /** The highest offset that it has handed out, if it works on records of a partition side by side. */
  highestStarted?(partition: Partition): bigint | undefined
  /** Resolves when what its handlers have sent is written, or after a few seconds. */
  flush?(): Promise<void>
  /** There may be something to take, or a reason to stop. Always called from a microtask of its own. */
  wake(): void
  /** When the oldest record that the application is still working on was handed out, or Infinity. */
  busySince(): number
}

/** Leases the records of all partitions to the one reader, in turn, and knows which partitions are held. */
export class ReadyQueue {
  /** Readers add to these. */
  readonly counts = { records: 0 }
  readonly #processing: Processing
  readonly #fetcher: Fetcher
  readonly #member: Member | undefined
  readonly #badRecords: BadRecords
  /** Partitions that may have something, in the order of their turn. */
  #ready = new Set<Partition>()
  /** Partitions with holders, released ones included, and whoever waits for each to be free. */
  readonly #held = new Map<Partition, Deferred<void> | undefined>()
  /** When a filling batch got its first record. The queue itself is the key for a fill across partitions. */
  readonly #fillingSince = new Map<Partition | ReadyQueue, number>()
  /** Partitions whose async deserializers were at work when last seen, and those that wait for them to make room. */
  readonly #converting = new Set<Partition>()
  readonly #deferred = new Set<Partition>()
  /** When each partition began to keep its turn. */
  readonly #turnSince = new WeakMap<Partition, number>()
  readonly #alarm = new Alarm(() => this.flush())
  /** Partitions of retry topics whose next record is not due. */
  readonly #early = new Set<Partition>()
  readonly #dueAlarm = new Alarm(() => this.#offerEarly())
  #reader: Reader | undefined
  #lastLeased: Partition | undefined
  /** How many hooks and writes keep it from handing anything out. */
  #closers = 0
  #wakeQueued = false

  constructor(processing: Processing, fetcher: Fetcher, member: Member | undefined) {
    this.#processing = processing
    this.#fetcher = fetcher
    this.#member = member
    this.#badRecords = new BadRecords(processing)
    processing.failures.throttle.onOpen(() => this.wake())
    processing.lifecycle.on('stop', () => this.wake())
    processing.lifecycle.on('abandon', () => {
      for (const partition of this.held) partition.abortHandlers(abandonedError())
      this.wake()
    })
    processing.lifecycle.on('dispose', () => this.#alarm.clear())
    processing.lifecycle.on('dispose', () => this.#dueAlarm.clear())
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
    if (partition.flowing) this.#ready.add(partition)
    else {
      this.#ready.delete(partition)
      this.#fillingSince.delete(partition)
    }
    this.wake()
  }

  hold(partition: Partition): void {
    this.#held.set(partition, undefined)
  }

  /** Gives the partition its next turn. A holder that has let go takes more by itself, so the reader is not woken. */
  progressed(partition: Partition): void {
    if (partition.flowing) this.#ready.add(partition)
    if (partition.held) return
    this.#held.get(partition)?.resolve()
    if (this.#held.delete(partition)) this.#boundLeftovers(partition)
  }

  /** The reader is never entered from inside the call that changed something, but it looks up before its next record. */
  wake(): void {
    this.#processing.pacer.countdown = 0
    if (this.#wakeQueued) return
    this.#wakeQueued = true
    void Promise.resolve().then(this.#wakeReader)
  }

  /** Their time is up or the budget is full, so filling batches must go as they are. */
  flush(): void {
    for (const filling of this.#fillingSince.keys()) if (!(filling instanceof ReadyQueue)) this.#ready.add(filling)
    if (this.#fillingSince.size > 0) this.wake()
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
    this.#undefer()
    for (const partition of this.#ready) {
      const count = this.#prepare(partition, fill, 0)
      this.#ready.delete(partition)
      if (count === 0) continue
      const { head } = partition.buffer
      if (count < fill.minRecords && !isCutShort(partition, count) && this.#mayWait(partition, fill)) continue
      this.#fillingSince.delete(partition)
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
    this.#undefer()
    const counts = new Map<Partition, number>()
    let total = 0
    let bytes = 0
    let cutShort = false
    for (const partition of this.#ready) {
      const count = Math.min(this.#prepare(partition, fill, total), this.#maxRecords(fill) - total)
      if (count === 0) {
        this.#ready.delete(partition)
        continue
      }
      counts.set(partition, count)
      total += count
      bytes += partition.buffer.bytes
      cutShort ||= fill.minRecords > 1 && isCutShort(partition, count)
      if (
        total >= Math.min(fill.wantRecords, this.#maxRecords(fill)) ||
        (total >= fill.minRecords && bytes >= fill.wantBytes)
      )
        break
    }
    if (total === 0) this.#fillingSince.delete(this)
    if (total === 0 || (total < fill.minRecords && !now && !cutShort && this.#mayWait(this, fill))) {
      this.#fetcher.setWaiting(true)
      return undefined
    }
    this.#fillingSince.delete(this)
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
    if (!buffer.head && this.#isCrowded()) {
      this.#deferred.add(partition)
      return 0
    }
    // Past the minimum, gathering must leave room for fetching. Below it, only the budget stops it.
    let count: number | undefined
    while (count === undefined) {
      buffer.fill(fill.minRecords - gathered, buffer.bytes + budget.maxBytes - budget.decodedBytes)
      const decoded = buffer.fill(fill.wantRecords - gathered, fill.wantBytes)
      partition.passEmpty()
      count = partition.passDoneEarlier(decoded)
    }
    if (buffer.convertingSince < Infinity) this.#converting.add(partition)
    if (buffer.dueAt !== undefined && partition.flowing) this.#awaitDue(partition, buffer.dueAt)
    if (!partition.flowing || count > 0) return partition.flowing ? count : 0
    if (buffer.head?.failure) this.#badRecords.reached(partition, buffer.head).catch(lifecycle.fail)
    else if (!buffer.head && cursor.error && !cursor.hasChunks && !partition.held) failures.stopAt(cursor.error)
    return 0
  }

  /** Async deserializers give nothing at once, so without this a slice of every partition would be decoded. */
  #isCrowded(): boolean {
    let bytes = 0
    for (const partition of this.#converting) {
      const { flowing, buffer } = partition
      if (flowing && (buffer.convertingSince < Infinity || (buffer.head && this.#ready.has(partition))))
        bytes += buffer.bytes
      else this.#converting.delete(partition)
    }
    return bytes >= this.#fetcher.budget.maxBytes / 2
  }

  #undefer(): void {
    if (this.#deferred.size === 0) return
    for (const partition of this.#deferred) this.#ready.add(partition)
    this.#deferred.clear()
  }

  /** A wall clock can jump, so it is read again every second. */
  #awaitDue(partition: Partition, dueAt: number): void {
    const waitMs = dueAt - Date.now()
    // It is due, and waits only for a deserializer.
    if (waitMs <= 0 && partition.buffer.convertingSince < Infinity) return
    this.#early.add(partition)
    this.#dueAlarm.by(performance.now() + Math.min(waitMs, 1000))
  }

  #offerEarly(): void {
    for (const partition of this.#early) this.offer(partition)
    this.#early.clear()
  }

  #lease(partition: Partition, count: number): PartitionLease {
    this.#ready.delete(partition)
    this.#fetcher.setWaiting(false)
    if (partition !== this.#lastLeased) this.#turnSince.set(partition, this.#processing.pacer.now)
    this.#lastLeased = partition
    return partition.lease(count)
  }

  /**
   * A reader that takes a little of each of many partitions would leave a decoded slice behind in all of them. So once
   * such leftovers are a burden, a partition keeps its turn for a while, and then what is left of it is fetched again.
   */
  #boundLeftovers(partition: Partition): void {
    const { decodedBytes, maxBytes } = this.#fetcher.budget
    const since = this.#turnSince.get(partition) ?? -Infinity
    if (decodedBytes <= maxBytes / 4 || partition.buffer.records === 0 || this.#fillingSince.size > 0) return
    let others = -partition.buffer.bytes
    for (const { buffer } of this.#ready) others += buffer.bytes
    if (others <= maxBytes / 4 || !partition.flowing) return
    if (performance.now() - since < PARTITION_TURN_MS) this.#ready = new Set([partition, ...this.#ready])
    else partition.refetch()
  }

  /** Under a rate limit, a large batch would be a burst and then a long silence. */
  #maxRecords({ minRecords, maxRecords }: FillPlan): number {
    return Math.min(maxRecords, Math.max(minRecords, this.#processing.failures.throttle.batchRecords))
  }

  #mayWait(filling: Partition | ReadyQueue, fill: FillPlan): boolean {
    const { budget } = this.#fetcher
    if (budget.exhausted || budget.decodedBytes >= budget.maxBytes) return false
    const now = performance.now()
    const since = this.#fillingSince.get(filling) ?? now
    this.#fillingSince.set(filling, since)
    if (now >= since + fill.maxWaitMs) return false
    this.#alarm.by(since + fill.maxWaitMs)
    return true
  }
}

/** Waiting will not bring more than `count` records soon. */
function isCutShort({ buffer, offsets }: Partition, count: number): boolean {
  return buffer.cutShort || (count > 0 && buffer.head !== undefined && offsets.doneEarlier(buffer.head) !== undefined)
}

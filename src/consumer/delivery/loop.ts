import { Alarm, type Deferred, deferred } from '../../async.ts'
import { overlappingRead, type Processing } from '../../processing/processing.ts'
import type { AnyRecord } from '../../processing/types.ts'
import type { Partition, PartitionLease } from '../partition/partition.ts'
import type { Batch } from '../types.ts'
import type { Reader } from './reader.ts'
import type { ReadyQueue } from './ready-queue.ts'

export function batchOf({ topic, partition, highWatermark }: Partition, records: AnyRecord[]): Batch<unknown, unknown> {
  return { topic, partition, records, highWatermark }
}

/** A reader that asks for records, and has done with what it holds when it asks again. */
export abstract class Loop implements Reader {
  readonly isLoop = true
  protected readonly processing: Processing
  protected readonly queue: ReadyQueue
  /** A read is waiting. */
  protected asking = false
  protected since = Infinity
  #leases: readonly PartitionLease[] = []
  #sleep: Deferred<void> | undefined
  readonly #alarm = new Alarm(() => this.wake())

  constructor(processing: Processing, queue: ReadyQueue) {
    this.processing = processing
    this.queue = queue
  }

  accepts(): boolean {
    return true
  }

  wake(): void {
    this.#sleep?.resolve()
    this.#sleep = undefined
  }

  busySince(): number {
    return this.since
  }

  /** Releases what it holds. Only asking for more says that it is done. */
  letGo(done: boolean): void {
    const leases = this.#leases
    if (leases.length > 0) this.processing.tracing.letGo(done)
    this.#leases = []
    this.since = Infinity
    for (const lease of leases) {
      if (done) lease.doneThrough(lease.taken)
      lease.release()
    }
  }

  /** Marks what it holds done and waits for more. Gives undefined at the deadline, or when the consumer has closed. */
  protected async ask<T>(take: (late: boolean) => T | undefined, deadline = Infinity): Promise<T | undefined> {
    const { lifecycle, pacer } = this.processing
    if (this.asking) throw overlappingRead(lifecycle)
    if (this.queue.reader !== this) this.queue.attach(this)
    this.asking = true
    try {
      this.letGo(true)
      // An empty read with no time to wait still lets the sockets be read once.
      for (let waited = false; !lifecycle.stopping; ) {
        if (pacer.due()) {
          await pacer.turn
          continue
        }
        const late = pacer.now >= deadline
        const taken = this.#try(take, late)
        if (taken !== undefined) return taken
        if (lifecycle.stopping) break
        if (late && waited) return undefined
        this.#alarm.by(deadline)
        this.#sleep = deferred()
        await this.#sleep.promise
        waited = true
      }
      await lifecycle.outcome()
      return undefined
    } finally {
      this.asking = false
      this.#alarm.clear()
    }
  }

  protected hold(leases: readonly PartitionLease[]): void {
    this.#leases = leases
    this.since = this.processing.pacer.now
  }

  /** Hands out the leases whole. */
  protected holdAll(leases: readonly PartitionLease[]): AnyRecord[] {
    const { tracing } = this.processing
    this.hold(leases)
    const [first = [], ...others] = leases.map((lease) => (lease.takeAll(), lease.slice.records()))
    const records = others.length === 0 ? first : first.concat(...others)
    this.queue.counts.records += records.length
    if (tracing.on) tracing.handOut(records.slice(), true)
    return records
  }

  #try<T>(take: (late: boolean) => T | undefined, late: boolean): T | undefined {
    try {
      return take(late)
    } catch (error) {
      this.processing.lifecycle.fail(error)
      return undefined
    }
  }
}

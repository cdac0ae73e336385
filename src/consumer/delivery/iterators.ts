import type { Processing } from '../../processing/processing.ts'
import { refuseStream } from '../../processing/streams.ts'
import type { AnyRecord } from '../../processing/types.ts'
import type { PartitionLease } from '../partition/partition.ts'
import type { Batch } from '../types.ts'
import type { FillPlan } from './fill.ts'
import { batchOf, Loop } from './loop.ts'
import { PARTITION_TURN_MS } from './reader.ts'
import type { ReadyQueue } from './ready-queue.ts'

/** Written by hand: an async generator costs several promises per item. */
abstract class LoopIterator<T> extends Loop implements AsyncIterableIterator<T> {
  readonly #autoCommits: boolean
  #ended = false

  constructor(processing: Processing, queue: ReadyQueue, autoCommits: boolean) {
    super(processing, queue)
    this.#autoCommits = autoCommits
  }

  [Symbol.asyncIterator](): this {
    if (this.#autoCommits)
      refuseStream('Use consumer.pipeTo(sink), or set "autoCommit" to false and commit what the sink has written')
    return this
  }

  async next(): Promise<IteratorResult<T>> {
    const value = this.#ended ? undefined : await this.ask(() => this.take())
    if (value !== undefined) return { value, done: false }
    this.#ended = true
    return { value: undefined, done: true }
  }

  /** `break` and `throw` look alike from here, so what is in hand is not done. */
  async return(): Promise<IteratorResult<T>> {
    this.#ended = true
    if (this.queue.reader === this) {
      this.letGo(false)
      await this.processing.lifecycle.close()
    }
    return { value: undefined, done: true }
  }

  protected abstract take(): T | undefined
}

export class BatchIterator extends LoopIterator<Batch<unknown, unknown>> {
  readonly #fill: FillPlan

  constructor(processing: Processing, queue: ReadyQueue, autoCommits: boolean, fill: FillPlan) {
    super(processing, queue, autoCommits)
    this.#fill = fill
  }

  protected take(): Batch<unknown, unknown> | undefined {
    const lease = this.queue.takeOne(this.#fill)
    return lease && batchOf(lease.partition, this.holdAll([lease]))
  }
}

export class RecordIterator extends LoopIterator<AnyRecord> {
  #lease: PartitionLease | undefined
  #takenAt = 0
  /** Decided once for each lease. */
  #traced = false

  override next(): Promise<IteratorResult<AnyRecord>> {
    const lease = this.#lease
    if (lease === undefined || (--this.processing.pacer.countdown <= 0 && !this.#mayGoOn())) return super.next()
    lease.doneThrough(lease.taken)
    const record = lease.next()
    return record === undefined ? super.next() : Promise.resolve({ value: this.#handOut(record), done: false })
  }

  override letGo(done: boolean): void {
    this.#lease = undefined
    super.letGo(done)
  }

  protected take(): AnyRecord | undefined {
    const lease = this.queue.takeOne()
    if (!lease) return undefined
    this.hold([lease])
    this.#lease = lease
    this.#traced = this.processing.tracing.on
    this.#takenAt = this.since
    return this.#handOut(lease.next() as AnyRecord)
  }

  #handOut(record: AnyRecord): AnyRecord {
    this.queue.counts.records++
    if (this.#traced) this.processing.tracing.handOut([record], false)
    return record
  }

  #mayGoOn(): boolean {
    const { pacer } = this.processing
    if (pacer.due() || !this.queue.open) return false
    this.since = pacer.now
    return this.since - this.#takenAt < PARTITION_TURN_MS
  }
}

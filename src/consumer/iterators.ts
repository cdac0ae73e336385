import { PARTITION_TURN_MS, type Portion } from './feed.ts'
import type { FillPlan } from './fill.ts'
import { batchOf, Loop, type LoopHost } from './loop.ts'
import type { Slice } from './slice.ts'
import type { AnyRecord, Batch } from './types.ts'

/** Written by hand: an async generator costs several promises per item. */
abstract class LoopIterator<T> extends Loop implements AsyncIterableIterator<T> {
  #ended = false;

  [Symbol.asyncIterator](): this {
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
    if (this.feed.reader === this) {
      this.letGo(false)
      await this.host.lifecycle.close()
    }
    return { value: undefined, done: true }
  }

  protected abstract take(): T | undefined
}

export class BatchIterator extends LoopIterator<Batch<unknown, unknown>> {
  readonly #fill: FillPlan

  constructor(host: LoopHost, fill: FillPlan) {
    super(host)
    this.#fill = fill
  }

  protected take(): Batch<unknown, unknown> | undefined {
    const portion = this.feed.takeOne(this.#fill)
    return portion && batchOf(portion.partition, this.holdAll([portion]))
  }
}

export class RecordIterator extends LoopIterator<AnyRecord> {
  #slice: Slice | undefined
  #takenAt = 0
  /** Decided once for each slice. */
  #traced = false

  override next(): Promise<IteratorResult<AnyRecord>> {
    const slice = this.#slice
    if (slice === undefined || slice.taken >= slice.records.length) return super.next()
    if (--this.feed.pacer.countdown <= 0 && !this.#mayGoOn(slice)) return super.next()
    slice.doneCount = slice.taken
    return Promise.resolve({ value: this.#handOut(slice), done: false })
  }

  override letGo(done: boolean): void {
    this.#slice = undefined
    super.letGo(done)
  }

  protected take(): AnyRecord | undefined {
    const portion = this.feed.takeSlice()
    if (!portion) return undefined
    this.hand = [portion]
    this.#traced = this.host.tracing.on
    this.since = this.#takenAt = this.feed.pacer.now
    this.#slice = portion.slices[0] as Slice
    return this.#handOut(this.#slice)
  }

  #handOut(slice: Slice): AnyRecord {
    this.feed.records++
    const record = slice.records[slice.taken++] as AnyRecord
    if (this.#traced) this.host.tracing.handOut([record], false)
    return record
  }

  #mayGoOn(slice: Slice): boolean {
    const { feed } = this
    if (feed.pacer.due() || !feed.open || slice.stale || !(this.hand[0] as Portion).partition.flowing) return false
    this.since = feed.pacer.now
    return this.since - this.#takenAt < PARTITION_TURN_MS
  }
}

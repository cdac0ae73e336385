import { Alarm, type Deferred, deferred } from '../async.ts'
import type { Lifecycle } from '../client/lifecycle.ts'
import { OdradekError } from '../errors.ts'
import type { Tracing } from '../processing/tracing.ts'
import type { Feed, Portion, Reader } from './feed.ts'
import type { FillPlan } from './fill.ts'
import type { Partition } from './partition.ts'
import type { Slice } from './slice.ts'
import type { AnyRecord, Batch } from './types.ts'

export interface LoopHost {
  readonly feed: Feed
  readonly lifecycle: Lifecycle
  readonly tracing: Tracing
  /** Makes `reader` the one reader and connects, or throws. */
  beginReading(reader: Reader): void
}

export function overlappingRead(): OdradekError {
  const message = 'The consumer is already being read. Use one loop, poll() or run() at a time, and await each read'
  return new OdradekError('INVALID_STATE', message)
}

/** A new array, since the application may sort or empty it. */
export function recordsOf(slices: readonly Slice[]): AnyRecord[] {
  if (slices.length === 1) return (slices[0] as Slice).records.slice()
  const records: AnyRecord[] = []
  for (const slice of slices) for (const record of slice.records) records.push(record)
  return records
}

export function batchOf({ topic, partition, cursor }: Partition, records: AnyRecord[]): Batch<unknown, unknown> {
  return { topic, partition, records, highWatermark: cursor.highWatermark }
}

/** A reader that asks for records, and has done with what it holds when it asks again. */
export abstract class Loop implements Reader {
  readonly isLoop = true
  /** A read is waiting. */
  asking = false
  protected readonly host: LoopHost
  protected readonly feed: Feed
  protected hand: Portion[] = []
  protected since = Infinity
  #sleep: Deferred<void> | undefined
  readonly #alarm = new Alarm(() => this.wake())

  constructor(host: LoopHost) {
    this.host = host
    this.feed = host.feed
  }

  accepts(): boolean {
    return true
  }

  wake(): void {
    this.#sleep?.resolve()
    this.#sleep = undefined
  }

  heldSince(): number {
    return this.since
  }

  /** Lets go of the hand. Only asking for more says that it is done. */
  letGo(done: boolean): void {
    const { hand } = this
    if (hand.length > 0) this.host.tracing.letGo(done)
    this.hand = []
    this.since = Infinity
    for (const { partition, slices } of hand) {
      for (const slice of slices) {
        if (done) slice.doneCount = slice.taken
        partition.giveBack(slice)
      }
      this.feed.release(partition)
    }
  }

  /** Marks the hand done and waits for the next. Gives undefined at the deadline, or when the consumer has closed. */
  protected async ask<T>(take: (late: boolean) => T | undefined, deadline = Infinity): Promise<T | undefined> {
    const { lifecycle } = this.host
    const { pacer } = this.feed
    if (this.asking) throw overlappingRead()
    if (this.feed.reader !== this) this.host.beginReading(this)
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

  /** Hands out the portions whole. */
  protected holdAll(portions: Portion[]): AnyRecord[] {
    this.hand = portions
    this.since = this.feed.pacer.now
    const slices = portions.length === 1 ? (portions[0] as Portion).slices : portions.flatMap((each) => each.slices)
    for (const slice of slices) slice.taken = slice.records.length
    const records = recordsOf(slices)
    this.feed.records += records.length
    if (this.host.tracing.on) this.host.tracing.handOut(records.slice(), true)
    return records
  }

  #try<T>(take: (late: boolean) => T | undefined, late: boolean): T | undefined {
    try {
      return take(late)
    } catch (error) {
      this.host.lifecycle.fail(error)
      return undefined
    }
  }
}

export class Poller extends Loop {
  /** Whether a poll has already reported the end, with `[]` or the error. */
  ended = false

  async poll(timeoutMs: number, fill: FillPlan): Promise<AnyRecord[]> {
    try {
      const records = await this.ask((late) => {
        const portions = this.feed.takeAny(fill, late)
        return portions && this.holdAll(portions)
      }, performance.now() + timeoutMs)
      return records ?? []
    } finally {
      this.ended = this.host.lifecycle.isClosed
    }
  }
}

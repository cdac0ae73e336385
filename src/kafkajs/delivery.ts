import { isThenable } from '../async.ts'
import type { Engine } from '../consumer/engine.ts'
import type { Partition } from '../consumer/partition.ts'
import type { Slice } from '../consumer/slice.ts'
import { toOffset } from './arguments.ts'
import type { Committer } from './committer.ts'
import type { IBatchProcessEvent } from './event-types.ts'
import { EVENTS, type Events } from './events.ts'
import { rebalancing } from './failures.ts'
import { batchOf, Messages, summaryOf } from './messages.ts'
import type { RunPlan } from './options.ts'
import type { Steering } from './steering.ts'
import type { EachBatchHandler, EachMessageHandler } from './types.ts'

export interface DeliveryContext {
  readonly engine: Engine
  readonly plan: RunPlan
  readonly events: Events
  readonly committer: Committer
  readonly steering: Steering
}

/** One kafkajs batch on its way through the handler. What is resolved is the slice's done count. */
export class Delivery {
  /** When the handler was called or last called `heartbeat`. */
  since: number
  readonly partition: Partition
  readonly slice: Slice
  readonly #context: DeliveryContext
  readonly #summary: IBatchProcessEvent
  #stamp: number
  /** The handler was told to leave off, so its return does not mean that it has seen every message. */
  #interrupted = false
  #ended = false

  constructor(context: DeliveryContext, partition: Partition, slice: Slice) {
    this.#context = context
    this.partition = partition
    this.slice = slice
    this.#summary = summaryOf(partition, slice)
    this.#stamp = partition.progress.stamp
    this.since = context.engine.feed.pacer.now
  }

  /** Rejects with what the handler threw. Either way, unresolved messages are put back. */
  async run(): Promise<void> {
    const { events, plan, engine } = this.#context
    const { slice, partition } = this
    const startedAt = Date.now()
    slice.taken = slice.records.length
    try {
      events.emit(EVENTS.START_BATCH_PROCESS, this.#summary)
      await (plan.eachMessage
        ? this.#eachMessage(plan.eachMessage)
        : this.#eachBatch(plan.eachBatch as EachBatchHandler))
      events.emit(EVENTS.END_BATCH_PROCESS, { ...this.#summary, duration: Date.now() - startedAt })
    } finally {
      this.#ended = true
      engine.feed.records += slice.doneCount
      slice.taken = slice.doneCount
      partition.giveBack(slice)
    }
  }

  async #eachMessage(handler: EachMessageHandler): Promise<void> {
    const { engine, committer, plan } = this.#context
    const { feed } = engine
    const { pacer } = feed
    const { slice, partition: owned } = this
    const { topic, partition } = owned
    const heartbeat = this.#heartbeat
    const pause = this.#pause
    const messages = new Messages(slice)
    for (let index = 0; index < slice.taken && owned.flowing && !slice.stale && feed.open; ) {
      this.since = pacer.now
      const result = handler({ topic, partition, message: messages.at(index), heartbeat, pause })
      if (isThenable(result)) await result
      slice.doneCount = ++index
      committer.resolved++
      if (plan.autoCommit && committer.due) {
        this.since = Infinity
        await committer.now()
      }
      if (--pacer.countdown <= 0 && pacer.due()) await pacer.turn
    }
  }

  async #eachBatch(handler: EachBatchHandler): Promise<void> {
    const { engine, committer, plan } = this.#context
    const { slice } = this
    await handler({
      batch: batchOf(this.#summary, new Messages(slice).all()),
      resolveOffset: (offset) => this.#resolve(offset),
      heartbeat: this.#heartbeat,
      pause: this.#pause,
      commitOffsetsIfNecessary: committer.ifNecessary,
      uncommittedOffsets: committer.uncommitted,
      isRunning: () => !this.#interruptIf(engine.lifecycle.stopping),
      isStale: () => this.#interruptIf(slice.stale || this.#revoked),
    })
    if (plan.autoResolve && !this.#interrupted) this.#resolveCount(slice.taken)
  }

  get #revoked(): boolean {
    return this.partition.phase === 'leaving' && !this.#context.engine.lifecycle.stopping
  }

  #interruptIf(condition: boolean): boolean {
    this.#interrupted ||= condition
    return condition
  }

  #resolve(given: string): void {
    const { slice } = this
    const offset = toOffset(given, -1n)
    if (this.#ended) return this.#resolveLate(offset)
    const next = slice.records[slice.doneCount]
    this.#resolveCount(next?.offset === offset ? slice.doneCount + 1 : slice.countThrough(offset))
  }

  #resolveCount(count: number): void {
    this.#context.committer.resolved += count - this.slice.doneCount
    this.slice.doneCount = count
  }

  /** The messages were put back when the handler returned, as after a pause, so they have to be stepped over. */
  #resolveLate(offset: bigint): void {
    const { partition } = this
    const { stamp, done } = partition.progress
    const last = BigInt(this.#summary.lastOffset)
    const next = (offset < last ? offset : last) + 1n
    if (stamp !== this.#stamp || partition.holders > 0 || !done || next <= done.offset) return
    this.#context.steering.seek(partition, next)
    this.#stamp = partition.progress.stamp
  }

  /** Heartbeats go out by themselves. This gives them a turn of the event loop, and says that the handler is alive. */
  readonly #heartbeat = async (): Promise<void> => {
    const { engine, plan } = this.#context
    const { pacer } = engine.feed
    if (pacer.due()) await pacer.turn
    if (this.#ended) return
    this.since = performance.now()
    // Cutting a handler short would repeat its work, unless it resolves as it goes.
    const canLeaveOff = !plan.eachMessage && this.slice.doneCount > 0
    if (this.#interruptIf(this.partition.phase === 'released' || (canLeaveOff && this.#revoked))) {
      throw rebalancing('The group is rebalancing, so a rejoin is needed')
    }
  }

  readonly #pause = (): (() => void) => {
    const { steering } = this.#context
    const choice = [{ topic: this.partition.topic, partitions: [this.partition.partition] }]
    steering.setPaused(true, choice)
    return () => steering.setPaused(false, choice)
  }
}

import type { ConsumerPort, OwnedLease } from '../../consumer/port.ts'
import type { Call } from '../../processing/tracing.ts'
import type { Worker } from '../../processing/workers.ts'
import { toOffset } from '../arguments.ts'
import { EVENTS } from '../event-names.ts'
import type { ConsumerEventMap, IBatchProcessEvent } from '../event-types.ts'
import type { Events } from '../events.ts'
import { rebalancing } from '../failures.ts'
import type { RunPlan } from '../options.ts'
import type { Committer } from './committer.ts'
import { batchOf, Messages, summaryOf } from './messages.ts'
import type { PauseAndSeek } from './pause-and-seek.ts'

export interface BatchSetup {
  readonly port: ConsumerPort
  readonly plan: RunPlan
  readonly events: Events<ConsumerEventMap>
  readonly committer: Committer
  readonly pauseAndSeek: PauseAndSeek
}

/** One kafkajs batch on its way through the handler. What is resolved is the lease's done count. */
export class BatchJob {
  readonly lease: OwnedLease
  readonly #setup: BatchSetup
  readonly #summary: IBatchProcessEvent
  readonly #messages: Messages
  readonly #startedAt = Date.now()
  #worker: Worker | undefined
  #version: number
  /** The handler was told to leave off, so its return does not mean that it has seen every message. */
  #interrupted = false
  #ended = false

  constructor(setup: BatchSetup, lease: OwnedLease) {
    this.lease = lease
    this.#setup = setup
    this.#summary = summaryOf(lease)
    this.#messages = new Messages(lease)
    this.#version = lease.partition.version
    if (!setup.plan.eachMessage) lease.takeAll()
    setup.events.emit(EVENTS.START_BATCH_PROCESS, this.#summary)
  }

  /** Calls the handler with the message that was handed out last, or with the batch. */
  call(worker: Worker): unknown {
    const { port, committer, plan } = this.#setup
    const { lease } = this
    const heartbeat = this.#heartbeat
    const pause = this.#pause
    const { eachMessage, eachBatch } = plan
    this.#worker = worker
    if (eachMessage) {
      const { topic, partition } = lease.partition
      return eachMessage({ topic, partition, message: this.#messages.at(lease.taken - 1), heartbeat, pause })
    }
    return eachBatch?.({
      batch: batchOf(this.#summary, this.#messages.all()),
      resolveOffset: (offset) => this.#resolve(offset),
      heartbeat,
      pause,
      commitOffsetsIfNecessary: committer.ifNecessary,
      uncommittedOffsets: committer.uncommitted,
      isRunning: () => !this.#interruptIf(port.lifecycle.stopping),
      isStale: () => this.#interruptIf(lease.voided || this.#revoked),
    })
  }

  describe(attempt: number): Call {
    const { slice, taken } = this.lease
    const batch = !this.#setup.plan.eachMessage
    return { records: batch ? slice.records() : [slice.record(taken - 1)], batch, attempt, retry: attempt > 1 }
  }

  handlerReturned(): void {
    const { eachMessage, autoResolve } = this.#setup.plan
    if (eachMessage || (autoResolve && !this.#interrupted)) this.#resolveCount(this.lease.taken)
  }

  /** Unresolved messages are put back. */
  end(failed: boolean): void {
    const { events, port } = this.#setup
    const { lease } = this
    if (!failed) events.emit(EVENTS.END_BATCH_PROCESS, { ...this.#summary, duration: Date.now() - this.#startedAt })
    this.#ended = true
    port.countRecords(lease.doneCount)
    lease.release(lease.doneCount)
  }

  get #revoked(): boolean {
    return this.lease.partition.phase === 'leaving' && !this.#setup.port.lifecycle.stopping
  }

  #interruptIf(condition: boolean): boolean {
    this.#interrupted ||= condition
    return condition
  }

  #resolve(given: string): void {
    const { slice, doneCount } = this.lease
    const offset = toOffset(given, -1n)
    if (this.#ended) return this.#resolveLate(offset)
    const isNext = doneCount < slice.size && slice.record(doneCount).offset === offset
    this.#resolveCount(isNext ? doneCount + 1 : slice.countThrough(offset))
  }

  #resolveCount(count: number): void {
    const { plan, committer } = this.#setup
    const { slice, doneCount } = this.lease
    // The threshold counts offsets, markers and compacted ones too.
    if (plan.commitThreshold !== Infinity) {
      committer.resolved(Number(slice.positionAfter(count).offset - slice.positionAfter(doneCount).offset))
    }
    this.lease.doneThrough(count)
  }

  /** The messages were put back when the handler returned, as after a pause, so they have to be stepped over. */
  #resolveLate(offset: bigint): void {
    const { partition } = this.lease
    const last = BigInt(this.#summary.lastOffset)
    const next = (offset < last ? offset : last) + 1n
    if (partition.version !== this.#version || partition.held || next <= (partition.done ?? next)) return
    this.#setup.pauseAndSeek.seek(partition, next)
    this.#version = partition.version
  }

  /** Heartbeats go out by themselves. This gives them a turn of the event loop, and says that the handler is alive. */
  readonly #heartbeat = async (): Promise<void> => {
    const { port, plan } = this.#setup
    const { lease } = this
    if (port.pacer.due()) await port.pacer.turn
    if (this.#ended) return
    if (this.#worker) this.#worker.since = performance.now()
    // Cutting a handler short would repeat its work, unless it resolves as it goes.
    const canLeaveOff = !plan.eachMessage && lease.doneCount > 0
    if (this.#interruptIf(lease.partition.phase === 'released' || (canLeaveOff && this.#revoked))) {
      throw rebalancing('The group is rebalancing, so a rejoin is needed')
    }
  }

  readonly #pause = (): (() => void) => {
    const { pauseAndSeek } = this.#setup
    const { topic, partition } = this.lease.partition
    const choice = [{ topic, partitions: [partition] }]
    pauseAndSeek.setPaused(true, choice)
    return () => pauseAndSeek.setPaused(false, choice)
  }
}

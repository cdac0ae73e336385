import { OdradekError } from '../errors.ts'
import type { Fetched, HealthProbe } from '../processing/health.ts'
import { MAX_PROCESSING_MS } from '../processing/options.ts'
import type { Membership } from './assignment/final-assignment.ts'
import type { ReadyQueue } from './delivery/ready-queue.ts'
import type { Partition } from './partition/partition.ts'

interface Parts extends Membership {
  queue: ReadyQueue
}

/** Tells a stuck consumer from an idle one, and takes a stuck one out of its group. */
export class ConsumerHealth implements HealthProbe {
  readonly #parts: Parts
  readonly #maxProcessingMs: number
  #stuck = false
  /** When records were first seen waiting, and for which poll. */
  #waiting: { since: number; polls: number } | undefined

  constructor(parts: Parts, maxProcessingMs = MAX_PROCESSING_MS) {
    this.#parts = parts
    this.#maxProcessingMs = maxProcessingMs
  }

  watch(limit: number): boolean {
    const { processing, queue, assignment, rebalance, group } = this.#parts
    let since = Math.min(queue.busySince(), rebalance.hookSince, this.#unpolledSince())
    for (const { buffer } of assignment.partitions) since = Math.min(since, buffer.convertingSince)
    const stuck = since < limit
    if (stuck && !this.#stuck) {
      const message =
        `A handler, hook, deserializer or loop body has run for over ${this.#maxProcessingMs} ms. ` +
        (group?.member ? 'Its partitions go to other members until it returns. ' : '') +
        'Raise "maxProcessingMs", or take fewer records at a time'
      processing.reporter.warn(new OdradekError('MAX_PROCESSING_EXCEEDED', message))
      group?.member?.suspend()
    } else if (this.#stuck && !stuck) group?.member?.resume()
    this.#stuck = stuck
    if (stuck && processing.lifecycle.stopping) processing.lifecycle.abandon()
    return stuck
  }

  fetched(): Fetched[] {
    return this.#wanted().map(({ cursor }) => cursor)
  }

  obstacle(): string | undefined {
    const { assignment, rebalance, group } = this.#parts
    const state = group?.member?.info.state ?? 'stable'
    if (state !== 'stable' && assignment.size === 0) return `group: ${state}`
    if (!rebalance.hasAssigned) return 'waiting for an assignment'
    const unplaced = this.#wanted().find(({ cursor }) => !cursor.position)
    return unplaced && `finding the position in ${unplaced.key}`
  }

  activity(): string {
    const { queue } = this.#parts
    if (queue.held.length > 0) return 'working'
    if (!this.#hasRecords) return 'idle'
    return queue.reader ? 'working' : 'waiting for a read: records have arrived'
  }

  get #hasRecords(): boolean {
    return [...this.#parts.assignment.partitions].some(({ hasRecords }) => hasRecords)
  }

  /** A poll loop that hangs after an empty poll holds no record. It stays stuck when its partitions have gone. */
  #unpolledSince(): number {
    const { betweenPolls, polls = 0 } = this.#parts.queue.reader ?? {}
    if (!betweenPolls || this.#waiting?.polls !== polls || !(this.#stuck || this.#hasRecords)) this.#waiting = undefined
    if (betweenPolls && this.#hasRecords) this.#waiting ??= { since: performance.now(), polls }
    return this.#waiting?.since ?? Infinity
  }

  #wanted(): Partition[] {
    return [...this.#parts.assignment.partitions].filter(({ paused, phase }) => !paused && phase !== 'leaving')
  }
}

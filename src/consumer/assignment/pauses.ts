import { Alarm } from '../../async.ts'
import type { Lifecycle } from '../../client/lifecycle.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../../partitions.ts'
import type { Assignment } from './assignment.ts'

/** A brief pause, as for backpressure, keeps its buffer. A longer one frees it. */
const KEEP_BUFFER_MS = 100

/** Which partitions the application has paused. This outlives rebalances. */
export class Pauses {
  #all = false
  /** The paused ones, or after a bare `pause()` the resumed ones. */
  readonly #exceptions = new Map<string, TopicPartition>()
  readonly #assignment: Assignment
  readonly #alarm = new Alarm(() => this.#freeBuffers())
  readonly #lifecycle: Lifecycle

  constructor(lifecycle: Lifecycle, assignment: Assignment) {
    this.#lifecycle = lifecycle
    this.#assignment = assignment
    assignment.onAdd((partition) => partition.setPaused(this.has(partition)))
    lifecycle.on('stop', () => this.#alarm.clear())
  }

  has(tp: TopicPartition): boolean {
    return this.#all !== this.#exceptions.has(partitionKey(tp))
  }

  set(paused: boolean, partitions: readonly TopicPartition[] | undefined): void {
    if (!partitions) {
      this.#all = paused
      this.#exceptions.clear()
    }
    for (const tp of partitions ?? []) {
      if (paused === this.#all) this.#exceptions.delete(partitionKey(tp))
      else this.#exceptions.set(partitionKey(tp), topicPartition(tp))
    }
    for (const tp of partitions ?? this.#assignment.partitions) this.#assignment.get(tp)?.setPaused(paused)
    if (paused && !this.#lifecycle.stopping) this.#alarm.by(performance.now() + KEEP_BUFFER_MS)
  }

  #freeBuffers(): void {
    const now = performance.now()
    for (const { paused, cursor, buffer, held } of this.#assignment.partitions) {
      if (!paused) continue
      // A holder may yet give records back. `filledAt` is also set by the pause itself.
      const wait = held || now - cursor.filledAt < KEEP_BUFFER_MS / 2
      if (wait) this.#alarm.by(now + KEEP_BUFFER_MS)
      else if (cursor.position) buffer.rewind()
    }
  }
}

import { Alarm } from '../async.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import type { Ownership } from './ownership.ts'

/** A brief pause, as for backpressure, keeps its buffer. A longer one frees it. */
const KEEP_BUFFER_MS = 100

/** Which partitions the application has paused. This outlives rebalances. */
export class Pauses {
  #all = false
  /** The paused ones, or after a bare `pause()` the resumed ones. */
  readonly #exceptions = new Map<string, TopicPartition>()
  readonly #ownership: Ownership
  readonly #alarm = new Alarm(() => this.#freeBuffers())
  #closed = false

  constructor(ownership: Ownership) {
    this.#ownership = ownership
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
    for (const tp of partitions ?? this.#ownership.partitions) this.#ownership.get(tp)?.setPaused(paused)
    if (paused && !this.#closed) this.#alarm.by(performance.now() + KEEP_BUFFER_MS)
  }

  close(): void {
    this.#closed = true
    this.#alarm.clear()
  }

  #freeBuffers(): void {
    const now = performance.now()
    for (const { paused, cursor, backlog, holders } of this.#ownership.partitions) {
      if (!paused) continue
      // A holder may yet give records back. `filledAt` is also set by the pause itself.
      const wait = holders > 0 || now - cursor.filledAt < KEEP_BUFFER_MS / 2
      if (wait) this.#alarm.by(now + KEEP_BUFFER_MS)
      else if (cursor.position) backlog.rewind()
    }
  }
}

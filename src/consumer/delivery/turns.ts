import type { Budget } from '../../fetch/index.ts'
import type { Partition } from '../partition/partition.ts'
import { PARTITION_TURN_MS } from './reader.ts'

/** The order in which partitions that may have records are served, such that few of them hold decoded records at once. */
export class Turns implements Iterable<Partition> {
  readonly #budget: Budget
  #ready = new Set<Partition>()
  /** Partitions whose async deserializers were at work when last seen, and those that wait for them to make room. */
  readonly #converting = new Set<Partition>()
  readonly #deferred = new Set<Partition>()
  /** When each partition began to keep its turn. */
  readonly #since = new WeakMap<Partition, number>()
  #last: Partition | undefined

  constructor(budget: Budget) {
    this.#budget = budget
  }

  /** It also reaches the partitions that are added meanwhile. */
  [Symbol.iterator](): Iterator<Partition> {
    if (this.#deferred.size > 0) {
      for (const partition of this.#deferred) this.#ready.add(partition)
      this.#deferred.clear()
    }
    return this.#ready.values()
  }

  add(partition: Partition): void {
    this.#ready.add(partition)
  }

  delete(partition: Partition): void {
    this.#ready.delete(partition)
  }

  /** Async deserializers give nothing at once, so without this a slice of every partition would be decoded. */
  mayDecode(partition: Partition): boolean {
    if (partition.buffer.head) return true
    let bytes = 0
    for (const other of this.#converting) {
      const { flowing, buffer } = other
      const isPending = buffer.convertingSince < Infinity || (buffer.head !== undefined && this.#ready.has(other))
      if (flowing && isPending) bytes += buffer.bytes
      else this.#converting.delete(other)
    }
    if (bytes < this.#budget.maxBytes / 2) return true
    this.#deferred.add(partition)
    return false
  }

  decoded(partition: Partition): void {
    if (partition.buffer.convertingSince < Infinity) this.#converting.add(partition)
  }

  begin(partition: Partition, now: number): void {
    this.#ready.delete(partition)
    if (partition !== this.#last) this.#since.set(partition, now)
    this.#last = partition
  }

  /**
   * A reader that takes a little of each of many partitions would leave a decoded slice behind in all of them. So once
   * such leftovers are a burden, a partition keeps its turn for a while, and then what is left of it is fetched again.
   */
  end(partition: Partition): void {
    const { decodedBytes, maxBytes } = this.#budget
    if (decodedBytes <= maxBytes / 4 || partition.buffer.records === 0 || !partition.flowing) return
    let others = -partition.buffer.bytes
    for (const { buffer } of this.#ready) others += buffer.bytes
    if (others <= maxBytes / 4) return
    const keepsTurn = performance.now() - (this.#since.get(partition) ?? -Infinity) < PARTITION_TURN_MS
    if (keepsTurn) this.#ready = new Set([partition, ...this.#ready])
    else partition.refetch()
  }
}

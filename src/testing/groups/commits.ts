import type { Ending } from '../log/entry.ts'
import type { Partition } from '../log/topic.ts'

export interface Commit {
  offset: bigint
  leaderEpoch: number
  metadata: string
}

interface Stored {
  commit: Commit
  writtenAt: number
  /** Of two commits the later written wins, even if the earlier one's transaction ends after it. */
  order: number
}

/** A group's committed offsets, and those that wait for a transaction to end. */
export class Commits {
  readonly #committed = new Map<Partition, Stored>()
  readonly #pending = new Map<bigint, Map<Partition, Stored>>()
  #written = 0

  get empty(): boolean {
    return this.#committed.size === 0 && this.#pending.size === 0
  }

  partitions(): Partition[] {
    return [...this.#committed.keys()]
  }

  get(partition: Partition): Commit | undefined {
    return this.#committed.get(partition)?.commit
  }

  writtenAt(partition: Partition): number {
    return this.#committed.get(partition)!.writtenAt
  }

  isPending(partition: Partition): boolean {
    return [...this.#pending.values()].some((pending) => pending.has(partition))
  }

  /** With a producer id, the commit belongs to that producer's transaction. */
  set(partition: Partition, commit: Commit, producerId?: bigint): void {
    const stored = { commit, writtenAt: Date.now(), order: this.#written++ }
    if (producerId === undefined) this.#committed.set(partition, stored)
    else this.#pending.set(producerId, (this.#pending.get(producerId) ?? new Map()).set(partition, stored))
  }

  endTransaction(producerId: bigint, ending: Ending): void {
    for (const [partition, stored] of (ending === 'commit' && this.#pending.get(producerId)) || []) {
      if (stored.order > (this.#committed.get(partition)?.order ?? -1)) this.#committed.set(partition, stored)
    }
    this.#pending.delete(producerId)
  }

  delete(partition: Partition): void {
    this.#committed.delete(partition)
    for (const pending of this.#pending.values()) pending.delete(partition)
  }

  clear(): void {
    this.#committed.clear()
    this.#pending.clear()
  }
}

import type { PartitionOffset } from '../consumer/types.ts'

type Listener = (groupId: string, offsets: readonly PartitionOffset[]) => void

/** Tells the running consumers of one `Kafka` what the transactions of its producers have committed for them. */
export class TransactionOffsets {
  readonly #listeners = new Set<Listener>()

  /** Gives a function that removes the listener. */
  on(listener: Listener): () => void {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  committed(groupId: string, offsets: readonly PartitionOffset[]): void {
    for (const listener of this.#listeners) listener(groupId, offsets)
  }
}

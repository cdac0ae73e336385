import type { AbortedTransaction } from './types.ts'

/** Follows which producers are inside an aborted transaction, along one partition of one fetch response. */
export class AbortedProducers {
  /** The latest first, so that the next to begin is at the end. */
  readonly #upcoming: AbortedTransaction[]
  readonly #open = new Set<bigint>()

  constructor(aborted: readonly AbortedTransaction[]) {
    this.#upcoming = aborted.toSorted((a, b) => Number(b.firstOffset - a.firstOffset))
  }

  /** Whether the producer's batch that ends before `nextOffset` lies in an aborted transaction. */
  covers(producerId: bigint, nextOffset: bigint): boolean {
    const upcoming = this.#upcoming
    while (upcoming.length > 0 && upcoming.at(-1)!.firstOffset < nextOffset) this.#open.add(upcoming.pop()!.producerId)
    return this.#open.has(producerId)
  }

  sawAbortMarker(producerId: bigint): void {
    this.#open.delete(producerId)
  }
}

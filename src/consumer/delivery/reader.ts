import type { Partition } from '../partition/partition.ts'

/** A slow reader of single records moves on after this long, so that no partition waits for a whole slice of another. */
export const PARTITION_TURN_MS = 100

/** One of the ways to read. */
export interface Reader {
  /** Whether its records go to a loop body, which hooks must not overlap, and are done in order. */
  readonly isLoop: boolean
  /** It is between polls, so another reader may take its place. */
  readonly betweenPolls?: boolean
  readonly polls?: number
  /** Whether it could take more records of this partition now. */
  accepts(partition: Partition): boolean
  /** Resolves when what its handlers have sent is written, or after a few seconds. */
  flush?(): Promise<void>
  /** There may be something to take, or a reason to stop. Always called from a microtask of its own. */
  wake(): void
  /** When the oldest record that the application is still working on was handed out, or Infinity. */
  busySince(): number
}

import type { OdradekError } from '../../errors.ts'
import { type Job, partsOf } from '../delivery/jobs.ts'
import type { Partition } from '../partition/partition.ts'
import type { LetterLimit } from './letter-limit.ts'

/** The records of one call, from offset `from` through `last`. */
export interface Place {
  readonly partition: Partition
  readonly from: number
  readonly last: number
}

interface Failed extends Place {
  readonly attempts: number
  /** Why its outputs could not be written, until that has been raised as the job's failure. */
  error: OdradekError | undefined
}

export function placesOf(job: Job): Place[] {
  return partsOf(job).map(({ lease: { partition, slice }, from, to }) => {
    return { partition, from: slice.offsetNumberAt(from), last: slice.offsetNumberAt(to - 1) }
  })
}

/** Counts attempts across aborts. An abort reads records again, and one that always fails must still come to its end. */
export class Attempts {
  readonly #failed = new Map<Partition, Map<number, Failed>>()
  readonly #maxAttempts: number
  readonly #letters: LetterLimit

  constructor(maxAttempts: number, letters: LetterLimit) {
    this.#letters = letters
    this.#maxAttempts = maxAttempts
  }

  note(places: readonly Place[], attempts: number, error?: OdradekError): void {
    for (const place of places) {
      // A batch that throws is simply tried again, but one whose outputs fail must be taken apart.
      if (!error && (places.length > 1 || place.from < place.last)) return
      const failed = this.#failed.get(place.partition) ?? new Map<number, Failed>()
      const isBatch = place.from < place.last || places.length > 1
      this.#failed.set(
        place.partition,
        failed.set(isBatch ? -1 - place.from : place.from, { ...place, attempts, error }),
      )
    }
  }

  /** Gives the job the attempts that it had used, and throws if its outputs have failed since. */
  resume(job: Job): void {
    if (this.#failed.size === 0) return
    const places = placesOf(job)
    if ((job.batch?.size ?? 1) > 1) {
      const overlaps = ({ partition, from, last }: Place): Failed[] =>
        [...(this.#failed.get(partition)?.values() ?? [])].filter((each) => each.from <= last && from <= each.last)
      const error = places.flatMap(overlaps).find((each) => each.error)?.error
      if (!error) return
      job.context = { ...job.context, attempt: this.#maxAttempts }
      throw error
    }
    const [{ partition, from }] = places as [Place]
    const failed = this.#failed.get(partition)?.get(from)
    if (!failed) return
    const { error, attempts } = failed
    const isHeld = error && attempts >= this.#maxAttempts && !this.#letters.mayGiveUp(error)
    const attempt = isHeld ? this.#maxAttempts - 1 : Math.max(job.context.attempt, error ? attempts : attempts + 1)
    job.context = { ...job.context, attempt }
    failed.error = undefined
    if (error) throw error
  }

  /** Forgets the records that a transaction has committed. */
  prune(): void {
    for (const [partition, failed] of this.#failed) {
      const committed = partition.phase === 'released' ? Infinity : Number(partition.offsets.committed ?? 0n)
      for (const [key, { last }] of failed) if (last < committed) failed.delete(key)
      if (failed.size === 0) this.#failed.delete(partition)
    }
  }
}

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
  /** Why its outputs could not be written. */
  readonly refusal: OdradekError | undefined
  /** It has been allowed its dead letter, which an abort may have it write again. */
  mayGiveUp?: true
}

/** Thrown in place of a call whose outputs were refused when its records were last read. */
export class OutputRefused extends Error {
  readonly refusal: OdradekError
  /** The record must not be given up now, and is tried again. */
  readonly isHeld: boolean

  constructor(refusal: OdradekError, isHeld = false) {
    super(refusal.message)
    this.refusal = refusal
    this.isHeld = isHeld
  }
}

export function placesOf(job: Job): Place[] {
  return partsOf(job).map(({ lease: { partition, slice }, from, to }) => {
    return { partition, from: slice.offsetNumberAt(from), last: slice.offsetNumberAt(to - 1) }
  })
}

/** Remembers failures of records that are then read again, as after an abort, so that one that always fails comes to its end. */
export class Attempts {
  readonly #failed = new Map<Partition, Map<number, Failed>>()
  readonly #letters: LetterLimit

  constructor(letters: LetterLimit) {
    this.#letters = letters
  }

  note(places: readonly Place[], attempts: number, refusal?: OdradekError): void {
    for (const place of places) {
      const isBatch = place.from < place.last || places.length > 1
      // A batch that throws is simply tried again, but one whose outputs fail must be taken apart.
      if (isBatch && !refusal) return
      const failed = this.#failed.get(place.partition) ?? new Map<number, Failed>()
      failed.set(isBatch ? -1 - place.from : place.from, { ...place, attempts, refusal })
      this.#failed.set(place.partition, failed)
    }
  }

  /** Gives the job the attempts that it had used, and throws `OutputRefused` if its outputs have failed since. */
  resume(job: Job): void {
    if (this.#failed.size === 0) return
    const places = placesOf(job)
    if ((job.batch?.size ?? 1) > 1) {
      const overlaps = ({ partition, from, last }: Place): Failed[] =>
        [...(this.#failed.get(partition)?.values() ?? [])].filter((each) => each.from <= last && from <= each.last)
      const refusal = places.flatMap(overlaps).find((each) => each.refusal)?.refusal
      if (refusal) throw new OutputRefused(refusal)
      return
    }
    const [{ partition, from }] = places as [Place]
    const failed = this.#failed.get(partition)?.get(from)
    if (!failed) return
    const { refusal, attempts } = failed
    if (!refusal) {
      job.context = { ...job.context, attempt: Math.max(job.context.attempt, attempts + 1) }
      return
    }
    if (failed.mayGiveUp || this.#letters.mayGiveUp(refusal)) failed.mayGiveUp = true
    else this.#forgetRefusals()
    throw new OutputRefused(refusal, !failed.mayGiveUp)
  }

  /** Forgets the records that have been committed. */
  prune(): void {
    for (const [partition, failed] of this.#failed) {
      const committed = partition.phase === 'released' ? Infinity : Number(partition.offsets.committed ?? 0n)
      for (const [key, { last }] of failed) if (last < committed) failed.delete(key)
      if (failed.size === 0) this.#failed.delete(partition)
    }
  }

  /** So that all held records go on at once when the topic takes their outputs. */
  #forgetRefusals(): void {
    for (const failed of this.#failed.values()) {
      for (const [key, { refusal, mayGiveUp }] of failed) if (refusal && !mayGiveUp) failed.delete(key)
    }
  }
}

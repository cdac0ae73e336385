// The batches of one partition, from their numbering to their outcome. Pure: time is an argument.
//
// A broker writes a producer's batch only if its sequence is the next in that epoch, or 0 in a higher epoch. If it is
// one of the last five written, it answers as it did then. So:
// - A batch can be sent again safely for as long as it keeps its epoch and sequence.
// - If a batch was never written, none behind it was either. They can all be numbered again in a new epoch.
// - A broker that has not heard of the producer takes any sequence, so batches go one at a time until one is written.
//
// A batch is "in doubt" while an attempt that has left may have been written, or may yet be. A batch in doubt is never
// numbered again, unless the broker has shown that it does not have it.
import { backoffMs } from '../../async.ts'
import { type Identity, NOT_IDEMPOTENT } from './types.ts'

export const MAX_IN_FLIGHT = 5
/** Brokers forget idle producers. */
const REMEMBERED_MS = 10_000
const SEQUENCES = 2 ** 31

interface Entry<Batch> {
  readonly batch: Batch
  /** -1 until it is numbered. */
  sequence: number
  /** Attempts that have left, and were not answered with a clear no. */
  doubts: number
  /** The attempt whose answer is awaited. */
  attempt: Attempt<Batch> | undefined
  /** Its outcome was reported as unknown. It is still sent, as those in doubt behind it depend on its sequence. */
  expired: boolean
}

export interface Attempt<Batch> {
  readonly batch: Batch
  readonly identity: Identity
  readonly sequence: number
}

export type Answer =
  | { type: 'written' }
  /** `doubt` says that it may have been written all the same. An attempt that never left has no `doubt` to clear. */
  | { type: 'retry' | 'refused'; doubt: boolean }
  | { type: 'outOfSequence' }

export type Effect<Batch> =
  /** With `implied`, a later batch was written, so this one was, at an offset that is not known. */
  | { type: 'written'; batch: Batch; implied: boolean }
  | { type: 'failed'; batch: Batch; doubt: boolean }
  /** The first batch was never written, and will not be as it is. `replace` must follow at once. */
  | { type: 'refused'; batch: Batch }
  /** The broker no longer follows the sequence. The batches go on in a new epoch. */
  | { type: 'sequenceLost' }

export class PartitionSequence<Batch extends { readonly count: number }> {
  /** In order. Those that are numbered come first. */
  #entries: Entry<Batch>[] = []
  readonly #left = new WeakSet<Attempt<Batch>>()
  #identity: Identity | undefined
  #retired: Identity | undefined
  #nextSequence = 0
  #confirmedAt = -Infinity
  /** How many batches are passed over, to learn from the next one whether they were written. */
  #probe = 0
  /** Since the last success. */
  #failures = 0
  #retryAt = 0

  get length(): number {
    return this.#entries.length
  }

  /** The oldest batch whose outcome is still to be reported. */
  get oldest(): Batch | undefined {
    return this.#entries.find(({ expired }) => !expired)?.batch
  }

  get inFlight(): boolean {
    return this.#entries[this.#probe]?.attempt !== undefined
  }

  /** The one in use. */
  get identity(): Identity | undefined {
    return this.#identity
  }

  /** The last one that was given up, and must not be used here again. */
  get retired(): Identity | undefined {
    return this.#retired
  }

  get retryAt(): number {
    return this.#retryAt
  }

  push(batch: Batch): void {
    this.#entries.push({ batch, sequence: -1, doubts: 0, attempt: undefined, expired: false })
  }

  /** The batch that may be sent now. */
  next(now: number): Batch | undefined {
    return this.#due(now)?.batch
  }

  /** Numbers the batch that `next` gave, unless it has its number. */
  start(identity: Identity, now: number): Attempt<Batch> {
    const entry = this.#due(now)
    if (!entry) throw new Error('No batch may be sent')
    if (identity !== this.#identity) {
      if (this.#entries[0]!.sequence >= 0) throw new Error('The epoch changed under a numbered batch')
      if (identity === this.#retired && identity !== NOT_IDEMPOTENT) throw new Error('An epoch was used again')
      this.#identity = identity
      this.#nextSequence = 0
      this.#confirmedAt = -Infinity
    }
    if (entry.sequence < 0) {
      entry.sequence = this.#nextSequence
      this.#nextSequence = (this.#nextSequence + entry.batch.count) % SEQUENCES
    }
    entry.attempt = { batch: entry.batch, identity, sequence: entry.sequence }
    return entry.attempt
  }

  /** False once it has been answered or withdrawn. */
  awaits(attempt: Attempt<Batch>): boolean {
    return this.#entries[this.#indexOf(attempt)]?.attempt === attempt
  }

  /** The attempt is about to be written to a socket. False if it has been withdrawn, and must stay behind. */
  leave(attempt: Attempt<Batch>): boolean {
    if (!this.awaits(attempt)) return false
    this.#entries[this.#indexOf(attempt)]!.doubts++
    this.#left.add(attempt)
    return true
  }

  answer(attempt: Attempt<Batch>, answer: Answer, now: number): Effect<Batch>[] {
    const index = this.#indexOf(attempt)
    const entry = this.#entries[index]
    if (!entry) return []
    if (answer.type === 'written' && index <= this.#probe) return this.#written(index, entry.attempt === attempt, now)
    const clearNo = answer.type === 'outOfSequence' || (answer.type !== 'written' && !answer.doubt)
    if (clearNo && this.#left.has(attempt)) entry.doubts--
    if (entry.attempt !== attempt) return []

    const isFirst = index === this.#probe
    this.withdraw()
    if (isFirst && answer.type === 'refused') return this.#refused()
    if (isFirst && answer.type === 'outOfSequence' && this.#inDoubt() > index + 1) {
      // A broker that has restarted remembers only the last batch, which may be a later one.
      this.#probe = index + 1
      return []
    }
    this.#retryAt = now + backoffMs(this.#failures++, 20)
    if (!isFirst || answer.type !== 'outOfSequence') return []
    this.#renumber(0)
    return [{ type: 'sequenceLost' }]
  }

  /** Puts what is left of a refused batch in its place. If no record is missing, the sequences still hold. */
  replace(parts: readonly Batch[], newEpoch = false): void {
    const first = this.#entries[0]!
    let { sequence } = first
    const entries = parts.map((batch) => {
      const entry = { ...first, batch, sequence }
      sequence = (sequence + batch.count) % SEQUENCES
      return entry
    })
    const whole = !newEpoch && sequence === (first.sequence + first.batch.count) % SEQUENCES
    if (!whole) this.#renumber(0)
    this.#entries = [...entries.map((entry) => (whole ? entry : { ...entry, sequence: -1 })), ...this.#entries.slice(1)]
  }

  /** Stops waiting for answers, as when the leader has changed. Sending starts over from the first batch. */
  withdraw(): void {
    for (const entry of this.#entries) {
      if (entry.sequence < 0) break
      entry.attempt = undefined
    }
    this.#probe = 0
    this.#confirmedAt = -Infinity
  }

  /** Gives up the batches at the front for which `due` holds. */
  expire(due: (batch: Batch) => boolean): Effect<Batch>[] {
    const firstLive = this.#entries.findIndex(({ batch, expired }) => !expired && !due(batch))
    const count = firstLive < 0 ? this.#entries.length : firstLive
    if (count === 0) return []
    const effects = this.#fail(count)
    if (this.#inDoubt() <= count) this.#renumber(count)
    return effects
  }

  #due(now: number): Entry<Batch> | undefined {
    if (now < this.#retryAt) return undefined
    const pipelined = now - this.#confirmedAt < REMEMBERED_MS && this.#identity !== NOT_IDEMPOTENT
    const end = this.#probe + (pipelined ? MAX_IN_FLIGHT : 1)
    for (let index = this.#probe; index < end; index++) {
      const entry = this.#entries[index]
      if (!entry?.attempt) return entry
    }
    return undefined
  }

  /** -1 if the batch is gone, or has another number by now. */
  #indexOf({ batch, identity, sequence }: Attempt<Batch>): number {
    if (identity !== this.#identity) return -1
    const index = this.#entries.findIndex((entry) => entry.batch === batch || entry.sequence < 0)
    return this.#entries[index]?.sequence === sequence ? index : -1
  }

  /** How many batches may have been written. They are at the front. */
  #inDoubt(): number {
    const index = this.#entries.findIndex(({ doubts }) => doubts === 0)
    return index < 0 ? this.#entries.length : index
  }

  #written(index: number, awaited: boolean, now: number): Effect<Batch>[] {
    const entries = this.#entries.splice(0, index + 1)
    // An answer to a withdrawn attempt says nothing of the present leader.
    if (awaited) this.#confirmedAt = now
    else if (this.#probe > 0) this.withdraw()
    this.#probe = 0
    this.#failures = 0
    this.#retryAt = 0
    return entries.flatMap(({ batch, expired }, at) => (expired ? [] : { type: 'written', batch, implied: at < index }))
  }

  #refused(): Effect<Batch>[] {
    const first = this.#entries[0]!
    this.#failures = 0
    if (first.doubts === 0 && !first.expired) return [{ type: 'refused', batch: first.batch }]
    const count = Math.max(1, this.#inDoubt())
    const effects = this.#fail(count)
    this.#renumber(count)
    return effects
  }

  #fail(count: number): Effect<Batch>[] {
    const inDoubt = this.#inDoubt()
    return this.#entries.slice(0, count).flatMap((entry, index) => {
      if (entry.expired) return []
      entry.expired = true
      return { type: 'failed', batch: entry.batch, doubt: index < inDoubt }
    })
  }

  /** Drops the first batches, and those that expired. If any was numbered, the rest will go in a new epoch. */
  #renumber(dropped: number): void {
    if (this.#entries[0]!.sequence >= 0) {
      this.withdraw()
      this.#retired = this.#identity
      this.#identity = undefined
    }
    this.#entries = this.#entries.filter(({ expired }, index) => index >= dropped && !expired)
    for (const entry of this.#entries) {
      if (entry.sequence < 0) break
      entry.sequence = -1
      entry.doubts = 0
    }
  }
}

// Tells an outage from a bad record. Bad records are rare, and in an outage most records fail.
//
// A record counts once, when it first succeeds or fails, and its failure is struck out if it succeeds later. This file
// has no timer: its users report outcomes, and ask before they start a call or give a record up.
import { backoffMs } from '../async.ts'
import type { OdradekError } from '../errors.ts'
import { partitionKey, type TopicPartition } from '../partitions.ts'

export const WINDOW_RECORDS = 30
export const MAX_FAILED = 5
const GIVE_UP_EVERY_MS = 30_000
/** With no new record to try for this long, nothing can show whether the held ones are bad. */
const STALLED_MS = 2000
/** Of each kind, for each backoff. */
const PROBES = 2
const MIN_PROBE_BACKOFF_MS = 100
const MAX_PROBE_BACKOFF_MS = 1000
/** New records end an outage once they have paid off this much, so a handler that filters out half of them never does. */
const MAX_DEBT = 2 * WINDOW_RECORDS
/** For this long after a retry has worked, failures are taken to be passing ones, and slow nothing down. */
const RETRIES_WORK_MS = 1000
/** Two recoveries within this time show a sink that fails now and then, where even a last attempt can be bad luck. */
const FLAPPING_MS = 10_000
/** With few partitions, six records never fail together. That nothing works for this long says the same. */
const STUCK_MS = 5000
const MAX_REMEMBERED = 10_000

/** A record's first call, or a later one. */
export type Probe = 'new' | 'retry'
export type RecordAt = TopicPartition & { offset: bigint }

interface Failure {
  /** How many records had been counted when this one was. */
  readonly place: number
  readonly round: number
  givenUp?: true
}

export interface OutageListener {
  /** With `isStuck`, too few records have failed for the usual rule, but they block every partition. */
  began(error: OdradekError, isStuck?: boolean): void
  ended(durationMs: number): void
  /** `delayMs` may have fallen. */
  eased(): void
}

export class Outage {
  readonly #listener: OutageListener
  readonly #failing = new Map<string, Failure>()
  #recent: Failure[] = []
  #counted = 0
  /** Rises when a recovery ends an outage. A failure from an earlier round counts afresh. */
  #round = 0
  #clearedAt = -Infinity
  #retryWorkedAt = -Infinity
  /** When the last two outages that ended in a recovery did so. */
  #recoveredAt: [number, number] = [-Infinity, -Infinity]
  #successes = 0
  /** Since when the count of successes is known to have stood still while every partition was blocked. */
  #stuck = { successes: -1, since: 0 }
  #error: OdradekError | undefined
  #beganAt = 0
  #gaveUpAt = 0
  /** When a record last failed for the first time. */
  #newFailureAt = 0
  /** It has cost fewer than `MAX_FAILED` records, and has not yet used one to end a stall. */
  #hasSpare = false
  /** It has kept a record from being given up. */
  #holding = false
  #debt = 0
  #probes: Record<Probe, number> = { new: 0, retry: 0 }
  #backoffs = 0
  #nextProbesAt = 0

  constructor(listener: OutageListener) {
    this.#listener = listener
  }

  get active(): boolean {
    return this.#error !== undefined
  }

  /** The latest failure, during an outage. */
  get error(): OdradekError | undefined {
    return this.#error
  }

  /** For records that have not failed before. */
  succeeded(count = 1): void {
    this.#counted += count
    this.#successes++
    if (this.#error !== undefined) this.#payOff(count)
  }

  /** For a success of a record that may have failed before. */
  recovered(record: RecordAt): void {
    if (this.#strikeOut(record)) this.retryWorked()
    else this.succeeded()
  }

  /** For a success of a record that is known to have failed before. */
  retryWorked(): void {
    this.#successes++
    this.#retryWorkedAt = performance.now()
    if (!this.active) return
    this.#recoveredAt = [this.#recoveredAt[1], this.#retryWorkedAt]
    this.#round++
    // A sink that lets one call in ten through must not cost five records for each.
    if (this.#counted - this.#clearedAt >= WINDOW_RECORDS) {
      this.#recent = []
      this.#clearedAt = this.#counted
    }
    this.#end(0)
  }

  /** For a failure after which the record is tried again. */
  failed(record: RecordAt, error: OdradekError): void {
    this.#count(record, error, false)
  }

  /** For a failure that is retried without end, while no partition can go on. */
  blocked(error: OdradekError): void {
    const now = performance.now()
    if (this.#stuck.successes !== this.#successes) this.#stuck = { successes: this.#successes, since: now }
    if (this.active || now - this.#stuck.since < STUCK_MS) return
    this.#begin(error, true)
  }

  /**
   * For a failure after which the record would be given up. False means that it must be held, and tried again.
   * If it `blocks` its partition, one such record may go early: a few bad ones, met at once, can block all partitions.
   */
  mayGiveUp(record: RecordAt, error: OdradekError, blocks = false): boolean {
    this.#count(record, error, true)
    const now = performance.now()
    if (!this.active && now - this.#recoveredAt[0] < FLAPPING_MS) return false
    if (this.active) {
      this.#holding = true
      const stalled = blocks && this.#hasSpare && now - this.#newFailureAt >= STALLED_MS
      if (!stalled && now - this.#gaveUpAt < GIVE_UP_EVERY_MS) return false
      this.#gaveUpAt = now
      this.#hasSpare = false
    }
    const failure = this.#failing.get(keyOf(record))
    if (failure) failure.givenUp = true
    this.#failing.delete(keyOf(record))
    return true
  }

  /** The application has called the record bad, or skipped it, so its failures say nothing about an outage. */
  excused(record: RecordAt): void {
    const counted = this.#strikeOut(record)
    this.#successes++
    if (counted) this.#retryWorkedAt = performance.now()
    if (!this.active) return
    if (counted && !this.#holding) this.#end(0)
    else this.#payOff(counted ? MAX_FAILED : 0)
  }

  /** How long such a call must wait. If 0, tell `started` of it. */
  delayMs(probe: Probe): number {
    if (!this.active) return probe === 'new' ? 0 : Math.max(0, this.#nextProbesAt - performance.now())
    if (this.#probes[probe] > 0) return 0
    const now = performance.now()
    if (now < this.#nextProbesAt) return this.#nextProbesAt - now
    this.#grantProbes(now)
    return 0
  }

  started(probe: Probe): void {
    this.#probes[probe]--
  }

  #count(record: RecordAt, error: OdradekError, last: boolean): void {
    const key = keyOf(record)
    const earlier = this.#failing.get(key)
    if (earlier?.round !== this.#round) {
      const failure = { place: ++this.#counted, round: this.#round }
      this.#failing.set(key, failure)
      this.#recent.push(failure)
      this.#newFailureAt = performance.now()
      this.#debt = Math.min(MAX_DEBT, this.#debt + MAX_FAILED)
      if (this.#failing.size > MAX_REMEMBERED) this.#failing.delete(this.#failing.keys().next().value as string)
    }
    this.#recent = this.#recent.filter((each) => each !== earlier || each.round === this.#round)
    this.#recent = this.#recent.filter(({ place }) => place > this.#counted - WINDOW_RECORDS)
    if (this.active) this.#error = error
    else if (this.#recent.length > MAX_FAILED) {
      if (last || performance.now() - this.#retryWorkedAt > RETRIES_WORK_MS) this.#begin(error)
    }
  }

  #strikeOut(record: RecordAt): boolean {
    const key = keyOf(record)
    const failure = this.#failing.get(key)
    this.#recent = this.#recent.filter((each) => each !== failure)
    return this.#failing.delete(key)
  }

  /** A probe that did not fail makes room for another. */
  #payOff(amount: number): void {
    this.#probes.new++
    this.#debt -= amount
    if (this.#debt > 0) return this.#listener.eased()
    this.#recent = []
    // New records run alone at first. If the outage is not over, they show that before a held record is given up.
    this.#end(performance.now() + MAX_PROBE_BACKOFF_MS)
  }

  #grantProbes(now: number): void {
    this.#probes = { new: PROBES, retry: PROBES }
    this.#nextProbesAt = now + backoffMs(this.#backoffs++, MIN_PROBE_BACKOFF_MS, MAX_PROBE_BACKOFF_MS)
  }

  #begin(error: OdradekError, isStuck = false): void {
    this.#error = error
    this.#beganAt = this.#gaveUpAt = performance.now()
    this.#holding = false
    this.#hasSpare = this.#recent.filter(({ givenUp }) => givenUp).length < MAX_FAILED
    this.#debt = isStuck ? 1 : WINDOW_RECORDS
    this.#backoffs = 0
    this.#grantProbes(this.#beganAt)
    this.#listener.began(error, isStuck)
  }

  #end(retriesAt: number): void {
    this.#error = undefined
    this.#nextProbesAt = retriesAt
    this.#listener.ended(performance.now() - this.#beganAt)
    this.#listener.eased()
  }
}

function keyOf(record: RecordAt): string {
  return `${partitionKey(record)} ${record.offset}`
}

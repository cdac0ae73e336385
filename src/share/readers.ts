import { overlappingRead, type Processing } from '../processing/processing.ts'
import { type JobSource, Workers } from '../processing/workers.ts'
import type { ShareBuffer } from './buffer.ts'
import type { InFlightRecord } from './in-flight.ts'
import type { Membership } from './membership.ts'
import type { Outcomes } from './outcomes.ts'
import type { AnyShareRecord, ShareRunOptions } from './types.ts'

export interface ReaderParts {
  processing: Processing
  buffer: ShareBuffer
  outcomes: Outcomes
  membership: Membership
}

/** Calls a handler for each record, until the consumer closes. */
export function runHandlers(
  parts: ReaderParts,
  { eachRecord, concurrency = 1, retry }: ShareRunOptions<unknown, unknown>,
): void {
  const { processing, buffer, outcomes, membership } = parts
  const source: JobSource<InFlightRecord> = {
    take: () => buffer.take(),
    prepare: (job) => outcomes.prepare(job),
    call: (job) => eachRecord(job.record, outcomes.contextOf(job)),
    describe: ({ record, deliveryCount }) => ({
      records: [record],
      batch: false,
      attempt: deliveryCount,
      retry: false,
    }),
    failed: (job, error) => outcomes.handlerFailed(job, error).then(() => 'drop'),
    done(job) {
      outcomes.done(job)
      return buffer.take()
    },
    drop: (job) => outcomes.drop(job),
  }
  const workers = new Workers(processing, source, concurrency)
  buffer.attach(concurrency, () => workers.wake())
  outcomes.configure(retry)
  membership.join()
}

/** Written by hand: an async generator costs several promises per record. */
export class ShareIterator implements AsyncIterableIterator<AnyShareRecord> {
  readonly #parts: ReaderParts
  #state: 'new' | 'reading' | 'ended' = 'new'
  #asking = false
  #inFlight: InFlightRecord | undefined
  #wake: (() => void) | undefined

  constructor(parts: ReaderParts) {
    this.#parts = parts
  }

  [Symbol.asyncIterator](): this {
    return this
  }

  async next(): Promise<IteratorResult<AnyShareRecord>> {
    const { processing, buffer, outcomes, membership } = this.#parts
    const { lifecycle, tracing, pacer } = processing
    if (this.#asking) throw overlappingRead(lifecycle)
    if (this.#state === 'new') {
      buffer.attach(1, () => this.#wake?.())
      membership.join()
      this.#state = 'reading'
    }
    this.#letGo(true)
    this.#asking = true
    try {
      while (this.#state === 'reading') {
        if (--pacer.countdown <= 0 && pacer.due()) await pacer.turn
        const taken = buffer.take()
        if (taken) {
          const ready = outcomes.prepare(taken)
          if ((ready === true || (await ready)) && this.#state === 'reading') {
            this.#inFlight = taken
            if (tracing.on) tracing.handOut([taken.record], false, taken.deliveryCount)
            return { value: taken.record, done: false }
          }
          outcomes.drop(taken)
        } else if (buffer.ended) {
          this.#state = 'ended'
          await lifecycle.outcome()
        } else await new Promise<void>((resolve) => (this.#wake = resolve))
      }
      return { value: undefined, done: true }
    } finally {
      this.#asking = false
    }
  }

  /** `break` and `throw` look alike from here, so the record in hand is released. */
  async return(): Promise<IteratorResult<AnyShareRecord>> {
    const wasReading = this.#state === 'reading'
    this.#state = 'ended'
    this.#letGo(false)
    if (wasReading) {
      this.#parts.buffer.end()
      await this.#parts.processing.lifecycle.close()
    }
    return { value: undefined, done: true }
  }

  #letGo(done: boolean): void {
    const inFlight = this.#inFlight
    if (!inFlight) return
    this.#inFlight = undefined
    this.#parts.processing.tracing.letGo(done)
    if (done) this.#parts.outcomes.done(inFlight)
    else this.#parts.outcomes.drop(inFlight)
  }
}

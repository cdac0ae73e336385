import { isThenable } from '../async.ts'
import { overlappingRead } from '../consumer/delivery/loop.ts'
import { Pacer } from '../processing/pacer.ts'
import type { ShareEngine } from './engine.ts'
import { type Ticket, TicketContext } from './ticket.ts'
import type { AnyShareRecord, ShareRunOptions } from './types.ts'

/** Written by hand: an async generator costs several promises per record. */
export class ShareIterator implements AsyncIterableIterator<AnyShareRecord> {
  readonly #engine: ShareEngine
  readonly #pacer = new Pacer()
  #state: 'new' | 'reading' | 'ended' = 'new'
  #asking = false
  #ticket: Ticket | undefined
  #wake: (() => void) | undefined

  constructor(engine: ShareEngine) {
    this.#engine = engine
  }

  [Symbol.asyncIterator](): this {
    return this
  }

  async next(): Promise<IteratorResult<AnyShareRecord>> {
    const { inbox, outcomes, lifecycle, tracing } = this.#engine
    if (this.#asking) throw overlappingRead()
    if (this.#state === 'new') {
      this.#engine.beginReading(1, () => this.#wake?.())
      this.#state = 'reading'
    }
    if (this.#ticket) {
      tracing.letGo(true)
      outcomes.succeeded(this.#ticket)
      outcomes.finish(this.#ticket)
      this.#ticket = undefined
    }
    this.#asking = true
    try {
      while (this.#state === 'reading') {
        if (--this.#pacer.countdown <= 0 && this.#pacer.due()) await this.#pacer.turn
        const ticket = inbox.take()
        if (ticket) {
          const ready = outcomes.prepare(ticket)
          if ((ready === true || (await ready)) && this.#state === 'reading') {
            this.#ticket = ticket
            if (tracing.on) tracing.handOut([ticket.record], false, ticket.deliveryCount)
            return { value: ticket.record, done: false }
          }
          outcomes.release(ticket)
          outcomes.finish(ticket)
        } else if (inbox.ended) {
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
    const { inbox, outcomes, lifecycle } = this.#engine
    const wasReading = this.#state === 'reading'
    this.#state = 'ended'
    if (this.#ticket) {
      this.#engine.tracing.letGo(false)
      outcomes.release(this.#ticket)
      outcomes.finish(this.#ticket)
      this.#ticket = undefined
    }
    if (wasReading) {
      inbox.end()
      await lifecycle.close()
    }
    return { value: undefined, done: true }
  }
}

/** Calls a handler for each record, on up to `concurrency` workers. */
export class ShareRunner {
  readonly #engine: ShareEngine
  readonly #handler: ShareRunOptions<unknown, unknown>['eachRecord']
  readonly #pacer = new Pacer()
  #freeSlots: number
  #starting = false

  constructor(engine: ShareEngine, handler: ShareRunOptions<unknown, unknown>['eachRecord'], concurrency: number) {
    this.#engine = engine
    this.#handler = handler
    this.#freeSlots = concurrency
  }

  readonly wake = (): void => {
    if (this.#starting) return
    this.#starting = true
    while (this.#freeSlots > 0) {
      const ticket = this.#engine.inbox.take()
      if (!ticket) break
      this.#work(ticket).catch(this.#engine.fail)
    }
    this.#starting = false
  }

  async #work(first: Ticket): Promise<void> {
    const { inbox, outcomes, tracing } = this.#engine
    const handler = this.#handler
    const pacer = this.#pacer
    this.#freeSlots--
    for (let ticket: Ticket | undefined = first; ticket; ticket = inbox.take()) {
      const ready = outcomes.prepare(ticket)
      if (ready === true || (await ready)) {
        try {
          const { record, deliveryCount: attempt } = ticket
          const context = new TicketContext(ticket)
          const result = tracing.on
            ? tracing.call({ records: [record], batch: false, attempt, retry: false }, handler, record, context)
            : handler(record, context)
          if (isThenable(result)) await result
          outcomes.succeeded(ticket)
        } catch (error) {
          await outcomes.handlerFailed(ticket, error)
        }
      }
      outcomes.finish(ticket)
      if (--pacer.countdown <= 0 && pacer.due()) await pacer.turn
    }
    this.#freeSlots++
  }
}

import { channel } from 'node:diagnostics_channel'
import { isThenable } from '../async.ts'
import type { Reporter } from '../client/reporter.ts'
import { messageOf, OdradekError } from '../errors.ts'
import type { AnyRecord } from './types.ts'

/** One call of a handler, or one turn of a loop. The channels `odradek:process:start` and `:end` both get this object. */
export interface Delivery {
  readonly consumer: object
  readonly records: readonly AnyRecord[]
  /** The application was given a batch or an array, however short. */
  readonly batch: boolean
  readonly attempt: number
  /** These records were part of an earlier call that failed, and have not been fetched again. */
  readonly retry: boolean
  /** Set at the end. `left` is a loop that ended with the records in hand. */
  outcome?: 'done' | 'failed' | 'left'
  error?: unknown
}

export type Call = Pick<Delivery, 'records' | 'batch' | 'attempt' | 'retry'>

/** What a tracer keeps while a delivery lasts. */
export interface Trace {
  /** Calls a handler in the trace's context. */
  run(handler: () => unknown): unknown
  end(): void
}

export type Tracer = (delivery: Delivery, inLoop: boolean) => Trace

const started = channel('odradek:process:start')
const ended = channel('odradek:process:end')
const byConsumer = new WeakMap<object, Tracing>()

export function tracingOf(consumer: object): Tracing | undefined {
  return byConsumer.get(consumer)
}

/** Shows deliveries to a tracer and to the channels. Readers call it only while it is `on`, so unused it allocates nothing. */
export class Tracing {
  tracer: Tracer | undefined
  readonly groupId: string | undefined
  readonly clientId: string
  readonly #consumer: object
  readonly #reporter: Reporter
  #inHand: { delivery: Delivery; trace: Trace | undefined } | undefined
  #warned = false

  constructor(consumer: object, reporter: Reporter, names: { groupId?: string; clientId?: string }) {
    this.groupId = names.groupId
    this.clientId = names.clientId ?? 'odradek'
    this.#consumer = consumer
    this.#reporter = reporter
    byConsumer.set(consumer, this)
  }

  get on(): boolean {
    return this.tracer !== undefined || started.hasSubscribers || ended.hasSubscribers
  }

  /** Calls `handler`, and passes on what it gives or throws. */
  call(what: Call, handler: () => unknown): unknown {
    const delivery: Delivery = { consumer: this.#consumer, ...what }
    const trace = this.#begin(delivery, false)
    const done = (): void => this.#end(delivery, trace, 'done')
    const failed = (error: unknown): never => {
      delivery.error = error
      this.#end(delivery, trace, 'failed')
      throw error
    }
    const call = (): unknown => started.runStores(delivery, handler)
    try {
      const result = trace ? trace.run(call) : call()
      return isThenable(result) ? Promise.resolve(result).then(done, failed) : done()
    } catch (error) {
      return failed(error)
    }
  }

  /** A loop is given these records, and so has done with those before. */
  handOut(records: readonly AnyRecord[], batch: boolean, attempt = 1): void {
    this.letGo(true)
    const delivery: Delivery = { consumer: this.#consumer, records, batch, attempt, retry: false }
    this.#inHand = { delivery, trace: this.#begin(delivery, true) }
    started.publish(delivery)
  }

  letGo(done: boolean): void {
    const inHand = this.#inHand
    if (inHand === undefined) return
    this.#inHand = undefined
    this.#end(inHand.delivery, inHand.trace, done ? 'done' : 'left')
  }

  #begin(delivery: Delivery, inLoop: boolean): Trace | undefined {
    try {
      return this.tracer?.(delivery, inLoop)
    } catch (cause) {
      return this.#tracerFailed(cause)
    }
  }

  #end(delivery: Delivery, trace: Trace | undefined, outcome: Delivery['outcome']): void {
    delivery.outcome = outcome
    ended.publish(delivery)
    try {
      trace?.end()
    } catch (cause) {
      this.#tracerFailed(cause)
    }
  }

  /** Broken telemetry must not fail a record, nor write a line for each. */
  #tracerFailed(cause: unknown): undefined {
    if (this.#warned) return
    this.#warned = true
    const message = `The tracer or meter threw, so spans or metrics are missing: ${messageOf(cause)}`
    this.#reporter.warn(new OdradekError('HOOK_FAILED', message, { cause }))
  }
}

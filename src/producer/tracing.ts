import { messageOf, OdradekError } from '../errors.ts'
import type { HeaderInput } from '../protocol/records/record-encoder.ts'
import type { Completion, RawRecord } from './core/index.ts'
import { resultOf } from './results.ts'
import type { SendResult } from './types.ts'

export interface SendTrace {
  /** They replace the record's own of the same names. */
  headers?: readonly HeaderInput[]
  end(outcome: SendResult | OdradekError): void
}

/** Called for each record, in the async context of its `send`. It must not keep the record's buffers. */
export type SendTracer = (record: Readonly<RawRecord>) => SendTrace

const byOwner = new WeakMap<object, SendTracing>()

export function sendTracingOf(owner: object): SendTracing | undefined {
  return byOwner.get(owner)
}

/** Shows sends to a tracer. Senders call `begin` only while `tracer` is set, so unused it costs one comparison. */
export class SendTracing {
  tracer: SendTracer | undefined
  readonly clientId: string
  readonly #warn: (warning: OdradekError) => void
  #warned = false

  constructor(owner: object, clientId: string | undefined, warn: (warning: OdradekError) => void) {
    this.clientId = clientId ?? 'odradek'
    this.#warn = warn
    byOwner.set(owner, this)
  }

  /** The record and the completion to append in place of these. */
  begin<Token>(record: RawRecord, completion: Completion<Token>): [RawRecord, Completion<Token>] {
    const trace = this.#guarded(() => this.tracer?.(record))
    if (!trace) return [record, completion]
    const { headers: added = [] } = trace
    const kept = record.headers?.filter(({ key }) => !added.some((header) => header.key === key)) ?? []
    return [
      { ...record, headers: [...kept, ...added] },
      {
        written: (token, batch, index) => {
          this.#guarded(() => trace.end(resultOf(batch, index)))
          completion.written(token, batch, index)
        },
        failed: (token, error) => {
          this.#guarded(() => trace.end(error))
          completion.failed(token, error)
        },
      },
    ]
  }

  /** Broken telemetry must not fail a record, nor write a line for each. */
  #guarded<T>(call: () => T): T | undefined {
    try {
      return call()
    } catch (cause) {
      const message = `Tracing a send threw, so spans or metrics are missing: ${messageOf(cause)}`
      if (!this.#warned) this.#warn(new OdradekError('HOOK_FAILED', message, { cause }))
      this.#warned = true
      return undefined
    }
  }
}

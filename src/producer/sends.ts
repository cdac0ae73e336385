import { within } from '../async.ts'
import { asOdradekError, OdradekError } from '../errors.ts'
import {
  type Completion,
  type CoreSettings,
  copyOf,
  type ProducerCore,
  type RawRecord,
  type WriteMode,
} from './core/index.ts'
import { modeOf } from './options.ts'
import { prepare } from './prepare.ts'
import { ManyRecords, ONE_RECORD } from './results.ts'
import type { SendTracing } from './tracing.ts'
import type { ProducerRecord, SendOptions, SendResult, Serializers } from './types.ts'

/** A caller that awaits neither its sends nor `ready()` can go this far past `maxBufferedBytes`. */
const MAX_WAITING_BYTES = 512 * 1024 * 1024

export type Records<K, V> = ProducerRecord<K, V> | readonly ProducerRecord<K, V>[]
type Prepared = RawRecord | Promise<RawRecord>

let lastResolve: (result: never) => void
/** One executor for every promise, in place of a closure for each. */
const takeResolve = (resolve: (result: never) => void): void => {
  lastResolve = resolve
}

/** Takes the calls of `send` to the core, in their order, however long their serializers take. */
export class Sends<K, V> {
  readonly #core: ProducerCore
  readonly #settings: CoreSettings
  readonly #serializers: Serializers<K, V> | undefined
  readonly #tracing: SendTracing
  /** Set while a call waits for a serializer, its own or an earlier call's. */
  #serializing: Promise<void> | undefined

  constructor(
    core: ProducerCore,
    settings: CoreSettings,
    serializers: Serializers<K, V> | undefined,
    tracing: SendTracing,
  ) {
    this.#core = core
    this.#settings = settings
    this.#serializers = serializers
    this.#tracing = tracing
  }

  /** Resolves when the calls so far have reached the core, or failed. */
  get serializing(): Promise<void> | undefined {
    return this.#serializing
  }

  /** An array is checked and serialized whole before any of it is sent. `refused` hears at once if that fails. */
  send(
    input: Records<K, V>,
    options: SendOptions | undefined,
    refused?: (error: OdradekError) => void,
  ): Promise<SendResult | SendResult[]> {
    try {
      const mode = options === undefined ? this.#settings.mode : modeOf(options, this.#settings)
      if (this.#core.bufferedBytes > this.#settings.maxBufferedBytes + MAX_WAITING_BYTES) throw bufferFull()
      if (Array.isArray(input)) return this.#sendMany(input, mode, refused)
      const record = prepare(input as ProducerRecord<K, V>, this.#serializers)
      if (!this.#serializing && !(record instanceof Promise)) return this.#appendOne(record, mode)
      return this.#later([record], ([ready]) => this.#appendOne(ready!, mode), refused)
    } catch (thrown) {
      const error = asOdradekError(thrown)
      refused?.(error)
      return Promise.reject(error)
    }
  }

  #sendMany(
    input: readonly ProducerRecord<K, V>[],
    mode: WriteMode,
    refused?: (error: OdradekError) => void,
  ): Promise<SendResult[]> {
    const records: Prepared[] = new Array(input.length)
    let waits = this.#serializing !== undefined
    for (let index = 0; index < input.length; index++) {
      const record = prepare(input[index]!, this.#serializers, index)
      records[index] = record
      if (!(record instanceof Promise)) continue
      waits = true
      // If a later record is refused, nobody else waits for this.
      record.catch(() => {})
    }
    if (!waits) return this.#appendMany(records as RawRecord[], mode)
    return this.#later(records, (ready) => this.#appendMany(ready, mode), refused)
  }

  #appendOne(record: RawRecord, mode: WriteMode): Promise<SendResult> {
    const promise = new Promise<SendResult>(takeResolve)
    this.#append(record, ONE_RECORD, lastResolve as (result: unknown) => void, mode, Date.now())
    return promise
  }

  #appendMany(records: readonly RawRecord[], mode: WriteMode): Promise<SendResult[]> {
    return new Promise((resolve) => {
      const completion = new ManyRecords(records.length, resolve)
      const now = Date.now()
      for (let index = 0; index < records.length; index++) this.#append(records[index]!, completion, index, mode, now)
    })
  }

  #append<Token>(record: RawRecord, completion: Completion<Token>, token: Token, mode: WriteMode, now: number): void {
    if (this.#tracing.tracer === undefined) this.#core.append(record, completion, token, mode, now)
    else this.#core.append(...this.#tracing.begin(record, completion), token, mode, now)
  }

  #later<T>(
    records: readonly Prepared[],
    append: (ready: RawRecord[]) => Promise<T>,
    refused?: (error: OdradekError) => void,
  ): Promise<T> {
    const { sendTimeoutMs } = this.#settings
    const copies = Promise.all(records.map(async (record) => (record instanceof Promise ? record : copyOf(record))))
    const outcome = within(sendTimeoutMs, copies, () => serializerHangs(sendTimeoutMs)).catch(asOdradekError)
    return new Promise((resolve, reject) => {
      const turn = Promise.all([outcome, this.#serializing]).then(([ready]) => {
        if (this.#serializing === turn) this.#serializing = undefined
        if (!(ready instanceof OdradekError)) return resolve(append(ready))
        refused?.(ready)
        reject(ready)
      })
      this.#serializing = turn
    })
  }
}

function bufferFull(): OdradekError {
  const message =
    `Sends of ${MAX_WAITING_BYTES} bytes already wait beyond "maxBufferedBytes", so this one is refused. ` +
    'Await the sends, or producer.ready(), to go no faster than the brokers'
  return new OdradekError('BUFFER_FULL', message, { retriable: true })
}

function serializerHangs(timeoutMs: number): OdradekError {
  return new OdradekError('SERIALIZATION_FAILED', `A serializer did not finish within ${timeoutMs} ms`)
}

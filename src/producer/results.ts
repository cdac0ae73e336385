// Completions that settle the promises of `send`.
import { OdradekError } from '../errors.ts'
import type { Completion, WrittenBatch } from './core/index.ts'
import type { SendError, SendResult } from './types.ts'

type Resolve<T> = (result: T | Promise<never>) => void

export function resultOf({ topic, partition, baseOffset, logAppendTime }: WrittenBatch, index: number): SendResult {
  const offset = baseOffset < 0n ? baseOffset : baseOffset + BigInt(index)
  return logAppendTime < 0 ? { topic, partition, offset } : { topic, partition, offset, logAppendTime }
}

/** The token is the promise's `resolve`, which can also reject it, so a record costs no object of its own. */
export const ONE_RECORD: Completion<Resolve<SendResult>> = {
  written: (resolve, batch, index) => resolve(resultOf(batch, index)),
  failed: (resolve, error) => resolve(Promise.reject(error)),
}

/** Settles when every record of an array has its outcome. The token is the record's index. */
export class ManyRecords implements Completion<number> {
  readonly #results: (SendResult | OdradekError)[]
  readonly #resolve: Resolve<SendResult[]>
  #left: number
  #failures = 0

  constructor(count: number, resolve: Resolve<SendResult[]>) {
    this.#results = new Array(count)
    this.#resolve = resolve
    this.#left = count
    if (count === 0) resolve([])
  }

  written(token: number, batch: WrittenBatch, index: number): void {
    this.#results[token] = resultOf(batch, index)
    if (--this.#left === 0) this.#settle()
  }

  failed(token: number, error: OdradekError): void {
    this.#results[token] = error
    this.#failures++
    if (--this.#left === 0) this.#settle()
  }

  #settle(): void {
    this.#resolve(this.#failures === 0 ? (this.#results as SendResult[]) : Promise.reject(this.#error()))
  }

  #error(): SendError {
    const results = this.#results
    const errors = results.filter((each) => each instanceof OdradekError)
    // In a transaction, one record's failure is the reason for those of the others.
    const first = errors.find(({ code }) => code !== 'TRANSACTION_ABORTED') ?? errors[0]!
    const { code, retriable, broker, topic, partition, kafkaCode, cause } = first
    const message = `${errors.length} of ${results.length} records failed. records[${results.indexOf(first)}]: ${first.message}`
    const error = new OdradekError(code, message, { retriable, broker, topic, partition, kafkaCode, cause })
    // Not enumerable, or a log would print them all.
    return Object.defineProperty(error, 'results', { value: results }) as SendError
  }
}

import type { KafkaCode, RequestOf, ResponseInput, ResponseOf } from '../protocol/index.ts'
import type { ApiName, ApiNamed } from './apis/index.ts'

/** What `Call`'s methods give an interceptor to return. */
export class Outcome {
  /** Bytes to write, what to do with the connection, or an error code. */
  readonly action: Buffer | 'disconnect' | 'drop' | number

  constructor(action: Outcome['action']) {
    this.action = action
  }
}

/** One request, on its way to a broker. */
export interface Call<N extends ApiName = ApiName> {
  readonly api: N
  readonly version: number
  readonly correlationId: number
  readonly nodeId: number
  readonly clientId: string
  /** Changes made before `next()` reach the broker. */
  readonly request: RequestOf<ApiNamed<N>>
  /** Lets the broker handle the request, once. Its response is held until the interceptor returns, and may be changed. */
  next(): Promise<ResponseOf<ApiNamed<N>>>
  /** Return this to answer with an error, set at the level where this API reports it. */
  fail(code: keyof typeof KafkaCode | number): Outcome
  /** Return this never to answer. Later requests on the connection wait behind it. */
  drop(): Outcome
  /** Return this to close the connection. */
  disconnect(): Outcome
  /** Return this to write exactly these bytes, size prefix included. */
  raw(bytes: Uint8Array): Outcome
}

/** What an interceptor may return. */
export type Answer<N extends ApiName> = Outcome | ResponseInput<ApiNamed<N>> | undefined | void

/** Returns an outcome, a response of its own, or nothing to let the broker's response through. */
export type Interceptor<N extends ApiName = ApiName> = (call: Call<N>) => Answer<N> | Promise<Answer<N>>

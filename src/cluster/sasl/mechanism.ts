import { invalidOption, messageOf, OdradekError } from '../../errors.ts'

/** What your own SASL mechanism talks to a broker through. */
export interface SaslSession {
  /** The broker that is being spoken to. */
  host: string
  port: number
  /** Sends one SASL message and gives the broker's answer. Rejects if the broker refuses. */
  exchange(message: Uint8Array): Promise<Buffer>
}

export interface Attempt extends SaslSession {
  /** Marks a secret: a message from the broker that holds it is not shown. */
  conceal(secret: string): void
  /** The error for a broker whose answer is unacceptable. */
  refusal(reason: string): OdradekError
}

export interface Mechanism {
  name: string
  authenticate(attempt: Attempt): Promise<void>
}

/** A value, or a function that is asked for it at every authentication. */
export type Provided<T> = T | (() => T | Promise<T>)

export type Credentials = () => Promise<{ username: string; password: string }>

/** Retriable, as token services have outages. It has no `cause`: an HTTP client's error holds its request's secrets. */
export function callbackFailed(option: string, thrown: unknown): OdradekError {
  const reason = thrown instanceof Error || typeof thrown === 'string' ? `: ${messageOf(thrown)}` : ''
  return new OdradekError('AUTHENTICATION_FAILED', `The function in "${option}" failed${reason}`, { retriable: true })
}

/** Checks a fixed value now, and a function's value whenever it is asked for. */
export function provider<T>(option: string, given: unknown, check: (value: unknown) => T): () => Promise<T> {
  if (typeof given !== 'function') {
    const value = check(given)
    return () => Promise.resolve(value)
  }
  return async () => {
    let value: unknown
    try {
      value = await given()
    } catch (error) {
      throw callbackFailed(option, error)
    }
    return check(value)
  }
}

export function checkText(option: string, value: unknown): string {
  if (value === undefined || value === null || value === '') {
    throw invalidOption(option, 'is missing or empty. Is an environment variable unset?')
  }
  if (typeof value !== 'string') throw invalidOption(option, `must be a string, not of type ${typeof value}`)
  if (value.includes('\0')) throw invalidOption(option, 'must not hold a NUL character')
  return value
}

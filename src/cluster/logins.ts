import { waitAtMost } from '../async.ts'
import { OdradekError } from '../errors.ts'

/** How long credentials that have worked may be refused before that is believed. */
const GRACE_MS = 60_000
/** Refusals further apart than this are separate events. */
const REFUSAL_GAP_MS = 30_000
/** A login that hangs must not use up the time of those behind it. */
const MAX_TURN_MS = 2000

/**
 * The logins of one client, by broker address. Hosted brokers refuse good credentials in a burst of connections, and
 * around a rotation, so logins take turns, and a refusal is final only at the start or when it lasts.
 */
export class Logins {
  readonly #lastInLine = new Map<string, Promise<unknown>>()
  readonly #refused = new Map<string, { firstAt: number; lastAt: number }>()
  #everAccepted = false

  /** Runs `login` once the one before it has ended. */
  async inTurn<T>(broker: string, login: () => Promise<T>): Promise<T> {
    const before = this.#lastInLine.get(broker)
    const turn = before ? waitAtMost(MAX_TURN_MS, before).then(login) : login()
    const ended = turn.catch(() => {})
    this.#lastInLine.set(broker, ended)
    await ended
    if (this.#lastInLine.get(broker) === ended) this.#lastInLine.delete(broker)
    return turn
  }

  accepted(broker: string): void {
    this.#everAccepted = true
    this.#refused.delete(broker)
  }

  /** Gives the error of a failed connection, made retriable if it is about credentials and may still pass. */
  refused(broker: string, error: OdradekError): OdradekError {
    const { code, message, kafkaCode, cause } = error
    // An invalid option at this point is what a function gave, say from a file that is being replaced.
    const aboutCredentials = code === 'AUTHENTICATION_FAILED' || code === 'TLS_FAILED' || code === 'INVALID_OPTION'
    if (error.retriable || !aboutCredentials || !this.#everAccepted) return error
    const now = performance.now()
    const run = this.#refused.get(broker)
    const firstAt = run && now - run.lastAt <= REFUSAL_GAP_MS ? run.firstAt : now
    this.#refused.set(broker, { firstAt, lastAt: now })
    if (now - firstAt >= GRACE_MS) return error
    return new OdradekError(code, message, { broker, kafkaCode, cause, retriable: true })
  }
}

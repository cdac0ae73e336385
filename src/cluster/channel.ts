import { backoffMs, closedError, deadline, sleep } from '../async.ts'
import { isRetriable, OdradekError } from '../errors.ts'
import type { AnyApi, ResponseOf } from '../protocol/index.ts'
import { type Address, formatAddress } from './address.ts'
import { Connection } from './connection.ts'
import { CONNECT_TIMEOUT_MS, type RequestInfo, type Settings } from './settings.ts'
import type { Dial } from './transport.ts'
import type { Body, SendOptions } from './wire.ts'

/** Load balancers drop idle connections without a word, some after four minutes. */
const MAX_IDLE_MS = 180_000
/** Short waits are how a quota normally works. A longer one looks like a stall. */
const QUIET_THROTTLE_MS = 5000

export interface Target extends Address {
  /** -1 for a bootstrap address. */
  nodeId: number
}

/** What a channel needs from its cluster. */
export interface ChannelHost {
  settings: Settings
  signal: AbortSignal
  request?: (info: RequestInfo) => void
  /** A retriable failure. `reached` is false if this channel has never had a connection to its target. */
  trouble(error: OdradekError, target: Target | undefined, reached: boolean): void
  warn(error: OdradekError): void
}

interface Waiter {
  use(connection: Connection): void
  reject(error: unknown): void
  cancelDeadline?: () => void
}

/** A line to one broker. It connects on demand, and holds requests while it connects, is throttled or re-authenticates. */
export class Channel {
  /** How its next connection is made, if not from this thread. */
  dial: Dial | undefined
  readonly #host: ChannelHost
  readonly #pipelined: boolean
  readonly #waiters: Waiter[] = []
  #target: Target | undefined
  #connection: Connection | undefined
  /** Set while waiters are being served. Aborting it abandons that work. */
  #serving: AbortController | undefined
  #lastResponse: Promise<unknown> | undefined
  #failures = 0
  #connectAt = 0
  #reached = false
  #usedAt = 0
  #idleTimer: NodeJS.Timeout | undefined

  /**
   * A `pipelined` channel keeps requests in flight together under SASL too, and fails them in order: when one is lost,
   * so is every later one that was made before the loss.
   */
  constructor(host: ChannelHost, target: Target | undefined, { pipelined = false } = {}) {
    this.#host = host
    this.#pipelined = pipelined
    this.#target = target
  }

  /** `host:port` */
  get address(): string {
    return this.#target ? formatAddress(this.#target) : 'an unknown broker'
  }

  get nodeId(): number {
    return this.#target?.nodeId ?? -1
  }

  /** Failures since the last response. */
  get failures(): number {
    return this.#failures
  }

  /** Whether it has ever been connected to its present address. */
  get reached(): boolean {
    return this.#reached
  }

  /** What an unanswered request is held up by. */
  get holdup(): string | undefined {
    return this.#connection && !this.#connection.closed ? this.#connection.holdup : undefined
  }

  /** One attempt. Connection trouble rejects with a retriable error. Kafka's error codes stay in the response. */
  send<A extends AnyApi>(api: A, body: Body<A>, options?: SendOptions): Promise<ResponseOf<A>> {
    return this.#withConnection(options?.timeoutMs, (connection) => {
      const response = connection.send(api, body, options)
      this.#lastResponse = response.then(
        () => {
          this.#failures = 0
          this.#usedAt = performance.now()
        },
        (error: unknown) => {
          if (connection.closed && connection === this.#connection) this.#lost(error)
        },
      )
      return response
    })
  }

  /** The highest version that both sides have, or -1. */
  version(api: AnyApi): Promise<number> {
    const connection = this.#connection
    if (connection && !connection.closed && connection.versions.size > 0)
      return Promise.resolve(connection.version(api))
    return this.#withConnection(undefined, (opened) => opened.version(api))
  }

  /** Follows a broker to its current address. */
  moveTo(target: Target): void {
    const moved = formatAddress(target) !== this.address
    this.#target = target
    if (!moved) return
    this.reset()
    this.#failures = 0
    this.#connectAt = 0
    this.#reached = false
  }

  /** Drops the socket. Pending requests reject as retriable, or with `CLOSED` if the cluster is closed. */
  reset(): void {
    const broker = this.#connection?.address ?? this.address
    const details = { broker, retriable: true }
    const dropped = new OdradekError('CONNECTION_FAILED', `The connection to ${broker} was replaced`, details)
    this.#drop(this.#host.signal.aborted ? closedError() : dropped)
  }

  #drop(error: OdradekError): void {
    this.#serving?.abort()
    this.#serving = undefined
    this.#disconnect(error)
    this.#rejectFrom(0, error)
  }

  #rejectFrom(index: number, error: OdradekError, count = Infinity): void {
    for (const waiter of this.#waiters.splice(index, count)) {
      waiter.cancelDeadline?.()
      waiter.reject(error)
    }
  }

  #disconnect(error: OdradekError): void {
    const connection = this.#connection
    this.#connection = undefined
    clearTimeout(this.#idleTimer)
    connection?.destroy(error)
  }

  #withConnection<T>(timeoutMs: number | undefined, use: (connection: Connection) => T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#host.signal.aborted) throw closedError()
      this.#usedAt = performance.now()
      const connection = this.#connection
      if (connection && !this.#serving && this.#isReady(connection)) return resolve(use(connection))

      const waiter: Waiter = { use: (ready) => resolve(use(ready)), reject }
      if (timeoutMs !== undefined) {
        const throttledMs = Math.max(0, (connection?.throttledUntil ?? 0) - this.#usedAt)
        waiter.cancelDeadline = deadline(timeoutMs + throttledMs, () => this.#expire(waiter, timeoutMs))
      }
      this.#waiters.push(waiter)
      if (!this.#serving) void this.#serve()
    })
  }

  #isReady(connection: Connection): boolean {
    if (connection.closed || this.#mustDrain(connection)) return false
    return this.#usedAt >= connection.throttledUntil && this.#usedAt < connection.renewAt
  }

  /**
   * A request queued behind a slow one could be read after the SASL session has ended, which closes the socket.
   * Pipelined requests take that small risk, and drain only for the renewal itself.
   */
  #mustDrain({ inFlight, renewAt }: Connection): boolean {
    return inFlight > 0 && (this.#pipelined ? performance.now() >= renewAt : renewAt !== Infinity)
  }

  /** Connecting goes on, so that a slow handshake still ends in time for a later request. */
  #expire(waiter: Waiter, timeoutMs: number): void {
    const message = `${this.holdup ?? `Cannot connect to ${this.address}`} (waited ${timeoutMs} ms)`
    const error = new OdradekError('REQUEST_TIMED_OUT', message, { broker: this.address, retriable: true })
    this.#rejectFrom(this.#waiters.indexOf(waiter), error, this.#pipelined ? Infinity : 1)
  }

  async #serve(): Promise<void> {
    this.#serving = new AbortController()
    const { signal } = this.#serving
    try {
      while (this.#waiters.length > 0) {
        const connection = await this.#prepare(signal)
        if (signal.aborted) return
        this.#usedAt = performance.now()
        // At least one, or a session that is always about to end would be renewed for ever.
        do {
          const waiter = this.#waiters.shift()
          waiter?.cancelDeadline?.()
          waiter?.use(connection)
        } while (this.#waiters.length > 0 && this.#isReady(connection))
        if (signal.aborted) return
      }
      this.#serving = undefined
    } catch (thrown) {
      if (signal.aborted) return
      const error = this.#host.settings.logins.refused(this.address, asOutage(thrown as OdradekError))
      this.#drop(error)
      this.#fail(error, true)
    }
  }

  async #prepare(signal: AbortSignal): Promise<Connection> {
    const { settings } = this.#host
    const timeoutMs = Math.min(settings.requestTimeoutMs, Math.max(CONNECT_TIMEOUT_MS, settings.connectTimeoutMs))
    const current = this.#connection
    if (current) {
      if (this.#mustDrain(current)) await this.#lastResponse
      await this.#waitOutThrottle(current, signal)
      // A refused renewal, say for a changed principal, closes the socket. A new one gets to decide.
      if (!current.closed && performance.now() >= current.renewAt) await current.renew(timeoutMs).catch(() => {})
      if (!current.closed) return current
    }
    if (performance.now() < this.#connectAt) await sleep(Math.ceil(this.#connectAt - performance.now()), signal)
    signal.throwIfAborted()

    const target = this.#target
    if (!target) {
      throw new OdradekError('CONNECTION_FAILED', 'The cluster gives no address for this broker', { retriable: true })
    }
    const { request } = this.#host
    const connection = new Connection(
      target,
      settings,
      request && ((info) => request({ ...info, nodeId: target.nodeId })),
      this.dial,
    )
    this.#connection = connection
    await connection.establish(timeoutMs)
    signal.throwIfAborted()
    this.#reached = true
    settings.logins.accepted(connection.address)
    this.#retireWhenIdle(connection, MAX_IDLE_MS)
    return connection
  }

  /** In steps, so that a long wait is reported again, and ends if the connection does. */
  async #waitOutThrottle(connection: Connection, signal: AbortSignal): Promise<void> {
    for (let now = performance.now(); !connection.closed && now < connection.throttledUntil; now = performance.now()) {
      const leftMs = Math.ceil(connection.throttledUntil - now)
      if (leftMs > QUIET_THROTTLE_MS) {
        const broker = this.address
        const message = `${broker} holds this client back for ${leftMs} ms, as it is over its quota. Raise the quota of its user or "clientId" (kafka-configs.sh), or fetch less at a time`
        this.#host.warn(new OdradekError('THROTTLED', message, { broker, retriable: true }))
      }
      await sleep(Math.min(leftMs, QUIET_THROTTLE_MS), signal)
    }
  }

  /** One lost connection is routine, so only a timeout or a second loss in a row is reported. */
  #lost(error: unknown): void {
    if (!(error instanceof OdradekError)) return
    if (this.#pipelined) this.#drop(error)
    else this.#disconnect(error)
    this.#fail(error, this.#failures > 0 || error.code === 'REQUEST_TIMED_OUT')
  }

  #fail(error: OdradekError, report: boolean): void {
    this.#connectAt = performance.now() + backoffMs(this.#failures++)
    if (report && this.#target && isRetriable(error)) this.#host.trouble(error, this.#target, this.#reached)
  }

  #retireWhenIdle(connection: Connection, delayMs: number): void {
    clearTimeout(this.#idleTimer)
    this.#idleTimer = setTimeout(() => {
      const idleMs = connection.inFlight > 0 || this.#serving ? 0 : performance.now() - this.#usedAt
      if (idleMs >= MAX_IDLE_MS) this.reset()
      else this.#retireWhenIdle(connection, Math.ceil(MAX_IDLE_MS - idleMs))
    }, delayMs)
  }
}

/** While a broker is down, a proxy or another program may answer on its port. */
function asOutage(error: OdradekError): OdradekError {
  if (error.code !== 'NOT_KAFKA') return error
  return new OdradekError(error.code, error.message, { broker: error.broker, cause: error.cause, retriable: true })
}

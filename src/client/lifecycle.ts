import { setMaxListeners } from 'node:events'
import { Alarm, closedError, deferred, unlessAborted, waitAtMost } from '../async.ts'
import type { Cluster } from '../cluster/index.ts'
import { asOdradekError, OdradekError } from '../errors.ts'
import type { Reporter } from './reporter.ts'

export const CLOSE_TIMEOUT_MS = 10_000

/** The steps that a client waits for, in their order. */
export interface Steps {
  connect(): Promise<void>
  /** Resolves when the application has let go of its records. */
  drain?(): Promise<void>
  /** Tells the brokers what is done, and leaves. `deadline` aborts when their time is up. */
  leave?(deadline: AbortSignal): Promise<void>
  /** Resolves when what was disposed of has gone. */
  disposed?(): Promise<unknown>
}

/** `abandon`: the application's time is up, so its handlers are aborted. `dispose`: every socket and timer must go. */
type Moment = 'connect' | 'stop' | 'abandon' | 'dispose'

/** Connects a client once and closes it once, whatever asks for it and however often. */
export class Lifecycle {
  readonly #reporter: Reporter
  readonly #cluster: Cluster
  readonly #timeoutMs: number
  readonly #signal: AbortSignal | undefined
  readonly #listeners: Record<Moment, (() => void)[]> = { connect: [], stop: [], abandon: [], dispose: [] }
  readonly #stop = new AbortController()
  readonly #abandon = new AbortController()
  readonly #closed = deferred()
  readonly #deadline = new Alarm(() => this.#timedOut())
  #steps: Steps = { connect: () => this.#cluster.connect() }
  #connection: 'none' | 'connecting' | 'connected' = 'none'
  #connecting: Promise<void> | undefined
  #state: 'running' | 'draining' | 'leaving' | 'closed' = 'running'
  #error: OdradekError | undefined

  constructor(options: { closeTimeoutMs?: number; signal?: AbortSignal }, reporter: Reporter, cluster: Cluster) {
    this.#reporter = reporter
    this.#cluster = cluster
    this.#timeoutMs = options.closeTimeoutMs ?? CLOSE_TIMEOUT_MS
    this.#signal = options.signal
    this.#signal?.addEventListener('abort', this.stop)
    if (this.#signal?.aborted) queueMicrotask(this.stop)
    setMaxListeners(0, this.#stop.signal, this.#abandon.signal)
  }

  get connection(): 'none' | 'connecting' | 'connected' {
    return this.#connection
  }

  get stopping(): boolean {
    return this.#state !== 'running'
  }

  get stopSignal(): AbortSignal {
    return this.#stop.signal
  }

  /** Nobody waits for the application any longer. */
  get abandoned(): boolean {
    return this.#abandon.signal.aborted
  }

  get isClosed(): boolean {
    return this.#state === 'closed'
  }

  get closed(): Promise<void> {
    return this.#closed.promise
  }

  /** The first fatal error. */
  get error(): OdradekError | undefined {
    return this.#error
  }

  /** What a call rejects with once it is too late for it. */
  get whyClosed(): OdradekError {
    return this.#error ?? closedError()
  }

  follow(steps: Steps): void {
    this.#steps = steps
  }

  on(moment: Moment, listener: () => void): void {
    this.#listeners[moment].push(listener)
  }

  /** A failure closes the client, and the promise rejects after that. */
  connect(): Promise<void> {
    this.#connecting ??= this.#connect()
    return this.#connecting
  }

  readonly stop = (): void => {
    if (this.stopping) return
    this.#state = 'draining'
    this.#stop.abort()
    this.#announce('stop')
    void this.#shutDown()
  }

  readonly fail = (thrown: unknown): void => {
    const error = asOdradekError(thrown)
    if (this.isClosed || this.#error || (this.stopping && error.code === 'CLOSED')) return
    this.#error = error
    this.#reporter.error(error)
    this.stop()
  }

  close(): Promise<void> {
    this.stop()
    if (this.#state === 'draining') this.#deadline.by(performance.now() + this.#timeoutMs)
    return this.closed
  }

  /** How every read ends: after the close, with the error if there was one. */
  async outcome(): Promise<void> {
    await this.closed
    if (this.#error) throw this.#error
  }

  abandon(): void {
    if (this.abandoned) return
    this.#abandon.abort()
    this.#announce('abandon')
  }

  /** Every wait for the application goes through this, so that it cannot outlast a close. */
  unlessAbandoned(work: Promise<unknown>): Promise<void> {
    return unlessAborted(work, this.#abandon.signal)
  }

  async #connect(): Promise<void> {
    if (!this.stopping) {
      this.#connection = 'connecting'
      this.#announce('connect')
      await this.#steps.connect().then(() => (this.#connection = 'connected'), this.fail)
    }
    if (!this.stopping) return
    await this.outcome()
    if (this.#connection !== 'connected') throw closedError()
  }

  async #shutDown(): Promise<void> {
    await this.#steps.drain?.().catch(this.fail)
    this.#state = 'leaving'
    this.#deadline.clear()
    const brokers = new AbortController()
    const left = this.#steps.leave?.(brokers.signal).catch(this.fail)
    // Even a close that gives handlers no time must be able to commit.
    if (left) await waitAtMost(Math.max(this.#timeoutMs, 1000), left)
    brokers.abort()
    this.#cluster.close()
    this.#announce('dispose')
    await left
    await this.#steps.disposed?.()
    this.#signal?.removeEventListener('abort', this.stop)
    this.#state = 'closed'
    this.#abandon.abort()
    this.#reporter.emit('close', { error: this.#error })
    this.#closed.resolve()
  }

  #announce(moment: Moment): void {
    for (const listener of this.#listeners[moment]) listener()
  }

  #timedOut(): void {
    const message =
      `close() waited ${this.#timeoutMs} ms for a handler, hook or loop body, and goes on without it. ` +
      'From inside one, call stop() instead: close() waits for its own caller'
    this.#reporter.warn(new OdradekError('CLOSE_TIMED_OUT', message))
    this.abandon()
  }
}

/** The reason that an abandoned handler's signal gives. */
export function abandonedError(): OdradekError {
  return new OdradekError('CLOSE_TIMED_OUT', 'The consumer is closing, and cannot wait any longer')
}

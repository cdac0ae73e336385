import { availableParallelism } from 'node:os'
import type { ConnectionOptions as TlsOptions } from 'node:tls'
import { Alarm, backoffMs } from '../../async.ts'
import { portableTls } from '../../cluster/tls.ts'
import { type Dial, SocketTransport } from '../../cluster/transport.ts'
import { messageOf, OdradekError } from '../../errors.ts'
import type { Budget } from '../budget.ts'
import type { InflateJob } from '../inflater.ts'
import { Thread, threadsAreAllowed } from './thread.ts'

/** Two keep one event loop busy with most records. */
const DEFAULT_THREADS = 2
/** Threads start once this much of a backlog is read within `START_MS`, and end once it is not within `IDLE_MS`. */
const BUSY_BYTES = 16 * 1024 * 1024
const START_MS = 500
const IDLE_MS = 5000
/** Records that inflate by less are taken for uncompressed. */
const MIN_RATIO = 1.1
const RESTART_MS = 1000
const MAX_RESTART_MS = 600_000

export interface ThreadsObserver {
  /** `active` has changed. */
  changed(): void
  warning(error: OdradekError): void
}

/** One consumer's use of the process's fetch threads, which it has only while it reads a backlog quickly. */
export class FetchThreads {
  readonly count: number
  readonly #checkCrc: boolean
  readonly #budget: Budget
  readonly #observer: ThreadsObserver
  /** For tests: threads serve from the first fetch on, however little is read. */
  readonly #forced = process.env.ODRADEK_FORCE_THREADS === '1'
  readonly #idle = new Alarm(() => this.#checkIdle())
  #threads: Thread[] = []
  #active = false
  #measuredAt = -Infinity
  #measuredBytes = 0
  #deaths = 0
  #startAt = 0

  constructor(count: number | undefined, checkCrc: boolean, budget: Budget, observer: ThreadsObserver) {
    this.count = threadsAreAllowed() ? (count ?? (availableParallelism() > 1 ? DEFAULT_THREADS : 0)) : 0
    this.#checkCrc = checkCrc
    this.#budget = budget
    this.#observer = observer
  }

  get active(): boolean {
    return this.#active
  }

  /** Reading into the memory of earlier responses costs less than a thread saves, and only this thread can do that. */
  get readSockets(): boolean {
    return this.#active && !this.#budget.pool
  }

  /** Call after each response. */
  fetched(hasBacklog: boolean): void {
    if (this.count === 0 || this.#threads.length > 0 || !(hasBacklog || this.#forced)) return
    if (this.#budget.pool && this.#budget.compressionRatio < MIN_RATIO) return
    const now = performance.now()
    if (now - this.#measuredAt > START_MS) this.#measure(now)
    if (now >= this.#startAt && (this.#forced || this.#wasBusy())) this.#start(now)
  }

  /** Connects from the thread with the fewest sockets, or from this one if the TLS options cannot leave it. */
  readonly dial: Dial = (endpoint, listener, maxResponseBytes) => {
    const tls = endpoint.tls && withProcessDefaults(portableTls(endpoint.tls))
    const [thread] = this.#threads.toSorted((a, b) => a.sockets - b.sockets)
    if (!thread || (endpoint.tls && !tls)) return new SocketTransport(endpoint, listener)
    return thread.dial({ ...endpoint, tls }, listener, maxResponseBytes, this.#checkCrc)
  }

  readonly inflate: InflateJob = async (run, maxBytes) =>
    this.#threads.toSorted((a, b) => a.jobs - b.jobs)[0]?.inflate(run, maxBytes)

  /** Sockets stay on their threads until they are closed. */
  stop(): void {
    this.#idle.clear()
    for (const thread of this.#threads.splice(0)) thread.release(this.#died)
    this.#threads = []
    this.#setActive(false)
  }

  #start(now: number): void {
    const threads = this.#threads
    try {
      while (threads.length < this.count) threads.push(Thread.use(threads.length, this.#died))
    } catch (cause) {
      return this.#died(cause)
    }
    this.#measure(now)
    if (!this.#forced) this.#idle.by(now + IDLE_MS)
    void Promise.all(threads.map(({ started }) => started)).then(
      () => threads === this.#threads && this.#setActive(true),
    )
  }

  readonly #died = (cause: unknown): void => {
    this.stop()
    this.#startAt = performance.now() + backoffMs(this.#forced ? 0 : this.#deaths++, RESTART_MS, MAX_RESTART_MS)
    const message = `A fetch thread failed, so the main thread fetches for now. No record is lost. ${messageOf(cause)}`
    this.#observer.warning(new OdradekError('CONNECTION_FAILED', message, { retriable: true, cause }))
  }

  #setActive(active: boolean): void {
    if (active === this.#active) return
    this.#active = active
    this.#observer.changed()
  }

  #checkIdle(): void {
    if (!this.#wasBusy()) return this.stop()
    this.#measure(performance.now())
    this.#idle.by(this.#measuredAt + IDLE_MS)
  }

  #measure(now: number): void {
    this.#measuredAt = now
    this.#measuredBytes = this.#budget.readBytes
  }

  #wasBusy(): boolean {
    return this.#budget.readBytes - this.#measuredBytes >= BUSY_BYTES
  }
}

/** Each thread has defaults of its own, and would not know of those that the application or a flag has set here. */
function withProcessDefaults(options: TlsOptions | undefined): TlsOptions | undefined {
  if (!options) return undefined
  const tls = process.getBuiltinModule('node:tls')
  const authorities = (tls as { getCACertificates?(): string[] }).getCACertificates
  return {
    ...(!options.secureProtocol && { minVersion: tls.DEFAULT_MIN_VERSION, maxVersion: tls.DEFAULT_MAX_VERSION }),
    ciphers: (tls as { DEFAULT_CIPHERS?: string }).DEFAULT_CIPHERS,
    ecdhCurve: tls.DEFAULT_ECDH_CURVE,
    ca: options.ca ?? authorities?.(),
    ...options,
  }
}

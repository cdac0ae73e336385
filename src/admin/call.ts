import { abortable, backoffMs, sleep, within } from '../async.ts'
import type { Client } from '../client/client.ts'
import type { Cluster } from '../cluster/index.ts'
import { isRetriable, OdradekError } from '../errors.ts'

/** An election or a coordinator's move takes a moment, which is worth no warning. */
const QUIET_ATTEMPTS = 8

/** One call of an `Admin` method. When it ends, in whatever way, its retries stop and nothing more is sent for it. */
export class Call {
  readonly cluster: Cluster
  readonly #ended = new AbortController()
  readonly #endsAt: number
  #lastError: OdradekError | undefined
  #changeSent = false

  private constructor(cluster: Cluster, timeoutMs: number) {
    this.cluster = cluster
    this.#endsAt = performance.now() + timeoutMs
  }

  /** `what` names the call in the error that it gives after `timeoutMs`. */
  static async run<T>(
    { cluster, lifecycle }: Client,
    what: string,
    timeoutMs: number,
    work: (call: Call) => Promise<T>,
  ): Promise<T> {
    const call = new Call(cluster, timeoutMs)
    const working = lifecycle.connect().then(() => {
      call.signal.throwIfAborted()
      return work(call)
    })
    try {
      return await within(timeoutMs, abortable(working, lifecycle.stopSignal), () => call.#timedOut(what, timeoutMs))
    } catch (error) {
      throw lifecycle.stopping ? lifecycle.whyClosed : error
    } finally {
      call.#ended.abort()
      cluster.metadata.watch(call, [])
    }
  }

  get signal(): AbortSignal {
    return this.#ended.signal
  }

  /** Whether a request that changes something may have reached a broker. */
  get changeSent(): boolean {
    return this.#changeSent
  }

  /**
   * For the body of a request that changes something, at the moment when it is written. Throws if the call has ended,
   * and otherwise gives the time that the broker may take.
   */
  sendingChange(): number {
    this.signal.throwIfAborted()
    this.#changeSent = true
    return Math.max(1, Math.ceil(Math.min(this.#endsAt - performance.now(), this.cluster.requestTimeoutMs)))
  }

  /** Loads the cluster's metadata for these topics, and keeps it current until the call ends. */
  async watch(topics: Iterable<string>): Promise<void> {
    this.signal.throwIfAborted()
    this.cluster.metadata.watch(this, [...new Set(topics)])
    await this.cluster.metadata.refresh()
  }

  /** Repeats `attempt`, with fresh metadata, while it fails in a way that may pass. */
  async retry<T>(attempt: () => Promise<T>): Promise<T> {
    for (let failures = 0; ; failures++) {
      this.signal.throwIfAborted()
      try {
        return await attempt()
      } catch (error) {
        if (!isRetriable(error)) throw error
        this.#lastError = error
        if (error.kafkaCode && failures >= QUIET_ATTEMPTS) this.cluster.warn(error)
        await Promise.all([sleep(backoffMs(failures), this.signal), this.cluster.metadata.refresh()])
      }
    }
  }

  #timedOut(what: string, timeoutMs: number): OdradekError {
    const cause = this.#lastError
    const reason = cause?.message ?? "a broker, a coordinator or a partition's leader is down"
    const doubt = this.#changeSent ? '. The change was sent, and may have been made' : ''
    const message = `${what} got no answer in ${timeoutMs} ms: ${reason}${doubt}`
    return new OdradekError('REQUEST_TIMED_OUT', message, { cause, retriable: true })
  }
}

import type { Channel, Cluster } from '../cluster/index.ts'
import { Fetch } from '../protocol/index.ts'
import type { FetchThreads } from './thread/threads.ts'

/** A thread that cannot connect where the main thread can is not tried again for this long. */
const RETRY_MS = 60_000

/** One of a consumer's fetch connections to a broker. It moves to a thread and back, between requests. */
export class FetchConnection {
  readonly #inPlace: Channel
  readonly #onThread: Channel
  readonly #threads: FetchThreads
  #state: 'closed' | 'connecting' | 'open' = 'closed'
  #connectAt = 0

  /** `lane` tells the connections to one broker apart. */
  constructor(cluster: Cluster, nodeId: number, lane: number, threads: FetchThreads) {
    this.#inPlace = cluster.channel(nodeId, lane === 0 ? 'fetch' : `fetch-${2 * lane}`)
    this.#onThread = cluster.channel(nodeId, `fetch-${2 * lane + 1}`)
    this.#onThread.dial = threads.dial
    this.#threads = threads
  }

  /** For the next request. The main thread goes on fetching while a thread connects. */
  channel(): Channel {
    if (this.#threads.readSockets && this.#state === 'closed' && performance.now() >= this.#connectAt) this.#connect()
    return this.#state === 'open' ? this.#onThread : this.#inPlace
  }

  /** Call with no request in flight. */
  leaveThread(): void {
    if (this.#state === 'closed') return
    this.#state = 'closed'
    this.#onThread.reset()
  }

  #connect(): void {
    this.#state = 'connecting'
    this.#onThread.version(Fetch).then(
      () => this.#state === 'connecting' && (this.#state = 'open'),
      () => {
        if (this.#state !== 'connecting' || !this.#threads.active) return
        this.leaveThread()
        this.#connectAt = performance.now() + RETRY_MS
      },
    )
  }
}

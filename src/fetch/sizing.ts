/** Small responses are decoded while they are still in cache, and die young. A near broker is asked for this much, inflated. */
const MIN_WINDOW_BYTES = 1024 * 1024
/** Handing a response from one thread to another costs more than the cache saves. */
const MIN_THREADED_WINDOW_BYTES = 2 * MIN_WINDOW_BYTES
/** A response should last the application this many round trips, so that waiting is a small part of each fetch. */
const ROUND_TRIPS_PER_WINDOW = 4
/** Without fresh memory to pay for, large responses are cheapest. A fast reader stays at the cap, so they fit each other. */
const POOLED_WINDOW_MS = 50
/** The first fetch is small, to bring the first record sooner. */
const FIRST_WINDOW_BYTES = 128 * 1024
const PARTITIONS_PER_RESPONSE = 6
/** A partition's share ends in a cut batch that is fetched again, so it should hold many. */
const BATCHES_PER_PARTITION = 16
/** A response should arrive within this part of the request's timeout. */
const TIMEOUT_SHARE = 1 / 8
const MIN_SLOW_LINK_BYTES = 1024

/** Sizes one broker's fetches from the budget, the round trip, the rate of reading and the batches seen. */
export class FetchSizing {
  #roundTripMs = Infinity
  #bytesPerMs = 0
  #observedAt = -Infinity
  #batchBytes = 0
  #linkBytes = Infinity
  #timedOut = false

  /** A response has begun to arrive and timed out. One batch may be too large for any fetch size to help. */
  get slowLink(): boolean {
    return this.#timedOut
  }

  observeTimeout(maxBytes: number): void {
    this.#timedOut = true
    this.#linkBytes = Math.max(MIN_SLOW_LINK_BYTES, maxBytes * TIMEOUT_SHARE)
  }

  /** `ms` is from the first byte of a response to its last. */
  observeTransfer(bytes: number, ms: number, timeoutMs: number): void {
    if (!this.#timedOut || bytes < this.#linkBytes / 2) return
    const fitting = (bytes / Math.max(ms, 0.01)) * timeoutMs * TIMEOUT_SHARE
    this.#linkBytes = Math.max(MIN_SLOW_LINK_BYTES, Math.min(fitting, this.#linkBytes * 2))
  }

  /** For a fetch that did not wait at the broker. */
  observeFetch(bytes: number, firstByteMs: number, now: number): void {
    // A busy event loop only ever adds to a reading, so the lowest counts. It creeps up in case the path has changed.
    this.#roundTripMs = Math.min(firstByteMs, this.#roundTripMs * 1.02 + 0.001)
    const bytesPerMs = bytes / Math.max(now - this.#observedAt, 0.01)
    this.#bytesPerMs = Math.min(bytesPerMs * 2, (this.#bytesPerMs + bytesPerMs) / 2)
    this.#observedAt = now
  }

  observeBatch(bytes: number): void {
    this.#batchBytes = Math.max(bytes, this.#batchBytes * 0.9)
  }

  /** The size of a response. A broker's share of the budget holds three: one in flight, one waiting, one being read. */
  windowBytes(shareBytes: number, pooled: boolean, compressionRatio: number, threaded = false): number {
    const minBytes = threaded ? MIN_THREADED_WINDOW_BYTES : MIN_WINDOW_BYTES
    const ms = Math.max(pooled ? POOLED_WINDOW_MS : 0, this.#roundTripMs * ROUND_TRIPS_PER_WINDOW)
    const wanted =
      this.#roundTripMs === Infinity
        ? FIRST_WINDOW_BYTES
        : Math.max(FIRST_WINDOW_BYTES, minBytes / compressionRatio, this.#bytesPerMs * ms)
    // Pooled memory has headroom, which counts too.
    return Math.ceil(Math.min(wanted, this.#linkBytes, shareBytes / (pooled ? 4 : 3)))
  }

  partitionBytes(windowBytes: number, partitionsBehind: number): number {
    const share = windowBytes / Math.min(Math.max(partitionsBehind, 1), PARTITIONS_PER_RESPONSE)
    return Math.ceil(Math.min(windowBytes, Math.max(share, this.#batchBytes * BATCHES_PER_PARTITION)))
  }
}

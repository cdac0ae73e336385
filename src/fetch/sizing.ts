/** Small responses are decoded while they are still in cache, so this is all that a near broker is asked for. */
const MIN_WINDOW_BYTES = 1536 * 1024
/** A far broker is asked for more, so that the round trip is a small part of each fetch. */
const BYTES_PER_ROUND_TRIP_MS = 2 * 1024 * 1024
/** The first fetch is small: it brings the first record sooner, and measures the round trip. */
const FIRST_WINDOW_BYTES = 128 * 1024
const PARTITIONS_PER_RESPONSE = 6
/** A partition's share ends in a cut batch that is fetched again, so it should hold many. */
const BATCHES_PER_PARTITION = 16

/** Sizes one broker's fetches from the budget, the round trip and the batches seen. */
export class FetchSizing {
  #roundTripMs = Infinity
  #batchBytes = 0

  observeRoundTrip(ms: number): void {
    this.#roundTripMs = Math.min(this.#roundTripMs, ms)
  }

  observeBatch(bytes: number): void {
    this.#batchBytes = Math.max(bytes, this.#batchBytes * 0.9)
  }

  /** The size of a response. A broker's share of the budget holds three: one in flight, one waiting, one being read. */
  windowBytes(shareBytes: number): number {
    const wanted =
      this.#roundTripMs === Infinity
        ? FIRST_WINDOW_BYTES
        : Math.max(MIN_WINDOW_BYTES, this.#roundTripMs * BYTES_PER_ROUND_TRIP_MS)
    return Math.ceil(Math.min(wanted, shareBytes / 3))
  }

  partitionBytes(windowBytes: number, partitionsBehind: number): number {
    const share = windowBytes / Math.min(Math.max(partitionsBehind, 1), PARTITIONS_PER_RESPONSE)
    return Math.ceil(Math.min(windowBytes, Math.max(share, this.#batchBytes * BATCHES_PER_PARTITION)))
  }
}

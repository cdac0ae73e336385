const FIRST_BYTES = 1024 * 1024
const MIN_BYTES = 16 * 1024
const QUICK_MS = 500
const SLOW_MS = 2500

/**
 * How far handlers may get ahead of the brokers under `exactlyOnce`. All of it must be written before the commit, so
 * on a slow link or under a quota a full buffer would outlast the transaction's timeout, every time.
 */
export class WriteAhead {
  readonly #maxBytes: number
  #bytes: number
  #reached = false

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes
    this.#bytes = Math.min(FIRST_BYTES, maxBytes)
  }

  get bytes(): number {
    return this.#bytes
  }

  /** Handlers had to wait. */
  reached(): void {
    this.#reached = true
  }

  /** A commit has ended, well or not. */
  committed(durationMs: number): void {
    if (durationMs > SLOW_MS) this.#bytes = Math.max(MIN_BYTES, (this.#bytes * QUICK_MS) / durationMs)
    else if (durationMs < QUICK_MS && this.#reached) this.#bytes *= 2
    this.#bytes = Math.min(this.#bytes, this.#maxBytes)
    this.#reached = false
  }
}

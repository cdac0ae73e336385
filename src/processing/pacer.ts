/** The longest that deliveries run before timers and sockets get a turn. A broker stalls while its socket is not read. */
const TURN_MS = 0.25
/** Fetch threads read their sockets meanwhile. */
const THREADED_TURN_MS = 1
/** Any call may be the first of many that block, and heartbeats wait for all of a stride. */
const MAX_STRIDE = 4
const QUICK_STRIDE_MS = 0.2

/**
 * Keeps a reader from starving the event loop, without reading the clock for every record: the reader counts
 * `countdown` down, and asks `due()` at zero. Setting it to zero makes the reader look up before its next record.
 */
export class Pacer {
  countdown = 0
  /** When the clock was last read. */
  now = performance.now()
  /** Resolves once the event loop has turned. */
  turn: Promise<void> | undefined
  /** How often `due` has been asked. While it stands still above a countdown, nothing has changed for a reader. */
  looks = 0
  /** The global is slow to look up, and a test may replace it, so it is taken anew for each turn. */
  #clock = performance
  #turnMs = TURN_MS
  #stride = 1
  #turnStartedAt = 0

  setThreaded(threaded: boolean): void {
    this.#turnMs = threaded ? THREADED_TURN_MS : TURN_MS
  }

  /** Also makes the reader look up before its next record. */
  readClock(): number {
    this.countdown = 0
    return (this.now = performance.now())
  }

  /** Whether to await `turn` before going on. */
  due(): boolean {
    if (this.turn === undefined) this.#clock = performance
    const now = this.#clock.now()
    this.looks = (this.looks + 1) | 0
    this.countdown = this.#stride = now - this.now < QUICK_STRIDE_MS ? Math.min(this.#stride * 2, MAX_STRIDE) : 1
    this.now = now
    if (this.turn !== undefined) return now - this.#turnStartedAt > this.#turnMs
    this.#turnStartedAt = now
    this.turn = new Promise((resolve) => {
      setImmediate(() => {
        this.turn = undefined
        this.countdown = 0
        resolve()
      })
    })
    return false
  }
}

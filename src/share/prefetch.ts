/** Work for this long is taken in advance: enough to hide a fetch, and too little to keep other members idle. */
const HORIZON_MS = 200
/** Measurements fade over this much working time. */
const MEMORY_MS = 500
/** A few quick records prove little, so the prefetch grows by steps. */
const GROWTH = 4
const MAX_AHEAD = 50_000
/** From here on, the rest of a producer's batch is little extra work, and brokers lock whole batches much faster. */
const BULK_AHEAD = 2000

/** Measures how fast the application works, and says how many records it should hold. */
export class Prefetch {
  #finished = 0
  #busyMs = 0
  #busySince: number | undefined

  /** Records to hold beyond those being handled. */
  get ahead(): number {
    return Math.floor(Math.min(HORIZON_MS / this.msPerRecord, this.#finished * GROWTH, MAX_AHEAD))
  }

  get inBulk(): boolean {
    return this.ahead >= BULK_AHEAD
  }

  get msPerRecord(): number {
    return Math.max(this.#busyMs, 0.001) / this.#finished
  }

  finishedOne(): void {
    this.#finished++
  }

  /** Time without work says nothing about speed, so it is left out. */
  observe(now: number, busy: boolean): void {
    const elapsedMs = now - (this.#busySince ?? now)
    const kept = Math.exp(-elapsedMs / MEMORY_MS)
    this.#finished *= kept
    this.#busyMs = this.#busyMs * kept + MEMORY_MS * (1 - kept)
    this.#busySince = busy ? now : undefined
  }

  /** How many more to ask for, if `concurrency` are handled at once. None until it is worth a request. */
  room(concurrency: number, held: number): number {
    const { ahead } = this
    const room = concurrency + ahead - held
    return concurrency > 0 && room > ahead / 2 ? room : 0
  }
}

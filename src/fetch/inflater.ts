import { Alarm } from '../async.ts'
import { type Codecs, gunzipRun, type InflatedRun } from '../protocol/records/index.ts'
import type { Budget } from './budget.ts'
import type { Chunk } from './chunk.ts'

/** What a job should inflate to: large enough to pay for the hand-over, and small enough that threads share a fetch. */
const JOB_BYTES = 1024 * 1024
/** Enough to keep the reader busy. More would outlast young collections. */
const AHEAD_BYTES = 8 * 1024 * 1024
/** For fewer compressed bytes than this, another thread only adds latency. */
const MIN_CHUNK_BYTES = 4 * 1024
const MAX_JOBS = 6
const FIRST_RATIO = 8
/** How long a partition waits for room before it is taken from others. */
const WAIT_MS = 100
/** Memory is kept at least as long as inflating it again would take, several times over. */
const KEPT_BYTES_PER_MS = 50 * 1024

/** Inflates somewhere else. Never rejects. */
export type InflateJob = (run: Buffer, maxBytes: number) => Promise<InflatedRun | undefined>

/**
 * Has compressed chunks inflated ahead of their readers, in the order that they arrived, and keeps all inflated bytes
 * within their share of the budget. That memory can be dropped at any time, since the compressed bytes stay.
 */
export class Inflater {
  /** For the codecs that Node's thread pool cannot do. It takes gzip as quickly, with a third less memory. */
  onThreads: InflateJob | undefined
  readonly #budget: Budget
  readonly #codecs: Codecs | undefined
  // Arrays, for the reason that the budget gives.
  readonly #queue: Chunk[] = []
  readonly #holders: { chunk: Chunk; bytes: number; since: number }[] = []
  #waiters: { chunk: Chunk; since: number }[] = []
  /** How much each partition has inflated of late, by its owner. */
  readonly #ratios = new WeakMap<object, number>()
  readonly #alarm = new Alarm(() => this.#makeRoom())
  #jobs = 0

  constructor(budget: Budget, codecs: Codecs | undefined) {
    this.#budget = budget
    this.#codecs = codecs
  }

  add(chunk: Chunk): void {
    if (chunk.bytes.length < MIN_CHUNK_BYTES || !this.#jobFor(chunk)) return
    this.#queue.push(chunk)
    this.#startJobs()
  }

  /** If not, the chunk's owner is told when to ask again. */
  mayRead(chunk: Chunk): boolean {
    if (chunk.compression === 'none' || this.#isReady(chunk)) return true
    const now = performance.now()
    if (!this.#waiters.some((waiter) => waiter.chunk === chunk)) this.#waiters.push({ chunk, since: now })
    this.#alarm.by(now + WAIT_MS)
    return false
  }

  /** Call after each read of the chunk. */
  update(chunk: Chunk): void {
    if (chunk.compression !== 'none' && this.#count(chunk) < 0) this.#proceed()
  }

  /** Its reader inflates the rest by itself. */
  drop(chunk: Chunk): void {
    if (chunk.compression === 'none') return
    if (this.#queue.includes(chunk)) this.#queue.splice(this.#queue.indexOf(chunk), 1)
    chunk.dropInflated()
    this.#count(chunk)
    this.#proceed()
  }

  close(): void {
    this.#queue.length = this.#waiters.length = 0
    this.#alarm.clear()
  }

  #jobFor({ compression }: Chunk): InflateJob | undefined {
    if (compression === 'none' || this.#codecs?.[compression]) return undefined
    return compression === 'gzip' ? gunzipRun : this.onThreads
  }

  #isReady(chunk: Chunk): boolean {
    const { next } = chunk
    if (next === 'with its job' || (next === 'unplanned' && this.#queue.includes(chunk))) return false
    return next === 'inflated' || this.#budget.inflatedBytes < this.#budget.maxInflatedBytes
  }

  /** Gives the change. */
  #count(chunk: Chunk): number {
    const index = this.#holders.findIndex((holder) => holder.chunk === chunk)
    const holder = this.#holders[index]
    const bytes = chunk.inflatedBytes
    const change = bytes - (holder?.bytes ?? 0)
    this.#budget.addInflated(change)
    if (holder && change >= 0) holder.bytes = bytes
    else {
      if (holder) this.#holders.splice(index, 1)
      if (bytes > 0) this.#holders.push({ chunk, bytes, since: performance.now() })
    }
    return change
  }

  #proceed(): void {
    this.#startJobs()
    this.#waiters = this.#waiters.filter(({ chunk }) => {
      if (!this.#isReady(chunk)) return true
      // Not from inside a read.
      queueMicrotask(() => chunk.owner.readable())
      return false
    })
  }

  #startJobs(): void {
    // The rest is for batches that are inflated as they are read.
    const roomBytes = (this.#budget.maxInflatedBytes * 3) / 4
    const jobBytes = Math.min(JOB_BYTES, roomBytes / 6)
    for (let chunk = this.#queue[0]; chunk && this.#jobs < MAX_JOBS; chunk = this.#queue[0]) {
      const job = this.#jobFor(chunk)
      const ratio = this.#ratios.get(chunk.owner) ?? FIRST_RATIO
      const run = chunk.nextRun(jobBytes / ratio)
      const maxBytes = Math.ceil(2 * Math.max(run.length * ratio, jobBytes / 4))
      // So that one outsize batch is not held against its partition for ever.
      if (maxBytes > roomBytes) this.#ratios.set(chunk.owner, Math.max(1, ratio / 2))
      if (!job || run.length === 0 || maxBytes > roomBytes) this.#queue.shift()
      else if (this.#budget.inflatedBytes + maxBytes > Math.min(roomBytes, Math.max(AHEAD_BYTES, 3 * maxBytes))) return
      else void this.#inflate(chunk, job, run, maxBytes)
    }
  }

  async #inflate(chunk: Chunk, job: InflateJob, run: Buffer, maxBytes: number): Promise<void> {
    const fill = chunk.reserveRun(run.length, maxBytes)
    this.#count(chunk)
    this.#jobs++
    const inflated = await job(run, maxBytes)
    this.#jobs--
    // With no result, not even the first batch may have fitted.
    const ratio = inflated?.wireBytes ? (inflated.batches.at(-1) as number) / inflated.wireBytes : maxBytes / run.length
    this.#ratios.set(chunk.owner, Math.max(1, ratio))
    fill(inflated)
    this.#count(chunk)
    this.#proceed()
    this.#budget.offerRoom()
  }

  /** Partitions that are stuck or slow must not keep the others from being read. */
  #makeRoom(): void {
    const now = performance.now()
    const [waiter] = this.#waiters
    if (!waiter) return
    this.#alarm.by(now + WAIT_MS)
    if (now - waiter.since < WAIT_MS / 2) return
    if (this.#queue.includes(waiter.chunk))
      this.#queue.unshift(...this.#queue.splice(this.#queue.indexOf(waiter.chunk), 1))
    const stale = this.#holders.filter(
      ({ bytes, since }) => now - since >= Math.max(WAIT_MS, bytes / KEPT_BYTES_PER_MS),
    )
    for (const { chunk } of stale) if (chunk.next !== 'with its job') this.drop(chunk)
    this.#proceed()
  }
}

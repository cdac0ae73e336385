import { sleep } from '../../async.ts'
import { OdradekError } from '../../errors.ts'
import { type Converted, Rejection } from '../../processing/deserialize.ts'
import type { Processing } from '../../processing/processing.ts'
import { type AfterCall, type FailedCall, FailureHistory, Retries, retryPlan } from '../../processing/retries.ts'
import type { Partition } from '../partition/partition.ts'
import type { Slice } from '../partition/slice.ts'

/** What has become of a record since its deserializer first failed. */
interface Failed {
  error: OdradekError
  attempt: number
  /** The records just before it that succeeded. They are counted with it, so that the outage rule sees the log's order. */
  succeeded: number
}

/** Retries or gives up the records that cannot be deserialized, each when it reaches the head of its partition. */
export class BadRecords {
  readonly #processing: Processing
  readonly #retries: Retries
  /** By their first error. */
  readonly #failed = new WeakMap<OdradekError, Failed>()
  /** Those being dealt with: when the application was called for each, or Infinity while it waits. */
  readonly #since = new Map<Slice, number>()

  constructor(processing: Processing) {
    this.#processing = processing
    this.#retries = new Retries(processing, 'deserializer', retryPlan(processing.retry))
  }

  busySince(): number {
    return Math.min(...this.#since.values())
  }

  /** Async deserializers have given these. */
  converted(results: readonly Converted[]): void {
    let succeeded = 0
    for (const result of results) {
      if (result instanceof Rejection) {
        this.#failed.set(result, { error: result, attempt: 1, succeeded })
        succeeded = 0
      } else if (!(result instanceof OdradekError)) succeeded++
    }
    if (succeeded > 0) this.#retries.outage?.succeeded(succeeded)
  }

  async reached(partition: Partition, slice: Slice): Promise<void> {
    if (!slice.failure || this.#since.has(slice)) return
    if (!slice.hasOriginals(0, 1)) {
      partition.buffer.handOutCopies()
      return partition.refetch()
    }
    const { outage, plan } = this.#retries
    const failed = this.#failed.get(slice.failure) ?? { error: slice.failure, attempt: 1, succeeded: 0 }
    const history = new FailureHistory()
    // It has already backed off beside an earlier record. That may be long ago, so it gets one more attempt at least.
    let alone = failed.attempt > 1
    failed.attempt = Math.max(1, Math.min(failed.attempt, plan.attempts - 1))
    if (failed.succeeded > 0) outage?.succeeded(failed.succeeded)
    try {
      while (partition.buffer.head === slice) {
        const after = await this.#decide(partition, slice, failed, history)
        if (typeof after !== 'number' || !(await this.#backOff(partition, slice, alone ? 0 : after))) return
        history.probing = this.#retries.slows(partition.topic) && outage?.active === true
        this.#since.set(slice, performance.now())
        await this.#retry(partition, alone || history.probing ? [slice] : partition.buffer.failed)
        alone = false
      }
    } finally {
      this.#since.delete(slice)
      partition.readable()
    }
  }

  /** This holds the partition, as a handler would. */
  async #decide(
    partition: Partition,
    slice: Slice,
    { error, attempt }: Failed,
    history: FailureHistory,
  ): Promise<AfterCall> {
    const { version, context } = partition
    const call: FailedCall = {
      at: { topic: partition.topic, partition: partition.partition, offset: slice.offsetAt(0) },
      record: slice.record(0),
      error,
      attempt,
      history,
      blocks: true,
      stopping: context.stopping,
      voided: () => partition.version !== version || context.signal.aborted,
      original: () => slice.original(0),
      writing: () => this.#since.set(slice, Infinity),
    }
    this.#since.set(slice, performance.now())
    partition.hold()
    try {
      const after = await (error instanceof Rejection ? this.#retries.recordFailed(call) : this.#retries.giveUp(call))
      const ended = after === 'done' || after instanceof OdradekError
      if (ended && partition.version === version) partition.failureEnded(slice, after === 'done' ? undefined : after)
      return after
    } finally {
      this.#since.set(slice, Infinity)
      partition.letGo()
    }
  }

  /** Gives false if the record is no longer wanted. */
  async #backOff(partition: Partition, slice: Slice, delayMs: number): Promise<boolean> {
    const { stopping } = partition.context
    const outage = this.#retries.slows(partition.topic) ? this.#retries.outage : undefined
    for (let ms = delayMs; ; ) {
      if (ms > 0) await sleep(Math.ceil(ms), stopping).catch(() => {})
      if (stopping.aborted || partition.buffer.head !== slice) return false
      ms = outage?.delayMs('retry') ?? 0
      if (ms === 0) break
    }
    outage?.started('retry')
    return true
  }

  /** Side by side, as they were first deserialized. */
  async #retry({ buffer, topic, partition }: Partition, slices: readonly Slice[]): Promise<void> {
    const rejected = slices.filter(({ failure }) => failure && this.#failed.get(failure)?.error instanceof Rejection)
    const { head } = buffer
    const results = await this.#processing.deserializer.convert(rejected.map((slice) => slice.original(0)))
    for (const [index, slice] of rejected.entries()) {
      const result = results[index] as Converted
      const failed = this.#failed.get(slice.failure as OdradekError) as Failed
      if (result instanceof OdradekError) {
        failed.error = result
        failed.attempt++
        continue
      }
      buffer.mend(slice, result)
      if (slice === head) this.#retries.outage?.recovered({ topic, partition, offset: slice.offsetAt(0) })
      else this.#retries.outage?.succeeded(failed.succeeded + 1)
    }
  }
}

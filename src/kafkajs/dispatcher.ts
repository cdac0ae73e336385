import { sleep } from '../async.ts'
import type { Portion, Reader } from '../consumer/feed.ts'
import type { Partition } from '../consumer/partition.ts'
import type { Slice } from '../consumer/slice.ts'
import { Delivery, type DeliveryContext } from './delivery.ts'
import { KafkaJSError } from './errors.ts'
import { type RetryPlan, retryTimeMs, verdict } from './failures.ts'
import type { Logger } from './types.ts'

export interface DispatchContext extends DeliveryContext {
  readonly retry: RetryPlan
  readonly logger: Logger
  crash(error: Error): void
}

/** How long a batch of which nothing was resolved waits before it comes again. */
const UNRESOLVED_WAIT_MS = 50

/** Reads the engine's feed as kafkajs would: a batch at a time for each partition, and again from the first unresolved message. */
export class Dispatcher implements Reader {
  readonly isLoop = false
  readonly #context: DispatchContext
  readonly #deliveries = new Set<Delivery>()
  readonly #resting = new Set<Partition>()
  /** How often the handler has thrown at the same offset. */
  readonly #failures = new WeakMap<Partition, { offset: bigint | undefined; count: number }>()
  #workers = 0

  constructor(context: DispatchContext) {
    this.#context = context
  }

  accepts(partition: Partition): boolean {
    const { eachMessage, eachBatch } = this.#context.plan
    return partition.holders === 0 && !this.#resting.has(partition) && Boolean(eachMessage || eachBatch)
  }

  heldSince(): number {
    return Array.from(this.#deliveries).reduce((earliest, { since }) => Math.min(earliest, since), Infinity)
  }

  wake(): void {
    const { engine, plan } = this.#context
    while (this.#workers < plan.concurrency) {
      const portion = engine.feed.takeSlice()
      if (!portion) return
      this.#work(portion).catch(engine.fail)
    }
  }

  async #work({ partition, slices }: Portion): Promise<void> {
    const { engine, committer, plan } = this.#context
    const { feed } = engine
    const delivery = new Delivery(this.#context, partition, slices[0] as Slice)
    this.#workers++
    this.#deliveries.add(delivery)
    try {
      await delivery.run()
      if (delivery.slice.doneCount === 0 && !delivery.slice.stale && partition.flowing) this.#fetchAgain(partition)
    } catch (thrown) {
      this.#failed(partition, thrown)
    }
    this.#deliveries.delete(delivery)
    feed.release(partition)
    if (plan.autoCommit && committer.due) await committer.now()
    else committer.soon()
    if (feed.pacer.due()) await feed.pacer.turn
    this.#workers--
    feed.wake()
  }

  /** The handler may be waiting for a fuller batch. */
  #fetchAgain(partition: Partition): void {
    partition.backlog.rewind()
    this.#rest(partition, UNRESOLVED_WAIT_MS)
  }

  #failed(partition: Partition, thrown: unknown): void {
    const { plan, logger, retry } = this.#context
    const offset = partition.progress.done?.offset
    if (!(thrown instanceof KafkaJSError)) {
      const where = { topic: partition.topic, partition: partition.partition, offset: offset?.toString() }
      const stack = thrown instanceof Error ? thrown.stack : undefined
      logger.error(`Error when calling ${plan.eachMessage ? 'eachMessage' : 'eachBatch'}`, {
        ...where,
        stack,
        error: thrown,
      })
    }
    // The partition's next owner gets the message.
    if (partition.phase !== 'owned') return
    const earlier = this.#failures.get(partition)
    const retryCount = earlier && earlier.offset === offset ? earlier.count : 0
    this.#failures.set(partition, { offset, count: retryCount + 1 })
    const fatal = verdict(thrown, retry, retryCount)
    if (fatal) this.#context.crash(fatal)
    else this.#rest(partition, retryTimeMs(retry, retryCount))
  }

  #rest(partition: Partition, ms: number): void {
    const { cluster, feed } = this.#context.engine
    const resume = (): void => {
      this.#resting.delete(partition)
      feed.offer(partition)
    }
    this.#resting.add(partition)
    sleep(ms, cluster.signal).then(resume, () => {})
  }
}

import { Alarm } from '../../async.ts'
import type { Consumer } from '../../consumer/consumer.ts'
import type { ConsumerPort } from '../../consumer/port.ts'
import type { PartitionOffset } from '../../consumer/types.ts'
import { byTopic } from '../../partitions.ts'
import { toOffset, toPartition } from '../arguments.ts'
import { rethrow } from '../failures.ts'
import type { RunPlan } from '../options.ts'
import type { Offsets, TopicOffsets, TopicPartitionOffsetAndMetadata } from '../types.ts'

/** kafkajs waits for a commit after every batch. Here the batches of this long share one, and nothing waits for it. */
const COMMIT_GAP_MS = 100

export function toPartitionOffsets(offsets: readonly TopicPartitionOffsetAndMetadata[]): PartitionOffset[] {
  return offsets.map((each) => ({
    ...toPartition(each),
    nextOffset: toOffset(each.offset, 0n),
    metadata: each.metadata,
  }))
}

export function toTopicOffsets(offsets: readonly PartitionOffset[]): TopicOffsets[] {
  return byTopic(offsets, (topic, list) => {
    return {
      topic,
      partitions: list.map(({ partition, nextOffset }) => ({ partition, offset: nextOffset.toString() })),
    }
  })
}

/** Decides when to commit, by kafkajs's rules. The consumer knows what may be committed, and commits before a handover. */
export class Committer {
  readonly #consumer: Consumer
  readonly #port: ConsumerPort
  readonly #plan: RunPlan
  readonly #alarm = new Alarm(() => void this.auto())
  /** Messages resolved since the last commit. */
  #resolved = 0
  #lastAt = performance.now()
  #running = 0

  constructor(consumer: Consumer, port: ConsumerPort, plan: RunPlan) {
    this.#consumer = consumer
    this.#port = port
    this.#plan = plan
    consumer.on('close', () => this.#alarm.clear())
  }

  resolved(count: number): void {
    this.#resolved += count
  }

  /** Whether `autoCommitThreshold` or `autoCommitInterval` has been reached. */
  get due(): boolean {
    const { commitThreshold, commitIntervalMs } = this.#plan
    if (this.#resolved >= commitThreshold) return true
    return commitIntervalMs !== Infinity && performance.now() - this.#lastAt >= commitIntervalMs
  }

  soon(): void {
    if (this.#plan.autoCommit && !this.#port.lifecycle.stopping) this.#alarm.by(this.#lastAt + COMMIT_GAP_MS)
  }

  /** Never rejects. A commit that is under way looks up the latest positions at each attempt, so none queues behind it. */
  async auto(): Promise<void> {
    if (this.#port.lifecycle.stopping) return
    if (this.#running > 0) return this.#alarm.by(performance.now() + COMMIT_GAP_MS)
    await this.now()
  }

  /** Commits all that is resolved. Never rejects. */
  async now(): Promise<void> {
    this.#restart()
    this.#running++
    await this.#port.autoCommit()
    this.#running--
  }

  async raw(offsets: PartitionOffset[]): Promise<void> {
    if (offsets.length > 0) await this.#consumer.commitOffsets(offsets).catch(rethrow)
    this.#restart()
  }

  readonly ifNecessary = async (offsets?: Partial<Offsets>): Promise<void> => {
    if (!offsets) return this.due ? this.#consumer.commit().then(() => this.#restart(), rethrow) : undefined
    const { topics = this.uncommitted().topics } = offsets
    const flat = topics.flatMap(({ topic, partitions }) => partitions.map((each) => ({ topic, ...each })))
    return this.raw(toPartitionOffsets(flat))
  }

  readonly uncommitted = (): Offsets => ({ topics: toTopicOffsets(this.#port.uncommitted()) })

  #restart(): void {
    this.#resolved = 0
    this.#lastAt = performance.now()
  }
}

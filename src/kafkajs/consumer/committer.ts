import { Alarm } from '../../async.ts'
import type { Consumer } from '../../consumer/consumer.ts'
import type { ConsumerPort } from '../../consumer/port.ts'
import type { PartitionOffset } from '../../consumer/types.ts'
import { byTopic, partitionKey } from '../../partitions.ts'
import { flattenOffsets, toPartitionOffsets } from '../arguments.ts'
import { rethrow } from '../failures.ts'
import type { RunPlan } from '../options.ts'
import type { Offsets, TopicOffsets } from '../types.ts'

/** kafkajs waits for a commit after every batch. Here the batches of this long share one, and nothing waits for it. */
const COMMIT_GAP_MS = 100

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
  /** What transactions have committed since this member did, by partition. */
  readonly #inTransactions = new Map<string, bigint>()
  /** Offsets resolved since the last commit. */
  #resolved = 0
  #lastAt = performance.now()
  #running = 0

  constructor(consumer: Consumer, port: ConsumerPort, plan: RunPlan) {
    this.#consumer = consumer
    this.#port = port
    this.#plan = plan
    consumer.on('close', () => this.#alarm.clear())
    consumer.on('assigned', () => this.#inTransactions.clear())
    consumer.on('commit', ({ offsets }) => {
      for (const each of offsets) this.#inTransactions.delete(partitionKey(each))
    })
  }

  resolved(count: number): void {
    this.#resolved += count
  }

  committedInTransaction(offsets: readonly PartitionOffset[]): void {
    for (const each of offsets) this.#inTransactions.set(partitionKey(each), each.nextOffset)
    this.#resolved = 0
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
    return this.raw(toPartitionOffsets(flattenOffsets(topics)))
  }

  readonly uncommitted = (): Offsets => {
    const isNews = (each: PartitionOffset): boolean => this.#inTransactions.get(partitionKey(each)) !== each.nextOffset
    return { topics: toTopicOffsets(this.#port.uncommitted().filter(isNews)) }
  }

  #restart(): void {
    this.#resolved = 0
    this.#lastAt = performance.now()
  }
}

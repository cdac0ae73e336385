import type { MetadataCache, PartitionInfo } from '../../cluster/index.ts'
import { asOdradekError, OdradekError, quote } from '../../errors.ts'
import { brokerError, isRetriableCode, KafkaCode } from '../../protocol/index.ts'
import { Topic } from './topic.ts'
import type { Target } from './types.ts'

/** A topic that has not been used for this long is left out of metadata requests. */
const IDLE_MS = 300_000
/** News of a topic or partition that was just created takes a moment to reach every broker. */
const MISSING_MS = 1000

export interface TopicsListener {
  changed(): void
  /** A refresh that began at `askedAt` has ended. */
  refreshed(askedAt: number, error?: OdradekError): void
}

/** The topics that are written to, kept up to date with the cluster's metadata. */
export class Topics {
  readonly #metadata: MetadataCache
  readonly #maxBatchBytes: number
  readonly #listener: TopicsListener
  readonly #topics = new Map<string, Topic>()
  readonly #stopListening: () => void
  #last: Topic | undefined
  #refreshing = false
  #wanted = false
  #closed = false

  constructor(metadata: MetadataCache, maxBatchBytes: number, listener: TopicsListener) {
    this.#metadata = metadata
    this.#maxBatchBytes = maxBatchBytes
    this.#listener = listener
    this.#stopListening = metadata.onChange(() => {
      for (const topic of this.#topics.values()) topic.update(metadata.topic(topic.name))
      listener.changed()
    })
  }

  get(name: string): Topic {
    return name === this.#last?.name ? this.#last : (this.#last = this.#topics.get(name) ?? this.#add(name))
  }

  /** Asks for metadata, and tells the listener. */
  refresh(): void {
    this.#wanted = true
    if (this.#refreshing) return
    this.#refreshing = true
    // After the other sends of this turn, which may name more topics.
    queueMicrotask(() => void this.#run())
  }

  /** From what is known, if the topic is. Rejects as a send to it would. */
  async describe(topic: string): Promise<readonly PartitionInfo[]> {
    for (const since = performance.now(); ; ) {
      const askedAt = performance.now()
      this.get(topic).usedAt = askedAt
      const { partitions = [] } = this.#metadata.topic(topic) ?? {}
      if (partitions.length > 0) return partitions
      this.#watch(askedAt)
      await this.#metadata.refresh()
      if (this.isRefused({ topic }, since, askedAt)) throw this.refusal({ topic })
    }
  }

  /** Whether it is settled that a topic or partition, looked for from `since` on, cannot be written. */
  isRefused({ topic, partition = 0 }: Target, since: number, askedAt: number): boolean {
    const info = this.#metadata.topic(topic)
    if (!info || askedAt < since || info.partitions[partition]) return false
    return isMissing(info.errorCode) ? askedAt - since >= MISSING_MS : !isRetriableCode(info.errorCode)
  }

  /** Why, when `isRefused`. */
  refusal({ topic, partition }: Target): OdradekError {
    const { errorCode, partitions } = this.#metadata.topic(topic)!
    if (!isMissing(errorCode)) return brokerError(errorCode, `Writing to topic ${quote(topic)}`, { topic })
    const message =
      errorCode === 0
        ? `Topic ${quote(topic)} has no partition ${partition}: its partitions are 0 to ${partitions.length - 1}`
        : `Topic ${quote(topic)} does not exist. Create it`
    return new OdradekError('TOPIC_NOT_FOUND', message, { topic, partition })
  }

  close(): void {
    this.#closed = true
    this.#stopListening()
    this.#metadata.watch(this, [])
  }

  #add(name: string): Topic {
    const topic = new Topic(name, this.#maxBatchBytes)
    topic.usedAt = performance.now()
    topic.update(this.#metadata.topic(name))
    this.#topics.set(name, topic)
    return topic
  }

  async #run(): Promise<void> {
    while (this.#wanted && !this.#closed) {
      this.#wanted = false
      const askedAt = performance.now()
      this.#watch(askedAt)
      const error = await this.#metadata.refresh().then(() => undefined, asOdradekError)
      if (!this.#closed) this.#listener.refreshed(askedAt, error)
    }
    this.#refreshing = false
  }

  #watch(now: number): void {
    const names: string[] = []
    for (const topic of this.#topics.values()) {
      if (now - topic.usedAt < IDLE_MS) names.push(topic.name)
      else if (!topic.wasWritten) this.#topics.delete(topic.name)
    }
    this.#last = undefined
    this.#metadata.watch(this, names)
  }
}

function isMissing(errorCode: number): boolean {
  return errorCode === 0 || errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION
}

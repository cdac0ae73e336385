import { Alarm, backoffMs } from '../async.ts'
import type { Cluster } from '../cluster/index.ts'
import { OdradekError, quote } from '../errors.ts'
import { brokerError } from '../protocol/index.ts'
import type { TopicSelection } from './topics.ts'

export interface SubscriptionListener {
  /** The topics or their partitions may have changed. `first` is the first call for a new selection. */
  changed(topics: string[], first: boolean): void
  warn(warning: OdradekError): void
  fatal(error: unknown): void
}

/** A missing topic is asked for again this often at least, since somebody is probably creating it. */
const MISSING_RETRY_MS = 2000

/** Why a topic cannot be read, if waiting will not cure it. */
export function topicRefusal({ metadata }: Cluster, topic: string): OdradekError | undefined {
  const errorCode = metadata.topic(topic)?.errorCode ?? 0
  if (errorCode === 0) return undefined
  const error = brokerError(errorCode, `Reading topic ${quote(topic)}`, { topic })
  return error.retriable ? undefined : error
}

/** Turns names and patterns into the topics to read, and follows them as the cluster changes. */
export class Subscription {
  /** Names are kept while their topics are missing. Patterns add only topics that exist. */
  topics: string[] = []
  /** Named topics that do not exist. */
  missing: string[] = []
  readonly #cluster: Cluster
  readonly #deadLetterTopic: string | undefined
  readonly #listener: SubscriptionListener
  readonly #alarm = new Alarm(() => this.#lookAgain())
  #selection: TopicSelection | undefined
  #attempts = 0
  #version = 0

  constructor(cluster: Cluster, deadLetterTopic: string | undefined, listener: SubscriptionListener) {
    this.#cluster = cluster
    this.#deadLetterTopic = deadLetterTopic
    this.#listener = listener
    cluster.metadata.onChange(() => this.#resolve(false))
    cluster.signal.addEventListener('abort', () => this.#alarm.clear())
  }

  /** Connects if need be, and resolves once the listener has heard of the topics. A later call wins. */
  async select(selection: TopicSelection): Promise<void> {
    const version = ++this.#version
    const { metadata } = this.#cluster
    const deadLetters = this.#deadLetterTopic === undefined ? [] : [this.#deadLetterTopic]
    // Until fresh metadata is in, topics that have long existed would look new.
    this.#selection = undefined
    // The old topics stay watched until then too: their partitions are still being read.
    metadata.watch(this, selection.patterns.length > 0 ? 'all' : [...this.topics, ...selection.names, ...deadLetters])
    await this.#cluster.connect()
    if (version > 1) await metadata.refresh()
    if (version !== this.#version) return
    if (selection.patterns.length === 0) metadata.watch(this, [...selection.names, ...deadLetters])
    this.#selection = selection
    for (const topic of deadLetters.filter((name) => this.#isMissing(name))) {
      const message = `The dead-letter topic ${quote(topic)} does not exist. Until it does, a failed record stops the consumer`
      this.#listener.warn(new OdradekError('TOPIC_NOT_FOUND', message, { topic }))
    }
    this.#resolve(true)
  }

  #resolve(first: boolean): void {
    if (!this.#selection || this.#cluster.signal.aborted) return
    const { names, patterns } = this.#selection
    const { metadata } = this.#cluster
    const topics = new Set(names)
    for (const { name, internal, errorCode } of patterns.length > 0 ? metadata.topics() : []) {
      const readable = errorCode === 0 && !internal && name !== this.#deadLetterTopic
      if (readable && patterns.some((pattern) => pattern.test(name))) topics.add(name)
    }
    for (const topic of names) {
      const error = topicRefusal(this.#cluster, topic)
      if (error) return this.#listener.fatal(error)
    }
    const known = new Set(this.missing)
    this.topics = [...topics].sort()
    this.missing = names.filter((name) => this.#isMissing(name))
    for (const topic of this.missing.filter((name) => !known.has(name))) {
      this.#attempts = 0
      const message = `Topic ${quote(topic)} does not exist. Waiting for it: check the name, or create it`
      this.#listener.warn(new OdradekError('TOPIC_NOT_FOUND', message, { topic }))
    }
    this.#schedule()
    this.#listener.changed(this.topics, first)
  }

  #isMissing(name: string): boolean {
    return (this.#cluster.metadata.topic(name)?.partitions.length ?? 0) === 0
  }

  #schedule(): void {
    if (this.missing.length === 0 || this.#cluster.signal.aborted) return
    this.#alarm.by(performance.now() + backoffMs(this.#attempts++, 200, MISSING_RETRY_MS))
  }

  #lookAgain(): void {
    if (this.missing.length > 0) this.#cluster.metadata.requestRefresh()
    this.#schedule()
  }
}

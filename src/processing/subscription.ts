import { Alarm, backoffMs, sleep } from '../async.ts'
import type { Client } from '../client/client.ts'
import { topicRefusal } from '../client/topics.ts'
import { OdradekError, quote } from '../errors.ts'
import { isRetriableCode, KafkaCode } from '../protocol/index.ts'
import { checkSelection, selectTopics, type TopicOptions, type TopicSelection } from './topics.ts'
import type { CommonOptions, Topics } from './types.ts'

/** A missing topic is asked for again this often at least, since somebody is probably creating it. */
const MISSING_RETRY_MS = 2000
/** About five seconds. */
const UNSETTLED_ATTEMPTS = 9

/** Turns names and patterns into the topics to read, and follows them as the cluster changes. */
export class Subscription {
  readonly #client: Client
  readonly #deadLetterTopic: string | undefined
  readonly #options: TopicOptions
  readonly #mustExist: boolean
  readonly #alarm = new Alarm(() => this.#lookAgain())
  #listener: (first: boolean) => void = () => {}
  #wanted: TopicSelection | undefined
  /** `#wanted`, once fresh metadata for it is in. Until then, topics that have long existed would look new. */
  #selection: TopicSelection | undefined
  #selecting: Promise<void> | undefined
  #topics: readonly string[] = []
  #missing: readonly string[] = []
  #attempts = 0

  /** With `mustExist`, as under `until`, a missing topic is fatal. */
  constructor(client: Client, options: CommonOptions & TopicOptions, mustExist: boolean) {
    const { topics, deadLetterTopic } = options
    this.#options = options
    this.#client = client
    this.#deadLetterTopic = deadLetterTopic
    this.#mustExist = mustExist
    this.#wanted = topics === undefined ? undefined : this.#withRetryTopics(selectTopics(topics))
    client.cluster.metadata.onChange(() => this.#resolve(false))
    client.lifecycle.on('dispose', () => this.#alarm.clear())
  }

  /** Names are kept while their topics are missing. Patterns add only topics that exist. */
  get topics(): readonly string[] {
    return this.#topics
  }

  /** Named topics that do not exist. */
  get missing(): readonly string[] {
    return this.#missing
  }

  get selection(): TopicSelection {
    return this.#wanted ?? { names: [], patterns: [] }
  }

  get isEmpty(): boolean {
    return !this.#wanted || this.#wanted.names.length + this.#wanted.patterns.length === 0
  }

  /** Called when the topics or their partitions may have changed. `first` is the first call for a new selection. */
  onChange(listener: (first: boolean) => void): void {
    this.#listener = listener
  }

  /** Connects, and resolves once the listener has heard of the topics. */
  async connect(): Promise<void> {
    this.#selecting = this.#wanted ? this.#select(this.#wanted, false) : this.#client.cluster.connect()
    // The topics may be replaced meanwhile.
    for (let awaited: unknown; awaited !== this.#selecting; ) await (awaited = this.#selecting)
  }

  replace(topics: Topics): void {
    const given = selectTopics(topics)
    checkSelection(given, this.#options)
    const selection = this.#withRetryTopics(given)
    this.#wanted = selection
    if (this.#selecting) this.#selecting = this.#select(selection, true).catch(this.#client.lifecycle.fail)
  }

  /** For when a read begins. */
  warnIfEmpty(): void {
    if (!this.isEmpty || this.#mustExist) return
    const message = 'There is nothing to read yet. Set "topics", or call subscribe()'
    this.#client.reporter.warn(new OdradekError('INVALID_STATE', message))
  }

  #withRetryTopics({ names, patterns }: TopicSelection): TopicSelection {
    const retryTopics = names.length + patterns.length === 0 ? [] : (this.#options.retryTopics ?? [])
    return { names: [...names, ...retryTopics.map(({ topic }) => topic)], patterns }
  }

  async #select(selection: TopicSelection, refresh: boolean): Promise<void> {
    const { cluster, reporter } = this.#client
    const { metadata } = cluster
    const deadLetters = this.#deadLetterTopic === undefined ? [] : [this.#deadLetterTopic]
    this.#selection = undefined
    // The old topics stay watched for now: their partitions are still being read.
    metadata.watch(this, selection.patterns.length > 0 ? 'all' : [...this.#topics, ...selection.names, ...deadLetters])
    await cluster.connect()
    if (refresh) await metadata.refresh()
    // Taken for missing, a topic that has long existed would be read as a new one, from its beginning.
    for (let attempt = 0; attempt < UNSETTLED_ATTEMPTS && this.#isUnsettled(selection); attempt++) {
      await sleep(backoffMs(attempt), cluster.signal)
      await metadata.refresh()
    }
    if (selection !== this.#wanted) return
    if (selection.patterns.length === 0) metadata.watch(this, [...selection.names, ...deadLetters])
    this.#selection = selection
    for (const topic of deadLetters.filter((name) => this.#isMissing(name))) {
      const message = `The dead-letter topic ${quote(topic)} does not exist. Until it does, a failed record stops the consumer`
      reporter.warn(new OdradekError('TOPIC_NOT_FOUND', message, { topic }))
    }
    this.#resolve(true)
  }

  #resolve(first: boolean): void {
    const { cluster, lifecycle } = this.#client
    if (!this.#selection || cluster.signal.aborted) return
    const { names, patterns } = this.#selection
    const topics = new Set(names)
    for (const { name, internal, errorCode } of patterns.length > 0 ? cluster.metadata.topics() : []) {
      const readable = errorCode === 0 && !internal && name !== this.#deadLetterTopic
      if (readable && patterns.some((pattern) => pattern.test(name))) topics.add(name)
    }
    for (const topic of names) {
      const error = topicRefusal(cluster, topic)
      if (error) return lifecycle.fail(error)
    }
    const known = new Set(this.#missing)
    this.#topics = [...topics].sort()
    this.#missing = names.filter((name) => this.#isMissing(name))
    for (const topic of this.#missing) if (!known.has(topic)) this.#reportMissing(topic)
    this.#schedule()
    if (!lifecycle.stopping) this.#listener(first)
  }

  #reportMissing(topic: string): void {
    const { reporter, lifecycle } = this.#client
    const next = this.#mustExist ? ', so it has no end to read to. Check' : '. Waiting for it: check'
    const message = `Topic ${quote(topic)} does not exist${next} the name, or create it`
    const error = new OdradekError('TOPIC_NOT_FOUND', message, { topic })
    this.#attempts = 0
    if (this.#mustExist) lifecycle.fail(error)
    else reporter.warn(error)
  }

  /** The broker could not say whether one of the topics exists. */
  #isUnsettled({ names, patterns }: TopicSelection): boolean {
    return [...this.#client.cluster.metadata.topics()].some(({ name, errorCode }) => {
      if (errorCode === 0 || errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION) return false
      // A lasting refusal of a named topic is fatal at once.
      return names.includes(name) ? isRetriableCode(errorCode) : patterns.some((pattern) => pattern.test(name))
    })
  }

  #isMissing(name: string): boolean {
    return (this.#client.cluster.metadata.topic(name)?.partitions.length ?? 0) === 0
  }

  #schedule(): void {
    if (this.#missing.length === 0 || this.#client.cluster.signal.aborted) return
    this.#alarm.by(performance.now() + backoffMs(this.#attempts++, 200, MISSING_RETRY_MS))
  }

  #lookAgain(): void {
    if (this.#missing.length > 0) this.#client.cluster.metadata.requestRefresh()
    this.#schedule()
  }
}

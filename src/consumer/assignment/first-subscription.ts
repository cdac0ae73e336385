import type { OffsetFinder, OffsetSpec, Position } from '../../fetch/index.ts'
import { decodeCheckpoint, patternHash, type Subscribed } from '../../group/checkpoint.ts'
import type { CommittedOffset } from '../../group/index.ts'
import type { TopicPartition } from '../../partitions.ts'
import type { Processing } from '../../processing/processing.ts'

/** A lookup that takes this long has waited for a leader. */
const LATE_MS = 1000

interface Noted {
  readonly topicId: string
  /** How many partitions the topic had when it was first subscribed to, by this member or by its group. */
  partitions: number
  /** Where `from` lay when this member subscribed. */
  readonly positions: Map<number, Promise<Position | undefined>>
}

/**
 * What was there when the group first subscribed, which only `from: 'latest'` and a `Date` need to know: whatever came
 * later is read from its beginning. Members tell each other through the checkpoints in their commits.
 */
export class FirstSubscription {
  readonly #processing: Processing
  readonly #finder: OffsetFinder
  readonly #topics = new Map<string, Noted>()
  /** When each pattern, or the name of a topic that did not exist, was first subscribed to. */
  readonly #uses = new Map<string, { time: number; byOthers: boolean }>()
  #fromOf: (topic: string) => OffsetSpec
  #hasLearned = false

  constructor(processing: Processing, finder: OffsetFinder, from: OffsetSpec = 'earliest') {
    this.#processing = processing
    this.#finder = finder
    this.#fromOf = () => from
  }

  /** Replaces `from`, before connecting. */
  setFromByTopic(fromOf: (topic: string) => OffsetSpec): void {
    this.#fromOf = fromOf
  }

  /** Whether the topic's partitions start anywhere but at their beginning. */
  matters(topic: string): boolean {
    return this.#fromOf(topic) !== 'earliest' && !this.#processing.failures.isRetryTopic(topic)
  }

  /** Notes where `from` lies in partitions that have just been subscribed to. Resolves when all are known. */
  async subscribed(partitions: readonly TopicPartition[]): Promise<void> {
    const { subscription } = this.#processing
    const { names, patterns } = subscription.selection
    const selected = new Set([...names, ...patterns].map(patternHash))
    for (const hash of this.#uses.keys()) if (!selected.has(hash)) this.#uses.delete(hash)
    for (const hash of [...subscription.missing, ...patterns].map(patternHash)) {
      if (!this.#uses.has(hash)) this.#uses.set(hash, { time: Date.now(), byOthers: false })
    }
    const found = partitions.flatMap((tp) => {
      if (!this.matters(tp.topic)) return []
      const position = this.#find(tp)
      this.#noted(tp.topic, true).positions.set(tp.partition, position)
      return position
    })
    await Promise.all(found)
  }

  /** Forgets topics that are gone or no longer read. */
  keepOnly(topics: ReadonlySet<string>): void {
    for (const topic of this.#topics.keys()) if (!topics.has(topic)) this.#topics.delete(topic)
  }

  /** Takes in what the group's commits say. */
  learn(commits: readonly CommittedOffset[]): void {
    const { topics, selection } = this.#processing.subscription
    const subscribed = new Set(topics)
    const selected = new Set([...selection.names, ...selection.patterns].map(patternHash))
    for (const { topic, offset, metadata } of commits) {
      const { partitions = Infinity, patterns = [] } = decodeCheckpoint(offset, metadata) ?? {}
      const noted = subscribed.has(topic) ? this.#noted(topic) : undefined
      if (noted) noted.partitions = Math.min(noted.partitions, partitions)
      for (const [hash, time] of patterns) {
        const earlier = selected.has(hash) && time < (this.#uses.get(hash)?.time ?? Infinity)
        if (earlier) this.#uses.set(hash, { time, byOthers: true })
      }
    }
    this.#hasLearned = true
  }

  /** What a commit for this topic must carry on. */
  checkpointOf(topic: string): Subscribed {
    if (!this.matters(topic) || !this.#hasLearned) return {}
    const patterns = new Map(Array.from(this.#uses, ([hash, { time }]) => [hash, time]))
    return { partitions: this.#topics.get(topic)?.partitions, patterns }
  }

  /** Where a partition with no commit starts. Undefined for its beginning. */
  async startOf(tp: TopicPartition): Promise<Position | undefined> {
    if (!this.matters(tp.topic)) return undefined
    const { partitions, positions } = this.#noted(tp.topic)
    if (tp.partition >= partitions) return undefined
    const { patterns } = this.#processing.subscription.selection
    const uses = [tp.topic, ...patterns.filter((pattern) => pattern.test(tp.topic))].map((each) => {
      const use = this.#uses.get(patternHash(each))
      return use?.byOthers ? use.time : Infinity
    })
    // The topic may have been created since the group first used the pattern, though before this member did.
    const since = Math.min(...uses)
    const [noted, first] = await Promise.all([
      positions.get(tp.partition),
      since === Infinity ? undefined : this.#finder.findPosition(tp, new Date(since)),
    ])
    return noted && first && first.offset < noted.offset ? first : noted
  }

  /** Producers write as soon as a leader is back, so an end that is found late may lie past new records. */
  async #find(tp: TopicPartition): Promise<Position | undefined> {
    const [from, askedAt] = [this.#fromOf(tp.topic), Date.now()]
    const found = await this.#finder.findPosition(tp, from)
    if (from !== 'latest' || !found || Date.now() - askedAt < LATE_MS) return found
    const first = await this.#finder.findPosition(tp, new Date(askedAt))
    return first && first.offset < found.offset ? first : found
  }

  /** A topic that was not there when this member subscribed, or has been created again since, had no partitions. */
  #noted(topic: string, subscribing = false): Noted {
    const { id: topicId = '', partitions = [] } = this.#processing.cluster.metadata.topic(topic) ?? {}
    const known = this.#topics.get(topic)
    if (known?.topicId === topicId) return known
    const noted = { topicId, partitions: subscribing ? partitions.length : 0, positions: new Map() }
    this.#topics.set(topic, noted)
    return noted
  }
}

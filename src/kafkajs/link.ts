import { sleep } from '../async.ts'
import { withinTimeout } from '../client/client.ts'
import { Cluster, type ClusterObserver, type ClusterOptions, Coordinator } from '../cluster/index.ts'
import { quote } from '../errors.ts'
import { describeGroup } from '../group/index.ts'
import { brokerError, KafkaCode, Metadata } from '../protocol/index.ts'
import { KafkaJSError } from './errors.ts'
import { type RetryPlan, rethrow, retryTimeMs, translate, verdict } from './failures.ts'
import type { ConsumerGroupState, GroupDescription } from './types.ts'

/** Speaks to the brokers outside a run: for `connect`, `subscribe` and `describeGroup`. */
export class Link {
  /** Whether to stay connected between questions. */
  keep = false
  readonly #options: ClusterOptions
  readonly #retry: RetryPlan
  readonly #observer: ClusterObserver
  #cluster: Cluster | undefined
  #closing = new AbortController()
  #asking = 0

  constructor(options: ClusterOptions, retry: RetryPlan, observer: ClusterObserver) {
    this.#options = options
    this.#retry = retry
    this.#observer = observer
    // Refuses wrong options now. Nothing is set going before `connect`.
    this.#cluster = new Cluster(options, observer)
  }

  connect(): Promise<void> {
    return this.#ask(async () => {})
  }

  /** Lets the broker create missing topics, or else refuses them. */
  checkTopics(names: readonly string[], allowAutoTopicCreation: boolean): Promise<void> {
    return this.#ask(async (cluster) => {
      const request = { topics: names.map((name) => ({ name })), allowAutoTopicCreation }
      return (await cluster.anyChannel().send(Metadata, request)).topics
    }).then((topics) => {
      for (const { name, errorCode } of topics) {
        if (errorCode === 0) continue
        const error = brokerError(errorCode, `Subscribing to topic ${quote(name ?? '')}`, { topic: name ?? undefined })
        const missing = errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION && !allowAutoTopicCreation
        if (missing || !error.retriable) rethrow(error)
      }
    })
  }

  describeGroup(groupId: string): Promise<GroupDescription> {
    return this.#ask(async (cluster) => {
      const described = describeGroup(new Coordinator(cluster, groupId), groupId, cluster.signal)
      const { state, protocolType, assignor, members } = await withinTimeout(cluster, 'describeGroup()', described)
      return {
        errorCode: 0,
        groupId,
        state: state as ConsumerGroupState,
        protocolType,
        protocol: assignor,
        members: members.map(({ memberId, clientId, clientHost, rawMetadata, rawAssignment }) => {
          return { memberId, clientId, clientHost, memberMetadata: rawMetadata, memberAssignment: rawAssignment }
        }),
      }
    })
  }

  /** Hangs up once no question is open. */
  release(): void {
    this.keep = false
    if (this.#asking === 0) this.#hangUp()
  }

  /** Hangs up now, and open questions reject. */
  close(): void {
    this.keep = false
    this.#closing.abort()
    this.#closing = new AbortController()
    this.#hangUp()
  }

  async #ask<T>(question: (cluster: Cluster) => Promise<T>): Promise<T> {
    const { signal } = this.#closing
    this.#asking++
    try {
      for (let retryCount = 0; ; retryCount++) {
        this.#cluster ??= new Cluster(this.#options, this.#observer)
        const cluster = this.#cluster
        try {
          await cluster.connect()
          return await question(cluster)
        } catch (thrown) {
          // A cluster makes its first contact only once.
          if (this.#cluster === cluster) this.#hangUp()
          const error = translate(thrown)
          const cutOff = (thrown as { code?: string }).code === 'CLOSED' && !signal.aborted
          if (!cutOff && !(error instanceof KafkaJSError && error.retriable)) throw error
          const last = cutOff ? undefined : verdict(error, this.#retry, retryCount)
          if (last) throw last
          await sleep(retryTimeMs(this.#retry, retryCount), signal).catch(rethrow)
        }
      }
    } finally {
      if (--this.#asking === 0 && !this.keep) this.#hangUp()
    }
  }

  #hangUp(): void {
    this.#cluster?.close()
    this.#cluster = undefined
  }
}

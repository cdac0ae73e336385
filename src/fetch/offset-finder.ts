import { type Deferred, deferred } from '../async.ts'
import { type Cluster, listOffsets } from '../cluster/index.ts'
import { groupBy, partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'

/** A place in a log. A `Date` is the first record at or after it, or the end if there is none. */
export type OffsetSpec = 'earliest' | 'latest' | Date

interface Query extends TopicPartition {
  timestamp: bigint
  readCommitted: boolean
  answer: Deferred<bigint | undefined>
}

const EARLIEST = -2n
const LATEST = -1n

/** Looks offsets up one at a time, and sends what was asked in one tick together. A dead broker holds up only its own. */
export class OffsetFinder {
  readonly #cluster: Cluster
  readonly #readCommitted: boolean
  readonly #queries = new Map<string, Query>()

  constructor(cluster: Cluster, readCommitted: boolean) {
    this.#cluster = cluster
    this.#readCommitted = readCommitted
  }

  /** Undefined if the partition does not exist. */
  async find(tp: TopicPartition, spec: OffsetSpec, readCommitted = this.#readCommitted): Promise<bigint | undefined> {
    if (spec === 'earliest') return this.#ask(tp, EARLIEST, readCommitted)
    // The end is taken first, so that a record written between the two answers is not passed over.
    const end = await this.#ask(tp, LATEST, readCommitted)
    if (spec === 'latest') return end
    const offset = await this.#ask(tp, BigInt(Math.max(0, spec.getTime())), readCommitted)
    return offset === -1n ? end : offset
  }

  #ask(tp: TopicPartition, timestamp: bigint, readCommitted: boolean): Promise<bigint | undefined> {
    if (this.#queries.size === 0) queueMicrotask(() => this.#send())
    const key = `${partitionKey(tp)} ${timestamp} ${readCommitted}`
    const query = this.#queries.get(key) ?? { ...topicPartition(tp), timestamp, readCommitted, answer: deferred() }
    this.#queries.set(key, query)
    return query.answer.promise
  }

  #send(): void {
    const { metadata } = this.#cluster
    const requests = groupBy(this.#queries.values(), (query) => {
      return `${metadata.partition(query)?.leader} ${query.timestamp} ${query.readCommitted}`
    })
    this.#queries.clear()
    for (const queries of requests.values()) {
      listOffsets(this.#cluster, queries, { readCommitted: (queries[0] as Query).readCommitted }).then(
        (found) => queries.forEach(({ answer }, index) => answer.resolve(found[index]?.offset)),
        (error: unknown) => queries.forEach(({ answer }) => answer.reject(error)),
      )
    }
  }
}

import { type Deferred, deferred } from '../async.ts'
import { type Cluster, listOffsets } from '../cluster/index.ts'
import { groupBy, partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import type { Position } from './cursor.ts'

/** A place in a log. A `Date` is the first record at or after it, or the end if there is none. */
export type OffsetSpec = 'earliest' | 'latest' | Date

interface Query extends TopicPartition {
  timestamp: bigint
  readCommitted: boolean
  answer: Deferred<Position | undefined>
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
  async find(tp: TopicPartition, spec: OffsetSpec, readCommitted?: boolean): Promise<bigint | undefined> {
    return (await this.findPosition(tp, spec, readCommitted))?.offset
  }

  /** Gives a bare offset the epoch by which a later cut of the log will show, or -1 if the log does not reach it. */
  async positionAt(tp: TopicPartition, offset: bigint): Promise<Position> {
    const end = await this.#ask(tp, LATEST, false)
    return { offset, leaderEpoch: end && offset <= end.offset ? end.leaderEpoch : -1 }
  }

  /** As `find`, with the epoch by which a later cut of the log will show. */
  async findPosition(
    tp: TopicPartition,
    spec: OffsetSpec,
    readCommitted = this.#readCommitted,
  ): Promise<Position | undefined> {
    if (spec === 'earliest') return this.#ask(tp, EARLIEST, readCommitted)
    // The end is taken first, so that a record written between the two answers is not passed over.
    const end = await this.#ask(tp, LATEST, readCommitted)
    if (spec === 'latest') return end
    const found = await this.#ask(tp, BigInt(Math.max(0, spec.getTime())), readCommitted)
    return found?.offset === -1n ? end : found
  }

  #ask(tp: TopicPartition, timestamp: bigint, readCommitted: boolean): Promise<Position | undefined> {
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
        (found) => queries.forEach(({ answer }, index) => answer.resolve(found[index])),
        (error: unknown) => queries.forEach(({ answer }) => answer.reject(error)),
      )
    }
  }
}

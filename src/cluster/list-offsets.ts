import { abortable, backoffMs, closedError, sleep } from '../async.ts'
import { isRetriable, OdradekError } from '../errors.ts'
import { byTopic, groupBy, partitionKey, type TopicPartition } from '../partitions.ts'
import { KafkaCode, ListOffsets } from '../protocol/index.ts'
import type { Cluster } from './cluster.ts'
import { findLeader, partitionError } from './leaders.ts'

export interface OffsetQuery extends TopicPartition {
  /** -2n for the earliest offset, -1n for the latest, or a time in milliseconds. */
  timestamp: bigint
}

export interface ListedOffset {
  /** -1n if there is no record at or after the time. */
  offset: bigint
  leaderEpoch: number
}

interface Routed extends OffsetQuery {
  index: number
  leader: number
  leaderEpoch: number
}

const WHAT = 'Listing the offsets of'
const ISOLATION_SINCE = 2
/** An election takes a few seconds, which is worth no warning. */
const QUIET_ATTEMPTS = 8

/**
 * Asks each partition's leader, and retries until all have answered. The topics must be watched. Results are in the
 * order of the queries, and undefined for a partition that does not exist.
 */
export async function listOffsets(
  cluster: Cluster,
  queries: readonly OffsetQuery[],
  { readCommitted, signal }: { readCommitted: boolean; signal?: AbortSignal },
): Promise<(ListedOffset | undefined)[]> {
  const results: (ListedOffset | undefined)[] = queries.map(() => undefined)
  const open = new Map(queries.entries())
  let failure: OdradekError | undefined
  const retry = (error: unknown): void => {
    if (!isRetriable(error)) throw error
    failure = error
  }

  function route(refreshed: boolean): Routed[] {
    // A broker refuses a request that names a partition twice, so a repeat waits for the next round.
    const routed = new Map<string, Routed>()
    for (const [index, query] of open) {
      const found = findLeader(cluster.metadata, query, WHAT)
      if (found instanceof OdradekError) {
        if (found.code === 'TOPIC_NOT_FOUND' && refreshed) open.delete(index)
        else retry(found)
      } else {
        const { topic, partition, timestamp } = query
        const { leader, leaderEpoch } = found
        routed.set(partitionKey(query), { topic, partition, timestamp, index, leader, leaderEpoch })
      }
    }
    return [...routed.values()]
  }

  async function ask(leader: number, asked: Routed[]): Promise<void> {
    const channel = cluster.channel(leader, 'admin')
    const topics = byTopic(asked, (name, items) => ({
      name,
      partitions: items.map(({ partition, leaderEpoch, timestamp }) => ({
        partitionIndex: partition,
        currentLeaderEpoch: leaderEpoch,
        timestamp,
      })),
    }))
    const response = await channel.send(
      ListOffsets,
      { replicaId: -1, isolationLevel: readCommitted ? 1 : 0, topics, timeoutMs: cluster.requestTimeoutMs },
      { minVersion: readCommitted ? ISOLATION_SINCE : 1 },
    )
    const answers = new Map(
      response.topics.flatMap(({ name, partitions }) =>
        partitions.map((answer) => [partitionKey({ topic: name, partition: answer.partitionIndex }), answer] as const),
      ),
    )
    for (const query of asked) {
      const answer = answers.get(partitionKey(query))
      const errorCode = answer?.errorCode ?? KafkaCode.UNKNOWN_TOPIC_OR_PARTITION
      // The second means records from before timestamps, so none is at or after the time.
      if (answer && (errorCode === 0 || errorCode === KafkaCode.UNSUPPORTED_FOR_MESSAGE_FORMAT)) {
        results[query.index] = { offset: errorCode ? -1n : answer.offset, leaderEpoch: answer.leaderEpoch }
        open.delete(query.index)
      } else {
        const retriable = errorCode !== KafkaCode.TOPIC_AUTHORIZATION_FAILED
        retry(partitionError(errorCode, WHAT, query, { broker: channel.address, retriable }))
      }
    }
  }

  for (let attempt = 0; open.size > 0; ) {
    if (signal?.aborted) throw closedError()
    const asking = Array.from(
      groupBy(route(attempt > 0), ({ leader }) => leader),
      ([leader, asked]) => ask(leader, asked).catch(retry),
    )
    await abortable(Promise.all(asking), signal)
    if (!failure) continue
    if (failure.kafkaCode && attempt >= QUIET_ATTEMPTS) cluster.warn(failure)
    failure = undefined
    if (attempt > 0) await abortable(sleep(backoffMs(attempt - 1), cluster.signal), signal)
    attempt++
    await abortable(cluster.metadata.refresh(), signal)
  }
  return results
}

// Where partitions begin and end, and the offsets of times.
import { findLeader, partitionError } from '../cluster/leaders.ts'
import { OdradekError, quote } from '../errors.ts'
import { OffsetFinder } from '../fetch/index.ts'
import { byTopic, groupBy, partitionKey, type TopicPartition, topicPartition } from '../partitions.ts'
import { DeleteRecords, KafkaCode } from '../protocol/index.ts'
import type { Call } from './call.ts'
import { checkTopic } from './metadata.ts'
import type { IsolationOptions, LogOffset } from './types.ts'

/** Every partition of these topics. One that does not exist is an error only if it is `required`. */
export async function partitionsOf(
  call: Call,
  topics: readonly string[],
  required: readonly string[] = topics,
): Promise<TopicPartition[]> {
  const needed = new Set(required)
  await call.watch(topics)
  return call.retry(async () =>
    [...new Set(topics)].flatMap((topic) => {
      const { errorCode = KafkaCode.UNKNOWN_TOPIC_OR_PARTITION, partitions = [] } =
        call.cluster.metadata.topic(topic) ?? {}
      if (errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION && !needed.has(topic)) return []
      checkTopic(topic, errorCode, 'describe')
      return partitions.map(({ partition }) => ({ topic, partition }))
    }),
  )
}

/** Loads the metadata of these partitions, and throws `TOPIC_NOT_FOUND` unless all exist. */
export async function requirePartitions(call: Call, partitions: readonly TopicPartition[]): Promise<void> {
  await partitionsOf(call, [...new Set(partitions.map(({ topic }) => topic))])
  const missing = partitions.find((each) => !call.cluster.metadata.partition(each))
  if (missing) throw partitionNotFound(call, missing)
}

function partitionNotFound({ cluster }: Call, { topic, partition }: TopicPartition): OdradekError {
  const count = cluster.metadata.topic(topic)?.partitions.length ?? 0
  const message = `Topic ${quote(topic)} has no partition ${partition}${count > 0 ? `: its last is ${count - 1}` : ''}`
  return new OdradekError('TOPIC_NOT_FOUND', message, { topic, partition, kafkaCode: 'UNKNOWN_TOPIC_OR_PARTITION' })
}

/** In the order of `partitions`, whose topics the call must watch. A time after the last record gives the end. */
export function offsetsAt(
  call: Call,
  partitions: readonly TopicPartition[],
  at: 'earliest' | 'latest' | Date,
  { isolation }: IsolationOptions,
): Promise<LogOffset[]> {
  const finder = new OffsetFinder(call.cluster, isolation !== 'read_uncommitted')
  return Promise.all(
    partitions.map(async (each) => {
      const offset = await finder.find(each, at)
      if (offset === undefined) throw partitionNotFound(call, each)
      return { ...topicPartition(each), offset }
    }),
  )
}

/** Gives where each partition now begins. A repeat does no harm, so a failure retries all of them. */
export async function deleteRecords(call: Call, before: readonly LogOffset[]): Promise<LogOffset[]> {
  const what = 'Cannot delete records of'
  const { cluster } = call
  await requirePartitions(call, before)
  const leaderOf = (each: TopicPartition): number => {
    const found = findLeader(cluster.metadata, each, what)
    if (found instanceof OdradekError) throw found
    return found.leader
  }
  const starts = new Map<string, bigint>()
  const ask = async ([leader, asked]: [number, LogOffset[]]): Promise<void> => {
    const topics = byTopic(asked, (name, items) => ({
      name,
      partitions: items.map(({ partition, offset }) => ({ partitionIndex: partition, offset })),
    }))
    const response = await cluster
      .channel(leader, 'admin')
      .send(DeleteRecords, () => ({ topics, timeoutMs: call.sendingChange() }))
    for (const { name: topic, partitions } of response.topics) {
      for (const { partitionIndex: partition, errorCode, lowWatermark } of partitions) {
        if (errorCode !== KafkaCode.NONE) throw partitionError(errorCode, what, { topic, partition })
        starts.set(partitionKey({ topic, partition }), lowWatermark)
      }
    }
  }
  await call.retry(() => Promise.all(Array.from(groupBy(before, leaderOf), ask)))
  return before.map((each) => ({ ...topicPartition(each), offset: starts.get(partitionKey(each)) ?? each.offset }))
}

// The arguments of the clients' methods. Programs match on these refusals, so they read as kafkajs's do.
import type { PartitionOffset } from '../consumer/types.ts'
import { messageOf } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import { KafkaJSNonRetriableError } from './errors.ts'
import type {
  ConsumerSubscribeTopic,
  ConsumerSubscribeTopics,
  TopicOffsets,
  TopicPartitionOffsetAndMetadata,
} from './types.ts'

const LATEST = -1n
const EARLIEST = -2n

export interface TopicChoice {
  topic: string
  partitions?: number[]
}

export function refuse(message: string): never {
  throw new KafkaJSNonRetriableError(message)
}

/** Takes what programs really pass: strings, numbers, bigints and Longs. */
export function toOffset(given: unknown, min: bigint): bigint {
  const text = String(given).trim()
  if (!/^-?\d{1,19}$/.test(text)) refuse(`Invalid offset, expected a long received ${messageOf(given)}`)
  const offset = BigInt(text)
  return offset < min ? refuse('Offset must not be a negative number') : offset
}

/** An offset, or one of Kafka's two numbers for the ends of a partition. */
export function toPlace(given: unknown): bigint | 'earliest' | 'latest' {
  const offset = toOffset(given, EARLIEST)
  return offset === EARLIEST ? 'earliest' : offset === LATEST ? 'latest' : offset
}

export function flattenOffsets(topics: readonly TopicOffsets[]): TopicPartitionOffsetAndMetadata[] {
  return toList(topics, 'topics').flatMap(({ topic, partitions }) => partitions.map((each) => ({ topic, ...each })))
}

export function toPartitionOffsets(offsets: readonly TopicPartitionOffsetAndMetadata[]): PartitionOffset[] {
  return offsets.map((each) => ({
    ...toPartition(each),
    nextOffset: toOffset(each.offset, 0n),
    metadata: each.metadata,
  }))
}

export function toList<List extends readonly unknown[]>(given: List, what: string): List {
  return Array.isArray(given) ? given : refuse(`Invalid ${what} array ${messageOf(given)}`)
}

export function toGroupId(groupId: unknown): string {
  return typeof groupId === 'string' && groupId !== '' ? groupId : refuse(`Invalid groupId ${messageOf(groupId)}`)
}

export function toPartition({ topic, partition }: TopicPartition): TopicPartition {
  return { topic: toTopic(topic), partition: toPartitionNumber(partition) }
}

export function toChoices(choices: readonly TopicChoice[]): TopicChoice[] {
  return choices.map((choice) => {
    const topic = toTopic(choice?.topic)
    const { partitions } = choice
    if (partitions === undefined) return { topic }
    if (!Array.isArray(partitions)) refuse(`Array of valid partitions required instead of ${messageOf(partitions)}`)
    return { topic, partitions: partitions.map(toPartitionNumber) }
  })
}

export function toTopics({
  topic,
  topics,
}: Partial<ConsumerSubscribeTopic & ConsumerSubscribeTopics>): (string | RegExp)[] {
  const given = topics ?? (topic ? [topic] : refuse('Missing required argument "topics"'))
  if (!Array.isArray(given)) refuse('Argument "topics" must be an array')
  for (const each of given as unknown[]) {
    if (typeof each === 'string' || each instanceof RegExp) continue
    refuse(`Invalid topic ${messageOf(each)} (${typeof each}), the topic name has to be a String or a RegExp`)
  }
  return given
}

export function toTopic(topic: unknown): string {
  return typeof topic === 'string' && topic !== '' ? topic : refuse(`Invalid topic ${messageOf(topic)}`)
}

function toPartitionNumber(partition: unknown): number {
  if (!/^\d{1,9}$/.test(String(partition)))
    refuse(`Invalid partition, expected a number received ${messageOf(partition)}`)
  return Number(partition)
}

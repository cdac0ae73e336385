// The topic that the checks read, and one request of each kind about a single partition.
import {
  CreateTopics,
  DeleteTopics,
  decodeBatches,
  encodeBatch,
  Fetch,
  ListOffsets,
  Metadata,
  Produce,
  type RequestInput,
} from '../../../src/protocol.ts'
import { eventually, expectCode, only, settled } from './check.ts'
import type { Client } from './client.ts'

export interface Topic {
  name: string
  id: string
  partitions: { leaderId: number; leaderEpoch: number }[]
}

/** Holds RECORDS and never changes. */
export const FIXED = 0
/** Checks may append here. */
export const SCRATCH = 1

const createdAt = Date.now() - 60_000

/** Written as two batches of three. */
export const RECORDS = [0, 1, 2, 3, 4, 5].map((index) => ({
  offset: BigInt(index),
  timestamp: createdAt + index * 1000,
  key: index === 1 ? null : Buffer.from(`key ${index}`),
  value: index === 2 ? null : Buffer.from([0, 0xff, index]),
  headers:
    index === 0
      ? [
          { key: 'h', value: Buffer.from('1') },
          { key: 'h', value: null },
        ]
      : [],
}))
export const END = BigInt(RECORDS.length)

export function recordsIn(bytes: Buffer | null): typeof RECORDS {
  const records = decodeBatches(bytes ?? Buffer.alloc(0)).flatMap((batch) => batch.records)
  return records.map(({ offset, timestamp, key, value, headers }) => ({
    offset,
    timestamp,
    key,
    value,
    headers: [...headers],
  })) as typeof RECORDS
}

export async function requestTopic(client: Client, name: string, version?: number) {
  const topics = [
    {
      name,
      numPartitions: 2,
      replicationFactor: client.replicas,
      assignments: [],
      configs: [{ name: 'retention.ms', value: '3600000' }],
    },
  ]
  const response = await client.send(client.controllerId, CreateTopics, { topics, timeoutMs: 20_000 }, version)
  return only(response.topics, 'topics')
}

export async function deleteTopic(client: Client, name: string, version = client.latest(DeleteTopics)) {
  const request = version >= 6 ? { topics: [{ name }] } : { topicNames: [name] }
  const response = await client.send(client.controllerId, DeleteTopics, { ...request, timeoutMs: 20_000 }, version)
  return only(response.responses, 'topics')
}

export async function describeTopic(client: Client, name: string, version = client.latest(Metadata)) {
  const request = { topics: [{ name }], allowAutoTopicCreation: version < 4 }
  const { topics, brokers } = await client.send(client.controllerId, Metadata, request, version)
  return { ...only(topics, 'topics'), brokers }
}

/** Waits until a new topic has leaders, and they know it. */
export async function awaitTopic(client: Client, name: string): Promise<Topic> {
  const { errorCode, topicId, partitions } = await eventually(
    () => describeTopic(client, name),
    ({ partitions }) => partitions.length > 0 && partitions.every(({ leaderId }) => leaderId >= 0),
  )
  expectCode(errorCode)
  const topic = { name, id: topicId, partitions: partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex) }
  for (const partition of [FIXED, SCRATCH]) {
    expectCode((await settled(() => listOffset(client, topic, partition, -1n))).errorCode)
  }
  return topic
}

export async function fillTopic(client: Client, topic: Topic): Promise<void> {
  for (const records of [RECORDS.slice(0, 3), RECORDS.slice(3)])
    await produce(client, topic, FIXED, encodeBatch({ records }))
}

export async function produce(
  client: Client,
  topic: Topic,
  index: number,
  records: Buffer,
  version?: number,
): Promise<bigint> {
  const topicData = [{ name: topic.name, topicId: topic.id, partitionData: [{ index, records }] }]
  const request = { acks: -1, timeoutMs: 20_000, topicData }
  const { responses } = await client.send(topic.partitions[index]!.leaderId, Produce, request, version)
  const { errorCode, baseOffset } = only(only(responses, 'topics').partitionResponses, 'partitions')
  expectCode(errorCode)
  return baseOffset
}

export async function listOffset(
  client: Client,
  topic: Topic,
  partitionIndex: number,
  timestamp: bigint,
  version?: number,
) {
  const request = {
    replicaId: -1,
    timeoutMs: 20_000,
    topics: [{ name: topic.name, partitions: [{ partitionIndex, timestamp }] }],
  }
  const { topics } = await client.send(topic.partitions[partitionIndex]!.leaderId, ListOffsets, request, version)
  return only(only(topics, 'topics').partitions, 'partitions')
}

type FetchInput = RequestInput<typeof Fetch>
type FetchPartition = Partial<FetchInput['topics'][number]['partitions'][number]>

export function fetch(
  client: Client,
  topic: Topic,
  wanted: FetchPartition,
  version?: number,
  rest?: Partial<FetchInput>,
) {
  const partition = { partition: FIXED, fetchOffset: 0n, partitionMaxBytes: 1 << 20, ...wanted }
  const topics = [{ topic: topic.name, topicId: topic.id, partitions: [partition] }]
  const request = { maxWaitMs: 0, minBytes: 1, topics, ...rest }
  return client.send(topic.partitions[partition.partition]!.leaderId, Fetch, request, version)
}

export async function fetchPartition(...args: Parameters<typeof fetch>) {
  const { errorCode, responses } = await fetch(...args)
  expectCode(errorCode)
  return only(only(responses, 'topics').partitions, 'partitions')
}

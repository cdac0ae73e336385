// Bare requests, with none of a consumer's retries to hide what a broker answered.
import { onTestFinished } from 'vitest'
import { Connection, type SocketFactory } from '../../src/cluster/index.ts'
import {
  Fetch,
  FindCoordinator,
  KafkaCode,
  Metadata,
  OffsetFetch,
  type RequestInput,
} from '../../src/protocol/index.ts'
import { decodeBatches } from '../../src/protocol/records/index.ts'
import { startCluster, type TestClusterOptions } from '../../src/testing/index.ts'
import { waitFor } from '../support/kafka/wait.ts'

export async function clusterForTest(options?: TestClusterOptions) {
  const cluster = await startCluster(options)
  onTestFinished(() => cluster.close())
  return cluster
}

/** To the `nodeId`th address of `brokers`. */
export async function connect(
  { brokers, socketFactory }: { brokers: string; socketFactory?: SocketFactory },
  nodeId = 1,
) {
  const connection = await Connection.open({ address: brokers.split(',')[nodeId - 1]!, socketFactory })
  onTestFinished(() => connection.close())
  return connection
}

/** To the leader of partition 0. */
export async function connectToLeader(backend: { brokers: string }, name: string) {
  const { brokers, topics } = await (await connect(backend)).send(Metadata, { topics: [{ name }] })
  const { host, port } = brokers.find(({ nodeId }) => nodeId === topics[0]!.partitions[0]!.leaderId)!
  return { connection: await connect({ brokers: `${host}:${port}` }), topicId: topics[0]!.topicId }
}

/** Waits until the coordinator has loaded its groups. */
export async function connectToCoordinator(backend: { brokers: string }, groupId: string) {
  const seed = await connect(backend)
  const { host, port } = await waitFor(async () => {
    const found = await seed.send(FindCoordinator, { key: groupId }, { version: 2 })
    return found.errorCode === KafkaCode.NONE && found
  })
  const connection = await connect({ brokers: `${host}:${port}` })
  await waitFor(
    async () => (await connection.send(OffsetFetch, { groupId, topics: [] }, { version: 5 })).errorCode === 0,
  )
  return connection
}

export async function connectToTransactionCoordinator(backend: { brokers: string }, transactionalId: string) {
  const seed = await connect(backend)
  const { host, port } = await waitFor(async () => {
    const found = await seed.send(FindCoordinator, { key: transactionalId, keyType: 1 }, { version: 2 })
    return found.errorCode === KafkaCode.NONE && found
  })
  return connect({ brokers: `${host}:${port}` })
}

export const nameOf = (code: number) => Object.entries(KafkaCode).find(([, value]) => value === code)![0]

type FetchInput = RequestInput<typeof Fetch>

/** Fetches partition 0, by name unless `topicId` is given. */
export async function fetchFirst(
  connection: Connection,
  topic: string,
  {
    topicId,
    version = topicId ? 16 : 12,
    at,
    ...request
  }: Partial<FetchInput> & {
    topicId?: string
    version?: number
    at?: Partial<FetchInput['topics'][number]['partitions'][number]>
  } = {},
) {
  const topics = [
    { topic, topicId, partitions: [{ partition: 0, fetchOffset: 0n, partitionMaxBytes: 1 << 20, ...at }] },
  ]
  const response = await connection.send(Fetch, { maxWaitMs: 0, minBytes: 1, topics, ...request }, { version })
  const partition = response.responses[0]?.partitions[0]
  const batches = decodeBatches(partition?.records ?? Buffer.alloc(0)).filter(({ control }) => !control)
  const values = batches.flatMap(({ records }) => records.map(({ value }) => String(value)))
  return { response, partition: partition!, values }
}

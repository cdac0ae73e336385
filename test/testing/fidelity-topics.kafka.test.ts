// The same requests to the test broker and to real Kafka must get the same answers.
import { expect, test } from 'vitest'
import {
  CreatePartitions,
  CreateTopics,
  DeleteRecords,
  DescribeConfigs,
  ListOffsets,
  OffsetCommit,
  Produce,
} from '../../src/protocol/index.ts'
import { type BatchInput, decodeBatches, encodeBatch } from '../../src/protocol/records/index.ts'
import { describeBoth } from '../integration/backends.ts'
import { unique, waitFor } from '../support/index.ts'
import { connect, connectToCoordinator, connectToLeader, fetchFirst, nameOf } from './wire.ts'

describeBoth('a topic', (backend) => {
  async function create(name: string, config: Record<string, string> = {}, options = {}, validateOnly = false) {
    const configs = Object.entries(config).map(([key, value]) => ({ name: key, value }))
    const topics = [{ name, numPartitions: 1, replicationFactor: -1, assignments: [], configs, ...options }]
    return nameOf((await (await connect(backend)).send(CreateTopics, { topics, validateOnly })).topics[0]!.errorCode)
  }

  async function setUp(config?: Record<string, string>) {
    const name = unique('topic')
    expect(await create(name, config)).toBe('NONE')
    const { connection } = await waitFor(() => connectToLeader(backend, name).catch(() => false as const))
    const topics = [{ name, partitions: [{ partitionIndex: 0, timestamp: -1n }] }]
    await waitFor(
      async () =>
        (await connection.send(ListOffsets, { replicaId: -1, topics })).topics[0]!.partitions[0]!.errorCode === 0,
    )
    async function send(records: Buffer, acks = -1) {
      const request = { acks, timeoutMs: 20_000, topicData: [{ name, partitionData: [{ index: 0, records }] }] }
      return (await connection.send(Produce, request, { version: 9 })).responses[0]!.partitionResponses[0]!
    }
    const write = async (batch: BatchInput, acks?: number) => nameOf((await send(encodeBatch(batch), acks)).errorCode)
    return { name, connection, send, write }
  }

  test('is created only with a good name, size and config', async () => {
    const name = unique('topic')
    expect(await create('a b')).toBe('INVALID_TOPIC_EXCEPTION')
    expect(await create(name, {}, { numPartitions: 0 })).toBe('INVALID_PARTITIONS')
    expect(await create(name, {}, { replicationFactor: 9 })).toBe('INVALID_REPLICATION_FACTOR')
    const assignments = [{ partitionIndex: 0, brokerIds: [9] }]
    expect(await create(name, {}, { assignments })).toBe('INVALID_REQUEST')
    expect(await create(name, {}, { assignments, numPartitions: -1 })).toBe('INVALID_REPLICA_ASSIGNMENT')
    expect(await create(name, { 'no.such': '1' })).toBe('INVALID_CONFIG')
    expect(await create(name, { 'retention.ms': 'soon' })).toBe('INVALID_CONFIG')
    expect(await create(name, {}, {}, true)).toBe('NONE')
    expect(await create(name)).toBe('NONE')
    expect(await create(name)).toBe('TOPIC_ALREADY_EXISTS')
  })

  test('takes batches up to max.message.bytes, as compressed', async () => {
    const records = (bytes: number) => [{ value: Buffer.alloc(bytes) }]
    const limit = String(encodeBatch({ records: records(500) }).length)
    const { name, connection, write } = await setUp({ 'max.message.bytes': limit })
    expect(await write({ records: records(500) })).toBe('NONE')
    expect(await write({ records: records(501) })).toBe('MESSAGE_TOO_LARGE')
    expect(await write({ records: records(5000), compression: 'gzip' })).toBe('NONE')
    const configurationKeys = ['cleanup.policy', 'max.message.bytes']
    const { results } = await connection.send(DescribeConfigs, {
      resources: [name, unique('none')].map((resourceName) => ({ resourceType: 2, resourceName, configurationKeys })),
    })
    const described = results.flatMap(({ errorCode, configs }) => {
      return errorCode ? nameOf(errorCode) : configs.map((each) => `${each.name} ${each.value} ${each.configSource}`)
    })
    expect(described.sort()).toEqual([
      'UNKNOWN_TOPIC_OR_PARTITION',
      'cleanup.policy delete 5',
      `max.message.bytes ${limit} 1`,
    ])
  })

  test('refuses batches that no producer should send', async () => {
    const { write, send } = await setUp({ 'cleanup.policy': 'compact' })
    const records = [{ key: Buffer.from('k') }]
    expect(await write({ records }, 2)).toBe('INVALID_REQUIRED_ACKS')
    expect(await write({ records: [{ key: null }] })).toBe('INVALID_RECORD')
    expect(await write({ records, lastOffsetDelta: 3 })).toBe('INVALID_RECORD')
    expect(await write({ records, baseOffset: 3n })).toBe('INVALID_RECORD')
    expect(await write({ records, producerId: 5n, producerEpoch: 0 })).toBe('INVALID_RECORD')
    const batch = encodeBatch({ records })
    expect(nameOf((await send(Buffer.concat([batch, batch]))).errorCode)).toBe('INVALID_RECORD')
    expect(await write({ records })).toBe('NONE')
  })

  test('stamps records with the time of the append, if so configured', async () => {
    const { name, connection, send } = await setUp({ 'message.timestamp.type': 'LogAppendTime' })
    const before = Date.now()
    const { logAppendTimeMs } = await send(encodeBatch({ records: [{ timestamp: 5 }] }))
    expect(logAppendTimeMs).toBeGreaterThanOrEqual(before)
    const [batch] = decodeBatches((await fetchFirst(connection, name)).partition.records!)
    expect(batch!.records).toMatchObject([{ timestamp: Number(logAppendTimeMs), timestampType: 'LogAppendTime' }])
  })

  test('only grows, and loses records only from its start', async () => {
    const { name, connection, write } = await setUp()
    async function grow(count: number, validateOnly = false) {
      const request = { topics: [{ name, count, assignments: null }], timeoutMs: 20_000, validateOnly }
      return nameOf((await connection.send(CreatePartitions, request)).results[0]!.errorCode)
    }
    expect([await grow(1), await grow(3, true), await grow(2), await grow(2)]).toEqual([
      'INVALID_PARTITIONS',
      'NONE',
      'NONE',
      'INVALID_PARTITIONS',
    ])
    await write({ records: [{}, {}, {}] })
    async function deleteBefore(offset: bigint) {
      const request = { topics: [{ name, partitions: [{ partitionIndex: 0, offset }] }], timeoutMs: 20_000 }
      const { errorCode, lowWatermark } = (await connection.send(DeleteRecords, request)).topics[0]!.partitions[0]!
      return errorCode ? nameOf(errorCode) : lowWatermark
    }
    expect(await deleteBefore(4n)).toBe('OFFSET_OUT_OF_RANGE')
    expect([await deleteBefore(2n), await deleteBefore(1n), await deleteBefore(-1n)]).toEqual([2n, 2n, 3n])
  })

  test('takes its commits with it, and comes back empty under a new id', async () => {
    const [name, groupId] = [unique('topic'), unique('group')]
    await backend.createTopic(name)
    await backend.produce(name, [{ value: 'a' }])
    const old = await connectToLeader(backend, name)
    const topics = [{ name, partitions: [{ partitionIndex: 0, committedOffset: 1n, committedMetadata: null }] }]
    await (await connectToCoordinator(backend, groupId)).send(OffsetCommit, { groupId, topics }, { version: 9 })
    expect(await backend.committed(groupId)).toHaveLength(1)
    await backend.deleteTopic(name)
    await expect.poll(() => backend.committed(groupId)).toEqual([])
    await backend.createTopic(name)
    const { connection, topicId } = await connectToLeader(backend, name)
    expect(nameOf((await fetchFirst(connection, name, { topicId: old.topicId })).partition.errorCode)).toBe(
      'UNKNOWN_TOPIC_ID',
    )
    expect((await fetchFirst(connection, name, { topicId })).partition).toMatchObject({
      errorCode: 0,
      highWatermark: 0n,
    })
  })
})

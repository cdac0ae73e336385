// The same requests to the test broker and to real Kafka must get the same answers.
import { expect, test } from 'vitest'
import { KafkaCode, ListOffsets, OffsetForLeaderEpoch, Produce } from '../../src/protocol/index.ts'
import { encodeBatch, scanBatches } from '../../src/protocol/records/index.ts'
import { describeBoth } from '../integration/backends.ts'
import { unique } from '../support/index.ts'
import { connectToLeader, fetchFirst } from './wire.ts'

describeBoth('a partition', (backend) => {
  async function setUp(values: string[] = []) {
    const topic = unique('log')
    await backend.createTopic(topic)
    const write = (more: string[], options = {}) =>
      backend.produce(
        topic,
        more.map((value) => ({ value, timestamp: Number(value) || undefined })),
        { recordsPerBatch: 2, ...options },
      )
    if (values.length > 0) await write(values)
    const { connection, topicId } = await connectToLeader(backend, topic)
    const list = async (timestamp: bigint, isolationLevel = 0) => {
      const topics = [{ name: topic, partitions: [{ partitionIndex: 0, timestamp }] }]
      return (await connection.send(ListOffsets, { replicaId: -1, isolationLevel, topics })).topics[0]!.partitions[0]!
    }
    const fetch = (options?: Parameters<typeof fetchFirst>[2]) => fetchFirst(connection, topic, options)
    return { topic, topicId, connection, write, list, fetch }
  }

  test('gives one whole batch past the byte limit, and otherwise cuts the last', async () => {
    const { fetch } = await setUp(['a', 'b', 'c', 'd'])
    const first = await fetch({ at: { partitionMaxBytes: 1, fetchOffset: 1n } })
    expect(first.values).toEqual(['a', 'b'])
    const limit = first.partition.records!.length + 20
    for (const options of [{ at: { partitionMaxBytes: limit } }, { maxBytes: limit }]) {
      const { records } = (await fetch(options)).partition
      expect(records).toHaveLength(limit)
      expect(scanBatches(records!).nextOffset).toBe(2n)
    }
  })

  test('holds a fetch until a record comes, and a later request behind it', async () => {
    const { fetch, list, write } = await setUp()
    const parked = fetch({ maxWaitMs: 25_000 })
    const behind = list(-1n)
    await write(['a'])
    expect((await parked).values).toEqual(['a'])
    expect((await behind).offset).toBe(1n)
    expect((await fetch({ maxWaitMs: 10, at: { fetchOffset: 1n } })).values).toEqual([])
  })

  test('keeps incremental fetch sessions', async () => {
    const { fetch, write, topic, topicId } = await setUp(['a'])
    const { sessionId } = (await fetch({ sessionEpoch: 0 })).response
    expect(sessionId).not.toBe(0)
    expect((await fetch({ sessionId, sessionEpoch: 1, topics: [] })).values).toEqual(['a'])
    expect((await fetch({ sessionId, sessionEpoch: 2, at: { fetchOffset: 1n } })).response.responses).toEqual([])
    await write(['b'])
    expect((await fetch({ sessionId, sessionEpoch: 3, topics: [] })).values).toEqual(['b'])
    const errorOf = async (options: object) => (await fetch({ sessionId, ...options })).response.errorCode
    expect(await errorOf({ sessionEpoch: 3 })).toBe(KafkaCode.INVALID_FETCH_SESSION_EPOCH)
    expect(await errorOf({ sessionEpoch: 4, topicId })).toBe(KafkaCode.FETCH_SESSION_TOPIC_ID_ERROR)
    const forgottenTopicsData = [{ topic, partitions: [0] }]
    const emptied = await fetch({ sessionId, sessionEpoch: 4, topics: [], forgottenTopicsData })
    expect(emptied.response).toMatchObject({ errorCode: 0, sessionId: 0, responses: [] })
    expect(await errorOf({ sessionEpoch: 5 })).toBe(KafkaCode.FETCH_SESSION_ID_NOT_FOUND)
  })

  test('refuses offsets out of range, epochs from the future and unknown topics', async () => {
    const { fetch, list, topic, topicId, connection } = await setUp(['a', 'b', 'c'])
    await backend.deleteRecords(topic, 0, 1n)
    const errorOf = async (options: object) => (await fetch(options)).partition.errorCode
    expect(await errorOf({ at: { fetchOffset: 0n } })).toBe(KafkaCode.OFFSET_OUT_OF_RANGE)
    expect(await errorOf({ at: { fetchOffset: 4n } })).toBe(KafkaCode.OFFSET_OUT_OF_RANGE)
    expect(await errorOf({ at: { fetchOffset: 1n, currentLeaderEpoch: 9 } })).toBe(KafkaCode.UNKNOWN_LEADER_EPOCH)
    expect(await errorOf({ at: { partition: 5 } })).toBe(KafkaCode.UNKNOWN_TOPIC_OR_PARTITION)
    expect(await errorOf({ topicId: 'bm8gc3VjaCB0b3BpYyBpZA' })).toBe(KafkaCode.UNKNOWN_TOPIC_ID)
    const { partition } = await fetch({ topicId, at: { fetchOffset: 1n } })
    expect(partition).toMatchObject({ errorCode: 0, logStartOffset: 1n, highWatermark: 3n })
    expect(await list(-2n)).toMatchObject({ offset: 1n, leaderEpoch: 0 })
    const endOf = async (leaderEpoch: number) => {
      const topics = [{ topic, partitions: [{ partition: 0, leaderEpoch }] }]
      return (await connection.send(OffsetForLeaderEpoch, { replicaId: -1, topics })).topics[0]!.partitions[0]
    }
    expect(await endOf(0)).toMatchObject({ leaderEpoch: 0, endOffset: 3n })
    expect(await endOf(1)).toMatchObject({ leaderEpoch: -1, endOffset: -1n })
  })

  test('finds offsets by time', async () => {
    const now = Date.now()
    const { list } = await setUp([now, now + 20, now + 10, now + 40, now + 30].map(String))
    expect(await list(BigInt(now + 5))).toMatchObject({ offset: 1n, timestamp: BigInt(now + 20) })
    expect(await list(BigInt(now + 21))).toMatchObject({ offset: 3n })
    expect(await list(BigInt(now + 41))).toMatchObject({ errorCode: 0, offset: -1n })
    expect(await list(-3n)).toMatchObject({ offset: 3n })
  })

  test('stops read_committed at an open transaction, and lists it once aborted', async () => {
    const { fetch, list, write, topic } = await setUp(['a'])
    const transaction = backend.transaction()
    await transaction.produce(topic, [{ value: 'x' }])
    await write(['b'])
    const held = await fetch({ isolationLevel: 1 })
    expect(held.values).toEqual(['a'])
    expect(held.partition).toMatchObject({ lastStableOffset: 1n, highWatermark: 3n, abortedTransactions: [] })
    expect((await list(-1n, 1)).offset).toBe(1n)
    await transaction.abort()
    const freed = await fetch({ isolationLevel: 1 })
    expect(freed.values).toEqual(['a', 'x', 'b'])
    expect(freed.partition).toMatchObject({ lastStableOffset: 4n, abortedTransactions: [{ firstOffset: 1n }] })
    expect((await fetch()).partition.abortedTransactions).toBeNull()
  })

  test('stores a retried batch once, and a corrupt one never', async () => {
    const { connection, topic, fetch } = await setUp()
    const send = async (records: Buffer) => {
      const request = {
        acks: -1,
        timeoutMs: 10_000,
        topicData: [{ name: topic, partitionData: [{ index: 0, records }] }],
      }
      return (await connection.send(Produce, request, { version: 7 })).responses[0]!.partitionResponses[0]
    }
    const batch = encodeBatch({
      producerId: 7n,
      producerEpoch: 0,
      baseSequence: 0,
      records: [{ value: Buffer.from('a') }],
    })
    expect(await send(batch)).toMatchObject({ errorCode: 0, baseOffset: 0n })
    expect(await send(batch)).toMatchObject({ errorCode: 0, baseOffset: 0n })
    batch[batch.length - 2]! ^= 1
    expect(await send(batch)).toMatchObject({ errorCode: KafkaCode.CORRUPT_MESSAGE })
    expect((await fetch()).values).toEqual(['a'])
  })
})

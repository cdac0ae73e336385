// The rules of docs/api.md that depend on what a broker does.
import type { ConsumerOptions } from 'odradek'
import { describe, expect, test } from 'vitest'
import { coded, collect, offsetsOf, open, range, take, waitFor } from '../consumer/support.ts'
import { describeKafka, unique } from '../support/index.ts'
import { type Backend, describeBoth } from './backends.ts'

async function setUp(backend: Pick<Backend, 'brokers' | 'createTopic' | 'produce'>, partitions = 1) {
  const [topic, groupId] = [unique('orders'), unique('group')]
  await backend.createTopic(topic, { partitions })
  const common = { brokers: backend.brokers, heartbeatIntervalMs: 100, metadataMaxAgeMs: 200 }
  return {
    topic,
    groupId,
    tp: { topic, partition: 0 },
    add: (count: number, partition = 0) =>
      backend.produce(
        topic,
        range(0, count).map(() => ({ partition, value: 'x' })),
      ),
    bare: (options: Partial<ConsumerOptions<string, string>>) => open({ ...common, ...options }),
    member: (options: Partial<ConsumerOptions<string, string>> = {}) =>
      open({ ...common, topics: topic, groupId, ...options }),
  }
}

describeBoth('the API', (backend) => {
  const committed = async (groupId: string) => (await backend.committed(groupId)).map(({ offset }) => Number(offset))

  describe.each(backend.groupProtocols)('under the %s protocol', (groupProtocol) => {
    test('each way to read goes on where the last one ended', async () => {
      const { add, member, groupId } = await setUp(backend)
      await add(20)
      const seen: bigint[] = []
      for await (const { offset } of member({ groupProtocol })) {
        if (offset === 3n) break
        seen.push(offset)
      }
      const batching = member({ groupProtocol })
      for await (const { records } of batching.batches({ minRecords: 4, maxRecords: 4, maxWaitMs: 60_000 })) {
        seen.push(...records.map(({ offset }) => offset))
        batching.stop()
      }
      const polling = member({ groupProtocol, autoCommit: false })
      const polled = await take(polling, 5)
      await polling.commit(polled[2])
      seen.push(...polled.slice(0, 3).map(({ offset }) => offset))
      await polling.close()
      await member({ groupProtocol, until: 'end' }).run({ eachRecord: ({ offset }) => seen.push(offset) })
      expect([seen.map(Number), await committed(groupId)]).toEqual([range(0, 20), [20]])
    })

    test('a lone member with autoCommit off reads to the end', async () => {
      const { add, member } = await setUp(backend, 2)
      await Promise.all([add(3, 0), add(3, 1)])
      expect(await collect(member({ groupProtocol, autoCommit: false, until: 'end' }))).toHaveLength(6)
    })

    test('more members than partitions read everything once, and all end', async () => {
      const { add, member, groupId } = await setUp(backend, 2)
      await Promise.all([add(300, 0), add(300, 1)])
      const reads = range(0, 3).map(() => collect(member({ groupProtocol, until: 'end' })))
      const places = (await Promise.all(reads)).flat().map(({ partition, offset }) => `${partition}@${offset}`)
      expect([places.length, new Set(places).size, await committed(groupId)]).toEqual([600, 600, [300, 300]])
    })

    test("'latest' is committed at the start, and a new partition starts at its beginning", async () => {
      const { topic, add, member, groupId } = await setUp(backend)
      await add(5)
      const consumer = member({ groupProtocol, from: 'latest', autoCommit: false })
      await consumer.connect()
      await expect.poll(() => committed(groupId)).toEqual([5])
      await backend.addPartitions(topic, 2)
      await add(2, 1)
      expect(await take(consumer, 2)).toMatchObject([
        { partition: 1, offset: 0n },
        { partition: 1, offset: 1n },
      ])
    })
  })

  test('times work in from, until and seek', async () => {
    const { topic, tp, bare } = await setUp(backend)
    const at = (n: number) => new Date(startedAt + n * 1000)
    const startedAt = Date.now() - 60_000
    await backend.produce(
      topic,
      range(0, 10).map((n) => ({ partition: 0, value: 'x', timestamp: +at(n) })),
    )
    expect(offsetsOf(await collect(bare({ topics: topic, from: at(2.5), until: at(6) })))).toEqual([3, 4, 5])
    expect(await collect(bare({ topics: topic, from: at(20), until: at(30) }))).toEqual([])
    const consumer = bare({ partitions: [{ ...tp, offset: at(8) }] })
    expect(offsetsOf(await take(consumer, 1))).toEqual([8])
    consumer.seek({ ...tp, offset: at(1) })
    expect(offsetsOf(await take(consumer, 1))).toEqual([1])
  })

  test('until ends at an open transaction, and commits past the markers before it', async () => {
    const { topic, member, groupId } = await setUp(backend)
    await backend.produce(topic, [{ value: 'kept' }], { transaction: 'commit' })
    await backend.produce(topic, [{ value: 'aborted' }], { transaction: 'abort' })
    const transaction = backend.transaction()
    await transaction.produce(topic, [{ value: 'open' }])
    const records = await collect(member({ until: 'end' })).finally(() => transaction.abort())
    expect([records.map(({ value }) => value), await committed(groupId)]).toEqual([['kept'], [4]])
  })

  test('a manual assignment stores raw offsets with metadata, and resumes from them', async () => {
    const { tp, add, bare, groupId } = await setUp(backend)
    await add(5)
    const consumer = bare({ groupId, partitions: [tp], autoCommit: false })
    const offsets = [{ ...tp, nextOffset: 3n, metadata: 'étape 3' }]
    await consumer.commitOffsets(offsets)
    expect(await consumer.committed()).toEqual(offsets)
    expect(await backend.committed(groupId)).toMatchObject([{ offset: 3n, metadata: 'étape 3' }])
    expect(offsetsOf(await collect(bare({ groupId, partitions: [tp], until: 'end' })))).toEqual([3, 4])
  })

  test('a pattern follows new topics and never matches internal ones, and a missing topic is not created', async () => {
    const { topic, member } = await setUp(backend)
    const consumer = member({ topics: [new RegExp(`^${topic}`), /^__/] })
    await consumer.connect()
    await backend.createTopic(`${topic}.eu`)
    await backend.produce(`${topic}.eu`, [{ value: 'x' }])
    expect(await take(consumer, 1)).toMatchObject([{ topic: `${topic}.eu` }])
    await waitFor(() => consumer.assignment().length >= 2)
    expect(consumer.assignment().map((each) => each.topic)).toEqual([topic, `${topic}.eu`])
    const missing = { topics: unique('missing'), until: 'end' as const }
    for (const _ of range(0, 2)) await expect(collect(member(missing))).rejects.toMatchObject(coded('TOPIC_NOT_FOUND'))
  })
})

describeKafka('a coordinator that computes assignments only now and then', (kafka) => {
  test.skipIf(!/^4\.[3-9]/.test(kafka.version))(
    'does not make a newcomer think that it has nothing to read',
    async () => {
      const { add, member, groupId } = await setUp(kafka)
      await add(3)
      // Kafka's default is 1000, which the test settings turn off.
      await kafka.setGroupConfig(groupId, { 'consumer.assignment.interval.ms': 1500 })
      const options = { groupProtocol: 'consumer', autoCommit: false } as const
      for (const _ of range(0, 2)) expect(await collect(member({ ...options, until: 'end' }))).toHaveLength(3)
      const consumer = member(options)
      const reading = collect(consumer)
      await consumer.caughtUp()
      consumer.stop()
      expect(await reading).toHaveLength(3)
    },
  )
})

describeKafka("Apache's group tool", (kafka) => {
  test('shows no lag after a read to the end', async () => {
    const { topic, member, groupId } = await setUp(kafka)
    await kafka.produce(
      topic,
      range(0, 7).map(() => ({ value: 'x' })),
      { transaction: 'commit' },
    )
    await collect(member({ until: 'end' }))
    const table = await kafka.tool('consumer.group.ConsumerGroupCommand', ['--describe', '--group', groupId])
    expect(table).toMatch(new RegExp(`${topic} +0 +8 +8 +0 `))
  })
})

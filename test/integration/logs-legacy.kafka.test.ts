// Kafka 2.1.1: no topic ids, no epochs to trust, and topics in the message formats from before batches.
import { afterAll, beforeAll, describe, expect } from 'vitest'
import { range, test } from '../fetch/harness.ts'
import { awkwardRecords, comparable } from '../fetch/samples.ts'
import { hasZstd } from '../protocol/records/support.ts'
import { describeJvm, unique } from '../support/index.ts'
import { type LocalKafka, startKafka } from '../support/kafka/index.ts'

const FORMATS = { v0: '0.9.0', v1: '0.10.0', v2: '2.1' }
const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const
const CASES = Object.keys(FORMATS).flatMap((format) => {
  return CODECS.filter((codec) => codec !== 'zstd' || (format === 'v2' && hasZstd)).map(
    (codec) => [format, codec] as const,
  )
})

describeJvm('Kafka 2.1.1', () => {
  let kafka: LocalKafka
  beforeAll(async () => {
    kafka = await startKafka({ version: '2.1.1' })
  }, 240_000)
  afterAll(() => kafka?.stop())

  async function createTopic(format: string, partitions = 1, config = {}) {
    const topic = unique(format)
    await kafka.createTopic(topic, { partitions, config: { 'message.format.version': FORMATS[format], ...config } })
    return topic
  }
  const withoutHeaders = awkwardRecords.map((record) => ({ ...record, headers: [] }))

  describe.concurrent('serves', () => {
    test.for(CASES)(
      '%s with %s as Java reads it, also from inside a batch',
      async ([format, compression], { scope }) => {
        const topic = await createTopic(format)
        await kafka.produce(topic, format === 'v2' ? awkwardRecords : withoutHeaders, {
          compression,
          recordsPerBatch: 7,
        })
        const expected = comparable(await kafka.readWithJava(topic))
        expect(expected).toHaveLength(awkwardRecords.length)
        for (const offset of [0, 10]) {
          const partitions = [{ topic, partition: 0, offset: BigInt(offset) }]
          const { records } = await scope
            .read(kafka, { partitions, until: 'end', fetch: { maxPartitionBytes: 2000 } })
            .finished()
          expect(comparable(records)).toEqual(expected.slice(offset))
        }
      },
    )

    test('v1 under LogAppendTime, where the wrapper holds the time', async ({ scope }) => {
      const topic = await createTopic('v1', 1, { 'message.timestamp.type': 'LogAppendTime' })
      await kafka.produce(topic, withoutHeaders, { compression: 'gzip', oneBatch: true })
      const { records } = await scope.read(kafka, { topics: [topic], until: 'end' }).finished()
      expect(comparable(records)).toEqual(comparable(await kafka.readWithJava(topic)))
      expect(records[0].timestampType).toBe('LogAppendTime')
    })

    test.for(Object.keys(FORMATS))(
      'a group on %s: members share, hand over, commit and resume',
      async (format, { scope }) => {
        const [topic, groupId] = [await createTopic(format, 4), unique('group')]
        const members = [0, 1].map(() => scope.read(kafka, { topics: [topic], groupId }))
        const read = () => members.flatMap((member) => member.numbers()).sort((a, b) => a - b)
        await members[0].until(() => members.every(({ consumer }) => consumer.assignment().length === 2))
        await kafka.fill(topic, { count: 100, compression: 'snappy' })
        await members[0].until(() => read().length >= 100)
        await members[0].consumer.close()
        await kafka.fill(topic, { first: 100, count: 100 })
        await members[1].until(() => read().length >= 200)
        await members[1].consumer.close()
        expect((await kafka.groupOffsets(groupId)).map(({ offset }) => offset)).toEqual(await kafka.endOffsets(topic))
        await kafka.fill(topic, { first: 200, count: 100 })
        members.push(await scope.read(kafka, { topics: [topic], groupId, until: 'end' }).finished())
        expect(read()).toEqual(range(0, 300))
      },
    )

    test('only the committed records of transactions', async ({ scope }) => {
      const topic = await createTopic('v2')
      await kafka.fill(topic, { count: 10, transaction: 'abort' })
      await kafka.fill(topic, { first: 10, count: 10, transaction: 'commit' })
      expect((await scope.read(kafka, { topics: [topic], until: 'end' }).finished()).numbers()).toEqual(range(10, 20))
    })

    test('a recreated topic from its beginning, with no id to tell it by', async ({ scope }) => {
      const topic = await createTopic('v2')
      await kafka.fill(topic, { count: 10 })
      const reading = await scope.read(kafka, { topics: [topic], groupId: unique('group') }).received(10)
      await kafka.deleteTopic(topic)
      await reading.until(() => reading.warnings.some(({ code }) => code === 'TOPIC_NOT_FOUND'))
      // ZooKeeper keeps the name taken for a while after the topic has left the metadata.
      await reading.until(() =>
        kafka.createTopic(topic).then(
          () => true,
          (error) => {
            if (!error.message.includes('TopicExistsException')) throw error
          },
        ),
      )
      await kafka.fill(topic, { first: 10, count: 30 })
      expect((await reading.received(40)).numbers()).toEqual(range(0, 40))
    })
  })
})

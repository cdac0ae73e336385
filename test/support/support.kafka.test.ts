import { expect, test } from 'vitest'
import { describeKafka, describeKcat, unique } from './index.ts'

describeKafka('the shared broker', (kafka) => {
  const values = async (topic, options?) => (await kafka.readWithJava(topic, options)).map(({ value }) => String(value))

  test('returns what was produced, field for field', async () => {
    const topic = unique('fields')
    await kafka.createTopic(topic, { partitions: 2 })
    const record = {
      partition: 1,
      timestamp: 5,
      key: Buffer.from([0, 255]),
      value: null,
      headers: [{ key: 'é', value: Buffer.alloc(0) }],
    }
    expect(await kafka.produce(topic, [record], { oneBatch: true })).toEqual([{ partition: 1, offset: 0n }])
    expect(await kafka.readWithJava(topic)).toEqual([{ ...record, topic, offset: 0n, timestampType: 'CreateTime' }])
  })

  test('commits, aborts and holds transactions open', async () => {
    const topic = unique('transactions')
    await kafka.createTopic(topic)
    await kafka.produce(topic, [{ value: 'aborted' }], { transaction: 'abort' })
    await kafka.produce(topic, [{ value: 'committed' }], { transaction: 'commit' })
    const open = kafka.transaction()
    await open.produce(topic, [{ value: 'late' }])
    expect(await values(topic)).toEqual(['committed'])
    expect(await values(topic, { isolation: 'read_uncommitted' })).toEqual(['aborted', 'committed', 'late'])
    await open.commit()
    expect(await values(topic)).toEqual(['committed', 'late'])
  })

  test('fills, trims, grows and deletes a topic', async () => {
    const topic = unique('fill')
    await kafka.createTopic(topic, { partitions: 2 })
    await kafka.fill(topic, { count: 6, valueBytes: 10, keys: 2, compression: 'lz4' })
    await kafka.deleteRecords(topic, 0, 1n)
    await kafka.addPartitions(topic, 3)
    expect((await values(topic)).map((value) => Number.parseInt(value))).toEqual([2, 4, 1, 3, 5])
    expect(await kafka.endOffsets(topic)).toEqual([3n, 3n, 0n])
    await kafka.deleteTopic(topic)
    await expect(kafka.describeTopic(topic)).rejects.toThrow('UnknownTopicOrPartition')
  })

  describeKcat('kcat', () => {
    test('writes keys and values of any bytes', async () => {
      const topic = unique('kcat')
      const bytes = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte))
      const records = [
        { key: bytes, value: bytes },
        { key: null, value: bytes },
        { key: bytes, value: null },
      ]
      await kafka.createTopic(topic)
      await kafka.produceWithKcat(topic, records, { compression: 'snappy' })
      expect(await kafka.readWithJava(topic)).toMatchObject(records)
    })
  })
})

// What docs/handlers.md promises, as a broker and the Java consumer see it.
import { randomBytes } from 'node:crypto'
import { type ConsumerOptions, json } from 'odradek'
import { describe, expect, test } from 'vitest'
import { coded, collect, fail, open, range, turn, waitFor } from '../consumer/support.ts'
import { describeKafka, unique } from '../support/index.ts'
import { describeBoth } from './backends.ts'

describeBoth('handlers', (backend) => {
  const committed = async (groupId: string) => (await backend.committed(groupId)).map(({ offset }) => Number(offset))

  test.each(['handler', 'deserializer'])('one record in 10,000 that fails its %s gives each outcome', async (where) => {
    const [topic, dead] = [unique('orders'), unique('dead')]
    await Promise.all([backend.createTopic(topic), backend.createTopic(dead)])
    const poison = where === 'handler' ? '"poison"' : 'poison'
    await backend.produce(
      topic,
      range(0, 10_000).map((n) => ({ value: n === 6789 ? poison : String(n) })),
    )
    async function read(options: Partial<ConsumerOptions<string, unknown>>) {
      const groupId = unique('group')
      const common = { brokers: backend.brokers, topics: topic, groupId, until: 'end' as const }
      let done = 0
      const error = await open({ ...common, deserializers: { value: json() }, ...options })
        .run({ retry: { backoffMs: 1 }, eachRecord: ({ value }) => (value === 'poison' ? fail() : done++) })
        .catch((thrown) => thrown)
      return { done, error, committed: await committed(groupId), letters: await backend.endOffsets(dead) }
    }
    const error = coded(where === 'handler' ? 'HANDLER_FAILED' : 'DESERIALIZATION_FAILED', { topic, offset: 6789n })
    const through = { done: 9999, error: undefined, committed: [10_000] }
    expect(await read({})).toMatchObject({ done: 6789, error, committed: [6789], letters: [0n] })
    expect(await read({ deadLetterTopic: dead, onFailure: () => 'skip' })).toEqual({ ...through, letters: [0n] })
    expect(await read({ deadLetterTopic: dead })).toEqual({ ...through, letters: [1n] })
  })

  describe.each(backend.groupProtocols)('under the %s protocol', (groupProtocol) => {
    test('keys stay in order, and nothing repeats, through a join and a leave', async () => {
      const [topic, groupId] = [unique('orders'), unique('group')]
      await backend.createTopic(topic, { partitions: 2 })
      const records = range(0, 4000).map((n) => ({ partition: n % 2, key: `k${n % 20}`, value: String(n) }))
      await backend.produce(topic, records)
      const histories = new Map<string | null, number[]>()
      let slow = true
      function start() {
        const consumer = open({ brokers: backend.brokers, topics: topic, groupId, groupProtocol, until: 'end' })
        const running = consumer.run({
          ordering: 'key',
          concurrency: 16,
          async eachRecord({ key, value, offset }) {
            await (slow ? new Promise((resolve) => setTimeout(resolve, 150 + Number(offset % 7n) * 10)) : turn())
            histories.set(key, [...(histories.get(key) ?? []), Number(value)])
          },
        })
        return { consumer, running }
      }
      const first = start()
      await waitFor(() => histories.size > 0)
      const second = start()
      await waitFor(() => second.consumer.stats().records > 0)
      first.consumer.stop()
      slow = false
      await Promise.all([first.running, second.running])
      const expected = range(0, 20).map((k) => [`k${k}`, range(0, 200).map((n) => n * 20 + k)] as const)
      expect([histories, await committed(groupId)]).toEqual([new Map(expected), [2000, 2000]])
    })
  })

  test('a handler that takes three session timeouts keeps its membership', async () => {
    const [topic, groupId] = [unique('orders'), unique('group')]
    await backend.createTopic(topic)
    await backend.produce(topic, [{ value: 'slow' }])
    const sessionTimeoutMs = 2000
    const consumer = open({
      brokers: backend.brokers,
      topics: topic,
      groupId,
      until: 'end',
      sessionTimeoutMs,
      heartbeatIntervalMs: 200,
    })
    const memberIds = async () => (await backend.describeGroup(groupId)).members.map(({ memberId }) => memberId)
    const seen: string[][] = []
    await consumer.run({
      async eachRecord() {
        seen.push(await memberIds())
        await new Promise((resolve) => setTimeout(resolve, 3 * sessionTimeoutMs))
        seen.push(await memberIds())
      },
    })
    expect(seen).toEqual([[expect.any(String)], seen[0]])
    expect([await committed(groupId), consumer.stats().rebalances, consumer.warnings]).toEqual([[1], 1, []])
  })
})

describeKafka('dead letters', (kafka) => {
  async function setUp(config = {}) {
    const [topic, dead, groupId] = [unique('orders'), unique('dead'), unique('group')]
    await Promise.all([kafka.createTopic(topic, { partitions: 3 }), kafka.createTopic(dead, { partitions: 2, config })])
    const options = { brokers: kafka.brokers, topics: topic, groupId, deadLetterTopic: dead, until: 'end' as const }
    return { topic, dead, groupId, consumer: open({ ...options, deserializers: { value: json() } }) }
  }

  test('reach the Java consumer with the original bytes, their origin and the error', async () => {
    const { topic, dead, groupId, consumer } = await setUp()
    const [key, value] = [Buffer.from([0xff, 0]), Buffer.from('{ "id": 1 }')]
    const headers = [
      { key: 'h', value: Buffer.from('1') },
      { key: 'h', value: null },
    ]
    const timestamp = Date.now() - 60_000
    await kafka.produce(topic, [
      { partition: 1, key, value, headers, timestamp },
      { partition: 2, value: null, timestamp },
    ])
    await consumer.run({ retry: { attempts: 1 }, eachRecord: () => fail('déjà vu') })
    const origin = (partition: number) =>
      Object.entries({
        'odradek.origin.topic': topic,
        'odradek.origin.partition': partition,
        'odradek.origin.offset': 0,
        'odradek.origin.timestamp': timestamp,
        'odradek.origin.group': groupId,
        'odradek.error.code': 'HANDLER_FAILED',
        'odradek.error.message': 'déjà vu',
        'odradek.error.name': 'Error',
      }).map(([name, text]) => ({ key: name, value: Buffer.from(String(text)) }))
    expect(await kafka.readWithJava(dead)).toMatchObject([
      { partition: 0, key: null, value: null, headers: origin(2) },
      { partition: 1, key, value, headers: [...headers, ...origin(1)] },
    ])
  })

  test('that the broker refuses leave the record uncommitted', async () => {
    const { topic, groupId, consumer } = await setUp({ 'max.message.bytes': 1000 })
    // Letters are compressed, so only random text is too large.
    await kafka.produce(
      topic,
      ['1', randomBytes(2000).toString('base64'), '3'].map((value) => ({ partition: 0, value })),
    )
    const error = coded('DEAD_LETTER_FAILED', { offset: 1n, cause: { kafkaCode: 'MESSAGE_TOO_LARGE' } })
    await expect(collect(consumer)).rejects.toMatchObject(error)
    expect(await kafka.groupOffsets(groupId)).toMatchObject([{ partition: 0, offset: 1n }])
  })
})

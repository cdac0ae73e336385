import { randomBytes } from 'node:crypto'
import { header, json, original, string } from 'odradek'
import { expect, test } from 'vitest'
import { collect, fail, open, range, waitFor } from '../consumer/support.ts'
import { describeBoth } from '../integration/backends.ts'
import { describeKafka, unique } from '../support/index.ts'

const retry = { attempts: 1 }
const text = (record, name: string) => header(record, `odradek.${name}`)?.toString()

describeBoth('retry topics', (backend) => {
  async function setUp(delays: number[], partitions = 2) {
    const topic = unique('orders')
    const retryTopics = delays.map((delayMs, index) => ({ topic: `${topic}.retry${index}`, delayMs }))
    const deadLetterTopic = `${topic}.dead`
    const names = [topic, deadLetterTopic, ...retryTopics.map((each) => each.topic)]
    await Promise.all(names.map((name) => backend.createTopic(name, { partitions })))
    const base = { brokers: backend.brokers, heartbeatIntervalMs: 100, metadataMaxAgeMs: 5000 }
    return {
      topic,
      retryTopics,
      member: (options = {}) =>
        open({ ...base, groupId: topic, topics: topic, retryTopics, deadLetterTopic, retry, ...options }),
      read: (name = deadLetterTopic) => collect(open({ ...base, topics: name, until: 'end' })),
    }
  }

  test('a record goes through each, never early, and its letter names its first origin', async () => {
    const { topic, retryTopics, member, read } = await setUp([300, 600])
    const headers = [{ key: 'trace', value: 't' }]
    await backend.produce(
      topic,
      ['0', '1'].map((value) => ({ partition: 1, key: 'k', value, headers })),
    )
    const byTopic = {
      [topic]: { value: json() },
      ...Object.fromEntries(retryTopics.map((each) => [each.topic, 'original'])),
    }
    const consumer = member({ deserializers: { key: string(), topics: byTopic } })
    const calls: { at: number; record }[] = []
    consumer.on('failure', ({ outcome }) => outcome === 'deadLetter' && consumer.stop())
    await consumer.run({
      eachRecord: (record) => Number(record.value) === 1 && calls.push({ at: Date.now(), record }) && fail(),
    })

    expect(calls.map(({ record }) => record.topic)).toEqual([topic, ...retryTopics.map((each) => each.topic)])
    const origin = { topic, partition: 1, offset: 1n, key: 'k', value: 1, timestamp: calls[0].record.timestamp }
    for (const { record } of calls) expect(original(record)).toMatchObject(origin)
    expect(calls[1].at - calls[0].at).toBeGreaterThanOrEqual(300)
    expect(calls[2].at - calls[1].at).toBeGreaterThanOrEqual(600)
    expect(calls[1].record.headers.map(({ key }) => key.replace('odradek.', '')).join(' ')).toBe(
      'trace origin.topic origin.partition origin.offset origin.timestamp origin.group error.code error.message error.name retry.version retry.due',
    )
    const [letter, ...others] = await read()
    expect([others, letter.value, letter.headers.length]).toEqual([[], '1', 9])
    expect([text(letter, 'origin.topic'), text(letter, 'origin.offset'), text(letter, 'retry.due')]).toEqual([
      topic,
      '1',
      undefined,
    ])
    expect(consumer.stats()).toMatchObject({ sentToRetryTopic: 2, deadLettered: 1 })
  })

  test.each(backend.groupProtocols)(
    'retries survive a rebalance and a restart, under the %s protocol',
    async (groupProtocol) => {
      const { topic, retryTopics, member, read } = await setUp([2000], 4)
      const early: unknown[] = []
      const done: number[] = []
      function start() {
        const consumer = member({ groupProtocol })
        const ended = consumer.run({
          ordering: 'key',
          concurrency: 8,
          eachRecord(record) {
            if (record.topic === topic) fail()
            if (Date.now() < Number(text(record, 'retry.due'))) early.push(record)
            done.push(Number(record.value))
          },
        })
        return Object.assign(consumer, { ended })
      }
      await backend.produce(
        topic,
        range(0, 200).map((n) => ({ partition: n % 4, key: `k${n}`, value: String(n) })),
      )
      const first = start()
      await waitFor(() => first.stats().sentToRetryTopic === 200)
      const second = start()
      await second.connect()
      await first.close()
      await waitFor(() => second.assignment().length > 0)
      await second.close()
      const third = start()
      await waitFor(() => done.length >= 200)
      await third.close()
      await Promise.all([first.ended, second.ended, third.ended])
      expect([early, done.toSorted((a, b) => a - b), await read()]).toEqual([[], range(0, 200), []])
      const committed = (await backend.committed(topic)).filter((each) => each.topic === retryTopics[0].topic)
      expect(committed.map(({ offset }) => offset)).toEqual([50n, 50n, 50n, 50n])
    },
  )

  test("waiting holds up no other record and no stop, and another group's records are passed over", async () => {
    const { topic, retryTopics, member } = await setUp([3_600_000], 1)
    await backend.produce(topic, [{ value: 'bad' }, { value: 'good' }])
    const slow = member()
    await slow.run({ eachRecord: ({ value }) => (value === 'bad' ? fail() : slow.stop()) })

    const seen: string[] = []
    const other = member({ groupId: `${topic}.other`, retryTopics: [{ ...retryTopics[0], delayMs: 0 }] })
    await other.run({
      eachRecord(record) {
        if (record.topic === topic) return record.value === 'bad' && fail()
        seen.push(`${record.offset} ${text(record, 'origin.group')}`)
        return other.stop()
      },
    })
    expect(seen).toEqual([`1 ${topic}.other`])

    // Its own record is still waiting, so a stop must leave it uncommitted.
    const again = member()
    const running = again.run({ eachRecord: () => fail('early') })
    await waitFor(() => again.stats().bufferedBytes > 0)
    await again.close()
    await running
    const committed = (await backend.committed(topic)).find((each) => each.topic === retryTopics[0].topic)
    expect([committed?.offset ?? 0n, again.stats().records]).toEqual([0n, 0])
  })

  test("a retry topic is read from its beginning under from: 'latest', by a loop too", async () => {
    const { topic, retryTopics, member } = await setUp([0], 1)
    await backend.produce(topic, [{ value: 'x' }])
    const first = member({ deserializers: { value: async () => fail() } })
    // It could read the retry record, and give it up, before it hears that the write has succeeded.
    first.pause([{ topic: retryTopics[0].topic, partition: 0 }])
    first.on('failure', () => first.stop())
    await collect(first)
    for await (const record of member({ from: 'latest' })) {
      expect([original(record).topic, record.value]).toEqual([topic, 'x'])
      break
    }
  })
})

describeKafka('a dead letter', (kafka) => {
  test('of 1.3 MB that came compressed fits a topic of the default size', async () => {
    const topic = unique('large')
    await Promise.all([kafka.createTopic(topic), kafka.createTopic(`${topic}.dead`)])
    const value = range(0, 5000)
      .map(() => randomBytes(8).toString('hex').padEnd(260))
      .join('')
    await kafka.produce(topic, [{ value }], { compression: 'gzip' })
    const base = { brokers: kafka.brokers, until: 'end' } as const
    await open({ ...base, topics: topic, deadLetterTopic: `${topic}.dead` }).run({ retry, eachRecord: () => fail() })
    const letters = await collect(open({ ...base, topics: `${topic}.dead` }))
    expect(letters.map((letter) => letter.value === value)).toEqual([true])
  })
})

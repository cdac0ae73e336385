// What must hold on every release of Kafka.
import { test } from 'vitest'
import { describeKcat, unique } from '../support/index.ts'
import type { Kafka } from '../support/kafka/index.ts'
import { startProxy } from '../support/proxy.ts'
import {
  API,
  CODECS,
  comparable,
  errorOf,
  failure,
  numbers,
  producerFor,
  readWithKcat,
  texts,
  variedRecords,
} from './support.ts'

export async function topicOn(kafka: Kafka, options?: Parameters<Kafka['createTopic']>[1]) {
  const topic = unique('written')
  await kafka.createTopic(topic, options)
  return topic
}

export function basics(getKafka: () => Kafka) {
  describeKcat('codecs', () => {
    test.concurrent.for(CODECS)(
      'Java and librdkafka read %s back exactly',
      async (compression, { expect, onTestFinished }) => {
        const kafka = getKafka()
        const topic = await topicOn(kafka)
        const records = variedRecords(topic, 600)
        const results = await producerFor(kafka, { compression }, onTestFinished).send(records)
        expect(results).toEqual(numbers(600).map((n) => ({ topic, partition: 0, offset: BigInt(n) })))
        const read = await kafka.readWithJava(topic)
        expect(comparable(read)).toEqual(comparable(records))
        expect(read.map(({ headers }) => headers)).toEqual(records.map(({ headers }) => headers))
        expect(comparable(await readWithKcat(kafka.brokers, topic))).toEqual(comparable(records))
      },
    )
  })

  test.concurrent("keys land where Java's partitioner puts them", async ({ expect, onTestFinished }) => {
    const kafka = getKafka()
    const topic = await topicOn(kafka, { partitions: 7 })
    const keys = numbers(300).flatMap((n) => [
      `${'é'.repeat(n % 3)}${'k'.repeat(n)}`,
      Buffer.alloc(n % 19, n),
      `${n}`.repeat(500),
    ])
    const records = keys.map((key) => ({ topic, key, value: '' }))
    const ours = await producerFor(kafka, {}, onTestFinished).send(records)
    const theirs = await kafka.produce(topic, records)
    expect(ours.map(({ partition }) => partition)).toEqual(theirs.map(({ partition }) => partition))
  })

  test.concurrent('lost replies cause no duplicate, gap or reordering', async ({ expect, onTestFinished }) => {
    const kafka = getKafka()
    const topic = await topicOn(kafka)
    const proxy = await startProxy(kafka.brokers)
    onTestFinished(() => proxy.close())
    const producer = producerFor(kafka, { socketFactory: proxy.socketFactory, maxRequestBytes: 1024 }, onTestFinished)
    const send = (n: number) => producer.send({ topic, value: `${n}`.padEnd(200) })
    const sends = [send(0)]
    for (let round = 0; round < 3; round++) {
      await Promise.all(sends)
      const replies = proxy.hold(API.Produce)
      sends.push(...numbers(40, sends.length).map(send))
      await expect.poll(() => replies.count).toBe(5)
      proxy.cut()
      replies.release()
    }
    expect((await Promise.all(sends)).map(({ offset }) => Number(offset))).toEqual(numbers(121))
    expect(texts(await kafka.readWithJava(topic)).map(Number)).toEqual(numbers(121))
  })

  test.concurrent('records that the broker refuses fail alone, and the rest keep their order', async ({
    expect,
    onTestFinished,
  }) => {
    const kafka = getKafka()
    const topic = await topicOn(kafka, { config: { 'max.message.bytes': 5000, 'cleanup.policy': 'compact' } })
    const producer = producerFor(kafka, {}, onTestFinished)
    const outcomes = await Promise.all(
      numbers(200).map((n) =>
        errorOf(
          producer.send({ topic, key: n % 90 === 7 ? null : `${n}`, value: `${n}`.padEnd(n === 50 ? 6000 : 100) }),
        ),
      ),
    )
    const bad = [7, 50, 97, 187]
    expect(numbers(200).filter((n) => outcomes[n])).toEqual(bad)
    expect(outcomes[50]).toEqual(failure('RECORD_TOO_LARGE', { topic, partition: 0, retriable: false }))
    expect(outcomes[97]).toEqual(failure('BROKER_ERROR', { topic, partition: 0, retriable: false }))
    expect(texts(await kafka.readWithJava(topic)).map(Number)).toEqual(numbers(200).filter((n) => !bad.includes(n)))
  })

  test.concurrent('a missing topic or partition fails alone, and nothing is created', async ({
    expect,
    onTestFinished,
  }) => {
    const kafka = getKafka()
    const topic = await topicOn(kafka)
    const missing = unique('missing')
    const producer = producerFor(kafka, {}, onTestFinished)
    const records = [
      { topic: missing, value: 'a' },
      { topic, partition: 1, value: 'b' },
      { topic, value: 'c' },
    ]
    expect(await Promise.all(records.map((record) => errorOf(producer.send(record))))).toEqual([
      failure('TOPIC_NOT_FOUND', { topic: missing }),
      failure('TOPIC_NOT_FOUND', { topic, partition: 1, message: expect.stringContaining('0 to 0') }),
      undefined,
    ])
  })

  test.concurrent('only committed transactions are read', async ({ expect, onTestFinished }) => {
    const kafka = getKafka()
    const topic = await topicOn(kafka, { partitions: 2 })
    const producer = producerFor(kafka, { transactionalId: unique('tx'), compression: 'lz4' }, onTestFinished)
    const write = (name: string, then = () => {}) =>
      producer.transaction(async (tx) => {
        await tx.send([0, 1].map((partition) => ({ topic, partition, value: name })))
        then()
      })
    await write('first')
    await expect(write('aborted', () => expect.unreachable('No'))).rejects.toThrow('No')
    await write('second')
    await write('third')
    const committed = ['first', 'second', 'third']
    await expect.poll(async () => texts(await kafka.readWithJava(topic))).toEqual([...committed, ...committed])
    expect(await kafka.readWithJava(topic, { isolation: 'read_uncommitted' })).toHaveLength(8)
  })

  test.concurrent.for(['first send', 'send', 'commit'])(
    'a producer that is fenced before its %s stops',
    async (step, { expect, onTestFinished }) => {
      const kafka = getKafka()
      const topic = await topicOn(kafka)
      const transactionalId = unique('tx')
      const [old, successor] = [1, 2].map(() => producerFor(kafka, { transactionalId }, onTestFinished))
      const stale = await old.beginTransaction()
      if (step !== 'first send') await stale.send({ topic, value: 'old' })
      // The successor's open transaction must come to no harm.
      await successor.transaction(async (tx) => {
        await tx.send({ topic, value: 'new' })
        if (step !== 'commit') await expect(stale.send({ topic, value: 'old' })).rejects.toEqual(failure('FENCED'))
        await expect(stale.commit()).rejects.toEqual(failure('FENCED'))
        await old.closed
      })
      await expect(old.transaction(() => {})).rejects.toEqual(failure('FENCED'))
      await expect.poll(async () => texts(await kafka.readWithJava(topic))).toEqual(['new'])
    },
  )
}

import { test } from 'vitest'
import { Consumer } from '../../src/index.ts'
import { describeKafka, unique } from '../support/index.ts'
import { startProxy } from '../support/proxy.ts'
import { basics, topicOn } from './basics.ts'
import { API, errorOf, failure, numbers, producerFor, texts } from './support.ts'

describeKafka('Producer', (kafka) => {
  basics(() => kafka)

  test.concurrent('results carry the log append time where the topic uses it', async ({ expect, onTestFinished }) => {
    const topic = await topicOn(kafka, { config: { 'message.timestamp.type': 'LogAppendTime' } })
    const result = await producerFor(kafka, {}, onTestFinished).send({ topic, value: 'a', timestamp: 5 })
    const [record] = await kafka.readWithJava(topic)
    expect(result).toEqual({ topic, partition: 0, offset: 0n, logAppendTime: record.timestamp })
  })

  test.concurrent('a timestamp that the topic refuses fails alone', async ({ expect, onTestFinished }) => {
    const topic = await topicOn(kafka, { config: { 'message.timestamp.before.max.ms': 600_000 } })
    const records = [undefined, 5, undefined].map((timestamp) => ({ topic, value: `${timestamp}`, timestamp }))
    const { results } = await errorOf(producerFor(kafka, {}, onTestFinished).send(records))
    expect(results).toMatchObject([{ offset: 0n }, { kafkaCode: 'INVALID_TIMESTAMP' }, { offset: 1n }])
  })

  test.concurrent('it follows a topic that is deleted and created again', async ({ expect, onTestFinished }) => {
    const topic = await topicOn(kafka)
    const producer = producerFor(kafka, {}, onTestFinished)
    await producer.send({ topic, value: 'old' })
    await kafka.deleteTopic(topic)
    await expect(producer.send({ topic, value: 'none' })).rejects.toEqual(failure('TOPIC_NOT_FOUND'))
    await kafka.createTopic(topic)
    await producer.send({ topic, value: 'new' })
    expect(texts(await kafka.readWithJava(topic))).toEqual(['new'])
  })

  test.concurrent('a send whose reply never comes says that its outcome is unknown', async ({
    expect,
    onTestFinished,
  }) => {
    const topic = await topicOn(kafka)
    const proxy = await startProxy(kafka.brokers)
    onTestFinished(() => proxy.close())
    const producer = producerFor(kafka, { socketFactory: proxy.socketFactory, sendTimeoutMs: 3000 }, onTestFinished)
    await producer.send({ topic, value: 'a' })
    const replies = proxy.hold(API.Produce)
    await expect(producer.send({ topic, value: 'b' })).rejects.toEqual(failure('SEND_OUTCOME_UNKNOWN', { topic }))
    replies.release()
    await producer.send({ topic, value: 'c' })
    expect(texts(await kafka.readWithJava(topic))).toEqual(['a', 'b', 'c'])
  })

  test.concurrent.for(['InitProducerId', 'Produce', 'TxnOffsetCommit', 'EndTxn'] as const)(
    'a transaction commits once when the reply to %s is lost',
    async (api, { expect, onTestFinished }) => {
      const topic = await topicOn(kafka)
      const groupId = unique('group')
      const proxy = await startProxy(kafka.brokers)
      onTestFinished(() => proxy.close())
      const options = { socketFactory: proxy.socketFactory, transactionalId: unique('tx') }
      const producer = producerFor(kafka, options, onTestFinished)
      const outsider = { groupMetadata: () => ({ groupId, generationId: -1, memberId: '' }) }
      const write = (offset: bigint) =>
        producer.transaction(async (tx) => {
          await tx.send({ topic, value: `${offset}` })
          await tx.sendOffsets(outsider, { topic, partition: 0, offset })
        })
      const replies = proxy.hold(API[api])
      const first = write(1n)
      await expect.poll(() => replies.count).toBe(1)
      proxy.cut()
      replies.release()
      await first
      await write(2n)
      await expect.poll(async () => texts(await kafka.readWithJava(topic))).toEqual(['1', '2'])
      await expect.poll(() => kafka.groupOffsets(groupId)).toMatchObject([{ offset: 3n }])
    },
  )

  test.concurrent('a transaction goes on after one with a record that was too large', async ({
    expect,
    onTestFinished,
  }) => {
    const topic = await topicOn(kafka, { config: { 'max.message.bytes': 5000 } })
    const producer = producerFor(kafka, { transactionalId: unique('tx') }, onTestFinished)
    const write = (bytes: number) =>
      producer.transaction((tx) => {
        for (const n of numbers(100)) void tx.send({ topic, value: `${n}`.padEnd(n === 60 ? bytes : 100) })
      })
    await expect(write(6000)).rejects.toEqual(failure('TRANSACTION_ABORTED', { cause: failure('RECORD_TOO_LARGE') }))
    await write(100)
    await expect.poll(async () => texts(await kafka.readWithJava(topic)).map(Number)).toEqual(numbers(100))
  })

  test.concurrent.for(['classic', 'consumer'] as const)(
    "a %s member's offsets commit with the transaction, and not once it is out of date",
    async (groupProtocol, { expect, onTestFinished }) => {
      const [input, output] = await Promise.all([topicOn(kafka), topicOn(kafka)])
      await kafka.fill(input, { count: 3 })
      const groupId = unique('group')
      const options = { groupId, groupProtocol, topics: [input], from: 'earliest', autoCommit: false } as const
      const consumer = new Consumer({ brokers: kafka.brokers, ...options })
      onTestFinished(() => consumer.close())
      const producer = producerFor(kafka, { transactionalId: unique('tx') }, onTestFinished)
      let stale
      for await (const record of consumer) {
        await producer.transaction(async (tx) => {
          await tx.send({ topic: output, value: record.value })
          await tx.sendOffsets(consumer, record)
        })
        stale = consumer.groupMetadata()
        if (record.offset === 2n) break
      }
      await consumer.close()
      const late = producer.transaction(async (tx) => {
        await tx.send({ topic: output, value: 'late' })
        await tx.sendOffsets({ groupMetadata: () => stale }, { topic: input, partition: 0, offset: 0n })
      })
      await expect(late).rejects.toEqual(failure('TRANSACTION_ABORTED'))
      await producer.transaction((tx) => tx.send({ topic: output, value: '3' }))
      await expect.poll(async () => texts(await kafka.readWithJava(output)).map(Number)).toEqual(numbers(4))
      expect(await kafka.groupOffsets(groupId)).toMatchObject([{ offset: 3n }])
    },
  )
})

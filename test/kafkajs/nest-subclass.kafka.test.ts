import 'reflect-metadata'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { Controller, Module } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { EventPattern, KafkaRetriableException, MessagePattern } from '@nestjs/microservices'
import { Consumer, json } from 'odradek'
import { expect, onTestFinished, test } from 'vitest'
import { describeKafka, unique, waitFor } from '../support/index.ts'
import { OdradekServer } from './nest-subclass.ts'

describeKafka('a subclass of the NestJS transport', (kafka) => {
  test('handles events, gets a failed one again, and replies through kafkajs', async () => {
    const [orders, sums, replies, groupId] = ['orders', 'sums', 'replies', 'nest'].map(unique) as [
      string,
      string,
      string,
      string,
    ]
    await Promise.all([orders, sums, replies].map((topic) => kafka.createTopic(topic, { partitions: 1 })))
    await kafka.produce(orders, [{ value: '{"id":1}' }, { value: '{"id":2}' }])
    const headers = [
      { key: 'kafka_correlationId', value: 'call-1' },
      { key: 'kafka_replyTopic', value: replies },
    ]
    await kafka.produce(sums, [{ value: '[1,2,3]', headers }])

    const seen: number[] = []
    class Handlers {
      order({ id }: { id: number }) {
        if (seen.push(id) === 2) throw new KafkaRetriableException('not yet')
      }
      sum(numbers: number[]) {
        return { total: numbers.reduce((a, b) => a + b) }
      }
    }
    // By hand, since the project compiles no decorator syntax.
    const method = (name: string) =>
      [Handlers.prototype, name, Object.getOwnPropertyDescriptor(Handlers.prototype, name)!] as const
    EventPattern(orders)(...method('order'))
    MessagePattern(sums)(...method('sum'))
    Controller()(Handlers)
    class App {}
    Module({ controllers: [Handlers] })(App)

    let odradekJoins = 0
    const count = () => odradekJoins++
    subscribe('odradek:assigned', count)
    onTestFinished(() => void unsubscribe('odradek:assigned', count))

    const strategy = new OdradekServer({
      client: { brokers: kafka.brokers.split(','), connectionTimeout: 20_000 },
      consumer: { groupId },
      subscribe: { fromBeginning: true },
    })
    const app = await NestFactory.createMicroservice(App, { strategy, logger: false })
    try {
      await app.listen()
      expect(odradekJoins).toBe(1)
      await waitFor(async () => seen.length === 3 && (await kafka.endOffsets(replies))[0] === 1n)
    } finally {
      await app.close()
    }

    expect(seen).toEqual([1, 2, 2])
    expect((await kafka.groupOffsets(`${groupId}-server`)).map(({ offset }) => offset)).toEqual([2n, 1n])
    const answers: unknown[] = []
    const reader = new Consumer({
      brokers: kafka.brokers,
      topics: replies,
      until: 'end',
      deserializers: { value: json() },
    })
    for await (const { value } of reader) answers.push(value)
    expect(answers).toEqual([{ total: 6 }])
  })
})

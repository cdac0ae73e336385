import { context, SpanKind, SpanStatusCode } from '@opentelemetry/api'
import { instrument } from 'odradek/otel'
import { expect, test } from 'vitest'
import { fail, open, range, turn } from '../consumer/support.ts'
import { describeBoth } from '../integration/backends.ts'
import { createQueue } from '../share/queue.ts'
import { describeKafka, unique } from '../support/index.ts'
import { producerOf, startSdk, traced } from './sdk.ts'

describeBoth('spans', (backend) => {
  async function setUp(count: number) {
    const sdk = startSdk()
    const topic = unique('otel')
    await backend.createTopic(topic)
    await backend.produce(
      topic,
      range(0, count).map((n) => traced(n)),
    )
    const consumer = open({ brokers: backend.brokers, topics: topic, groupId: topic, clientId: 'till', until: 'end' })
    return { ...sdk, topic, consumer, otel: instrument(consumer, sdk.providers) }
  }

  test("continue the producer's trace, and are the parents of what concurrent handlers start", async () => {
    const { consumer, topic, tracer, spans } = await setUp(8)
    await consumer.run({
      ordering: 'key',
      concurrency: 4,
      async eachRecord({ offset }) {
        await turn()
        tracer.startSpan(`query ${offset}.`).end()
      },
    })
    expect(spans()).toHaveLength(8)
    for (const n of range(0, 8)) {
      const span = spans().find(({ attributes }) => attributes['messaging.kafka.offset'] === n)
      expect(span).toMatchObject({
        name: `process ${topic}`,
        kind: SpanKind.CONSUMER,
        parentSpanContext: { ...producerOf(n), isRemote: true },
        status: { code: SpanStatusCode.UNSET },
      })
      expect(span?.spanContext().traceId).toBe(producerOf(n).traceId)
      expect(span?.spanContext().traceState?.get('shop')).toBe(String(n))
      expect(span?.attributes).toEqual({
        'messaging.system': 'kafka',
        'messaging.operation.name': 'process',
        'messaging.operation.type': 'process',
        'messaging.destination.name': topic,
        'messaging.destination.partition.id': '0',
        'messaging.consumer.group.name': topic,
        'messaging.client.id': 'till',
        'messaging.kafka.offset': n,
        'odradek.attempt': 1,
        'odradek.outcome': 'done',
      })
      expect(spans(`query ${n}.`)[0]?.parentSpanContext).toEqual(span?.spanContext())
    }
  })

  test('of a batch link to each producer', async () => {
    const { consumer, spans } = await setUp(3)
    await consumer.run({ minRecords: 3, eachBatch() {} })
    const [span, ...others] = spans()
    expect(others).toEqual([])
    expect(span?.parentSpanContext).toBeUndefined()
    expect(span?.attributes['messaging.batch.message_count']).toBe(3)
    expect(span?.links).toMatchObject(
      range(0, 3).map((n) => ({ context: producerOf(n), attributes: { 'messaging.kafka.offset': n } })),
    )
  })

  test('of a loop last from the hand-out until the record is done', async () => {
    const { consumer, spans, otel, tracer } = await setUp(3)
    for await (const { offset } of consumer) {
      expect(spans()).toHaveLength(Number(offset))
      context.with(otel.context(), () => tracer.startSpan('query').end())
      if (offset === 2n) break
    }
    expect(spans().map((span) => span.parentSpanContext)).toMatchObject(range(0, 3).map(producerOf))
    expect(spans().map((span) => span.attributes['odradek.outcome'])).toEqual(['done', 'done', 'left'])
    expect(spans('query').map((span) => span.parentSpanContext)).toEqual(spans().map((span) => span.spanContext()))
  })
})

describeKafka('spans of a share consumer', (kafka) => {
  async function setUp() {
    const sdk = startSdk()
    const queue = await createQueue(kafka, 0)
    await kafka.produce(queue.name, [traced(0), traced(1)])
    const member = queue.member()
    instrument(member.consumer, sdk.providers)
    const summary = () =>
      sdk.spans().map(({ parentSpanContext, attributes }) => {
        return [parentSpanContext?.spanId, attributes['odradek.attempt'], attributes['odradek.outcome']].join(' ')
      })
    return { ...sdk, ...member, summary }
  }
  const [first, second] = [producerOf(0).spanId, producerOf(1).spanId]

  test('show each delivery to a handler', async () => {
    const { consumer, run, confirmed, summary, spans, tracer, points } = await setUp()
    const running = run(({ offset, deliveryCount }) => {
      if (offset === 1n && deliveryCount === 1) fail()
      tracer.startSpan('query').end()
    })
    await confirmed(2)
    consumer.stop()
    await running
    expect(summary()).toEqual([`${first} 1 done`, `${second} 1 failed`, `${second} 2 done`])
    expect(spans('query')[0]?.parentSpanContext).toEqual(spans()[0]?.spanContext())
    expect(await points('messaging.client.consumed.messages')).toMatchObject([{ value: 3 }])
  })

  test('show each turn of a loop', async () => {
    const { consumer, summary } = await setUp()
    for await (const { offset } of consumer) if (offset === 1n) break
    expect(summary()).toEqual([`${first} 1 done`, `${second} 1 left`])
  })
})

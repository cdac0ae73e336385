import { SpanKind, SpanStatusCode } from '@opentelemetry/api'
import { header, Producer } from 'odradek'
import { instrument } from 'odradek/otel'
import { expect, onTestFinished, test } from 'vitest'
import { coded, collect, fail, setUp } from '../consumer/support.ts'
import { producerOf, startSdk, traced } from './sdk.ts'

test('a trace runs from the caller through a send to the handler', async () => {
  const { cluster, member } = await setUp()
  const { providers, tracer, spans, points } = startSdk()
  const producer = new Producer({ brokers: cluster.brokers, logger: { warn() {}, error() {} } })
  onTestFinished(() => producer.close())
  instrument(producer, providers)
  const caller = await tracer.startActiveSpan('checkout', async (span) => {
    await producer.send({ topic: 'orders', value: 'a', headers: { traceparent: 'stale' } })
    return span.spanContext()
  })
  await expect(producer.send({ topic: 'orders', partition: 9, value: 'b' })).rejects.toMatchObject({
    name: 'OdradekError',
  })
  const consumer = member({ until: 'end' })
  instrument(consumer, providers)
  await consumer.run({ eachRecord: ({ headers }) => expect(headers).toHaveLength(1) })

  const [sent, refused] = spans('send orders')
  expect(sent).toMatchObject({
    kind: SpanKind.PRODUCER,
    parentSpanContext: caller,
    attributes: { 'messaging.kafka.offset': 0 },
  })
  expect(refused).toMatchObject({
    status: { code: SpanStatusCode.ERROR },
    attributes: { 'error.type': expect.any(String) },
  })
  expect(spans()).toMatchObject([{ parentSpanContext: { traceId: caller.traceId, spanId: sent.spanContext().spanId } }])
  expect((await points('messaging.client.sent.messages')).map(({ value }) => value)).toEqual([1, 1])
})

test('retries and outages are counted, and a closed consumer is in no outage', async () => {
  const { cluster, member } = await setUp({ records: 20 })
  const { providers, points } = startSdk()
  cluster.createTopic('dead')
  const consumer = member({ deadLetterTopic: 'dead' })
  instrument(consumer, providers)
  const outage = new Promise((resolve) => consumer.on('outage', resolve))
  const running = consumer.run({ ordering: 'none', eachRecord: () => fail() })
  expect(await outage).toMatchObject({ source: 'handler', error: coded('HANDLER_FAILED') })
  expect(await points('odradek.outages.active')).toMatchObject([{ value: 1 }])
  await Promise.all([consumer.close(), running])
  expect(await points('odradek.outages.active')).toMatchObject([{ value: 0 }])
  expect(await points('odradek.retries')).toMatchObject([
    { value: consumer.stats().retries, attributes: { 'error.type': 'Error' } },
  ])
})

test("a handler's send is a child of its delivery, and carries the trace on", async () => {
  const { cluster, member, reader } = await setUp()
  const { providers, spans } = startSdk()
  cluster.createTopic('invoices')
  cluster.produce('orders', [traced(0)])
  const consumer = member({ until: 'end' })
  instrument(consumer, providers)
  await consumer.run({ eachRecord: ({ value }, { send }) => send({ topic: 'invoices', value }) })
  const [[processed], [sent]] = [spans(), spans('send invoices')]
  expect(sent.parentSpanContext?.spanId).toBe(processed.spanContext().spanId)
  const [invoice] = await collect(reader({ topics: 'invoices', until: 'end' }))
  expect(String(header(invoice, 'traceparent'))).toBe(`00-${producerOf(0).traceId}-${sent.spanContext().spanId}-01`)
})

test("a refused commit has its error's type and the server's address", async () => {
  const { cluster, member } = await setUp({ records: 1 })
  const { providers, points } = startSdk()
  cluster.intercept('OffsetCommit', (call) => call.fail('COORDINATOR_LOAD_IN_PROGRESS'), { times: 1 })
  const consumer = member({ until: 'end' })
  instrument(consumer, providers)
  await collect(consumer)
  const failed = (await points('messaging.client.operation.duration')).filter(
    ({ attributes }) => attributes['error.type'],
  )
  expect(failed.map(({ attributes }) => attributes)).toContainEqual(
    expect.objectContaining({
      'messaging.operation.name': 'commit',
      'error.type': 'COORDINATOR_LOAD_IN_PROGRESS',
      'server.address': '127.0.0.1',
      'server.port': Number(cluster.brokers.split(':').at(-1)),
    }),
  )
})

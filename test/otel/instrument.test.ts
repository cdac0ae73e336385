import { Writable } from 'node:stream'
import { propagation, SpanStatusCode, trace } from '@opentelemetry/api'
import { instrument } from 'odradek/otel'
import { expect, onTestFinished, test } from 'vitest'
import { coded, collect, fail, range, setUp, take, turn } from '../consumer/support.ts'
import { producerOf, startSdk, traced } from './sdk.ts'

const PARTITION = 'messaging.destination.partition.id'

test('each attempt has a span, with its error', async () => {
  const { cluster, member } = await setUp()
  const { providers, spans, points } = startSdk()
  cluster.produce('orders', [traced(0)])
  const consumer = member({ until: 'end', onFailure: () => 'skip' })
  instrument(consumer, providers)
  await consumer.run({
    retry: { attempts: 2, backoffMs: 1 },
    eachRecord: (_, { attempt }) => (attempt === 1 ? fail('at once') : Promise.reject(new RangeError('later'))),
  })
  expect(spans()).toMatchObject(
    [
      ['Error', 'at once'],
      ['RangeError', 'later'],
    ].map(([type, message], index) => ({
      parentSpanContext: producerOf(0),
      status: { code: SpanStatusCode.ERROR, message },
      attributes: { 'error.type': type, 'odradek.attempt': index + 1, 'odradek.outcome': 'failed' },
      events: [{ name: 'exception', attributes: { 'exception.message': message } }],
    })),
  )
  expect(await points('messaging.client.consumed.messages')).toMatchObject([{ value: 1 }])
  expect(await points('messaging.process.duration')).toMatchObject([
    { value: 1, attributes: { 'error.type': 'Error' } },
    { value: 1, attributes: { 'error.type': 'RangeError' } },
  ])
  expect(await points('odradek.failed.messages')).toMatchObject([
    { value: 1, attributes: { 'error.type': 'HANDLER_FAILED', 'odradek.outcome': 'skip', [PARTITION]: '0' } },
  ])
})

test('the records of a batch that fails and is split are counted once', async () => {
  const { member } = await setUp({ records: 3 })
  const { providers, spans, points } = startSdk()
  const consumer = member({ until: 'end' })
  instrument(consumer, providers)
  await consumer.run({ retry: { attempts: 1 }, eachBatch: ({ records }) => records.length > 1 && fail() })
  expect(spans().map(({ attributes }) => attributes['messaging.batch.message_count'])).toEqual([3, 1, 1, 1])
  expect(await points('messaging.client.consumed.messages')).toMatchObject([{ value: 3 }])
})

test('a record without a valid traceparent starts a trace, whatever is active', async () => {
  const { cluster, reader } = await setUp()
  const { providers, spans, tracer } = startSdk()
  const { traceId, spanId } = producerOf(0)
  const invalid = [null, '', 'junk', `ff-${traceId}-${spanId}-01`, `00-${'0'.repeat(32)}-${spanId}-01`]
  const values = [...invalid, `00-${traceId}-${spanId}-01-more`, `01-${traceId}-${spanId}-01-more`]
  cluster.produce('orders', [{ value: null }, ...values.map((value) => ({ headers: [{ key: 'traceparent', value }] }))])
  const consumer = reader({ until: 'end' })
  instrument(consumer, providers)
  await tracer.startActiveSpan('startup', () => consumer.run({ eachRecord() {} }))
  expect(spans().map((span) => span.parentSpanContext?.spanId)).toEqual([...Array(7).fill(undefined), spanId])
  expect(spans()[0]?.attributes['messaging.kafka.message.tombstone']).toBe(true)
})

test("the producer's decision not to sample holds", async () => {
  const { cluster, reader } = await setUp()
  const { providers, spans } = startSdk()
  const { traceId, spanId } = producerOf(5)
  cluster.produce('orders', [{ headers: [{ key: 'traceparent', value: `00-${traceId}-${spanId}-00` }] }, traced(1)])
  const consumer = reader({ until: 'end' })
  instrument(consumer, providers)
  await collect(consumer)
  expect(spans()).toMatchObject([{ parentSpanContext: producerOf(1) }])
})

test('the global provider and propagator are used', async () => {
  const { cluster, reader } = await setUp()
  const { providers, spans } = startSdk()
  trace.setGlobalTracerProvider(providers.tracerProvider)
  propagation.setGlobalPropagator({
    fields: () => ['origin'],
    inject() {},
    extract: (context, carrier, getter) =>
      trace.setSpanContext(context, { ...producerOf(Number(getter.get(carrier, 'origin'))), traceFlags: 1 }),
  })
  onTestFinished(() => {
    trace.disable()
    propagation.disable()
  })
  cluster.produce('orders', [{ headers: [{ key: 'origin', value: '7' }] }])
  const consumer = reader({ until: 'end' })
  instrument(consumer)
  await collect(consumer)
  expect(spans()).toMatchObject([{ parentSpanContext: producerOf(7) }])
})

test("a poll's span ends at the next poll, and names only what its records share", async () => {
  const { cluster, member } = await setUp({ partitions: 2 })
  const { providers, spans, points } = startSdk()
  cluster.produce('orders', [traced(0), traced(1), traced(2, 1)])
  const consumer = member()
  instrument(consumer, providers)
  const records = await consumer.poll(Infinity, { minRecords: 3, maxWaitMs: 30_000 })
  records.length = 0
  expect(spans()).toEqual([])
  await consumer.poll(0)
  expect(spans()).toMatchObject([{ name: 'process orders', links: { length: 3 } }])
  expect(spans()[0]?.attributes).not.toHaveProperty([PARTITION])
  const consumed = await points('messaging.client.consumed.messages')
  expect(Object.fromEntries(consumed.map(({ attributes, value }) => [attributes[PARTITION], value]))).toEqual({
    0: 2,
    1: 1,
  })
})

test('batches() and pipeTo() have spans', async () => {
  const { reader } = await setUp({ records: 4 })
  const { providers, spans } = startSdk()
  const [batched, piped] = [reader({ until: 'end' }), reader({ until: 'end' })]
  instrument(batched, providers)
  instrument(piped, providers)
  await collect(batched.batches({ maxRecords: 2 }))
  await piped.pipeTo(new Writable({ objectMode: true, write: (_record, _encoding, done) => setImmediate(done) }))
  const counts = spans().map(({ attributes }) => attributes['messaging.batch.message_count'])
  expect(counts).toEqual([2, 2, ...Array(4).fill(undefined)])
})

test('a loop body that outlasts close() still has its span', async () => {
  const { reader } = await setUp({ records: 1 })
  const { providers, spans } = startSdk()
  const consumer = reader({ closeTimeoutMs: 1 })
  instrument(consumer, providers)
  await consumer[Symbol.asyncIterator]().next()
  await consumer.close()
  expect(spans()).toMatchObject([{ attributes: { 'odradek.outcome': 'left' } }])
})

test('lag and requests are measured, and collecting neither connects nor waits out an outage', async () => {
  const { cluster, member } = await setUp({ records: 10 })
  const { providers, points } = startSdk()
  const consumer = member({ requestTimeoutMs: 600_000, closeTimeoutMs: 1 })
  instrument(consumer, providers)
  expect(await points('odradek.lag')).toEqual([])
  expect(consumer.health().reason).toBe('not connected yet')

  await take(consumer, 4)
  await consumer.commit()
  await expect
    .poll(() => points('odradek.lag'))
    .toMatchObject([{ value: 6, attributes: { [PARTITION]: '0', 'messaging.consumer.group.name': 'billing' } }])
  const requests = await points('messaging.client.operation.duration')
  expect(new Set(requests.map(({ attributes }) => attributes['messaging.operation.name']))).toEqual(
    new Set(['poll', 'commit']),
  )

  cluster.intercept('ListOffsets', (call) => call.drop())
  expect(await points('messaging.client.consumed.messages')).toMatchObject([{ value: 4 }])
})

test('the lag of a partition goes to zero when it leaves, and when the consumer closes', async () => {
  const { cluster, add, reader } = await setUp({ records: 10 })
  const { providers, points } = startSdk()
  cluster.createTopic('refunds')
  add(4, { topic: 'refunds' })
  const consumer = reader({ topics: ['orders', 'refunds'] })
  instrument(consumer, providers)
  const lags = async () => (await points('odradek.lag')).map(({ value }) => value)
  consumer.pause()
  await consumer.poll(0)
  await expect.poll(lags).toEqual([10, 4])
  consumer.subscribe('orders')
  await expect.poll(lags).toEqual([10, 0])
  await consumer.close()
  expect([await lags(), await lags()].flat()).toEqual([0, 0, 0, 0])
})

test('a tracer that throws fails no record, and is reported once', async () => {
  const { member, committed } = await setUp({ records: 5 })
  const consumer = member({ until: 'end' })
  const broken = { startSpan: () => fail('no room'), startActiveSpan: () => fail() }
  instrument(consumer, { tracerProvider: { getTracer: () => broken } })
  const seen: bigint[] = []
  await consumer.run({ eachRecord: ({ offset }) => seen.push(offset) })
  expect([seen, committed()]).toEqual([range(0, 5).map(BigInt), [5]])
  expect(consumer.warnings).toMatchObject([coded('HOOK_FAILED', { message: expect.stringContaining('no room') })])
})

test('it can be turned on and off while records flow', async () => {
  const { reader } = await setUp({ records: 6 })
  const { providers, spans } = startSdk()
  const consumer = reader({ until: 'end' })
  let otel: ReturnType<typeof instrument> | undefined
  await consumer.run({
    async eachRecord({ offset }) {
      if (offset === 1n) otel = instrument(consumer, providers)
      if (offset === 3n) otel?.disable()
      await turn()
    },
  })
  expect(spans().map(({ attributes }) => attributes['messaging.kafka.offset'])).toEqual([2, 3])
})

test('wrong arguments are named', async () => {
  const consumer = (await setUp()).reader()
  const { tracer } = startSdk()
  expect(() => instrument({} as never)).toThrow('must be a Consumer, ShareConsumer or Producer')
  expect(() => instrument(consumer, { tracerProvider: tracer as never })).toThrow('"tracerProvider" must be')
  expect(() => instrument(consumer, { tracer } as never)).toThrow('"tracer"')
  instrument(consumer)
  expect(() => instrument(consumer)).toThrow('already instrumented')
})

import { json, string } from 'odradek'
import { expect, test } from 'vitest'
import { work } from './queue.ts'
import { pass, passUntil, virtualQueue } from './virtual.ts'

test.each([true, false])('a connection that holds a long lock stays open (renewal: %s)', async (renew) => {
  const config = { 'share.record.lock.duration.ms': 600_000, 'share.renew.acknowledge.enable': renew }
  const { consumer, warnings, accepted } = (await virtualQueue(1, config)).member()
  void consumer.run({ eachRecord: () => work(290_000) })
  await pass(290_000)
  await accepted(1)
  expect([consumer.stats().records, warnings]).toEqual([1, []])
})

test('on a link of 12 kB/s, no fetch times out and no record uses up a delivery', async () => {
  const { kafka, member } = await virtualQueue(0)
  kafka.produce(
    'jobs',
    Array.from({ length: 2000 }, () => Buffer.alloc(1000)),
  )
  kafka.intercept('ShareFetch', async (call) => {
    const { responses } = await call.next()
    await work((responses[0]?.partitions[0]?.records?.length ?? 0) / 12)
  })
  const { consumer, warnings, accepted } = member()
  const counts = new Set()
  void consumer.run({ eachRecord: ({ deliveryCount }) => counts.add(deliveryCount) })
  await accepted(2000, 300_000)
  expect([[...counts], warnings]).toEqual([[1], []])
})

test('records on their last delivery are still handled after their connection is lost', async () => {
  const { kafka, member } = await virtualQueue(50, { 'share.delivery.count.limit': 2 })
  const first = member({ closeTimeoutMs: 0 }).consumer
  void first.run({ concurrency: 50, eachRecord: () => work(1000) })
  await passUntil(() => first.stats().records === 50)
  await Promise.all([first.close(), pass(2000)])
  const { consumer } = member()
  const done = new Set()
  void consumer.run({
    async eachRecord({ offset }, { signal }) {
      if (offset === 20n) kafka.dropConnections()
      await work(offset === 20n ? 1000 : 1)
      if (!signal.aborted) done.add(offset)
    },
  })
  await passUntil(() => done.size === 50)
  expect(consumer.stats().lost).toBeGreaterThan(1)
})

test('a handler cannot transfer the memory that other records are in', async () => {
  const { kafka, member } = await virtualQueue(0)
  kafka.produce(
    'jobs',
    Array.from({ length: 200 }, () => Buffer.alloc(1000)),
  )
  const { consumer, accepted } = member()
  const lengths = new Set()
  void consumer.run({
    eachRecord({ value }) {
      lengths.add(value.length)
      try {
        structuredClone(value, { transfer: [value.buffer] })
      } catch {
        // Newer Node refuses, and older Node copies.
      }
    },
  })
  await accepted(200)
  expect([...lengths]).toEqual([1000])
})

test('each topic has its own deserializers', async () => {
  const { kafka, member } = await virtualQueue(1)
  kafka.createTopic('notes')
  kafka.produce('notes', ['0'])
  const deserializers = { topics: { jobs: { value: json() }, notes: { value: string() } } }
  const { consumer, accepted } = member({ topics: ['jobs', 'notes'], deserializers })
  const values = {}
  void consumer.run({ eachRecord: ({ topic, value }) => (values[topic] = value) })
  await accepted(2)
  expect(values).toEqual({ jobs: 0, notes: '0' })
  expect(() => consumer.subscribe('other')).toThrow('has no deserializers for "other"')
})

test('a loop that hangs is stuck', async () => {
  const { consumer } = (await virtualQueue(2)).member({ maxProcessingMs: 10_000 })
  void consumer[Symbol.asyncIterator]().next()
  await pass(9000)
  expect(consumer.health()).toMatchObject({ live: true, reason: 'working' })
  await pass(4000)
  expect(consumer.health()).toMatchObject({ live: false, reason: expect.stringContaining('stuck') })
})

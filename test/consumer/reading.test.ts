import { describe, expect, test } from 'vitest'
import { after, coded, collect, fail, offsetsOf, P0, range, setUp, take, waitFor } from './support.ts'

describe('every way to read', () => {
  const ways = {
    records: (consumer) => collect(consumer),
    batches: async (consumer) => (await collect<any>(consumer.batches())).flatMap(({ records }) => records),
    async poll(consumer) {
      const records: unknown[] = []
      while (!consumer.isClosed) records.push(...(await consumer.poll(50)))
      return records
    },
    async eachRecord(consumer) {
      const records: unknown[] = []
      await consumer.run({ eachRecord: (record) => records.push(record) })
      return records
    },
    async eachBatch(consumer) {
      const records: unknown[] = []
      await consumer.run({ concurrency: 3, eachBatch: async (batch) => records.push(...batch.records) })
      return records
    },
  }

  test.each(Object.keys(ways))('%s gives each partition in order, commits its end and leaves', async (way) => {
    const { member, committed, members } = await setUp({ partitions: 3, records: 2500, brokers: 2 })
    const records = await ways[way](member({ until: 'end' }))
    for (const partition of range(0, 3)) {
      expect(offsetsOf(records.filter((record) => record.partition === partition))).toEqual(range(0, 2500))
    }
    expect(committed()).toEqual([2500, 2500, 2500])
    expect(members()).toEqual([])
  })

  test.each(Object.keys(ways))('%s rejects when the brokers cannot be reached', async (way) => {
    const { cluster, member } = await setUp()
    await cluster.stopBroker(1)
    await expect(ways[way](member())).rejects.toMatchObject(coded('BROKERS_UNREACHABLE'))
  })

  test.each(Object.keys(ways))('%s is refused beside another read, which goes on', async (way) => {
    const { reader, add } = await setUp()
    const consumer = reader()
    const first = consumer.poll(Infinity)
    await expect(ways[way](consumer)).rejects.toMatchObject(coded('INVALID_STATE'))
    add(1)
    expect(offsetsOf(await first)).toEqual([0])
  })

  test.each(Object.keys(ways))('%s lets timers run while it works through a backlog', async (way) => {
    const { reader } = await setUp({ records: 3000 })
    const decodedAtTicks = new Set<number>()
    let decoded = 0
    const value = () => {
      for (const until = performance.now() + 0.02; performance.now() < until; );
      return ++decoded
    }
    const timer = setInterval(() => decodedAtTicks.add(decoded), 1)
    await ways[way](reader({ until: 'end', deserializers: { value } })).finally(() => clearInterval(timer))
    expect([...decodedAtTicks].filter((count) => count > 0 && count < 3000)).not.toEqual([])
  })
})

test('a record is a plain object, and a batch names its partition and high watermark', async () => {
  const { cluster, reader } = await setUp()
  const headers = [{ key: 'h', value: Buffer.from('1') }]
  cluster.produce('orders', [{ key: 'k', value: 'v', timestamp: 1234, headers }])
  const [key, value] = [Buffer.from('k'), Buffer.from('v')]
  const record = { ...P0, offset: 0n, timestamp: 1234, timestampType: 'CreateTime', key, value, headers }
  const batches = await collect(reader({ until: 'end', deserializers: undefined }).batches())
  expect(batches).toStrictEqual([{ ...P0, records: [record], highWatermark: 1n }])
})

test('poll gives [] on timeout, and polls that do not wait still get records', async () => {
  const { reader, add } = await setUp()
  const consumer = reader()
  expect(await consumer.poll(10)).toEqual([])
  add(2)
  let records = await consumer.poll(0)
  while (records.length === 0) records = await consumer.poll(0)
  expect(offsetsOf(records)).toEqual([0, 1])
})

test('a batch that the application empties is still committed', async () => {
  const { member, committed } = await setUp({ records: 10 })
  for await (const { records } of member({ until: 'end' }).batches()) records.length = 0
  expect(committed()).toEqual([10])
})

test('run takes over from a poll that holds nothing, without losing what the poll had buffered', async () => {
  const { reader, add } = await setUp()
  add(10, { keys: 2 })
  const consumer = reader({ until: 'end' })
  await take(consumer, 3)
  consumer.pause()
  expect(await consumer.poll(0)).toEqual([])
  consumer.resume()
  const seen: number[] = []
  await consumer.run({ ordering: 'key', eachRecord: ({ offset }) => seen.push(Number(offset)) })
  expect(seen.sort((a, b) => a - b)).toEqual(range(3, 10))
})

describe('a record is done', () => {
  test('in a loop, only when the next is asked for', async () => {
    const { member, committed } = await setUp({ records: 10 })
    const consumer = member({ autoCommitIntervalMs: 1 })
    for await (const { offset } of consumer) {
      if (offset < 4n) continue
      await waitFor(() => committed()[0] === 4)
      await after(consumer, 'heartbeat')
      expect(committed()).toEqual([4])
      break
    }
    expect(committed()).toEqual([4])
  })

  test('under poll, only at the next call', async () => {
    const { member, committed } = await setUp({ records: 10 })
    const consumer = member({ autoCommitIntervalMs: 1 })
    await take(consumer, 3)
    await after(consumer, 'heartbeat')
    expect(committed()).toEqual([])
    await take(consumer, 3)
    await expect.poll(committed).toEqual([3])
  })

  test('never by a throw, in a loop over records or batches', async () => {
    const { member, committed } = await setUp({ records: 10 })
    await expect(async () => {
      for await (const { offset } of member()) if (offset === 2n) fail()
    }).rejects.toThrow('boom')
    expect(committed()).toEqual([2])
    await expect(async () => {
      for await (const { records } of member().batches({ maxRecords: 3 })) if (records[0].offset === 5n) fail()
    }).rejects.toThrow('boom')
    expect(committed()).toEqual([5])
  })
})

describe('fill', () => {
  const sizes = (batches) => batches.map(({ records }) => records.length)

  test('cuts to maxRecords, and gives the rest at the end without waiting', async () => {
    const { reader } = await setUp({ records: 5000 })
    const fill = { minRecords: 1500, maxRecords: 1500, maxWaitMs: 600_000 }
    expect(sizes(await collect(reader({ until: 'end' }).batches(fill)))).toEqual([1500, 1500, 1500, 500])
  })

  test('waits for minRecords over several fetches', async () => {
    const { reader, add } = await setUp({ records: 4 })
    const consumer = reader()
    const batches = consumer.batches({ minRecords: 6, maxWaitMs: 600_000 })
    const batch = batches.next()
    await after(consumer, 'fetch')
    add(2)
    expect(offsetsOf((await batch).value.records)).toEqual(range(0, 6))
    await batches.return?.()
  })

  test('gives what there is after maxWaitMs', async () => {
    const { reader } = await setUp({ partitions: 2, records: 4 })
    const consumer = reader()
    const startedAt = performance.now()
    const seen: number[] = []
    await consumer.run({
      minRecords: 100,
      maxWaitMs: 100,
      eachBatch: ({ records }) => seen.push(records.length) === 2 && consumer.stop(),
    })
    expect(seen).toEqual([4, 4])
    expect(performance.now() - startedAt).toBeGreaterThanOrEqual(100)
  })

  test('counts all partitions under poll, whose timeout gives what there is', async () => {
    const { reader, add } = await setUp({ partitions: 3, records: 4 })
    const consumer = reader()
    expect(await consumer.poll(Infinity, { minRecords: 12, maxWaitMs: 600_000 })).toHaveLength(12)
    add(2)
    await after(consumer, 'fetch')
    expect(await consumer.poll(20, { minRecords: 12, maxWaitMs: 600_000 })).toHaveLength(2)
  })

  test.each(['batches', 'poll'])('of %s is cut short by a full budget', async (way) => {
    const { reader, add } = await setUp({ partitions: 2 })
    for (const partition of [0, 1]) add(2000, { partition, bytes: 500 })
    const consumer = reader({ maxBufferedBytes: 200_000 })
    const fill = { minRecords: 1_000_000, maxWaitMs: 600_000 }
    const batches = consumer.batches(fill)
    for (let count = 0; count < 3000; ) {
      const records = way === 'poll' ? await consumer.poll(Infinity, fill) : (await batches.next()).value.records
      expect(records.length).toBeLessThan(600)
      count += records.length
    }
    await batches.return?.()
  })
})

test('a slow reader gets a deep backlog whole, within the budget', async () => {
  const { reader, add } = await setUp({ partitions: 4, brokers: 2 })
  for (const partition of range(0, 4)) add(2000, { partition, bytes: 1000 })
  const consumer = reader({ until: 'end', maxBufferedBytes: 512 * 1024 })
  let count = 0
  let peak = 0
  for await (const { records } of consumer.batches({ maxRecords: 100 })) {
    count += records.length
    await new Promise((resolve) => setTimeout(resolve, 1))
    peak = Math.max(peak, consumer.stats().bufferedBytes)
  }
  expect(count).toBe(8000)
  expect(peak).toBeLessThan(1024 * 1024)
  expect(consumer.stats().bufferedBytes).toBe(0)
})

import { describe, expect, test } from 'vitest'
import {
  after,
  coded,
  collect,
  deferred,
  fail,
  offsetsOf,
  P0,
  P1,
  range,
  setUp,
  take,
  turn,
  waitFor,
} from './support.ts'

describe('seek', () => {
  test('goes to an offset, either end or a time', async () => {
    const { cluster, reader, add } = await setUp()
    cluster.produce(
      'orders',
      range(0, 10).map((n) => ({ value: 'x', timestamp: 1000 * n })),
    )
    cluster.deleteRecords('orders', 0, 2)
    const consumer = reader()
    await take(consumer, 1)
    for (const [offset, expected] of [
      [7n, 7],
      ['earliest', 2],
      [new Date(4500), 5],
    ] as const) {
      consumer.seek({ ...P0, offset })
      expect(offsetsOf(await take(consumer, 1))).toEqual([expected])
    }
    for (const offset of ['latest', new Date(2 ** 42)] as const) {
      consumer.seek({ ...P0, offset: 2n })
      consumer.seek({ ...P0, offset })
      const end = cluster.describeTopic('orders').partitions[0].endOffset
      await expect.poll(() => consumer.position(P0)).toBe(end)
      add(1)
      expect((await take(consumer, 1))[0].offset).toBe(end)
    }
  })

  test('in a loop body decides the very next record', async () => {
    const { reader } = await setUp({ records: 200 })
    const consumer = reader({ until: 'end' })
    const seen: number[] = []
    for await (const { offset } of consumer) {
      if (seen.push(Number(offset)) === 101) consumer.seek({ ...P0, offset: 98n })
      if (seen.length === 103) consumer.seek({ ...P0, offset: 198n })
    }
    expect(seen).toEqual([...range(0, 101), 98, 99, 198, 199])
  })

  test.each(['partition', 'key', 'none'] as const)(
    'in a handler voids the rest, with ordering %s',
    async (ordering) => {
      const { member, add, committed } = await setUp()
      add(10, { keys: 1 })
      const consumer = member({ until: 'end' })
      const seen: number[] = []
      await consumer.run({
        ordering,
        async eachRecord({ offset }) {
          await turn()
          if (seen.push(Number(offset)) !== 4) return
          consumer.seek({ ...P0, offset: 2n })
          fail('a voided record is not retried')
        },
      })
      expect([seen, committed()]).toEqual([[0, 1, 2, 3, ...range(2, 10)], [10]])
    },
  )

  test('in onAssigned wins over the commit', async () => {
    const { member } = await setUp({ records: 10 })
    await collect(member({ until: 'end' }))
    const consumer = member({ until: 'end', onAssigned: ([tp]) => consumer.seek({ ...tp, offset: 8n }) })
    expect(offsetsOf(await collect(consumer))).toEqual([8, 9])
  })

  test('drops the reply to a fetch in flight, for two partitions in one tick', async () => {
    const { cluster, reader } = await setUp({ partitions: 2, records: 10 })
    const [held, release] = [deferred(), deferred()]
    cluster.intercept('Fetch', (call) => call.next().then(() => (held.resolve(), release.promise)), {
      times: 1,
    })
    const consumer = reader({ until: 'end' })
    const reading = collect(consumer)
    await held.promise
    consumer.seek({ ...P0, offset: 9n })
    consumer.seek({ ...P1, offset: 8n })
    release.resolve()
    const places = (await reading).map(({ partition, offset }) => `${partition}:${offset}`)
    expect(places.sort()).toEqual(['0:9', '1:8', '1:9'])
  })

  test.each([
    [2n, 2],
    ['earliest', 0],
    ['latest', 10],
  ] as const)('to %s is what gets committed', async (offset, stored) => {
    const { member, committed } = await setUp({ records: 10 })
    const manual = member({ autoCommit: false })
    await manual.commit(await take(manual, 5))
    manual.seek({ ...P0, offset })
    await manual.commit()
    expect(committed()).toEqual([stored])
    await manual.commitOffsets([{ ...P0, nextOffset: 5n }])
    await manual.close()

    const closing = member()
    await take(closing, 2)
    closing.seek({ ...P0, offset })
    await closing.close()
    expect(committed()).toEqual([stored])
  })

  test('before connecting works without a group, and in a group says where to call it', async () => {
    const { reader, member } = await setUp({ records: 5 })
    const consumer = reader({ until: 'end' })
    consumer.seek({ ...P0, offset: 3n })
    expect(offsetsOf(await collect(consumer))).toEqual([3, 4])
    expect(() => member().seek({ ...P0, offset: 3n })).toThrow(/onAssigned/)
    const wrong = reader()
    wrong.seek({ ...P1, offset: 3n })
    await expect(collect(wrong)).rejects.toMatchObject(coded('PARTITION_NOT_OWNED', P1))
  })
})

describe('pause', () => {
  test.each(['loop', 'partition', 'key'] as const)('holds from the next delivery, under %s', async (way) => {
    const { reader, add } = await setUp()
    add(300, { keys: 1 })
    const consumer = reader({ until: 'end' })
    const seen: number[] = []
    const eachRecord = ({ offset }) => seen.push(Number(offset)) === 150 && consumer.pause([P0])
    const reading = (async () => {
      if (way !== 'loop') return consumer.run({ ordering: way, eachRecord })
      for await (const record of consumer) eachRecord(record)
    })()
    await waitFor(() => seen.length >= 150 && consumer.stats().bufferedBytes === 0)
    expect([seen.length, consumer.paused(), consumer.position(P0)]).toEqual([150, [P0], 150n])
    consumer.resume()
    await reading
    expect(seen).toEqual(range(0, 300))
  })

  test('frees the budget for other partitions', async () => {
    const { reader, add } = await setUp({ partitions: 2 })
    add(1000, { bytes: 1000 })
    const consumer = reader({ maxBufferedBytes: 64 * 1024 })
    await take(consumer, 1)
    consumer.pause([P0])
    add(1000, { partition: 1, bytes: 1000 })
    expect(new Set((await take(consumer, 1000)).map(({ partition }) => partition))).toEqual(new Set([1]))
    consumer.resume([P0])
    expect(offsetsOf(await take(consumer, 999))).toEqual(range(1, 1000))
  })

  test('frees the buffer in front of a record that cannot be deserialized', async () => {
    const { reader } = await setUp({ records: 10 })
    const value = (bytes: Buffer) => (String(bytes) === '1' ? fail() : 0)
    const consumer = reader({ deserializers: { value }, onFailure: () => 'skip' })
    await take(consumer, 1)
    consumer.pause()
    await consumer.poll(0)
    await waitFor(() => consumer.stats().bufferedBytes === 0, 'the buffer to be freed', 10_000)
    consumer.resume()
    expect(offsetsOf(await take(consumer, 8))).toEqual(range(2, 10))
  })

  test('holds back the reply to a fetch in flight', async () => {
    const { cluster, member } = await setUp({ records: 3 })
    const consumer = member()
    cluster.intercept('Fetch', () => consumer.pause(), { times: 1 })
    let records: unknown
    const polling = take(consumer, 3).then((taken) => (records = taken))
    await after(consumer, 'fetch', 1)
    await after(consumer, 'heartbeat')
    expect(records).toBeUndefined()
    consumer.resume()
    expect(offsetsOf(await polling)).toEqual([0, 1, 2])
  })

  test('with no argument covers future partitions, and survives a loss', async () => {
    const { cluster, member, members } = await setUp({ partitions: 2, records: 3 })
    const consumer = member()
    consumer.pause()
    consumer.resume([P1])
    expect(consumer.paused()).toEqual([])
    expect((await take(consumer, 3)).map(({ partition }) => partition)).toEqual([1, 1, 1])
    cluster.expireMember('billing', members()[0].memberId)
    await waitFor(() => consumer.assignment().length === 0)
    expect((await take(consumer, 3)).map(({ partition }) => partition)).toEqual([1, 1, 1])
    expect([consumer.paused(), await consumer.poll(30)]).toEqual([[P0], []])
  })
})

test('position is the offset after the last record handed out', async () => {
  const { reader } = await setUp({ records: 10 })
  const consumer = reader({ until: 'end' })
  expect(consumer.position(P0)).toBeUndefined()
  for await (const record of consumer) expect(consumer.position(record)).toBe(record.offset + 1n)
  expect(consumer.position(P0)).toBeUndefined()
})

describe('caughtUp', () => {
  test('resolves once what was there is done, markers and empty partitions included', async () => {
    const { cluster, reader } = await setUp({ partitions: 2 })
    cluster.produce(
      'orders',
      range(0, 20).map(() => ({ partition: 0, value: 'x' })),
      { transaction: 'commit' },
    )
    const consumer = reader()
    let done = 0
    const running = consumer.run({ eachRecord: () => turn().then(() => done++) })
    await consumer.caughtUp()
    expect(done).toBe(20)
    await Promise.all([consumer.close(), running])
  })

  test('resolves for a member with no partitions, and rejects if the consumer closes first', async () => {
    const { member } = await setUp({ records: 1 })
    const owner = member()
    const behind = owner.caughtUp().catch((error) => error)
    await waitFor(() => owner.assignment().length === 1)
    const idle = member()
    await idle.caughtUp()
    expect(idle.assignment()).toEqual([])
    await owner.close()
    expect(await behind).toMatchObject(coded('CLOSED'))
  })
})

import { describe, expect, test } from 'vitest'
import {
  after,
  coded,
  collect,
  deferred,
  offsetsOf,
  P0,
  P1,
  PROTOCOLS,
  range,
  setUp,
  take,
  waitFor,
} from './support.ts'

const placesOf = (records) => records.map(({ topic, partition, offset }) => `${topic}-${partition}@${offset}`).sort()
const timed = range(0, 10).map((n) => ({ partition: 0, value: 'x', timestamp: 1000 * n }))

describe('from', () => {
  test.each([
    ['latest', 10],
    [new Date(6500), 7],
  ] as const)('%s is committed before the first fetch', async (from, start) => {
    const { cluster, member, committed, add } = await setUp()
    cluster.produce('orders', timed)
    const atFirstFetch = deferred<number[]>()
    cluster.intercept('Fetch', () => atFirstFetch.resolve(committed()), { times: 1 })
    const consumer = member({ from, autoCommit: false })
    await consumer.connect()
    add(2)
    expect(await atFirstFetch.promise).toEqual([start])
    await consumer.close()
    expect(offsetsOf(await collect(member({ from, until: 'end' })))).toEqual(range(start, 12))
  })

  test.each(['classic', 'consumer'] as const)(
    "'latest' starts a partition at its beginning if it was added just before a %s member joined a running group",
    async (groupProtocol) => {
      const { cluster, member } = await setUp({ records: 10 })
      const options = { from: 'latest', groupProtocol, metadataMaxAgeMs: 600_000 } as const
      const first = member(options)
      await first.connect()
      await waitFor(() => first.health().ready)
      cluster.addPartitions('orders', 2)
      cluster.produce('orders', [{ partition: 1, value: 'early' }])
      const second = member(options)
      await second.connect()
      await first.close()
      expect(await take(second, 1)).toMatchObject([{ partition: 1, offset: 0n }])
    },
  )

  test("'latest' starts later partitions and topics at their beginning", async () => {
    const { cluster, member, add } = await setUp({ records: 5 })
    const consumer = member({ from: 'latest', topics: ['orders', 'missing', /^audit/] })
    await consumer.connect()
    cluster.addPartitions('orders', 2)
    add(1, { partition: 1 })
    for (const topic of ['audit', 'missing']) {
      cluster.createTopic(topic)
      add(1, { topic })
    }
    expect(placesOf(await take(consumer, 3))).toEqual(['audit-0@0', 'missing-0@0', 'orders-1@0'])
  })

  test('is not used while the commit is unknown', async () => {
    const { cluster, member, add } = await setUp({ records: 5 })
    await collect(member({ until: 'end' }))
    add(2)
    cluster.intercept('OffsetFetch', (call) => call.fail('COORDINATOR_LOAD_IN_PROGRESS'), { times: 2 })
    expect(offsetsOf(await collect(member({ from: 'latest', until: 'end' })))).toEqual([5, 6])
  })
})

describe('until', () => {
  test("'end' is taken once, at connect", async () => {
    const { member, add, committed } = await setUp({ partitions: 2 })
    add(5)
    const consumer = member({ until: 'end' })
    await consumer.connect()
    for (const partition of [0, 1]) add(5, { partition })
    expect([offsetsOf(await collect(consumer)), committed()]).toEqual([range(0, 5), [5]])
  })

  test('a Date ends inside a batch, and before the start gives nothing', async () => {
    const { cluster, reader } = await setUp()
    cluster.produce('orders', timed)
    const between = (from: number, until: number) => collect(reader({ from: new Date(from), until: new Date(until) }))
    expect(offsetsOf(await between(2000, 5000))).toEqual([2, 3, 4])
    expect(await between(7000, 5000)).toEqual([])
  })

  test('stops at an open transaction, unless it reads uncommitted records', async () => {
    const { cluster, member, reader, add, committed } = await setUp({ records: 2 })
    cluster.produce('orders', ['aborted'], { transaction: 'abort' })
    cluster.beginTransaction().produce('orders', ['open'])
    add(1)
    expect([offsetsOf(await collect(member({ until: 'end' }))), committed()]).toEqual([[0, 1], [4]])
    expect(offsetsOf(await collect(reader({ until: 'end', isolation: 'read_uncommitted' })))).toEqual([0, 1, 2, 4, 5])
  })

  test('fails on a missing topic or partition', async () => {
    const { member, bare } = await setUp()
    const missing = member({ until: 'end', topics: ['orders', 'odrers'] })
    await expect(collect(missing)).rejects.toMatchObject(coded('TOPIC_NOT_FOUND', { topic: 'odrers' }))
    await expect(collect(bare({ until: 'end', partitions: [P1] }))).rejects.toMatchObject(coded('TOPIC_NOT_FOUND', P1))
  })

  describe.each(PROTOCOLS)('under the %s protocol', (groupProtocol) => {
    test('ends at once when nothing is left, empty or matched', async () => {
      const { member, add } = await setUp({ partitions: 2 })
      expect(await collect(member({ groupProtocol, until: 'end' }))).toEqual([])
      add(3)
      expect(await collect(member({ groupProtocol, until: 'end' }))).toHaveLength(3)
      expect(await collect(member({ groupProtocol, until: 'end' }))).toEqual([])
      expect(await collect(member({ groupProtocol, until: 'end', topics: /^none/ }))).toEqual([])
    })

    test('several members read everything once, and an idle one waits for the rest', async () => {
      const { member, committed } = await setUp({ partitions: 2, records: 50 })
      const all = range(0, 3).map(() => member({ groupProtocol, until: 'end' }))
      for (const each of all) each.pause()
      const reading = all.map((each) => collect(each))
      await expect.poll(() => all.map((each) => each.assignment().length).sort((a, b) => a - b)).toEqual([0, 1, 1])
      const [fast, slow] = all.filter((each) => each.assignment().length === 1)
      fast.resume()
      await expect.poll(committed).toEqual([50])
      await after(slow, 'heartbeat')
      expect(all.map((each) => each.health().live)).toEqual([true, true, true])
      for (const each of all) each.resume()
      const records = (await Promise.all(reading)).flat()
      expect([records.length, new Set(placesOf(records)).size, committed()]).toEqual([100, 100, [50, 50]])
    })

    test('a newcomer waits for the partition that is on its way to it', async () => {
      const { member } = await setUp({ partitions: 2, records: 5 })
      const holder = member({ groupProtocol, autoCommit: false })
      await holder.poll(Infinity, { minRecords: 10, maxWaitMs: 600_000 })
      const newcomer = member({ groupProtocol, until: 'end', autoCommit: false })
      const seen: unknown[] = []
      const running = newcomer.run({ eachRecord: (record) => seen.push(record) })
      const caughtUp = newcomer.caughtUp().then(
        () => seen.length,
        () => 'closed',
      )
      let early: unknown
      void Promise.race([running, caughtUp]).then(() => (early = 'ended'))
      await after(holder, 'heartbeat', 20)
      expect(early).toBeUndefined()
      await holder.close()
      await running
      expect(seen.length).toBeGreaterThanOrEqual(5)
      expect(await caughtUp).not.toBe(0)
    })

    test('with autoCommit off, only owned partitions count', async () => {
      const { member, committed } = await setUp({ partitions: 2, records: 5 })
      const [bounded, other] = [member({ groupProtocol, until: 'end', autoCommit: false }), member({ groupProtocol })]
      bounded.pause()
      const reading = collect(bounded)
      await waitFor(() => bounded.assignment().length === 2)
      await other.connect()
      await waitFor(() => other.assignment().length === 1)
      bounded.resume()
      expect([offsetsOf(await reading), committed()]).toEqual([range(0, 5), []])
    })
  })
})

describe('topics', () => {
  test.each(['reader', 'member'] as const)('a %s follows patterns, but not to the dead-letter topic', async (kind) => {
    const world = await setUp({ records: 1 })
    const { cluster, add } = world
    cluster.createTopic('orders.dead')
    add(1, { topic: 'orders.dead' })
    const consumer = world[kind]({ topics: /^orders/g, deadLetterTopic: 'orders.dead' })
    expect(placesOf(await take(consumer, 1))).toEqual(['orders-0@0'])
    cluster.createTopic('orders.eu')
    add(1, { topic: 'orders.eu' })
    expect(placesOf(await take(consumer, 1))).toEqual(['orders.eu-0@0'])
    expect(consumer.assignment().map(({ topic }) => topic)).toEqual(['orders', 'orders.eu'])
  })

  test.each(['reader', 'member'] as const)('a %s warns of a missing topic, and waits for it', async (kind) => {
    const world = await setUp()
    const consumer = world[kind]({ topics: 'later' })
    await consumer.connect()
    expect(consumer.warnings).toMatchObject([coded('TOPIC_NOT_FOUND', { topic: 'later' })])
    world.cluster.createTopic('later')
    world.add(1, { topic: 'later' })
    expect(placesOf(await take(consumer, 1))).toEqual(['later-0@0'])
  })

  test.each(PROTOCOLS)('subscribe sets and replaces them, committing what it gives up (%s)', async (groupProtocol) => {
    const { cluster, bare, add, committed } = await setUp({ records: 2 })
    cluster.createTopic('audit')
    add(1, { topic: 'audit' })
    const consumer = bare({ groupId: 'billing', groupProtocol })
    consumer.subscribe('orders')
    await take(consumer, 2)
    consumer.subscribe(['audit'])
    expect(placesOf(await take(consumer, 1))).toEqual(['audit-0@0'])
    expect([consumer.assignment(), committed()]).toEqual([[{ topic: 'audit', partition: 0 }], [2]])
    consumer.subscribe([])
    while (consumer.assignment().length > 0) await consumer.poll(10)
    expect(committed()).toEqual([1, 2])
  })

  test("connect() fixes 'latest' for topics that replace others while it is connecting", async () => {
    const { cluster, bare, add } = await setUp({ records: 2 })
    cluster.createTopic('audit')
    const consumer = bare({ topics: 'audit', from: 'latest' })
    const connecting = consumer.connect()
    consumer.subscribe('orders')
    await connecting
    add(1)
    await expect.poll(() => consumer.position(P0)).toBeDefined()
    expect(consumer.position(P0)).toBe(2n)
  })

  test.each([[undefined], [[]]])('a read with topics %j warns, and starts at subscribe()', async (topics) => {
    const { bare } = await setUp({ records: 1 })
    const consumer = bare({ topics })
    expect([await consumer.poll(10), consumer.warnings]).toMatchObject([[], [coded('INVALID_STATE')]])
    consumer.subscribe('orders')
    expect(await take(consumer, 1)).toHaveLength(1)
  })
})

describe('manual assignment', () => {
  test('reads just those partitions, from their offsets', async () => {
    const { bare } = await setUp({ partitions: 3, records: 3 })
    const consumer = bare({ until: 'end', partitions: [{ ...P0, offset: 2n }, P1] })
    expect(() => consumer.subscribe('orders')).toThrow(/partitions/)
    expect(placesOf(await collect(consumer))).toEqual(['orders-0@2', 'orders-1@0', 'orders-1@1', 'orders-1@2'])
  })

  test('with a group, commits and resumes without joining', async () => {
    const { bare, add, count } = await setUp({ records: 3 })
    const joins = count('JoinGroup')
    const read = () => collect(bare({ groupId: 'billing', until: 'end', partitions: [P0] }))
    await read()
    add(1)
    expect([offsetsOf(await read()), joins.calls]).toEqual([[3], 0])
  })

  test('fails if the group has running members', async () => {
    const { bare, member } = await setUp({ records: 3 })
    await take(member(), 1)
    const outsider = bare({ groupId: 'billing', partitions: [P0], autoCommitIntervalMs: 1 })
    await expect(collect(outsider)).rejects.toMatchObject(coded('COMMIT_FAILED'))
    const brief = bare({ groupId: 'billing', partitions: [P0], until: 'end' })
    await expect(collect(brief)).rejects.toMatchObject(coded('COMMIT_FAILED'))
  })

  test('a hook may ask for commits after a stop that overtakes connecting', async () => {
    const { cluster, bare } = await setUp()
    cluster.intercept('ListOffsets', (call) => call.drop())
    let stored: unknown
    const consumer = bare({
      groupId: 'billing',
      partitions: [P0],
      from: 'latest',
      async onAssigned() {
        consumer.stop()
        stored = await consumer.committed()
      },
    })
    expect([await collect(consumer), stored]).toEqual([[], []])
  }, 15_000)
})

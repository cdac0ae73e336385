// No commit passes a record that is not done, whatever the application does with its records.
import { compose, PassThrough, Readable, Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { describe, expect, test } from 'vitest'
import { after, coded, collect, deferred, fail, offsetsOf, P0, range, setUp, take, turn, waitFor } from '../support.ts'

describe('a record that the application edits', () => {
  test('moves no commit in a loop', async () => {
    const { member, committed } = await setUp({ records: 10 })
    const loop = async () => {
      for await (const record of member()) if (++record.offset === 6n) fail()
    }
    await expect(loop()).rejects.toThrow('boom')
    expect(committed()).toEqual([5])
  })

  test.each([
    (record) => (record.offset += 1n),
    (record) => (record.offset = Number(record.offset)),
    (record) => Object.assign(record, { topic: 'other', partition: 7 }),
  ])('is committed where it is in the log (%#)', async (edit) => {
    const { member, committed } = await setUp({ records: 10 })
    const consumer = member({ autoCommit: false })
    const records = await take(consumer, 10)
    records.forEach(edit)
    await consumer.commit(records[4])
    expect(committed()).toEqual([5])
  })
})

describe('streams', () => {
  const sink = () => new Writable({ objectMode: true, write: (_, __, done) => done() })
  async function* through(source) {
    yield* source
  }

  test.each([
    ['pipeline', (consumer) => pipeline(consumer, sink())],
    ['pipeline of batches', (consumer) => pipeline(consumer.batches(), sink())],
    ['pipeline through a generator', (consumer) => pipeline(consumer, through, sink())],
    ['pipeline to a web stream', (consumer) => pipeline(consumer, new WritableStream())],
    ['Readable.from', (consumer) => pipeline(Readable.from(consumer), sink())],
    ['Readable.from a generator', (consumer) => pipeline(Readable.from(through(consumer)), sink())],
    ['ReadableStream.from', (consumer) => ReadableStream.from(consumer).pipeTo(new WritableStream())],
  ])('%s is refused with the cure, unless nothing is committed by itself', async (_, read) => {
    const { member, reader, committed } = await setUp({ records: 30 })
    const refusal = coded('INVALID_STATE', { message: expect.stringContaining('pipeTo') })
    await expect(async () => read(member({ until: 'end' }))).rejects.toMatchObject(refusal)
    await read(member({ until: 'end', autoCommit: false }))
    await read(reader({ until: 'end' }))
    expect(committed()).toEqual([])
  })

  test('a loop that a stream’s event starts is a loop', async () => {
    const { member } = await setUp({ records: 3 })
    const records = await new Promise((resolve) => {
      Readable.from(['go']).on('data', () => resolve(collect(member({ until: 'end' }))))
    })
    expect(records).toHaveLength(3)
  })

  test.each([
    ['a transform', () => new PassThrough({ objectMode: true })],
    ['a composed stream', () => compose(new PassThrough({ objectMode: true }), sink())],
    ['a web transform', () => new TransformStream().writable],
  ])('pipeTo refuses %s', async (_, create) => {
    const { member } = await setUp()
    await expect(member().pipeTo(create())).rejects.toMatchObject(coded('INVALID_OPTION', { message: /last stream/ }))
  })

  test('pipeTo commits what a web stream has written, and no more', async () => {
    const { member, committed } = await setUp({ records: 50 })
    const stream = new WritableStream({
      write: ({ offset }) => turn().then(() => (offset === 20n ? fail() : undefined)),
    })
    await expect(member().pipeTo(stream)).rejects.toMatchObject(coded('HANDLER_FAILED'))
    expect(committed()).toEqual([20])
  })
})

describe.each(['key', 'none'] as const)('under ordering %s', (ordering) => {
  test('handlers that pause and seek to their own records pass none', async () => {
    const { member, add, committed } = await setUp()
    add(200, { keys: 10 })
    const consumer = member({ until: 'end' })
    const handled = new Set<number>()
    let refusals = 0
    await consumer.run({
      ordering,
      concurrency: 10,
      async eachRecord({ offset }) {
        await turn()
        if (offset < 20n || refusals++ >= 40) return void handled.add(Number(offset))
        consumer.pause([P0])
        consumer.seek({ ...P0, offset })
        void turn().then(() => consumer.resume())
      },
    })
    expect([handled.size, committed()]).toEqual([200, [200]])
  })

  /** Does every record but 3 and 50, which fail for ever, and stops. */
  async function leaveHoles(member, count: number) {
    const consumer = member()
    let done = 0
    await consumer.run({
      ordering,
      concurrency: 8,
      retry: { attempts: 1000, backoffMs: 60_000 },
      eachRecord: ({ offset }) => (offset === 3n || offset === 50n ? fail() : ++done === count - 2 && consumer.stop()),
    })
  }

  test.each(['loop', 'batches', 'eachRecord'])(
    'a stop ends retries at once, and the next owner repeats nothing (%s)',
    async (way) => {
      const { member, add, committed } = await setUp()
      add(2000, { keys: 2000 })
      await leaveHoles(member, 2000)
      add(2)
      expect(committed()).toEqual([3])
      const next = member({ until: 'end' })
      expect(await next.committed([P0])).toEqual([{ ...P0, nextOffset: 3n, metadata: '' }])
      const seen = way === 'loop' ? await collect(next) : []
      if (way === 'batches') for await (const { records } of next.batches({ minRecords: 100 })) seen.push(...records)
      if (way === 'eachRecord') await next.run({ ordering, eachRecord: (record) => seen.push(record) })
      expect([offsetsOf(seen), committed()]).toEqual([[3, 50, 2000, 2001], [2002]])
    },
  )

  test('the done list passes no record that has replaced a listed one, and none after a seek', async () => {
    const { cluster, member, add } = await setUp({ brokers: 2 })
    add(100, { keys: 100 })
    await leaveHoles(member, 100)
    cluster.truncate('orders', 0, 60)
    add(40)
    expect(offsetsOf(await collect(member({ until: 'end', autoCommit: false })))).toEqual([3, 50, ...range(60, 100)])
    const seeker = member({ until: 'end', onAssigned: () => seeker.seek({ ...P0, offset: 3n }) })
    expect(offsetsOf(await collect(seeker))).toEqual(range(3, 100))
  })
})

test('a stop does not work off a busy key, and the next owner repeats nothing', async () => {
  const { cluster, member } = await setUp()
  cluster.produce(
    'orders',
    range(0, 6000).map((n) => ({ key: n % 2 ? `k${n}` : 'hot', value: '' })),
  )
  const seen: bigint[] = []
  const first = member()
  await first.run({
    ordering: 'key',
    concurrency: 16,
    async eachRecord({ key, offset }) {
      if (key === 'hot') await after(first, 'heartbeat', 1)
      if (seen.push(offset) && offset === 5999n) first.stop()
    },
  })
  expect(seen.length).toBeLessThan(3500)
  await member({ until: 'end' }).run({ ordering: 'key', eachRecord: ({ offset }) => seen.push(offset) })
  expect([seen.length, new Set(seen).size]).toEqual([6000, 6000])
})

test.each([
  ['its start', {}, async () => {}],
  ['a seek', { from: 'earliest' }, async (consumer) => (consumer.seek({ ...P0, offset: 1000n }), consumer.commit())],
  [
    'commitOffsets',
    { from: 'earliest', autoCommit: false },
    (consumer) => consumer.commitOffsets([{ ...P0, nextOffset: 1000n }]),
  ],
] as const)('a log that is cut below a commit of %s is a gap', async (_, options, commit) => {
  const { cluster, member, add, committed } = await setUp({ records: 1000, brokers: 2 })
  const assigned = deferred()
  const first = member({ from: 'latest', ...options, onAssigned: () => assigned.resolve() })
  await first.connect()
  await assigned.promise
  await commit(first)
  await waitFor(() => committed()[0] === 1000)
  await first.close()
  cluster.truncate('orders', 0, 500)
  add(800)
  const next = member({ from: 'latest', until: 'end' })
  expect(offsetsOf(await collect(next))).toEqual(range(500, 1300))
  expect(next.stats().gaps).toBe(1)
})

test.each([
  [
    'records',
    [5],
    async (consumer) => {
      for await (const { offset } of consumer) if (offset === 5n) fail()
    },
  ],
  [
    'batches',
    [],
    async (consumer) => {
      for await (const _ of consumer.batches()) fail()
    },
  ],
  [
    'poll',
    [],
    (consumer) =>
      consumer
        .poll(Infinity)
        .then(() => fail())
        .finally(() => consumer.close()),
  ],
])('a last commit() in onRevoked leaves out what a loop over %s threw on', async (_, expected, read) => {
  const { member, committed } = await setUp({ records: 100 })
  const consumer = member({ autoCommit: false, onRevoked: () => consumer.commit() })
  await expect(read(consumer)).rejects.toThrow('boom')
  expect(committed()).toEqual(expected)
})

test('under key ordering, a seek to the time of a record in hand skips none before it', async () => {
  const { cluster, member } = await setUp()
  cluster.produce(
    'orders',
    range(0, 20).map((n) => ({ key: n < 9 ? 'slow' : `k${n}`, value: '', timestamp: 1000 + n })),
  )
  const consumer = member({ until: 'end' })
  const sought = deferred()
  const handled = new Set<bigint>()
  await consumer.run({
    ordering: 'key',
    concurrency: 4,
    async eachRecord({ key, offset, timestamp }) {
      if (offset === 9n && !handled.has(offset)) sought.resolve(consumer.seek({ ...P0, offset: new Date(timestamp) }))
      if (key === 'slow') await sought.promise
      handled.add(offset)
    },
  })
  expect(handled.size).toBe(20)
})

test('under key ordering, a seek forward works when nothing is unfinished', async () => {
  const { member } = await setUp({ records: 100 })
  const consumer = member()
  const running = consumer.run({ ordering: 'key', eachRecord() {} })
  await consumer.caughtUp()
  consumer.seek({ ...P0, offset: 0n })
  consumer.seek({ ...P0, offset: 90n })
  await consumer.caughtUp()
  consumer.stop()
  await running
  expect(consumer.stats().records).toBe(110)
})

import { expect, test } from 'vitest'
import { after, deferred, fail, P0, range, setUp, turn, waitFor } from '../support.ts'

const MiB = 1024 * 1024

test.each(['partition', 'key', 'none'] as const)(
  'stuck records hold up only themselves, under ordering %s',
  async (ordering) => {
    const { member, add } = await setUp({ partitions: 5 })
    for (const partition of range(0, 4)) add(3000, { partition, keys: 3000, bytes: 1000 })
    const consumer = member({ maxBufferedBytes: 4 * MiB })
    const done = [0, 0, 0, 0, 0]
    const stuck = new Set<number>()
    const running = consumer.run({
      ordering,
      concurrency: 8,
      retry: { attempts: 1000, backoffMs: 60_000 },
      eachRecord: ({ partition, offset }) =>
        partition < 4 && offset === 0n ? stuck.add(partition) && fail() : done[partition]++,
    })
    await waitFor(() => stuck.size === 4)
    add(2000, { partition: 4, keys: 10, bytes: 1000 })
    const others = ordering === 'partition' ? 0 : 2999
    await waitFor(
      () => done.join() === [others, others, others, others, 2000].join(),
      () => done.join(),
    )
    consumer.stop()
    await running
  },
)

test('one stuck key does not stop its partition, however far the others get', async () => {
  const { member, add, committed } = await setUp()
  add(30_000, { keys: 30_000 })
  const consumer = member()
  const [stuck, reached] = [deferred(), deferred()]
  const running = consumer.run({
    ordering: 'key',
    concurrency: 4,
    eachRecord: ({ offset }) => (offset === 0n ? stuck.promise : offset === 29_999n && reached.resolve()),
  })
  await reached.promise
  consumer.stop()
  stuck.resolve()
  await running
  expect(committed()).toEqual([30_000])
})

test.each(['run', 'loop'])(
  'at most four calls that block come between two turns of the event loop (%s)',
  async (way) => {
    const { reader } = await setUp({ records: 20_040 })
    const consumer = reader({ until: 'end' })
    let [inThisTurn, most] = [0, 0]
    const countTurns = () => {
      inThisTurn = 0
      if (!consumer.isClosed) setImmediate(countTurns)
    }
    countTurns()
    const handle = ({ offset }) => {
      if (offset < 20_000n) return
      most = Math.max(most, ++inThisTurn)
      for (const end = performance.now() + 2; performance.now() < end; );
    }
    if (way === 'run') await consumer.run({ eachRecord: handle })
    else for await (const record of consumer) handle(record)
    await turn()
    expect(most).toBeLessThanOrEqual(4)
  },
)

test('a poll loop that hangs after an empty poll is stuck once records wait, unless it has paused', async () => {
  const { member, add, members } = await setUp()
  const consumer = member({ maxProcessingMs: 300 })
  while (!consumer.health().ready) await consumer.poll(10)
  consumer.pause()
  add(3)
  await after(consumer, 'heartbeat', 30)
  expect(consumer.health()).toEqual({ live: true, ready: true, reason: 'idle' })
  consumer.resume()
  await waitFor(() => !consumer.health().live && members().length === 0)
  expect(consumer.health().reason).toMatch(/^stuck/)
  expect(await consumer.poll(Infinity)).toHaveLength(3)
})

test('stats() has the last known lag and its age while the broker is down', async () => {
  const { cluster, reader } = await setUp({ records: 10 })
  const consumer = reader()
  await consumer.poll(Infinity, { maxRecords: 4 })
  await consumer.poll(Infinity, { maxRecords: 1 })
  await cluster.stopBroker(cluster.describeTopic(P0.topic).partitions[0].leader)
  await waitFor(() => consumer.stats().lagAgeMs > 200)
  expect(consumer.stats().lag).toBe(6)
})

test.each(['a slow loop', 'small polls', 'an async deserializer'])(
  '%s over many partitions stays within the budget',
  async (way) => {
    const { cluster, reader } = await setUp({ partitions: 60 })
    for (const partition of range(0, 60)) {
      cluster.produce(
        'orders',
        range(0, 250).map(() => ({ partition, value: ' '.repeat(1000) })),
        { compression: 'gzip' },
      )
    }
    const value = way === 'an async deserializer' ? (bytes) => turn().then(() => bytes) : undefined
    const consumer = reader({ maxBufferedBytes: 4 * MiB, deserializers: { value } })
    const partitions = new Set<number>()
    let most = 0
    const note = ({ partition }) => {
      most = Math.max(most, consumer.stats().bufferedBytes)
      return partitions.add(partition).size
    }
    if (way === 'a slow loop') {
      for await (const record of consumer) {
        if (note(record) === 25) break
        await after(consumer, 'fetch', 1)
      }
    } else while (note((await consumer.poll(Infinity, { maxRecords: 20 }))[0]) < 40);
    expect(most).toBeLessThan(5 * MiB)
  },
)

import { Writable } from 'node:stream'
import { describe, expect, test } from 'vitest'
import { after, coded, deferred, fail, offsetsOf, P0, range, setUp, turn, waitFor } from './support.ts'

const ascending = (numbers: number[]) => numbers.toSorted((a, b) => a - b)

test.each([
  ['partition', undefined, 1],
  ['partition', 100, 3],
  ['key', 100, 12],
  ['key', 5, 5],
  ['none', 25, 25],
] as const)('ordering %s with concurrency %s runs %i handlers at once', async (ordering, concurrency, expected) => {
  const { member, add } = await setUp({ partitions: 3 })
  for (const partition of range(0, 3)) add(20, { partition, keys: 4 })
  const consumer = member({ until: 'end' })
  const gate = deferred()
  let [active, peak] = [0, 0]
  const running = consumer.run({
    ordering,
    concurrency,
    async eachRecord() {
      peak = Math.max(peak, ++active)
      await gate.promise
      await turn()
      active--
    },
  })
  await waitFor(() => active >= expected)
  await after(consumer, 'heartbeat')
  gate.resolve()
  await running
  expect([peak, consumer.stats().records]).toEqual([expected, 60])
})

test('a slow handler gives every partition a turn before it is through one', async () => {
  const { reader } = await setUp({ partitions: 2, records: 400 })
  const consumer = reader()
  const seen: number[] = []
  await consumer.run({
    async eachRecord({ partition }) {
      seen.push(partition)
      if (partition !== seen[0]) consumer.stop()
      await new Promise((resolve) => setTimeout(resolve, 5))
    },
  })
  expect(seen.length).toBeLessThan(400)
})

describe("ordering: 'key'", () => {
  test('compares keys as bytes, whatever they deserialize to, and leaves null keys unordered', async () => {
    const { cluster, member } = await setUp()
    const keys = [
      Buffer.from([0xff]),
      Buffer.from([0xfe]),
      Buffer.from([0xff]),
      null,
      null,
      Buffer.alloc(0),
      Buffer.alloc(0),
    ]
    cluster.produce(
      'orders',
      keys.map((key) => ({ key, value: 'x' })),
    )
    const consumer = member({ until: 'end' })
    const gate = deferred()
    const started: number[] = []
    const running = consumer.run({
      ordering: 'key',
      concurrency: 10,
      eachRecord: ({ offset }) => (started.push(Number(offset)), gate.promise),
    })
    await waitFor(() => started.length >= 5)
    expect(started).toEqual([0, 1, 3, 4, 5])
    gate.resolve()
    await running
    expect(ascending(started)).toEqual(range(0, 7))
  })

  test('commits up to the first record that is not done, and works at most a window past it', async () => {
    const { member, add, committed } = await setUp()
    // Key 7 is stuck, and has too many records for a checkpoint to list the others beyond the window.
    add(15_000, { keys: 10 })
    const consumer = member({ until: 'end', autoCommitIntervalMs: 1 })
    const slow = deferred()
    const running = consumer.run({
      ordering: 'key',
      concurrency: 4,
      eachRecord: ({ offset }) => offset === 7n && slow.promise,
    })
    await waitFor(() => consumer.stats().records >= 9000 && committed()[0] === 7)
    await after(consumer, 'heartbeat')
    expect(committed()).toEqual([7])
    expect(consumer.stats().records).toBeLessThanOrEqual(10_000)
    slow.resolve()
    await running
    expect(committed()).toEqual([15_000])
  })

  test.each(['close', 'revoke'])('a %s drains up to the highest offset started', async (ending) => {
    const { cluster, member, committed } = await setUp()
    cluster.produce(
      'orders',
      ['a', 'a', 'a', 'b', 'a', 'c'].map((key) => ({ key, value: 'x' })),
    )
    const consumer = member()
    const gate = deferred()
    const started: number[] = []
    const running = consumer.run({
      ordering: 'key',
      concurrency: 2,
      eachRecord: ({ offset }) => (started.push(Number(offset)), gate.promise),
    })
    await waitFor(() => started.length === 2)
    if (ending === 'close') void consumer.close()
    else consumer.subscribe([])
    await after(consumer, 'heartbeat', 8)
    gate.resolve()
    await waitFor(() => consumer.assignment().length === 0)
    await Promise.all([consumer.close(), running])
    expect([started, committed()]).toEqual([[0, 3, 1, 2], [4]])
  })

  test('a retrying key blocks only itself, even with one handler', async () => {
    const { reader, add } = await setUp()
    add(9, { keys: 3 })
    const done: number[] = []
    await reader({ until: 'end' }).run({
      ordering: 'key',
      retry: { attempts: 10_000, backoffMs: 1 },
      eachRecord: ({ offset }) => (offset === 0n && done.length < 6 ? fail() : done.push(Number(offset))),
    })
    expect([ascending(done.slice(0, 6)), done.slice(6)]).toEqual([
      [1, 2, 4, 5, 7, 8],
      [0, 3, 6],
    ])
  })

  test("a failed key's successors never start", async () => {
    const { member, add, committed } = await setUp()
    add(12, { keys: 3 })
    const started = new Set<number>()
    const running = member().run({
      ordering: 'key',
      concurrency: 3,
      retry: { backoffMs: 5 },
      async eachRecord({ offset }) {
        started.add(Number(offset))
        await turn()
        if (offset === 4n) fail()
      },
    })
    await expect(running).rejects.toMatchObject(coded('HANDLER_FAILED', { offset: 4n }))
    expect([ascending([...started]), committed()]).toEqual([[0, 1, 2, 3, 4, 5, 6, 8, 9, 11], [4]])
  })
})

describe('retries', () => {
  test('are three attempts by default, with a growing wait, and then the error names the record', async () => {
    const { member, committed } = await setUp({ records: 5 })
    const calls: { attempt: number; at: number }[] = []
    const running = member().run({
      eachRecord: ({ offset }, { attempt }) =>
        offset === 2n && calls.push({ attempt, at: performance.now() }) && fail(),
    })
    await expect(running).rejects.toMatchObject(
      coded('HANDLER_FAILED', { ...P0, offset: 2n, cause: { message: 'boom' } }),
    )
    expect([calls.map(({ attempt }) => attempt), committed()]).toEqual([[1, 2, 3], [2]])
    expect(calls[1].at - calls[0].at).toBeGreaterThan(70)
    expect(calls[2].at - calls[1].at).toBeGreaterThan(150)
  })

  test('hold up their own partition only', async () => {
    const { reader } = await setUp({ partitions: 2, records: 3 })
    const done: string[] = []
    await reader({ until: 'end' }).run({
      retry: { attempts: 10_000, backoffMs: 1 },
      eachRecord: ({ partition, offset }) =>
        partition === 0 && done.length < 3 ? fail() : done.push(`${partition}@${offset}`),
    })
    expect(done).toEqual(['1@0', '1@1', '1@2', '0@0', '0@1', '0@2'])
  })

  test('end at a revoke, which leaves the record to the next owner', async () => {
    const { member, committed } = await setUp({ records: 3 })
    const consumer = member()
    consumer.on('revoked', () => consumer.stop())
    await consumer.run({
      retry: { backoffMs: 600_000 },
      eachRecord: ({ offset }) => offset === 1n && (consumer.subscribe([]), fail()),
    })
    expect(committed()).toEqual([1])
  })

  test('take a batch whole, and then by halves, so onFailure gets only what fails', async () => {
    const { member, committed } = await setUp({ records: 4 })
    const calls: string[] = []
    const failed: bigint[] = []
    const consumer = member({ until: 'end', onFailure: (_, { offset }) => (failed.push(offset), 'skip') })
    await consumer.run({
      retry: { attempts: 2, backoffMs: 0 },
      eachBatch({ records }, { attempt }) {
        calls.push(`${offsetsOf(records).join('')}#${attempt}`)
        if (records.splice(0).some(({ offset }) => offset === 2n)) fail()
      },
    })
    expect(calls).toEqual(['0123#1', '0123#2', '01#1', '2#1', '2#2', '3#1'])
    expect([failed, committed()]).toEqual([[2n], [4]])
  })

  test('split a batch of many slices, and commit the records before the one that stops it', async () => {
    const { member, committed } = await setUp({ records: 3000 })
    const running = member().run({
      minRecords: 3000,
      maxWaitMs: 600_000,
      retry: { attempts: 1 },
      eachBatch: ({ records }) => records.some(({ offset }) => offset === 2345n) && fail(),
    })
    await expect(running).rejects.toMatchObject(coded('HANDLER_FAILED', { offset: 2345n }))
    expect(committed()).toEqual([2345])
  })
})

describe('pipeTo', () => {
  test('writes in order, and ends the stream', async () => {
    const { member, committed } = await setUp({ records: 2000 })
    const seen: number[] = []
    const sink = new Writable({
      objectMode: true,
      writev(chunks, done) {
        seen.push(...offsetsOf(chunks.map(({ chunk }) => chunk)))
        setImmediate(done)
      },
    })
    await member({ until: 'end' }).pipeTo(sink)
    expect([seen, committed(), sink.writableFinished]).toEqual([range(0, 2000), [2000], true])
  })

  test('commits only writes that called back, and buffers no more than the stream asks for', async () => {
    const { member, committed } = await setUp({ records: 100 })
    const sink = new Writable({
      objectMode: true,
      highWaterMark: 8,
      write: ({ offset }, _, done) => offset < 5n && done(),
    })
    const consumer = member({ autoCommitIntervalMs: 1, closeTimeoutMs: 10 })
    const piping = consumer.pipeTo(sink)
    await waitFor(() => committed()[0] === 5 && sink.writableLength >= 8)
    await after(consumer, 'heartbeat')
    expect(sink.writableLength).toBe(8)
    await Promise.all([consumer.close(), piping])
    expect([committed(), sink.destroyed]).toEqual([[5], true])
  })

  test.each(['fails a write', 'is destroyed'])('rejects, and skips nothing, when the stream %s', async (fault) => {
    const { member, committed } = await setUp({ records: 100 })
    const sink = new Writable({
      objectMode: true,
      write({ offset }, _, done) {
        if (offset < 5n) setImmediate(done)
        else if (fault === 'fails a write') done(new Error('disk full'))
        else this.destroy(new Error('disk full'))
      },
    })
    const piping = member({ onFailure: () => 'skip' }).pipeTo(sink)
    await expect(piping).rejects.toMatchObject(
      coded('HANDLER_FAILED', { message: expect.stringContaining('disk full') }),
    )
    expect(committed()).toEqual([5])
  })

  test('destroys the stream after a fatal error, and refuses one that takes bytes', async () => {
    const { member } = await setUp()
    const sink = new Writable({ objectMode: true, write: (_, __, done) => done() })
    await expect(member({ topics: 'missing', until: 'end' }).pipeTo(sink)).rejects.toMatchObject(
      coded('TOPIC_NOT_FOUND'),
    )
    expect(sink.errored).toMatchObject(coded('TOPIC_NOT_FOUND'))
    await expect(member().pipeTo(new Writable())).rejects.toThrow(/object mode/)
  })
})

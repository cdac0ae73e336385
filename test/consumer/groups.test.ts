import { describe, expect, test } from 'vitest'
import {
  after,
  coded,
  collect,
  fail,
  never,
  offsetsOf,
  P0,
  PROTOCOLS,
  range,
  setUp,
  take,
  turn,
  waitFor,
} from './support.ts'

describe.each(PROTOCOLS)('under the %s protocol', (groupProtocol) => {
  test('a revoke waits for the loop body, runs its hook, commits, and only then hands over', async () => {
    const { member, committed } = await setUp({ records: 10 })
    const steps: string[] = []
    const consumer = member({
      groupProtocol,
      onAssigned: (partitions) => steps.push(`assigned ${partitions.length}`),
      onRevoked: () => turn().then(() => steps.push(`revoked, with [${committed().join()}] stored`)),
    })
    consumer.on('revoked', () => {
      steps.push(`released, with [${committed().join()}] stored`)
      consumer.stop()
    })
    for await (const { offset } of consumer) {
      if (offset < 2n) continue
      consumer.subscribe([])
      await after(consumer, 'heartbeat', 6)
      steps.push(`body of ${offset} ends`)
    }
    expect(steps).toEqual(['assigned 1', 'body of 2 ends', 'revoked, with [] stored', 'released, with [3] stored'])
  })

  test('hooks never overlap a loop body, even for other partitions', async () => {
    const { cluster, member } = await setUp({ records: 2 })
    let inBody = false
    const overlaps: boolean[] = []
    const consumer = member({ groupProtocol, onAssigned: () => turn().then(() => overlaps.push(inBody)) })
    for await (const { offset } of consumer) {
      if (offset === 1n) break
      inBody = true
      cluster.addPartitions('orders', 2)
      await waitFor(() => consumer.assignment().length === 2)
      await after(consumer, 'heartbeat')
      inBody = false
    }
    expect(overlaps).toEqual([false, false])
  })

  test('commit works inside onRevoked, in a rebalance and on close', async () => {
    const { member, committed } = await setUp({ partitions: 2, records: 5 })
    const first = member({ groupProtocol, autoCommit: false, onRevoked: () => first.commit() })
    await take(first, 10)
    const second = member({ groupProtocol })
    await second.connect()
    while (second.assignment().length === 0) await first.poll(10)
    expect([committed(), await second.poll(30)]).toEqual([[5, 5], []])

    const last = member({
      groupProtocol,
      groupId: 'other',
      autoCommit: false,
      until: 'end',
      onRevoked: () => last.commit(),
    })
    await collect(last)
    expect(await collect(member({ groupProtocol, groupId: 'other', until: 'end' }))).toEqual([])
  })

  test('a loss aborts the handler, calls onLost, commits nothing, and the record comes again only after it', async () => {
    const { cluster, member, members } = await setUp({ records: 2 })
    const steps: string[] = []
    const consumer = member({ groupProtocol, until: 'end', onLost: (lost) => steps.push(`lost ${lost.length}`) })
    await consumer.run({
      concurrency: 4,
      async eachRecord({ offset }, { signal }) {
        if (steps.push(`start ${offset}`) > 1) return
        cluster.expireMember('billing', members()[0].memberId)
        await waitFor(() => signal.aborted)
        for (const _ of range(0, 20)) await turn()
        steps.push(`end ${signal.reason.code}`)
      },
    })
    expect(steps).toEqual(['start 0', 'lost 1', 'end PARTITION_NOT_OWNED', 'start 0', 'start 1'])
  })

  test('overrunning maxProcessingMs passes the partition on, and the late record does not rewind the group', async () => {
    const { member, committed, add } = await setUp({ records: 5 })
    const lost: unknown[] = []
    const slow = member({ groupProtocol, maxProcessingMs: 200, onLost: (partitions) => lost.push(partitions) })
    await take(slow, 1)
    await waitFor(() => slow.assignment().length === 0)
    expect([slow.warnings[0], slow.health().live, lost]).toMatchObject([coded('MAX_PROCESSING_EXCEEDED'), false, []])
    expect(await collect(member({ groupProtocol, until: 'end' }))).toHaveLength(5)
    add(1)
    expect([offsetsOf(await take(slow, 1)), lost]).toEqual([[5], [[P0]]])
    await slow.close()
    expect(committed()).toEqual([5])
  })

  test.each(['partition', 'key', 'none'] as const)(
    'members come and go with no repeat, with ordering %s',
    async (ordering) => {
      const { member, add, committed } = await setUp({ partitions: 4 })
      const seen: string[] = []
      const lastOfKey = new Map<string, bigint>()
      const disorder: string[] = []
      const start = () => {
        const consumer = member({ groupProtocol })
        const running = consumer.run({
          ordering,
          concurrency: 8,
          async eachRecord({ partition, offset, key }) {
            await new Promise((resolve) => setTimeout(resolve, Number(offset % 5n) * 2))
            seen.push(`${partition}@${offset}`)
            if ((lastOfKey.get(`${partition}${key}`) ?? -1n) > offset) disorder.push(`${partition}@${offset}`)
            lastOfKey.set(`${partition}${key}`, offset)
          },
        })
        return { consumer, running }
      }
      let total = 0
      // Keeps a backlog in every partition, so that each handover happens with handlers at work.
      const busyUntil = (condition: () => boolean) =>
        waitFor(() => {
          if (total * 4 - seen.length < 100) for (const partition of range(0, 4)) add(30, { partition, keys: 3 })
          if (total * 4 - seen.length < 100) total += 30
          return condition()
        })
      let old = start()
      for (const _ of range(0, 2)) {
        await busyUntil(() => old.consumer.assignment().length === 4 && old.consumer.stats().records > 10)
        const next = start()
        await busyUntil(() => next.consumer.stats().records > 10)
        await Promise.all([old.consumer.close(), old.running])
        old = next
      }
      await waitFor(() => new Set(seen).size === total * 4)
      await Promise.all([old.consumer.close(), old.running])
      expect([seen.length, committed()]).toEqual([total * 4, [total, total, total, total]])
      if (ordering !== 'none') expect(disorder).toEqual([])
    },
  )
})

test.each(['onAssigned', 'onRevoked'])('a throw in %s is fatal, and commits nothing it was to flush', async (hook) => {
  const { member, committed, members } = await setUp({ records: 3 })
  const reading = collect(member({ until: 'end', [hook]: async () => fail() }))
  await expect(reading).rejects.toMatchObject(coded('HOOK_FAILED', { cause: { message: 'boom' } }))
  expect([committed(), members()]).toEqual([[], []])
})

test('a throw in onLost is fatal', async () => {
  const { cluster, member, members } = await setUp()
  const consumer = member({ onLost: () => fail() })
  const reading = collect(consumer)
  await after(consumer, 'fetch', 1)
  cluster.expireMember('billing', members()[0].memberId)
  await expect(reading).rejects.toMatchObject(coded('HOOK_FAILED'))
})

test('maxProcessingMs does not run while nothing is held', async () => {
  const { member } = await setUp()
  const consumer = member({ maxProcessingMs: 500 })
  await consumer.poll(0)
  await after(consumer, 'heartbeat', 45)
  expect([consumer.warnings, consumer.assignment()]).toEqual([[], [P0]])
})

test.each([
  ['deserializer', { deserializers: { value: never } }],
  ['onFailure', { deserializers: { value: () => fail() }, onFailure: never }],
])('a %s that never ends is noticed', async (_, options) => {
  const { reader } = await setUp({ records: 1 })
  const consumer = reader({ maxProcessingMs: 50, ...options })
  const reading = collect(consumer)
  await waitFor(() => !consumer.health().live)
  expect(consumer.warnings).toMatchObject([coded('MAX_PROCESSING_EXCEEDED')])
  consumer.stop()
  expect(await reading).toEqual([])
})

test('a handler that blocks the event loop past the session gets no further record as that owner', async () => {
  const { member } = await setUp({ records: 3 })
  const steps: string[] = []
  const consumer = member({ until: 'end', sessionTimeoutMs: 1000, onLost: () => steps.push('lost') })
  await consumer.run({
    eachRecord({ offset }) {
      if (steps.push(String(offset)) === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100)
    },
  })
  expect(steps).toEqual(['0', 'lost', '0', '1', '2'])
})

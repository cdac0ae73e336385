import { getEventListeners } from 'node:events'
import { describe, expect, test } from 'vitest'
import { after, coded, collect, deferred, fail, never, offsetsOf, setUp, take, turn, waitFor } from './support.ts'

describe('stop()', () => {
  test('in a loop lets the record in hand finish, commits it and leaves', async () => {
    const { member, committed, members } = await setUp({ records: 100 })
    const consumer = member()
    let last = -1n
    for await (const { offset } of consumer) {
      last = offset
      if (offset === 40n) expect(consumer.stop()).toBeUndefined()
    }
    expect([last, committed(), members()]).toEqual([40n, [41], []])
  })

  test('in a handler makes run resolve after it', async () => {
    const { member, committed } = await setUp({ records: 100 })
    const consumer = member()
    await consumer.run({
      async eachRecord({ offset }, { signal }) {
        if (offset === 7n) consumer.stop()
        await turn()
        signal.throwIfAborted()
      },
    })
    expect(committed()).toEqual([8])
  })

  test('makes the next poll mark the last one done, close and give []', async () => {
    const { member, committed } = await setUp({ records: 100 })
    const consumer = member()
    await take(consumer, 5)
    consumer.stop()
    await after(consumer, 'heartbeat')
    expect(consumer.isClosed).toBe(false)
    expect(await consumer.poll(Infinity)).toEqual([])
    expect([consumer.isClosed, committed()]).toEqual([true, [5]])
    await expect(consumer.poll(0)).rejects.toMatchObject(coded('CLOSED'))
  })

  test('ends a read that is waiting, and is what aborting the signal does', async () => {
    const { member, members } = await setUp()
    const controller = new AbortController()
    const consumer = member({ signal: controller.signal })
    const reading = collect(consumer)
    await after(consumer, 'fetch', 1)
    controller.abort()
    expect([await reading, members(), getEventListeners(controller.signal, 'abort')]).toEqual([[], [], []])
  })

  test('before the first read, or by a signal already aborted, reads nothing', async () => {
    const { member } = await setUp({ records: 1 })
    expect(await collect(member({ signal: AbortSignal.abort() }))).toEqual([])
    const consumer = member()
    consumer.stop()
    await consumer.run({ eachRecord: () => fail() })
    await expect(consumer.connect()).rejects.toMatchObject(coded('CLOSED'))
  })

  test('in onAssigned delivers nothing, and onRevoked still follows', async () => {
    const { member } = await setUp({ records: 1 })
    const calls: string[] = []
    const consumer = member({ onAssigned: () => consumer.stop(), onRevoked: () => calls.push('revoked') })
    expect([await collect(consumer), calls]).toEqual([[], ['revoked']])
  })

  test.each([
    'ApiVersions',
    'Metadata',
    'FindCoordinator',
    'JoinGroup',
    'SyncGroup',
    'OffsetFetch',
    'ListOffsets',
    'Fetch',
  ])(
    'does not wait for a %s that is never answered',
    async (api) => {
      const { cluster, member } = await setUp({ records: 1 })
      const consumer = member({ closeTimeoutMs: 100 })
      cluster.intercept(api as 'Fetch', (call) => {
        consumer.stop()
        return call.drop()
      })
      expect(await collect(consumer)).toEqual([])
    },
    15_000,
  )

  test('ends a wait to retry, and leaves that record uncommitted', async () => {
    const { member, committed } = await setUp({ records: 5 })
    const consumer = member()
    await consumer.run({
      retry: { backoffMs: 600_000 },
      eachRecord: ({ offset }) => offset === 3n && (setImmediate(() => consumer.stop()), fail()),
    })
    expect(committed()).toEqual([3])
  })
})

describe('close()', () => {
  test('neither waits for the last poll nor marks it done, and can be repeated', async () => {
    const { member, committed } = await setUp({ records: 10 })
    const consumer = member({ closeTimeoutMs: 600_000 })
    const closes: unknown[] = []
    consumer.on('close', (event) => closes.push(event))
    await take(consumer, 3)
    await take(consumer, 3)
    await Promise.all([consumer.close(), consumer[Symbol.asyncDispose](), consumer.closed])
    await consumer.close()
    expect([committed(), closes, consumer.warnings]).toEqual([[3], [{ error: undefined }], []])
  })

  test('waits for a handler, and commits its record', async () => {
    const { member, committed } = await setUp({ records: 10 })
    const consumer = member()
    const [started, finish] = [deferred(), deferred()]
    const running = consumer.run({ eachRecord: () => (started.resolve(), finish.promise) })
    await started.promise
    const closing = consumer.close()
    await after(consumer, 'heartbeat')
    finish.resolve()
    await Promise.all([closing, running])
    expect(committed()).toEqual([1])
  })

  test('at its deadline aborts handlers, commits what is done, leaves and warns', async () => {
    const { member, committed, members } = await setUp({ records: 10 })
    const consumer = member({ closeTimeoutMs: 30, onFailure: () => 'skip' })
    const stuck = deferred<AbortSignal>()
    const running = consumer.run({
      retry: { attempts: 1 },
      eachRecord({ offset }, { signal }) {
        if (offset < 4n) return
        stuck.resolve(signal)
        return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)))
      },
    })
    const signal = await stuck.promise
    await Promise.all([consumer.close(), running])
    expect([signal.reason.code, committed(), members()]).toEqual(['CLOSE_TIMED_OUT', [4], []])
    expect(consumer.warnings).toMatchObject([coded('CLOSE_TIMED_OUT', { message: expect.stringContaining('stop()') })])
  })

  test('inside a loop body or hook ends at the deadline', async () => {
    const { member, committed } = await setUp({ records: 10 })
    const looping = member({ closeTimeoutMs: 20 })
    for await (const { offset } of looping) if (offset === 2n) await looping.close()
    expect(committed()).toEqual([2])
    const hooked = member({ closeTimeoutMs: 20, onAssigned: () => hooked.close() })
    expect(await collect(hooked)).toEqual([])
  })

  test('says so when the last commit cannot be stored', async () => {
    const { cluster, member, committed } = await setUp({ records: 10 })
    const consumer = member({ closeTimeoutMs: 20 })
    await take(consumer, 3)
    await take(consumer, 3)
    cluster.intercept('OffsetCommit', (call) => call.drop())
    await consumer.close()
    expect([committed(), consumer.warnings]).toMatchObject([[], [coded('COMMIT_FAILED')]])
  })

  test('does not wait for a deserializer', async () => {
    const { member, committed } = await setUp({ records: 1 })
    const started = deferred()
    const consumer = member({ closeTimeoutMs: 600_000, deserializers: { value: () => (started.resolve(), never()) } })
    const reading = collect(consumer)
    await started.promise
    await consumer.close()
    expect([await reading, committed()]).toEqual([[], []])
  })
})

test('break closes the consumer, and the record in hand is done only if it was committed', async () => {
  const { member, committed, members } = await setUp({ records: 10 })
  const first = member()
  for await (const { offset } of first) if (offset === 3n) break
  expect([first.isClosed, committed(), members()]).toEqual([true, [3], []])
  await expect(collect(first)).rejects.toMatchObject(coded('CLOSED'))
  const second = member()
  for await (const record of second) {
    await second.commit(record)
    break
  }
  expect(committed()).toEqual([4])
})

test('a fatal error reaches a poll loop, after what is in hand has been committed', async () => {
  const { cluster, member, committed } = await setUp({ records: 3 })
  const consumer = member()
  expect(offsetsOf(await take(consumer, 3))).toEqual([0, 1, 2])
  cluster.intercept('Fetch', (call) => call.fail('TOPIC_AUTHORIZATION_FAILED'))
  await expect(async () => {
    while (!consumer.isClosed) await consumer.poll(10)
  }).rejects.toMatchObject(coded('AUTHORIZATION_FAILED'))
  await waitFor(() => consumer.isClosed)
  expect(committed()).toEqual([3])
})

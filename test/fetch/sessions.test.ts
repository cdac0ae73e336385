import { ZERO_UUID } from 'odradek/protocol'
import { describe, expect } from 'vitest'
import { numbered, range, recordFetches, refuseSessions, test } from './harness.ts'

const listed = (call) => call.request.topics.flatMap(({ partitions }) => partitions.map(({ partition }) => partition))
const forgotten = (calls) =>
  calls.flatMap(({ request }) => request.forgottenTopicsData.flatMap(({ partitions }) => partitions))

describe.concurrent('fetch sessions', () => {
  test('an idle fetch lists nothing, and a busy one only what moved', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 50 })
    const calls = recordFetches(cluster)
    const reading = scope.read(cluster)
    await reading.fetches(4)
    const settled = calls.length
    cluster.produce('t', numbered(0, 3, { partition: 7 }))
    await reading.received(3)
    await reading.fetches(3)
    expect(calls.map(({ request }) => request.sessionEpoch)).toEqual(range(0, calls.length))
    expect(calls.slice(0, settled).flatMap(listed)).toHaveLength(50)
    expect(calls.slice(settled).flatMap(listed)).toEqual([7])
  })

  test('an evicted session is opened anew, unnoticed', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 2 })
    const calls = recordFetches(cluster)
    const reading = scope.read(cluster)
    for (const round of range(0, 3)) {
      await reading.fetches(2)
      cluster.evictFetchSessions()
      cluster.produce('t', numbered(round, round + 1))
      await reading.received(round + 1)
    }
    await reading.fetches(2)
    const full = calls.filter(({ request }) => request.sessionEpoch === 0)
    expect(full.map(({ request }) => request.sessionId)).toEqual([0, 0, 0, 0])
    expect([reading.numbers(), reading.warnings]).toEqual([range(0, 3), []])
  })

  test.for(['INVALID_FETCH_SESSION_EPOCH', 'FETCH_SESSION_TOPIC_ID_ERROR', 'a lost response'] as const)(
    'after %s, a full fetch replaces the session',
    async (fault, { scope }) => {
      const cluster = await scope.cluster({ partitions: 2 })
      const calls = recordFetches(cluster)
      const reading = scope.read(cluster)
      await reading.fetches(3)
      let failed
      cluster.intercept(
        'Fetch',
        async (call) => {
          failed = call
          cluster.produce('t', numbered(0, 5))
          if (fault !== 'a lost response') return call.fail(fault)
          await call.next()
          return call.disconnect()
        },
        { times: 1 },
      )
      await reading.received(5)
      const next = calls[calls.findIndex(({ request }) => request === failed.request) + 1]
      expect(next.request).toMatchObject({ sessionId: failed.request.sessionId, sessionEpoch: 0 })
      expect([listed(next).sort(), reading.numbers()]).toEqual([[0, 1], range(0, 5)])
    },
  )

  test('a paused partition leaves the session, and comes back where it was', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 2 })
    const calls = recordFetches(cluster)
    cluster.produce('t', numbered(0, 5, { partition: 1 }))
    const reading = await scope.read(cluster).received(5)
    reading.consumer.pause([{ topic: 't', partition: 1 }])
    await reading.until(() => forgotten(calls).includes(1))
    const { fetchedBytes } = reading.consumer.stats()
    cluster.produce('t', numbered(5, 10, { partition: 1 }))
    await reading.fetches(3)
    expect(reading.consumer.stats()).toMatchObject({ fetchedBytes, records: 5 })
    reading.consumer.resume()
    expect((await reading.received(10)).numbers()).toEqual(range(0, 10))
  })

  test('revoked partitions leave the session', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 4 })
    const calls = recordFetches(cluster)
    const first = scope.read(cluster, { groupId: 'g', clientId: 'first' })
    await first.fetches(3)
    const { consumer } = scope.read(cluster, { groupId: 'g' })
    await first.until(() => consumer.assignment().length === 2)
    await first.fetches(2)
    const dropped = forgotten(calls.filter(({ clientId }) => clientId === 'first'))
    expect(dropped.sort()).toEqual(consumer.assignment().map(({ partition }) => partition))
  })

  test('a broker that grants no session gets full requests', async ({ scope }) => {
    const cluster = await scope.cluster({ partitions: 3 })
    refuseSessions(cluster)
    const calls = recordFetches(cluster)
    const reading = scope.read(cluster)
    await reading.fetches(3)
    cluster.produce('t', numbered(0, 5))
    await reading.received(5)
    expect(calls.at(-1).request.sessionId).toBe(0)
    expect(listed(calls.at(-1)).sort()).toEqual([0, 1, 2])
  })

  test('a throttled fetch has no topics, and the next one waits', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 5))
    const times: number[] = []
    cluster.intercept('Fetch', () => {
      if (times.push(performance.now()) <= 2) return { throttleTimeMs: 300, responses: [] }
      return undefined
    })
    const reading = await scope.read(cluster).received(5)
    expect(Math.min(times[1] - times[0], times[2] - times[1])).toBeGreaterThan(295)
    expect([reading.numbers(), reading.warnings]).toEqual([range(0, 5), []])
  })
})

describe.concurrent('what a broker offers', () => {
  test('topics are fetched by id', async ({ scope }) => {
    const cluster = await scope.cluster()
    const calls = recordFetches(cluster)
    await scope.read(cluster).fetches(1)
    expect(calls[0].request.topics).toMatchObject([{ topic: '', topicId: cluster.describeTopic('t').id }])
  })

  test.for([
    ['new Fetch and OffsetFetch, but Metadata without ids', { Metadata: 9, OffsetFetch: 8 }],
    ['no ids at all', { Metadata: 9, Fetch: 12, OffsetCommit: 8 }],
    ['no OffsetForLeaderEpoch', { Metadata: 9, OffsetForLeaderEpoch: -1 }],
    ['OffsetForLeaderEpoch for brokers only', { Metadata: 9, OffsetForLeaderEpoch: 2 }],
    ['no sessions or epochs', { Metadata: 7, Fetch: 6, OffsetForLeaderEpoch: -1 }],
  ] as const)('%s: a group reads by name through a leader change', async ([, maxVersions], { scope }) => {
    const cluster = await scope.cluster({ brokers: 2, maxVersions })
    const calls = recordFetches(cluster)
    cluster.produce('t', numbered(0, 5))
    const reading = await scope.read(cluster, { groupId: 'g' }).received(5)
    cluster.moveLeader('t', 0)
    await reading.until(() => calls.some(({ nodeId }) => nodeId === 2))
    cluster.produce('t', numbered(5, 10))
    await reading.received(10)
    await reading.consumer.close()
    expect([reading.numbers(), reading.warnings]).toEqual([range(0, 10), []])
    expect(calls[0].request.topics).toMatchObject([{ topic: 't', topicId: ZERO_UUID }])
    expect(cluster.committed('g')).toMatchObject([{ offset: 10n }])
  })

  test('a broker that resets the socket on a new ApiVersions is read all the same', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 2, partitions: 2 })
    cluster.intercept('ApiVersions', (call) => (call.version > 3 ? call.disconnect() : undefined))
    cluster.produce('t', [...numbered(0, 3), ...numbered(3, 6, { partition: 1 })])
    const reading = await scope.read(cluster, { groupId: 'g', until: 'end' }).finished()
    expect(reading.numbers().sort((a, b) => a - b)).toEqual(range(0, 6))
  })
})

import { describe, expect } from 'vitest'
import { committedOf, numbered, range, recordFetches, test } from './harness.ts'

const T0 = { topic: 't', partition: 0 }

test('a position that came without an epoch still shows a cut of the log', async ({ scope }) => {
  const cluster = await scope.cluster({ brokers: 2 })
  cluster.produce('t', numbered(0, 1000))
  const reading = scope.read(cluster, { from: 'latest' })
  await reading.fetches(2)
  cluster.truncate('t', 0, 500)
  cluster.produce('t', numbered(2000, 2800))
  await reading.until(() => reading.numbers().at(-1) === 2799)
  expect(reading.numbers()).toEqual(range(2000, 2800))
  expect(reading.gaps).toEqual([{ ...T0, from: 1000n, to: 500n, reason: 'truncated' }])
})

describe.concurrent('a committed offset', () => {
  async function committedAtTen(scope, options = {}) {
    const cluster = await scope.cluster(options)
    cluster.produce('t', numbered(0, 10))
    await scope.read(cluster, { groupId: 'g', until: 'end' }).finished()
    return cluster
  }

  test.for([
    ['classic', 'earliest'],
    ['classic', 'latest'],
    ['consumer', 'earliest'],
    ['consumer', 'latest'],
  ] as const)('is waited for through a rebalance (%s, from %s)', async ([groupProtocol, from], { scope }) => {
    const cluster = await committedAtTen(scope)
    cluster.produce('t', numbered(10, 100))
    const calls = recordFetches(cluster)
    const reply = scope.gate()
    let held = false
    const hold = async (call) => {
      // The one to hold is the first for an assignment. Under 'latest', a member also asks before it joins.
      if (held || first.consumer.assignment().length === 0) return
      held = true
      await call.next()
      await reply.passed
    }
    cluster.intercept('OffsetFetch', hold)
    const options = { groupId: 'g', groupProtocol, from }
    const first = scope.read(cluster, options)
    await first.until(() => held)
    const second = scope.read(cluster, options)
    await first.until(() => cluster.describeGroup('g').members.length === 2)
    expect(calls).toEqual([])
    reply.open()
    await first.until(() => first.records.length + second.records.length >= 90)
    expect([...first.numbers(), ...second.numbers()]).toEqual(range(10, 100))
  })

  test.for(['COORDINATOR_LOAD_IN_PROGRESS', 'NOT_COORDINATOR', 'UNSTABLE_OFFSET_COMMIT'] as const)(
    'is asked for again after %s',
    async (code, { scope }) => {
      const cluster = await committedAtTen(scope)
      cluster.produce('t', numbered(10, 20))
      cluster.intercept('OffsetFetch', (call) => call.fail(code), { times: 3 })
      expect((await scope.read(cluster, { groupId: 'g', from: 'latest' }).received(10)).numbers()).toEqual(
        range(10, 20),
      )
    },
  )

  test('is not stored for a recreated topic by a coordinator that knows topics by name only', async ({ scope }) => {
    const cluster = await scope.cluster({ maxVersions: { OffsetCommit: 9 } })
    cluster.produce('t', numbered(0, 10))
    const reading = scope.read(cluster, { groupId: 'g', partitions: [T0] }, ({ offset }) => {
      if (offset < 9n) return
      reading.consumer.stop()
      cluster.deleteTopic('t')
      cluster.createTopic('t')
      cluster.produce('t', numbered(100, 130))
    })
    await reading.finished()
    expect([reading.numbers(), committedOf(cluster)]).toEqual([range(0, 10), []])
  })

  test('that may not be read is fatal', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.intercept('OffsetFetch', (call) => call.fail('GROUP_AUTHORIZATION_FAILED'))
    expect(await scope.read(cluster, { groupId: 'g' }).failure()).toMatchObject({ code: 'AUTHORIZATION_FAILED' })
  })

  test('carries its epoch, so a log that was cut and has regrown since is noticed', async ({ scope }) => {
    const cluster = await committedAtTen(scope)
    cluster.truncate('t', 0, 4)
    cluster.produce('t', numbered(100, 120))
    const reading = await scope.read(cluster, { groupId: 'g', until: 'end' }).finished()
    expect(reading.numbers()).toEqual(range(100, 120))
    expect(reading.gaps).toEqual([{ ...T0, from: 10n, to: 4n, reason: 'truncated' }])
  })

  test('from an epoch that stale brokers do not know yet causes no replay', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 2 })
    cluster.moveLeader('t', 0, 1)
    cluster.produce('t', numbered(0, 10))
    await scope.read(cluster, { groupId: 'g', until: 'end' }).finished()
    cluster.produce('t', numbered(10, 20))
    let staleAnswers = 2
    cluster.intercept('Metadata', async (call) => {
      const response = await call.next()
      if (staleAnswers > 0) for (const { partitions } of response.topics) partitions[0].leaderEpoch = 0
      return response
    })
    cluster.intercept('OffsetForLeaderEpoch', ({ request }) => {
      if (request.topics[0].partitions[0].currentLeaderEpoch > 0) return undefined
      staleAnswers--
      return { topics: [{ topic: 't', partitions: [{ errorCode: 0, partition: 0, leaderEpoch: -1, endOffset: -1n }] }] }
    })
    const reading = await scope.read(cluster, { groupId: 'g' }).received(10)
    expect([reading.numbers(), reading.gaps]).toEqual([range(10, 20), []])
  })

  test.for([undefined, 'end'] as const)(
    'past the end of another log means all is unread (until: %s)',
    async (until, { scope }) => {
      const cluster = await scope.cluster()
      cluster.produce('t', numbered(0, 5))
      const { consumer } = scope.open(cluster, { groupId: 'g', partitions: [T0], autoCommit: false })
      await consumer.connect()
      await consumer.commitOffsets([{ ...T0, nextOffset: 1000n }])
      await consumer.close()
      const reading = await scope.read(cluster, { groupId: 'g', from: 'latest', until }).received(5)
      await reading.consumer.close()
      expect(reading.gaps).toEqual([{ ...T0, from: 1000n, to: 0n, reason: 'out-of-range' }])
      expect([reading.numbers(), committedOf(cluster)]).toEqual([range(0, 5), [5]])
    },
  )
})

describe.concurrent('a log that is cut back', () => {
  test.for([2, 20])('is read on from the cut, with %i records written since', async (count, { scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 10))
    const reading = await scope.read(cluster, { groupId: 'g', autoCommitIntervalMs: 20 }).received(10)
    await reading.until(() => committedOf(cluster)[0] === 10)
    cluster.truncate('t', 0, 4)
    cluster.produce('t', numbered(100, 100 + count))
    await reading.received(10 + count)
    await reading.consumer.close()
    expect(reading.numbers()).toEqual([...range(0, 10), ...range(100, 100 + count)])
    expect(reading.gaps).toEqual([{ ...T0, from: 10n, to: 4n, reason: 'truncated' }])
    expect(reading.warnings).toMatchObject([{ code: 'OFFSET_OUT_OF_RANGE', ...T0, offset: 10n }])
    expect(committedOf(cluster)).toEqual([4 + count])
  })

  test("is fatal under 'fail'", async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 10))
    const reading = await scope.read(cluster, { onOutOfRange: 'fail' }).received(10)
    cluster.truncate('t', 0, 4)
    cluster.produce('t', numbered(100, 120))
    expect(await reading.failure()).toMatchObject({ code: 'OFFSET_OUT_OF_RANGE', ...T0, offset: 10n })
    expect(reading.numbers()).toEqual(range(0, 10))
  })

  test('takes what was prefetched from the cut part with it', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 5000), { batchRecords: 100 })
    const handler = scope.gate()
    const reading = await scope.read(cluster, {}, () => handler.passed).received(1)
    await reading.fetches(3)
    let checked = false
    cluster.intercept('OffsetForLeaderEpoch', () => void (checked = true))
    cluster.truncate('t', 0, 3000)
    cluster.produce('t', numbered(10_000, 13_000))
    await reading.until(() => checked)
    await reading.fetches(1)
    handler.open()
    await reading.received(6000)
    expect([reading.numbers(), reading.gaps]).toEqual([[...range(0, 3000), ...range(10_000, 13_000)], []])
  })

  test('is checked again after a refusal', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 10))
    const reading = await scope.read(cluster).received(10)
    cluster.intercept('OffsetForLeaderEpoch', (call) => call.fail('UNKNOWN_LEADER_EPOCH'), { times: 2 })
    cluster.intercept('OffsetForLeaderEpoch', (call) => call.disconnect(), { times: 1 })
    cluster.truncate('t', 0, 4)
    cluster.produce('t', numbered(100, 120))
    expect((await reading.received(30)).numbers().slice(10)).toEqual(range(100, 120))
  })

  test('is read from its start where no epoch tells the cut', async ({ scope }) => {
    const cluster = await scope.cluster({ maxVersions: { OffsetForLeaderEpoch: -1 } })
    cluster.produce('t', numbered(0, 10))
    const reading = await scope.read(cluster, { from: 'earliest' }).received(10)
    cluster.truncate('t', 0, 2)
    cluster.produce('t', numbered(100, 102))
    expect((await reading.received(14)).numbers().slice(10)).toEqual([0, 1, 100, 101])
    expect(reading.gaps).toEqual([{ ...T0, from: 10n, to: 0n, reason: 'out-of-range' }])
  })

  test.for(['cut back', 'recreated'])('%s, it still lets a bounded read finish', async (change, { scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 100))
    const shrink = () => {
      if (change === 'cut back') return cluster.truncate('t', 0, 40)
      cluster.deleteTopic('t')
      cluster.createTopic('t')
      cluster.produce('t', numbered(0, 40))
    }
    cluster.intercept('Fetch', shrink, { times: 1 })
    const reading = await scope.read(cluster, { groupId: 'g', until: 'end' }).finished()
    expect([reading.numbers(), committedOf(cluster)]).toEqual([range(0, 40), [40]])
  })
})

describe.concurrent('a seek past the end', () => {
  test.for([false, true])('goes on at the end (paused first: %s)', async (paused, { scope }) => {
    const cluster = await scope.cluster({ partitions: 2 })
    cluster.produce('t', numbered(0, 10))
    const reading = await scope.read(cluster).received(10)
    reading.consumer.seek({ ...T0, offset: 1000n })
    if (paused) {
      reading.consumer.pause([T0])
      await reading.fetches(8)
      reading.consumer.resume()
    }
    await reading.until(() => reading.gaps.length > 0)
    expect(reading.gaps).toEqual([{ ...T0, from: 1000n, to: 10n, reason: 'out-of-range' }])
  })
})

describe.concurrent('retention', () => {
  test('does not take records that were already fetched', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 2000), { batchRecords: 100 })
    const handler = scope.gate()
    const reading = await scope.read(cluster, {}, () => handler.passed).received(1)
    await reading.fetches(3)
    let refused = false
    cluster.intercept('Fetch', async (call) => {
      refused ||= (await call.next()).responses.some(({ partitions }) => partitions[0].errorCode !== 0)
    })
    await reading.fetches(2)
    cluster.produce('t', numbered(2000, 2100))
    cluster.deleteRecords('t', 0, 2050)
    await reading.until(() => refused)
    handler.open()
    await reading.received(2050)
    expect(reading.numbers()).toEqual([...range(0, 2000), ...range(2050, 2100)])
    expect(reading.gaps).toEqual([{ ...T0, from: 2000n, to: 2050n, reason: 'deleted' }])
  })
})

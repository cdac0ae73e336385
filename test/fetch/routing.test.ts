import { string } from 'odradek'
import { describe, expect } from 'vitest'
import { alterFetches, committedOf, numbered, range, recordFetches, test } from './harness.ts'

const T0 = { topic: 't', partition: 0 }

describe.concurrent('leaders', () => {
  test('a hint in the refusal leads to the new leader, with no metadata', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 2 })
    const calls = recordFetches(cluster)
    const reading = scope.read(cluster)
    await reading.fetches(2)
    const metadata = scope.gate()
    cluster.intercept('Metadata', () => metadata.passed)
    cluster.moveLeader('t', 0, 2)
    await reading.until(() => calls.at(-1).nodeId === 2)
    cluster.produce('t', numbered(0, 5))
    expect((await reading.received(5)).numbers()).toEqual(range(0, 5))
  })

  test.for([
    'NOT_LEADER_OR_FOLLOWER',
    'FENCED_LEADER_EPOCH',
    'UNKNOWN_LEADER_EPOCH',
    'REPLICA_NOT_AVAILABLE',
    'KAFKA_STORAGE_ERROR',
    'OFFSET_NOT_AVAILABLE',
    'UNKNOWN_TOPIC_OR_PARTITION',
    'UNKNOWN_TOPIC_ID',
    'INCONSISTENT_TOPIC_ID',
    'UNKNOWN_SERVER_ERROR',
    // The leader's own offsets show that it is wrong.
    'OFFSET_OUT_OF_RANGE',
  ] as const)('%s is retried in place, with growing waits', async (code, { scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 10))
    const times: number[] = []
    cluster.intercept('Fetch', (call) => (times.push(performance.now()) <= 4 ? call.fail(code) : undefined))
    const reading = await scope.read(cluster, { partitions: [{ ...T0, offset: 5n }] }).received(5)
    expect(times[4] - times[0]).toBeGreaterThan(500)
    expect([reading.numbers(), reading.gaps]).toEqual([range(5, 10), []])
  })

  test('a denied topic is fatal, by name', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.intercept('Fetch', (call) => call.fail('TOPIC_AUTHORIZATION_FAILED'))
    expect(await scope.read(cluster).failure()).toMatchObject({ code: 'AUTHORIZATION_FAILED', ...T0 })
  })

  test('a partition without a leader holds up no other, and is read once it has one', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 2, partitions: 2 })
    cluster.produce('t', [...numbered(0, 5), ...numbered(0, 5, { partition: 1 })])
    cluster.moveLeader('t', 0, -1)
    const reading = await scope.read(cluster).received(5)
    expect(reading.numbers(1)).toEqual(range(0, 5))
    cluster.moveLeader('t', 0, 1)
    expect((await reading.received(10)).numbers(0)).toEqual(range(0, 5))
  })

  test('records keep their order while leaders move under a backlog', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 3, partitions: 3 })
    for (const partition of range(0, 3)) cluster.produce('t', numbered(0, 300, { partition }), { batchRecords: 10 })
    const reading = scope.read(
      cluster,
      { until: 'end', fetch: { maxPartitionBytes: 300 } },
      ({ offset, partition }) => {
        if (offset % 25n === 0n) cluster.moveLeader('t', partition)
      },
    )
    await reading.finished()
    for (const partition of range(0, 3)) expect(reading.numbers(partition)).toEqual(range(0, 300))
    expect(reading.gaps).toEqual([])
  })

  test('a buffer that is dropped without a seek is fetched again, also from an earlier epoch', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 100))
    cluster.moveLeader('t', 0, 1)
    const reading = scope.open(cluster, { deserializers: { value: string() } as never })
    const { consumer } = reading
    await consumer.poll(30_000, { maxRecords: 10 })
    consumer.pause()
    await consumer.poll(0)
    consumer.resume()
    // Ordering by key needs the bytes, which the poll did not keep.
    await reading.start(undefined, { ordering: 'key' }).received(90)
    expect(reading.offsets()).toEqual(range(10, 100))
  })
})

describe.concurrent('addresses', () => {
  test('a broker that comes back on a new port is followed', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 2 })
    cluster.produce('t', numbered(0, 5))
    const reading = await scope.read(cluster, { groupId: 'g' }).received(5)
    cluster.moveCoordinator('g', 1)
    await cluster.stopBroker(1, { failover: false })
    await cluster.startBroker(1, { newPort: true })
    cluster.produce('t', numbered(5, 10))
    await reading.received(10)
    await reading.consumer.close()
    expect([reading.numbers(), committedOf(cluster)]).toEqual([range(0, 10), [10]])
  })

  test('when every broker has moved, the seeds are asked for again', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 2, partitions: 2 })
    cluster.produce('t', numbered(0, 5))
    const reading = await scope.read({ brokers: (() => cluster.brokers) as never }, { groupId: 'g' }).received(5)
    for (const nodeId of [1, 2]) await cluster.stopBroker(nodeId, { failover: false })
    for (const nodeId of [1, 2]) await cluster.startBroker(nodeId, { newPort: true })
    cluster.produce('t', numbered(5, 10))
    expect((await reading.received(10)).numbers()).toEqual(range(0, 10))
  })

  test('the only seed may go for good', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 2 })
    cluster.produce('t', numbered(0, 5))
    const reading = await scope.read({ brokers: cluster.brokers.split(',')[0] }).received(5)
    await cluster.stopBroker(1)
    cluster.produce('t', numbered(5, 10))
    expect((await reading.received(10)).numbers()).toEqual(range(0, 10))
  })

  test('a fetch that is never answered is sent again on a new connection', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 5))
    const reading = await scope.read(cluster, { requestTimeoutMs: 2000 }).received(5)
    cluster.intercept('Fetch', (call) => call.drop(), { times: 1 })
    await reading.until(() => reading.warnings.some(({ code }) => code === 'REQUEST_TIMED_OUT'))
    cluster.produce('t', numbered(5, 10))
    expect((await reading.received(10)).numbers()).toEqual(range(0, 10))
  })

  test.for(['classic', 'consumer'] as const)(
    'a member that closes just after its coordinator has moved still leaves (%s)',
    async (groupProtocol, { scope }) => {
      const cluster = await scope.cluster({ brokers: 2 })
      const reading = scope.read(cluster, { groupId: 'g', groupProtocol })
      await reading.fetches(1)
      cluster.moveCoordinator('g')
      await reading.consumer.close()
      expect(cluster.describeGroup('g').members).toEqual([])
    },
  )

  test('commits without membership follow a coordinator that moves and is still loading', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 3 })
    cluster.produce('t', numbered(0, 4))
    const stored: number[] = []
    const options = { groupId: 'g', partitions: [T0], autoCommit: false, until: 'end' } as const
    const reading = scope.read(cluster, options, async (record) => {
      cluster.moveCoordinator('g')
      cluster.intercept('OffsetCommit', (call) => call.fail('COORDINATOR_LOAD_IN_PROGRESS'), { times: 2 })
      await reading.consumer.commit(record)
      stored.push(...committedOf(cluster))
    })
    await reading.finished()
    expect(stored).toEqual([1, 2, 3, 4])
  })
})

describe.concurrent('followers', () => {
  const racks = ['a', 'b', 'c']

  test('the one in our rack serves us, and the leader again once it is gone', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 3, racks })
    const servers: number[] = []
    alterFetches(cluster, ({ records }, { nodeId }) => records?.length && servers.push(nodeId))
    cluster.produce('t', numbered(0, 5))
    const reading = await scope.read(cluster, { rack: 'c' }).received(5)
    await cluster.stopBroker(3)
    cluster.produce('t', numbered(5, 10))
    await reading.received(10)
    expect([reading.numbers(), servers[0], servers.at(-1)]).toEqual([range(0, 10), 3, 1])
  })

  test.for(['resume', 'fail'] as const)(
    'out of range at a follower is no gap (%s)',
    async (onOutOfRange, { scope }) => {
      const cluster = await scope.cluster({ brokers: 3, racks })
      cluster.produce('t', numbered(0, 10))
      const calls = recordFetches(cluster)
      let refusals = 2
      cluster.intercept('Fetch', (call) =>
        call.nodeId === 3 && refusals-- > 0 ? call.fail('OFFSET_OUT_OF_RANGE') : undefined,
      )
      const reading = await scope
        .read(cluster, { rack: 'c', onOutOfRange, partitions: [{ ...T0, offset: 5n }] })
        .received(5)
      expect(calls.slice(0, 6).map(({ nodeId }) => nodeId)).toEqual([1, 3, 1, 3, 1, 3])
      expect([reading.numbers(), reading.gaps]).toEqual([range(5, 10), []])
    },
  )

  test('one that drops out of sync is left as soon as metadata shows it', async ({ scope }) => {
    const cluster = await scope.cluster({ brokers: 3, racks })
    cluster.produce('t', numbered(0, 5))
    const reading = await scope.read(cluster, { rack: 'c', metadataMaxAgeMs: 100 }).received(5)
    cluster.setInSync('t', 0, 3, false)
    cluster.produce('t', numbered(5, 10))
    const calls = recordFetches(cluster)
    await reading.until(() => reading.records.length === 10 || calls.length > 200)
    expect(reading.numbers()).toEqual(range(0, 10))
  })

  test('one that metadata does not know is waited out', async ({ scope }) => {
    const cluster = await scope.cluster()
    cluster.produce('t', numbered(0, 5))
    let redirects = 3
    alterFetches(cluster, (data) => redirects-- > 0 && Object.assign(data, { preferredReadReplica: 9, records: null }))
    expect((await scope.read(cluster, { rack: 'c' }).received(5)).numbers()).toEqual(range(0, 5))
  })
})

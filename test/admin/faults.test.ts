import { Admin, groupLag, ShareConsumer } from 'odradek'
import { startCluster, type TestClusterOptions } from 'odradek/testing'
import { expect, onTestFinished, test } from 'vitest'
import { decodeCheckpoint, encodeCheckpoint } from '../../src/group/checkpoint.ts'
import { adminOf } from './support.ts'

const P0 = { topic: 'orders', partition: 0 }

async function setUp(options: TestClusterOptions = {}) {
  const cluster = await startCluster({ brokers: 3, ...options })
  onTestFinished(() => cluster.close())
  cluster.createTopic('orders', { partitions: 1 })
  cluster.produce('orders', ['a', 'b', 'c'])
  cluster.setCommitted('billing', [{ ...P0, offset: 1n }])
  return { cluster, admin: adminOf(cluster) }
}

const CALLS: [string, string, string, (admin: Admin, options: { timeoutMs?: number }) => Promise<unknown>][] = [
  ['describeTopics', 'Metadata', 'LEADER_NOT_AVAILABLE', (admin, o) => admin.describeTopics(['orders'], o)],
  ['describeConfig', 'DescribeConfigs', 'REQUEST_TIMED_OUT', (admin, o) => admin.describeConfig(P0, o)],
  ['createTopic', 'CreateTopics', 'NOT_CONTROLLER', (admin, o) => admin.createTopic('new', o)],
  ['growTopic', 'CreatePartitions', 'THROTTLING_QUOTA_EXCEEDED', (admin, o) => admin.growTopic('orders', 2, o)],
  ['deleteTopic', 'DeleteTopics', 'NOT_CONTROLLER', (admin, o) => admin.deleteTopic('orders', o)],
  ['listOffsets', 'ListOffsets', 'NOT_LEADER_OR_FOLLOWER', (admin, o) => admin.listOffsets('orders', 'latest', o)],
  ['deleteRecords', 'DeleteRecords', 'NOT_LEADER_OR_FOLLOWER', (a, o) => a.deleteRecords([{ ...P0, offset: 1n }], o)],
  ['listGroups', 'ListGroups', 'COORDINATOR_LOAD_IN_PROGRESS', (admin, o) => admin.listGroups(o)],
  ['describeGroup', 'DescribeGroups', 'NOT_COORDINATOR', (admin, o) => admin.describeGroup('billing', o)],
  ['deleteGroup', 'DeleteGroups', 'NOT_COORDINATOR', (admin, o) => admin.deleteGroup('billing', o)],
  ['committed', 'OffsetFetch', 'NOT_COORDINATOR', (admin, o) => admin.committed('billing', o)],
  ['groupLag', 'FindCoordinator', 'COORDINATOR_NOT_AVAILABLE', (admin, o) => admin.groupLag('billing', o)],
  [
    'commitOffsets',
    'OffsetCommit',
    'NOT_COORDINATOR',
    (admin, o) => admin.commitOffsets('billing', [{ ...P0, nextOffset: 2n }], o),
  ],
]

test.each(CALLS)('%s() gets past a refusal of %s, and a lost connection', async (_, api, code, call) => {
  const { cluster, admin } = await setUp()
  await admin.connect()
  let seen = 0
  cluster.intercept(api as never, (request: any) => {
    if (++seen <= 2) return seen === 1 ? request.fail(code) : request.disconnect()
  })
  await call(admin, {})
  expect(seen).toBeGreaterThan(2)
})

test.each(CALLS)('%s() ends at its timeout when %s is never answered', async (name, api, _, call) => {
  const { cluster, admin } = await setUp()
  await admin.connect()
  cluster.intercept(api as never, (request: any) => request.drop())
  await expect(call(admin, { timeoutMs: 50 })).rejects.toMatchObject({
    code: 'REQUEST_TIMED_OUT',
    message: expect.stringContaining(`${name}() got no answer in 50 ms`),
  })
})

test('a change is not made after its call has timed out', async () => {
  const { cluster, admin } = await setUp({ brokers: 1 })
  await admin.connect()
  let release = () => {}
  cluster.intercept('Metadata', () => new Promise<void>((resolve) => (release = resolve)), { times: 1 })
  const error = await admin.deleteTopic('orders', { timeoutMs: 200 }).catch((error) => error)
  expect(error.message).not.toContain('may have been made')
  release()
  await admin.listGroups()
  expect(await admin.listTopics()).toEqual(['orders'])
})

test('a change whose answer is lost counts as made, or says that it may have been', async () => {
  const { cluster, admin } = await setUp()
  for (const api of ['CreateTopics', 'CreatePartitions', 'DeleteTopics', 'DeleteGroups'] as const) {
    cluster.intercept(api, async (call) => (await call.next(), call.disconnect()), { times: 1 })
  }
  await expect(admin.createTopic('new')).rejects.toThrow('may have created it')
  await admin.growTopic('new', 4)
  expect(cluster.describeTopic('new').partitions).toHaveLength(4)
  await admin.deleteGroup('billing')
  await admin.deleteTopic('new')
  expect([await admin.listGroups(), await admin.listTopics()]).toEqual([[], ['orders']])
})

test('lists the groups of every broker, and describes many over few connections', async () => {
  const { cluster } = await setUp()
  const names = Array.from({ length: 60 }, (_, n) => `group-${String(n).padStart(2, '0')}`)
  for (const name of names) cluster.setCommitted(name, [{ ...P0, offset: 2n }])
  expect(new Set(names.map((name) => cluster.describeGroup(name).coordinator)).size).toBe(3)
  const admin = adminOf(cluster)
  let connections = 0
  admin.on('request', ({ api }) => api === 'ApiVersions' && connections++)
  expect((await admin.listGroups()).map(({ groupId }) => groupId)).toEqual(['billing', ...names])
  const lags = await Promise.all(names.map((name) => admin.groupLag(name)))
  expect(lags.map(([row]) => row?.lag)).toEqual(names.map(() => 1))
  expect(connections).toBeLessThanOrEqual(7)
})

test('groupLag() does not ask for stable offsets', async () => {
  const { cluster } = await setUp()
  cluster.intercept('OffsetFetch', (call) =>
    call.request.requireStable ? call.fail('UNSTABLE_OFFSET_COMMIT') : undefined,
  )
  const options = { brokers: cluster.brokers, groupId: 'billing', requestTimeoutMs: 3000 }
  expect(await groupLag(options)).toMatchObject([{ committed: 1, lag: 2 }])
})

test("a moved commit keeps a checkpoint's subscription and drops its done list, and neither is shown", async () => {
  const { cluster, admin } = await setUp()
  const done = { topicId: cluster.describeTopic('orders').id, ranges: [{ from: 2n, to: 3n, leaderEpoch: 0 }] }
  const metadata = encodeCheckpoint(1n, { partitions: 1, done })!
  expect(decodeCheckpoint(1n, metadata)).toMatchObject({ done })
  cluster.setCommitted('billing', [{ ...P0, offset: 1n, metadata }])
  expect(await admin.committed('billing')).toEqual([{ ...P0, nextOffset: 1n, metadata: '' }])
  await admin.commitOffsets('billing', [{ ...P0, nextOffset: 0n }])
  expect(decodeCheckpoint(0n, cluster.committed('billing')[0]!.metadata)).toEqual({
    partitions: 1,
    patterns: new Map(),
  })
})

test('describes a share group, and says that it has no commits', async () => {
  const { cluster, admin } = await setUp()
  const worker = new ShareConsumer({
    brokers: cluster.brokers,
    groupId: 'jobs',
    topics: 'orders',
    logger: { warn() {}, error() {} },
  })
  onTestFinished(() => worker.close())
  void worker.run({ eachRecord() {} })
  await expect.poll(() => admin.describeGroup('jobs')).toMatchObject({ type: 'share', members: [{ assignment: [P0] }] })
  await expect(admin.groupLag('jobs')).rejects.toThrow('is a share group')
  await expect(admin.commitOffsets('jobs', [{ ...P0, nextOffset: 0n }])).rejects.toThrow('is a share group')
})

test('close() ends the calls that are running, and later ones', async () => {
  const { cluster, admin } = await setUp()
  cluster.intercept('ListGroups', (call) => (void admin.close(), call.drop()))
  await expect(admin.listGroups()).rejects.toMatchObject({ code: 'CLOSED' })
  await expect(admin.listTopics()).rejects.toMatchObject({ code: 'CLOSED' })
})

test('an old broker needs the size of a topic', async () => {
  const { admin } = await setUp({ maxVersions: { CreateTopics: 3 } })
  await expect(admin.createTopic('new', { partitions: 1 })).rejects.toThrow('"replicationFactor" is required')
  await admin.createTopic('new', { partitions: 1, replicationFactor: 1 })
})

test.each<[(admin: any) => unknown, string]>([
  [(admin) => admin.createTopic('a b'), 'not a topic name'],
  [(admin) => admin.createTopic('a', { numPartitions: 3 }), 'Use "partitions"'],
  [(admin) => admin.createTopic('a', { config: { a: {} } }), '"config.a" must be'],
  [(admin) => admin.createTopic('a', { partitions: 2, replicas: [[1]] }), 'Leave those out'],
  [(admin) => admin.listOffsets('orders', 1772375400000), "'earliest', 'latest' or a Date"],
  [(admin) => admin.commitOffsets('g', [{ ...P0, offset: 1n }]), '"offsets[0].nextOffset" must be'],
  [
    (admin) =>
      admin.commitOffsets(
        'g',
        [1n, 2n].map((nextOffset) => ({ ...P0, nextOffset })),
      ),
    'orders-0 twice',
  ],
  [(admin) => admin.deleteGroup(''), '"groupId" must be'],
  [async () => new Admin({ 'bootstrap.servers': 'a:1' } as never), 'Use "brokers"'],
])('wrong argument %# is refused by name', async (call, message) => {
  const { admin } = await setUp({ brokers: 1 })
  await expect(call(admin)).rejects.toMatchObject({ code: 'INVALID_OPTION', message: expect.stringContaining(message) })
})

import { once } from 'node:events'
import { describe, expect, test, vi } from 'vitest'
import { Consumer } from '../../src/index.ts'
import { partitionKey } from '../../src/partitions.ts'
import {
  ApiVersions,
  ConsumerGroupHeartbeat,
  Fetch,
  FindCoordinator,
  Heartbeat,
  JoinGroup,
  KafkaCode,
  Metadata,
  OffsetCommit,
  OffsetForLeaderEpoch,
} from '../../src/protocol/index.ts'
import { decodeBatches, encodeBatch } from '../../src/protocol/records/index.ts'
import { startCluster } from '../../src/testing/index.ts'
import { RawProducer } from './raw-producer.ts'
import { clusterForTest, connect, fetchFirst } from './wire.ts'

const JOIN = {
  groupId: 'g',
  memberId: '',
  sessionTimeoutMs: 45_000,
  rebalanceTimeoutMs: 300_000,
  protocolType: 'consumer',
  protocols: [{ name: 'range', metadata: Buffer.alloc(0) }],
}
/** The last version that joins in one step. */
const ONE_STEP = { version: 3 }
const COMMIT = {
  groupId: 'g',
  topics: [{ name: 't', partitions: [{ partitionIndex: 0, committedOffset: 2n, committedMetadata: null }] }],
}

describe.each([true, false])('with listen: %s', (listen) => {
  async function setUp(options = {}) {
    const cluster = await clusterForTest({ brokers: 3, listen, ...options })
    cluster.createTopic('t')
    cluster.produce('t', ['a', 'b', 'c'])
    const to = (nodeId: number) => connect(listen ? { brokers: cluster.brokers } : cluster, nodeId)
    return { cluster, to, first: await to(1), topicId: cluster.describeTopic('t').id }
  }

  test('a moved leader is hinted at, and old clients are turned away', async () => {
    const { cluster, to, first, topicId } = await setUp()
    const parked = fetchFirst(first, 't', {
      topicId,
      maxWaitMs: 25_000,
      at: { fetchOffset: 3n, currentLeaderEpoch: 0 },
    })
    expect(cluster.moveLeader('t', 0)).toBe(2)
    const { partition, response } = await parked
    expect(partition.errorCode).toBe(KafkaCode.FENCED_LEADER_EPOCH)
    expect(partition.currentLeader).toEqual({ leaderId: 2, leaderEpoch: 1 })
    expect(response.nodeEndpoints).toMatchObject([{ nodeId: 2, port: cluster.nodes[1]!.port }])
    expect((await fetchFirst(first, 't', { version: 10 })).partition.errorCode).toBe(KafkaCode.NOT_LEADER_OR_FOLLOWER)
    expect((await fetchFirst(await to(2), 't', { version: 10 })).values).toEqual(['a', 'b', 'c'])
  })

  test('a stopped broker fails over, refuses connections, and can come back on a new port', async () => {
    const { cluster, to, first } = await setUp()
    const { port } = cluster.nodes[0]!
    expect(cluster.describeGroup('g').coordinator).toBe(1)
    await cluster.stopBroker(1)
    await expect.poll(() => first.closed).toBe(true)
    expect(await once(cluster.socketFactory(cluster.nodes[0]!), 'error')).toMatchObject([{ code: 'ECONNREFUSED' }])
    const { brokers, topics } = await (await to(2)).send(Metadata, { topics: null })
    expect(brokers.map(({ nodeId }) => nodeId)).toEqual([2, 3])
    expect(topics[0]!.partitions).toMatchObject([{ leaderId: 2, leaderEpoch: 1, offlineReplicas: [1] }])
    expect(cluster.describeGroup('g').coordinator).toBe(2)

    await cluster.stopBroker(2, { failover: false })
    expect(cluster.describeTopic('t').partitions[0]!.leader).toBe(-1)
    const found = await (await to(3)).send(FindCoordinator, { key: 'g' }, { version: 3 })
    expect(found.errorCode).toBe(KafkaCode.COORDINATOR_NOT_AVAILABLE)
    await cluster.startBroker(1, { newPort: true })
    expect(cluster.nodes[0]!.port).not.toBe(port)
    expect((await fetchFirst(await to(1), 't', { version: 10 })).values).toEqual(['a', 'b', 'c'])
  })

  test('a moved coordinator fails parked joins and keeps the members', async () => {
    const { cluster, to, first } = await setUp()
    const { memberId, generationId } = await first.send(JoinGroup, JOIN, ONE_STEP)
    const parked = (await to(1)).send(JoinGroup, JOIN, ONE_STEP)
    await expect.poll(() => cluster.describeGroup('g').state).toBe('PreparingRebalance')
    cluster.moveCoordinator('g', 3)
    expect((await parked).errorCode).toBe(KafkaCode.NOT_COORDINATOR)
    const beat = async (nodeId: number) => (await to(nodeId)).send(Heartbeat, { groupId: 'g', memberId, generationId })
    expect((await beat(1)).errorCode).toBe(KafkaCode.NOT_COORDINATOR)
    expect((await beat(3)).errorCode).toBe(KafkaCode.REBALANCE_IN_PROGRESS)
    cluster.expireMember('g', memberId)
    expect((await beat(3)).errorCode).toBe(KafkaCode.UNKNOWN_MEMBER_ID)
  })

  test('truncation starts an epoch, inside a batch too', async () => {
    const { cluster, first } = await setUp()
    cluster.truncate('t', 0, 2)
    cluster.produce('t', ['d', 'e'])
    const topics = [{ topic: 't', partitions: [{ partition: 0, leaderEpoch: 0 }] }]
    const response = await first.send(OffsetForLeaderEpoch, { topics })
    expect(response.topics[0]!.partitions).toMatchObject([{ leaderEpoch: 0, endOffset: 2n }])
    const { values, partition } = await fetchFirst(first, 't')
    expect(values).toEqual(['a', 'b', 'd', 'e'])
    expect(decodeBatches(partition.records!).map(({ leaderEpoch }) => leaderEpoch)).toEqual([0, 1])
  })

  test('a client is sent to the follower in its rack', async () => {
    const { to, first } = await setUp({ racks: ['a', 'b', 'c'] })
    const redirected = await fetchFirst(first, 't', { rackId: 'c', maxWaitMs: 25_000 })
    expect(redirected).toMatchObject({ values: [], partition: { preferredReadReplica: 3 } })
    expect((await fetchFirst(await to(3), 't', { rackId: 'c' })).values).toHaveLength(3)
    expect((await fetchFirst(first, 't', { rackId: 'a' })).values).toHaveLength(3)
  })

  test('a follower out of the ISR stops copying, is not chosen, and counts against min.insync.replicas', async () => {
    const { cluster, to, first, topicId } = await setUp({ racks: ['a', 'b', 'c'] })
    cluster.configureTopic('t', { 'min.insync.replicas': 3 })
    cluster.setInSync('t', 0, 3, false)
    cluster.produce('t', ['d'])
    const follower = await to(3)
    const target = { name: 't', topicId, leader: first, groupCoordinator: first, transactionCoordinator: first }
    const producer = new RawProducer(target, 0)
    expect((await first.send(Metadata, { topics: null })).topics[0]!.partitions[0]!.isrNodes).toEqual([1, 2])
    expect((await fetchFirst(follower, 't')).values).toEqual(['a', 'b', 'c'])
    expect((await fetchFirst(first, 't', { rackId: 'c' })).values).toEqual(['a', 'b', 'c', 'd'])
    expect(await producer.produce(0)).toBe('NOT_ENOUGH_REPLICAS')
    const parked = fetchFirst(follower, 't', { maxWaitMs: 25_000, at: { fetchOffset: 3n } })
    cluster.setInSync('t', 0, 3, true)
    expect((await parked).values).toEqual(['d'])
    expect(await producer.produce(0)).toBe(4)
  })

  test('capped versions are advertised and enforced', async () => {
    const { first } = await setUp({ maxVersions: { ApiVersions: 2, Fetch: 10, ConsumerGroupHeartbeat: -1 } })
    expect([ApiVersions, Fetch, ConsumerGroupHeartbeat].map((api) => first.version(api))).toEqual([2, 10, -1])
    await expect(fetchFirst(first, 't', { version: 11 })).rejects.toMatchObject({ retriable: true })
  })

  test('connections and fetch sessions can be dropped', async () => {
    const { cluster, to, first } = await setUp()
    const second = await to(2)
    cluster.dropConnections({ clientId: 'someone else' })
    cluster.dropConnections({ nodeId: 2 })
    await expect.poll(() => second.closed).toBe(true)
    const { sessionId } = (await fetchFirst(first, 't', { sessionEpoch: 0 })).response
    cluster.evictFetchSessions()
    const { response } = await fetchFirst(first, 't', { sessionId, sessionEpoch: 1 })
    expect(response.errorCode).toBe(KafkaCode.FETCH_SESSION_ID_NOT_FOUND)
  })

  test('an interceptor answers with an error at the right level, and changes nothing', async () => {
    const { cluster, first } = await setUp()
    cluster.intercept('Fetch', (call) => call.fail('KAFKA_STORAGE_ERROR'), { times: 1 })
    cluster.intercept('Fetch', (call) => call.fail(KafkaCode.INVALID_FETCH_SESSION_EPOCH), { times: 1 })
    expect((await fetchFirst(first, 't')).partition.errorCode).toBe(KafkaCode.KAFKA_STORAGE_ERROR)
    expect((await fetchFirst(first, 't')).response.errorCode).toBe(KafkaCode.INVALID_FETCH_SESSION_EPOCH)
    expect((await fetchFirst(first, 't')).values).toHaveLength(3)

    const remove = cluster.intercept('*', (call) => call.fail('COORDINATOR_LOAD_IN_PROGRESS'))
    const { topics } = await first.send(OffsetCommit, COMMIT, { version: 9 })
    expect(topics[0]!.partitions[0]!.errorCode).toBe(KafkaCode.COORDINATOR_LOAD_IN_PROGRESS)
    expect(cluster.committed('g')).toEqual([])
    remove()
    await first.send(OffsetCommit, COMMIT, { version: 9 })
    expect(cluster.committed('g')).toMatchObject([{ topic: 't', partition: 0, offset: 2n }])
    cluster.deleteTopic('t')
    expect(cluster.committed('g')).toEqual([])
  })

  test('an interceptor sees the request, and can change the response without touching the log', async () => {
    const { cluster, first } = await setUp()
    const seen = vi.fn()
    cluster.intercept('Fetch', ({ nodeId, version, request }) => seen(nodeId, version, request.topics[0]!.topic))
    cluster.intercept(
      'Fetch',
      async (call) => {
        ;(await call.next()).responses[0]!.partitions[0]!.records!.fill(0xff, 30)
      },
      { times: 1 },
    )
    await expect(fetchFirst(first, 't')).rejects.toMatchObject({ code: 'CORRUPT_BATCH' })
    expect((await fetchFirst(first, 't')).values).toEqual(['a', 'b', 'c'])
    expect(seen.mock.calls).toEqual(Array(2).fill([1, 12, 't']))
  })

  test('an interceptor can lose the response, drop the request, or send any bytes', async () => {
    const { cluster, to, first } = await setUp()
    cluster.intercept('OffsetCommit', async (call) => (await call.next()) && call.disconnect())
    await expect(first.send(OffsetCommit, COMMIT, { version: 9 })).rejects.toMatchObject({ code: 'CONNECTION_FAILED' })
    expect(cluster.committed('g')).toHaveLength(1)
    cluster.intercept('Metadata', (call) => call.drop(), { times: 1 })
    const dropped = (await to(1)).send(Metadata, { topics: [] }, { timeoutMs: 300 })
    await expect(dropped).rejects.toMatchObject({ code: 'REQUEST_TIMED_OUT' })
    cluster.intercept('Fetch', (call) => {
      const hugeFrame = Buffer.alloc(8, 0x7f)
      hugeFrame.writeInt32BE(call.correlationId, 4)
      return call.raw(hugeFrame)
    })
    await expect(fetchFirst(await to(1), 't')).rejects.toMatchObject({ code: 'RESPONSE_TOO_LARGE' })
  })

  test('what an interceptor throws comes out of close()', async () => {
    const { cluster, first } = await setUp()
    cluster.intercept('Fetch', () => expect(1).toBe(2))
    await expect(fetchFirst(first, 't')).rejects.toMatchObject({ retriable: true })
    await expect(cluster.close()).rejects.toMatchObject({ code: 'HOOK_FAILED', cause: { name: 'AssertionError' } })
  })
})

test('without sockets it runs on fake timers, and close() leaves none behind', async () => {
  vi.useFakeTimers()
  try {
    const cluster = await startCluster({ listen: false, initialRebalanceDelayMs: 3000 })
    const joined = connect(cluster).then((connection) => connection.send(JoinGroup, JOIN, ONE_STEP))
    await vi.advanceTimersByTimeAsync(2900)
    expect(cluster.describeGroup('g').state).toBe('PreparingRebalance')
    await vi.advanceTimersByTimeAsync(200)
    expect((await joined).generationId).toBe(1)
    await vi.advanceTimersByTimeAsync(44_000)
    expect(cluster.describeGroup('g').members).toHaveLength(1)
    await cluster.close()
    await vi.advanceTimersByTimeAsync(10)
    expect(vi.getTimerCount()).toBe(0)
  } finally {
    vi.useRealTimers()
  }
})

test('a Consumer reads from it without sockets, on fake timers, through a broker failure', async () => {
  vi.useFakeTimers()
  try {
    const cluster = await startCluster({ brokers: 2, listen: false })
    cluster.createTopic('t')
    cluster.produce('t', ['a', 'b'], { batchRecords: 1 })
    cluster.intercept('Fetch', () => cluster.stopBroker(1), { times: 1 })
    const { brokers, socketFactory } = cluster
    const logger = { debug() {}, info() {}, warn() {}, error() {} }
    const consumer = new Consumer({ brokers, socketFactory, logger, groupId: 'g', topics: ['t'], until: 'end' })
    const values: string[] = []
    const reading = (async () => {
      for await (const { value } of consumer) values.push(String(value))
    })()
    await vi.advanceTimersByTimeAsync(60_000)
    await reading
    expect(values).toEqual(['a', 'b'])
    expect(cluster.committed('g')).toMatchObject([{ offset: 2n }])
    await cluster.close()
  } finally {
    vi.useRealTimers()
  }
})

test('the range assignor co-partitions the topics that match a pattern', async () => {
  const cluster = await clusterForTest()
  for (const topic of ['a.1', 'a.2', 'ba.3']) cluster.createTopic(topic, { partitions: 3 })
  const connection = await connect(cluster)
  const join = { groupId: 'g', memberEpoch: 0, rebalanceTimeoutMs: 60_000, topicPartitions: [] }
  for (const memberId of ['x', 'y', 'x', 'x', 'y']) {
    const request = { ...join, memberId, subscribedTopicRegex: 'a\\..', serverAssignor: 'range' }
    await connection.send(ConsumerGroupHeartbeat, request)
  }
  const { state, members } = cluster.describeGroup('g')
  expect(state).toBe('Stable')
  expect(members.map(({ assignment }) => assignment.map(partitionKey).join(' '))).toEqual([
    'a.1-0 a.1-1 a.2-0 a.2-1',
    'a.1-2 a.2-2',
  ])
})

test('appendRaw keeps holes and garbage', async () => {
  const cluster = await clusterForTest()
  cluster.createTopic('t')
  const records = [{ value: Buffer.from('a') }]
  expect(cluster.appendRaw('t', 0, encodeBatch({ baseOffset: 10n, lastOffsetDelta: 4, records }))).toBe(10n)
  expect(cluster.appendRaw('t', 0, encodeBatch({ records }))).toBe(15n)
  expect(cluster.appendRaw('t', 0, Buffer.from('junk'))).toBe(16n)
  const { partition, values } = await fetchFirst(await connect(cluster), 't', { at: { fetchOffset: 3n } })
  expect(values).toEqual(['a', 'a'])
  expect(partition.records!.subarray(-4).toString()).toBe('junk')
})

test('produce takes bare values, headers either way, and dates', async () => {
  const cluster = await clusterForTest()
  cluster.createTopic('t', { partitions: 2 })
  const dated = { partition: 0, timestamp: new Date(5), headers: { h: 'v' } }
  const places = cluster.produce('t', ['a', Buffer.from('b'), dated], { compression: 'gzip' })
  expect(places.map(({ partition, offset }) => `${partition}@${offset}`)).toEqual(['0@0', '1@0', '0@1'])
  const [batch] = decodeBatches((await fetchFirst(await connect(cluster), 't')).partition.records!)
  expect(batch!.compression).toBe('gzip')
  expect(batch!.records[1]).toMatchObject({
    timestamp: 5,
    value: null,
    headers: [{ key: 'h', value: Buffer.from('v') }],
  })
})

test('read gives what a consumer would get', async () => {
  const cluster = await clusterForTest()
  cluster.createTopic('t', { partitions: 2 })
  const on = (partition: number, ...values: string[]) => values.map((value) => ({ partition, value }))
  cluster.produce('t', [{ partition: 1, key: 'k', value: 'other', timestamp: 5, headers: { h: 'v' } }])
  cluster.produce('t', on(0, 'deleted', 'plain'), { compression: 'gzip' })
  cluster.produce('t', on(0, 'aborted'), { transaction: 'abort' })
  cluster.produce('t', on(0, 'committed'), { transaction: 'commit' })
  cluster.beginTransaction().produce('t', on(0, 'open'))
  cluster.produce('t', on(0, 'behind'))
  cluster.deleteRecords('t', 0, 1)
  const values = (options = {}) => cluster.read('t', options).map(({ value }) => String(value))
  expect(values()).toEqual(['plain', 'committed', 'other'])
  expect(values({ partition: 0, isolation: 'read_uncommitted' })).toEqual([
    'plain',
    'aborted',
    'committed',
    'open',
    'behind',
  ])
  const [record] = cluster.read('t', { partition: 1 })
  expect(record).toMatchObject({ topic: 't', offset: 0n, key: Buffer.from('k'), timestamp: 5, headers: [{ key: 'h' }] })
  record!.value!.fill(0)
  expect(values({ partition: 1 })).toEqual(['other'])
})

test('bytes that are not Kafka end only their own connection', async () => {
  const cluster = await clusterForTest()
  for (const bytes of ['GET / HTTP/1.1\r\n\r\n', '\0\0\0\x02ab']) {
    const socket = cluster.socketFactory(cluster.nodes[0]!).resume()
    socket.write(bytes)
    await once(socket, 'close')
  }
  expect((await (await connect(cluster)).send(Metadata, { topics: null })).brokers).toHaveLength(1)
})

test('mistakes are refused by name', async () => {
  await expect(startCluster({ broker: 3 } as never)).rejects.toThrow(/"broker" is unknown/)
  await expect(startCluster({ brokers: 'localhost:9092' } as never)).rejects.toThrow(/"brokers" must be a whole number/)
  await expect(startCluster({ maxVersions: { fetch: 4 } } as never)).rejects.toThrow(/"fetch" is unknown/)
  const cluster = await clusterForTest()
  cluster.createTopic('t')
  expect(() => cluster.createTopic('t')).toThrow(/already exists/)
  expect(() => cluster.createTopic('a b')).toThrow(/letters, digits/)
  expect(() => cluster.createTopic('u', 3 as never)).toThrow(/must be an object, not 3/)
  expect(() => cluster.createTopic('u', { partitions: 1e9 })).toThrow(/from 1 to 100000/)
  expect(() => cluster.createTopic('u', { config: { maxMessageBytes: 5 } })).toThrow(
    /Unknown config name "maxMessageBytes"/,
  )
  expect(() => cluster.configureGroup('g', { 'share.auto.offset.reset': 'start' })).toThrow(/Invalid value "start"/)
  expect(() => cluster.read('t', { isolation: 'all' as never })).toThrow(/'read_committed' or 'read_uncommitted'/)
  expect(() => cluster.setInSync('t', 0, 1, false)).toThrow(/leads the partition/)
  expect(() => cluster.setCommitted('g', [{ topic: 't', partition: 1, offset: 0 }])).toThrow(/"partition"/)
  expect(() => cluster.produce('u', ['a'])).toThrow(/no topic "u"/)
  expect(() => cluster.produce('t', ['a', { value: { id: 1 } as never }])).toThrow(/JSON.stringify/)
  expect(() => cluster.produce('t', [{ id: 1 } as never])).toThrow(/"id" is unknown/)
  expect(() => cluster.produce('t', [{ partition: 1 }])).toThrow(/"partition"/)
  expect(() => cluster.intercept('fetch' as never, () => {})).toThrow(/one of: ApiVersions/)
  expect(cluster.describeTopic('t').partitions[0]!.endOffset).toBe(0n)
})

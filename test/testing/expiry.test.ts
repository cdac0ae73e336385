// What takes Kafka minutes or days, on a fake clock.
import { afterEach, expect, test, vi } from 'vitest'
import {
  ApiVersions,
  ConsumerGroupHeartbeat,
  encodeSubscription,
  JoinGroup,
  LeaveGroup,
  ListGroups,
  OffsetCommit,
  SyncGroup,
} from '../../src/protocol/index.ts'
import type { TestClusterOptions } from '../../src/testing/index.ts'
import { committedOffset, RawProducer } from './raw-producer.ts'
import { clusterForTest, connect, nameOf } from './wire.ts'

afterEach(() => void vi.useRealTimers())

async function setUp(options: TestClusterOptions = {}) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] })
  const cluster = await clusterForTest({ listen: false, offsetsRetentionMs: 10_000, ...options })
  for (const topic of ['t', 'u']) cluster.createTopic(topic)
  const connection = await connect(cluster)
  const target = {
    name: 't',
    topicId: cluster.describeTopic('t').id,
    leader: connection,
    groupCoordinator: connection,
    transactionCoordinator: connection,
  }
  const commit = (...topics: string[]) =>
    cluster.setCommitted(
      't',
      topics.map((topic) => ({ topic, partition: 0, offset: 1 })),
    )
  const committedAfter = (ms: number) => {
    vi.advanceTimersByTime(ms)
    return cluster.committed('t').map(({ topic }) => topic)
  }
  return { cluster, connection, target, commit, committedAfter }
}

const HEARTBEAT = {
  groupId: 't',
  memberId: 'm',
  rebalanceTimeoutMs: 60_000,
  subscribedTopicNames: ['t'],
  topicPartitions: [],
}

test('without members, each commit expires by its own age, and the group goes with the last', async () => {
  const { connection, commit, committedAfter } = await setUp()
  commit('t')
  expect(committedAfter(6000)).toEqual(['t'])
  commit('u')
  expect(committedAfter(3999)).toEqual(['t', 'u'])
  expect(committedAfter(1)).toEqual(['u'])
  expect((await connection.send(ListGroups, {})).groups).toHaveLength(1)
  expect(committedAfter(6000)).toEqual([])
  expect((await connection.send(ListGroups, {})).groups).toEqual([])
})

test('a classic group keeps what it subscribes to, until it has been empty for the retention time', async () => {
  const { connection, commit, committedAfter } = await setUp()
  const protocols = [{ name: 'range', metadata: encodeSubscription({ topics: ['t'] }) }]
  const join = {
    groupId: 't',
    memberId: '',
    sessionTimeoutMs: 45_000,
    rebalanceTimeoutMs: 45_000,
    protocolType: 'consumer',
    protocols,
  }
  const { memberId, generationId } = await connection.send(JoinGroup, join, { version: 3 })
  commit('t', 'u')
  expect(committedAfter(20_000)).toEqual(['t', 'u'])
  await connection.send(SyncGroup, { groupId: 't', memberId, generationId, assignments: [] })
  expect(committedAfter(0)).toEqual(['t'])
  await connection.send(LeaveGroup, { groupId: 't', members: [{ memberId }] })
  expect(committedAfter(9999)).toEqual(['t'])
  expect(committedAfter(1)).toEqual([])
})

test('a KIP-848 group loses an old commit as soon as nobody subscribes to its topic', async () => {
  const { connection, commit, committedAfter } = await setUp()
  await connection.send(ConsumerGroupHeartbeat, { ...HEARTBEAT, memberEpoch: 0 })
  commit('t', 'u')
  expect(committedAfter(20_000)).toEqual(['t'])
  await connection.send(ConsumerGroupHeartbeat, { ...HEARTBEAT, memberEpoch: -1 })
  expect(committedAfter(0)).toEqual([])
})

test('commits can be expired and groups deleted at once', async () => {
  const { cluster, connection, commit, committedAfter } = await setUp({
    offsetMetadataMaxBytes: 2,
    strictMemberEpochs: true,
  })
  const { memberEpoch } = await connection.send(ConsumerGroupHeartbeat, { ...HEARTBEAT, memberEpoch: 0 })
  async function commitAsMember(committedMetadata = '') {
    const topics = [{ name: 't', partitions: [{ partitionIndex: 0, committedOffset: 1n, committedMetadata }] }]
    const request = { groupId: 't', memberId: 'm', generationIdOrMemberEpoch: memberEpoch, topics }
    return nameOf((await connection.send(OffsetCommit, request, { version: 9 })).topics[0]!.partitions[0]!.errorCode)
  }
  expect([await commitAsMember('abc'), await commitAsMember('ab')]).toEqual(['OFFSET_METADATA_TOO_LARGE', 'NONE'])
  cluster.addPartitions('t', 2)
  await connection.send(ConsumerGroupHeartbeat, { ...HEARTBEAT, memberEpoch })
  expect(await commitAsMember()).toBe('STALE_MEMBER_EPOCH')
  commit('u')
  expect(cluster.expireCommits('t')).toEqual([{ topic: 'u', partition: 0 }])
  cluster.deleteGroup('t')
  expect(committedAfter(0)).toEqual([])
  expect(await commitAsMember()).toBe('GROUP_ID_NOT_FOUND')
})

test.each([
  [1, 'PRODUCER_FENCED'],
  [2, 'NONE'],
] as const)(
  'under protocol %i a transaction that times out is aborted, and InitProducerId gets %s',
  async (protocol, answer) => {
    const { cluster, target } = await setUp({ transactionVersion: protocol })
    const producer = new RawProducer(target, protocol)
    await producer.init({ transactionTimeoutMs: 5000 })
    await producer.addPartitions()
    await producer.produce(0)
    vi.advanceTimersByTime(4999)
    await producer.addOffsets()
    await producer.commitOffset(1)
    expect(cluster.describeTransaction('t')).toEqual({ state: 'Ongoing', coordinator: 1, ...producer.id })
    vi.advanceTimersByTime(1)
    expect(cluster.describeTransaction('t').state).toBe('CompleteAbort')
    expect([cluster.read('t'), await committedOffset(target)]).toEqual([[], -1])
    expect(await producer.produce(1)).toBe('INVALID_PRODUCER_EPOCH')
    expect(await producer.init()).toBe(answer)
  },
)

test('a producer out of epochs gets a new id, and an idle one is forgotten', async () => {
  const { cluster, target } = await setUp({ maxProducerEpoch: 1 })
  const producer = new RawProducer(target, 2)
  await producer.init()
  await producer.produce(0)
  await producer.end('commit')
  await producer.produce(0)
  const repeat = producer.copy()
  await producer.end('commit')
  expect(producer.id).toEqual({ producerId: repeat.id.producerId + 1n, producerEpoch: 0 })
  expect([await repeat.end('commit'), repeat.id]).toEqual(['NONE', producer.id])
  await producer.produce(0)
  cluster.expireProducers()
  expect([cluster.expireTransaction('t'), cluster.expireTransaction('t')]).toEqual([true, false])
  cluster.expireProducers()
  expect(await producer.end('abort')).toBe('INVALID_PRODUCER_ID_MAPPING')
  expect(cluster.read('t')).toHaveLength(2)
})

test('an open transaction survives a move of its coordinator, and yields to a later plain commit', async () => {
  const { cluster, target, commit } = await setUp({ brokers: 2 })
  cluster.moveTransactionCoordinator('t', 1)
  cluster.moveCoordinator('t', 1)
  const producer = new RawProducer(target, 2)
  await producer.init()
  await producer.produce(0)
  await producer.commitOffset(7)
  commit('t')
  expect(cluster.moveTransactionCoordinator('t')).toBe(2)
  expect(await producer.end('commit')).toBe('NOT_COORDINATOR')
  await cluster.stopBroker(2)
  expect(await producer.end('commit')).toBe('NONE')
  expect([cluster.read('t').length, await committedOffset(target)]).toEqual([1, 1])
})

test('a broker too old for the second transaction protocol does not announce it', async () => {
  const { cluster, connection } = await setUp()
  const request = { clientSoftwareName: 'test', clientSoftwareVersion: '1' }
  const level = async () => (await connection.send(ApiVersions, request)).finalizedFeatures[0]!.maxVersionLevel
  expect(await level()).toBe(2)
  cluster.capVersions({ Produce: 11 })
  expect(await level()).toBe(1)
})

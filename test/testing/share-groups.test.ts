// What real Kafka cannot show quickly. The rest is in fidelity-share.kafka.test.ts.
import { afterEach, expect, onTestFinished, test, vi } from 'vitest'
import { ShareConsumer } from '../../src/index.ts'
import type { ConfigValues } from '../../src/testing/index.ts'
import { ACCEPT, RawShareMember, REJECT, RELEASE, RENEW } from './raw-share-member.ts'
import { clusterForTest, connect } from './wire.ts'

afterEach(() => void vi.useRealTimers())

async function setUp(config: ConfigValues = {}) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] })
  const cluster = await clusterForTest({ brokers: 2, listen: false })
  cluster.createTopic('t')
  cluster.configureGroup('t', { 'share.auto.offset.reset': 'earliest', ...config })
  async function member(nodeId = 1) {
    const [leader, coordinator] = [await connect(cluster, nodeId), await connect(cluster)]
    const joined = new RawShareMember('t', cluster.describeTopic('t').id, leader, coordinator)
    expect(await joined.heartbeat()).toBe('NONE')
    return joined
  }
  const states = () => cluster.describeSharePartitions('t')[0]!.records.map(({ state }) => state)
  return { cluster, member, states }
}
const NOW = { maxWaitMs: 0 }

test('each record has a state, and a lock lasts as long as the group says unless it is renewed', async () => {
  const { cluster, member, states } = await setUp({ 'share.record.lock.duration.ms': 20_000 })
  cluster.produce('t', ['a', 'b', 'c', 'd', 'e'])
  const a = await member()
  await a.fetch(5, NOW)
  vi.advanceTimersByTime(19_000)
  expect(await a.acknowledge([[0, 3, ACCEPT, REJECT, RELEASE, RENEW]])).toBe('NONE')
  expect(states()).toEqual(['acknowledged', 'archived', 'available', 'acquired', 'acquired'])
  vi.advanceTimersByTime(1000)
  const [{ startOffset, records }] = cluster.describeSharePartitions('t')
  expect(startOffset).toBe(2n)
  expect(records.slice(3)).toEqual([
    { offset: 3n, state: 'acquired', deliveryCount: 1, memberId: a.memberId },
    { offset: 4n, state: 'available', deliveryCount: 1, memberId: null },
  ])
  cluster.expireLocks('t', 'someone else')
  expect(states()[3]).toBe('acquired')
  cluster.expireLocks('t')
  expect(states()[3]).toBe('available')
})

test('a new leader knows no locks, and the old one points to it', async () => {
  const { cluster, member } = await setUp()
  cluster.produce('t', ['a', 'b'])
  const a = await member()
  await a.fetch(2, NOW)
  await a.acknowledge([[0, 0, ACCEPT]])
  cluster.moveLeader('t', 0)
  expect(await a.acknowledge([[1, 1, ACCEPT]])).toBe('NOT_LEADER_OR_FOLLOWER')
  expect(await (await member(2)).fetch(2, NOW)).toBe('1:1')
})

test('a group holds a limited number of records, and passes over deleted ones', async () => {
  const { cluster, member } = await setUp({ 'share.partition.max.record.locks': 2 })
  cluster.produce('t', ['a', 'b', 'c', 'd', 'e'], { batchRecords: 1 })
  const a = await member()
  expect(await a.fetch(5, NOW)).toBe('0:1 1:1')
  expect(await a.fetch(5, { ...NOW, acks: [[1, 1, ACCEPT]] })).toBe('')
  cluster.deleteRecords('t', 0, 3)
  expect(await a.fetch(5, { ...NOW, acks: [[0, 0, RELEASE]] })).toBe('3:1 4:1')
})

test('an injected error for a partition keeps the session and the locks', async () => {
  const { cluster, member, states } = await setUp()
  cluster.produce('t', ['a', 'b'])
  const a = await member()
  await a.fetch(1, NOW)
  cluster.intercept('*', (call) => call.fail('KAFKA_STORAGE_ERROR'), { times: 2 })
  expect(await a.fetch(1, { ...NOW, acks: [[0, 0, ACCEPT]] })).toBe('KAFKA_STORAGE_ERROR KAFKA_STORAGE_ERROR')
  expect(await a.acknowledge([[0, 0, ACCEPT]])).toBe('KAFKA_STORAGE_ERROR')
  expect(states()).toEqual(['acquired', 'available'])
  expect(await a.fetch(1, { ...NOW, acks: [[0, 0, ACCEPT]] })).toBe('1:1')
})

test('a group can start a duration ago', async () => {
  const { cluster, member } = await setUp({ 'share.auto.offset.reset': 'by_duration:PT1H30M' })
  cluster.produce(
    't',
    [100, 80].map((minutes) => ({ timestamp: Date.now() - minutes * 60_000 })),
  )
  expect(await (await member()).fetch(5, NOW)).toBe('1:1')
})

test('a silent member is dropped, and close() leaves no timer behind', async () => {
  const { cluster, member } = await setUp({ 'share.record.lock.duration.ms': 60_000 })
  cluster.produce('t', ['a'])
  const a = await member()
  await a.fetch(1, NOW)
  expect(cluster.describeGroup('t')).toMatchObject({ protocol: 'share', members: [{ memberId: a.memberId }] })
  vi.advanceTimersByTime(45_000)
  expect(await a.heartbeat()).toBe('UNKNOWN_MEMBER_ID')
  await member()
  await cluster.close()
  await vi.waitFor(() => expect(vi.getTimerCount()).toBe(0))
})

test('two ShareConsumers work through a topic, and a failing record uses up its deliveries', async () => {
  const cluster = await clusterForTest({ brokers: 3 })
  cluster.createTopic('jobs', { partitions: 3 })
  cluster.configureGroup('workers', { 'share.auto.offset.reset': 'earliest', 'share.delivery.count.limit': 2 })
  const values = Array.from({ length: 60 }, (_, n) => String(n))
  cluster.produce('jobs', values, { batchRecords: 5 })
  const seen: string[] = []
  for (const _ of [1, 2]) {
    const logger = { warn() {}, error() {} }
    const consumer = new ShareConsumer({ brokers: cluster.brokers, groupId: 'workers', topics: 'jobs', logger })
    onTestFinished(() => consumer.close())
    void consumer.run({
      eachRecord({ value }) {
        seen.push(String(value))
        if (String(value) === '7') throw new Error('bad')
      },
    })
  }
  const startOffsets = () => cluster.describeSharePartitions('workers').map(({ startOffset }) => startOffset)
  await expect.poll(startOffsets).toEqual([20n, 20n, 20n])
  expect(seen.sort()).toEqual([...values, '7'].sort())
  const records = cluster.describeSharePartitions('workers').flatMap((partition) => partition.records)
  expect(records.filter(({ state }) => state !== 'acknowledged')).toMatchObject([
    { state: 'archived', deliveryCount: 2 },
  ])
})

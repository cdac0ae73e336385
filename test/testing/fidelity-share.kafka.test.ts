// The same requests to the test broker and to real Kafka must get the same answers.
import { describe, expect, test } from 'vitest'
import { DescribeConfigs, ShareGroupDescribe } from '../../src/protocol/index.ts'
import { describeKafka, unique, waitFor } from '../support/index.ts'
import type { Config } from '../support/kafka/client.ts'
import { ACCEPT, RawShareMember, REJECT, RELEASE, RENEW } from './raw-share-member.ts'
import { clusterForTest, connectToCoordinator, connectToLeader } from './wire.ts'

/** Makes a topic of two batches of three records, and a group of the same name with this config. */
type Prepare = (name: string, config: Config) => Promise<{ brokers: string }>

const RECORDS = ['a', 'b', 'c', 'd', 'e', 'f'].map((value) => ({ value }))
/** For a fetch that must get something. Kafka first loads the partition's state. */
const WAIT = { maxWaitMs: 20_000 }

function scenarios(prepare: Prepare) {
  async function setUp(config: Config = {}) {
    const name = unique('share')
    const backend = await prepare(name, { 'share.auto.offset.reset': 'earliest', ...config })
    const coordinator = await connectToCoordinator(backend, name)
    async function stranger() {
      const { connection, topicId } = await connectToLeader(backend, name)
      return new RawShareMember(name, topicId, connection, coordinator)
    }
    async function member() {
      const joining = await stranger()
      await waitFor(async () => (await joining.heartbeat()) === 'NONE' && joining.assigned.length > 0)
      return joining
    }
    return { name, coordinator, stranger, member }
  }

  test('members share a partition, and are known by their epochs', async () => {
    const { name, coordinator, stranger, member } = await setUp()
    const outsider = await stranger()
    expect(await outsider.heartbeat({ memberEpoch: 1 })).toBe('GROUP_ID_NOT_FOUND')
    expect(await outsider.heartbeat({ subscribedTopicNames: [] })).toBe('INVALID_REQUEST')
    const [a, b] = [await member(), await member()]
    expect(await outsider.heartbeat({ memberEpoch: 1 })).toBe('UNKNOWN_MEMBER_ID')
    expect(await a.heartbeat({ memberEpoch: 99 })).toBe('FENCED_MEMBER_EPOCH')
    expect([await a.heartbeat(), await b.heartbeat({ memberEpoch: -1 })]).toEqual(['NONE', 'NONE'])
    expect(
      (await coordinator.send(ShareGroupDescribe, { groupIds: [name], includeAuthorizedOperations: false })).groups,
    ).toMatchObject([
      {
        groupState: 'Stable',
        assignorName: 'simple',
        members: [{ assignment: { topicPartitions: [{ partitions: [0] }] } }],
      },
    ])
  })

  test('a record is held by one member, and a request is taken whole or not at all', async () => {
    const { member } = await setUp()
    const [a, b] = [await member(), await member()]
    expect(await a.fetch(1, { ...WAIT, shareAcquireMode: 0 })).toBe('0:1 1:1 2:1')
    expect(await b.fetch(2, WAIT)).toBe('3:1 4:1')
    expect(await a.acknowledge([[2, 3, ACCEPT]])).toBe('INVALID_RECORD_STATE')
    expect(await a.acknowledge([[2, 9, ACCEPT]])).toBe('INVALID_REQUEST')
    expect(await a.acknowledge([[0, 2, ACCEPT, ACCEPT]])).toBe('INVALID_REQUEST')
    expect(await a.acknowledge([[0, 2, RENEW]], { isRenewAck: false })).toBe('INVALID_REQUEST')
    expect(await a.acknowledge([[0, 2, RENEW]])).toBe('NONE')
    expect(await a.acknowledge([[0, 2, ACCEPT, RELEASE, REJECT]])).toBe('NONE')
    expect(await b.fetch(9, { ...WAIT, acks: [[3, 4, ACCEPT]] })).toBe('1:2 5:1')
    expect(await b.acknowledge([[3, 3, ACCEPT]])).toBe('INVALID_RECORD_STATE')
  })

  test('a session counts its requests, and its end releases its records', async () => {
    const { member } = await setUp()
    const [a, b] = [await member(), await member()]
    expect(await a.acknowledge([])).toBe('INVALID_SHARE_SESSION_EPOCH')
    expect(await a.fetch(1, { shareSessionEpoch: 1 })).toBe('SHARE_SESSION_NOT_FOUND')
    expect(await a.fetch(1, { acks: [[0, 0, ACCEPT]] })).toBe('INVALID_REQUEST')
    expect(await a.fetch(6, WAIT)).toBe('0:1 1:1 2:1 3:1 4:1 5:1')
    expect(await a.fetch(1, { shareSessionEpoch: 5 })).toBe('INVALID_SHARE_SESSION_EPOCH')
    expect(await a.acknowledge([[0, 3, ACCEPT]], { shareSessionEpoch: -1 })).toBe('NONE')
    expect(await b.fetch(6, WAIT)).toBe('4:2 5:2')
    b.leader.close()
    expect(await a.fetch(6, WAIT)).toBe('4:3 5:3')
  })

  test('locks run out, and the last delivery of a record is made alone', async () => {
    const { member } = await setUp({ 'share.record.lock.duration.ms': 1000, 'share.delivery.count.limit': 3 })
    const a = await member()
    expect(await a.fetch(6, WAIT)).toBe('0:1 1:1 2:1 3:1 4:1 5:1')
    expect(await a.fetch(6, WAIT)).toBe('0:2 1:2 2:2 3:2 4:2 5:2')
    expect(await a.fetch(6, WAIT)).toBe('0:3')
    await a.acknowledge([[0, 0, RELEASE]])
    expect(await a.fetch(6, WAIT)).toBe('1:3')
  })

  test('a group has configs, and can forbid renewal', async () => {
    const { name, coordinator, member } = await setUp({ 'share.renew.acknowledge.enable': false })
    const configurationKeys = ['share.auto.offset.reset', 'share.delivery.count.limit', 'share.isolation.level']
    const resources = [{ resourceType: 32, resourceName: name, configurationKeys }]
    const { configs } = (await coordinator.send(DescribeConfigs, { resources })).results[0]!
    expect(configs.map((each) => `${each.name} ${each.value} ${each.configSource}`).sort()).toEqual([
      'share.auto.offset.reset earliest 8',
      'share.delivery.count.limit 5 5',
      'share.isolation.level read_uncommitted 5',
    ])
    const a = await member()
    await a.fetch(1, WAIT)
    expect(await a.acknowledge([[0, 0, RENEW]])).toBe('INVALID_RECORD_STATE')
    expect(await a.acknowledge([[0, 0, ACCEPT]])).toBe('NONE')
  })
}

describe('a share group, on the test broker', () => {
  scenarios(async (name, config) => {
    const cluster = await clusterForTest({ brokers: 3 })
    cluster.createTopic(name)
    cluster.configureGroup(name, config)
    cluster.produce(name, RECORDS, { batchRecords: 3 })
    return cluster
  })
})

describeKafka('a share group, on real Kafka', (kafka) => {
  scenarios(async (name, config) => {
    await Promise.all([kafka.createTopic(name), kafka.setGroupConfig(name, config)])
    await kafka.produce(name, RECORDS, { recordsPerBatch: 3 })
    return kafka
  })
})

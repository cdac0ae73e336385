// The same requests to the test broker and to real Kafka must get the same answers, after a leader has moved.
import { expect, onTestFinished, test } from 'vitest'
import { ListOffsets, Metadata, OffsetForLeaderEpoch, Produce } from '../../src/protocol/index.ts'
import { encodeBatch } from '../../src/protocol/records/index.ts'
import { describeJvm, waitFor } from '../support/index.ts'
import { startKafka } from '../support/kafka/index.ts'
import { patiently, RawProducer } from './raw-producer.ts'
import { ACCEPT, RawShareMember, RELEASE } from './raw-share-member.ts'
import { clusterForTest, connect, connectToCoordinator, nameOf } from './wire.ts'

const EARLIEST = { 'share.auto.offset.reset': 'earliest' }
const WAIT = { maxWaitMs: 20_000 }

/** Two brokers, and a topic `t` that broker 1 leads. */
interface Backend {
  brokers: string
  moveLeader(topic: string, partition: number, nodeId: number): unknown
  deleteRecords(topic: string, partition: number, before: bigint): unknown
}

async function scenario(backend: Backend) {
  const [first, second] = [await connect(backend, 1), await connect(backend, 2)]
  const coordinator = await connectToCoordinator(backend, 't')
  const { topicId } = (await first.send(Metadata, { topics: [{ name: 't' }] })).topics[0]!
  const target = { name: 't', topicId, leader: first, groupCoordinator: coordinator, transactionCoordinator: first }
  const producer = new RawProducer(target, 0)
  await patiently(() => producer.init())
  await producer.produce(0, { count: 3 })
  const member = new RawShareMember('t', topicId, first, coordinator)
  await waitFor(async () => (await member.heartbeat()) === 'NONE' && member.assigned.length > 0)
  expect(await member.fetch(3, WAIT)).toBe('0:1 1:1 2:1')
  expect(await member.acknowledge([[0, 1, ACCEPT, RELEASE]])).toBe('NONE')

  async function list(timestamp: bigint, connection = second) {
    const topics = [{ name: 't', partitions: [{ partitionIndex: 0, timestamp }] }]
    const [found] = (await connection.send(ListOffsets, { replicaId: -1, topics })).topics[0]!.partitions
    return found!.errorCode ? nameOf(found!.errorCode) : { offset: found!.offset, epoch: found!.leaderEpoch }
  }
  await backend.moveLeader('t', 0, 2)
  await expect.poll(() => list(-1n, first)).toBe('NOT_LEADER_OR_FOLLOWER')
  await expect.poll(() => list(-1n)).toMatchObject({ offset: 3n })
  const epoch = (await second.send(Metadata, { topics: [{ name: 't' }] })).topics[0]!.partitions[0]!.leaderEpoch
  expect(epoch).toBeGreaterThan(0)
  expect(await list(-1n)).toEqual({ offset: 3n, epoch })
  expect([await list(-2n), await list(1n)]).toEqual(Array(2).fill({ offset: 0n, epoch: 0 }))

  // The old leader names the new one, which knows the producer's batches but not the member's locks.
  const topicData = [{ name: 't', partitionData: [{ index: 0, records: encodeBatch({ records: [{}] }) }] }]
  expect(await first.send(Produce, { acks: -1, timeoutMs: 20_000, topicData }, { version: 11 })).toMatchObject({
    responses: [{ partitionResponses: [{ currentLeader: { leaderId: 2, leaderEpoch: epoch } }] }],
    nodeEndpoints: [{ nodeId: 2 }],
  })
  expect(await member.acknowledge([[2, 2, ACCEPT]])).not.toBe('NONE')
  expect(await new RawShareMember('t', topicId, second, coordinator).fetch(3, WAIT)).toBe('1:2 2:1')
  target.leader = second
  expect([await producer.produce(0, { count: 3 }), await producer.produce(3, { count: 2 })]).toEqual([0, 3])

  async function endOfFirstEpoch() {
    const topics = [{ topic: 't', partitions: [{ partition: 0, leaderEpoch: 0 }] }]
    return (await second.send(OffsetForLeaderEpoch, { replicaId: -1, topics })).topics[0]!.partitions[0]
  }
  expect(await endOfFirstEpoch()).toMatchObject({ leaderEpoch: 0, endOffset: 3n })
  await backend.deleteRecords('t', 0, 4n)
  expect(await list(-2n)).toEqual({ offset: 4n, epoch })
  expect(await endOfFirstEpoch()).toMatchObject({ leaderEpoch: 0, endOffset: 4n })
}

test('a leader moves, on the test broker', async () => {
  const cluster = await clusterForTest({ brokers: 2 })
  cluster.createTopic('t')
  cluster.configureGroup('t', EARLIEST)
  await scenario(cluster)
})

describeJvm('a leader moves', () => {
  test('on real Kafka', { timeout: 110_000 }, async () => {
    const kafka = await startKafka({ nodes: 2 })
    onTestFinished(() => kafka.stop())
    await kafka.createTopic('t', { replicaAssignment: [[1, 2]] })
    await kafka.setGroupConfig('t', EARLIEST)
    await scenario(kafka)
  })
})

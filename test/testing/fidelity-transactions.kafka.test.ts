// The same requests to the test broker and to real Kafka must get the same answers.
import { expect, test } from 'vitest'
import { ConsumerGroupHeartbeat, encodeSubscription, JoinGroup } from '../../src/protocol/index.ts'
import { describeBoth } from '../integration/backends.ts'
import { unique } from '../support/index.ts'
import { committedOffset, patiently, RawProducer } from './raw-producer.ts'
import { connectToCoordinator, connectToLeader, connectToTransactionCoordinator, fetchFirst } from './wire.ts'

describeBoth('a producer', (backend) => {
  async function setUp(protocol: 0 | 1 | 2) {
    const name = unique('txn')
    await backend.createTopic(name)
    const { connection: leader, topicId } = await connectToLeader(backend, name)
    const groupCoordinator = await connectToCoordinator(backend, name)
    const transactionCoordinator = await connectToTransactionCoordinator(backend, name)
    const target = { name, topicId, leader, groupCoordinator, transactionCoordinator }
    const producer = new RawProducer(target, protocol)
    expect(await patiently(() => producer.init())).toBe('NONE')
    /** Waits until the markers have brought the last stable offset there. */
    const stableAt = (offset: bigint) =>
      expect.poll(async () => (await fetchFirst(leader, name)).partition.lastStableOffset).toBe(offset)
    return { target, producer, stableAt }
  }

  test('must keep its sequence, and may repeat any of its last five batches', async () => {
    const { producer } = await setUp(0)
    for (let batch = 0; batch < 6; batch++) expect(await producer.produce(batch * 2, { count: 2 })).toBe(batch * 2)
    expect(await producer.produce(2, { count: 2 })).toBe(2)
    expect(await producer.produce(2, { count: 1 })).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER')
    expect(await producer.produce(0, { count: 2 })).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER')
    expect(await producer.produce(13)).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER')
    const old = producer.copy()
    producer.id = { ...producer.id, producerEpoch: 1 }
    expect(await producer.produce(12)).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER')
    expect(await producer.produce(0)).toBe(12)
    expect(await old.produce(12)).toBe('INVALID_PRODUCER_EPOCH')
  })

  test('may start at any sequence where it is not known, and wraps to 0', async () => {
    const { producer, target } = await setUp(0)
    await backend.produce(target.name, [{ value: 'first' }])
    expect(await producer.produce(2 ** 31 - 2, { count: 3 })).toBe(1)
    expect(await producer.produce(1)).toBe(4)
  })

  test('under the first protocol adds partitions and groups itself, and keeps its epoch', async () => {
    const { producer, target, stableAt } = await setUp(1)
    expect(await producer.end('abort')).toBe('INVALID_TXN_STATE')
    expect(await patiently(() => producer.produce(0))).toBe('TRANSACTION_ABORTABLE')
    expect(await producer.produce(0, { version: 9 })).toBe('INVALID_TXN_STATE')
    expect(await producer.addPartitions([0, 7])).toBe('OPERATION_NOT_ATTEMPTED,UNKNOWN_TOPIC_OR_PARTITION')
    expect(await producer.addPartitions()).toBe('NONE')
    expect(await producer.produce(0)).toBe(0)
    expect(await producer.produce(1, { transactional: false })).toBe('INVALID_TXN_STATE')
    expect(await producer.commitOffset(5)).toBe('TRANSACTION_ABORTABLE')
    expect(await producer.addOffsets()).toBe('NONE')
    expect(await producer.commitOffset(5)).toBe('NONE')
    expect(await committedOffset(target)).toBe('UNSTABLE_OFFSET_COMMIT')
    expect(await committedOffset(target, false)).toBe(-1)
    expect(await producer.end('commit')).toBe('NONE')
    await stableAt(2n)
    await expect.poll(() => committedOffset(target)).toBe(5)
    expect(await patiently(() => producer.end('commit'))).toBe('NONE')
    expect(await producer.end('abort')).toBe('INVALID_TXN_STATE')
    expect(await producer.addPartitions()).toBe('NONE')
    expect(await producer.produce(1)).toBe(2)
    expect(await producer.end('abort')).toBe('NONE')
  })

  test('under the second protocol gets a new epoch with every transaction', async () => {
    const { producer, target, stableAt } = await setUp(2)
    expect(await producer.end('commit')).toBe('INVALID_TXN_STATE')
    expect(await patiently(() => producer.produce(3))).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER')
    expect(await producer.produce(0)).toBe(0)
    expect(await producer.commitOffset(5)).toBe('NONE')
    const late = producer.copy()
    expect(await producer.end('abort')).toBe('NONE')
    expect(producer.id.producerEpoch).toBe(1)
    await stableAt(2n)
    await expect.poll(() => committedOffset(target)).toBe(-1)
    expect(await late.produce(1)).toBe('INVALID_PRODUCER_EPOCH')
    expect(await patiently(() => late.end('commit'))).toBe('INVALID_TXN_STATE')
    expect(await late.end('abort')).toBe('NONE')
    expect(late.id).toEqual(producer.id)
    expect(await producer.produce(1)).toBe('OUT_OF_ORDER_SEQUENCE_NUMBER')
    expect(await producer.produce(0)).toBe(2)
    expect(await producer.end('commit')).toBe('NONE')
    expect(await patiently(() => producer.end('abort'))).toBe('NONE')
    expect(producer.id.producerEpoch).toBe(3)
  })

  test.each([1, 2] as const)(
    'under protocol %i is fenced by its successor, which aborts its transaction',
    async (protocol) => {
      const { producer, target, stableAt } = await setUp(protocol)
      await producer.addPartitions()
      await patiently(() => producer.produce(0))
      const successor = new RawProducer(target, protocol)
      expect(await successor.init()).toBe('CONCURRENT_TRANSACTIONS')
      expect(await patiently(() => successor.init())).toBe('NONE')
      expect(successor.id).toEqual({ ...producer.id, producerEpoch: 2 })
      await stableAt(2n)
      const { partition } = await fetchFirst(target.leader, target.name, { isolationLevel: 1 })
      expect(partition.abortedTransactions).toEqual([{ producerId: producer.id.producerId, firstOffset: 0n }])
      expect(await producer.produce(1)).toBe('INVALID_PRODUCER_EPOCH')
      expect(await producer.commitOffset(1)).toBe('INVALID_PRODUCER_EPOCH')
      expect(await producer.end('commit')).toBe('PRODUCER_FENCED')
      expect(await producer.end('commit', 1)).toBe('INVALID_PRODUCER_EPOCH')
      expect(await producer.init()).toBe('PRODUCER_FENCED')
      producer.id = { ...successor.id, producerId: successor.id.producerId + 1_000_000n }
      expect(await producer.addOffsets()).toBe('INVALID_PRODUCER_ID_MAPPING')
    },
  )

  test('may repeat its request for a new epoch, and needs a timeout in range', async () => {
    const { producer } = await setUp(2)
    const repeat = producer.copy()
    expect([await producer.init(), await repeat.init()]).toEqual(['NONE', 'NONE'])
    expect([producer.id.producerEpoch, repeat.id.producerEpoch]).toEqual([1, 1])
    expect(await producer.init({ transactionTimeoutMs: 900_001 })).toBe('INVALID_TRANSACTION_TIMEOUT')
  })

  test('commits offsets only in the generation of a classic group', async () => {
    const { producer, target } = await setUp(2)
    const stranger = { memberId: 'nobody', generationIdOrMemberEpoch: 1 }
    expect(await patiently(() => producer.commitOffset(1, stranger))).toBe('ILLEGAL_GENERATION')
    expect(await producer.commitOffset(1, stranger, 6)).toBe('GROUP_ID_NOT_FOUND')
    const protocols = [{ name: 'range', metadata: encodeSubscription({ topics: [target.name] }) }]
    const join = { groupId: target.name, memberId: '', protocolType: 'consumer', protocols }
    const timeouts = { sessionTimeoutMs: 40_000, rebalanceTimeoutMs: 40_000 }
    const { memberId } = await target.groupCoordinator.send(JoinGroup, { ...join, ...timeouts }, { version: 3 })
    expect(await producer.commitOffset(1, stranger)).toBe('UNKNOWN_MEMBER_ID')
    expect(await producer.commitOffset(1, { memberId, generationIdOrMemberEpoch: 0 })).toBe('ILLEGAL_GENERATION')
    expect(await committedOffset(target)).toBe(-1)
    expect(await producer.commitOffset(1, { memberId, generationIdOrMemberEpoch: 1 })).toBe('NONE')
    expect(await producer.commitOffset(2)).toBe('NONE')
    await producer.end('commit')
    await expect.poll(() => committedOffset(target)).toBe(2)
  })

  test('commits offsets only in the epoch of a KIP-848 member', async () => {
    const { producer, target } = await setUp(2)
    const memberId = unique('member')
    const join = { groupId: target.name, memberId, memberEpoch: 0, rebalanceTimeoutMs: 40_000, topicPartitions: [] }
    const heartbeat = { ...join, subscribedTopicNames: [target.name] }
    const { memberEpoch } = await target.groupCoordinator.send(ConsumerGroupHeartbeat, heartbeat)
    const as = (epoch: number, id = memberId) => ({ memberId: id, generationIdOrMemberEpoch: epoch })
    expect(await patiently(() => producer.commitOffset(1, as(memberEpoch)))).toBe('NONE')
    expect(await producer.commitOffset(1, as(99))).toBe('ILLEGAL_GENERATION')
    expect(await producer.commitOffset(1, as(99), 6)).toBe('STALE_MEMBER_EPOCH')
    expect(await producer.commitOffset(1, as(memberEpoch, 'nobody'))).toBe('UNKNOWN_MEMBER_ID')
    expect(await producer.commitOffset(1)).toBe('NONE')
    await producer.end('abort')
  })
})

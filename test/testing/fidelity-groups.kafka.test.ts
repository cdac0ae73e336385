// The same requests to the test broker and to real Kafka must get the same answers.
import { expect, test } from 'vitest'
import {
  ConsumerGroupDescribe,
  ConsumerGroupHeartbeat,
  DeleteGroups,
  DescribeGroups,
  encodeAssignment,
  encodeSubscription,
  Heartbeat,
  JoinGroup,
  KafkaCode,
  LeaveGroup,
  ListGroups,
  OffsetCommit,
  OffsetFetch,
  type RequestInput,
  SyncGroup,
} from '../../src/protocol/index.ts'
import { type Backend, describeBoth } from '../integration/backends.ts'
import { unique, waitFor } from '../support/index.ts'
import { connectToCoordinator, connectToLeader } from './wire.ts'

async function setUp(backend: Backend) {
  const [topic, groupId] = [unique('topic'), unique('group')]
  await backend.createTopic(topic, { partitions: 2 })
  const { topicId } = await connectToLeader(backend, topic)
  const observer = await connectToCoordinator(backend, groupId)
  const describe = async () => (await observer.send(DescribeGroups, { groups: [groupId] }, { version: 5 })).groups[0]!
  const commit = async (
    memberId: string,
    generationIdOrMemberEpoch: number,
    committedMetadata = '',
    partitionIndex = 0,
  ) => {
    const topics = [{ name: topic, partitions: [{ partitionIndex, committedOffset: 5n, committedMetadata }] }]
    const response = await observer.send(
      OffsetCommit,
      { groupId, memberId, generationIdOrMemberEpoch, topics },
      { version: 9 },
    )
    return response.topics[0]!.partitions[0]!.errorCode
  }
  return { topic, topicId, groupId, observer, describe, commit }
}

describeBoth('the classic coordinator', (backend) => {
  async function classicGroup() {
    const group = await setUp(backend)
    const { groupId, topic } = group
    const assignment = encodeAssignment({ assignedPartitions: [{ topic, partitions: [0] }] })
    async function member(options: Partial<RequestInput<typeof JoinGroup>> = {}) {
      const connection = await connectToCoordinator(backend, groupId)
      const me = { groupId, memberId: '', generationId: -1, groupInstanceId: options.groupInstanceId ?? null }
      const protocols = [{ name: 'range', metadata: encodeSubscription({ topics: [topic] }) }]
      const request = {
        sessionTimeoutMs: 40_000,
        rebalanceTimeoutMs: 25_000,
        protocolType: 'consumer',
        protocols,
        ...options,
      }
      const joinOnce = async () => {
        const response = await connection.send(JoinGroup, { ...me, ...request })
        Object.assign(me, { memberId: response.memberId, generationId: response.generationId })
        return response
      }
      return {
        me,
        joinOnce,
        async join() {
          const response = await joinOnce()
          return response.errorCode === KafkaCode.MEMBER_ID_REQUIRED ? joinOnce() : response
        },
        sync: (to = me.memberId) =>
          connection.send(SyncGroup, {
            ...me,
            protocolType: 'consumer',
            protocolName: 'range',
            assignments: [{ memberId: to, assignment }],
          }),
        heartbeat: async (claim = {}) => (await connection.send(Heartbeat, { ...me, ...claim })).errorCode,
        leave: () => connection.send(LeaveGroup, { groupId, members: [me] }),
      }
    }
    async function settled(options?: Parameters<typeof member>[0]) {
      const first = await member(options)
      await first.join()
      await first.sync()
      return first
    }
    const preparing = () => waitFor(async () => (await group.describe()).groupState === 'PreparingRebalance')
    return { ...group, assignment, member, settled, preparing }
  }

  test('goes through its states, and judges commits by them', async () => {
    const { member, describe, commit, assignment, preparing, observer, groupId } = await classicGroup()
    expect(await describe()).toMatchObject({ errorCode: 0, groupState: 'Dead' })
    const [a, b] = [await member(), await member()]
    expect((await a.joinOnce()).errorCode).toBe(KafkaCode.MEMBER_ID_REQUIRED)
    expect(await a.joinOnce()).toMatchObject({ generationId: 1, leader: a.me.memberId, protocolName: 'range' })
    expect(await commit(a.me.memberId, 1)).toBe(KafkaCode.REBALANCE_IN_PROGRESS)
    expect(await a.heartbeat()).toBe(0)
    expect((await a.sync()).assignment).toEqual(assignment)
    expect(await describe()).toMatchObject({ groupState: 'Stable', protocolData: 'range' })
    expect(await commit('', -1)).toBe(KafkaCode.UNKNOWN_MEMBER_ID)
    expect(await commit(a.me.memberId, 1, 'x'.repeat(4096))).toBe(0)
    expect(await commit(a.me.memberId, 1, 'x'.repeat(4097))).toBe(KafkaCode.OFFSET_METADATA_TOO_LARGE)

    const joining = b.join()
    await preparing()
    expect(await describe()).toMatchObject({ protocolData: '' })
    expect(await a.heartbeat()).toBe(KafkaCode.REBALANCE_IN_PROGRESS)
    expect(await commit(a.me.memberId, 1, 'note')).toBe(0)
    expect((await a.join()).members).toHaveLength(2)
    expect(await joining).toMatchObject({ generationId: 2, leader: a.me.memberId, members: [] })
    const syncing = b.sync()
    expect((await a.sync(b.me.memberId)).assignment).toHaveLength(0)
    expect((await syncing).assignment).toEqual(assignment)
    expect((await b.join()).generationId).toBe(2)
    expect(await commit(a.me.memberId, 1)).toBe(KafkaCode.ILLEGAL_GENERATION)
    expect(await a.heartbeat({ memberId: 'nobody' })).toBe(KafkaCode.UNKNOWN_MEMBER_ID)

    const { groups } = await observer.send(OffsetFetch, { groups: [{ groupId, topics: null }] }, { version: 9 })
    expect(groups[0]!.topics[0]!.partitions).toMatchObject([{ committedOffset: 5n, metadata: 'note' }])
    await a.leave()
    await b.leave()
    expect(await describe()).toMatchObject({ groupState: 'Empty', members: [] })
    expect(await commit('', -1)).toBe(0)
  })

  test('refuses a member with no assignor in common', async () => {
    const { member, settled } = await classicGroup()
    await settled()
    const other = await member({ protocols: [{ name: 'sticky', metadata: encodeSubscription({ topics: [] }) }] })
    expect((await other.join()).errorCode).toBe(KafkaCode.INCONSISTENT_GROUP_PROTOCOL)
  })

  test('drops a member whose session ends', async () => {
    const { settled, describe } = await classicGroup()
    const a = await settled({ sessionTimeoutMs: 1000 })
    await waitFor(async () => (await describe()).groupState === 'Empty')
    expect(await a.heartbeat()).toBe(KafkaCode.UNKNOWN_MEMBER_ID)
  })

  test('drops a member that misses a rebalance', async () => {
    const { member, settled } = await classicGroup()
    const a = await settled({ rebalanceTimeoutMs: 500 })
    const b = await member({ rebalanceTimeoutMs: 500 })
    expect((await b.join()).members.map(({ memberId }) => memberId)).toEqual([b.me.memberId])
    expect(await a.heartbeat()).toBe(KafkaCode.UNKNOWN_MEMBER_ID)
  })

  test('lets a static member come back with no rebalance, and fences the old one', async () => {
    const { member, settled, assignment } = await classicGroup()
    const old = await settled({ groupInstanceId: 'pod-0' })
    const next = await member({ groupInstanceId: 'pod-0' })
    expect(await next.joinOnce()).toMatchObject({ errorCode: 0, generationId: 1, skipAssignment: true })
    expect((await next.sync('nobody')).assignment).toEqual(assignment)
    expect(await old.heartbeat()).toBe(KafkaCode.FENCED_INSTANCE_ID)
  })
})

describeBoth('the KIP-848 coordinator', (backend) => {
  async function consumerGroup() {
    const group = await setUp(backend)
    const { groupId, topic, topicId, observer } = group
    function member(options: Partial<RequestInput<typeof ConsumerGroupHeartbeat>> = {}) {
      const me = { memberId: unique('member'), memberEpoch: 0, assigned: [] as number[] }
      const beat = async (owned: number[], claim = {}) => {
        const response = await observer.send(ConsumerGroupHeartbeat, {
          ...{ groupId, rebalanceTimeoutMs: 25_000, subscribedTopicNames: [topic], ...options, ...me, ...claim },
          topicPartitions: owned.length > 0 ? [{ topicId, partitions: owned }] : [],
        })
        if (response.errorCode === 0) me.memberEpoch = response.memberEpoch
        if (response.assignment) me.assigned = response.assignment.topicPartitions.flatMap((each) => each.partitions)
        return response.errorCode
      }
      const until = (count: number, owned: number[]) =>
        waitFor(async () => (await beat(owned)) === 0 && me.assigned.length === count)
      return { me, beat, until }
    }
    return { ...group, member }
  }

  test('gives a partition away only once its owner has let go, and fences old epochs', async () => {
    const { member, commit, observer, groupId, describe } = await consumerGroup()
    const [a, b] = [member(), member()]
    expect(await a.beat([0])).toBe(KafkaCode.INVALID_REQUEST)
    await a.until(2, [])
    const before = a.me.memberEpoch
    await b.beat([])
    await a.until(1, [0, 1])
    expect(a.me.memberEpoch).toBe(before)
    await b.beat([])
    expect(b.me.assigned).toEqual([])
    expect(await commit(a.me.memberId, before)).toBe(0)

    await a.beat(a.me.assigned)
    expect(a.me.memberEpoch).toBeGreaterThan(before)
    await b.until(1, [])
    expect([...a.me.assigned, ...b.me.assigned].sort((x, y) => x - y)).toEqual([0, 1])
    expect(await a.beat(a.me.assigned, { memberEpoch: before })).toBe(0)
    expect(await a.beat([0, 1], { memberEpoch: before })).toBe(KafkaCode.FENCED_MEMBER_EPOCH)
    expect(await commit(a.me.memberId, 99)).toBe(KafkaCode.STALE_MEMBER_EPOCH)
    expect(await describe()).toMatchObject({ groupState: 'Dead' })
    const request = { groupIds: [groupId], includeAuthorizedOperations: false }
    const { groups } = await observer.send(ConsumerGroupDescribe, request)
    expect(groups[0]).toMatchObject({ groupState: 'Stable', assignorName: 'uniform', members: [{}, {}] })

    await b.beat([], { memberEpoch: -1 })
    await a.until(2, a.me.assigned)
    expect(await b.beat([], { memberEpoch: 2 })).toBe(KafkaCode.UNKNOWN_MEMBER_ID)
  })

  test('takes a commit from an older epoch only for a partition held ever since', async () => {
    const { member, commit } = await consumerGroup()
    const [a, b] = [member(), member()]
    await a.until(2, [])
    const before = a.me.memberEpoch
    await b.beat([])
    await a.until(1, [0, 1])
    await a.beat(a.me.assigned)
    const [kept] = a.me.assigned
    expect(await commit(a.me.memberId, before, '', kept)).toBe(0)
    expect(await commit(a.me.memberId, before, '', 1 - kept!)).toBe(KafkaCode.STALE_MEMBER_EPOCH)
    await b.beat([], { memberEpoch: -1 })
    await a.until(2, a.me.assigned)
    expect(await commit(a.me.memberId, before, '', 1 - kept!)).toBe(KafkaCode.STALE_MEMBER_EPOCH)
  })

  test('lists a group, deletes it only when empty, and then knows none of its members', async () => {
    const { member, commit, observer, groupId } = await consumerGroup()
    const listed = async (filter = {}) =>
      (await observer.send(ListGroups, filter)).groups.find((each) => each.groupId === groupId)
    const remove = async () => (await observer.send(DeleteGroups, { groupsNames: [groupId] })).results[0]!.errorCode
    expect(await remove()).toBe(KafkaCode.GROUP_ID_NOT_FOUND)
    await commit('', -1)
    expect(await listed()).toEqual({ groupId, protocolType: '', groupState: 'Empty', groupType: 'classic' })
    const a = member()
    await a.until(2, [])
    expect(await listed({ statesFilter: ['STABLE'] })).toMatchObject({
      protocolType: 'consumer',
      groupType: 'consumer',
    })
    expect(await listed({ typesFilter: ['classic'] })).toBeUndefined()
    expect(await remove()).toBe(KafkaCode.NON_EMPTY_GROUP)
    await a.beat([], { memberEpoch: -1 })
    expect(await remove()).toBe(0)
    expect(await listed()).toBeUndefined()
    expect(await commit(a.me.memberId, 1)).toBe(KafkaCode.GROUP_ID_NOT_FOUND)
    expect(await a.beat([], { memberEpoch: 1 })).toBe(KafkaCode.GROUP_ID_NOT_FOUND)
    const { topics } = await observer.send(OffsetFetch, { groupId, topics: null }, { version: 7 })
    expect(topics).toEqual([])
  })

  test('drops a member that holds on to a revoked partition', async () => {
    const { member } = await consumerGroup()
    const [a, b] = [member({ rebalanceTimeoutMs: 200 }), member()]
    await a.until(2, [])
    await b.beat([])
    await a.until(1, [0, 1])
    await b.until(2, [])
    expect(await a.beat([0, 1])).toBe(KafkaCode.UNKNOWN_MEMBER_ID)
  })

  test('keeps the partitions of a static member for its successor', async () => {
    const { member } = await consumerGroup()
    const [old, next] = [member({ instanceId: 'pod-0' }), member({ instanceId: 'pod-0' })]
    await old.until(2, [])
    expect(await next.beat([])).toBe(KafkaCode.UNRELEASED_INSTANCE_ID)
    await old.beat([], { memberEpoch: -2 })
    expect(await next.beat([])).toBe(0)
    expect(next.me.assigned).toHaveLength(2)
    expect(await old.beat([], { memberEpoch: 1 })).toBe(KafkaCode.FENCED_INSTANCE_ID)
    expect(await member({ serverAssignor: 'none' }).beat([])).toBe(KafkaCode.UNSUPPORTED_ASSIGNOR)
  })
})

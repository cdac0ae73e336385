import { expect, test } from 'vitest'
import { describeBoth } from '../integration/backends.ts'
import { describeKafka, unique } from '../support/index.ts'
import { adminOf, memberOf } from './support.ts'

const coded = (code: string, more = {}) => ({ code, ...more })
const at = (minute: number) => Date.now() - (Date.now() % 3_600_000) - 3_600_000 + minute * 60_000

describeBoth('Admin', (backend) => {
  test('creates, grows, describes and deletes a topic', async () => {
    const [admin, topic] = [adminOf(backend), unique('admin')]
    await admin.createTopic(topic, { partitions: 2, replicationFactor: 1, validateOnly: true })
    expect(await admin.listTopics()).not.toContain(topic)
    await admin.createTopic(topic, { partitions: 2, replicationFactor: 1, config: { 'retention.ms': 86_400_000 } })
    expect(await backend.endOffsets(topic)).toEqual([0n, 0n])
    await expect(admin.createTopic(topic, { partitions: 1, replicationFactor: 1 })).rejects.toMatchObject(
      coded('TOPIC_EXISTS', { topic }),
    )
    expect(await admin.describeConfig({ topic })).toContainEqual(
      expect.objectContaining({ name: 'retention.ms', value: '86400000', source: 'DYNAMIC_TOPIC_CONFIG' }),
    )

    await admin.growTopic(topic, 3)
    expect(await backend.endOffsets(topic)).toEqual([0n, 0n, 0n])
    await expect(admin.growTopic(topic, 2)).rejects.toMatchObject({ kafkaCode: 'INVALID_PARTITIONS' })
    const [{ partitions }] = (await admin.describeTopics([topic])) as any
    const { brokers } = await admin.describeCluster()
    expect(partitions.map(({ partition }: any) => partition)).toEqual([0, 1, 2])
    for (const { leader, replicas, inSyncReplicas } of partitions) {
      expect(brokers.map(({ nodeId }) => nodeId)).toContain(leader)
      expect([replicas.includes(leader), inSyncReplicas]).toEqual([true, replicas])
    }

    await admin.deleteTopic(topic)
    expect(await admin.listTopics()).not.toContain(topic)
  })

  test('names a topic, partition or group that does not exist, and creates none', async () => {
    const [admin, absent, topic] = [adminOf(backend), unique('absent'), unique('admin')]
    await backend.createTopic(topic)
    const calls = {
      TOPIC_NOT_FOUND: [
        admin.describeTopics([topic, absent]),
        admin.describeConfig({ topic: absent }),
        admin.growTopic(absent, 2),
        admin.deleteTopic(absent),
        admin.listOffsets(absent, 'latest'),
        admin.listOffsets([{ topic, partition: 1 }], 'latest'),
        admin.deleteRecords([{ topic, partition: 1, offset: 0n }]),
        admin.commitOffsets(absent, [{ topic, partition: 1, nextOffset: 0n }]),
      ],
      GROUP_NOT_FOUND: [admin.describeGroup(absent), admin.deleteGroup(absent)],
    }
    await Promise.all(
      Object.entries(calls).flatMap(([code, all]) => all.map((call) => expect(call).rejects.toMatchObject({ code }))),
    )
    expect(await admin.committed(absent)).toEqual([])
    expect(await admin.listTopics()).not.toContain(absent)
  })

  test('finds offsets by time, under either isolation, and deletes records', async () => {
    const [admin, topic, start] = [adminOf(backend), unique('admin'), at(0)]
    await backend.createTopic(topic, { partitions: 2 })
    await backend.produce(
      topic,
      [0, 1, 2, 3].map((n) => ({ partition: 0, value: 'v', timestamp: start + n })),
    )
    const transaction = backend.transaction()
    await transaction.produce(topic, [{ partition: 1, value: 'open' }])
    const offsets = async (...args: [any, any?]) =>
      (await admin.listOffsets(topic, ...args)).map(({ offset }) => offset)
    expect(await offsets('latest')).toEqual([4n, 0n])
    expect(await offsets('latest', { isolation: 'read_uncommitted' })).toEqual([4n, 1n])
    expect(await offsets(new Date(start + 2))).toEqual([2n, 0n])
    expect(await offsets(new Date(start + 9))).toEqual([4n, 0n])
    await transaction.abort()
    const cut = [{ topic, partition: 0, offset: 3n }]
    expect(await admin.deleteRecords(cut)).toEqual(cut)
    expect(await offsets('earliest')).toEqual([3n, 0n])
  })

  test.each(backend.groupProtocols)('changes a %s group only once its members are gone', async (groupProtocol) => {
    const [admin, topic, groupId] = [adminOf(backend), unique('admin'), unique('admin')]
    await backend.createTopic(topic)
    await backend.produce(topic, [{ value: 'a' }, { value: 'b' }])
    const member = await memberOf({ brokers: backend.brokers, groupId, groupProtocol, topics: topic, clientId: 'busy' })
    const place = { topic, partition: 0 }
    expect(await admin.listGroups()).toContainEqual(expect.objectContaining({ groupId, type: groupProtocol }))
    expect(await admin.describeGroup(groupId)).toMatchObject({
      type: groupProtocol,
      state: 'Stable',
      members: [{ clientId: 'busy', topics: [topic], assignment: [place] }],
    })
    const refusal = coded('GROUP_NOT_EMPTY', { message: expect.stringContaining('client "busy"') })
    await expect(admin.commitOffsets(groupId, [{ ...place, nextOffset: 1n }])).rejects.toMatchObject(refusal)
    await expect(admin.deleteGroup(groupId)).rejects.toMatchObject(refusal)

    await member.close()
    await admin.commitOffsets(groupId, [{ ...place, nextOffset: 1n, metadata: 'mine' }])
    expect(await backend.committed(groupId)).toMatchObject([{ ...place, offset: 1n, metadata: 'mine' }])
    expect(await admin.committed(groupId)).toEqual([{ ...place, nextOffset: 1n, metadata: 'mine' }])
    expect(await admin.committed(groupId, { topics: ['other'] })).toEqual([])
    await admin.deleteGroup(groupId)
    expect(await backend.committed(groupId)).toEqual([])
  })
})

describeKafka("Admin beside Apache's tools", (kafka) => {
  test('they see the topic that it made, and the commit that it set', async () => {
    const [admin, topic] = [adminOf(kafka), unique('admin')]
    const { nodeId } = (await admin.describeCluster()).brokers[0]!
    await admin.createTopic(topic, { replicas: [[nodeId], [nodeId]], config: { 'cleanup.policy': 'compact' } })
    await admin.commitOffsets(topic, [{ topic, partition: 1, nextOffset: 0n }])
    const [topics, groups] = await Promise.all([
      kafka.tool('TopicCommand', ['--describe', '--topic', topic]),
      kafka.tool('consumer.group.ConsumerGroupCommand', ['--describe', '--group', topic]),
    ])
    expect(topics).toMatch(/PartitionCount: ?2\s.*cleanup.policy=compact/)
    expect(groups).toMatch(new RegExp(`${topic} +1 +0 +0 +0 `))
    expect(await admin.describeConfig({ broker: nodeId })).toContainEqual(
      expect.objectContaining({ name: 'auto.create.topics.enable' }),
    )
  })

  test("gives the broker's reason for refusing a topic", async () => {
    const options = { partitions: 1, replicationFactor: 1, config: { 'retention.msec': 1 } }
    await expect(adminOf(kafka).createTopic(unique('admin'), options)).rejects.toThrow('retention.msec')
  })
})

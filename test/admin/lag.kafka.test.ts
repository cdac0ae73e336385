import { groupLag } from 'odradek'
import { expect, test } from 'vitest'
import { coded, collect, open, range, take } from '../consumer/support.ts'
import { describeBoth } from '../integration/backends.ts'
import { describeKafka, unique } from '../support/index.ts'

const records = (count: number, partition = 0) => range(0, count).map((n) => ({ partition, value: String(n) }))

describeBoth('lag', (backend) => {
  async function setUp(count: number) {
    const topic = unique('lag')
    await backend.createTopic(topic)
    await backend.produce(topic, records(count))
    return { topic, group: { brokers: backend.brokers, groupId: topic } }
  }

  test('lag() counts from what is done, and groupLag() from what is committed', async () => {
    const { topic, group } = await setUp(10)
    const consumer = open({ ...group, topics: topic, autoCommit: false })
    await consumer.commit(await take(consumer, 2))
    await take(consumer, 3)
    await take(consumer, 1)
    consumer.pause()
    await backend.produce(topic, records(5))
    const row = { topic, partition: 0, committed: 2, end: 15 }
    expect(JSON.parse(JSON.stringify(await consumer.lag()))).toEqual([{ ...row, lag: 10 }])
    expect(JSON.parse(JSON.stringify(await groupLag(group)))).toMatchObject([{ ...row, lag: 13 }])
  })

  test('transactions leave no lag behind, and an open one counts only under read_uncommitted', async () => {
    const { topic, group } = await setUp(1)
    await backend.produce(topic, records(2), { transaction: 'commit' })
    await backend.produce(topic, records(2), { transaction: 'abort' })
    const transaction = backend.transaction()
    await transaction.produce(topic, records(4))
    await collect(open({ ...group, topics: topic, until: 'end' }))
    expect(await groupLag(group)).toEqual([{ topic, partition: 0, committed: 7, end: 7, lag: 0, owner: null }])
    expect(await groupLag({ ...group, isolation: 'read_uncommitted' })).toMatchObject([{ end: 11, lag: 4 }])
    await transaction.abort()
  })

  test('a group that has never run has lag in the topics that are named, less what was deleted', async () => {
    const { topic, group } = await setUp(10)
    await backend.deleteRecords(topic, 0, 4n)
    expect(await groupLag(group)).toEqual([])
    expect(await groupLag({ ...group, topics: topic })).toEqual([
      { topic, partition: 0, committed: null, end: 10, lag: 6, owner: null },
    ])
    await expect(groupLag({ ...group, topics: [unique('typo')] })).rejects.toMatchObject(coded('TOPIC_NOT_FOUND'))
  })

  test("a reader without a group has none of what from: 'latest' passes over", async () => {
    const { topic } = await setUp(10)
    const consumer = open({ brokers: backend.brokers, topics: topic, from: 'latest' })
    await consumer.connect()
    await backend.produce(topic, records(3))
    expect(await consumer.lag()).toEqual([{ topic, partition: 0, committed: null, end: 13, lag: 3 }])
  })
})

describeKafka("groupLag() beside Apache's group tool", (kafka) => {
  test('gives the same offsets, lag and owners under each protocol, and disturbs no member', async () => {
    const topic = unique('lag')
    await kafka.createTopic(topic, { partitions: 2 })
    await kafka.produce(topic, [...records(9, 0), ...records(4, 1)])
    const protocols = kafka.version === '2.1.1' ? (['classic'] as const) : (['classic', 'consumer'] as const)
    const ours: string[] = []
    const members = []
    for (const groupProtocol of protocols) {
      const group = { brokers: kafka.brokers, groupId: `${topic}-${groupProtocol}` }
      const member = open({ ...group, topics: topic, groupProtocol, autoCommit: false, heartbeatIntervalMs: 500 })
      await take(member, 13)
      await member.commitOffsets([0, 1].map((partition) => ({ topic, partition, nextOffset: 3n })))
      members.push({ member, rebalances: member.stats().rebalances })
      const lags = await groupLag(group)
      expect(lags.map(({ lag }) => lag)).toEqual([6, 1])
      for (const { partition, committed, end, lag, owner } of lags) {
        ours.push(
          [topic, partition, committed, end, lag, owner?.memberId, owner?.clientHost, owner?.clientId].join(' '),
        )
      }
    }
    const theirs = await Promise.all(
      protocols.map((name) =>
        kafka.tool('consumer.group.ConsumerGroupCommand', ['--describe', '--group', `${topic}-${name}`]),
      ),
    )
    const rows = theirs.flatMap((output) => output.split('\n').filter((line) => line.startsWith(topic)))
    const columns = rows.map((row) => row.trim().split(/\s+/).slice(-8).join(' '))
    expect(ours.sort()).toEqual(columns.sort())
    for (const { member, rebalances } of members) expect(member.stats().rebalances).toBe(rebalances)
  })
})

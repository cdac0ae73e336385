// Where a partition with no commit starts, and that a commit does not go missing.
import { Kafka as KafkaJs, logLevel } from 'kafkajs'
import { expect } from 'vitest'
import { numbered, type Reading, range, test } from '../../fetch/harness.ts'
import { describeKafka, unique, waitFor } from '../../support/index.ts'

const QUICK = { metadataMaxAgeMs: 200, autoCommitIntervalMs: 100 }
const countOf = (...readings: Reading[]) => readings.reduce((sum, { records }) => sum + records.length, 0)

describeKafka('start positions', (kafka) => {
  const protocols = kafka.version === '2.1.1' ? (['classic'] as const) : (['classic', 'consumer'] as const)
  const fill = (topic: string, partitions: number[], from: number, to: number) =>
    kafka.produce(
      topic,
      partitions.flatMap((partition) => numbered(from, to, { partition })),
    )
  const stored = async (groupId: string) => (await kafka.groupOffsets(groupId)).map(({ offset }) => Number(offset))

  async function setUp(partitions: number, history: number) {
    const [topic, groupId] = [unique('starts'), unique('group')]
    await kafka.createTopic(topic, { partitions })
    if (history > 0) await fill(topic, range(0, partitions), 0, history)
    return { topic, groupId, latest: { topics: [topic], groupId, from: 'latest' as const, ...QUICK } }
  }

  async function runOnce(reading: Reading, partitions: number) {
    await reading.until(() => reading.consumer.health().ready && reading.consumer.assignment().length === partitions)
    await reading.consumer.caughtUp()
    reading.consumer.stop()
    return reading.finished()
  }

  test.concurrent.for(protocols)(
    'a topic that matches a running group’s pattern is read whole (%s)',
    async (groupProtocol, { scope }) => {
      const { topic, groupId, latest } = await setUp(1, 3)
      const options = { ...latest, groupProtocol, topics: [new RegExp(`^${topic}`)], metadataMaxAgeMs: 600_000 }
      const first = scope.read(kafka, options)
      await waitFor(async () => (await stored(groupId)).length === 1)
      await kafka.createTopic(`${topic}.new`, { partitions: 4 })
      await fill(`${topic}.new`, range(0, 4), 0, 100)
      const second = scope.read(kafka, options)
      await waitFor(async () => (await stored(groupId)).join() === '3,100,100,100,100')
      expect(countOf(first, second)).toBe(400)
    },
  )

  test.concurrent.for(protocols)(
    'what was added while no member ran is read whole (%s)',
    async (groupProtocol, { scope }) => {
      const { topic, latest } = await setUp(2, 5)
      const options = { ...latest, groupProtocol, topics: [new RegExp(`^${topic}`)] }
      expect(countOf(await runOnce(scope.read(kafka, options), 2))).toBe(0)
      await kafka.addPartitions(topic, 3)
      await kafka.createTopic(`${topic}.new`)
      await fill(topic, [0, 1, 2], 5, 8)
      await fill(`${topic}.new`, [0], 0, 4)
      expect(countOf(await runOnce(scope.read(kafka, options), 4))).toBe(13)
    },
  )

  test.concurrent('a topic that a deploy adds follows `from`, with a warning', async ({ scope }) => {
    const [{ latest }, added] = [await setUp(1, 5), await setUp(1, 5)]
    await runOnce(scope.read(kafka, latest), 1)
    const next = scope.read(kafka, { ...latest, topics: [...latest.topics, added.topic] })
    await next.until(() => next.warnings.some(({ code }) => code === 'STARTS_AT_LATEST'))
    expect(countOf(await runOnce(next, 2))).toBe(0)
  })

  test.concurrent('partitions that were quiet under kafkajs are not replayed', async ({ scope }) => {
    const { topic, groupId, latest } = await setUp(6, 100)
    const theirs = new KafkaJs({ brokers: kafka.brokers.split(','), logLevel: logLevel.NOTHING }).consumer({
      groupId,
      heartbeatInterval: 200,
      maxWaitTimeInMs: 100,
    })
    scope.defer(() => theirs.disconnect())
    let fetches = 0
    theirs.on(theirs.events.FETCH, () => fetches++)
    await theirs.subscribe({ topic })
    await theirs.run({ eachMessage: async () => {} })
    await waitFor(() => fetches > 1)
    await fill(topic, [0], 100, 101)
    await waitFor(async () => (await stored(groupId)).join() === '101')
    const ours = scope.read(kafka, latest)
    await ours.until(() => ours.consumer.assignment().length > 0)
    await theirs.disconnect()
    expect(countOf(await runOnce(ours, 6))).toBe(0)
  })

  test.concurrent.for(protocols)(
    'members that join during a slow onAssigned replay and lose nothing (%s)',
    async (groupProtocol, { scope }) => {
      const { topic, groupId, latest } = await setUp(6, 50)
      const hook = scope.gate()
      const first = scope.read(kafka, { ...latest, groupProtocol, onAssigned: () => hook.passed })
      await first.until(() => first.consumer.assignment().length === 6)
      await fill(topic, range(0, 6), 50, 54)
      const others = range(0, 2).map(() => scope.read(kafka, { ...latest, groupProtocol }))
      await waitFor(async () => (await kafka.describeGroup(groupId)).members.length === 3)
      hook.open()
      await waitFor(async () => (await stored(groupId)).join() === '54,54,54,54,54,54')
      expect([first, ...others].flatMap((each) => each.numbers()).sort((a, b) => a - b)).toEqual(
        range(0, 24).map((n) => 50 + Math.floor(n / 6)),
      )
    },
  )

  test.concurrent.for(protocols)(
    'a topic that comes back after its partitions were revoked is a gap (%s)',
    async (groupProtocol, { scope }) => {
      const [{ topic, groupId }, other] = [await setUp(1, 10), unique('group')]
      const options = { topics: [topic], groupProtocol, ...QUICK }
      const resumes = await scope.read(kafka, { ...options, groupId }).received(10)
      const fails = await scope.read(kafka, { ...options, groupId: other, onOutOfRange: 'fail' }).received(10)
      await kafka.deleteTopic(topic)
      await waitFor(() => [resumes, fails].every(({ consumer }) => consumer.assignment().length === 0))
      await kafka.createTopic(topic)
      await fill(topic, [0], 100, 102)
      await resumes.received(12)
      expect(resumes.gaps).toMatchObject([{ topic, partition: 0, from: 10n, to: 0n, reason: 'recreated' }])
      expect(await fails.failure()).toMatchObject({ code: 'TOPIC_RECREATED' })
      expect(fails.records).toHaveLength(10)
    },
  )

  test.concurrent('a seek past the end is not committed, and a commit past it is not caught up', async ({ scope }) => {
    const { topic, groupId } = await setUp(1, 10)
    const tp = { topic, partition: 0 }
    const seeker = scope.open(kafka, { topics: [topic], groupId })
    seeker.start(async ({ offset }) => {
      if (offset < 9n) return
      await seeker.consumer.commit()
      seeker.consumer.seek({ ...tp, offset: 11n })
      seeker.consumer.stop()
    })
    await seeker.finished()
    expect(await stored(groupId)).toEqual([10])

    const { consumer } = scope.open(kafka, { partitions: [tp], groupId, autoCommit: false })
    await consumer.commitOffsets([{ ...tp, nextOffset: 11n }])
    await consumer.close()
    const next = scope.read(kafka, { topics: [topic], groupId })
    await next.consumer.caughtUp()
    expect(next.records).toHaveLength(10)
  })
})

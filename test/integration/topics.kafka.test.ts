// Topics that appear, grow, vanish and come back, with no record skipped.
import { describe, expect } from 'vitest'
import { numbered, type Reading, range, test } from '../fetch/harness.ts'
import { unique } from '../support/index.ts'
import { describeBoth } from './backends.ts'

const STARTS = { earliest: () => 'earliest' as const, latest: () => 'latest' as const, 'a date': () => new Date() }
const OLD = 1_000_000

describeBoth('topics', (backend) => {
  const ways = [...backend.groupProtocols, 'no group'] as const
  const everyCase = ways.flatMap((way) => Object.keys(STARTS).map((start) => [way, start] as const))

  function setUp(way: (typeof ways)[number], start = 'earliest') {
    const [topic, groupId] = [unique('changing'), unique('group')]
    const group = way === 'no group' ? {} : { groupId, groupProtocol: way, autoCommitIntervalMs: 50 }
    return {
      topic,
      options: { topics: [topic], from: STARTS[start](), metadataMaxAgeMs: 500, ...group },
      /** With old timestamps, so that a start by date would pass over them too. */
      write: (partitions: number[], from: number, to: number, name = topic) =>
        backend.produce(
          name,
          partitions.flatMap((partition) =>
            numbered(from, to, { partition }).map((record) => ({ ...record, timestamp: OLD })),
          ),
        ),
      committed: async () =>
        (await backend.committed(groupId)).filter((each) => each.topic === topic).map(({ offset }) => Number(offset)),
    }
  }

  const placed = (reading: Reading, count: number) =>
    reading.until(
      () => reading.consumer.assignment().filter((tp) => reading.consumer.position(tp) !== undefined).length === count,
    )

  describe.concurrent.for(everyCase)('%s, from %s', ([way, start]) => {
    test('new partitions and newly matching topics are read from their beginning', async ({ scope }) => {
      const { topic, options, write } = setUp(way, start)
      await backend.createTopic(topic)
      await write([0], 0, 5)
      const reading = scope.read(backend, { ...options, topics: [new RegExp(`^${topic}`)] })
      await placed(reading, 1)
      await backend.addPartitions(topic, 3)
      await write([0, 1, 2], 5, 10)
      await backend.createTopic(`${topic}.more`)
      await write([0], 0, 5, `${topic}.more`)
      await reading.received(start === 'earliest' ? 25 : 20)
      const read = range(0, 3).map((partition) => reading.numbers(partition, topic))
      expect(read).toEqual([range(start === 'earliest' ? 0 : 5, 10), range(5, 10), range(5, 10)])
      expect(reading.numbers(0, `${topic}.more`)).toEqual(range(0, 5))
    })

    test('a missing topic is waited for, and so is one that is deleted', async ({ scope }) => {
      const { topic, options, write } = setUp(way, start)
      const reading = scope.read(backend, options)
      const missed = (times: number) =>
        reading.until(() => reading.warnings.filter(({ code }) => code === 'TOPIC_NOT_FOUND').length >= times)
      await missed(1)
      await backend.createTopic(topic)
      await write([0], 0, 5)
      await reading.received(5)
      await backend.deleteTopic(topic)
      await missed(2)
      await backend.createTopic(topic)
      await write([0], 5, 20)
      expect((await reading.received(20)).numbers()).toEqual(range(0, 20))
    })

    test.for([3, 1])(
      'a topic recreated with %i of 3 partitions, and filled past the old position',
      async (count, { scope }) => {
        const { topic, options, write, committed } = setUp(way, start)
        const other = `${topic}.other`
        await Promise.all([backend.createTopic(topic, { partitions: 3 }), backend.createTopic(other)])
        const reading = scope.read(backend, { ...options, topics: [topic, other] })
        await placed(reading, 4)
        await write([0, 1, 2], 0, 10)
        await reading.received(30)
        await backend.deleteTopic(topic)
        await backend.createTopic(topic, { partitions: count })
        await write(range(0, count), 100, 130)
        await write([0], 0, 5, other)
        await reading.received(35 + count * 30)
        await placed(reading, count + 1)
        await reading.consumer.close()
        for (const partition of range(0, count))
          expect(reading.numbers(partition, topic)).toEqual([...range(0, 10), ...range(100, 130)])
        expect(reading.numbers(0, other)).toEqual(range(0, 5))
        if (way !== 'no group') expect(await committed()).toEqual(Array(count).fill(30))
      },
    )
  })

  describe.concurrent.for(backend.groupProtocols)('under the %s protocol', (way) => {
    test('offsets of the old topic are never committed onto the new one, even by a member that fetches nothing', async ({
      scope,
    }) => {
      const { topic, options, write, committed } = setUp(way)
      await backend.createTopic(topic)
      await write([0], 0, 10)
      const handler = scope.gate()
      const unaware = { ...options, metadataMaxAgeMs: 600_000, autoCommitIntervalMs: 600_000 }
      const first = scope.read(backend, unaware, ({ offset }) => offset === 9n && handler.passed)
      await first.received(10)
      first.consumer.stop()
      await backend.deleteTopic(topic)
      await backend.createTopic(topic)
      await write([0], 100, 130)
      handler.open()
      await first.finished()
      expect(await committed()).toEqual([])
      expect((await scope.read(backend, { ...options, until: 'end' }).finished()).numbers()).toEqual(range(100, 130))
    })
  })

  describe.concurrent('a recreated topic', () => {
    async function recreated(scope, extra) {
      const { topic, options, write, committed } = setUp('classic')
      await backend.createTopic(topic)
      await write([0], 0, 10)
      const manual = { ...options, topics: undefined, groupProtocol: undefined, partitions: [{ topic, partition: 0 }] }
      const reading = await scope.read(backend, { ...manual, autoCommitIntervalMs: 600_000, ...extra }).received(10)
      await reading.consumer.commit()
      await backend.deleteTopic(topic)
      await backend.createTopic(topic)
      await write([0], 100, 110)
      return { topic, reading, committed }
    }

    test('is reported as a gap, and gets a commit of its own even at the same offset', async ({ scope }) => {
      const { topic, reading, committed } = await recreated(scope, {})
      await reading.received(20)
      await reading.consumer.close()
      expect(reading.gaps).toEqual([{ topic, partition: 0, from: 10n, to: 0n, reason: 'recreated' }])
      expect(await committed()).toEqual([10])
    })

    test("is fatal under 'fail'", async ({ scope }) => {
      const { topic, reading, committed } = await recreated(scope, { onOutOfRange: 'fail' })
      expect(await reading.failure()).toMatchObject({ code: 'TOPIC_RECREATED', topic, partition: 0 })
      expect([reading.numbers(), await committed()]).toEqual([range(0, 10), []])
    })
  })
})

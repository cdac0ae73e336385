import { afterAll, beforeAll, describe, test } from 'vitest'
import { describeJvm, describeKafka, describeKcat, waitFor } from '../support/index.ts'
import type { Kafka } from '../support/kafka/index.ts'
import { Fleet } from './fleet.ts'
import { type StartPeer, startJvm, startKafkaJs, startKcat } from './peers.ts'

// Every member is on its defaults, so each rebalance takes a heartbeat interval of 3 s.
const SLOW = { concurrent: true, timeout: 180_000 }
// With an odd count, only range gives a member the same numbers of both topics.
const TOPICS = { a: 5, b: 5 }
const BOTH = Object.keys(TOPICS)

function withPeer(kafka: Kafka, assignor: string, startPeer: StartPeer) {
  async function setUp(context) {
    const fleet = new Fleet(kafka, context)
    await fleet.create(TOPICS)
    fleet.startTraffic()
    async function settled() {
      const group = await fleet.settled()
      context.expect(group.assignor).toBe(assignor)
      if (assignor !== 'range') return
      for (const share of Object.values(group.shares)) {
        const numbers = (topic) => share.filter((key) => key.startsWith(topic)).map((key) => key.slice(2))
        context.expect(numbers('a')).toEqual(numbers('b'))
      }
    }
    return { fleet, settled }
  }

  test('either side can lead, and the group keeps its assignor', SLOW, async (context) => {
    const { fleet, settled } = await setUp(context)
    // A group's oldest member leads it.
    const leader = startPeer(fleet, BOTH)
    await settled()
    const ours = fleet.start()
    await settled()
    await leader.stop()
    await settled()
    startPeer(fleet, BOTH)
    await settled()
    await fleet.drain()
    context.expect(new Set(ours.assignors)).toEqual(new Set([assignor]))
    context.expect(ours.warnings).toEqual([])
  })

  test.for(['start', 'stop'])('a rolling replacement, %s first, loses nothing', SLOW, async (first, context) => {
    const { fleet, settled } = await setUp(context)
    const peers = [startPeer(fleet, BOTH), startPeer(fleet, BOTH)]
    await settled()
    for (const peer of peers) {
      // Without a pause, the newcomer finds the group in mid-rebalance, when Kafka hides its assignor.
      if (first === 'stop') await peer.stop()
      fleet.start()
      await settled()
      if (first === 'start') await peer.stop()
    }
    await settled()
    await fleet.drain()
    context.expect(fleet.shared).toEqual([])
  })

  test('a group that we started is rolled back by listing the assignor', SLOW, async (context) => {
    const fleet = new Fleet(kafka, context)
    await fleet.create(TOPICS)
    fleet.startTraffic()
    const old = fleet.start()
    context.expect((await fleet.settled()).assignor).toBe('cooperative-sticky')
    const listing = fleet.start({ assignors: [assignor, 'cooperative-sticky'] })
    await fleet.settled()
    await old.stop()
    await fleet.settled()
    startPeer(fleet, BOTH)
    context.expect((await fleet.settled()).assignor).toBe(assignor)
    await listing.stop()
    await fleet.settled()
    await fleet.drain()
  })
}

describeKafka('mixed groups', (kafka) => {
  describe.concurrent('with', () => {
    describeJvm('Java', () => {
      let jvm: Awaited<ReturnType<typeof startJvm>>
      beforeAll(async () => {
        jvm = await startJvm(kafka)
      })
      afterAll(() => jvm.stop())
      withPeer(kafka, 'range', (fleet, topics) => jvm.start(fleet, topics))

      test("each side's leader honours the other's subscription", SLOW, async (context) => {
        const fleet = new Fleet(kafka, context)
        await fleet.create({ a: 2, b: 2 })
        const leader = jvm.start(fleet, ['a'])
        await fleet.settled(['a'])
        const ours = fleet.start({ topics: ['b'] })
        await fleet.settled()
        context.expect(ours.held()).toEqual(['b-0', 'b-1'])
        await leader.stop()
        await fleet.settled(['b'])
        jvm.start(fleet, ['a'])
        await fleet.settled()
        context.expect(ours.held()).toEqual(['b-0', 'b-1'])
        await fleet.drain()
      })

      test('Java can follow and lead in a cooperative group', SLOW, async (context) => {
        const fleet = new Fleet(kafka, context)
        await fleet.create(TOPICS)
        fleet.startTraffic()
        const founder = fleet.start()
        await fleet.settled()
        jvm.start(fleet, BOTH)
        context.expect((await fleet.settled()).assignor).toBe('cooperative-sticky')
        await founder.stop()
        await fleet.settled()
        // Left alone, Java has gone back to its first choice.
        fleet.start({ assignors: ['cooperative-sticky'] })
        context.expect((await fleet.settled()).assignor).toBe('cooperative-sticky')
        await fleet.drain()
      })
    })

    describeKcat('librdkafka', () => {
      withPeer(kafka, 'range', startKcat)
    })

    describe('kafkajs', () => {
      withPeer(kafka, 'RoundRobinAssigner', startKafkaJs)

      test('topics that its leader hands out unasked cause a warning and no loop', SLOW, async (context) => {
        const fleet = new Fleet(kafka, context)
        await fleet.create({ a: 2, b: 2 })
        startKafkaJs(fleet, ['a', 'b'])
        await fleet.settled()
        const ours = fleet.start({ topics: ['a'], heartbeatIntervalMs: 200 })
        await waitFor(() => ours.held().length > 0)
        fleet.startTraffic()
        await waitFor(() => ours.read.length >= 20)
        context.expect(ours.held()).toEqual([context.expect.stringMatching(/^a-/)])
        context.expect([ours.warnings, ours.assignors.length]).toEqual([['INCONSISTENT_GROUP'], 1])
      })
    })
  })
})

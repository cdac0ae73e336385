import { setTimeout as sleep } from 'node:timers/promises'
import { describe, test } from 'vitest'
import { deferred } from '../../src/async.ts'
import { describeKafka, waitFor } from '../support/index.ts'
import { Fleet } from './fleet.ts'

const QUICK = { heartbeatIntervalMs: 200 }

describeKafka('groups', (kafka) => {
  const isOld = kafka.version === '2.1.1'

  async function setUp(context, topics, common = {}) {
    const fleet = new Fleet(kafka, context)
    await fleet.create(topics)
    const start = (options = {}) => fleet.start({ ...QUICK, ...common, ...options })
    return { fleet, start, expect: context.expect }
  }

  const modes = [
    { name: 'eager', common: { assignors: ['range'] } },
    { name: 'cooperative', common: {} },
    ...(isOld ? [] : [{ name: 'KIP-848', common: { groupProtocol: 'consumer' } }]),
  ]

  describe.concurrent.each(modes)('$name', ({ name, common }) => {
    test('members come and go under continuous commits, with no duplicate and few rebalances', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 6 }, common)
      fleet.startTraffic()
      const handle = (_, consumer) => consumer.commit()
      const first = start({ handle })
      await fleet.settled()
      for (let round = 0; round < 3; round++) {
        const guest = start({ handle })
        await fleet.settled()
        await waitFor(() => guest.read.length > 0)
        await guest.stop()
        await fleet.settled()
      }
      expect(await fleet.drain()).toEqual([])
      expect([fleet.shared, first.warnings]).toEqual([[], []])
      // One to start, one for each leave, and one or two for each join.
      expect(first.assignors.length).toBeLessThanOrEqual(name === 'cooperative' ? 10 : 8)
    })

    test('members that close in the middle of rebalances cause no duplicate', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 8 }, { ...common, heartbeatIntervalMs: 50 })
      fleet.startTraffic()
      const handle = () => sleep(5)
      const members = [start({ handle }), start({ handle })]
      const closing: Promise<unknown>[] = []
      for (let round = 0; round < 30; round++) {
        members.push(start({ handle }))
        // Pauses of many lengths, so that closing meets every stage of a rebalance.
        await sleep((round * 37) % 200)
        closing.push(members.splice((round * round) % 3, 1)[0]!.stop())
      }
      await Promise.all(closing)
      await fleet.settled()
      expect(await fleet.drain()).toEqual([])
      expect(fleet.shared).toEqual([])
    })

    test.skipIf(isOld)('a topic that is deleted and recreated is shared out again', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 2 }, { ...common, metadataMaxAgeMs: 500 })
      const members = [start(), start()]
      await fleet.settled()
      await fleet.drain()
      await kafka.deleteTopic(fleet.topic('a'))
      await kafka.createTopic(fleet.topic('a'), { partitions: 2 })
      fleet.handled.clear()
      await kafka.produce(
        fleet.topic('a'),
        [0, 1].map((partition) => ({ partition, value: 'new' })),
      )
      await waitFor(() => fleet.handled.size === 2)
      await fleet.settled()
      expect([...fleet.handled.keys()].sort()).toEqual(['a-0@0', 'a-1@0'])
      expect(members.map((member) => member.held().length)).toEqual([1, 1])
    })

    test('members with different subscriptions, changed while running', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 2, b: 2, c: 2 }, common)
      fleet.startTraffic()
      const first = start({ topics: ['a'] })
      await fleet.settled(['a'])
      const second = start({ topics: ['b'] })
      await fleet.settled(['a', 'b'])
      second.consumer.subscribe([fleet.topic('c')])
      first.consumer.subscribe([fleet.topic('a'), fleet.topic('b')])
      await fleet.settled()
      expect([first.held(), second.held()]).toEqual([
        ['a-0', 'a-1', 'b-0', 'b-1'],
        ['c-0', 'c-1'],
      ])
      expect(await fleet.drain()).toEqual([])
    })

    test("a follower's topic is picked up when it is created, and when it grows", async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 1 }, { ...common, metadataMaxAgeMs: 500 })
      start()
      await fleet.settled()
      const follower = start({ topics: ['late'] })
      await waitFor(() => follower.assignors.length > 0)
      await fleet.create({ late: 1 })
      await fleet.settled()
      await fleet.create({ late: 3 })
      await fleet.settled()
      expect(follower.held()).toEqual(['late-0', 'late-1', 'late-2'])
      expect(await fleet.drain()).toEqual([])
    })

    test('a stuck handler gives up its partitions, is reported, and comes back', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 2 }, common)
      const unstuck = deferred()
      context.onTestFinished(() => unstuck.resolve())
      const stuck = start({ maxProcessingMs: 4000, handle: () => unstuck.promise })
      const healthy = start()
      await fleet.settled()
      await fleet.produce()
      await waitFor(() => healthy.read.length === 2)
      expect(stuck.warnings).toContain('MAX_PROCESSING_EXCEEDED')
      unstuck.resolve()
      await fleet.settled()
      expect(stuck.changes).toContainEqual(expect.stringMatching(/^lost a-\d$/))
    })

    test('a member with nothing to read is ready, and has caught up', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 1 }, common)
      const members = [start(), start()]
      await waitFor(() => members.every(({ assignors }) => assignors.length > 0))
      members.push(start())
      await Promise.all(members.map(({ consumer }) => consumer.caughtUp()))
      await waitFor(() => members.every(({ consumer }) => consumer.health().ready))
      expect(await fleet.drain()).toEqual([])
    })

    test('a pattern is read as JavaScript reads it', async (context) => {
      const { fleet, start, expect } = await setUp(
        context,
        { Orders: 1, 'orders.eu': 1, 'orders.dlq': 1, other: 1 },
        common,
      )
      // A flag, a lookahead and a partial match: RE2/J on the broker would have none of them.
      const member = start({ topics: [new RegExp(`^${fleet.topic('')}orders(?!\\.dlq)`, 'i')] })
      await fleet.settled(['Orders', 'orders.eu'])
      expect(member.held()).toEqual(['Orders-0', 'orders.eu-0'])
    })

    test.skipIf(isOld)('a static member restarts without a rebalance', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 4 }, common)
      fleet.startTraffic()
      let leader = start({ instanceId: 'one' })
      await fleet.settled()
      let follower = start({ instanceId: 'two' })
      await fleet.settled()

      async function restart(member, instanceId, bystander) {
        await waitFor(() => bystander.consumer.health().ready)
        const [held, changes, rebalances] = [member.held(), [...bystander.changes], bystander.assignors.length]
        await member.stop()
        const next = start({ instanceId, clientId: member.name })
        next.name = member.name
        await waitFor(() => next.read.length >= 10)
        expect([next.held(), bystander.changes, bystander.assignors.length]).toEqual([held, changes, rebalances])
        return next
      }
      follower = await restart(follower, 'two', leader)
      leader = await restart(leader, 'one', follower)
      expect(await fleet.drain()).toEqual([])
    })

    test.skipIf(isOld)('a static member that restarts with other topics gets them', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 1, b: 1 }, common)
      const before = start({ instanceId: 'one', topics: ['a'] })
      await fleet.settled(['a'])
      await before.stop()
      const after = start({ instanceId: 'one' })
      expect(await fleet.drain()).toEqual([])
      expect(after.held()).toEqual(['a-0', 'b-0'])
    })

    test.skipIf(name === 'eager')('partitions that do not move keep flowing through a rebalance', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 6 }, common)
      fleet.startTraffic()
      const steady = start({ autoCommitIntervalMs: 100 })
      let release: Promise<void> | undefined
      const slow = start({ beforeRelease: () => release })
      await waitFor(() => steady.held().length === 3 && slow.held().length === 3)
      await fleet.settled()

      const gate = deferred()
      context.onTestFinished(() => gate.resolve())
      release = gate.promise
      const [slowBefore, steadyBefore] = [slow.changes.length, steady.changes.length]
      start()
      await waitFor(() => slow.changes.length > slowBefore && steady.held().length === 2)
      // The rebalance cannot end now. A classic member is parked in its second join.
      const kept = steady.held()
      const ends = await kafka.endOffsets(fleet.topic('a'))
      await waitFor(async () => {
        const offsets = await kafka.groupOffsets(fleet.groupId)
        const ahead = offsets.filter(({ partition, offset }) => offset > ends[partition]! + 5n)
        return kept.every((key) => ahead.some(({ partition }) => key === `a-${partition}`))
      })
      gate.resolve()
      await fleet.settled()
      expect(steady.changes.slice(steadyBefore)).toEqual([expect.stringMatching(/^revoked a-\d$/)])
      expect(await fleet.drain()).toEqual([])
    })
  })

  describe.concurrent('classic', () => {
    test('a custom assignor decides, from the user data of each member', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 3 })
      const wishing = (wish: number[]) => ({
        name: 'wishes',
        userData: () => Buffer.from(wish),
        assign: ({ members }) => {
          const grant = ({ topics, userData }) => [...userData].map((partition) => ({ topic: topics[0], partition }))
          return new Map(members.map((member) => [member.memberId, grant(member)]))
        },
      })
      const members = [start({ assignors: [wishing([1])] }), start({ assignors: [wishing([0, 2])] })]
      expect((await fleet.settled()).assignor).toBe('wishes')
      expect(members.map((member) => member.held())).toEqual([['a-1'], ['a-0', 'a-2']])

      const stranger = start()
      expect(await stranger.ended).toMatchObject({ code: 'INCONSISTENT_GROUP' })
    })

    test('an assignor that throws stops the consumer', async (context) => {
      const { start, expect } = await setUp(context, { a: 1 })
      const member = start({ assignors: [{ name: 'broken', assign: () => Promise.reject(new Error('Oops')) }] })
      expect(await member.ended).toMatchObject({ code: 'ASSIGNOR_FAILED', cause: { message: 'Oops' } })
    })

    test('a second holder of an instance id fences the first, or is refused by an old broker', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 1 })
      const first = start({ instanceId: 'one' })
      if (!isOld) {
        await fleet.settled()
        start({ instanceId: 'one' })
      }
      const error = await first.ended
      expect(error).toMatchObject({ code: isOld ? 'UNSUPPORTED_VERSION' : 'FENCED' })
      expect(error.message).toContain('instanceId')
    })

    test("a session timeout outside the broker's range is named", async (context) => {
      const { start, expect } = await setUp(context, { a: 1 })
      expect((await start({ sessionTimeoutMs: 900 }).ended).message).toContain('sessionTimeoutMs')
    })
  })

  describe.concurrent('KIP-848', () => {
    const groupProtocol = 'consumer'

    test.runIf(isOld)('an old broker gets an error that names the cure', async (context) => {
      const { start, expect } = await setUp(context, { a: 1 })
      expect((await start({ groupProtocol }).ended).message).toContain("groupProtocol: 'classic'")
    })

    test.skipIf(isOld)('serverAssignor picks the assignor, and a wrong one is named', async (context) => {
      const { fleet, start, expect } = await setUp(context, { a: 3, b: 3 }, { groupProtocol, serverAssignor: 'range' })
      const [first] = [start(), start()]
      expect((await fleet.settled()).assignor).toBe('range')
      expect(String(first.held())).toMatch(/^(a-\d,b-\d|a-\d,a-\d,b-\d,b-\d)$/)
      expect((await start({ serverAssignor: 'none' }).ended).message).toContain('serverAssignor')
    })

    test.runIf(kafka.version === '4.4.0').for([
      { name: 'cooperative', classic: {} },
      { name: 'eager', classic: { assignors: ['range'] } },
    ])('a live $name group upgrades member by member, and goes back', async ({ classic }, context) => {
      const { fleet, start, expect } = await setUp(context, { a: 6 })
      fleet.startTraffic()
      start(classic)
      await fleet.settled()
      start(classic)
      await fleet.settled()
      for (const [type, options] of [
        ['consumer', { groupProtocol }],
        ['classic', classic],
      ] as const) {
        for (const member of Array.from(fleet.members)) {
          start(options)
          await fleet.settled()
          await member.stop()
        }
        expect((await fleet.settled()).type.toLowerCase()).toBe(type)
      }
      expect(await fleet.drain()).toEqual([])
      expect(fleet.shared).toEqual([])
    })
  })
})

import { createRequire } from 'node:module'
import { describe, expect, test } from 'vitest'
import { builtInAssignors, runAssignor } from '../../../src/group/assignors/index.ts'
import { encodeStickyUserData } from '../../../src/protocol/consumer-protocol.ts'
import { member, partitionsOf, rejoin } from './groups.ts'
import { moves, ownersIn } from './measures.ts'

const { sticky, range, roundrobin, RoundRobinAssigner, 'cooperative-sticky': cooperative } = builtInAssignors
const group = (counts, ...members) => ({ members, partitionCounts: new Map(Object.entries<number>(counts)) })
const t = (...partitions) => partitionsOf('t', ...partitions)
const history = (generation, ...partitions) =>
  encodeStickyUserData({ previousAssignment: [{ topic: 't', partitions }], generation })
const shares = async (assignor, input) => Object.fromEntries(await runAssignor(assignor, input))

test.each([range, roundrobin, sticky])('$name puts static members first, by instance id', async (assignor) => {
  const members = [member('a', ['t']), member('b', ['t'], { instanceId: '2' }), member('c', ['t'], { instanceId: '1' })]
  expect(await shares(assignor, group({ t: 3 }, ...members))).toEqual({ c: t(0), b: t(1), a: t(2) })
})

test.each(Object.values(builtInAssignors))('$name copes with empty, repeated and missing topics', async (assignor) => {
  const members = [member('a', ['t', 't', 'missing', 'empty']), member('b', []), member('c', ['missing'])]
  expect(await shares(assignor, group({ t: 2, empty: 0, unread: 3 }, ...members))).toEqual({ a: t(0, 1), b: [], c: [] })
  expect(await shares(assignor, group({ t: 2 }))).toEqual({})
})

test('RoundRobinAssigner has the name and the results of the assigner in kafkajs', async () => {
  const { AssignerProtocol, PartitionAssigners } = createRequire(import.meta.url)('kafkajs')
  const input = group({ t: 7, u: 4 }, ...['m10', 'm9', 'M3'].map((id) => member(id, ['t', 'u'])))
  const findTopicPartitionMetadata = (topic) =>
    Array.from({ length: input.partitionCounts.get(topic)! }, (_, partitionId) => ({ partitionId }))
  const theirs = PartitionAssigners.roundRobin({ cluster: { findTopicPartitionMetadata } })
  const encoded = await theirs.assign({ members: input.members, topics: ['t', 'u'] })
  const expected = encoded.map(({ memberId, memberAssignment }) => {
    const { assignment } = AssignerProtocol.MemberAssignment.decode(memberAssignment)
    return [memberId, ['t', 'u'].flatMap((topic) => partitionsOf(topic, ...assignment[topic]))]
  })
  expect(RoundRobinAssigner.name).toBe(theirs.name)
  expect(await runAssignor(RoundRobinAssigner, input)).toEqual(new Map(expected))
})

describe('claims', () => {
  // With no history, a gets t-0 and b gets t-1.
  const pair = (a, b) => group({ t: 2 }, member('a', ['t'], a), member('b', ['t'], b))
  const unmoved = { a: t(0), b: t(1) }
  const swapped = { a: t(1), b: t(0) }

  test('come from the sticky user data, with or without a generation, or from the subscription', async () => {
    expect(await shares(sticky, pair({}, {}))).toEqual(unmoved)
    expect(await shares(sticky, pair({ userData: history(3, 1) }, {}))).toEqual(swapped)
    expect(await shares(sticky, pair({ userData: history(3, 1).subarray(0, -4) }, {}))).toEqual(swapped)
    expect(await shares(sticky, pair({ owned: t(1), generation: 3 }, {}))).toEqual(swapped)
  })

  test('go to the later generation', async () => {
    expect(await shares(sticky, pair({ userData: history(4, 1) }, { userData: history(3, 1) }))).toEqual(swapped)
    expect(await shares(sticky, pair({ userData: history(3, 0) }, { userData: history(4, 0) }))).toEqual(swapped)
    const input = pair({ owned: t(0), generation: 3 }, { owned: t(0), generation: 4 })
    expect(await shares(cooperative, input)).toEqual(swapped)
  })

  test('are void in a tie, and the partition waits until both have let go', async () => {
    for (const partition of [0, 1]) {
      const claim = { userData: history(3, partition) }
      expect(await shares(sticky, pair(claim, claim))).toEqual(unmoved)
    }
    const claim = { owned: t(1), generation: 3 }
    expect(await shares(cooperative, pair(claim, claim))).toEqual({ a: t(0), b: [] })
  })

  test.each([
    [4, ['c']],
    [3, []],
    [2, []],
  ])('after a tie in generation 3, one from generation %i leaves the partition with %j', async (generation, owners) => {
    const members = ['a', 'b', 'c'].map((id) =>
      member(id, ['t'], { owned: t(0), generation: id === 'c' ? generation : 3 }),
    )
    expect([...ownersIn(await runAssignor(cooperative, group({ t: 1 }, ...members))).values()]).toEqual(owners)
  })

  test('do not tie with themselves', async () => {
    expect(await shares(cooperative, pair({ owned: t(1, 1), generation: 3 }, {}))).toEqual(swapped)
  })

  test.each([
    ['alone', (generation) => cooperative.userData!({ topics: [], lastAssignment: [], generation })],
    ['in the sticky form', (generation) => history(generation, 1)],
  ])('take the generation of an old subscription from user data that has it %s', async (_, userDataOf) => {
    const input = pair({ owned: t(1), userData: userDataOf(4) }, { owned: t(1), userData: userDataOf(3) })
    expect(Object.fromEntries(await cooperative.assign(input))).toEqual(swapped)
  })

  test.each(['', '00', '7fffffff', 'ffffffffffff', '00000001000174000000020000000100'])(
    'are absent from the unreadable user data %j',
    async (hex) => {
      const input = pair({ userData: Buffer.from(hex, 'hex') }, {})
      expect(await shares(sticky, input)).toEqual(unmoved)
      expect(await shares(cooperative, input)).toEqual(unmoved)
    },
  )

  test('on what does not exist count for nothing', async () => {
    const owned = [...t(-1, 2, 99, 1), ...partitionsOf('deleted', 0)]
    expect(await shares(cooperative, pair({ owned, generation: 3 }, {}))).toEqual(swapped)
  })

  test('on a topic that the member has dropped only delay the hand-over', async () => {
    const input = pair({ topics: [], owned: t(0), generation: 3 }, {})
    expect(await shares(cooperative, input)).toEqual({ a: [], b: t(1) })
  })
})

describe('sticky', () => {
  test('spreads every topic over the members, also when one joins', async () => {
    const input = (...ids) => group({ t: 12, u: 12 }, ...ids.map((id) => member(id, ['t', 'u'])))
    const sharesOfT = (assignment) =>
      [...assignment.values()].map((share) => share.filter((p) => p.topic === 't').length)
    const two = await runAssignor(sticky, input('a', 'b'))
    expect(sharesOfT(two)).toEqual([6, 6])
    expect(sharesOfT(await runAssignor(sticky, rejoin(input('a', 'b', 'c'), two, sticky)))).toEqual([4, 4, 4])
  })

  test('prefers the rack of a replica, but not at the cost of balance', async () => {
    const input = group({ t: 4 }, member('a', ['t'], { rack: 'east' }), member('b', ['t'], { rack: 'west' }))
    const split = ({ partition }) => [partition < 2 ? 'west' : 'east']
    expect(await shares(sticky, { ...input, racksOf: split })).toEqual({ a: t(2, 3), b: t(0, 1) })
    const { a, b } = await shares(sticky, { ...input, racksOf: () => ['east'] })
    expect([a.length, b.length]).toEqual([2, 2])
  })

  test('balances along a chain of 5,000 overlapping subscriptions', async () => {
    const ids = [...Array(5000).keys()]
    const counts = Object.fromEntries(ids.map((i) => [`t${i}`, 1]))
    const input = group(counts, ...ids.map((i) => member(`m${i}`, [`t${i}`, `t${i + 1}`])))
    const before = new Map(ids.slice(0, -1).map((i) => [`m${i}`, partitionsOf(`t${i + 1}`, 0)]))
    const after = await runAssignor(sticky, rejoin(input, before, sticky))
    expect([...after.values()].every((share) => share.length === 1)).toBe(true)
    expect(moves(before, after)).toBe(4999)
  })
})

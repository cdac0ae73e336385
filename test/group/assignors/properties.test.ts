import { describe, expect, test } from 'vitest'
import { builtInAssignors, runAssignor } from '../../../src/group/assignors/index.ts'
import { Group, rejoin } from './groups.ts'
import { canBeImproved, isComplete, moves, ownersIn } from './measures.ts'

const { sticky, range, roundrobin, 'cooperative-sticky': cooperative } = builtInAssignors
const seeds = (count) => [...Array(count).keys()]

describe.each(Object.values(builtInAssignors))('$name', (assignor) => {
  test('gives each partition to one subscriber, whatever the order of members and topics', async () => {
    for (const seed of seeds(300)) {
      const { input } = new Group(seed)
      const assignment = await runAssignor(assignor, input)
      expect(isComplete(input, assignment), `seed ${seed}`).toBe(true)
      const members = input.members.toReversed().map((each) => ({ ...each, topics: each.topics.toReversed() }))
      const partitionCounts = new Map([...input.partitionCounts].toReversed())
      const reversed = await runAssignor(assignor, { ...input, members, partitionCounts })
      expect(moves(assignment, reversed), `seed ${seed}`).toBe(0)
    }
  })
})

test('range keeps like topics co-partitioned, with and without racks', async () => {
  for (const seed of seeds(500)) {
    const { input } = new Group(seed)
    const layouts = new Map()
    const owners = ownersIn(await runAssignor(range, input))
    for (const [topic, count] of input.partitionCounts) {
      const kind = `${count} ${input.members.map(({ topics }) => topics.includes(topic)).join()}`
      const layout = Array.from({ length: count }, (_, partition) => owners.get(`${topic}-${partition}`)).join()
      expect(layout, `seed ${seed}`).toBe(layouts.get(kind) ?? layout)
      layouts.set(kind, layout)
    }
  }
})

test('no assignment beats sticky on balance, then moves, then racks', async () => {
  let roundRobinBeaten = 0
  for (const seed of seeds(600)) {
    const group = new Group(seed)
    let previous = seed % 2 ? group.scrambled() : new Map()
    for (let step = 0; step < 3; step++, group.change()) {
      const input = rejoin(group.input, previous, sticky)
      const assignment = await runAssignor(sticky, input)
      expect(isComplete(input, assignment), `seed ${seed}`).toBe(true)
      expect(canBeImproved(input, previous, assignment), `seed ${seed}`).toBe(false)
      if (step === 1 && canBeImproved(input, previous, await runAssignor(roundrobin, input))) roundRobinBeaten++
      previous = assignment
    }
  }
  // The judge does find fault where there is some.
  expect(roundRobinBeaten).toBeGreaterThan(300)
})

test('cooperative-sticky never gives away an owned partition, and settles in two rounds', async () => {
  let secondRounds = 0
  for (const seed of seeds(600)) {
    const group = new Group(seed)
    const start = seed % 2 ? group.scrambled() : await runAssignor(cooperative, group.input)
    group.change()
    const { input } = group
    const held = new Map([...start].filter(([id]) => input.members.some(({ memberId }) => memberId === id)))
    const first = await runAssignor(cooperative, rejoin(input, held, cooperative))
    const second = await runAssignor(cooperative, rejoin(input, first, cooperative))
    const third = await runAssignor(cooperative, rejoin(input, second, cooperative))
    expect([moves(held, first), moves(first, second), moves(second, third)], `seed ${seed}`).toEqual([0, 0, 0])
    expect(isComplete(input, second) && isComplete(input, third), `seed ${seed}`).toBe(true)
    expect(canBeImproved({ ...input, racksOf: undefined }, held, second), `seed ${seed}`).toBe(false)
    if (!isComplete(input, first)) secondRounds++
  }
  expect(secondRounds).toBeGreaterThan(200)
})

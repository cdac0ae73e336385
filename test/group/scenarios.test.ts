import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { HEARTBEAT_MS, SESSION_MS } from './harness.ts'
import { kinds, World } from './world.ts'

const A = ['a-0', 'a-1', 'a-2', 'a-3', 'a-4', 'a-5']
const B = ['b-0', 'b-1', 'b-2']
const SETTLE_MS = 5 * HEARTBEAT_MS

function seeded(seed: number) {
  let state = seed >>> 0
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0
    return state / 2 ** 32
  }
}

describe.each(Object.keys(kinds))('%s', (kind) => {
  function pair() {
    const world = new World(kind)
    const first = world.join('a')
    world.run(SETTLE_MS)
    const second = world.join('a')
    world.run(SETTLE_MS)
    return { world, first, second }
  }

  test('a newcomer gets its share, and gives it back by leaving', () => {
    const { world, first, second } = pair()
    expect(world.held()).toEqual(A)
    expect(second.held.size).toBe(3)
    expect(first.calls).toContain(kind === 'eager' ? `revoke ${A.join(' ')}` : 'revoke a-1 a-3 a-5')
    second.step({ type: 'leave' })
    expect(second.machine.deadline()).toBe(Infinity)
    world.run(SETTLE_MS)
    expect(first.held.size).toBe(6)
  })

  test('a revoke that outlasts the session costs nothing, and can commit throughout', () => {
    const world = new World(kind)
    const first = world.join('a')
    world.run(SETTLE_MS)
    first.listenerMs = 3 * SESSION_MS
    world.join('a')
    world.run(2 * SESSION_MS)
    expect(first.calls.at(-1)).toMatch(/^revoke/)
    expect(first.machine.commitGate).toBe('open')
    first.listenerMs = 10
    world.run(2 * SESSION_MS)
    expect(world.held()).toEqual(A)
    expect(first.calls).not.toContain('fenced')
  })

  test('a member that is cut off lets go before anyone else takes over, does not spin, and comes back', () => {
    const { world, first, second } = pair()
    second.loss = 1
    second.requests = 0
    world.run(60_000)
    expect(second.calls.slice(-2)).toEqual(['fenced', 'lose a-1 a-3 a-5'])
    expect(first.held.size).toBe(6)
    expect(second.requests).toBeLessThan(90)
    second.loss = 0
    world.run(SETTLE_MS)
    expect(second.held.size).toBe(3)
  })

  test('a short outage costs nothing', () => {
    const { world, second } = pair()
    const { generation } = world.coordinator
    second.loss = 1
    world.run(SESSION_MS / 2)
    second.loss = 0
    world.run(2 * SESSION_MS)
    expect(second.calls).not.toContain('fenced')
    expect(world.coordinator.generation).toBe(generation)
  })

  test('a member that wakes after its session is fenced by the first thing that happens', () => {
    const { world, second } = pair()
    world.now += SESSION_MS
    second.step({ type: 'metadata' })
    expect(second.calls.slice(-2)).toEqual(['fenced', 'lose a-1 a-3 a-5'])
  })

  test('a suspended member hands over at once and stays out until resumed', () => {
    const { world, first, second } = pair()
    second.step({ type: 'suspend' })
    world.run(SETTLE_MS)
    expect(first.held.size).toBe(6)
    expect(second.machine.info.state).toBe('suspended')
    expect(second.machine.commitGate).toBe('closed')
    second.step({ type: 'resume' })
    world.run(SETTLE_MS)
    expect(second.held.size).toBe(3)
  })

  test('a frozen member keeps its partitions and can commit, whatever the group does', () => {
    const { world, first } = pair()
    first.step({ type: 'freeze' })
    first.calls.length = 0
    world.join('a')
    world.run(2 * SESSION_MS)
    expect(first.calls).toEqual([])
    expect(first.machine.commitGate).toBe('open')
  })

  test('a new subscription takes effect, and an equal one does nothing', () => {
    const { world, first, second } = pair()
    const { generation } = world.coordinator
    second.step({ type: 'subscribe', topics: ['a'] })
    world.run(SETTLE_MS)
    expect(world.coordinator.generation).toBe(generation)
    second.step({ type: 'subscribe', topics: ['b'] })
    world.run(SETTLE_MS)
    expect([[...first.held].sort(), [...second.held].sort()]).toEqual([A, B])
  })

  test('an idle member sends one request per heartbeat interval', () => {
    const { world, first } = pair()
    first.requests = 0
    world.run(100 * HEARTBEAT_MS)
    expect(first.requests).toBeGreaterThan(90)
    expect(first.requests).toBeLessThan(102)
  })

  test('any history keeps to one owner, and ends with every partition owned once the faults stop', () => {
    const moves = {
      join: (_, world) => world.join('a', 'b'),
      leave: (member) => member.step({ type: 'leave' }),
      suspend: (member) => member.step({ type: 'suspend' }),
      resume: (member) => member.step({ type: 'resume' }),
      narrow: (member) => member.step({ type: 'subscribe', topics: ['b'] }),
      widen: (member) => member.step({ type: 'subscribe', topics: ['a', 'b'] }),
      cut: (member) => Object.assign(member, { loss: 1 }),
      flaky: (member) => Object.assign(member, { loss: 0.3 }),
      heal: (member) => Object.assign(member, { loss: 0 }),
      slow: (member) => Object.assign(member, { listenerMs: 1.5 * SESSION_MS }),
    }
    const move = fc.tuple(
      fc.constantFrom(...Object.keys(moves)),
      fc.nat(),
      fc.constantFrom(0, 15, 60, 700, 3000, 12_000),
    )
    const property = fc.property(fc.nat(), fc.array(move, { maxLength: 30, size: 'max' }), (seed, history) => {
      const world = new World(kind, seeded(seed))
      world.join('a', 'b')
      world.join('a', 'b')
      for (const [name, who, pauseMs] of history) {
        moves[name](world.members[who % world.members.length], world)
        world.run(pauseMs)
      }
      world.join('a', 'b')
      for (const member of world.members) Object.assign(member, { loss: 0, listenerMs: 10 }).step({ type: 'resume' })
      world.run(4 * SESSION_MS)
      expect(world.held()).toEqual([...A, ...B])
      for (const { machine } of world.members) expect(machine.info.state).toMatch(/stable|left/)
    })
    fc.assert(property, { seed: 848, numRuns: 150 })
  }, 60_000)
})

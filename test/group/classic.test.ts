import { describe, expect, test } from 'vitest'
import { builtInAssignors } from '../../src/group/assignors/index.ts'
import { topicShape } from '../../src/group/leader.ts'
import { disconnect, parts, refusal, Script, SESSION_MS } from './harness.ts'

const COOPERATIVE = 'cooperative-sticky'
const EVERYTHING = 'range,roundrobin,RoundRobinAssigner,sticky,cooperative-sticky'

const described = (s, facts = {}) => {
  return s.answer('describe', { type: 'described', assignor: '', rebalancing: false, outdated: false, ...facts })
}
const joined = (s, generation, assignor = COOPERATIVE, leaderId = 'other') => {
  return s.answer('join', { type: 'joined', memberId: 'me', generation, assignor, leaderId, members: [], skip: false })
}
const synced = (s, keys) => s.answer('sync', { type: 'synced', partitions: parts(keys) })
const acknowledged = (s) => s.answer('heartbeat', { type: 'acknowledged' })

/** A member of generation 1 that holds a-0 and a-1. */
function stable(assignor = COOPERATIVE, options = {}) {
  const s = new Script(options)
  s.subscribe('a')
  described(s, { assignor })
  joined(s, 1, assignor)
  synced(s, 'a-0 a-1')
  s.done()
  return s
}

function hearOfRebalance(s) {
  expect(s.wake()).toEqual(['heartbeat'])
  return s.refuse('heartbeat', 'REBALANCE_IN_PROGRESS')
}

const refuseCommit = (s, generation, code) => {
  return s.step({ type: 'commitRefused', identity: { memberId: 'me', generation }, error: refusal(code) })
}

describe('joining', () => {
  test('takes no time beyond the round trips', () => {
    const s = new Script()
    expect(s.subscribe('a')).toEqual(['describe'])
    expect(described(s)).toEqual([`join as nobody offering ${COOPERATIVE}`])
    expect(s.machine.awaitsMemberId).toBe(true)
    expect(s.answer('join', { type: 'memberIdRequired', memberId: 'me' })).toEqual([
      `join as me offering ${COOPERATIVE}`,
    ])
    expect(joined(s, 1)).toEqual(['sync'])
    expect(synced(s, 'a-0')).toEqual(['assign a-0'])
    s.done()
    expect(s.machine.info).toMatchObject({ state: 'stable', generation: 1, assignor: COOPERATIVE, leaderId: 'other' })
  })

  test('listed assignors are offered as they are, and their refusal is fatal', () => {
    const s = new Script({ assignors: [builtInAssignors.sticky] })
    expect(s.subscribe('a')).toEqual(['join as nobody offering sticky'])
    expect(s.refuse('join', 'INCONSISTENT_GROUP_PROTOCOL')).toEqual(['fatal INCONSISTENT_GROUP'])
    expect(s.machine.deadline()).toBe(Infinity)
  })

  test.each([
    [{ assignor: 'range' }, `range,${COOPERATIVE}`],
    [{ assignor: 'RoundRobinAssigner' }, `RoundRobinAssigner,${COOPERATIVE}`],
    [{ assignor: COOPERATIVE }, COOPERATIVE],
    [{}, COOPERATIVE],
    [{ rebalancing: true }, EVERYTHING],
    [{ assignor: 'home-made' }, EVERYTHING],
  ])('to a group described as %j it offers %s', (facts, offer) => {
    const s = new Script()
    s.subscribe('a')
    expect(described(s, facts)).toEqual([`join as nobody offering ${offer}`])
  })

  test('the full list is for one join only', () => {
    const s = new Script()
    s.subscribe('a')
    described(s, { rebalancing: true })
    joined(s, 1, 'roundrobin')
    synced(s, '')
    s.done()
    expect(hearOfRebalance(s)).toEqual([`join as me offering roundrobin,${COOPERATIVE}`])
  })

  test('when refused it gives its partitions up, keeps its id and offers everything, once', () => {
    const s = stable()
    hearOfRebalance(s)
    expect(s.refuse('join', 'INCONSISTENT_GROUP_PROTOCOL')).toEqual(['revoke a-0 a-1'])
    expect(s.machine.commitGate).toBe('open')
    expect(s.done()).toEqual([`join as me offering ${EVERYTHING}`])
    expect(s.refuse('join', 'INCONSISTENT_GROUP_PROTOCOL')).toEqual(['fatal INCONSISTENT_GROUP'])
  })

  test('a static member joins a second time if the assignment that it inherits is out of date', () => {
    const s = new Script({ instanceId: 'i' })
    s.subscribe('b')
    described(s, { assignor: COOPERATIVE, outdated: true })
    joined(s, 7)
    expect(synced(s, 'a-0')).toEqual(['assign'])
    expect(s.done()).toEqual([`join as me offering ${COOPERATIVE}`])
    joined(s, 8)
    expect(synced(s, 'b-0')).toEqual(['assign b-0'])
    expect(s.done()).toEqual([])
  })
})

describe('rebalancing', () => {
  test('eager: everything is revoked, with commits open, before the join', () => {
    const s = stable('range')
    expect(hearOfRebalance(s)).toEqual(['revoke a-0 a-1'])
    expect(s.machine.commitGate).toBe('open')
    expect(hearOfRebalance(s)).toEqual([])
    expect(s.done()).toEqual([`join as me offering range,${COOPERATIVE}`])
  })

  test('cooperative: only what moves is revoked, and a second join frees it', () => {
    const s = stable()
    expect(hearOfRebalance(s)).toEqual([`join as me offering ${COOPERATIVE} owning a-0 a-1`])
    joined(s, 2)
    expect(synced(s, 'a-0 a-2')).toEqual(['revoke a-1'])
    expect(s.done()).toEqual(['assign a-2'])
    expect(s.done()).toEqual([`join as me offering ${COOPERATIVE} owning a-0 a-2`])
  })

  test('a subscription that changes during a join takes another', () => {
    const s = stable()
    hearOfRebalance(s)
    expect(s.subscribe('b')).toEqual([])
    joined(s, 2)
    expect(synced(s, 'a-0 a-1')).toEqual(['revoke a-0 a-1'])
    s.done()
    expect(s.done()).toEqual([`join as me offering ${COOPERATIVE}`])
    expect(s.request('join')).toMatchObject({ topics: ['b'] })
  })

  test('topics that a leader hands out unasked are dropped with a warning, and cause no join', () => {
    const s = stable()
    hearOfRebalance(s)
    joined(s, 2)
    expect(synced(s, 'a-0 a-1 b-0')).toEqual(['warn INCONSISTENT_GROUP', 'assign'])
    expect(s.done()).toEqual([])
    expect(s.machine.info.state).toBe('stable')
  })

  test.each([
    ['created', (topics) => topics.set('c', 1)],
    ['grown', (topics) => topics.set('b', 5)],
    ['deleted', (topics) => topics.delete('b')],
    ['recreated', (topics) => topics.set('b', 4, 'B2')],
  ])("the leader joins again when another member's topic is %s", (_, change) => {
    const s = stable()
    hearOfRebalance(s)
    expect(joined(s, 2, COOPERATIVE, 'me')).toEqual(['lead'])
    const shapes = new Map(['a', 'b', 'c'].map((topic) => [topic, topicShape(s.topics.topic(topic))]))
    expect(s.answer('lead', { type: 'led', assignments: [], shapes })).toEqual(['sync'])
    synced(s, 'a-0 a-1')
    s.done()
    s.topics.set('unrelated', 1)
    expect(s.step({ type: 'metadata' })).toEqual([])
    change(s.topics)
    expect(s.step({ type: 'metadata' })).toEqual([`join as me offering ${COOPERATIVE} owning a-0 a-1`])
  })

  test('a join may be parked for many sessions while heartbeats are answered', () => {
    const s = stable()
    hearOfRebalance(s)
    while (s.now < 5 * SESSION_MS) expect(hearOfRebalance(s)).toEqual([])
    expect(s.machine.commitGate).toBe('open')
    joined(s, 2)
    expect(synced(s, 'a-0 a-1')).toEqual(['assign'])
  })

  test('a join parked on a coordinator that stops answering is sent again', () => {
    const s = stable()
    hearOfRebalance(s)
    s.wake()
    const lines = s.answer('heartbeat', { type: 'failed', error: disconnect() })
    expect(lines).toEqual([`join as me offering ${COOPERATIVE} owning a-0 a-1`])
    expect(s.effects.slice(-3).map(({ type }) => type)).toEqual(['hangUp', 'rediscover', 'send'])
  })
})

describe('errors', () => {
  test.each([
    ['ILLEGAL_GENERATION', 'me'],
    ['UNKNOWN_MEMBER_ID', 'nobody'],
  ])('%s loses everything, and the next join is as %s', (code, id) => {
    const s = stable()
    s.wake()
    expect(s.refuse('heartbeat', code)).toEqual(['fenced', 'warn FENCED', 'lose a-0 a-1'])
    expect(s.machine.commitGate).toBe('closed')
    expect(s.done()).toEqual([`join as ${id} offering ${COOPERATIVE}`])
  })

  test('FENCED_INSTANCE_ID is fatal, after fencing', () => {
    const s = stable(COOPERATIVE, { instanceId: 'i' })
    s.wake()
    expect(s.refuse('heartbeat', 'FENCED_INSTANCE_ID').slice(0, 2)).toEqual(['fenced', 'fatal FENCED'])
    expect(s.machine.deadline()).toBe(Infinity)
  })

  test.each(['ILLEGAL_GENERATION', 'REBALANCE_IN_PROGRESS'])('%s about a past generation changes nothing', (code) => {
    const s = stable()
    hearOfRebalance(s)
    s.wake()
    joined(s, 2)
    synced(s, 'a-0 a-1')
    s.done()
    expect(s.refuse('heartbeat', code)).toEqual([])
    expect(refuseCommit(s, 1, code)).toEqual([])
    expect(s.machine.info.state).toBe('stable')
    expect(s.machine.commitGate).toBe('open')
  })

  test("a refusal that overtakes the join's answer makes the commit wait for the new generation", () => {
    const s = stable()
    hearOfRebalance(s)
    s.wake()
    expect(s.refuse('heartbeat', 'ILLEGAL_GENERATION')).toEqual([])
    expect(refuseCommit(s, 1, 'ILLEGAL_GENERATION')).toEqual([])
    expect(s.machine.commitGate).toBe('wait')
    joined(s, 2)
    expect(s.machine.commitGate).toBe('wait')
    expect(synced(s, 'a-0')).toEqual(['revoke a-1'])
    expect(s.machine.commitGate).toBe('open')
  })

  test('a commit does not wait for a rebalance that waits for the listener', () => {
    const s = stable('range')
    expect(refuseCommit(s, 1, 'REBALANCE_IN_PROGRESS')).toEqual(['revoke a-0 a-1'])
    expect(s.machine.commitGate).toBe('closed')
  })

  test('the session counts from when a heartbeat was sent, not from when its answer was read', () => {
    const s = stable()
    s.wake()
    const sentAt = s.now
    s.now += 5000
    acknowledged(s)
    expect(s.machine.sessionEndsAt).toBe(sentAt + SESSION_MS)
  })
})

describe('closing', () => {
  test('a join in flight gets its sync, so that the last commit has a generation', () => {
    const s = stable()
    hearOfRebalance(s)
    s.step({ type: 'freeze' })
    expect(joined(s, 2)).toEqual(['sync'])
    expect(synced(s, 'a-0')).toEqual([])
    expect(s.machine.commitGate).toBe('open')
    expect(hearOfRebalance(s)).toEqual([])
  })

  test('leaving does not wait for a parked join', () => {
    const s = stable()
    hearOfRebalance(s)
    expect(s.step({ type: 'leave' })).toEqual(['leave'])
    expect(joined(s, 2)).toEqual([])
  })

  test('a static member keeps its place when it closes, but not when it is stuck', () => {
    expect(stable(COOPERATIVE, { instanceId: 'i' }).step({ type: 'leave' })).toEqual([])
    expect(stable(COOPERATIVE, { instanceId: 'i' }).step({ type: 'suspend' })).toEqual([
      'fenced',
      'leave',
      'lose a-0 a-1',
    ])
  })
})

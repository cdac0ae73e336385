import { describe, expect, test } from 'vitest'
import { disconnect, refusal, Script, SESSION_MS } from './harness.ts'

function beat(s, epoch, assigned?: Record<string, number[]>, intervalMs = 1000) {
  const assignment = assigned
    ? Object.entries(assigned).map(([topicId, partitions]) => ({ topicId, partitions }))
    : null
  return s.answer('groupHeartbeat', { type: 'beat', memberId: null, epoch, intervalMs, assignment })
}

/** A member at epoch 1 that holds a-0 and a-1, with a heartbeat in flight. */
function stable(options = {}) {
  const s = new Script({ protocol: 'consumer', ...options })
  s.subscribe('a')
  beat(s, 1, { A: [0, 1] })
  s.done()
  return s
}

describe('KIP-848', () => {
  test('joins with every field, then sends only what changed', () => {
    const s = new Script({ protocol: 'consumer' })
    expect(s.subscribe('a')).toEqual(['beat 0 topics=a owned='])
    expect(beat(s, 1, { A: [0, 1] })).toEqual(['assign a-0 a-1', 'beat 1 owned=A:0,1'])
    s.done()
    beat(s, 1)
    expect(s.wake()).toEqual(['beat 1'])
    beat(s, 1)
    expect(s.subscribe('a', 'b')).toEqual(['beat 1 topics=a,b'])
  })

  test('claims a departing partition until its revoke has ended, then says so at once', () => {
    const s = stable()
    expect(beat(s, 1, { A: [0] })).toEqual(['revoke a-1'])
    s.wake()
    s.answer('groupHeartbeat', { type: 'failed', error: disconnect() })
    expect(s.wake()).toEqual(['beat 1 topics=a owned=A:0,1'])
    expect(beat(s, 1, { A: [0] })).toEqual([])
    expect(s.done()).toEqual(['assign', 'beat 1 owned=A:0'])
  })

  test('a revoke that is overtaken by closing hands nothing over before the last commit', () => {
    const s = stable()
    beat(s, 1, { A: [0] })
    s.step({ type: 'freeze' })
    expect(s.done()).toEqual([])
    expect(s.wake()).toEqual(['beat 1'])
  })

  test('claims a partition that it is about to take, or the broker could hand it on meanwhile', () => {
    const s = stable()
    expect(beat(s, 2, { A: [0, 2] })).toEqual(['revoke a-1', 'beat 2 owned=A:0,1,2'])
  })

  test('a partition of a topic that metadata does not show yet is assigned when it does', () => {
    const s = stable()
    expect(beat(s, 2, { A: [0, 1], C: [0] })).toEqual(['refreshMetadata', 'beat 2 owned=A:0,1 C:0'])
    s.topics.set('c', 1)
    expect(s.step({ type: 'metadata' })).toEqual(['assign c-0'])
  })

  test('a recreated topic is revoked under its old id and assigned under the new', () => {
    const s = stable()
    s.topics.set('a', 2, 'A2')
    expect(beat(s, 2, { A2: [0, 1] })[0]).toBe('revoke a-0 a-1')
    expect(s.done()).toEqual(['assign a-0 a-1'])
    expect(beat(s, 2)).toEqual(['beat 2 owned=A2:0,1'])
  })

  test('a stale epoch makes a commit wait for the next heartbeat, even during a revoke', () => {
    const s = stable()
    beat(s, 1, { A: [0] })
    const identity = { memberId: 'me', generation: 1 }
    expect(s.step({ type: 'commitRefused', identity, error: refusal('STALE_MEMBER_EPOCH') })).toEqual(['beat 1'])
    expect(s.machine.commitGate).toBe('wait')
    beat(s, 2)
    expect(s.machine.commitGate).toBe('open')
  })

  test.each(['FENCED_MEMBER_EPOCH', 'UNKNOWN_MEMBER_ID'])(
    '%s loses everything and rejoins under the same id',
    (code) => {
      const s = stable()
      expect(s.refuse('groupHeartbeat', code)).toEqual(['fenced', 'warn FENCED', 'lose a-0 a-1'])
      expect(s.machine.commitGate).toBe('closed')
      s.done()
      expect(s.wake()).toEqual(['beat 0 topics=a owned='])
      expect(s.request('groupHeartbeat')).toMatchObject({ memberId: 'me', full: true })
    },
  )

  test("heartbeats stay within the member's session timeout, whatever the broker's interval", () => {
    const s = stable()
    for (let i = 0; i < 20; i++) {
      beat(s, 1, undefined, 60_000)
      expect(s.wake()).toEqual(['beat 1'])
    }
  })

  test('an instance id that a crash left behind is waited for, but not for ever', () => {
    const s = new Script({ protocol: 'consumer', instanceId: 'i' })
    s.subscribe('a')
    expect(s.refuse('groupHeartbeat', 'UNRELEASED_INSTANCE_ID')).toEqual(['warn FENCED'])
    let lines = []
    while (lines.length === 0 && s.now < 3 * SESSION_MS) {
      s.wake()
      lines = s.refuse('groupHeartbeat', 'UNRELEASED_INSTANCE_ID')
    }
    expect(lines).toEqual(['fatal FENCED'])
    expect(s.now).toBeGreaterThan(SESSION_MS)
  })

  test('with no topics it is ready without joining', () => {
    const s = new Script({ protocol: 'consumer' })
    expect(s.subscribe()).toEqual(['assign'])
    expect(s.done()).toEqual([])
    expect(s.machine.info.state).toBe('stable')
    expect(s.subscribe('a')).toEqual(['beat 0 topics=a owned='])
  })

  test('a static member keeps its place when it closes, but not when it is stuck', () => {
    expect(stable().step({ type: 'leave' })).toEqual(['beat -1'])
    expect(stable({ instanceId: 'i' }).step({ type: 'leave' })).toEqual(['beat -2'])
    expect(stable({ instanceId: 'i' }).step({ type: 'suspend' })).toEqual(['fenced', 'beat -1', 'lose a-0 a-1'])
  })
})

test('a share member acknowledges no assignment', () => {
  const s = new Script({ protocol: 'share' })
  s.subscribe('a')
  expect(beat(s, 1, { A: [0, 1] })).toEqual(['assign a-0 a-1'])
  s.done()
  s.wake()
  expect(beat(s, 2, { A: [0] })).toEqual(['revoke a-1'])
  expect(s.done()).toEqual(['assign'])
})

// Each rule, on histories made by hand.
import { describe, expect, test } from 'vitest'
import { check } from './checker.ts'
import { doneListOf } from './checkpoint.ts'
import type { Excuse, Happening, History, Traits, Written } from './history.ts'

/** A number lets that many milliseconds pass. */
type Step = [member: string, happening: Happening] | number
type Case = [name: string, steps: Step[], broken: string[], more?: Partial<History>]

const partition = 'orders-0'
const TRAITS: Traits = { ordering: 'partition', concurrency: 1, maxBufferedBytes: 1000, patienceMs: 20_000 }
const seen = (offsets: number[]) => offsets.map((offset) => ({ offset, id: 100 + offset }))
const start = (member: string, traits: Partial<Traits> = {}): Step[] => [
  [member, { type: 'started', traits: { ...TRAITS, ...traits }, plan: '' }],
  [member, { type: 'assigned', partitions: [partition] }],
]
const call =
  (type: 'begin' | 'done' | 'threw') =>
  (member: string, ...offsets: number[]): Step => [member, { type, partition, records: seen(offsets) }]
const [begin, done, threw] = [call('begin'), call('done'), call('threw')]
const handle = (member: string, ...offsets: number[]) =>
  offsets.flatMap((each) => [begin(member, each), done(member, each)])
const a = (happening: Happening): Step => ['a', happening]
const store = (offset: number, more: object = {}) => a({ type: 'stored', partition, offset, ...more })
const end = (member: string, type: 'revoked' | 'lost'): Step => [member, { type, partitions: [partition] }]
const excuse = (reason: Excuse) => a({ type: 'excuse', excuse: reason })
const killed = a({ type: 'killed' })
const closed = a({ type: 'closed', bufferedBytes: 0 })
const samples = (seconds: number, more: object = {}): Step[] => {
  const sample = a({ type: 'sample', reason: 'idle', ready: true, bufferedBytes: 0, paused: [], ...more })
  return Array.from({ length: seconds }, () => [1000, sample]).flat()
}
/** The log holds offsets 0 to 2, with the keys x, y and x. Offset 3 is aborted, and 4 is its marker. */
const log = (more: Partial<Written> = {}): Written[] => {
  return seen([0, 1, 2]).map((record) => ({
    ...record,
    partition,
    key: record.offset === 1 ? 'y' : 'x',
    at: 50,
    visibleAt: 50,
    ...more,
  }))
}

function brokenRules(steps: Step[], more: Partial<History> = {}): string[] {
  let at = 0
  const events = steps.flatMap((step) => {
    at += typeof step === 'number' ? step : 1
    return typeof step === 'number' ? [] : { at, member: step[0], ...step[1] }
  })
  const history = { written: log(), aborted: [103], events, ends: { [partition]: 5 }, brokers: 1, batchBytes: 100 }
  return [...new Set(check({ from: 'earliest', ...history, ...more }).violations.map(({ rule }) => rule))].sort()
}

function cases(title: string, traits: Partial<Traits>, shared: Partial<History>, table: Case[]): void {
  describe(title, () => {
    test.for(table)('%s', ([_name, steps, broken, more]) => {
      expect(brokenRules([...start('a', traits), ...steps], { ...shared, ...more })).toEqual(broken)
    })
  })
}

const all = handle('a', 0, 1, 2)
const finish = [...all, store(5)]
const next = (...offsets: number[]) => [...start('b'), ...handle('b', ...offsets), store(5)]
const again = next(0, 1, 2)
const revoked = end('a', 'revoked')

cases('delivery', {}, {}, [
  ['a plain read', finish, []],
  ['a batch', [begin('a', 0, 1, 2), done('a', 0, 1, 2), store(5)], []],
  ['a clean handover', [...handle('a', 0), store(1), revoked, ...next(1, 2)], []],
  ['a handler that never finishes', [...handle('a', 0, 1), begin('a', 2), store(2)], ['lag', 'lost']],
  ['a commit of a record in hand', [...handle('a', 0, 1), begin('a', 2), store(5), done('a', 2)], ['commit']],
  ['a commit past the end', [...all, store(5, { end: 4 })], ['commit']],
  ['an aborted record', [...all, ...handle('a', 3), store(5)], ['aborted']],
  ['a record that nobody wrote', [...all, ...handle('a', 4), store(5)], ['value']],
  ['a swap', [...handle('a', 1, 0, 2), store(5)], ['order']],
  ['a swap inside a batch', [begin('a', 0, 2, 1), done('a', 0, 1, 2), store(5)], ['order']],
  [
    'two handlers on a partition',
    [begin('a', 0), ...handle('a', 1), done('a', 0), ...handle('a', 2), store(5)],
    ['order'],
  ],
  ['a repeat by the same owner', [...all, ...handle('a', 2), store(5)], ['duplicate']],
  ['a repeat after a clean handover', [...all, revoked, ...again], ['duplicate']],
  ['a repeat after a kill', [...all, killed, ...again], []],
  ['a repeat below the commit after a kill', [...all, store(1), killed, ...again], ['duplicate']],
  ['a repeat after a failed commit', [...all, excuse('commit failed'), revoked, ...again], []],
  ['a repeat long after a failed commit', [excuse('commit failed'), ...all, revoked, ...again], ['duplicate']],
  ['a repeat after the commits were lost', [...all, store(5), a({ type: 'commits lost' }), revoked, ...again], []],
  ['a commit that goes back', [...all, store(2), store(1), store(5)], ['duplicate']],
  ['an unanswered commit that lands late', [...all, a({ type: 'commit in doubt' }), store(2), store(1), store(5)], []],
  ['two owners', [...again, revoked], ['owner']],
  ['two owners, one of which has expired', [...again, end('a', 'lost')], []],
  ['a delivery after a loss', [...handle('a', 0, 1), end('a', 'lost'), ...handle('a', 2), store(5)], ['owner']],
  ['a release during a handler', [...handle('a', 0, 1), begin('a', 2), revoked, done('a', 2), store(5)], ['owner']],
  ['lag left by a marker', [...all, store(3)], ['lag']],
  [
    'a bad end',
    [...finish, revoked, a({ type: 'closed', bufferedBytes: 1, error: { code: 'INTERNAL', message: '' } })],
    ['fatal', 'leak'],
  ],
])

const listsOne = [...handle('a', 1), store(0, { done: [1] })]
cases('key order and checkpoints', { ordering: 'key' }, {}, [
  ['another key goes ahead', [begin('a', 0), ...handle('a', 1), done('a', 0), ...handle('a', 2), store(5)], []],
  ['the same key goes ahead', [begin('a', 0), ...handle('a', 2), done('a', 0), ...handle('a', 1), store(5)], ['order']],
  ['a handover passes over what is listed', [...listsOne, revoked, ...next(0, 2)], []],
  ['a handover with no list', [...handle('a', 1), revoked, ...again], ['duplicate']],
  ['a crash repeats what is listed', [...listsOne, killed, ...again], ['duplicate']],
  ['a crash repeats what came after the list', [...listsOne, ...handle('a', 0), killed, ...next(0, 2)], []],
  [
    'a list of a record in hand',
    [begin('a', 1), store(0, { done: [1] }), done('a', 1), ...handle('a', 0, 2), store(5)],
    ['commit'],
  ],
  ['a refused list', [...handle('a', 1), a({ type: 'metadata refused' }), revoked, ...again], []],
  [
    'another client ignores the list',
    [...listsOne, revoked, ...start('b', { foreign: true }), ...handle('b', 0, 1, 2), store(5)],
    [],
  ],
])

test('a done list is read in both of its forms, and only beside its own offset', () => {
  const metadata = 'odradek/1 offset=40 partitions=6 done=topic-id,0r1.2.3.1,1b10.BQE crc=00000000'
  expect(doneListOf(metadata, 40)).toEqual([41, 42, 46, 50, 52, 58])
  expect(doneListOf(metadata, 4)).toEqual([])
})

cases('commits keep up', { ordering: 'key', commitIntervalMs: 1000 }, { calm: true }, [
  ['with a list', [begin('a', 0), ...listsOne, ...samples(8), done('a', 0), ...handle('a', 2), store(5)], []],
  [
    'without one',
    [begin('a', 0), ...handle('a', 1), ...samples(8), done('a', 0), ...handle('a', 2), store(5)],
    ['duplicate'],
  ],
])

const seek = (offset: number, byRecord = false) => a({ type: 'sought', partition, offset, how: 'offset', byRecord })
cases('seeks', {}, {}, [
  ['back', [...finish, seek(1), store(1), ...handle('a', 1, 2), store(5)], []],
  ['back, and further than asked', [...all, seek(1), ...finish], ['duplicate']],
  ['back, and not as far as asked', [...all, seek(1), ...handle('a', 2), store(5)], ['order']],
  ['forward', [seek(2), ...handle('a', 2), store(5)], []],
  ['forward, with no effect', [seek(2), ...finish], ['replay']],
])
cases('a seek to a record that was handed out', { ordering: 'key' }, {}, [
  ['keeps the earlier ones', [begin('a', 1), seek(1, true), threw('a', 1), ...finish], []],
  [
    'passes an earlier one',
    [begin('a', 1), seek(1, true), threw('a', 1), ...handle('a', 1), store(2)],
    ['commit', 'lag', 'lost'],
  ],
])

const fromTwo = [store(2), ...handle('a', 2), store(5)]
const otherStored = a({ type: 'stored', partition: 'orders-1', offset: 0 })
const added = a({ type: 'partitions added', partitions: [partition] })
cases("from: 'latest'", {}, { from: 'latest' }, [
  ['passes what was there when the member connected', fromTwo, []],
  ['passes what came later', [a({ type: 'connected' }), ...fromTwo], ['lost']],
  ['passes the start of a partition added before any commit', [added, otherStored, ...fromTwo], []],
  ['passes the start of a partition added after one', [otherStored, added, ...fromTwo], ['lost']],
  [
    'replays what is older than the group',
    [store(0), ...finish],
    ['replay'],
    { written: log({ at: 0, visibleAt: 0 }) },
  ],
])

const trimmed = a({ type: 'trimmed', partition, before: 2 })
const gap = (from: number, to: number, reason: string) => a({ type: 'gap', partition, from, to, reason })
const cut = a({ type: 'truncated', partition, end: 1, leaderEpoch: 1 })
const deleted = a({ type: 'partitions deleted', partitions: [partition] })
const successor = (offset: number) => ({ written: [...log(), { partition, offset, id: 200, key: null, era: 1 }] })
const handleSuccessor = (offset: number) =>
  (['begin', 'done'] as const).map((type) => a({ type, partition, records: [{ offset, id: 200 }] }))
cases('logs that change', {}, {}, [
  ['retention, reported', [store(0), trimmed, gap(0, 2, 'deleted'), ...handle('a', 2), store(5)], []],
  ['retention, unreported', [store(0), trimmed, ...handle('a', 2), store(5)], ['commit', 'lost', 'order']],
  [
    'a gap over records that are still there',
    [store(0), gap(0, 2, 'deleted'), ...handle('a', 2), store(5)],
    ['commit', 'lost', 'order'],
  ],
  [
    'a truncation, noticed',
    [...all, cut, store(3, { leaderEpoch: 0 }), ...handleSuccessor(1), store(5)],
    [],
    successor(1),
  ],
  ['a truncation, passed', [...all, cut, store(5, { leaderEpoch: 1 })], ['commit', 'lost'], successor(1)],
  [
    'a new topic, reported',
    [...all, deleted, gap(3, 0, 'recreated'), ...handleSuccessor(0), store(5)],
    [],
    successor(0),
  ],
  ['a new topic, unreported', [...all, deleted, ...handleSuccessor(0), store(5)], ['gap'], successor(0)],
])

const [stopping, rebalancing] = [a({ type: 'stopping' }), a({ type: 'rebalancing' })]
const slowly = (...offsets: number[]) => offsets.flatMap((each) => [begin('a', each), 4000, done('a', each)])
const settled = a({ type: 'assigned', partitions: [] })
cases('time', {}, { calm: true }, [
  [
    'a stop waits for a long handler',
    [...handle('a', 0, 1), begin('a', 2), stopping, 30_000, done('a', 2), store(5), revoked, closed],
    [],
  ],
  ['a stop waits for many handlers in turn', [stopping, ...slowly(0, 1, 2), store(5), revoked, closed], ['time']],
  ['a stop is slow while brokers fail', [...finish, stopping, 30_000, revoked, closed], [], { calm: false }],
  ['a handover waits for one handler', [rebalancing, ...slowly(0), settled, ...handle('a', 1, 2), store(5)], []],
  ['a handover waits for many in turn', [rebalancing, ...slowly(0, 1, 2), settled, store(5)], ['time']],
])

const working = { reason: 'working' }
cases('starving', {}, { calm: true }, [
  ['a partition waits briefly', [...samples(5, working), ...finish], []],
  ['a partition waits for long', [...samples(15, working), ...finish], ['starving']],
  ['a paused partition waits', [...samples(15, { paused: [partition] }), ...finish], []],
  [
    'a partition waits for its handler',
    [begin('a', 0), ...samples(15, working), done('a', 0), ...handle('a', 1, 2), store(5)],
    [],
  ],
  ['a partition waits for its failing record', [begin('a', 0), threw('a', 0), ...samples(15, working), ...finish], []],
])

cases('health and budget', {}, {}, [
  ['idle for long with nothing to do', [...finish, ...samples(40)], []],
  ['idle for long with work', [...samples(40), ...finish], ['health']],
  [
    'idle for long while it passes aborted records',
    [...samples(20), ...samples(20, { positions: { [partition]: 1 } }), ...finish],
    [],
  ],
  ['not ready for long with work', [...samples(40, { reason: 'cannot fetch', ready: false }), ...finish], []],
  ['the budget and a few batches', [...samples(1, { bufferedBytes: 1200 }), ...finish], []],
  ['more than that', [...samples(1, { bufferedBytes: 1201 }), ...finish], ['budget']],
])

const eight = seen([0, 1, 2, 3, 4, 5, 6, 7]).map((record) => ({ ...record, partition, key: null }))
const giveUp = (count: number) => [
  ...eight.slice(0, count).map(({ offset, id }) => a({ type: 'skipped', partition, offset, id })),
  ...handle('a', ...eight.slice(count).map(({ offset }) => offset)),
  store(8),
]
const outage = (ms: number) => a({ type: 'outage', ms })
cases('records given up in an outage', {}, { written: eight, aborted: [], ends: { [partition]: 8 } }, [
  ['five', [outage(10_000), ...giveUp(5)], []],
  ['six', [outage(10_000), ...giveUp(6)], ['given up']],
  ['seven in a minute', [outage(60_000), ...giveUp(7)], []],
  [
    'any number of bad ones',
    [outage(10_000), ...giveUp(8)],
    [],
    { written: eight.map((each) => ({ ...each, bad: true })) },
  ],
])

const accepted = (...offsets: number[]) => a({ type: 'accepted', partition, offsets })
cases('a share group', {}, { share: true, calm: true }, [
  ['any order, and a retry', [begin('a', 0), threw('a', 0), ...handle('b', 2, 0, 1), accepted(0, 1, 2)], []],
  ['an early acceptance', [accepted(0), ...all], ['commit']],
  ['a record dropped', handle('a', 0, 1), ['lost']],
  ['a repeat', [...all, ...handle('b', 1)], ['duplicate']],
  ['a repeat after a failure', [...all, ...handle('b', 1)], [], { calm: false }],
  ['two handlers on a record', [begin('b', 0), ...all], ['owner']],
  ['an aborted record', [...all, ...handle('a', 3)], ['aborted']],
])

const inLog = (...ids: number[]) => ids.map((id, offset) => ({ partition: 'out-0', offset, id, member: 'a' }))
const sent = [
  ...finish,
  a({ type: 'sent', ids: [0, 1] }),
  a({ type: 'acknowledged', partition: 'out-0', records: [{ id: 0, offset: 0 }] }),
]
const rejected = (code: string) => [...sent, a({ type: 'rejected', id: 1, code })]
cases('sends', {}, {}, [
  ['once and in order', sent, [], { sent: inLog(0, 1) }],
  ['acknowledged and missing', sent, ['send'], { sent: inLog(1) }],
  ['twice', sent, ['send'], { sent: inLog(0, 1, 1) }],
  ['out of order', sent, ['send'], { sent: inLog(0, 2, 1) }],
  ['written with an unknown outcome', rejected('SEND_OUTCOME_UNKNOWN'), [], { sent: inLog(0, 1) }],
  ['written although it timed out', rejected('SEND_TIMED_OUT'), ['send'], { sent: inLog(0, 1) }],
  ['unsettled at the close', [...sent, a({ type: 'producer closed' })], ['send'], { sent: inLog(0, 1) }],
])

cases('outputs under exactlyOnce', { writes: 'exactlyOnce' }, {}, [
  ['one each, with handlers repeated after an abort', [...all, ...finish], [], { outputs: inLog(100, 101, 102) }],
  ['one missing', finish, ['output'], { outputs: inLog(100, 102) }],
  ['a dead letter in place of one', finish, [], { letters: [101], outputs: inLog(100, 102) }],
  ['a dead letter beside one', finish, ['output'], { letters: [101], outputs: inLog(100, 101, 102) }],
  ['one twice', finish, ['output'], { outputs: inLog(100, 101, 101, 102) }],
  ['one key out of order', finish, ['output'], { outputs: inLog(102, 101, 100) }],
  ['one of an aborted input', finish, ['output'], { outputs: inLog(100, 101, 102, 103) }],
])
cases('outputs at least once', { writes: 'atLeastOnce' }, {}, [
  ['one twice', finish, [], { outputs: inLog(100, 101, 101, 102) }],
  ['one missing', finish, ['output'], { outputs: inLog(100, 102) }],
])

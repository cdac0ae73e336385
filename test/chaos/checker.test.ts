import { expect, test } from 'vitest'
import type { Ordering } from '../../src/index.ts'
import { check } from './checker.ts'
import type { Happening, History } from './history.ts'

type Step = [member: string, happening: Happening]

const partition = 'orders-0'
const seen = (offsets: number[]) => offsets.map((offset) => ({ offset, id: 100 + offset }))
const start = (member: string, ordering: Ordering = 'partition'): Step[] => [
  [member, { type: 'started', ordering, plan: '' }],
  [member, { type: 'assigned', partitions: [partition] }],
]
const begin = (member: string, ...offsets: number[]): Step => [
  member,
  { type: 'begin', partition, records: seen(offsets) },
]
const done = (member: string, ...offsets: number[]): Step => [
  member,
  { type: 'done', partition, records: seen(offsets) },
]
const handle = (member: string, ...offsets: number[]) =>
  offsets.flatMap((each) => [begin(member, each), done(member, each)])
const store = (offset: number): Step => ['a', { type: 'stored', partition, offset }]
const end = (member: string, type: 'revoked' | 'lost'): Step => [member, { type, partitions: [partition] }]
const failCommit: Step = ['a', { type: 'excuse', excuse: 'commit failed' }]
const pause: Step = ['a', { type: 'excuse', excuse: 'paused' }]

/** The log holds offsets 0 to 2, with the keys x, y and x. Offset 3 is aborted, and 4 is its marker. */
function brokenRules(steps: Step[], more: Partial<History> = {}): string[] {
  const { violations } = check({
    from: 'earliest',
    written: seen([0, 1, 2]).map((record) => ({ ...record, partition, key: record.offset === 1 ? 'y' : 'x', at: 50 })),
    aborted: [103],
    events: steps.map(([member, happening], at) => ({ at, member, ...happening })),
    ends: { [partition]: 5 },
    ...more,
  })
  return [...new Set(violations.map(({ rule }) => rule))].sort()
}

const all = handle('a', 0, 1, 2)
const again = [...start('b'), ...handle('b', 0, 1, 2), store(5)]

test.each<[string, Step[], string[]]>([
  ['a plain read', [...all, store(5)], []],
  ['a batch', [begin('a', 0, 1, 2), done('a', 0, 1, 2), store(5)], []],
  [
    'a clean handover',
    [...handle('a', 0), store(1), end('a', 'revoked'), ...start('b'), ...handle('b', 1, 2), store(5)],
    [],
  ],
  ['a handler that never finishes', [...handle('a', 0, 1), begin('a', 2), store(2)], ['lag', 'lost']],
  ['a commit of a record in hand', [...handle('a', 0, 1), begin('a', 2), store(5), done('a', 2)], ['commit']],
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
  ['a repeat after a clean handover', [...all, end('a', 'revoked'), ...again], ['duplicate']],
  ['a repeat after a kill', [...all, ['a', { type: 'killed' }], ...again], []],
  ['a repeat below the commit after a kill', [...all, store(1), ['a', { type: 'killed' }], ...again], ['duplicate']],
  ['a repeat after a failed commit', [...all, failCommit, end('a', 'revoked'), ...again], []],
  ['a repeat long after a failed commit', [failCommit, ...all, end('a', 'revoked'), ...again], ['duplicate']],
  ['a repeat long after a pause', [pause, ...all, end('a', 'revoked'), ...again], ['duplicate']],
  ['a commit that goes back', [...all, store(2), store(1), store(5)], ['duplicate']],
  [
    'an unanswered commit that lands late',
    [...all, ['a', { type: 'commit in doubt' }], store(2), store(1), store(5)],
    [],
  ],
  ['two owners', [...again, end('a', 'revoked')], ['owner']],
  ['two owners, one of which has expired', [...again, end('a', 'lost')], []],
  ['a delivery after a loss', [...handle('a', 0, 1), end('a', 'lost'), ...handle('a', 2), store(5)], ['owner']],
  [
    'a release during a handler',
    [...handle('a', 0, 1), begin('a', 2), end('a', 'revoked'), done('a', 2), store(5)],
    ['owner'],
  ],
  ['lag left by a marker', [...all, store(3)], ['lag']],
  [
    'a bad end',
    [
      ...all,
      store(5),
      end('a', 'revoked'),
      ['a', { type: 'closed', bufferedBytes: 1, error: { code: 'INTERNAL', message: '' } }],
    ],
    ['fatal', 'leak'],
  ],
])('%s', (_name, steps, rules) => {
  expect(brokenRules([...start('a'), ...steps])).toEqual(rules)
})

test('under key order, only records with the same key wait for each other', () => {
  const beside = (first: number, second: number) => {
    return [...start('a', 'key'), begin('a', 0), ...handle('a', first), done('a', 0), ...handle('a', second), store(5)]
  }
  expect(brokenRules(beside(1, 2))).toEqual([])
  expect(brokenRules(beside(2, 1))).toEqual(['order'])
})

test("'latest' may pass over only what was there when the member connected", () => {
  const steps = [...start('a'), store(2), ...handle('a', 2), store(5)]
  expect(brokenRules(steps, { from: 'latest' })).toEqual([])
  expect(brokenRules([['a', { type: 'connected' }], ...steps], { from: 'latest' })).toEqual(['lost'])
})

import { describe, expect, test } from 'vitest'
import { unique } from '../support/index.ts'
import { sharedCluster, start } from './support.ts'

const { cluster, run, topicOf } = await sharedCluster()
const consume = (topic: string, ...flags: string[]) => run('consume', '-t', topic, ...flags)
const numbers = (from: number, to: number) => Array.from({ length: to - from }, (_, n) => String(from + n))

describe('places', () => {
  const topic = topicOf(
    numbers(0, 30).map((value, n) => ({ value, partition: Math.floor(n / 10) })),
    3,
  )
  cluster.deleteRecords(topic, 1, 8)

  test.each([
    ['-p 0,2 --until end', [...numbers(0, 10), ...numbers(20, 30)]],
    ['-p 2 -o 5 -n 2', ['25', '26']],
    ['--last 3', [...numbers(7, 10), '18', '19', ...numbers(27, 30)]],
  ])('%s', async (flags, values) => {
    const { code, lines, stderr } = await consume(topic, ...flags.split(' '))
    expect([code, stderr, lines.sort((a, b) => +a - +b)]).toEqual([0, '', values])
  })

  test.each([
    ['-p 3', 1, 'has no partition 3: its last is 2'],
    ['-p 1 -o 2', 1, 'has been deleted: the partition begins at 8 and ends at 10'],
    ['-p 1 -o 11', 1, 'is past the end'],
    ['-o 1', 2, 'Name one with -p'],
    ['-o -5', 2, '--last N'],
    ['--last 1 --from 1h', 2, 'both say where to start'],
    ['-g g --key a', 2, '--key cannot be used with -g'],
    ['--grep (', 2, 'add --literal'],
  ])('%s is refused', async (flags, code, cause) => {
    expect(await consume(topic, ...flags.split(' '))).toMatchObject({ code, stderr: expect.stringContaining(cause) })
  })

  test('--last counts records, not the offsets that transactions take, and -o says when one has no record', async () => {
    const topic = topicOf(numbers(0, 50))
    cluster.produce(topic, ['a'], { transaction: 'commit' })
    cluster.produce(topic, numbers(100, 120), { transaction: 'abort' })
    cluster.produce(topic, ['b'], { transaction: 'commit' })
    expect((await consume(topic, '--last', '4')).lines).toEqual(['48', '49', 'a', 'b'])
    expect(await consume(topic, '-o', '51', '-n', '1')).toMatchObject({
      lines: ['b'],
      stderr: expect.stringMatching(/Offset 51 .* has no record.* The next is at 73/),
    })
  })

  test('--follow goes on after the last records', async () => {
    const topic = topicOf(['a', 'b'])
    const running = start(['consume', '-b', cluster.brokers, '-t', topic, '--last', '1', '--follow'])
    await running.waitForLine('b')
    cluster.produce(topic, ['c'])
    await running.waitForLine('c')
    expect(running.lines).toEqual(['b', 'c'])
  })
})

describe('filters', () => {
  const trace = (value: string | null) => [{ key: 'trace', value }]
  const topic = topicOf([
    { key: 'ada', value: 'one a.c', headers: trace('x=1') },
    { key: 'adam', value: 'two abc', headers: trace(null) },
    { key: 'ada', value: null },
    { key: null, value: 'Three Žluť' },
    { key: 'bob', value: `${'a'.repeat(60)}!` },
  ])

  test.each([
    [
      ['--key', 'ada'],
      [0, 2],
    ],
    [
      ['--header', 'trace'],
      [0, 1],
    ],
    [['--header', 'trace=x=1'], [0]],
    [
      ['--grep', 'Žluť', '--grep', 'two'],
      [1, 3],
    ],
    [
      ['--grep', 'a.c$'],
      [0, 1],
    ],
    [['--grep', 'a.c', '--literal'], [0]],
    [['--grep', '^three žlu.$', '-i'], [3]],
    [['--grep', '^(a+)+$'], []],
    [['--grep', 'c', '--key', 'adam', '--key', 'bob', '-n', '1'], [1]],
  ])('%j', async (flags, offsets) => {
    const { code, lines } = await consume(topic, '--until', 'end', '-f', 'json', ...flags)
    expect([code, lines.map((line) => JSON.parse(line).offset)]).toEqual([0, offsets])
  })
})

describe('times', () => {
  const at = (second: number) => Date.UTC(2020, 0, 1, 0, 0, second)
  const stamped = (count: number) => numbers(0, count).map((value, n) => ({ value, timestamp: at(n === 5 ? 600 : n) }))
  const range = ['--from', `${at(40)}`, '--until', `${at(70)}`]

  test('a record from a clock that runs ahead hides none of a range', async () => {
    expect(await consume(topicOf(stamped(100)), ...range)).toMatchObject({
      code: 0,
      lines: numbers(40, 70),
      stderr: '',
    })
  })

  test('a long log is not read to its end, and disorder is then reported', async () => {
    expect(await consume(topicOf(stamped(12_000)), ...range)).toMatchObject({
      code: 0,
      lines: numbers(40, 70),
      stderr: expect.stringMatching(/out of order.* from offset 10070 on/),
    })
  })

  test('a group, which cannot leave a record out, is told of the disorder', async () => {
    const { stderr } = await consume(topicOf(stamped(100)), '-g', unique('group'), ...range)
    expect(stderr).toMatch(/out of order.* stops at offset 5/)
  })

  test('a group is told that its commits come before --from', async () => {
    const [topic, group] = [topicOf(['a']), unique('group')]
    const read = () => consume(topic, '-g', group, '--from', '1h', '--until', 'end')
    expect(await read()).toMatchObject({ code: 0, lines: ['a'], stderr: '' })
    expect(await read()).toMatchObject({ code: 0, lines: [], stderr: expect.stringContaining('come before --from') })
  })
})

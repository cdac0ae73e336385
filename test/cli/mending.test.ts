import { once } from 'node:events'
import { Consumer } from 'odradek'
import { encodeBatch } from 'odradek/protocol'
import { describe, expect, onTestFinished, test } from 'vitest'
import { memberOf } from '../admin/support.ts'
import { unique, waitFor } from '../support/index.ts'
import { sharedCluster, start } from './support.ts'

const { cluster, run, topicOf } = await sharedCluster()
const commits = (group: string) => cluster.committed(group).map(({ offset }) => Number(offset))
const failure = (text: string) => ({ code: 1, lines: [], stderr: expect.stringContaining(text) })
const json = async (command: string, ...flags: string[]) =>
  JSON.parse(String((await run(command, '--json', ...flags)).stdout))

function groupAt(topic: string, ...offsets: number[]) {
  const group = unique('group')
  cluster.setCommitted(
    group,
    offsets.map((offset, partition) => ({ topic, partition, offset: BigInt(offset) })),
  )
  return group
}

describe('skip', () => {
  const skip = (group: string, topic: string, offset: number, ...flags: string[]) =>
    run('skip', '-g', group, '-t', topic, '-p', '0', '-o', `${offset}`, ...flags)

  test('shows its plan, then moves that one commit, once', async () => {
    const topic = topicOf(
      [0, 0, 0, 1, 1].map((partition, n) => ({ partition, value: `v${n}\x1b` })),
      2,
    )
    const group = groupAt(topic, 1, 1)
    expect(String((await skip(group, topic, 1)).stdout)).toMatch(
      /from 1 to 2\.\n\n.*offset 1.*\n {2}v1\\u001b\n\n.*--execute/,
    )
    expect(commits(group)).toEqual([1, 1])
    expect(await skip(group, topic, 2, '--execute')).toMatchObject(failure('it is at 1'))
    expect((await skip(group, topic, 1, '--execute')).code).toBe(0)
    expect(await skip(group, topic, 1, '--execute')).toMatchObject(failure('it is past it, at 2'))
    expect(commits(group)).toEqual([2, 1])
  })

  test("under key ordering, the error's command skips that record alone, and nothing that was done repeats", async () => {
    const topic = topicOf(['slow', 'bad', 'fine', 'worse', 'fine'].map((value, n) => ({ key: `k${n}`, value })))
    const groupId = unique('group')
    const serve = async (eachRecord) => {
      const logger = { warn() {}, error() {} }
      const consumer = new Consumer({ brokers: cluster.brokers, groupId, topics: topic, until: 'end', logger })
      await consumer.run({ ordering: 'key', concurrency: 5, retry: { attempts: 2, backoffMs: 1 }, eachRecord })
    }
    let finished = 0
    const error = await serve(async ({ value }, { stopping }) => {
      if (String(value) === 'fine') return finished++
      await (String(value) === 'bad' ? waitFor(() => finished === 2) : stopping.aborted || once(stopping, 'abort'))
      throw new Error('No')
    }).catch((thrown) => thrown)
    expect(error.message).toContain('-o 1 --ahead --execute')
    expect(await skip(groupId, topic, 1, '--execute')).toMatchObject(failure('add --ahead'))
    expect((await skip(groupId, topic, 1, '--ahead', '--execute')).lines[0]).toContain('stays at 0')
    expect(await skip(groupId, topic, 1, '--ahead', '--execute')).toMatchObject(failure('already done'))
    expect((await skip(groupId, topic, 0, '--execute')).code).toBe(0)
    const handled = []
    await serve(({ value }) => handled.push(String(value)))
    expect(handled).toEqual(['worse'])
  })

  test('finds a group at a record that lies behind markers and aborted records', async () => {
    const topic = topicOf(['a'])
    cluster.produce(topic, ['aborted'], { transaction: 'abort' })
    cluster.produce(topic, ['bad', 'good'])
    const group = groupAt(topic, 1)
    expect(await skip(group, topic, 1, '--execute')).toMatchObject(failure('goes on at 3'))
    await skip(group, topic, 3, '--execute')
    expect(commits(group)).toEqual([4])
  })

  test('passes a corrupt batch whole', async () => {
    const topic = topicOf(['a'])
    const records = ['b', 'c', 'd'].map((value) => ({ value: Buffer.from(value) }))
    cluster.appendRaw(topic, 0, encodeBatch({ records }).fill(0, 17, 21))
    cluster.produce(topic, ['e'])
    const group = groupAt(topic, 1)
    expect((await skip(group, topic, 1, '--execute')).lines[0]).toContain('unreadable batch at offsets 1 to 3')
    expect((await run('consume', '-g', group, '-t', topic, '--until', 'end')).lines).toEqual(['e'])
  })

  test('refuses the end of the log, and a group that does not exist', async () => {
    const topic = topicOf(['a'])
    expect(await skip(groupAt(topic, 1), topic, 1, '--execute')).toMatchObject(failure('has read all'))
    expect(await skip('typo', topic, 0, '--execute')).toMatchObject(failure('Group "typo" does not exist'))
  })
})

describe('reset', () => {
  const at = (minute: number) => Date.UTC(2020, 0, 1, 0, minute)
  const topic = topicOf(
    Array.from({ length: 20 }, (_, n) => ({ partition: n % 2, value: 'v', timestamp: at(n >> 1) })),
    2,
  )
  cluster.deleteRecords(topic, 1, 3)

  test('shows what it would skip and repeat, and changes nothing', async () => {
    const group = groupAt(topic, 8, 1)
    expect((await run('reset', '-g', group, '-t', topic, '--to', '2020-01-01T00:05Z')).lines).toEqual([
      'TOPIC             PARTITION  BEFORE  AFTER  SKIPS  REPEATS  LAG',
      `${topic}          0       8      5      0        3    5`,
      `${topic}          1       1      5      2        0    5`,
      '',
      `Group "${group}" would be reset to 2020-01-01T00:05:00.000Z.`,
      'That skips 2 records, repeats 3 records, and leaves 10 records to read.',
      '',
      'Nothing has been changed. Add --execute to do it.',
    ])
    expect(commits(group)).toEqual([8, 1])
  })

  test.each([
    ['earliest', [0, 3]],
    ['latest', [10, 10]],
    [`${at(4)}`, [4, 4]],
    ['2 -p 0', [2, 7]],
  ])('--to %s', async (to, after) => {
    const group = groupAt(topic, 7, 7)
    expect(await json('reset', '-g', group, '-t', topic, '--execute', '--to', ...to.split(' '))).toMatchObject({
      executed: true,
    })
    expect(commits(group)).toEqual(after)
  })

  test('changes no partition if one lacks the offset', async () => {
    const group = groupAt(topic, 7, 7)
    expect(await run('reset', '-g', group, '-t', topic, '--to', '2', '--execute')).toMatchObject(
      failure('has been deleted'),
    )
    expect(commits(group)).toEqual([7, 7])
  })
})

test('a group with members is listed and shown, and neither skipped nor reset', async () => {
  const [topic, groupId] = [topicOf(['a', 'b'], 2), `${unique('group')}\x1b[2J`]
  await memberOf({ brokers: cluster.brokers, groupId, topics: topic, clientId: 'billing\x07', autoCommit: false })
  const flags = ['-g', groupId, '-t', topic, '--execute']
  const [skipped, reset, list, detail, described] = await Promise.all([
    run('skip', ...flags, '-p', '0', '-o', '0'),
    run('reset', ...flags, '--to', 'latest'),
    run('groups'),
    run('groups', groupId),
    json('groups', groupId),
  ])
  expect([skipped, reset]).toMatchObject([0, 1].map(() => failure('(client "billing\\u0007" on "127.0.0.1")')))
  expect(commits(groupId)).toEqual([])
  expect(list.lines).toContainEqual(expect.stringMatching(/\\u001b\[2J +classic +Stable$/))
  expect(detail.lines[0]).toContain('\\u001b[2J: Stable, classic protocol, 1 member')
  expect(detail.lines[3]).toContain(`billing\\u0007  127.0.0.1  ${topic}[0,1]`)
  expect(detail.lines.at(-1)).toMatch(/^TOTAL +2$/)
  expect(described).toMatchObject({ groupId, members: [{ clientId: 'billing\x07' }], lag: [{ lag: 1 }, { lag: 1 }] })
})

test('topics lists them, and shows one even if a partition has no leader', async () => {
  const topic = topicOf([{ partition: 0, value: 'a' }], 2)
  cluster.configureTopic(topic, { 'retention.ms': 5 })
  cluster.moveLeader(topic, 1, -1)
  expect(await json('topics')).toContainEqual(expect.objectContaining({ topic, partitions: 2, offline: 1 }))
  expect((await run('topics', topic)).lines).toEqual([
    `Topic ${topic}: 2 partitions`,
    '  retention.ms=5',
    '',
    'PARTITION  LEADER  REPLICAS  IN-SYNC  START  END',
    expect.stringMatching(/^ +0 +\d +\d +\d +0 +1$/),
    expect.stringMatching(/^ +1 +- .* - +-$/),
  ])
  expect(await run('topics', 'absent')).toMatchObject(failure('Topic "absent" does not exist'))
})

test('a principal that may only describe still gets topics and a watch of the lag', async () => {
  const topic = topicOf(['a'])
  for (const api of ['DescribeConfigs', 'Fetch'] as const) {
    onTestFinished(cluster.intercept(api, (call) => call.fail('TOPIC_AUTHORIZATION_FAILED')))
  }
  expect(await json('topics', topic)).toMatchObject({ config: null, partitions: [{ end: 1 }] })
  const watching = start(['lag', '-b', cluster.brokers, groupAt(topic, 0), '--watch', '--json'])
  expect(JSON.parse(await watching.waitForLine('lag'))).toMatchObject([{ lag: 1, ageMs: null }])
  await expect.poll(() => watching.stderr).toContain('ages are left out')
})

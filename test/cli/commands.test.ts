import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs'
import { encodeBatch } from 'odradek/protocol'
import { describe, expect, test } from 'vitest'
import { describeUnless, unique, watch } from '../support/index.ts'
import { freePort } from '../support/kafka/index.ts'
import { environment, launch, MAIN, odradek, sharedCluster, start } from './support.ts'

const { cluster, topicOf } = await sharedCluster()

const numbered = (count: number, bytes = 1) => Array.from({ length: count }, (_, n) => String(n).padEnd(bytes))
const committed = (group: string) => cluster.committed(group).reduce((sum, { offset }) => sum + Number(offset), 0)
const members = (group: string) => cluster.describeGroup(group)?.members.length ?? 0
const consume = (topic: string, ...flags: string[]) => ['consume', '-b', cluster.brokers, '-t', topic, ...flags]
const lag = (group: string, ...flags: string[]) => ['lag', '-b', cluster.brokers, '-g', group, ...flags]

describe('consume', () => {
  test('json keeps every byte, and tells null from empty', async () => {
    const fields = [null, Buffer.alloc(0), Buffer.from([0xff, 0, 0xc3]), Buffer.from('\ufeffa\n"\\\0\u2028\x9b😀')]
    const headers = fields.map((value) => ({ key: 'h\n', value }))
    const records = fields.map((field) => ({ key: field, value: field, headers, timestamp: 5 }))
    const topic = topicOf(records)
    const { lines, code } = await odradek(consume(topic, '--until', 'end', '--format', 'json'))
    const revive = (name: string, field: string | { base64?: string } | null) => {
      if (typeof field === 'string')
        return name === 'value' || (name === 'key' && field !== 'h\n') ? Buffer.from(field) : field
      return field?.base64 === undefined ? field : Buffer.from(field.base64, 'base64')
    }
    expect(lines.map((line) => JSON.parse(line, revive))).toEqual(
      records.map((record, offset) => ({ topic, partition: 0, offset, timestampType: 'CreateTime', ...record })),
    )
    expect(code).toBe(0)
  })

  test('pretty shows a time range', async () => {
    const at = (minute: number) => Date.UTC(2020, 0, 1, 0, minute)
    const topic = topicOf([
      { value: 'early', timestamp: at(0) },
      { key: 'ada', value: 'two\nlines\x1b', headers: [{ key: 'h', value: null }], timestamp: at(1) },
      { value: Buffer.from([0xff, 1]), timestamp: at(2) },
      { value: 'late', timestamp: at(3) },
    ])
    const { lines } = await odradek(
      consume(topic, '--from', '2020-01-01T00:01Z', '--until', `${at(3)}`, '-f', 'pretty'),
    )
    expect(lines).toEqual([
      `${topic}[0]  offset 1  2020-01-01T00:01:00.000Z  key "ada"  h=(null)`,
      '  two',
      '  lines\\u001b',
      `${topic}[0]  offset 2  2020-01-01T00:02:00.000Z`,
      '  (2 bytes) ff01',
    ])
  })

  test('-n commits what it printed, and the next run goes on from there', async () => {
    const values = numbered(3000, 1500)
    const [topic, group] = [topicOf(values, 3), unique('group')]
    const first = await odradek(consume(topic, '-g', group, '-n', '1,234'))
    expect([first.code, first.stderr, first.lines.length, committed(group), members(group)]).toEqual([
      0,
      '',
      1234,
      1234,
      0,
    ])
    const rest = await odradek(consume(topic, '-g', group, '--until', 'end'))
    expect([...first.lines, ...rest.lines].sort()).toEqual(values.sort())
  })

  test('Ctrl-C commits and leaves the group', async () => {
    const group = unique('group')
    const running = start(consume(topicOf(['a', 'b']), '-g', group))
    await running.waitForLine('b')
    running.child.kill('SIGINT')
    expect((await running.exited).signal).toBe('SIGINT')
    expect([running.stderr, committed(group), members(group)]).toEqual(['', 2, 0])
  })

  test('a record is printed without waiting for others', async () => {
    const topic = topicOf(['first'])
    const running = start(consume(topic))
    await running.waitForLine('first')
    cluster.produce(topic, ['second'])
    await running.waitForLine('second')
  })

  test.each([999, 1000, 1001, 2500])('-n %i prints just that many', async (count) => {
    const values = numbered(3000)
    const { lines } = await odradek(consume(topicOf(values), '-n', `${count}`))
    expect(lines).toEqual(values.slice(0, count))
  })

  test('the records before a corrupt batch are printed', async () => {
    const topic = topicOf(['a', 'b'])
    cluster.appendRaw(topic, 0, encodeBatch({ records: [{ value: Buffer.from('c') }] }).fill(0, 17, 21))
    const { lines, code, stderr } = await odradek(consume(topic))
    expect([lines, code, stderr]).toEqual([['a', 'b'], 1, expect.stringContaining('checksum')])
  })

  describe('into a pipe', () => {
    const values = numbered(20_000, 500)
    const topic = topicOf(values)

    test('that is not read, Ctrl-C still leaves, with no more committed than written', async () => {
      const group = unique('group')
      const child = launch(consume(topic, '-g', group))
      let bytes = 0
      const stalled = new Promise((resolve) => {
        child.stdout.on('data', (chunk) => {
          if (bytes <= 2e6 && bytes + chunk.length > 2e6) resolve(child.stdout.pause())
          bytes += chunk.length
        })
      })
      await stalled
      child.kill('SIGINT')
      await once(child, 'close')
      expect(members(group)).toBe(0)
      expect(committed(group)).toBeGreaterThan(0)
      expect(committed(group)).toBeLessThanOrEqual(bytes / 501)
      expect(bytes).toBeLessThan(5e6)
    })

    test.each(['', '2>&1'])('that is slow, nothing is lost or overwritten %s', async (redirection) => {
      const args = ['-c', `exec "$@" ${redirection}`, 'sh', process.execPath, MAIN, ...consume(topic, '--until', 'end')]
      const chunks: Buffer[] = []
      for await (const chunk of spawn('sh', args, { env: environment() }).stdout) {
        chunks.push(chunk)
        await new Promise((resolve) => setTimeout(resolve, 1))
      }
      expect(Buffer.concat(chunks).equals(Buffer.from(`${values.join('\n')}\n`))).toBe(true)
    })

    test.each([true, false])('that is closed, it ends quietly (in a group: %s)', async (inGroup) => {
      const group = unique('group')
      const running = start(consume(topicOf(['a']), ...(inGroup ? ['-g', group] : [])))
      running.child.stdout?.destroy()
      expect([(await running.exited).code, running.stderr, committed(group), members(group)]).toEqual([0, '', 0, 0])
    })
  })

  test.runIf(existsSync('/dev/full'))('a full disk fails, and commits nothing', async () => {
    const [group, full] = [unique('group'), openSync('/dev/full', 'w')]
    const args = [MAIN, ...consume(topicOf(['a']), '-g', group)]
    const running = watch(spawn(process.execPath, args, { stdio: ['ignore', full, 'pipe'], env: environment() }))
    closeSync(full)
    expect([(await running.exited).code, committed(group), members(group)]).toEqual([1, 0, 0])
    expect(running.stderr).toMatch(/^odradek: Cannot write the output: ENOSPC.*\n$/)
  })
})

const hasScript = spawnSync('script', ['--version']).status === 0

describeUnless(hasScript ? undefined : "util-linux's script not found on PATH", 'on a terminal', () => {
  test('control characters are escaped, and a bounded read shows progress', async () => {
    const topic = topicOf(['\x1b]0;title\x07'])
    const command = `exec "$NODE" "$MAIN" ${consume(topic, '-n', '2').join(' ')}`
    const child = spawn('script', ['-qec', command, '/dev/null'], {
      env: environment({ NODE: process.execPath, MAIN }),
    })
    let screen = ''
    child.stdout.on('data', (chunk) => (screen += chunk))
    const { exited } = watch(child)
    await expect.poll(() => screen).toContain('50%  1 record')
    cluster.produce(topic, ['last'])
    expect((await exited).code).toBe(0)
    expect(screen).toContain('\\u001b]0;title\\u0007\r\n')
    expect(screen).toContain('\r\x1b[Klast\r\n')
    expect(screen).toMatch(/2 records, .* in [\d.]+ s\r\n$/)
  })
})

describe('lag', () => {
  const hoursAgo = (hours: number) => Date.now() - hours * 3_600_000

  test('prints a table or JSON, and watches', async () => {
    const [topic, group] = [
      topicOf(numbered(10).map((value, n) => ({ value, timestamp: hoursAgo(10 - n) }))),
      unique('group'),
    ]
    await odradek(consume(topic, '-g', group, '-n', '4'))
    expect((await odradek(lag(group))).lines).toEqual([
      'TOPIC             PARTITION  OWNER  COMMITTED  END  LAG',
      `${topic}          0  -              4   10    6`,
      'TOTAL                                                 6',
    ])
    const watching = start(lag(group, '--watch', '--json'))
    expect(JSON.parse(await watching.waitForLine('lag'))).toMatchObject([
      { topic, partition: 0, owner: null, committed: 4, end: 10, lag: 6, rate: null, catchUpMs: null, trend: [6] },
    ])
    cluster.produce(topic, ['more'])
    cluster.setCommitted(group, [{ topic, partition: 0, offset: 7n }])
    const [row] = JSON.parse(await watching.waitForLine(/"lag":4,"owner":null,"ageMs":\d/))
    expect([Math.round(row.ageMs / 3_600_000), row.rate > 0, row.catchUpMs > 0]).toEqual([3, true, true])
    watching.child.kill('SIGTERM')
    expect([(await watching.exited).signal, watching.stderr]).toEqual(['SIGTERM', ''])
  })

  test('says that a group is unknown', async () => {
    const unknown = { code: 1, lines: [], stderr: expect.stringContaining('Group "nobody" is unknown') }
    expect(await odradek(lag('nobody'))).toMatchObject(unknown)
  })
})

test.each([
  [[], 2, 'must be a command: consume'],
  [['consume', '-t', 'a'], 2, 'Name the brokers'],
  [consume('a', '--bootstrap-server', 'b'), 2, 'Use --brokers'],
  [consume('a', '--password', 'my', 'hunter2'), 2, 'stray argument after --password'],
  [['topics', '--password', 'my', 'hunter2'], 2, 'stray argument after --password'],
  [consume('a', '-g', ''), 2, '-g needs a value'],
  [consume('a', '-n', '1.5'), 2, '--count "1.5"'],
  [consume('a', '--from', '1m', '--until', '1h'), 2, 'must be before --until'],
  [consume('a', '--until', '2999-01-01'), 2, 'in the future'],
  [consume('a\x1b'), 2, '--topic has "a\\u001b"'],
  [consume('absent', '--until', 'end'), 1, 'Topic "absent" does not exist'],
  [['lag', '-g', 'a', '-b', `127.0.0.1:${await freePort()}`], 1, 'nothing listens on that port'],
])('failure %# gives one line and an exit code', async (args, code, cause) => {
  const result = await odradek(args)
  expect(result).toMatchObject({ code, lines: [], stderr: expect.stringMatching(/^odradek: .*\n$/) })
  expect(result.stderr).toContain(cause)
  expect(result.stderr).not.toContain('hunter2')
})

test.each(['consume', 'produce', 'topics', 'groups', 'lag', 'skip', 'reset', 'redrive'])(
  'the manual has every flag in the help of %s',
  async (command) => {
    const { stdout, code } = await odradek([command, '--help'])
    const manual = readFileSync(new URL('../../docs/cli.md', import.meta.url), 'utf8')
    const flags = String(stdout).match(/--[a-z-]+|KAFKA_\w+/g) ?? []
    expect([code, flags.length > 20, flags.filter((flag) => !manual.includes(flag))]).toEqual([0, true, []])
  },
)

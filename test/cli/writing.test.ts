import { execFileSync } from 'node:child_process'
import { open } from 'node:fs/promises'
import { header } from 'odradek'
import { describe, expect, test } from 'vitest'
import { unique } from '../support/index.ts'
import { fed, scratchFiles, sharedCluster, start } from './support.ts'

const { cluster, run, topicOf } = await sharedCluster()
const save = scratchFiles()
const values = (topic: string) => cluster.read(topic).map(({ value }) => String(value))

describe('produce', () => {
  const produce = (input: string | Buffer, topic: string, ...flags: string[]) =>
    fed(input, ['produce', '-b', cluster.brokers, '-t', topic, ...flags])

  test('writes what consume -f json prints, with nothing changed', async () => {
    const fields = [null, Buffer.alloc(0), Buffer.from([0xff, 0, 0xc3]), Buffer.from('\ufeffa\r\n"\\\0\u2028\x9b😀')]
    const headers = fields.map((value) => ({ key: 'h\n', value }))
    const source = topicOf(
      fields.map((field, n) => ({ key: field, value: field, headers, timestamp: n, partition: n % 3 })),
      3,
    )
    const copy = topicOf([], 3)
    const { stdout } = await run('consume', '-t', source, '--until', 'end', '-f', 'json')
    expect(await run('produce', '-t', copy, '-f', 'json', save(stdout))).toMatchObject({ code: 0, stderr: '' })
    expect(cluster.read(copy)).toEqual(cluster.read(source).map((record) => ({ ...record, topic: copy })))
  })

  test('reads a file as Windows saves it, with keys and a header', async () => {
    const topic = topicOf([])
    await produce('\ufeffa\t1\t2\r\n\r\n \r\nb\t\r\n\tž', topic, '-K', '\\t', '--header', 'by=me')
    const records = cluster.read(topic).map((record) => [record.key, record.value, header(record, 'by')].join('|'))
    expect(records).toEqual(['a|1\t2|me', 'b||me', '|ž|me'])
  })

  test.each(['pipe', 'file'])('keeps the order and the bytes of lines that span many reads of a %s', async (from) => {
    const topic = topicOf([])
    const lines = Array.from({ length: 3000 }, (_, n) => `${n}`.padEnd(n % 500 === 0 ? 200_000 : n, 'é'))
    const text = `${lines.join('\r\n')}\r\n`
    expect((await (from === 'pipe' ? produce(text, topic, '-z', 'lz4') : produce('', topic, save(text)))).code).toBe(0)
    expect(values(topic).join() === lines.join()).toBe(true)
  })

  test.each([
    ['{"value":"c"', 'not a whole JSON object'],
    ['{"id":7}', 'leave out -f json'],
    ['{"key":"k"}', 'has no "value"'],
    ['{"value":{"id":7}}', 'must be a string'],
    ['{"value":{"base64":"a b!"}}', 'not valid base64'],
    ['{"value":"\\ud800"}', 'surrogate'],
    ['{"value":"c","partition":1}', 'has no partition 1'],
    ['{"value":"c","timestamp":1772375400}', 'looks like seconds'],
    [`{"value":"${'c'.repeat(1_100_000)}"}`, 'large'],
  ])('bad line %# stops it, after the lines before it', async (line, cause) => {
    const topic = topicOf([])
    const { code, stderr } = await produce(
      `{"value":"a"}\n\n{"value":"b"}\n${line}\n{"value":"d"}\n`,
      topic,
      '-f',
      'json',
    )
    expect([code, values(topic)]).toEqual([1, ['a', 'b']])
    expect(stderr).toMatch(new RegExp(`^odradek: Line 4: .*${cause}.*The first 3 lines were written\n$`))
  })

  test('counts the bytes of --header, so that no line follows one that is too large', async () => {
    const topic = topicOf([])
    cluster.configureTopic(topic, { 'max.message.bytes': 2000 })
    const { code } = await produce(`a\n${'x'.repeat(1700)}\nafter\n`, topic, '--header', `h=${'y'.repeat(400)}`)
    expect([code, values(topic)]).toEqual([1, ['a']])
  })

  test('ends at a bad line of a named pipe that stays open', async () => {
    const [topic, pipe] = [topicOf([]), `${save('')}.pipe`]
    execFileSync('mkfifo', [pipe])
    const command = start(['produce', '-b', cluster.brokers, '-t', topic, '-K', ':', pipe])
    await using writer = await open(pipe, 'w')
    await writer.write('k:a\nbad\n')
    expect([(await command.exited).code, values(topic)]).toEqual([1, ['a']])
  })

  test('refuses UTF-16, a missing file and a missing topic', async () => {
    const topic = topicOf([])
    expect((await produce(Buffer.from('\ufeffa\r\n', 'utf16le'), topic)).stderr).toContain('UTF-16')
    expect(await produce('', topic, 'absent.txt')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no such file'),
    })
    expect(await produce('a\n', 'absent')).toMatchObject({ code: 1, stderr: expect.stringContaining('does not exist') })
    expect(values(topic)).toEqual([])
  })

  test('writes a line without waiting for more, and Ctrl-C says how far it came', async () => {
    const topic = topicOf([])
    const running = start(['produce', '-b', cluster.brokers, '-t', topic])
    running.child.stdin?.write('a\nb\nhalf')
    await expect.poll(() => values(topic)).toEqual(['a', 'b'])
    running.child.kill('SIGINT')
    expect([(await running.exited).signal, running.stderr]).toEqual([
      'SIGINT',
      expect.stringContaining('first 2 lines'),
    ])
  })

  test('ends at a refused write, though its input stays open', async () => {
    const stop = cluster.intercept('Produce', (call) => call.fail('TOPIC_AUTHORIZATION_FAILED'))
    const running = start(['produce', '-b', cluster.brokers, '-t', topicOf([])])
    running.child.stdin?.write('a\n')
    const { code } = await running.exited.finally(stop)
    expect([code, running.stderr]).toEqual([1, expect.stringMatching(/Cannot write line 1: .*AUTHORIZATION/)])
  })
})

describe('redrive', () => {
  const minutesAgo = (minutes: number) => Date.now() - minutes * 60_000
  function letter(topic: string, offset: number, message = 'timeout', timestamp = Date.now()) {
    const ours = {
      'origin.topic': topic,
      'origin.partition': '1',
      'origin.offset': `${offset}`,
      'origin.timestamp': '5',
    }
    const error = { 'error.code': 'HANDLER_FAILED', 'error.message': message }
    const added = Object.entries({ ...ours, ...error }).map(([key, value]) => ({ key: `odradek.${key}`, value }))
    return { key: 'k', value: `v${offset}`, timestamp, headers: [{ key: 'trace', value: 't' }, ...added] }
  }
  const redrive = async (dead: string, ...flags: string[]) =>
    JSON.parse(String((await run('redrive', '-t', dead, '--json', ...flags)).stdout))

  test('shows its plan, and then writes each letter once, however it is filtered and repeated', async () => {
    const origin = topicOf([], 2)
    const letters = [letter(origin, 1, 'Timeout', minutesAgo(90)), letter(origin, 2, 'bad\x1b'), letter(origin, 3)]
    const dead = topicOf([...letters, letter(origin, 3), { value: 'foreign' }])
    const plan = String((await run('redrive', '-t', dead)).stdout)
    expect(plan).toMatch(/HANDLER_FAILED: bad\\u001b.*3 letters would be written back.\nEvery group .* see them again/s)
    expect(values(origin)).toEqual([])

    expect(await redrive(dead, '--error', 'TIMEOUT', '--from', '1h', '--execute')).toMatchObject({
      letters: 1,
      duplicates: 1,
    })
    expect(await redrive(dead, '--until', '1h', '--execute')).toMatchObject({ letters: 1 })
    expect(await redrive(dead, '--execute')).toMatchObject({ letters: 1, alreadyRedriven: 2, withoutOrigin: 1 })
    expect(await redrive(dead, '--execute')).toMatchObject({ letters: 0, alreadyRedriven: 3 })
    expect(values(origin)).toEqual(['v3', 'v1', 'v2'])
    const [first] = cluster.read(origin)
    expect([
      first?.partition,
      String(first?.key),
      first?.headers.map(({ key, value }) => `${key}=${String(value)}`),
    ]).toEqual([1, 'k', ['trace=t', `odradek.redrive.of=${origin}:1:3:5`]])
    expect(await redrive(dead, '--again')).toMatchObject({ letters: 3 })
  })

  test('ends at the letters that were there when it began', async () => {
    const origin = topicOf([], 2)
    const dead = topicOf([letter(origin, 1)])
    let offset = 1
    const stop = cluster.intercept('Fetch', () => void cluster.produce(dead, [letter(origin, ++offset)]))
    await redrive(dead, '--execute').finally(stop)
    expect([values(origin), offset > 1]).toEqual([['v1'], true])
  })

  test('writes nothing if an origin is gone, and --to takes every record', async () => {
    const [origin, other] = [topicOf([], 2), topicOf([])]
    const dead = topicOf([letter(origin, 1), letter(unique('gone'), 2), { value: 'foreign' }])
    expect(await run('redrive', '-t', dead, '--execute')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('--to'),
    })
    await redrive(dead, '--to', other, '--execute')
    expect([values(origin), values(other)]).toEqual([[], ['v1', 'v2', 'foreign']])
  })
})

import { setTimeout as sleep } from 'node:timers/promises'
import { header, json, type RunOptions } from 'odradek'
import { describe, expect, test } from 'vitest'
import { coded, collect, deferred, fail, offsetsOf, P0, setUp, waitFor } from '../consumer/support.ts'

const retry = { backoffMs: 1 }

async function withLetters(shape: Parameters<typeof setUp>[0]) {
  const world = await setUp(shape)
  world.cluster.createTopic('dead')
  const letters = () => collect(world.reader({ topics: 'dead', until: 'end' }))
  const start = (options = {}) => world.member({ until: 'end', deadLetterTopic: 'dead', ...options })
  const lost = async () => (await letters()).map((letter) => Number(header(letter, 'odradek.origin.offset')))
  return { ...world, letters, lost, start }
}

const WAYS: Record<string, (write: (records) => unknown) => RunOptions<string, string>> = {
  partition: (write) => ({ concurrency: 4, eachRecord: (record) => write([record]) }),
  key: (write) => ({ ordering: 'key', concurrency: 64, eachRecord: (record) => write([record]) }),
  none: (write) => ({ ordering: 'none', concurrency: 64, eachRecord: (record) => write([record]) }),
  eachBatch: (write) => ({ concurrency: 8, eachBatch: ({ records }) => write(records) }),
  eachPoll: (write) => ({ eachPoll: write }),
}

describe.each(Object.keys(WAYS))('under %s', (way) => {
  test.each([false, true])('an outage costs at most five records (half filtered out: %s)', async (filters) => {
    const { start, lost, committed } = await withLetters({ partitions: 8, records: 250 })
    const consumer = start()
    const rows = new Set<string>()
    const events: string[] = []
    let [down, callsInOutage] = [true, 0]
    consumer.on('outage', () => events.push(consumer.health().reason.slice(0, 7)))
    consumer.on('outageEnded', () => events.push('ended'))
    const running = consumer.run({
      retry,
      ...WAYS[way](async (records) => {
        const wanted = records.filter(({ offset }) => !filters || offset % 2n === 0n)
        if (wanted.length > 0 && down) fail(`down ${events.length > 0 && callsInOutage++}`)
        for (const { partition, offset } of wanted) rows.add(`${partition} ${offset}`)
      }),
    })
    await waitFor(() => events.length > 0)
    const [since, before] = [performance.now(), callsInOutage]
    await waitFor(() => callsInOutage > before + 3)
    expect(callsInOutage - before).toBeLessThan(20 + (performance.now() - since) / 100)
    expect(consumer.health()).toMatchObject({ live: true, ready: false })
    down = false
    await running
    const letters = await lost()
    expect(letters.length).toBeLessThanOrEqual(5)
    expect(rows.size + letters.length).toBe(filters ? 1000 : 2000)
    expect([events, committed(), consumer.stats().outages]).toEqual([['outage:', 'ended'], Array(8).fill(250), 1])
    expect(consumer.warnings.find(({ code }) => code === 'OUTAGE')?.message).toMatch(/down.*retry\.when/)
  })

  test('scattered bad records are dead-lettered, with one warning and no outage', async () => {
    const { start, lost } = await withLetters({ partitions: 8, records: 500 })
    const isBad = ({ partition, offset }) => (Number(offset) + partition * 37) % 250 === 249
    const consumer = start()
    let good = 0
    await consumer.run({
      retry,
      ...WAYS[way](async (records) => (records.some(isBad) ? fail() : (good += records.length))),
    })
    expect([good, (await lost()).length, consumer.stats().outages]).toEqual([3984, 16, 0])
    expect(consumer.warnings).toMatchObject([coded('DEAD_LETTERED')])
  })

  test('a handler that overwrites its bytes gets them afresh, and so does its letter', async () => {
    const { cluster, start, letters, committed } = await withLetters({})
    cluster.produce('orders', ['a', 'b', '!', 'c'])
    const seen = new Set<string>()
    const handlers = WAYS[way]((records) => {
      const values = records.map(({ value }) => String(value))
      for (const { value } of records) value.fill('x')
      if (values.includes('!')) fail()
      for (const value of values) seen.add(value)
    })
    await start({ deserializers: undefined }).run({ retry, ...handlers })
    expect([[...seen].sort(), (await letters()).map(({ value }) => value), committed()]).toEqual([
      ['a', 'b', 'c'],
      ['!'],
      [4],
    ])
  })

  test('each attempt gets the record as it is in the log', async () => {
    const { cluster, member } = await setUp()
    cluster.produce('orders', ['{"cents":5}'])
    const seen: number[] = []
    const handlers = WAYS[way](
      ([{ value }]) => (seen.push(value.cents), (value.cents *= 100), seen.length < 3 && fail()),
    )
    await member({ until: 'end', deserializers: { value: json() as never } }).run({ retry, ...handlers })
    expect(seen).toEqual([5, 5, 5])
  })
})

test('a failing batch is halved, and the rest go as one batch again', async () => {
  const { start, lost } = await withLetters({ records: 16 })
  const calls: string[] = []
  await start().run({
    retry: { attempts: 2, backoffMs: 1 },
    eachBatch({ records }) {
      calls.push(`${records[0].offset}+${records.length}`)
      if (offsetsOf(records).includes(5)) fail()
    },
  })
  expect(calls.join(' ')).toBe('0+16 0+16 0+8 0+4 4+2 4+1 5+1 5+1 6+10')
  expect(await lost()).toEqual([5])
})

test('bad records that block all partitions at once are passed in seconds', async () => {
  const { start, lost } = await withLetters({ partitions: 6, records: 100 })
  const consumer = start()
  const outages: number[] = []
  consumer.on('outageEnded', ({ durationMs }) => outages.push(durationMs))
  await consumer.run({ eachRecord: ({ offset }) => offset === 0n && fail() })
  expect(await lost()).toEqual(Array(6).fill(0))
  expect(Math.max(...outages)).toBeLessThan(30_000)
})

test('eachPoll covers all partitions, and goes on with the others when a seek voids one', async () => {
  const { member, committed } = await setUp({ partitions: 3, records: 2 })
  const consumer = member({ until: 'end' })
  const calls: number[][] = []
  await consumer.run({
    minRecords: 6,
    maxWaitMs: 60_000,
    eachPoll(records) {
      if (calls.push(records.map(({ partition }) => partition).sort((a, b) => a - b)) > 1) return
      consumer.seek({ ...P0, offset: 2n })
      fail()
    },
  })
  expect([calls, committed()]).toEqual([
    [
      [0, 0, 1, 1, 2, 2],
      [1, 1, 2, 2],
    ],
    [2, 2, 2],
  ])
})

test.each(['run', 'loop', 'poll'])('an async deserializer is retried, and its outage is held, in %s', async (way) => {
  const { start, lost } = await withLetters({ partitions: 2, records: 750 })
  let down = true
  const value = async (bytes: Buffer) => (down || Number(bytes) === 600 ? fail() : Number(bytes))
  const consumer = start({ retry, deserializers: { value } })
  const seen: number[][] = [[], []]
  const see = ({ partition, value }) => seen[partition].push(value)
  consumer.on('outage', ({ source }) => (down = source !== 'deserializer'))
  if (way === 'run') await consumer.run({ eachRecord: see })
  else if (way === 'loop') for await (const record of consumer) see(record)
  else while (!consumer.isClosed) (await consumer.poll(1000)).forEach(see)
  const letters = await lost()
  expect([letters.filter((n) => n >= 5), letters.length + seen.flat().length]).toEqual([[600, 600], 1500])
  expect(letters.length).toBeLessThanOrEqual(7)
  for (const each of seen) expect(each).toEqual(each.toSorted((a, b) => a - b))
})

test.each([
  ['retry.when', { retry: { attempts: Infinity, when: (error) => error.message !== 'boom' } }, 100],
  ['a synchronous deserializer', { deserializers: { value: () => fail() } }, 100],
  ["'skip'", { retry: { attempts: 1 }, onFailure: () => 'skip' }, 0],
])('a run of records that %s gives up is no outage', async (_, options, letters) => {
  const { start, lost } = await withLetters({ records: 100 })
  const consumer = start(options)
  await consumer.run({ ordering: 'none', concurrency: 16, eachRecord: () => fail() })
  expect([(await lost()).length, consumer.stats()]).toMatchObject([letters, { outages: 0, retries: 0 }])
})

test('a deserializer that overwrites its bytes leaves its letter whole', async () => {
  const { start, letters } = await withLetters({ records: 3 })
  const value = (bytes: Buffer) => [String(bytes), bytes.fill('x')][0] !== '1' || fail()
  expect(offsetsOf(await collect(start({ deserializers: { value } })))).toEqual([0, 2])
  expect(await letters()).toMatchObject([{ value: '1' }])
})

test('a `when` that throws stops the consumer before its record', async () => {
  const { start, committed } = await withLetters({ records: 5 })
  const running = start().run({
    retry: { when: () => fail('oops') },
    eachRecord: ({ offset }) => offset === 2n && fail(),
  })
  await expect(running).rejects.toMatchObject(coded('HOOK_FAILED', { offset: 2n }))
  expect(committed()).toEqual([2])
})

test('a throw after `stopping` leaves the record uncommitted', async () => {
  const { start, lost, committed } = await withLetters({ records: 3 })
  const consumer = start()
  await consumer.run({
    retry: { attempts: 1 },
    async eachRecord({ offset }, { stopping, signal }) {
      if (offset === 0n) return
      setImmediate(() => consumer.stop())
      await sleep(60_000, undefined, { signal: stopping }).finally(() => expect(signal.aborted).toBe(false))
    },
  })
  expect([await lost(), committed()]).toEqual([[], [1]])
})

test('a record that goes on failing gives an event for each retry, and one warning', async () => {
  const { member } = await setUp({ partitions: 2, records: 1 })
  const consumer = member({ retry: { attempts: Infinity, backoffMs: 60_000 } })
  const events: unknown[] = []
  consumer.on('retry', (event) => events.push(event) === 2 && consumer.stop())
  await consumer.run({ eachRecord: () => fail() })
  expect(events).toMatchObject(Array(2).fill({ attempt: 1, error: coded('HANDLER_FAILED') }))
  expect(consumer.warnings).toMatchObject([coded('STILL_RETRYING')])
})

test('a letter names the error and its causes', async () => {
  const { start, letters } = await withLetters({ records: 1 })
  const cause = new AggregateError([new Error('connect ECONNREFUSED ::1:80'), new RangeError('too far')])
  await start().run({ retry, eachRecord: () => Promise.reject(new TypeError('fetch failed', { cause })) })
  const [letter] = await letters()
  expect(['name', 'message', 'causes'].map((name) => String(header(letter, `odradek.error.${name}`)))).toEqual([
    'TypeError',
    'fetch failed',
    'AggregateError\nError: connect ECONNREFUSED ::1:80\nRangeError: too far',
  ])
})

test('a letter outlasts the absence of its leader, which is no stuck handler', async () => {
  const { cluster, start, lost } = await withLetters({ records: 1 })
  const refused = deferred()
  let away = true
  cluster.intercept('Produce', (call) => (away ? (refused.resolve(), call.fail('NOT_LEADER_OR_FOLLOWER')) : undefined))
  const consumer = start({ requestTimeoutMs: 1000, maxProcessingMs: 1000 })
  const running = consumer.run({ retry, eachRecord: () => fail() })
  await refused.promise
  const since = performance.now()
  await waitFor(() => performance.now() - since > 1500)
  expect(consumer.health().live).toBe(true)
  away = false
  await running
  expect(await lost()).toEqual([0])
})

test('an error that stops the consumer says how to see and skip its record', async () => {
  const { member } = await setUp({ records: 1 })
  await expect(member().run({ retry, eachRecord: () => fail() })).rejects.toThrow(
    /boom\. To see it, run `odradek consume .* -o 0 .*odradek skip -g billing/,
  )
})

test.each(['partition', 'key', 'eachPoll', 'loop'])('the rate limit holds back %s, and can be lifted', async (way) => {
  const { member, add } = await setUp()
  add(300, { keys: 3 })
  const consumer = member({ until: 'end', maxRecordsPerSecond: 50 })
  const times: number[] = []
  const see = (records) =>
    records.forEach(() => times.push(performance.now()) === 20 && consumer.setMaxRecordsPerSecond(Infinity))
  if (way === 'loop') for await (const record of consumer) see([record])
  else await consumer.run(WAYS[way](see))
  expect(times).toHaveLength(300)
  expect(times[19] - times[0]).toBeGreaterThan(280)
})

test.each([
  [{ maxRecordsPerSecond: 0 }, 'maxRecordsPerSecond'],
  [{ retry: { attempts: 0 } }, 'retry.attempts'],
  [{ retry: { when: true } }, 'retry.when'],
  [{ retryTopics: ['later'] }, 'retryTopics[0]'],
  [{ retryTopics: [{ topic: 'later' }] }, 'retryTopics[0].delayMs'],
  [{ retryTopics: [{ topic: 'orders', delayMs: 1 }] }, 'retryTopics'],
  [{ retryTopics: [{ topic: 'dead', delayMs: 1 }], deadLetterTopic: 'dead' }, 'deadLetterTopic'],
  [{ deserializers: { topics: { payments: {} } } }, 'deserializers.topics'],
  [{ deserializers: { topics: { orders: json() } } }, 'deserializers.topics.orders'],
  [{ deserializers: { topics: { orders: {} } }, topics: /orders/ }, 'deserializers.topics'],
])('%j is refused by name', async (options, name) => {
  const { member } = await setUp()
  expect(() => member(options as never)).toThrow(`Option "${name}"`)
})

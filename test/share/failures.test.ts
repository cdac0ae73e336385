import { once } from 'node:events'
import { describe, expect, test } from 'vitest'
import { sorted, upTo, work } from './queue.ts'
import { pass, passUntil, virtualQueue } from './virtual.ts'

const numberOf = ({ value }) => Number(String(value))

test('the deliveries of a failing record are spaced, and hold up no other record', async () => {
  const { member, deadLetters } = await virtualQueue(100)
  const { consumer, accepted } = member({ deadLetterTopic: 'dead' })
  const [failedAt, retries] = [[], []]
  consumer.on('retry', ({ attempt, delayMs }) => retries.push([attempt, delayMs]))
  void consumer.run({
    eachRecord({ offset }) {
      if (offset === 0n && failedAt.push(Date.now())) throw new Error('bad')
    },
  })
  await accepted(99)
  expect(failedAt).toHaveLength(1)
  await accepted(100)
  expect(failedAt.slice(1).map((at, n) => Math.round((at - failedAt[n]) / 1000))).toEqual([1, 2, 4, 8])
  expect([retries.join(' '), consumer.stats().retries]).toEqual(['1,1000 2,2000 3,4000 4,8000', 4])
  expect(deadLetters()).toEqual([0])
})

/** Each way reads with a `write` that may reject. */
const ways = {
  'a handler': (member, write, options) => {
    const worker = member(options)
    void worker.consumer.run({ concurrency: 8, eachRecord: (record) => write(numberOf(record)) })
    return worker
  },
  'a loop that calls release()': (member, write, options) => {
    const worker = member(options)
    void (async () => {
      for await (const record of worker.consumer)
        await write(numberOf(record)).catch(() => worker.consumer.release(record))
    })()
    return worker
  },
  'an async deserializer': (member, write, options) => {
    const worker = member({ ...options, deserializers: { value: (bytes) => write(Number(String(bytes))) } })
    void worker.consumer.run({ eachRecord() {} })
    return worker
  },
}

describe.each(Object.keys(ways))('an outage behind %s', (way) => {
  async function outage(seconds: number, options, config = {}) {
    const queue = await virtualQueue(500, config)
    const written = new Set<number>()
    let [downUntil, refused] = [undefined, 0]
    const write = async (n: number) => {
      await work(1)
      if (written.size === 100) downUntil ??= Date.now() + seconds * 1000
      if (Date.now() < downUntil && ++refused) throw new Error('the database is down')
      written.add(n)
    }
    const worker = ways[way](queue.member, write, options)
    await passUntil(() => downUntil)
    await pass(5000)
    expect(worker.consumer.health()).toMatchObject({
      live: true,
      ready: false,
      reason: expect.stringContaining('outage'),
    })
    expect(worker.warnings.map(({ code }) => code)).toContain('OUTAGE')
    await passUntil(() => queue.kafka.describeSharePartitions('g')[0].startOffset === 500n, (seconds + 20) * 1000)
    expect(worker.consumer.health().ready).toBe(true)
    return { ...queue, ...worker, written: [...written], refused }
  }

  test('of 10 s drops nothing', async () => {
    const { written } = await outage(10, {})
    expect(sorted(written)).toEqual(upTo(500))
  })

  test('of 20 s drops nothing, though the group allows only two deliveries', async () => {
    const { written } = await outage(20, {}, { 'share.delivery.count.limit': 2 })
    expect(sorted(written)).toEqual(upTo(500))
  })

  test('of 2 minutes gets few calls, and costs a few dead letters', async () => {
    const { written, deadLetters, refused } = await outage(120, { deadLetterTopic: 'dead' })
    expect(sorted([...written, ...deadLetters()])).toEqual(upTo(500))
    expect(deadLetters().length).toBeLessThanOrEqual(10)
    expect(refused).toBeLessThan(500 + 120 * 5)
  })
})

test('each record that a long outage drops is reported', async () => {
  const { consumer, warnings } = (await virtualQueue(10)).member()
  void consumer.run({ eachRecord: () => Promise.reject(new Error('the database is down')) })
  await pass(100_000)
  const dropped = warnings.filter(({ message }) => message.includes('will not be given it again'))
  expect(dropped.length).toBeGreaterThan(0)
  expect(dropped.length).toBeLessThan(5)
  expect(consumer.stats()).toMatchObject({ rejected: dropped.length, skipped: dropped.length, outages: 1 })
})

test('a stop in an outage keeps the records that have no delivery left as dead letters', async () => {
  const { member, deadLetters } = await virtualQueue(8, { 'share.delivery.count.limit': 2 })
  const { consumer } = member({ deadLetterTopic: 'dead' })
  void consumer.run({ eachRecord: () => Promise.reject(new Error('the database is down')) })
  await pass(15_000)
  expect(deadLetters()).toEqual([])
  consumer.stop()
  expect(await passUntil(() => consumer.health().reason === 'closed')).toBeLessThan(2000)
  const next = member()
  const handled = []
  void next.consumer.run({ eachRecord: (record) => handled.push(numberOf(record)) })
  await pass(10_000)
  expect(deadLetters().length).toBeGreaterThan(0)
  expect(sorted([...deadLetters(), ...handled])).toEqual(upTo(8))
})

test('a member that is restarted during an outage drops nothing', async () => {
  const { member } = await virtualQueue(10)
  const old = member().consumer
  void old.run({ eachRecord: () => Promise.reject(new Error('the database is down')) })
  await pass(25_000)
  old.stop()
  await passUntil(() => old.health().reason === 'closed')
  const { consumer, accepted } = member()
  void consumer.run({ eachRecord() {} })
  await accepted(10)
})

test("an outage of one member's own does not keep the records that it has fetched from the others", async () => {
  const { member } = await virtualQueue(10_000)
  const [sick, sound] = [member(), member()]
  void sick.consumer.run({ eachRecord: ({ offset }) => offset >= 3000n && Promise.reject(new Error('no route')) })
  await passUntil(() => sick.consumer.stats().outages > 0)
  void sound.consumer.run({ eachRecord() {} })
  await sound.accepted(7000, 20_000)
})

test('retry.when gives bad records up at once, however many there are', async () => {
  const { member, deadLetters } = await virtualQueue(100)
  const { consumer, accepted } = member({ deadLetterTopic: 'dead' })
  void consumer.run({
    retry: { when: (error) => !(error instanceof RangeError) },
    eachRecord: () => Promise.reject(new RangeError('bad')),
  })
  await accepted(100, 5000)
  expect(sorted(deadLetters())).toEqual(upTo(100))
  expect(consumer.stats()).toMatchObject({ records: 100, outages: 0 })
})

test('a dead letter whose leader is away holds up neither other records nor a stop', async () => {
  const { kafka, member } = await virtualQueue(10)
  kafka.moveLeader('dead', 0, -1)
  const { consumer, accepted } = member({ deadLetterTopic: 'dead', retry: { when: () => false } })
  const running = consumer.run({ eachRecord: ({ offset }) => offset === 0n && Promise.reject(new Error('bad')) })
  await accepted(9)
  consumer.stop()
  await passUntil(() => consumer.health().reason === 'closed', 15_000)
  await running
  await pass(1000)
  expect(kafka.describeSharePartitions('g')[0].records[0].state).toBe('available')
})

test('a dead letter that cannot be written stops the consumer, and its record is released', async () => {
  const { consumer } = (await virtualQueue(1)).member({ deadLetterTopic: 'missing', retry: { when: () => false } })
  const result = consumer.run({ eachRecord: () => Promise.reject(new Error('bad')) }).catch(({ code }) => code)
  await passUntil(() => consumer.stats().released === 1)
  await pass(3000)
  expect(await result).toBe('DEAD_LETTER_FAILED')
})

test('a retry.when that throws stops the consumer, and its record is released', async () => {
  const when = () => JSON.parse('{')
  const { consumer } = (await virtualQueue(1)).member({ retry: { when } })
  const result = consumer.run({ eachRecord: () => Promise.reject(new Error('bad')) }).catch(({ code }) => code)
  await pass(5000)
  expect([await result, consumer.stats()]).toMatchObject(['HOOK_FAILED', { released: 1, rejected: 0 }])
})

test('the dead letter has the record as it is in the log, whatever the handler did to it', async () => {
  const { member, deadLetters } = await virtualQueue(1)
  const { consumer, accepted } = member({ deadLetterTopic: 'dead', retry: { backoffMs: 10 } })
  void consumer.run({ eachRecord: ({ value }) => Promise.reject(new Error(String(value.fill('7')))) })
  await accepted(1, 3000)
  expect(deadLetters()).toEqual([0])
})

test('a throw after `stopping` is no failure, and a last delivery is left to finish', async () => {
  const { kafka, member } = await virtualQueue(1, { 'share.delivery.count.limit': 2 })
  for (const expected of [{ released: 1 }, { accepted: 1 }]) {
    const { consumer, warnings } = member({ retry: { when: () => false } })
    void consumer.run({
      async eachRecord(_, { stopping }) {
        await Promise.race([once(stopping, 'abort'), work(5000)])
        stopping.throwIfAborted()
      },
    })
    await passUntil(() => consumer.stats().records === 1)
    consumer.stop()
    await passUntil(() => consumer.health().reason === 'closed')
    expect([consumer.stats(), warnings]).toMatchObject([expected, []])
  }
  expect(kafka.describeSharePartitions('g')[0].startOffset).toBe(1n)
})

test('the rate limit holds, can be changed, and leaves the other records to other members', async () => {
  const { kafka, member } = await virtualQueue(6000)
  const { consumer } = member({ maxRecordsPerSecond: 2 })
  void consumer.run({ concurrency: 100, eachRecord() {} })
  await pass(1000)
  const rateOver = async (seconds: number) => {
    const before = consumer.stats().records
    await pass(seconds * 1000)
    return (consumer.stats().records - before) / seconds
  }
  expect(await rateOver(20)).toBeCloseTo(2, 1)
  const locked = kafka.describeSharePartitions('g')[0].records.filter(({ memberId }) => memberId !== null)
  expect(locked.length).toBeLessThan(5)
  consumer.setMaxRecordsPerSecond(1000)
  expect(Math.abs((await rateOver(5)) - 1000)).toBeLessThan(50)
  expect(() => consumer.setMaxRecordsPerSecond(0)).toThrow('"maxRecordsPerSecond" must be')
})

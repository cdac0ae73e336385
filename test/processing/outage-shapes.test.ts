// Outages that do not look like many different records failing in a row.
import { describe, expect, test } from 'vitest'
import { coded, fail, range, setUp, waitFor } from '../consumer/support.ts'

async function setUpLetters(options) {
  const world = await setUp(options)
  for (const name of ['retry', 'dead']) world.cluster.createTopic(name)
  const dead = () => world.cluster.read('dead').map(({ value }) => Number(String(value)))
  return { ...world, dead }
}
const withRetryTopic = (delayMs: number) => ({ retryTopics: [{ topic: 'retry', delayMs }], deadLetterTopic: 'dead' })

test.each(['eachRecord', 'eachBatch'])(
  'endless attempts of %s that block both partitions are an outage',
  async (handler) => {
    const { member } = await setUp({ partitions: 2, records: 3 })
    const consumer = member()
    let isDown = true
    const running = consumer.run({
      retry: { attempts: Infinity, maxBackoffMs: 200 },
      [handler]: () => isDown && fail(),
    })
    await waitFor(() => consumer.health().reason.startsWith('outage'))
    isDown = false
    await consumer.caughtUp()
    expect([consumer.health().ready, consumer.stats().outages]).toEqual([true, 1])
    consumer.stop()
    await running
  },
)

test('a sink that fails every other call costs no more than an outage', async () => {
  const { member, dead } = await setUpLetters({ partitions: 2, records: 200 })
  let state = 7919
  await member({ until: 'end', deadLetterTopic: 'dead' }).run({
    ordering: 'none',
    concurrency: 64,
    retry: { backoffMs: 1 },
    eachRecord: () => (state = (state * 48271) % 0x7fffffff) % 2 === 0 && fail(),
  })
  expect(dead().length).toBeLessThanOrEqual(10)
})

describe('with retry topics', () => {
  test('endless attempts are refused, since no record would ever get there', async () => {
    const { member } = await setUpLetters({})
    const running = member(withRetryTopic(1)).run({ retry: { attempts: Infinity }, eachRecord() {} })
    await expect(running).rejects.toMatchObject(coded('INVALID_OPTION', { message: expect.stringContaining('finite') }))
  })

  test('scattered bad records that gather there are no outage', async () => {
    const { member, dead } = await setUpLetters({ records: 1000 })
    const consumer = member(withRetryTopic(1000))
    const running = consumer.run({
      retry: { attempts: 1 },
      eachRecord: ({ value }) => Number(value) % 50 === 0 && fail(),
    })
    await waitFor(() => dead().length === 20)
    consumer.stop()
    await running
    expect([dead(), consumer.stats().outages]).toEqual([range(0, 20).map((n) => n * 50), 0])
  })

  test('a member that starts in an outage holds the records that were sent there, until one succeeds', async () => {
    const { cluster, member, dead } = await setUpLetters({ records: 100 })
    const first = member(withRetryTopic(0))
    first.pause([{ topic: 'retry', partition: 0 }])
    const moving = first.run({ retry: { attempts: 1 }, eachRecord: () => fail() })
    await waitFor(() => cluster.read('retry').length === 100)
    first.stop()
    await moving

    const second = member(withRetryTopic(0))
    let isDown = true
    const running = second.run({ retry: { attempts: 1 }, eachRecord: () => isDown && fail() })
    await waitFor(() => second.stats().outages === 1)
    isDown = false
    await second.caughtUp()
    expect(dead().length).toBeLessThanOrEqual(10)
    second.stop()
    await running
  })

  test('an outage ends when its records succeed from there', async () => {
    const { member } = await setUpLetters({ records: 10 })
    const consumer = member(withRetryTopic(200))
    let ended = false
    consumer.on('outageEnded', () => (ended = true))
    const running = consumer.run({ retry: { attempts: 1 }, eachRecord: ({ topic }) => topic === 'orders' && fail() })
    await waitFor(() => ended)
    expect(consumer.health().ready).toBe(true)
    consumer.stop()
    await running
  })
})

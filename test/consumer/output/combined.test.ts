// Handlers' sends where they meet seeks, aborts, late work and refused outputs.
import { describe, expect, test } from 'vitest'
import { coded, deferred, fail, range, setUp, waitFor } from '../support.ts'

async function setUpCopy(records: number) {
  const world = await setUp({ records })
  world.cluster.createTopic('copies', { config: { 'max.message.bytes': 20_000 } })
  world.cluster.createTopic('dead')
  const read = (topic = 'copies') => world.cluster.read(topic).map(({ value }) => Number(String(value)))
  return { ...world, read }
}
const tooLarge = Buffer.alloc(30_000)

describe.each(['partition', 'key'] as const)('exactly once, ordered by %s', (ordering) => {
  test.each([
    ['seeks to itself', true],
    ['writes to its bytes and throws', true],
    ['writes to its bytes and throws', false],
  ])('each input has one output when a record %s, with an abort: %s', async (how, aborts) => {
    const { cluster, member, read } = await setUpCopy(100)
    if (aborts) cluster.intercept('TxnOffsetCommit', (call) => call.fail('ILLEGAL_GENERATION'), { times: 1 })
    const consumer = member({ until: 'end', deserializers: {} })
    let met = false
    await consumer.run({
      exactlyOnce: true,
      ordering,
      eachRecord({ topic, partition, offset, value }, { send }) {
        if (offset !== 55n || met) return send({ topic: 'copies', value })
        met = true
        if (how === 'seeks to itself') return consumer.seek({ topic, partition, offset })
        value.fill(0)
        fail()
      },
    })
    expect(read()).toEqual(range(0, 100))
  })
})

describe.each([false, true])('with exactlyOnce: %s', (exactlyOnce) => {
  test.each([
    ['eachRecord', 3],
    ['eachRecord', Infinity],
    ['eachBatch', 3],
  ])('only the inputs of refused outputs are given up, by %s with %d attempts', async (handler, attempts) => {
    const { member, read } = await setUpCopy(200)
    const bad = [40, 100, 160]
    const copy = ({ value }, { send }) =>
      send({ topic: 'copies', value: bad.includes(Number(value)) ? tooLarge : value })
    const consumer = member({ until: 'end', deadLetterTopic: 'dead' })
    await consumer.run({
      exactlyOnce,
      retry: { attempts },
      [handler]:
        handler === 'eachRecord' ? copy : ({ records }, context) => records.forEach((each) => copy(each, context)),
    })
    const good = range(0, 200).filter((n) => !bad.includes(n))
    expect(exactlyOnce ? read() : [...new Set(read())]).toEqual(good)
    expect([read('dead'), consumer.stats().deadLettered]).toEqual([bad, 3])
  })

  test('a refused output of a record whose bytes were overwritten still gives a true letter', async () => {
    const { member, read } = await setUpCopy(10)
    await member({ until: 'end', deadLetterTopic: 'dead', deserializers: {} }).run({
      exactlyOnce,
      eachRecord({ offset, value }, { send }) {
        value.fill(0)
        send({ topic: 'copies', value: offset === 5n ? tooLarge : String(offset) })
      },
    })
    expect(read('dead')).toEqual([5])
  })

  test.each(['throws', 'returns'])('work that is left by a call that %s cannot send for a later one', async (how) => {
    const { member, read } = await setUpCopy(2)
    let earlier
    let late: unknown
    await member({ until: 'end' }).run({
      exactlyOnce,
      retry: { backoffMs: 1 },
      eachRecord({ value }, { send }) {
        try {
          if (!late) earlier?.({ topic: 'copies', value: '99' })
        } catch (error) {
          late = error
        }
        const isFirst = earlier === undefined
        earlier = send
        if (isFirst && how === 'throws') fail()
        send({ topic: 'copies', value })
      },
    })
    expect([late, read()]).toMatchObject([coded('INVALID_STATE'), [0, 1]])
  })

  test('outputs for a missing topic are an outage, and are written in order once it exists', async () => {
    const { cluster, member, read } = await setUpCopy(50)
    const consumer = member({ until: 'end', deadLetterTopic: 'dead' })
    const outage = deferred()
    consumer.on('outage', outage.resolve)
    const running = consumer.run({
      exactlyOnce,
      retry: { attempts: Infinity },
      eachRecord: ({ value }, { send }) => send({ topic: 'later', value }),
    })
    expect(await outage.promise).toMatchObject({ source: 'output', error: coded('TOPIC_NOT_FOUND') })
    expect(consumer.health()).toMatchObject({ ready: false, reason: expect.stringMatching(/^outage/) })
    cluster.createTopic('later')
    await running
    expect([read('later'), read('dead')]).toEqual([range(0, 50), []])
  })
})

test('a commit that has to leave unacknowledged outputs behind says so', async () => {
  const { cluster, member, committed } = await setUpCopy(1)
  const answer = deferred()
  cluster.intercept('Produce', async (call) => (await answer.promise, call.next()))
  const consumer = member()
  const running = consumer.run({ eachRecord: ({ value }, { send }) => send({ topic: 'copies', value }) })
  await waitFor(() => consumer.stats().records === 1)
  await consumer.commit()
  expect([consumer.warnings, committed()[0] ?? 0]).toMatchObject([[coded('COMMIT_FAILED')], 0])
  answer.resolve()
  consumer.stop()
  await running
})

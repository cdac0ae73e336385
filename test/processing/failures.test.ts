import { header, json } from 'odradek'
import { describe, expect, test } from 'vitest'
import {
  after,
  coded,
  collect,
  deferred,
  fail,
  offsetsOf,
  P0,
  range,
  setUp,
  turn,
  waitFor,
} from '../consumer/support.ts'

/** Five records, of which the third fails in its deserializer or in its handler. */
async function poisoned(where: string) {
  const world = await setUp()
  world.cluster.createTopic('dead')
  world.cluster.produce('orders', ['0', '1', where === 'handler' ? '2' : '{', '3', '4'])
  const done: number[] = []
  function start(options) {
    const consumer = world.member({ until: 'end', deserializers: { value: json() }, ...options })
    const eachRecord = ({ offset }) => (offset === 2n ? fail() : done.push(Number(offset)))
    const loop = async () => {
      for await (const record of consumer) eachRecord(record)
    }
    return { consumer, ended: where === 'loop' ? loop() : consumer.run({ retry: { attempts: 1 }, eachRecord }) }
  }
  const letters = () => Number(world.cluster.describeTopic('dead').partitions[0].endOffset)
  return { ...world, done, start, letters }
}

describe.each([
  ['handler', 'HANDLER_FAILED'],
  ['deserializer', 'DESERIALIZATION_FAILED'],
  ['loop', 'DESERIALIZATION_FAILED'],
] as const)('a failure in a %s', (where, code) => {
  test.each([
    ['with no policy', undefined, code],
    ["on 'stop'", () => 'stop', code],
    ['on any other answer', () => 'Skip', code],
    ['when onFailure throws', async () => fail(), 'HOOK_FAILED'],
    ["on 'deadLetter' without a topic", () => 'deadLetter', 'DEAD_LETTER_FAILED'],
  ] as const)('stops %s, after the records before it', async (_, onFailure, expected) => {
    const { start, done, committed } = await poisoned(where)
    await expect(start({ onFailure }).ended).rejects.toMatchObject(coded(expected, { ...P0, offset: 2n }))
    expect([done, committed()]).toEqual([[0, 1], [2]])
  })

  test('is skipped, and onFailure sees the error and the record once', async () => {
    const { start, done, committed, letters } = await poisoned(where)
    const calls: unknown[] = []
    await start({ deadLetterTopic: 'dead', onFailure: async (...args) => (calls.push(args), 'skip') }).ended
    expect(calls).toMatchObject([[coded(code), { offset: 2n, value: where === 'handler' ? 2 : Buffer.from('{') }]])
    expect([done, committed(), letters()]).toEqual([[0, 1, 3, 4], [5], 0])
  })

  test('is done only when all in-sync replicas have its letter, which a stop waits for', async () => {
    const { cluster, start, committed, letters } = await poisoned(where)
    const [written, acknowledge] = [deferred<number>(), deferred()]
    cluster.intercept('Produce', async (call) => {
      await call.next()
      written.resolve(call.request.acks)
      await acknowledge.promise
    })
    const { consumer, ended } = start({ deadLetterTopic: 'dead', autoCommitIntervalMs: 1 })
    expect(await written.promise).toBe(-1)
    await waitFor(() => committed()[0] === 2)
    consumer.stop()
    await after(consumer, 'heartbeat')
    expect(committed()).toEqual([2])
    acknowledge.resolve()
    await ended
    expect([committed(), letters()]).toEqual([[3], 1])
  })

  test.each(['refused', 'missing'])('is not committed if the dead-letter topic is %s', async (fault) => {
    const { cluster, start, done, committed } = await poisoned(where)
    if (fault === 'missing') cluster.deleteTopic('dead')
    else cluster.intercept('Produce', (call) => call.fail('MESSAGE_TOO_LARGE'))
    await expect(start({ deadLetterTopic: 'dead' }).ended).rejects.toMatchObject(
      coded('DEAD_LETTER_FAILED', { offset: 2n }),
    )
    expect([done, committed()]).toEqual([[0, 1], [2]])
  })
})

test('a dead-letter write follows its leader', async () => {
  const { cluster, start, committed, letters } = await poisoned('handler')
  cluster.intercept('Produce', (call) => call.fail('NOT_LEADER_OR_FOLLOWER'), { times: 2 })
  await start({ deadLetterTopic: 'dead' }).ended
  expect([committed(), letters()]).toEqual([[5], 1])
})

test('a letter is the original, whatever the handler did to its record', async () => {
  const { cluster, reader } = await setUp()
  cluster.createTopic('dead')
  cluster.produce('orders', [{ key: 'k', value: '{"a":1}' }])
  await reader({ until: 'end', deadLetterTopic: 'dead', deserializers: undefined }).run({
    retry: { attempts: 1 },
    eachRecord: (record) => Object.assign(record, { key: null, value: { a: 1 } }) && fail('x'.repeat(5000)),
  })
  const [letter] = await collect(reader({ topics: 'dead', until: 'end' }))
  expect([letter.key, letter.value]).toEqual(['k', '{"a":1}'])
  expect(header(letter, 'odradek.error.message')).toHaveLength(1000)
})

test.each(['partition', 'key'] as const)(
  'a run of bad records is skipped in order, with ordering %s',
  async (ordering) => {
    const { member, committed } = await setUp({ records: 1500 })
    const good = (n: number) => n % 7 === 0 && n < 1400
    const [skipped, done]: number[][] = [[], []]
    const consumer = member({
      until: 'end',
      deserializers: { value: async (bytes) => good(Number(bytes)) || fail() },
      onFailure: (_, { offset }) => (skipped.push(Number(offset)), 'skip'),
    })
    await consumer.run({ ordering, concurrency: 3, eachRecord: ({ offset }) => (done.push(Number(offset)), turn()) })
    expect([done, skipped]).toEqual([range(0, 1500).filter(good), range(0, 1500).filter((n) => !good(n))])
    expect([committed(), consumer.stats().bufferedBytes]).toEqual([[1500], 0])
  },
)

test('a filling batch comes at once in front of a bad record', async () => {
  const { member } = await poisoned('loop')
  const batches = member({ deserializers: { value: json() } }).batches({ minRecords: 5, maxWaitMs: 600_000 })
  expect(offsetsOf((await batches.next()).value.records)).toEqual([0, 1])
  await expect(batches.next()).rejects.toMatchObject(coded('DESERIALIZATION_FAILED'))
})

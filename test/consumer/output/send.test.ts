import { jsonSerializer, Producer } from 'odradek'
import { KafkaCode } from 'odradek/protocol'
import { describe, expect, onTestFinished, test } from 'vitest'
import { after, coded, deferred, fail, P0, range, setUp, take, waitFor } from '../support.ts'

async function setUpCopy(records: number, options = {}) {
  const world = await setUp({ records, ...options })
  for (const name of ['copies', 'dead']) world.cluster.createTopic(name)
  const read = (topic = 'copies') => world.cluster.read(topic).map(({ value }) => Number(String(value)))
  return { ...world, read }
}
const copy = ({ value }, { send }) => send({ topic: 'copies', value })

test('later inputs go on while a write is unanswered, and no commit passes it', async () => {
  const { cluster, member, add, committed, read } = await setUpCopy(10)
  const consumer = member({ autoCommitIntervalMs: 5 })
  const running = consumer.run({ eachRecord: copy })
  await waitFor(() => committed()[0] === 10)
  const answer = deferred()
  cluster.intercept('Produce', async (call) => (await answer.promise, call.next()))
  add(10)
  let caughtUp = false
  const waiting = consumer.caughtUp().then(() => (caughtUp = true))
  await waitFor(() => consumer.stats().records === 20)
  await after(consumer, 'heartbeat')
  expect([committed(), caughtUp]).toEqual([[10], false])
  answer.resolve()
  await waiting
  consumer.stop()
  await running
  expect([committed(), read()]).toEqual([[20], range(0, 20)])
})

test('handlers get no more records while the outputs cannot be written', async () => {
  const { cluster, member, read } = await setUpCopy(3000)
  const answer = deferred()
  cluster.intercept('Produce', async (call) => (await answer.promise, call.next()))
  const consumer = member({ until: 'end', maxBufferedBytes: 100_000 })
  const running = consumer.run({
    eachRecord: ({ value }, { send }) => send({ topic: 'copies', value: value.padEnd(1000) }),
  })
  await waitFor(() => consumer.stats().records > 50)
  await after(consumer, 'heartbeat', 5)
  expect(consumer.stats().records).toBeLessThan(200)
  answer.resolve()
  await running
  expect(read()).toEqual(range(0, 3000))
})

describe.each([false, true])('with exactlyOnce: %s', (exactlyOnce) => {
  const tooLargeAt5 = ({ value }, { send }) =>
    send({ topic: 'copies', value: value === '5' ? Buffer.alloc(2_000_000) : value })
  const retry = { attempts: 2, backoffMs: 1 }

  test('an output that can never be written stops the consumer before its input', async () => {
    const { member, committed } = await setUpCopy(10)
    const running = member().run({ exactlyOnce, retry, eachRecord: tooLargeAt5 })
    await expect(running).rejects.toMatchObject(
      coded('HANDLER_FAILED', { offset: 5n, cause: coded('RECORD_TOO_LARGE') }),
    )
    expect(committed()).toEqual([5])
  })

  test('or sends its input to the dead-letter topic', async () => {
    const { member, committed, read } = await setUpCopy(10)
    await member({ until: 'end', deadLetterTopic: 'dead' }).run({ exactlyOnce, retry, eachRecord: tooLargeAt5 })
    expect([committed(), read(), read('dead')]).toEqual([[10], [0, 1, 2, 3, 4, 6, 7, 8, 9], [5]])
  })

  test('a missing output topic does not send the whole input to the dead-letter topic', async () => {
    const { cluster, member, read } = await setUpCopy(50)
    const consumer = member({ until: 'end', deadLetterTopic: 'dead' })
    const running = consumer.run({
      exactlyOnce,
      retry,
      eachRecord: ({ value }, { send }) => send({ topic: 'late', value }),
    })
    await waitFor(() => consumer.warnings.some(({ code }) => code === 'OUTAGE'))
    cluster.createTopic('late')
    await running
    expect(read('dead').length).toBeLessThanOrEqual(5)
    expect([...read('dead'), ...read('late')].sort((a, b) => a - b)).toEqual(range(0, 50))
  })
})

test('a record is serialized and copied when it is sent, and a late send is refused', async () => {
  const { cluster, member } = await setUpCopy(1)
  let late
  await member({ until: 'end' }).run({
    serializers: { value: jsonSerializer() },
    eachRecord(_, { send }) {
      const [key, value] = [Buffer.from('a'), { id: 1 }]
      send([{ topic: 'copies', key, value }])
      key.fill('b')
      value.id = 2
      late = send
    },
  })
  expect(cluster.read('copies').map(({ key, value }) => `${String(key)} ${String(value)}`)).toEqual(['a {"id":1}'])
  expect(() => late({ topic: 'copies', value: '' })).toThrow(expect.objectContaining(coded('INVALID_STATE')))
})

describe('exactlyOnce', () => {
  test.each([
    ['refused offsets', 'TxnOffsetCommit', (call) => call.fail(KafkaCode.ILLEGAL_GENERATION)],
    [
      'a commit that is carried out and never answered',
      'EndTxn',
      async (call, cluster) => {
        const response = await call.next()
        cluster.dropConnections()
        return response
      },
    ],
  ])('has one output for each input after %s', async (_, api, meddle) => {
    const { cluster, member, committed, read } = await setUpCopy(200)
    const off = cluster.intercept(api, (call) => (off(), meddle(call, cluster)))
    await member({ until: 'end' }).run({ exactlyOnce: true, eachRecord: copy })
    expect([committed(), read()]).toEqual([[200], range(0, 200)])
  })

  test('a transaction waits for no handler, and holds no output past its offset', async () => {
    const { member, committed, read } = await setUpCopy(20)
    const slow = deferred()
    const consumer = member({ until: 'end' })
    const running = consumer.run({
      exactlyOnce: true,
      ordering: 'none',
      concurrency: 4,
      eachRecord: async (record, context) => (record.offset === 7n && (await slow.promise), copy(record, context)),
    })
    await waitFor(() => consumer.stats().records === 20 && committed()[0] === 7)
    expect(read()).toEqual(range(0, 7))
    slow.resolve()
    await running
    expect(read()).toEqual(range(0, 20))
  })

  test('a member that was thrown out writes nothing for the records that it held', async () => {
    const { cluster, member, members, read } = await setUpCopy(20)
    const [reached, thaw] = [deferred(), deferred()]
    const zombie = member()
    const running = zombie.run({
      exactlyOnce: true,
      eachRecord: async (record, context) => (
        copy(record, context), record.offset === 7n && (reached.resolve(), thaw.promise)
      ),
    })
    await reached.promise
    cluster.expireMember('billing', members()[0].memberId)
    await waitFor(() => zombie.assignment().length === 0)
    zombie.stop()
    await member({ until: 'end' }).run({ exactlyOnce: true, eachRecord: copy })
    thaw.resolve()
    await running
    expect(read()).toEqual(range(0, 20))
  })

  test('needs a group and autoCommit, and refuses commits of its own', async () => {
    const { member, reader } = await setUpCopy(1)
    for (const consumer of [reader(), member({ autoCommit: false })]) {
      await expect(consumer.run({ exactlyOnce: true, eachRecord: fail })).rejects.toMatchObject(coded('INVALID_OPTION'))
    }
    const consumer = member({ until: 'end' })
    await consumer.run({
      exactlyOnce: true,
      retry: { attempts: 1 },
      eachRecord: (record) => expect(consumer.commit(record)).rejects.toMatchObject(coded('INVALID_STATE')),
    })
  })
})

test('a producer’s transaction commits records where they are in the log, and only with autoCommit off', async () => {
  const { cluster, member, committed } = await setUpCopy(5)
  const producer = new Producer({ brokers: cluster.brokers, transactionalId: 'copier' })
  onTestFinished(() => producer.close())
  const automatic = member({ groupId: 'other' })
  const refused = producer.transaction(async (tx) => tx.sendOffsets(automatic, await take(automatic, 1)))
  await expect(refused).rejects.toMatchObject(
    coded('INVALID_STATE', { message: expect.stringContaining('autoCommit') }),
  )
  const consumer = member({ autoCommit: false })
  const records = await take(consumer, 3)
  records[2].offset += 1n
  await producer.transaction((tx) => tx.sendOffsets(consumer, records))
  expect([committed(), consumer.position(P0)]).toEqual([[3], 3n])
})

import { describe, expect, onTestFinished, test } from 'vitest'
import { Cluster } from '../../src/cluster/index.ts'
import { ProducerCore } from '../../src/producer/core/index.ts'
import { errorOf, failure, numbers, producerFor, testCluster, texts } from './support.ts'

const outsider = { groupMetadata: () => ({ groupId: 'g', generationId: -1, memberId: '' }) }
const record = (value: string) => ({ topic: 't', value })

describe.each([1, 2] as const)('under protocol %i', (transactionVersion) => {
  async function setUp(options: object = {}, clusterOptions: object = {}) {
    const cluster = await testCluster({ transactionVersion, ...clusterOptions })
    const producer = producerFor(cluster, { transactionalId: 'x', ...options })
    const write = (value: string) => producer.transaction((tx) => void tx.send(record(value)))
    return { cluster, producer, write, read: () => texts(cluster.read('t')) }
  }

  test('it sends the requests of that protocol', async () => {
    const { cluster, producer } = await setUp()
    const requests: string[] = []
    producer.on('request', ({ api, version }) => /Txn|^Produce/.test(api) && requests.push(`${api} ${version}`))
    await producer.transaction(async (tx) => {
      await tx.send(record('a'))
      await tx.sendOffsets(
        outsider,
        [4n, 9n, 7n].map((offset) => ({ topic: 't', partition: 0, offset })),
      )
    })
    expect(requests).toEqual(
      transactionVersion === 1
        ? ['AddPartitionsToTxn 3', 'Produce 11', 'AddOffsetsToTxn 4', 'TxnOffsetCommit 4', 'EndTxn 4']
        : ['Produce 13', 'TxnOffsetCommit 5', 'EndTxn 5'],
    )
    expect(cluster.committed('g')).toMatchObject([{ offset: 10n }])
  })

  test('transactions that are begun together take turns, also past the last epoch', async () => {
    const { producer, read } = await setUp({}, { maxProducerEpoch: 3 })
    const outcomes = await Promise.allSettled(
      numbers(20).map((n) =>
        producer.transaction(async (tx) => {
          await tx.send(record(`${n}`))
          if (n % 2) throw new Error('Odd')
          return n
        }),
      ),
    )
    expect(outcomes.map(({ status }) => status)).toEqual(numbers(20).map((n) => (n % 2 ? 'rejected' : 'fulfilled')))
    expect(read().map(Number)).toEqual(numbers(10).map((n) => 2 * n))
  })

  test.for([{ topic: 't' }, { topic: 'missing', value: 'v' }])(
    'a failed send of %o that nobody awaits aborts it',
    async (bad) => {
      const { producer, write, read } = await setUp()
      const committed = producer.transaction((tx) => {
        void tx.send(record('a'))
        void tx.send(bad as never)
      })
      await expect(committed).rejects.toEqual(failure('TRANSACTION_ABORTED'))
      await write('b')
      expect(read()).toEqual(['b'])
    },
  )

  test('nothing of an aborted transaction reaches the next', async () => {
    let release!: (text: string) => void
    const slow = new Promise<string>((resolve) => (release = resolve))
    const { producer, write, read } = await setUp({
      serializers: { value: (text: string) => (text === 'slow' ? slow : text) },
    })
    const tx = await producer.beginTransaction()
    const sends = [tx.send(record('queued')), tx.send(record('slow'))]
    const aborted = tx.abort()
    const next = write('next')
    release('slow')
    await Promise.all([aborted, next])
    sends.push(tx.send(record('late')))
    expect(await Promise.all(sends.map(errorOf))).toEqual(sends.map(() => failure('TRANSACTION_ABORTED')))
    await expect(tx.commit()).rejects.toEqual(failure('TRANSACTION_ABORTED'))
    expect(read()).toEqual(['next'])
  })

  test('one that runs too long is aborted before the coordinator would fence the producer', async () => {
    const { cluster, producer, write, read } = await setUp({ transactionTimeoutMs: 3000 })
    const tx = await producer.beginTransaction()
    await tx.send(record('slow'))
    await write('next')
    await expect(tx.commit()).rejects.toThrow('transactionTimeoutMs')
    expect(read()).toEqual(['next'])
    expect(cluster.read('t', { isolation: 'read_uncommitted' })).toHaveLength(2)
  })

  test('it follows its coordinator, and waits for the markers of the last transaction', async () => {
    const { cluster, producer, write, read } = await setUp({}, { brokers: 2 })
    await producer.transaction(async (tx) => {
      await tx.send(record('a'))
      cluster.moveTransactionCoordinator('x')
    })
    cluster.intercept(
      transactionVersion === 1 ? 'AddPartitionsToTxn' : 'Produce',
      (call) => call.fail('CONCURRENT_TRANSACTIONS'),
      { times: 3 },
    )
    await write('b')
    expect(read()).toEqual(['a', 'b'])
  })

  test('a denied transactional id names the ACL, and works once it is allowed', async () => {
    const { cluster, write, read } = await setUp()
    cluster.intercept('InitProducerId', (call) => call.fail('TRANSACTIONAL_ID_AUTHORIZATION_FAILED'), { times: 1 })
    await expect(write('a')).rejects.toEqual(
      failure('AUTHORIZATION_FAILED', { message: expect.stringContaining('--transactional-id') }),
    )
    await write('b')
    expect(read()).toEqual(['b'])
  })

  test('a commit that is not confirmed in time says so, and the next transaction waits for it', async () => {
    const { cluster, producer, write, read } = await setUp({ sendTimeoutMs: 1500, requestTimeoutMs: 1000 })
    await producer.connect()
    const stop = cluster.intercept('EndTxn', async (call) => (await call.next(), call.disconnect()))
    await expect(write('a')).rejects.toEqual(failure('SEND_OUTCOME_UNKNOWN'))
    stop()
    await expect.poll(() => errorOf(producer.transaction(() => {}))).toBeUndefined()
    await write('b')
    expect(read()).toEqual(['a', 'b'])
  })

  test('close() lets a running transaction finish, and aborts one that nobody will end', async () => {
    const { cluster, producer, read } = await setUp({ closeTimeoutMs: undefined })
    const running = producer.transaction(async (tx) => {
      await tx.send(record('a'))
      void producer.close()
      await tx.send(record('b'))
    })
    await Promise.all([running, producer.closed])
    const other = producerFor(cluster, { transactionalId: 'y', closeTimeoutMs: undefined })
    const tx = await other.beginTransaction()
    await tx.send(record('c'))
    await other.close()
    cluster.produce('t', ['d'])
    expect(read()).toEqual(['a', 'b', 'd'])
  })

  describe('on a cluster that another owns', () => {
    async function setUpCore() {
      const broker = await testCluster({ transactionVersion })
      const cluster = new Cluster({ brokers: broker.brokers }, { warn() {}, fatal() {} })
      onTestFinished(() => cluster.close())
      const transactions = { transactionalId: 'x', timeoutMs: 10_000, exclusiveId: true }
      const core = new ProducerCore(cluster, { sendTimeoutMs: Infinity, transactions })
      const outcomes: Record<string, string> = {}
      const completion = {
        written: (value: string) => (outcomes[value] = 'written'),
        failed: (value: string, error: { code: string }) => (outcomes[value] = error.code),
      }
      const append = (value: string, topic = 't') => core.append({ topic, value }, completion, value)
      return { broker, core, transactions: core.transactions!, append, outcomes, read: () => texts(broker.read('t')) }
    }

    test('records appended during a commit belong to the next transaction', async () => {
      const { core, transactions, append, read } = await setUpCore()
      append('a')
      const committed = transactions.commit()
      append('b')
      await committed
      await core.flush()
      await transactions.abort()
      append('c')
      await transactions.commit()
      expect(read()).toEqual(['a', 'c'])
    })

    test('one of them that fails dooms only the next', async () => {
      const { broker, transactions, append, outcomes, read } = await setUpCore()
      broker.intercept('EndTxn', () =>
        expect
          .poll(() => outcomes.bad)
          .toBeDefined()
          .then(() => {}),
      )
      append('a')
      const committed = transactions.commit()
      append('b')
      append('bad', 'missing')
      await committed
      await expect(transactions.commit()).rejects.toEqual(failure('TRANSACTION_ABORTED'))
      expect(outcomes).toEqual({ a: 'written', b: 'TRANSACTION_ABORTED', bad: 'TOPIC_NOT_FOUND' })
      expect(read()).toEqual(['a'])
    })

    test.for([false, true])('with an id of its own, it goes on after a timeout (sending again: %s)', async (sends) => {
      const { broker, core, transactions, append, read } = await setUpCore()
      append('a')
      await core.flush()
      broker.expireTransaction('x')
      if (sends) append('b')
      await expect(transactions.commit()).rejects.toEqual(failure('TRANSACTION_ABORTED'))
      await transactions.abort()
      append('c')
      await transactions.commit()
      expect(read()).toEqual(['c'])
    })
  })
})

test('transactions and plain sends each say what they need', async () => {
  const nowhere = { brokers: '127.0.0.1:1' }
  await expect(producerFor(nowhere).transaction(() => {})).rejects.toThrow('"transactionalId"')
  await expect(producerFor(nowhere, { transactionalId: 'x' }).send(record('a'))).rejects.toThrow('tx.send()')
})

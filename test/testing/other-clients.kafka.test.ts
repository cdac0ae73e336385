import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { Kafka, logLevel, Partitioners } from 'kafkajs'
import { expect, test } from 'vitest'
import { describeJvm, describeKcat } from '../support/index.ts'
import { attachKafka, produceWithKcat } from '../support/kafka/index.ts'
import { clusterForTest, connect, fetchFirst } from './wire.ts'

const VALUES = Array.from({ length: 30 }, (_, n) => `value-${n}`)
/** Keys of every length modulo 4, with bytes above 127. */
const KEYED = VALUES.map((value, n) => ({ key: `${'k'.repeat(n % 4)}é${n}`, value }))

async function setUp() {
  const cluster = await clusterForTest({ brokers: 3 })
  cluster.createTopic('full', { partitions: 4 })
  cluster.produce('full', ['aborted'], { transaction: 'abort' })
  cluster.produce('full', VALUES, { transaction: 'commit', compression: 'gzip' })
  cluster.createTopic('empty')
  const ends = cluster.describeTopic('full').partitions.map(({ endOffset }) => endOffset)
  const written = async () => (await fetchFirst(await connect(cluster), 'empty')).values
  const committed = () => cluster.committed('g').map(({ offset }) => offset)
  return { cluster, ends, written, committed }
}

const valuesOf = (records: { value: Buffer | null }[]) => records.map(({ value }) => String(value))
const linesOf = (output: string) => output.trim().split('\n').sort()

describeKcat('kcat and the test broker', () => {
  test('reads in a group', async () => {
    const { cluster, ends, committed } = await setUp()
    const args = ['-b', cluster.brokers, '-G', 'g', '-X', 'auto.offset.reset=earliest', '-e', 'full']
    expect(linesOf((await promisify(execFile)('kcat', args)).stdout)).toEqual(VALUES.toSorted())
    expect(committed()).toEqual(ends)
  })

  test.each(['none', 'lz4'] as const)('writes with compression %s', async (compression) => {
    const { cluster, written } = await setUp()
    await produceWithKcat(cluster.brokers, 'empty', KEYED, { compression })
    expect(await written()).toEqual(VALUES)
  })
})

describeJvm('Java and the test broker', () => {
  test.each(['classic', 'consumer'])('the console consumer reads in a %s group', async (protocol) => {
    const { cluster, ends, committed } = await setUp()
    const output = await attachKafka(cluster.brokers).tool('consumer.ConsoleConsumer', [
      ...['--topic', 'full', '--group', 'g', '--from-beginning', '--max-messages', String(VALUES.length)],
      ...['--isolation-level', 'read_committed', '--command-property', `group.protocol=${protocol}`],
    ])
    expect(linesOf(output)).toEqual(VALUES.toSorted())
    // It may stop before it has passed the last commit marker.
    for (const [partition, end] of ends.entries()) expect([end - 1n, end]).toContain(committed()[partition])
    expect(cluster.describeGroup('g')).toMatchObject({ protocol, state: 'Empty' })
  })

  test('the console consumer reads in a share group, and accepts every record', async () => {
    const { cluster, ends } = await setUp()
    cluster.configureGroup('g', { 'share.auto.offset.reset': 'earliest', 'share.isolation.level': 'read_committed' })
    const args = ['--topic', 'full', '--group', 'g', '--max-messages', String(VALUES.length)]
    expect(linesOf(await attachKafka(cluster.brokers).tool('consumer.ConsoleShareConsumer', args))).toEqual(
      VALUES.toSorted(),
    )
    const partitions = cluster.describeSharePartitions('g')
    expect(partitions.map(({ startOffset }) => startOffset)).toEqual(ends)
    expect(partitions.flatMap(({ records }) => records).filter(({ state }) => state === 'acknowledged')).toHaveLength(
      VALUES.length,
    )
  })

  test('the producer writes, and picks the same partitions for keys', async () => {
    const { cluster } = await setUp()
    for (const topic of ['java', 'ours']) cluster.createTopic(topic, { partitions: 7 })
    const java = attachKafka(cluster.brokers)
    expect(await java.produce('java', KEYED, { compression: 'snappy' })).toEqual(cluster.produce('ours', KEYED))
    const read = async (topic: string) => valuesOf(await java.readWithJava(topic))
    expect(await read('java')).toHaveLength(KEYED.length)
    expect(await read('java')).toEqual(await read('ours'))
  })
})

describeJvm('Java and transactions on the test broker', () => {
  test.each([1, 2])('the producer commits and aborts under protocol %i', async (transactionVersion) => {
    const cluster = await clusterForTest({ brokers: 3, transactionVersion })
    cluster.createTopic('t', { partitions: 3 })
    const apis = new Set<string>()
    cluster.intercept('*', ({ api }) => void apis.add(api))
    const java = attachKafka(cluster.brokers)
    await java.produce('t', [{ value: 'aborted' }], { transaction: 'abort' })
    await java.produce('t', KEYED, { transaction: 'commit', compression: 'lz4' })
    expect(apis.has('AddPartitionsToTxn')).toBe(transactionVersion === 1)
    expect(valuesOf(cluster.read('t')).sort()).toEqual(VALUES.toSorted())
    for (const isolation of ['read_committed', 'read_uncommitted'] as const) {
      expect(cluster.read('t', { isolation })).toEqual(await java.readWithJava('t', { isolation }))
    }
  })
})

test('kafkajs commits records and offsets together, and is fenced by its successor', async () => {
  const { cluster, committed } = await setUp()
  const kafka = new Kafka({ brokers: cluster.brokers.split(','), logLevel: logLevel.NOTHING })
  const options = {
    transactionalId: 'copier',
    maxInFlightRequests: 1,
    createPartitioner: Partitioners.DefaultPartitioner,
  }
  const [old, next] = [kafka.producer(options), kafka.producer(options)]
  async function copy(producer: typeof old, value: string) {
    const transaction = await producer.transaction()
    await transaction.send({ topic: 'empty', messages: [{ value }] })
    await transaction.sendOffsets({
      consumerGroupId: 'g',
      topics: [{ topic: 'full', partitions: [{ partition: 0, offset: value }] }],
    })
    return transaction
  }
  try {
    await Promise.all([old.connect(), next.connect()])
    await (await copy(old, '1')).commit()
    await (await copy(old, '2')).abort()
    const open = await copy(old, '3')
    expect(committed()).toEqual([1n])
    await (await copy(next, '4')).commit()
    await expect(open.commit()).rejects.toMatchObject({ type: 'INVALID_PRODUCER_EPOCH' })
  } finally {
    await Promise.all([old.disconnect(), next.disconnect()])
  }
  expect(valuesOf(cluster.read('empty'))).toEqual(['1', '4'])
  expect(committed()).toEqual([4n])
})

test('kafkajs creates a topic on the test broker and writes', async () => {
  const { cluster, written } = await setUp()
  const kafka = new Kafka({ brokers: cluster.brokers.split(','), logLevel: logLevel.NOTHING })
  const [admin, producer] = [kafka.admin(), kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })]
  try {
    await Promise.all([admin.connect(), producer.connect()])
    await admin.createTopics({ topics: [{ topic: 'new', numPartitions: 2 }] })
    await producer.send({ topic: 'empty', messages: KEYED })
  } finally {
    await Promise.all([admin.disconnect(), producer.disconnect()])
  }
  expect(cluster.describeTopic('new').partitions).toHaveLength(2)
  expect(await written()).toEqual(VALUES)
})

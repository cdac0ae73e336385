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

  test('the producer writes, and picks the same partitions for keys', async () => {
    const { cluster } = await setUp()
    for (const topic of ['java', 'ours']) cluster.createTopic(topic, { partitions: 7 })
    const java = attachKafka(cluster.brokers)
    expect(await java.produce('java', KEYED, { compression: 'snappy' })).toEqual(cluster.produce('ours', KEYED))
    const valuesOf = async (topic: string) => (await java.readWithJava(topic)).map(({ value }) => String(value))
    expect(await valuesOf('java')).toHaveLength(KEYED.length)
    expect(await valuesOf('java')).toEqual(await valuesOf('ours'))
  })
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

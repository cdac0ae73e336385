// Faults that the simulation found, each cut down to its cause, since a seed's history changes with the code.
import { expect, test } from 'vitest'
import { Consumer, type ConsumerRecord, ShareConsumer } from '../../src/index.ts'
import { startCluster } from '../../src/testing/index.ts'

const logger = { warn() {}, error() {} }

test('a last commit that misses the deadline of a shutdown is reported', async () => {
  await using cluster = await startCluster()
  cluster.createTopic('orders')
  cluster.produce('orders', ['one'])
  cluster.intercept('OffsetCommit', (call) => call.drop())
  const consumer = new Consumer({ brokers: cluster.brokers, groupId: 'g', topics: 'orders', closeTimeoutMs: 0, logger })
  const warnings: string[] = []
  consumer.on('warning', ({ code }) => warnings.push(code))
  await consumer.run({ eachRecord: () => consumer.stop() })
  expect(warnings).toContain('COMMIT_FAILED')
})

test('a static KIP-848 member can return to a group that changed while it was away', async () => {
  await using cluster = await startCluster()
  cluster.createTopic('orders', { partitions: 2 })
  const join = (instanceId: string) => {
    const { brokers } = cluster
    const consumer = new Consumer({
      brokers,
      groupId: 'g',
      topics: 'orders',
      groupProtocol: 'consumer',
      instanceId,
      logger,
    })
    return { consumer, running: consumer.run({ eachRecord() {} }) }
  }
  const first = join('a')
  await expect.poll(() => first.consumer.assignment()).toHaveLength(2)
  await first.consumer.close()
  const other = join('b')
  await expect.poll(() => cluster.describeGroup('g').members).toHaveLength(2)
  const second = join('a')
  await expect.poll(() => [second, other].map(({ consumer }) => consumer.assignment().length)).toEqual([1, 1])
  for (const { consumer } of [second, other]) consumer.stop()
  await Promise.all([first.running, second.running, other.running])
})

test('a static leader that restarts on an old broker still notices new partitions', async () => {
  await using cluster = await startCluster({ maxVersions: { JoinGroup: 5 } })
  cluster.createTopic('orders')
  const options = { brokers: cluster.brokers, groupId: 'g', topics: 'orders', instanceId: 'a', metadataMaxAgeMs: 50 }
  for (const partitions of [1, 2]) {
    await using consumer = new Consumer(options)
    const running = consumer.run({ eachRecord() {} })
    await expect.poll(() => consumer.assignment()).toHaveLength(1)
    if (partitions > 1) cluster.addPartitions('orders', partitions)
    await expect.poll(() => consumer.assignment()).toHaveLength(partitions)
    consumer.stop()
    await running
  }
})

test('a static member whose leave was lost gets the topics that it has added meanwhile', async () => {
  await using cluster = await startCluster()
  for (const topic of ['orders', 'refunds']) cluster.createTopic(topic)
  cluster.produce('orders', ['one'])
  let leaves = 0
  cluster.intercept('LeaveGroup', (call) => (leaves++, call.fail('COORDINATOR_LOAD_IN_PROGRESS')))
  const { brokers } = cluster
  await using consumer = new Consumer({
    brokers,
    groupId: 'g',
    topics: 'orders',
    instanceId: 'a',
    maxProcessingMs: 1000,
    logger,
  })
  const running = consumer.run({
    async eachRecord() {
      await expect.poll(() => leaves).toBeGreaterThan(0)
      consumer.subscribe(['orders', 'refunds'])
    },
  })
  await expect.poll(() => consumer.assignment()).toHaveLength(2)
  consumer.stop()
  await running
})

test('after a truncation, commit(record) does not mark the record that has taken its offset', async () => {
  await using cluster = await startCluster()
  cluster.createTopic('orders')
  cluster.produce('orders', ['kept', 'cut'])
  const { brokers } = cluster
  await using consumer = new Consumer({ brokers, groupId: 'g', topics: 'orders', autoCommit: false, logger })
  const inHand = new Map<string, { record: ConsumerRecord; finish: () => void }>()
  const running = consumer.run({
    ordering: 'none',
    concurrency: 3,
    eachRecord: (record) => new Promise<void>((finish) => inHand.set(String(record.value), { record, finish })),
  })
  await expect.poll(() => inHand.size).toBe(2)
  cluster.truncate('orders', 0, 1)
  cluster.produce('orders', ['new'])
  await expect.poll(() => inHand.size).toBe(3)
  await consumer.commit(['kept', 'cut'].map((value) => inHand.get(value)!.record))
  const { offset, leaderEpoch } = cluster.committed('g')[0]!
  for (const { finish } of inHand.values()) finish()
  consumer.stop()
  await running
  // Under the old epoch, offset 2 would be found to be cut. Under the new one, it passes the record in hand.
  expect(offset === 2n && leaderEpoch === 1).toBe(false)
})

test('commit(record) of a deleted topic does not mark the record at its offset in the new one', async () => {
  await using cluster = await startCluster()
  cluster.createTopic('orders')
  cluster.produce('orders', ['old'])
  const options = { brokers: cluster.brokers, groupId: 'g', topics: 'orders', autoCommit: false, metadataMaxAgeMs: 50 }
  await using consumer = new Consumer({ ...options, logger })
  const inHand = new Map<string, { record: ConsumerRecord; finish: () => void }>()
  const running = consumer.run({
    ordering: 'none',
    concurrency: 2,
    eachRecord: (record) => new Promise<void>((finish) => inHand.set(String(record.value), { record, finish })),
  })
  await expect.poll(() => inHand.size).toBe(1)
  cluster.deleteTopic('orders')
  cluster.createTopic('orders')
  cluster.produce('orders', ['new'])
  await expect.poll(() => inHand.size).toBe(2)
  await consumer.commit(inHand.get('old')!.record)
  const offset = cluster.committed('g')[0]?.offset ?? 0n
  for (const { finish } of inHand.values()) finish()
  consumer.stop()
  await running
  expect(offset).toBe(0n)
})

test.each(['orders', /^orders$/])(
  "a passing error in the first metadata does not make %s look new to 'latest'",
  async (topics) => {
    await using cluster = await startCluster()
    cluster.createTopic('orders')
    cluster.produce('orders', ['history'])
    cluster.intercept('Metadata', (call) => call.fail('LEADER_NOT_AVAILABLE'), { times: 2 })
    await using consumer = new Consumer({
      brokers: cluster.brokers,
      topics,
      from: 'latest',
      metadataMaxAgeMs: 50,
      logger,
    })
    await consumer.connect()
    cluster.produce('orders', ['news'])
    expect(String((await consumer.poll(30_000))[0]?.value)).toBe('news')
  },
)

test("'latest' passes nothing that was written while its lookup waited for a leader", async () => {
  await using cluster = await startCluster()
  cluster.createTopic('orders')
  cluster.produce('orders', [{ value: 'history', timestamp: 1 }])
  let isBack = false
  cluster.intercept('ListOffsets', (call) => (isBack ? undefined : call.fail('LEADER_NOT_AVAILABLE')))
  const options = { brokers: cluster.brokers, topics: 'orders', from: 'latest', connectTimeoutMs: 1500 } as const
  await using consumer = new Consumer({ ...options, logger })
  await consumer.connect()
  cluster.produce('orders', ['news'])
  isBack = true
  expect(String((await consumer.poll(30_000))[0]?.value)).toBe('news')
})

test('a share session that found the budget full fetches again when another has freed it', async () => {
  await using cluster = await startCluster({ brokers: 3 })
  cluster.createTopic('orders', { partitions: 3 })
  cluster.configureGroup('g', { 'share.auto.offset.reset': 'earliest' })
  const records = [0, 1, 2].flatMap((partition) =>
    Array.from({ length: 1 + 10 * partition }, () => ({ partition, value: Buffer.alloc(2000) })),
  )
  cluster.produce('orders', records, { batchRecords: 1 })
  await using consumer = new ShareConsumer({
    brokers: cluster.brokers,
    groupId: 'g',
    topics: 'orders',
    maxBufferedBytes: 1024,
    logger,
  })
  let count = 0
  await consumer.run({ eachRecord: () => ++count === records.length && consumer.stop() })
  expect(consumer.stats().accepted).toBe(records.length)
})

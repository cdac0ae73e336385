// Faults that the simulation found, each cut down to its cause, since a seed's history changes with the code.
import { expect, test } from 'vitest'
import { Consumer, type ConsumerRecord } from '../../src/index.ts'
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

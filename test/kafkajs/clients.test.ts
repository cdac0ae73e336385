// Where the adapter's producer and admin keep Odradek's promises, and so differ from kafkajs.
import { connect } from 'node:net'
import adapter, { Partitioners } from 'odradek/kafkajs'
import { startCluster, type TestCluster } from 'odradek/testing'
import { afterEach, beforeEach, expect, test } from 'vitest'
import { waitFor } from '../support/index.ts'
import { freePort } from '../support/kafka/index.ts'
import { libraries, numbered, Rig } from './harness.ts'

let cluster: TestCluster
let rig: Rig
const written = (topic = rig.topic) => cluster.read(topic).map(({ value }) => String(value))

beforeEach(async () => {
  cluster = await startCluster()
  rig = new Rig(adapter, cluster.brokers)
  cluster.createTopic(rig.topic)
})
afterEach(async () => {
  await rig.close()
  await cluster.close()
})

test("it exports kafkajs's names and numbers", () => {
  const { kafkajs } = libraries
  expect(Object.keys(adapter).sort()).toEqual(Object.keys(kafkajs).sort())
  const enums = Object.keys(kafkajs).filter((name) => /Types$|^ConfigSource$|^logLevel$/.test(name))
  const pick = (library: object) => enums.map((name) => [name, library[name as never]])
  expect(enums).toHaveLength(8)
  expect(pick(adapter)).toEqual(pick(kafkajs))
  for (const kind of ['producer', 'admin', 'consumer'] as const) {
    const [ours, theirs] = [adapter, kafkajs].map((library) => rig.kafka({}, library)[kind]({ groupId: 'g' } as never))
    expect(Object.keys(ours!)).toEqual(expect.arrayContaining(Object.keys(theirs!)))
    expect(ours!.events).toEqual(theirs!.events)
  }
})

test.each(['DefaultPartitioner', 'LegacyPartitioner'] as const)('%s can be called as in kafkajs', (name) => {
  const [ours, theirs] = [Partitioners[name](), libraries.kafkajs.Partitioners[name]()]
  const partitionMetadata = Array.from({ length: 997 }, (_, partitionId) => ({
    partitionId,
    leader: partitionId < 2 ? 1 : -1,
  }))
  const choose = (partitioner: typeof ours, message: object) =>
    partitioner({ topic: 't', partitionMetadata, message } as never)
  const keys = Array.from({ length: 500 }, (_, seed) =>
    Buffer.from(Array.from({ length: seed % 23 }, (_, at) => seed * 131 + at * 89)),
  )
  expect(keys.map((key) => choose(ours, { key }))).toEqual(keys.map((key) => choose(theirs, { key })))
  expect([choose(ours, { key: 'k', partition: 5 }), choose(ours, {}) + choose(ours, {})]).toEqual([5, 1])
})

test.each([undefined, () => () => 0])(
  'sends keep their order unawaited, and disconnect waits: %s',
  async (createPartitioner) => {
    const producer = await rig.producer({ createPartitioner })
    const values = Array.from({ length: 300 }, (_, index) => `${index}`)
    const sends = []
    for (const value of values) {
      sends.push(producer.send({ topic: rig.topic, messages: [{ value }] }))
      if (sends.length % 7 === 0) await new Promise(setImmediate)
    }
    await producer.disconnect()
    expect(written()).toEqual(values)
    await Promise.all(sends)
  },
)

test('a send whose reply is lost is written once, without the option idempotent', async () => {
  const producer = await rig.producer()
  let attempts = 0
  cluster.intercept('Produce', async (call) => {
    await call.next()
    if (++attempts === 1) cluster.dropConnections()
  })
  await producer.send({ topic: rig.topic, messages: numbered(2) })
  expect([attempts, written()]).toEqual([2, ['v0', 'v1']])
})

test('a send gives up when the time for its retries has passed, with an error that restarts a consumer', async () => {
  const kafka = rig.kafka({ requestTimeout: 1000, retry: { retries: 1, initialRetryTime: 1 } })
  const producer = await rig.producer({}, kafka)
  const send = () => producer.send({ topic: rig.topic, messages: numbered(1) })
  await send()
  cluster.intercept('Produce', () => cluster.dropConnections({ clientId: 'kafkajs' }))
  const error = await send().catch((thrown) => thrown)
  expect(error).toMatchObject({ name: 'KafkaJSNumberOfRetriesExceeded', cause: { retriable: true } })
  const consumer = await rig.subscribed({}, { clientId: 'reader' })
  const restarts: boolean[] = []
  consumer.on(consumer.events.CRASH, ({ payload }) => restarts.push(payload.restart))
  await consumer.run({ eachMessage: () => Promise.reject(error) })
  expect(await waitFor(() => restarts.length > 0 && restarts)).toEqual([true])
})

test('a missing topic holds up no other, and a missing partition is not dropped in silence', async () => {
  const producer = await rig.producer({ allowAutoTopicCreation: false })
  const order: string[] = []
  const missing = producer
    .send({ topic: 'missing', messages: numbered(1) })
    .catch(({ cause }) => order.push(cause.type))
  const beyond = producer.send({ topic: rig.topic, messages: numbered(1, 9) }).catch((error) => error.message)
  await producer.send({ topic: rig.topic, messages: numbered(1) }).then(() => order.push('written'))
  await missing
  expect(order).toEqual(['written', 'UNKNOWN_TOPIC_OR_PARTITION'])
  expect(await beyond).toMatch(/has no partition 9/)
})

test('a transaction with a failed send cannot commit, and the next one can', async () => {
  const producer = await rig.producer({ transactionalId: 'ledger' })
  const doomed = await producer.transaction()
  await doomed.send({ topic: rig.topic, messages: [{ value: 'half' }] })
  doomed.send({ topic: rig.topic, messages: [{} as never] }).catch(() => {})
  await expect(doomed.commit()).rejects.toThrow(/without value/)
  await doomed.abort()
  const next = await producer.transaction()
  void next.send({ topic: rig.topic, messages: [{ value: 'whole' }] })
  await next.commit()
  const seen: string[] = []
  await (await rig.subscribed()).run({ eachMessage: async ({ message }) => void seen.push(String(message.value)) })
  expect(await waitFor(() => seen[0])).toBe('whole')
})

test('a transaction that a disconnect has cut off does not connect again', async () => {
  const producer = await rig.producer({ transactionalId: 'ledger' })
  const transaction = await producer.transaction()
  await producer.disconnect()
  await expect(transaction.send({ topic: rig.topic, messages: numbered(1) })).rejects.toThrow(/closed/)
  expect(transaction.isActive()).toBe(false)
})

test.each(['producer', 'admin'] as const)('%s().connect() can be tried again after it has failed', async (kind) => {
  let brokers = [`127.0.0.1:${await freePort()}`]
  const client = rig.own(rig.kafka({ brokers: () => brokers, connectionTimeout: 300, retry: { retries: 0 } })[kind]())
  await expect(client.connect()).rejects.toMatchObject({
    name: 'KafkaJSNumberOfRetriesExceeded',
    cause: { name: 'KafkaJSConnectionError' },
  })
  brokers = [cluster.brokers]
  await client.connect()
})

test('what admin() leaves out is refused by name', async () => {
  const admin = rig.kafka().admin()
  const methods = [
    'alterConfigs',
    'createAcls',
    'describeAcls',
    'deleteAcls',
    'alterPartitionReassignments',
    'listPartitionReassignments',
  ] as const
  for (const method of methods) {
    const refusal = { name: 'KafkaJSNotImplemented', message: expect.stringContaining(`admin.${method}()`) }
    await expect(admin[method]({} as never)).rejects.toMatchObject(refusal)
  }
})

test('resetOffsets holds whatever fromBeginning says, and fetchOffsets commits nothing', async () => {
  const { topic, groupId } = rig
  cluster.produce(topic, numbered(3))
  const admin = await rig.admin()
  const resolved = await admin.fetchOffsets({ groupId, topics: [topic], resolveOffsets: true })
  expect([resolved[0]?.partitions[0]?.offset, cluster.committed(groupId)]).toEqual(['3', []])
  await admin.resetOffsets({ groupId, topic, earliest: true })
  const consumer = rig.consumer()
  await consumer.subscribe({ topic, fromBeginning: false })
  const seen: string[] = []
  await consumer.run({ eachMessage: async ({ message }) => void seen.push(message.offset) })
  await waitFor(() => seen.join() === '0,1,2')
})

test.each(['connected', 'running'])('describeGroup() over and over opens nothing new while %s', async (state) => {
  let sockets = 0
  const consumer = await rig.subscribed(
    {},
    {
      socketFactory({ host, port, onConnect }) {
        sockets++
        return connect({ host, port }, onConnect)
      },
    },
  )
  if (state === 'running') {
    cluster.produce(rig.topic, numbered(1))
    await consumer.run({ eachMessage: async () => {} })
    await waitFor(() => cluster.committed(rig.groupId).length > 0)
  }
  expect((await consumer.describeGroup()).state).toBe(state === 'running' ? 'Stable' : 'Dead')
  const before = sockets
  for (let count = 0; count < 50; count++) await consumer.describeGroup()
  expect(sockets).toBe(before)
})

// Each program runs on kafkajs and on odradek/kafkajs, and both must give the result that follows it.
import type { ICustomPartitioner, KafkaMessage, RecordMetadata } from 'odradek/kafkajs'
import { describeKafka, waitFor } from '../support/index.ts'
import { errorsOf, libraries, numbered, onBothLibraries, type Rig } from './harness.ts'

const EMPTY = { records: 0 }
const NO_RETRY = { retry: { retries: 0 } }

/** With kafkajs, whichever library wrote them. */
async function read(rig: Rig, count: number) {
  const consumer = await rig.subscribed({ groupId: `${rig.groupId}-reader` }, {}, libraries.kafkajs)
  const messages: (KafkaMessage & { partition: number })[] = []
  await consumer.run({ eachMessage: async ({ partition, message }) => void messages.push({ ...message, partition }) })
  await waitFor(() => messages.length >= count)
  return messages
}

const valuesOf = (messages: KafkaMessage[]) => messages.map(({ value }) => String(value))
const places = (results: RecordMetadata[]) =>
  results.map(({ partition, baseOffset }) => `${partition}@${baseOffset}`).sort()

describeKafka('kafkajs producer programs', (kafka) => {
  const both = onBothLibraries(kafka)

  both(
    'send writes keys, values, headers and timestamps, and reports each partition once',
    { partitions: 2, records: 1 },
    async (rig) => {
      const producer = await rig.producer()
      const headers = { a: '1', b: ['2', Buffer.from('3')] }
      const results = await producer.send({
        topic: rig.topic,
        compression: rig.library.CompressionTypes.GZIP,
        messages: [
          { partition: 1, key: 'k', value: Buffer.from('é'), headers, timestamp: '1700000000123' },
          { partition: 0, value: 'x' },
          { partition: 1, key: null, value: null, timestamp: '1700000000124' },
        ],
      })
      const messages = (await read(rig, 5)).filter(({ partition, offset }) => partition === 1 && offset !== '0')
      return {
        results: results
          .toSorted((a, b) => a.partition - b.partition)
          .map((each) => ({
            ...each,
            topicName: each.topicName === rig.topic,
            logStartOffset: undefined,
          })),
        messages: messages.map(({ key, value, headers, timestamp }) => ({ key, value, headers, timestamp })),
      }
    },
    {
      results: [0, 1].map((partition) => ({
        topicName: true,
        partition,
        errorCode: 0,
        baseOffset: '1',
        logAppendTime: '-1',
      })),
      messages: [
        {
          key: Buffer.from('k'),
          value: Buffer.from('é'),
          headers: { a: Buffer.from('1'), b: [Buffer.from('2'), Buffer.from('3')] },
          timestamp: '1700000000123',
        },
        { key: null, value: null, headers: {}, timestamp: '1700000000124' },
      ],
    },
  )

  both(
    'sendBatch merges the entries of a topic, and acks decides what comes back',
    EMPTY,
    async (rig) => {
      const { topic } = rig
      const other = `${topic}-other`
      await kafka.createTopic(other, { partitions: 1 })
      const { sendBatch, send } = await rig.producer()
      const entry = (name: string, value: string) => ({ topic: name, messages: [{ value }] })
      const batch = await sendBatch({ topicMessages: [entry(topic, 'a'), entry(other, 'b'), entry(topic, 'c')] })
      const results = [
        batch.map(({ topicName, baseOffset }) => `${topicName.replace(topic, 't')}@${baseOffset}`).sort(),
        places(await send({ ...entry(topic, 'd'), acks: 1 })),
        await send({ topic, messages: [] }),
        await sendBatch({}),
        await send({ ...entry(topic, 'e'), acks: 0 }),
      ]
      return [...results, valuesOf(await read(rig, 4))]
    },
    [['t-other@0', 't@0'], ['0@2'], [], [], [], ['a', 'c', 'd', 'e']],
  )

  for (const name of ['DefaultPartitioner', 'LegacyPartitioner', undefined] as const) {
    const keys = Array.from({ length: 60 }, (_, index) => `ké${'y'.repeat(index % 9)}${index * 7919}`)
    const partitionMetadata = Array(7).fill({ leader: 0 })
    const theirs = libraries.kafkajs.Partitioners[name ?? 'DefaultPartitioner']()
    both(
      `keys keep their partitions under ${name ?? 'no createPartitioner'}`,
      { partitions: 7, records: 0 },
      async (rig) => {
        const producer = await rig.producer({ createPartitioner: name && rig.library.Partitioners[name] })
        await producer.send({ topic: rig.topic, messages: keys.map((key) => ({ key, value: '' })) })
        return Object.fromEntries((await read(rig, keys.length)).map(({ key, partition }) => [key, partition]))
      },
      Object.fromEntries(
        keys.map((key) => [key, theirs({ topic: 't', partitionMetadata, message: { key, value: '' } })]),
      ),
    )
  }

  both(
    'a custom partitioner sees each message and the partitions, and has the last word',
    { partitions: 3, records: 0 },
    async (rig) => {
      const seen = new Set<string>()
      const createPartitioner: ICustomPartitioner = () => {
        return ({ topic, partitionMetadata, message }) => {
          seen.add(
            `${topic === rig.topic} ${partitionMetadata.length} ${Object.keys(partitionMetadata[0]!).sort().join()}`,
          )
          return Number(message.headers?.shard)
        }
      }
      const producer = await rig.producer({ createPartitioner })
      const messages = [2, 1, 2].map((shard) => ({ value: 'v', partition: 0, headers: { shard: `${shard}` } }))
      return [places(await producer.send({ topic: rig.topic, messages })), [...seen]]
    },
    [['1@0', '2@0'], ['true 3 isr,leader,offlineReplicas,partitionErrorCode,partitionId,replicas']],
  )

  both(
    'a transaction is read only if it commits, and plain sends go on beside it',
    EMPTY,
    async (rig) => {
      const { topic } = rig
      const producer = await rig.producer({ transactionalId: rig.groupId, idempotent: true, maxInFlightRequests: 1 })
      const aborted = await producer.transaction()
      await aborted.send({ topic, messages: [{ value: 'aborted' }] })
      await producer.send({ topic, messages: [{ value: 'plain' }] })
      const second = await errorsOf([() => producer.transaction()])
      await aborted.abort()
      const committed = await producer.transaction()
      await committed.sendBatch({ topicMessages: [{ topic, messages: [{ value: 'committed' }] }] })
      const active = [aborted.isActive(), committed.isActive()]
      await committed.commit()
      const late = await errorsOf([
        () => committed.send({ topic, messages: numbered(1) }),
        committed.commit,
        aborted.abort,
      ])
      return [
        valuesOf(await read(rig, 2)),
        [...active, committed.isActive(), producer.isIdempotent()],
        [...second, ...late],
      ]
    },
    [['plain', 'committed'], [false, true, false, true], Array(4).fill('KafkaJSNonRetriableError')],
  )

  both(
    'sendOffsets commits for a running consumer, whose uncommittedOffsets then empties',
    {},
    async (rig) => {
      const { topic, groupId } = rig
      const client = rig.kafka()
      const producer = await rig.producer({ transactionalId: groupId, idempotent: true }, client)
      const consumer = rig.own(client.consumer({ groupId, maxWaitTimeInMs: 100 }))
      await consumer.connect()
      await consumer.subscribe({ topic, fromBeginning: true })
      const seen: unknown[] = []
      await consumer.run({
        autoCommit: false,
        eachBatch: async ({ batch, resolveOffset, uncommittedOffsets }) => {
          resolveOffset(batch.lastOffset())
          const transaction = await producer.transaction()
          const before = uncommittedOffsets()
          await transaction.sendOffsets({ consumerGroupId: groupId, ...before })
          await transaction.commit()
          seen.push(before.topics[0]?.partitions[0]?.offset, uncommittedOffsets())
        },
      })
      await waitFor(() => seen.length > 0)
      return [...seen, await waitFor(async () => (await kafka.groupOffsets(groupId))[0]?.offset)]
    },
    ['5', { topics: [] }, 5n],
  )

  both(
    'a successor with the same transactional id fences the producer',
    EMPTY,
    async (rig) => {
      const { topic } = rig
      const begin = async (value: string) => {
        const transaction = await (await rig.producer({ transactionalId: rig.groupId, idempotent: true })).transaction()
        await transaction.send({ topic, messages: [{ value }] })
        return transaction
      }
      const [zombie, successor] = [await begin('zombie'), await begin('successor')]
      const errors = await errorsOf([zombie.commit])
      await successor.commit()
      return [errors, valuesOf(await read(rig, 1))]
    },
    [['KafkaJSProtocolError INVALID_PRODUCER_EPOCH'], ['successor']],
  )

  both(
    'events tell of connections and requests, and a producer can connect again',
    EMPTY,
    async (rig) => {
      const producer = rig.own(rig.kafka({ clientId: 'shop' }).producer())
      const { CONNECT, DISCONNECT, REQUEST } = producer.events
      const seen: string[] = []
      for (const name of [CONNECT, DISCONNECT]) producer.on(name, ({ type }) => seen.push(type))
      producer.on(
        REQUEST,
        ({ type, payload }) => payload.apiName === 'Produce' && seen.push(`${type} ${payload.clientId}`),
      )
      for (let round = 0; round < 2; round++) {
        await producer.connect()
        await producer.send({ topic: rig.topic, messages: numbered(1) })
        await producer.disconnect()
      }
      return [...seen]
    },
    Array(2).fill(['producer.connect', 'producer.network.request shop', 'producer.disconnect']).flat(),
  )

  both(
    'mistakes raise the same errors',
    EMPTY,
    async (rig) => {
      const { topic } = rig
      const messages = numbered(1)
      const producer = await rig.producer({ ...NO_RETRY, allowAutoTopicCreation: false })
      const idempotent = await rig.producer({ idempotent: true })
      return errorsOf([
        () => producer.send({ topic: '', messages }),
        () => producer.send({ topic } as never),
        () => producer.send({ topic, messages: [{ key: 'k' } as never] }),
        () => producer.transaction(),
        () => producer.on('nothing' as never, () => {}),
        () => idempotent.send({ topic, messages, acks: 1 }),
        () => rig.kafka().producer({ idempotent: true, ...NO_RETRY }),
        () => rig.kafka().producer().send({ topic, messages }),
        () => idempotent.send({ topic, messages: [{ value: Buffer.alloc(2_000_000) }] }),
        () =>
          rig
            .producer({ allowAutoTopicCreation: false }, rig.kafka(NO_RETRY))
            .then(({ send }) => send({ topic: `${topic}-missing`, messages })),
      ])
    },
    [
      ...Array(7).fill('KafkaJSNonRetriableError'),
      'KafkaJSError',
      'KafkaJSProtocolError MESSAGE_TOO_LARGE',
      'KafkaJSNumberOfRetriesExceeded',
    ],
  )
})

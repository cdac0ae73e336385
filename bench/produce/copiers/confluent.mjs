import { once } from 'node:events'
import { promisify } from 'node:util'
import confluent from '@confluentinc/kafka-javascript'
import { librdkafkaConfig } from '../clients/librdkafka.mjs'

export async function copy(job, committed) {
  const { brokers, groupId, from, topic, settings } = job
  const common = { 'bootstrap.servers': brokers, 'retry.backoff.ms': 2 }
  const producer = new confluent.Producer({
    ...common,
    ...librdkafkaConfig(job),
    'transactional.id': groupId,
    'queue.buffering.max.messages': 0,
  })
  const consumer = new confluent.KafkaConsumer(
    { ...common, 'group.id': groupId, 'enable.auto.commit': false, 'fetch.queue.backoff.ms': 2 },
    { 'auto.offset.reset': 'earliest' },
  )
  await Promise.all([producer, consumer].map((client) => once(client.connect(), 'ready')))
  const call = (client, method, ...args) => promisify(client[method].bind(client))(...args)
  producer.setPollInBackground(true)
  await call(producer, 'initTransactions', 10_000)
  consumer.subscribe([from])
  for (;;) {
    const next = new Map()
    await call(producer, 'beginTransaction')
    for (const end = performance.now() + settings.transactionMs; performance.now() < end || next.size === 0; ) {
      for (const { partition, offset, key, value } of await call(consumer, 'consume', 1000)) {
        producer.produce(topic, null, value, key)
        next.set(partition, offset + 1)
      }
    }
    const offsets = Array.from(next, ([partition, offset]) => ({ topic: from, partition, offset }))
    await call(producer, 'sendOffsetsToTransaction', offsets, consumer, 10_000)
    await call(producer, 'commitTransaction', 10_000)
    for (const [partition, offset] of next) committed(partition, offset)
  }
}

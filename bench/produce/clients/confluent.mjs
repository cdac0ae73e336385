import { once } from 'node:events'
import confluent from '@confluentinc/kafka-javascript'
import { librdkafkaConfig } from './librdkafka.mjs'

/** The raw API, which is faster than the package's KafkaJS-style one. */
export async function open(job) {
  const { brokers, topic } = job
  const producer = new confluent.Producer({ ...librdkafkaConfig(job), 'bootstrap.servers': brokers, dr_cb: true })
  producer.on('delivery-report', (error, { opaque: call }) => {
    if (error) throw error
    if (--call.left === 0) call.resolve()
  })
  producer.connect()
  await once(producer, 'ready')
  producer.setPollInBackground(true)
  return {
    record: (key, value) => ({ key, value }),
    sendMany: (records) =>
      new Promise((resolve) => {
        const call = { left: records.length, resolve }
        for (const { key, value } of records) producer.produce(topic, null, value, key, undefined, call)
      }),
  }
}

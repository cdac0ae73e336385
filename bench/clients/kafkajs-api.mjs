import { valueBytes } from './common.mjs'

/** One program for kafkajs and for `odradek/kafkajs`. */
export async function runKafkajs(consumer, job, take, runOptions) {
  const { json, withHeaders } = job
  const handle = (topic, partition, { key, value, headers }) =>
    take(topic, partition, key, json ? JSON.parse(value.toString()) : value, withHeaders ? valueBytes(headers) : 0)
  const handlers = {
    eachMessage: async ({ topic, partition, message }) => handle(topic, partition, message),
    eachBatch: async ({ batch }) => {
      for (const message of batch.messages) handle(batch.topic, batch.partition, message)
    },
  }
  const { way = 'eachBatch' } = job.settings
  await consumer.connect()
  await consumer.subscribe({ topics: job.topics, fromBeginning: job.from === 'earliest' })
  await consumer.run({ ...runOptions, [way]: handlers[way] })
}

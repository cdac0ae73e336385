import { KafkaClient } from 'kafka-crab-js'
import { librdkafkaConfig } from './librdkafka.mjs'

export async function open(job) {
  const { brokers, topic } = job
  const client = new KafkaClient({ brokers, clientId: 'bench', logLevel: 'error', diagnostics: false })
  const producer = client.createProducer({ configuration: librdkafkaConfig(job) })
  return {
    record: (key, payload) => ({ key, payload }),
    sendMany: (messages) => producer.send({ topic, messages }),
  }
}

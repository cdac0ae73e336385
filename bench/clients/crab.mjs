import { KafkaClient } from 'kafka-crab-js'
import { librdkafkaConfig, valueBytes } from './common.mjs'

export async function consume(job, take) {
  const { json, withHeaders } = job
  const { batchRecords } = job.settings
  const client = new KafkaClient({ brokers: job.brokers, clientId: 'bench', logLevel: 'error', diagnostics: false })
  const { consumer, stream } = client.createWebStreamConsumer({
    groupId: job.groupId,
    enableAutoCommit: false,
    ...(batchRecords > 1 ? { batchSize: batchRecords, batchTimeout: 2 } : { serialPrefetchSize: 1 }),
    configuration: librdkafkaConfig(job),
  })
  await consumer.subscribe(job.topics.map((topic) => ({ topic })))
  for await (const read of stream) {
    for (const { topic, partition, key, payload, headers } of batchRecords > 1 ? read : [read]) {
      take(
        topic,
        partition,
        key,
        json ? JSON.parse(payload.toString()) : payload,
        withHeaders ? valueBytes(headers) : 0,
      )
    }
  }
  // Also keeps the consumer referenced: once it is collected, its stream stops.
  await consumer.disconnect()
}

import { once } from 'node:events'
import { promisify } from 'node:util'
import confluent from '@confluentinc/kafka-javascript'
import { librdkafkaConfig, valueBytes } from './common.mjs'

/** The raw API, which is twice as fast as the package's KafkaJS-style one. */
export async function consume(job, take) {
  const { json, withHeaders } = job
  const { 'auto.offset.reset': reset, ...config } = librdkafkaConfig(job)
  const consumer = new confluent.KafkaConsumer(
    { ...config, 'bootstrap.servers': job.brokers, 'group.id': job.groupId, 'enable.auto.commit': false },
    { 'auto.offset.reset': reset },
  )
  consumer.connect()
  await once(consumer, 'ready')
  consumer.subscribe(job.topics)
  const next = promisify(consumer.consume.bind(consumer))
  for (;;) {
    for (const { topic, partition, key, value, headers } of await next(job.settings.batchRecords)) {
      let headerBytes = 0
      if (withHeaders) for (const header of headers) headerBytes += valueBytes(header)
      take(topic, partition, key, json ? JSON.parse(value.toString()) : value, headerBytes)
    }
  }
}

import { createKafkaClient } from 'kafka-ts'
import { addresses, KB, tlsOptions, valueBytes } from './common.mjs'

export async function consume(job, take) {
  const { json, withHeaders } = job
  const { partitionKb, fetchKb } = job.settings
  await createKafkaClient({ bootstrapServers: addresses(job), ssl: tlsOptions(job) }).startConsumer({
    topics: job.topics,
    // It is fastest outside a group, where it commits nothing.
    ...(job.groupProtocol && { groupId: job.groupId, groupProtocol: job.groupProtocol }),
    fromBeginning: job.from === 'earliest',
    partitionMaxBytes: partitionKb * KB,
    maxBytes: fetchKb * KB,
    maxWaitMs: 100,
    onBatch: (messages) => {
      for (const { topic, partition, key, value, headers } of messages) {
        take(topic, partition, key, json ? JSON.parse(value) : value, withHeaders ? valueBytes(headers) : 0)
      }
    },
  })
}

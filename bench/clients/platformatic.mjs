import { Consumer } from '@platformatic/kafka'
import { KB, tlsOptions } from './common.mjs'

function valueBytes(entries) {
  let bytes = 0
  for (const entry of entries) bytes += entry[1].length
  return bytes
}

export async function consume(job, take) {
  const { json, withHeaders } = job
  const { partitionKb, fetchKb, highWaterMark, autocommit } = job.settings
  const consumer = new Consumer({
    clientId: 'bench',
    groupId: job.groupId,
    bootstrapBrokers: job.brokers.split(','),
    ...(job.caFile && { tls: tlsOptions(job) }),
    ...(job.groupProtocol && { groupProtocol: job.groupProtocol }),
  })
  const stream = await consumer.consume({
    topics: job.topics,
    mode: job.from,
    maxBytesPerPartition: partitionKb * KB,
    maxBytes: fetchKb * KB,
    maxWaitTime: 100,
    highWaterMark,
    autocommit,
  })
  stream.on('data', ({ topic, partition, key, value, headerEntries }) =>
    take(
      topic,
      partition,
      key,
      json ? JSON.parse(value.toString()) : value,
      withHeaders ? valueBytes(headerEntries) : 0,
    ),
  )
}

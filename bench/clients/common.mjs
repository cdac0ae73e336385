// Every adapter exports `consume(job, take)`, and calls `take(topic, partition, key, value, headerBytes)` per record.
import { readFileSync } from 'node:fs'

export const KB = 1024

export function tlsOptions(job) {
  return job.caFile ? { ca: readFileSync(job.caFile) } : undefined
}

export function addresses(job) {
  return job.brokers.split(',').map((address) => {
    const { hostname, port } = new URL(`kafka://${address}`)
    return { host: hostname, port: Number(port) }
  })
}

/** The total length of the values in an object of headers. */
export function valueBytes(headers) {
  let bytes = 0
  for (const name in headers) bytes += headers[name].length
  return bytes
}

/** Shared by the two clients that wrap librdkafka. */
export function librdkafkaConfig(job) {
  const { partitionKb, fetchKb, queuedRecords } = job.settings
  return {
    'auto.offset.reset': job.from,
    'max.partition.fetch.bytes': partitionKb * KB,
    'fetch.max.bytes': Math.max(fetchKb * KB, 1_000_000),
    'queued.min.messages': queuedRecords,
    'fetch.queue.backoff.ms': 2,
    'fetch.wait.max.ms': 100,
    ...(job.groupProtocol === 'consumer' && { 'group.protocol': 'consumer' }),
    ...(job.caFile && { 'security.protocol': 'ssl', 'ssl.ca.location': job.caFile }),
  }
}

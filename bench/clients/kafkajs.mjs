import zlib from 'node:zlib'
import kafkajs from 'kafkajs'
import { KB, tlsOptions } from './common.mjs'
import { runKafkajs } from './kafkajs-api.mjs'

const XERIAL_HEADER_BYTES = 16

/** kafkajs brings only gzip, and leaves the rest to plug-ins. */
const plugIns = {
  snappy: async () => {
    const { uncompressSync } = await import('snappy')
    return (bytes) => {
      const blocks = []
      for (let at = XERIAL_HEADER_BYTES; at < bytes.length; at += 4 + bytes.readInt32BE(at)) {
        blocks.push(uncompressSync(bytes.subarray(at + 4, at + 4 + bytes.readInt32BE(at))))
      }
      return Buffer.concat(blocks)
    }
  },
  lz4: async () => (await import('lz4-napi')).decompressFrameSync,
  zstd: async () => zlib.zstdDecompressSync,
}

export async function consume(job, take) {
  const { Kafka, CompressionCodecs, CompressionTypes, logLevel } = kafkajs
  const decompress = await plugIns[job.compression]?.()
  for (const type of [CompressionTypes.Snappy, CompressionTypes.LZ4, CompressionTypes.ZSTD]) {
    CompressionCodecs[type] = () => ({ decompress })
  }
  const { partitionKb, fetchKb, concurrency } = job.settings
  const kafka = new Kafka({ brokers: job.brokers.split(','), ssl: tlsOptions(job), logLevel: logLevel.ERROR })
  const consumer = kafka.consumer({
    groupId: job.groupId,
    maxBytesPerPartition: partitionKb * KB,
    maxBytes: fetchKb * KB,
    maxWaitTimeInMs: 100,
  })
  await runKafkajs(consumer, job, take, { autoCommit: false, partitionsConsumedConcurrently: concurrency })
}

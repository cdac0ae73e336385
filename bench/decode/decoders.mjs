// Each decoder takes the bytes of one partition of a fetch response, and calls `take(key, value, headerBytes)` for
// each record. Peers are entered at their record-batch decoder, below the layers that build their message objects.
// None of them verifies the checksum.
const peer = (path) => import(new URL(`../node_modules/${path}`, import.meta.url))

function headerBytes(headers, valueKey) {
  let bytes = 0
  for (let i = 0; i < headers.length; i++) bytes += headers[i][valueKey].length
  return bytes
}

async function odradek(json, take, checkCrc) {
  const { BatchReader, jsonSlicer, scanBatches } = await import('../../dist/protocol/records/index.js')
  const value = json ? jsonSlicer : undefined
  const settings = { checkCrc }
  const deliver = (records) => {
    for (const record of records) take(record.key, record.value, headerBytes(record.headers, 'value'))
  }
  return async (bytes) => {
    scanBatches(bytes)
    const reader = new BatchReader(bytes, { topic: 'events', partition: 0, fromOffset: 0n, aborted: null }, settings)
    while (!reader.done) {
      const inflating = reader.inflateAhead(1024 * 1024)
      if (inflating) await inflating
      const records = []
      reader.read(records, 500, 256 * 1024, undefined, value)
      deliver(records)
    }
  }
}

export const decoders = {
  odradek: ({ json }, take) => odradek(json, take, true),
  'odradek, no checksum': ({ json }, take) => odradek(json, take, false),

  async '@platformatic/kafka'({ json }, take) {
    const { Reader, readRecordsBatches } = await import('@platformatic/kafka')
    return (bytes) => {
      for (const { records } of readRecordsBatches(Reader.from(bytes))) {
        for (const { key, value, headers } of records)
          take(key, json ? JSON.parse(value.toString()) : value, headerBytes(headers, 1))
      }
    }
  },

  async 'kafka-ts'({ json }, take) {
    const { decodeRecordBatch, withDecompressions } = await peer('kafka-ts/dist/api/fetch/common.js')
    const { Decoder } = await peer('kafka-ts/dist/utils/decoder.js')
    return async (bytes) => {
      const batches = await withDecompressions((pending) =>
        decodeRecordBatch(new Decoder(bytes), bytes.length, pending),
      )
      for (const { records } of batches) {
        for (const { key, value, headers } of records)
          take(key, json ? JSON.parse(value) : value, headerBytes(headers, 'value'))
      }
    }
  },

  async kafkajs({ json }, take) {
    const { default: decodeBatch } = await peer('kafkajs/src/protocol/recordBatch/v0/decoder.js')
    const { default: Decoder } = await peer('kafkajs/src/protocol/decoder.js')
    return async (bytes) => {
      for (const decoder = new Decoder(bytes); decoder.canReadBytes(1); ) {
        for (const { key, value, headers } of (await decodeBatch(decoder)).records) {
          take(key, json ? JSON.parse(value.toString()) : value, headerBytes(Object.entries(headers), 1))
        }
      }
    }
  },
}

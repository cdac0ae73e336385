// The limit: the same fetches into fresh memory, with no group, no checksum and no decoding.
import { once } from 'node:events'
import net from 'node:net'
import tls from 'node:tls'
import { decodeResponse, encodeRequest, Fetch, KafkaCode } from '../../dist/protocol/index.js'
import { addresses, KB, tlsOptions } from './common.mjs'

const VERSION = 12

async function connect(job, address) {
  let frame = Buffer.alloc(4)
  let filled = 0
  let deliver
  const callback = (bytes) => {
    filled += bytes
    if (filled < frame.length) return
    const isPrefix = frame.length === 4
    if (!isPrefix) deliver(frame)
    frame = Buffer.allocUnsafeSlow(isPrefix ? frame.readInt32BE(0) : 4)
    filled = 0
  }
  const onread = { buffer: () => frame.subarray(filled), callback }
  const socket = (job.caFile ? tls : net).connect({ ...address, ...tlsOptions(job), noDelay: true, onread })
  await once(socket, job.caFile ? 'secureConnect' : 'connect')
  return async (body) => {
    socket.write(encodeRequest(Fetch, VERSION, { correlationId: 0, clientId: 'bench' }, body))
    const response = await new Promise((resolve) => {
      deliver = resolve
    })
    return decodeResponse(Fetch, VERSION, response).body
  }
}

function lastWholeOffset(bytes) {
  let last = -1
  for (let at = 0; at + 12 <= bytes.length; ) {
    const end = at + 12 + bytes.readInt32BE(at + 8)
    if (end > bytes.length) break
    last = at
    at = end
  }
  return last < 0 ? undefined : bytes.readBigInt64BE(last) + BigInt(bytes.readInt32BE(last + 23))
}

async function readBroker(job, address, count) {
  const send = await connect(job, address)
  const partitionMaxBytes = job.settings.partitionKb * KB
  const cursors = () =>
    Array.from({ length: job.partitions }, (_, partition) => ({ partition, fetchOffset: 0n, partitionMaxBytes }))
  const topics = new Map(job.topics.map((topic) => [topic, { topic, partitions: cursors() }]))
  for (;;) {
    const { responses } = await send({ maxWaitMs: 100, minBytes: 1, topics: [...topics.values()] })
    for (const { topic, partitions } of responses) {
      for (const { partitionIndex, errorCode, records } of partitions) {
        // Each broker is asked for every partition, and serves those that it leads.
        if (errorCode === KafkaCode.NOT_LEADER_OR_FOLLOWER) continue
        const last = records ? lastWholeOffset(records) : undefined
        if (last === undefined) continue
        const cursor = topics.get(topic).partitions[partitionIndex]
        count(Number(last + 1n - cursor.fetchOffset))
        cursor.fetchOffset = last + 1n
      }
    }
  }
}

export async function consume(job, count) {
  await Promise.all(addresses(job).map((address) => readBroker(job, address, count)))
}

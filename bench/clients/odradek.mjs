import { Writable } from 'node:stream'
import { Consumer, json, ShareConsumer } from '../../dist/index.js'
import { tlsOptions } from './common.mjs'
import { features } from './odradek-features.mjs'

function valueBytes(headers) {
  let bytes = 0
  for (const header of headers) bytes += header.value.length
  return bytes
}

export async function consume(job, take) {
  const { brokers, groupId, topics, withHeaders } = job
  const { way = 'batches', options, runOptions } = job.settings
  const feature = await features[job.settings.feature]?.(job)
  const consumer = new (job.share ? ShareConsumer : Consumer)({
    brokers,
    groupId,
    topics,
    ...options,
    ...(job.from === 'latest' && { from: 'latest' }),
    ...(job.groupProtocol && { groupProtocol: job.groupProtocol }),
    ...(job.caFile && { tls: tlsOptions(job) }),
    ...(job.json && { deserializers: { value: json() } }),
    ...(job.onAssigned && { onAssigned: job.onAssigned }),
    ...feature?.options,
  })
  feature?.attach?.(consumer)
  const handle = (record) =>
    take(record.topic, record.partition, record.key, record.value, withHeaders ? valueBytes(record.headers) : 0)
  const handleAll = (records) => {
    for (const record of records) handle(record)
  }
  const write = (record, _encoding, done) => {
    handle(record)
    done()
  }

  if (way === 'batches') for await (const batch of consumer.batches()) handleAll(batch.records)
  else if (way === 'poll') for (;;) handleAll(await consumer.poll(1000))
  else if (way === 'records') for await (const record of consumer) handle(record)
  else if (way === 'pipe') await consumer.pipeTo(new Writable({ objectMode: true, write }))
  else await consumer.run({ ...runOptions, eachRecord: async (record) => handle(record) })
}

// Reads a backlog, and times it from the first message to the last.
import { finish, input as job, startClock } from '../shared/measure.mjs'
import { clientOf } from './library.mjs'

const { topic, count, way, config, run } = job
const consumer = (await clientOf(job)).consumer({ groupId: `${topic}-${process.pid}`, ...config })
let clock
let records = 0
let bytes = 0

function take({ value }) {
  clock ??= startClock()
  bytes += value.length
  if (++records === count) finish({ records, bytes, ...clock() })
}

const handlers = {
  eachMessage: async ({ message }) => take(message),
  eachBatch: async ({ batch }) => {
    for (const message of batch.messages) take(message)
  },
}
await consumer.connect()
await consumer.subscribe({ topic, fromBeginning: true })
await consumer.run({ ...run, [way]: handlers[way] })

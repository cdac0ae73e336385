// Posts records to a bulk endpoint, 500 at a time or after a second. The handler awaits each write, so nothing is
// committed before the sink has it. A buffer of your own, flushed by a timer, would lose its records in a crash.
import { Consumer, json } from 'odradek'

const sinkUrl = process.env.SINK_URL ?? 'http://localhost:8080/bulk'

const consumer = new Consumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  groupId: process.env.GROUP_ID ?? 'warehouse',
  topics: process.env.TOPIC ?? 'orders',
  deserializers: { value: json() },
})
process.once('SIGTERM', () => consumer.stop())

await consumer.run({
  maxRecords: 500,
  maxWaitMs: 1000,
  concurrency: 4,
  retry: { attempts: 10 },
  async eachBatch({ topic, partition, records }, { signal }) {
    // A write can be repeated, so each row has an id by which the sink knows a repeat.
    const rows = records.map(({ offset, value }) => ({ id: `${topic}-${partition}-${offset}`, value }))
    const headers = { 'content-type': 'application/json' }
    const response = await fetch(sinkUrl, { method: 'POST', headers, body: JSON.stringify(rows), signal })
    const answer = await response.text()
    if (!response.ok) throw new Error(`The sink answered ${response.status}: ${answer}`)
    console.log(`wrote ${rows.length} rows`)
  },
})

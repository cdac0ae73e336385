// Sends keyed messages for a while, `perCall` in a call and `calls` at a time. Each call is awaited until acknowledged.
import { setTimeout as sleep } from 'node:timers/promises'
import { finish, input as job, startClock } from '../shared/measure.mjs'
import { clientOf } from './library.mjs'

const { topic, perCall, calls } = job
const samples = Array.from({ length: 4096 }, (_, n) => ({
  key: Buffer.from(`customer-${n * 7919}`),
  value: Buffer.alloc(100, `${n} `),
}))
const producer = (await clientOf(job)).producer()
let made = 0
let total = 0
let stopping = false

async function keepSending() {
  while (!stopping) {
    const messages = []
    for (let left = perCall; left > 0; left--) {
      const { key, value } = samples[made++ % samples.length]
      messages.push({ key, value })
    }
    await producer.send({ topic, messages })
    total += perCall
  }
}

await producer.connect()
const senders = Promise.all(Array.from({ length: calls }, keepSending))
await sleep(700)
const before = total
const clock = startClock()
await sleep(1000)
const result = { records: total - before, ...clock() }
stopping = true
await senders
finish({ ...result, total })

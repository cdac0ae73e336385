// One client writes for a while, in calls of one size, so many at a time. Every call is awaited until acknowledged.
import { finish, input as job, startClock } from '../shared/measure.mjs'

const DISTINCT = 4096
const WORDS = ['order', 'paid', 'shipped', 'basket', 'refund', 'express', 'standard', 'gift', 'return', 'pending']

/** JSON of `bytes` bytes, which compresses about as events do. */
function valueOf(bytes) {
  const word = () => WORDS[Math.floor(Math.random() * WORDS.length)]
  let text = '{'
  while (text.length < bytes)
    text += `"${word()}":${Math.random() < 0.5 ? `"${word()}"` : Math.floor(Math.random() * 1e6)},`
  return `${text.slice(0, bytes - 1)}}`
}

const client = await import(`./clients/${job.client}.mjs`)
const { record, sendMany, sendOne = (one) => sendMany([one]) } = await client.open(job)
// Through a Buffer either way, which leaves V8 a flat string.
const typed = (text) => (job.text || client.wantsText ? Buffer.from(text).toString() : Buffer.from(text))
const keys = Array.from({ length: DISTINCT }, (_, n) => typed(`customer-${(n * 7919) % 1_000_000}`))
const values = keys.map(() => typed(valueOf(job.valueBytes)))

let made = 0
let acknowledged = 0
let stopping = false
const next = () => record(keys[made % DISTINCT], values[made++ % DISTINCT])

async function keepSending() {
  while (!stopping) {
    if (job.perCall === 1) await sendOne(next())
    else {
      const records = []
      for (let n = 0; n < job.perCall; n++) records.push(next())
      await sendMany(records)
    }
    acknowledged += job.perCall
  }
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))

await sendMany([next()])
acknowledged++
const senders = Promise.all(Array.from({ length: job.calls }, keepSending))
await sleep(job.warmUpMs)
const before = acknowledged
const clock = startClock()
await sleep(job.windowMs)
const result = { records: acknowledged - before, ...clock() }
stopping = true
await senders
finish({ ...result, total: acknowledged }, ['confluent', 'crab'].includes(job.client))

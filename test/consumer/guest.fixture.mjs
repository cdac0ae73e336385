// Run by guest.test.ts. It closes its consumer when standard input ends, and never calls process.exit.
import { getEventListeners } from 'node:events'
import { Consumer } from 'odradek'

const [state, brokers] = process.argv.slice(2)
const options = { brokers, groupId: 'billing', topics: 'orders', logger: { warn() {}, error: console.error } }

if (state === 'idle') await idle()
else await closeOnRequest()

async function idle() {
  const { signal } = new AbortController()
  const pace = { fetch: { maxWaitMs: 1 }, heartbeatIntervalMs: 2, autoCommitIntervalMs: 1, signal }
  const consumers = Array.from(
    { length: 4 },
    (_, n) => new Consumer({ ...options, ...pace, groupId: `g${n}`, signal: n ? undefined : signal }),
  )
  const [polled, ...others] = consumers
  const reads = others.map((consumer) => consumer.run({ eachRecord() {}, concurrency: 4 }))
  const fetches = () => consumers.reduce((sum, consumer) => sum + consumer.stats().fetches, 0)
  async function heapAfter(count) {
    const end = fetches() + count
    while (fetches() < end) await polled.poll(1)
    globalThis.gc()
    return process.memoryUsage().heapUsed
  }
  // Compiled code grows the heap now and then. A leak grows it in every round.
  const growths = []
  for (let before = await heapAfter(1000); growths.length < 6 && !(growths.at(-1) < 50); ) {
    const heap = await heapAfter(1000)
    growths.push((heap - before) / 1000)
    before = heap
  }
  const listeners = getEventListeners(signal, 'abort').length
  console.log(JSON.stringify({ bytesPerFetch: Math.min(...growths), listeners }))
  await Promise.all([...consumers.map((consumer) => consumer.close()), ...reads])
}

async function closeOnRequest() {
  const consumer = new Consumer({
    ...options,
    closeTimeoutMs: 50,
    requestTimeoutMs: 600_000,
    connectTimeoutMs: 600_000,
  })
  consumer.on('request', ({ error }) => error && console.log('request failed'))
  process.stdin.resume().on('end', () => void consumer.close())
  await consumer.run({
    minRecords: 2,
    maxRecords: 2,
    maxWaitMs: 600_000,
    retry: { backoffMs: 600_000 },
    eachBatch() {
      console.log('handling')
      if (state === 'retry delay') throw new Error('not yet')
      if (state === 'paused fill') setImmediate(() => consumer.pause())
      return state === 'handler' && new Promise(() => {})
    },
  })
  console.log('closed')
}

// The other side of http.mjs: a request every 2 ms, whether or not earlier ones have been answered.
import { Agent, get } from 'node:http'
import { createHistogram } from 'node:perf_hooks'

const agent = new Agent({ keepAlive: true })
const delays = createHistogram()

function request() {
  const sentAt = process.hrtime.bigint()
  return new Promise((resolve) => {
    get({ host: '127.0.0.1', port: Number(process.argv[2]), agent }, (response) =>
      response.resume().on('end', () => resolve(process.hrtime.bigint() - sentAt)),
    )
  })
}

// Opens the connections, and gets both sides compiled.
for (let round = 0; round < 30; round++) await Promise.all(Array.from({ length: 20 }, request))

const open = []
let timer
process.on('disconnect', () => process.exit())
process.on('message', async (command) => {
  if (command === 'start') {
    timer = setInterval(() => open.push(request()), 2)
    return
  }
  clearInterval(timer)
  for (const delay of await Promise.all(open)) delays.record(delay)
  process.send({ p50Ms: delays.percentile(50) / 1e6, p99Ms: delays.percentile(99) / 1e6 })
})
process.send('ready')

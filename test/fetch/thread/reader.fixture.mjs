// Reads until records have come through a thread, or for some fetches if none is expected, and closes.
import { Consumer } from '../../../dist/index.js'

const report = { threads: 0, warnings: [] }
let verified = 0
process.on('worker', (worker) => {
  report.threads++
  worker.on('message', (message) => message.verified && verified++)
})
const consumer = new Consumer({ brokers: process.env.BROKERS, topics: ['t'], threads: 2 })
consumer.on('warning', ({ message }) => report.warnings.push(message))
let next = 0n
for await (const { offset } of consumer) {
  if (offset !== next++) throw new Error(`Offset ${offset} is out of turn`)
  if (process.env.EXPECT_THREADS ? verified > 10 : next > 200n) break
}
await consumer.close()
console.log(JSON.stringify(report))

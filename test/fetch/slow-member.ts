// A member with a slow handler, for tests to kill. It prints each record that it finishes, and each commit.
import { setTimeout } from 'node:timers/promises'
import { Consumer } from 'odradek'

const { ordering, stuckAt, ...options } = JSON.parse(process.argv[2]!)
const consumer = new Consumer({
  autoCommitIntervalMs: 50,
  sessionTimeoutMs: 3000,
  heartbeatIntervalMs: 200,
  ...options,
})
consumer.on('commit', () => console.log('commit', consumer.stats().fetchedBytes))

let handled = 0
async function eachRecord({ partition, offset }): Promise<void> {
  // Stuck on one record while others go on, and then on all: however late the kill comes, there is work left.
  if ((partition === 0 && offset === BigInt(stuckAt)) || ++handled > 600) await new Promise(() => {})
  await setTimeout(Number(offset % 3n))
  // Output to a full pipe queues in the process, and would die with it after the record was committed.
  await new Promise((written) => process.stdout.write(`done ${partition} ${offset}\n`, written))
}

if (ordering) await consumer.run({ eachRecord, ordering, concurrency: 16 })
else for await (const record of consumer) await eachRecord(record)

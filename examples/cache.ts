// Rebuilds a cache from a compacted topic, and keeps it current. Type a key to look it up; Ctrl-D ends.
import { createInterface } from 'node:readline'
import { Consumer, string } from 'odradek'

const cache = new Map<string, Buffer>()

// No group: every instance needs every partition, from its beginning, at each start.
const consumer = new Consumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  topics: process.env.TOPIC ?? 'prices',
  deserializers: { key: string() },
})

const following = consumer.run({
  eachRecord({ key, value }) {
    if (key === null) return
    // A null value is a tombstone: the key was deleted.
    if (value === null) cache.delete(key)
    // A value is a view of a whole fetch response, which only a copy lets go of.
    else cache.set(key, Buffer.from(value))
  },
})

async function serve(): Promise<void> {
  await consumer.caughtUp()
  console.log(`ready with ${cache.size} keys`)
  for await (const key of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify({ key, value: cache.get(key)?.toString() ?? null }))
  }
  consumer.stop()
}

// If reading fails, so does the program: it must not go on serving a stale cache.
await Promise.all([following, serve()])

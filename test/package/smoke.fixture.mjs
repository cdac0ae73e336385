// A short tour of the built package, for any runtime: a group reads every codec and commits, and a producer writes the counts.
import process from 'node:process'
import { Consumer, groupLag, Producer } from 'odradek'

const { topics, groupId, ...connection } = JSON.parse(process.argv[2])
const zstd = 'zstdDecompressSync' in process.getBuiltinModule('node:zlib')
const readable = topics.filter((topic) => zstd || topic !== 'zstd')
const counts = Object.fromEntries(readable.map((topic) => [topic, 0]))

const consumer = new Consumer({ ...connection, groupId, topics: readable, until: 'end' })
await consumer.run({
  eachRecord({ topic, value }) {
    const expected = counts[topic]++
    if (parseInt(value.toString('latin1', 0, 12)) !== expected) throw new Error(`${topic} is wrong at ${expected}`)
  },
})
const lag = (await groupLag({ ...connection, groupId })).map((partition) => Number(partition.lag))
const producer = new Producer({ ...connection, compression: 'lz4' })
await producer.send({ topic: 'counts', key: groupId, value: JSON.stringify(counts) })
await producer.close()
console.log(JSON.stringify({ counts, lag }))

// Takes three records and never finishes them.
import { ShareConsumer } from '../../src/index.ts'

const [brokers = '', name = ''] = process.argv.slice(2)
await new ShareConsumer({ brokers, groupId: name, topics: name }).run({
  concurrency: 3,
  eachRecord: ({ offset }) => new Promise(() => console.log(`holding ${offset}`)),
})

// Each record takes effect exactly once, because its effect and its offset are stored in one database transaction.
// The group's own commits go on, but only so that lag can be watched: the database says where to start.
import { Consumer, json } from 'odradek'
import { FileDatabase } from './file-database.ts'

const database = new FileDatabase(process.env.DATABASE ?? 'ledger.json', {
  totals: { orders: 0, cents: 0 },
  nextOffsets: {} as Record<string, string>,
})

const consumer = new Consumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  groupId: process.env.GROUP_ID ?? 'ledger',
  topics: process.env.TOPIC ?? 'orders',
  // With this set, a restart after a crash does not wait for the old session to time out.
  instanceId: process.env.INSTANCE_ID,
  deserializers: { value: json<{ cents: number }>() },
  async onAssigned(partitions) {
    const { nextOffsets } = await database.read()
    for (const { topic, partition } of partitions) {
      const stored = nextOffsets[`${topic}-${partition}`]
      consumer.seek({ topic, partition, offset: stored === undefined ? 'earliest' : BigInt(stored) })
    }
  },
})
process.once('SIGTERM', () => consumer.stop())

for await (const { topic, partition, records } of consumer.batches({ maxRecords: 100 })) {
  const row = `${topic}-${partition}`
  await database.transaction(({ totals, nextOffsets }) => {
    // In SQL, lock this row: a member that has lost the partition, and does not know yet, may be writing too.
    const nextOffset = BigInt(nextOffsets[row] ?? 0)
    for (const { offset, value } of records) {
      if (offset < nextOffset) continue
      totals.orders++
      totals.cents += value?.cents ?? 0
      nextOffsets[row] = String(offset + 1n)
    }
  })
  console.log(`stored ${row} from offset ${records[0]?.offset}`)
}

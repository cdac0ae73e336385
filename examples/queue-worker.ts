// Works through the topic "orders" as a queue. Start as many of these as you like, even on one partition.
// A new group starts at the end of the topic: docs/share-groups.md says how to change that.
import { json, ShareConsumer } from 'odradek'

const consumer = new ShareConsumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  groupId: process.env.GROUP_ID ?? 'shipping',
  topics: process.env.TOPIC ?? 'orders',
  deserializers: { value: json<{ id?: number }>() },
})
process.once('SIGTERM', () => consumer.stop())
process.once('SIGINT', () => consumer.stop())

await consumer.run({
  concurrency: 8,
  // Returning accepts the record. Throwing releases it, after a backoff, for another delivery.
  eachRecord: async (record) => {
    const id = record.value?.id
    if (typeof id !== 'number') return consumer.reject(record)
    console.log(`shipped order ${id} (delivery ${record.deliveryCount})`)
  },
})

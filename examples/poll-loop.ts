// The classic first consumer: subscribe, print assignments, poll, commit each record by hand, stop on Ctrl-C.
import { Consumer, string, type TopicPartition } from 'odradek'

const names = (partitions: TopicPartition[]): string =>
  partitions.map((each) => `${each.topic}-${each.partition}`).join(' ')

const consumer = new Consumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  groupId: process.env.GROUP_ID ?? 'tutorial',
  autoCommit: false,
  deserializers: { key: string(), value: string() },
  onAssigned: (partitions) => console.log('assigned', names(partitions)),
  onRevoked: (partitions) => console.log('revoked', names(partitions)),
})
consumer.subscribe([process.env.TOPIC ?? 'orders'])
process.once('SIGINT', () => consumer.stop())

try {
  while (!consumer.isClosed) {
    for (const record of await consumer.poll(1000)) {
      const { partition, offset, key, value } = record
      console.log(`partition ${partition} offset ${offset}`, JSON.stringify({ key, value }))
      await consumer.commit(record)
    }
  }
} finally {
  await consumer.close()
}
console.log('closed')

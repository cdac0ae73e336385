import { Consumer, Producer } from '@platformatic/kafka'

export async function copy({ brokers, groupId, from, topic, settings: { partitionKb, records } }, committed) {
  // Its usual wait of a second would be spent on each CONCURRENT_TRANSACTIONS.
  const common = { clientId: 'bench', bootstrapBrokers: brokers.split(','), retries: 100, retryDelay: 2 }
  const producer = new Producer({ ...common, transactionalId: groupId, idempotent: true })
  const consumer = new Consumer({ ...common, groupId })
  const stream = await consumer.consume({
    topics: [from],
    mode: 'earliest',
    autocommit: false,
    maxBytesPerPartition: partitionKb * 1024,
    maxWaitTime: 100,
  })
  let messages = []
  const last = new Map()
  for await (const message of stream) {
    last.set(message.partition, message)
    if (messages.push({ topic, key: message.key, value: message.value }) < records) continue
    const transaction = await producer.beginTransaction()
    await transaction.send({ messages })
    await transaction.addConsumer(consumer)
    for (const each of last.values()) await transaction.addOffset(each)
    await transaction.commit()
    for (const [partition, { offset }] of last) committed(partition, Number(offset) + 1)
    messages = []
    last.clear()
  }
}

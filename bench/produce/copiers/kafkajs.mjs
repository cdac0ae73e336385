import kafkajs from 'kafkajs'

export async function copy({ brokers, groupId, from, topic, settings: { partitionKb } }, committed) {
  const { Kafka, logLevel, Partitioners } = kafkajs
  // Its usual first wait of 300 ms would be spent on each CONCURRENT_TRANSACTIONS.
  const retry = { initialRetryTime: 2, retries: 20 }
  const kafka = new Kafka({ brokers: brokers.split(','), logLevel: logLevel.NOTHING, retry })
  const producer = kafka.producer({
    transactionalId: groupId,
    idempotent: true,
    createPartitioner: Partitioners.DefaultPartitioner,
  })
  const consumer = kafka.consumer({ groupId, maxBytesPerPartition: partitionKb * 1024, maxBytes: 50 << 20 })
  await producer.connect()
  await consumer.subscribe({ topic: from, fromBeginning: true })
  await consumer.run({
    autoCommit: false,
    async eachBatch({ batch }) {
      const { partition } = batch
      const offset = Number(batch.lastOffset()) + 1
      const transaction = await producer.transaction()
      await transaction.send({ topic, messages: batch.messages.map(({ key, value }) => ({ key, value })) })
      await transaction.sendOffsets({
        consumerGroupId: groupId,
        topics: [{ topic: from, partitions: [{ partition, offset: String(offset) }] }],
      })
      await transaction.commit()
      committed(partition, offset)
    },
  })
}

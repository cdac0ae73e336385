import { Producer } from '@platformatic/kafka'

export async function open({ brokers, topic, compression, settings }) {
  const { idempotent, maxInflights } = settings
  const producer = new Producer({
    clientId: 'bench',
    bootstrapBrokers: brokers.split(','),
    acks: -1,
    compression,
    idempotent,
    maxInflights,
  })
  return {
    record: (key, value) => ({ topic, key, value }),
    sendMany: (messages) => producer.send({ messages }),
  }
}

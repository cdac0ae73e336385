import { Producer } from '../../../dist/index.js'

export async function open({ brokers, topic, compression, settings }) {
  const producer = new Producer({ brokers, compression, ...settings })
  await producer.connect()
  return {
    record: (key, value) => ({ topic, key, value }),
    sendOne: (record) => producer.send(record),
    sendMany: (records) => producer.send(records),
  }
}

// Turns each order into an invoice, exactly once. An order that cannot be read goes to a dead-letter topic.
import { Consumer, json, jsonSerializer } from 'odradek'

interface Order {
  id: number
  items: { cents: number; quantity: number }[]
}

const orders = process.env.TOPIC ?? 'orders'
const invoices = process.env.OUTPUT_TOPIC ?? 'invoices'

const consumer = new Consumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  groupId: process.env.GROUP_ID ?? 'invoicing',
  topics: orders,
  deserializers: { value: json<Order>() },
  deadLetterTopic: `${orders}.dead`,
})
// Closing commits the open transaction.
process.once('SIGTERM', () => void consumer.close())

await consumer.run({
  exactlyOnce: true,
  compression: 'lz4',
  serializers: { value: jsonSerializer() },
  eachRecord({ key, value: order }, { send }) {
    if (order === null) return
    const cents = order.items.reduce((sum, item) => sum + item.cents * item.quantity, 0)
    send({ topic: invoices, key, value: { order: order.id, cents } })
  },
})

// Decodes Avro through a Schema Registry client. A deserializer may be async, and records still come in order.
import { SchemaRegistry } from '@kafkajs/confluent-schema-registry'
import { Consumer } from 'odradek'

interface Order {
  id: number
  item: string
}

const registry = new SchemaRegistry({ host: process.env.SCHEMA_REGISTRY_URL ?? 'http://localhost:8081' })

const consumer = new Consumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  groupId: process.env.GROUP_ID ?? 'avro',
  topics: process.env.TOPIC ?? 'orders',
  // No onFailure: when the registry is down every record fails, and stopping is what loses none of them.
  deserializers: { value: (bytes): Promise<Order> => registry.decode(bytes) },
})
process.once('SIGTERM', () => consumer.stop())

for await (const { offset, value } of consumer) console.log(`offset ${offset}`, JSON.stringify(value))

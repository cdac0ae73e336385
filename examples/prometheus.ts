// Serves a consumer's metrics to Prometheus. A scrape reads stats(), so it answers at once even while Kafka is down.
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { Consumer } from 'odradek'
import { Counter, Gauge, register } from 'prom-client'

const consumer = new Consumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  groupId: process.env.GROUP_ID ?? 'billing',
  topics: process.env.TOPIC ?? 'orders',
})
process.once('SIGTERM', () => consumer.stop())

function counter(name: string, help: string, read: () => number): Counter {
  return new Counter({
    name: `odradek_${name}_total`,
    help,
    collect() {
      this.reset()
      this.inc(read())
    },
  })
}

function gauge(name: string, help: string, read: () => number): Gauge {
  return new Gauge({
    name: `odradek_${name}`,
    help,
    collect() {
      this.set(read())
    },
  })
}

counter('records', 'Records handed to the application', () => consumer.stats().records)
counter('retries', 'Calls that failed and are made again', () => consumer.stats().retries)
counter('dead_letters', 'Records written to the dead-letter topic', () => consumer.stats().deadLettered)
counter('outages', 'Outages of the handler or a deserializer', () => consumer.stats().outages)
counter('rebalances', 'Rebalances that this member took part in', () => consumer.stats().rebalances)
gauge('lag', 'Offsets still to be done, as last known', () => consumer.stats().lag ?? Number.NaN)
gauge('lag_age_seconds', 'The age of odradek_lag', () => (consumer.stats().lagAgeMs ?? Number.NaN) / 1000)
gauge('ready', '1 while the consumer is ready', () => Number(consumer.health().ready))

const server = createServer((_, response) => {
  void register.metrics().then((text) => response.writeHead(200, { 'content-type': register.contentType }).end(text))
})
await once(server.listen(Number(process.env.PORT ?? 9464), process.env.HOST), 'listening')
console.log('listening on port', (server.address() as AddressInfo).port)

try {
  await consumer.run({ eachRecord() {} })
} finally {
  server.close()
  server.closeAllConnections()
}

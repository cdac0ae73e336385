// A service with liveness and readiness probes, which finishes and commits what it has in hand on SIGTERM.
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { Consumer, json } from 'odradek'

const consumer = new Consumer({
  brokers: process.env.KAFKA_BROKERS ?? 'localhost:9092',
  groupId: process.env.GROUP_ID ?? 'billing',
  topics: process.env.TOPIC ?? 'orders',
  deserializers: { value: json<{ id: number }>() },
})
// close() gives handlers closeTimeoutMs, and brokers as long again: keep both within the platform's grace period.
process.once('SIGTERM', () => void consumer.close())

const server = createServer((request, response) => {
  const health = consumer.health()
  const reply = (status: number, body: unknown): void => {
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
  }
  if (request.url === '/live') reply(health.live ? 200 : 503, health)
  else if (request.url === '/ready') reply(health.ready ? 200 : 503, health)
  else if (request.url === '/stats') reply(200, consumer.stats())
  else reply(404, 'Try /live, /ready or /stats')
})
await once(server.listen(Number(process.env.PORT ?? 8080), process.env.HOST), 'listening')
console.log('listening on port', (server.address() as AddressInfo).port)

try {
  await consumer.run({
    ordering: 'key',
    concurrency: 16,
    eachRecord: async ({ value }) => console.log('billed', JSON.stringify(value?.id)),
  })
} finally {
  server.close()
  server.closeAllConnections()
}

import { startCluster } from 'odradek/testing'
import { expect, onTestFinished, test } from 'vitest'
import { spawnNode } from '../support/index.ts'

test('the transforming service writes each invoice once, through a SIGKILL before its commit', async () => {
  const cluster = await startCluster()
  onTestFinished(() => cluster.close())
  for (const topic of ['orders', 'orders.dead', 'invoices']) cluster.createTopic(topic)
  const order = (id: number) => JSON.stringify({ id, items: [{ cents: 250, quantity: id }] })
  cluster.produce('orders', [order(1), 'not JSON', order(2)])
  const start = () =>
    spawnNode(new URL('../../examples/transform.ts', import.meta.url), [], { KAFKA_BROKERS: cluster.brokers })
  const values = (topic: string) => cluster.read(topic).map(({ value }) => String(value))

  let transactionalId: string | undefined
  const stopDropping = cluster.intercept('EndTxn', (call) => {
    transactionalId = call.request.transactionalId
    return call.drop()
  })
  const killed = start()
  await expect.poll(() => transactionalId).toBeDefined()
  killed.child.kill('SIGKILL')
  await killed.exited
  stopDropping()
  expect(cluster.read('invoices', { isolation: 'read_uncommitted' })).not.toEqual([])
  cluster.expireTransaction(transactionalId!)
  cluster.expireMember('invoicing', cluster.describeGroup('invoicing').members[0].memberId)

  const service = start()
  await expect.poll(() => cluster.committed('invoicing')).toMatchObject([{ offset: 3n }])
  service.child.kill('SIGTERM')
  expect(await service.exited).toMatchObject({ code: 0 })
  expect(values('invoices')).toEqual(['{"order":1,"cents":250}', '{"order":2,"cents":500}'])
  expect(values('orders.dead')).toEqual(['not JSON'])
})

import { afterAll, beforeAll, expect, test } from 'vitest'
import { describeJvm, waitFor } from '../support/index.ts'
import { type LocalKafka, startKafka } from '../support/kafka/index.ts'
import { createQueue } from './queue.ts'

describeJvm('a share group whose principal may only read', () => {
  let kafka: LocalKafka
  const alice = () => ({
    brokers: kafka.listeners.SASL!,
    sasl: { mechanism: 'PLAIN' as const, username: 'alice', password: 'secret' },
  })

  beforeAll(async () => {
    const login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";'
    kafka = await startKafka({
      version: '4.4.0',
      listeners: { SASL: 'SASL_PLAINTEXT' },
      properties: {
        'sasl.enabled.mechanisms': 'PLAIN',
        'listener.name.sasl.plain.sasl.jaas.config': login,
        'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
        'super.users': 'User:ANONYMOUS',
      },
    })
    const rule = '--add --allow-principal User:alice --operation Read --resource-pattern-type prefixed'
    await kafka.tool('AclCommand', `${rule} --topic share --group share`.split(' '))
  }, 120_000)
  afterAll(() => kafka?.stop())

  test('says once that it cannot read the limit, and a failing record still reaches onFailure', async () => {
    const queue = await createQueue(kafka, 2, { 'share.delivery.count.limit': 2 })
    const failed: bigint[] = []
    const { seen, warnings, run, confirmed } = queue.member({
      ...alice(),
      retry: { backoffMs: 10 },
      onFailure: (_, { offset }) => (failed.push(offset), 'skip'),
    })
    void run(({ offset }) => offset === 0n && Promise.reject(new Error('no stock')))
    await confirmed(2)
    expect(failed).toEqual([0n])
    expect(seen.map(String).sort()).toEqual(['0,1', '0,2', '0,3', '0,4', '0,5', '1,1'])
    expect(warnings.filter(({ code }) => code !== 'HANDLER_FAILED')).toMatchObject([
      { code: 'AUTHORIZATION_FAILED', message: expect.stringContaining('DESCRIBE_CONFIGS') },
    ])
  })

  test('keeps a lock whose renewal is refused', async () => {
    const config = { 'share.record.lock.duration.ms': 6000, 'share.renew.acknowledge.enable': false }
    const { consumer, seen, warnings, run } = (await createQueue(kafka, 1, config)).member({
      ...alice(),
      deliveryLimit: 5,
    })
    let renewals = 0
    consumer.on('request', ({ api }) => api === 'ShareAcknowledge' && renewals++)
    await run(async () => {
      await waitFor(() => renewals > 0)
      consumer.stop()
    })
    expect([seen, warnings]).toEqual([[[0, 1]], []])
    expect(consumer.stats()).toMatchObject({ accepted: 1, renewed: 0, lost: 0 })
  })

  test('goes on when a topic is deleted while it handles one of its records', async () => {
    const [kept, deleted] = await Promise.all([createQueue(kafka, 0), createQueue(kafka, 1)])
    const { consumer, seen, run } = kept.member({ ...alice(), topics: [kept.name, deleted.name] })
    await run(async ({ value, deliveryCount }) => {
      if (String(value) === 'last') return consumer.stop()
      if (deliveryCount > 1) return
      if (seen.length === 1) await kafka.deleteTopic(deleted.name)
      await kafka.produce(kept.name, [{ value: seen.length === 1 ? 'next' : 'last' }])
    })
    expect(consumer.health().reason).toBe('closed')
  })
})

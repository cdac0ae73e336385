import adapter from 'odradek/kafkajs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { describeJvm, waitFor } from '../support/index.ts'
import { type LocalKafka, startKafka } from '../support/kafka/index.ts'
import { Rig } from './harness.ts'

describeJvm('a broker that creates topics on demand', () => {
  let kafka: LocalKafka
  beforeAll(async () => {
    kafka = await startKafka({ properties: { 'auto.create.topics.enable': true } })
  }, 180_000)
  afterAll(() => kafka?.stop())

  test('subscribe creates a missing topic, unless allowAutoTopicCreation is off', async () => {
    const rig = new Rig(adapter, kafka.brokers)
    try {
      const refused = rig.subscribed({ allowAutoTopicCreation: false })
      await expect(refused).rejects.toMatchObject({ type: 'UNKNOWN_TOPIC_OR_PARTITION' })
      const consumer = await rig.subscribed()
      let assigned: number[] | undefined
      consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
        assigned = payload.memberAssignment[rig.topic]
      })
      await consumer.run({ eachMessage: async () => {} })
      expect(await waitFor(() => assigned)).toContain(0)
    } finally {
      await rig.close()
    }
  })

  test('so does send, and the sends that waited for it keep their order', async () => {
    const rig = new Rig(adapter, kafka.brokers)
    const record = { topic: rig.topic, messages: [{ key: 'k', value: 'v' }] }
    try {
      const refused = (await rig.producer({ allowAutoTopicCreation: false })).send(record)
      await expect(refused).rejects.toMatchObject({ cause: { type: 'UNKNOWN_TOPIC_OR_PARTITION' } })
      const { send } = await rig.producer()
      const results = await Promise.all([send(record), send(record), send(record)])
      expect(results.flat().map(({ baseOffset }) => baseOffset)).toEqual(['0', '1', '2'])
    } finally {
      await rig.close()
    }
  })
})

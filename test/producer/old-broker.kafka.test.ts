import { afterAll, beforeAll, test } from 'vitest'
import { describeJvm, unique } from '../support/index.ts'
import { type Kafka, startKafka } from '../support/kafka/index.ts'
import { basics, topicOn } from './basics.ts'
import { failure, producerFor, texts } from './support.ts'

describeJvm('Producer on Kafka 2.1.1', () => {
  let kafka: Kafka
  beforeAll(async () => {
    kafka = await startKafka({ version: '2.1.1' })
  })
  afterAll(() => kafka?.stop())

  basics(() => kafka)

  test.concurrent('a topic in an old message format needs idempotence off, and says so', async ({
    expect,
    onTestFinished,
  }) => {
    const topic = await topicOn(kafka, { config: { 'message.format.version': '0.10.0' } })
    const refused = producerFor(kafka, {}, onTestFinished).send({ topic, value: 'a' })
    await expect(refused).rejects.toThrow('set "idempotent" to false')
    for (const idempotent of [false, 'preferred'] as const)
      await producerFor(kafka, { idempotent }, onTestFinished).send({ topic, value: 'b' })
    expect(texts(await kafka.readWithJava(topic))).toEqual(['b', 'b'])
  })

  test.concurrent("a member's offsets are refused, as the broker could not fence it", async ({
    expect,
    onTestFinished,
  }) => {
    const topic = await topicOn(kafka)
    const groupId = unique('group')
    const producer = producerFor(kafka, { transactionalId: unique('tx') }, onTestFinished)
    const commit = (generationId: number) =>
      producer.transaction((tx) =>
        tx.sendOffsets(
          { groupMetadata: () => ({ groupId, generationId, memberId: generationId < 0 ? '' : 'm' }) },
          { topic, partition: 0, offset: 4n },
        ),
      )
    await expect(commit(1)).rejects.toEqual(failure('UNSUPPORTED_VERSION', { message: expect.stringContaining('2.5') }))
    await commit(-1)
    await expect.poll(() => kafka.groupOffsets(groupId)).toMatchObject([{ offset: 5n }])
  })
})

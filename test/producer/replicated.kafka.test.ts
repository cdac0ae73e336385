import { afterAll, beforeAll, expect, test } from 'vitest'
import { describeJvm, unique, waitFor } from '../support/index.ts'
import { type LocalKafka, startKafka } from '../support/kafka/index.ts'
import { topicOn } from './basics.ts'
import { errorOf, failure, numbers, producerFor, texts } from './support.ts'

const sasl = { mechanism: 'PLAIN', username: 'alice', password: 'secret' } as const

describeJvm('Producer on three brokers', () => {
  let kafka: LocalKafka
  beforeAll(async () => {
    kafka = await startKafka({
      version: '4.4.0',
      nodes: 3,
      listeners: { SASL: 'SASL_PLAINTEXT' },
      // The shared broker has the second protocol.
      formatArgs: ['--feature', 'transaction.version=1'],
      properties: {
        'sasl.enabled.mechanisms': 'PLAIN',
        'listener.name.sasl.plain.sasl.jaas.config':
          'org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";',
        'connections.max.reauth.ms': 2000,
        'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
        'super.users': 'User:ANONYMOUS',
        'allow.everyone.if.no.acl.found': true,
      },
    })
    await Promise.all([
      kafka.createTopic('denied'),
      kafka.tool('AclCommand', '--add --allow-principal User:alice --operation Read --topic denied --force'.split(' ')),
      kafka.tool(
        'AclCommand',
        '--add --deny-principal User:alice --operation All --transactional-id denied'.split(' '),
      ),
      kafka.tool(
        'ConfigCommand',
        '--alter --entity-type clients --entity-name slow --add-config producer_byte_rate=50000'.split(' '),
      ),
    ])
  }, 180_000)
  afterAll(() => kafka?.stop())

  const asAlice = (options: object = {}) => producerFor({ brokers: kafka.listeners.SASL }, { sasl, ...options })

  test('a denied topic fails alone, by name', async () => {
    const topic = await topicOn(kafka)
    const denial = failure('AUTHORIZATION_FAILED', { topic: 'denied' })
    const records = [topic, 'denied'].map((topic) => ({ topic, value: 'v' }))
    expect((await errorOf(asAlice().send(records))).results).toEqual([{ topic, partition: 0, offset: 0n }, denial])

    const producer = asAlice({ transactionalId: unique('tx') })
    await expect(producer.transaction((tx) => tx.send(records))).rejects.toEqual(denial)
    await producer.transaction((tx) => tx.send(records[0]))
    await expect.poll(() => kafka.readWithJava(topic)).toHaveLength(2)
    await expect(asAlice({ transactionalId: 'denied' }).connect()).rejects.toThrow('--transactional-id')
  })

  test('a quota slows it down and loses nothing', async () => {
    const topic = await topicOn(kafka)
    const producer = producerFor(kafka, { clientId: 'slow', maxRequestBytes: 20_000 })
    const startedAt = performance.now()
    await producer.send(numbers(600).map((n) => ({ topic, value: `${n}`.padEnd(1000) })))
    // The broker lets ten seconds' worth pass at once.
    expect(performance.now() - startedAt).toBeGreaterThan(500)
    expect(texts(await kafka.readWithJava(topic)).map(Number)).toEqual(numbers(600))
  })

  test('every record is there once and in order, through a moved, a frozen and a killed leader', {
    timeout: 180_000,
  }, async () => {
    const [plain, transacted] = await Promise.all([1, 2].map(() => topicOn(kafka, { replicaAssignment: [[1, 2, 3]] })))
    const producer = asAlice({ maxRequestBytes: 1024, compression: 'snappy' })
    const transactional = asAlice({ transactionalId: unique('tx'), requestTimeoutMs: 4000 })
    const counts = { plain: 0, transacted: 0 }
    const next = (topic: string, first: number) => numbers(100, first).map((n) => ({ topic, value: `${n}`.padEnd(50) }))
    let going = true
    const writing = Promise.all([
      (async () => {
        for (; going; counts.plain += 100) await producer.send(next(plain, counts.plain))
      })(),
      (async () => {
        for (; going; counts.transacted += 100)
          await transactional.transaction((tx) => tx.send(next(transacted, counts.transacted)))
      })(),
    ])
    const progress = async () => {
      const before = { ...counts }
      const moved = () => counts.plain > before.plain + 100 && counts.transacted > before.transacted + 100
      await Promise.race([writing, expect.poll(moved, { timeout: 60_000 }).toBe(true)])
    }

    await progress()
    await Promise.all([plain, transacted].map((topic) => kafka.moveLeader(topic, 0, 2)))
    await progress()
    kafka.nodes[1].freeze()
    await progress()
    kafka.nodes[1].thaw()
    // The thawed broker may answer from before its freeze.
    const { leader } = await waitFor(async () => {
      const [partition] = (await kafka.describeTopic(plain)).partitions
      return partition.leader !== 2 && partition.isr.length === 3 && partition
    }, 'broker 2 to catch up')
    await kafka.nodes[leader - 1].kill()
    await progress()
    going = false
    await writing

    const misplaced = async (topic: string, count: number) => {
      const read = texts(await kafka.readWithJava(topic)).map(Number)
      return { missing: count - read.length, first: read.findIndex((n, index) => n !== index) }
    }
    expect(await misplaced(plain, counts.plain)).toEqual({ missing: 0, first: -1 })
    await expect.poll(() => misplaced(transacted, counts.transacted)).toEqual({ missing: 0, first: -1 })
  })
})

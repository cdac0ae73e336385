import { randomBytes } from 'node:crypto'
import { startCluster } from 'odradek/testing'
import { PARTITIONS } from './orders.ts'

/** A cluster with an empty topic. */
export interface Stage {
  title: string
  brokers: string
  topic: string
  produce(records: { key: string; value: string }[]): Promise<unknown>
  close(): Promise<void>
}

export async function onTestBroker(): Promise<Stage> {
  const cluster = await startCluster({ brokers: 3 })
  const topic = 'orders'
  cluster.createTopic(topic, { partitions: PARTITIONS })
  return {
    title: 'the in-process test broker',
    brokers: cluster.brokers,
    topic,
    produce: async (records) => cluster.produce(topic, records),
    close: () => cluster.close(),
  }
}

export async function onRealKafka(): Promise<Stage> {
  // Loaded here, so that the default demo needs nothing but Node.
  const { obtainKafka } = await import('../test/support/kafka/index.ts')
  const kafka = await obtainKafka()
  // The cluster may be someone's own, through KAFKA_BROKERS.
  const topic = `odradek-demo-${randomBytes(4).toString('hex')}`
  await kafka.createTopic(topic, { partitions: PARTITIONS }).catch(async (error: unknown) => {
    await kafka.stop()
    throw error
  })
  return {
    title: 'Apache Kafka',
    brokers: kafka.brokers,
    topic,
    produce: (records) => kafka.produce(topic, records),
    close: () => kafka.deleteTopic(topic).finally(kafka.stop),
  }
}

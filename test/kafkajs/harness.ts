import original from 'kafkajs'
import adapter, { type ConsumerConfig, type KafkaConfig, type ProducerConfig } from 'odradek/kafkajs'
import { expect, test } from 'vitest'
import { type describeKafka, unique } from '../support/index.ts'

export type Library = typeof adapter
export const libraries = { kafkajs: original as unknown as Library, odradek: adapter }

const LIFECYCLE = ['CONNECT', 'GROUP_JOIN', 'REBALANCING', 'STOP', 'DISCONNECT', 'CRASH'] as const

export function numbered(count: number, partition = 0) {
  return Array.from({ length: count }, (_, index) => ({ partition, value: `v${index}` }))
}

type RealKafka = Parameters<Parameters<typeof describeKafka>[1]>[0]

/** Runs a program on each library, and both must give the result. The topic starts with `records` in each partition. */
export function onBothLibraries(kafka: RealKafka) {
  return (name: string, { partitions = 1, records = 5 }, program: (rig: Rig) => Promise<unknown>, result: unknown) => {
    for (const [libraryName, library] of Object.entries(libraries)) {
      test.concurrent(`${name}: ${libraryName}`, async () => {
        const rig = new Rig(library, kafka.brokers)
        await kafka.createTopic(rig.topic, { partitions })
        for (let partition = 0; partition < partitions && records > 0; partition++) {
          await kafka.produce(rig.topic, numbered(records, partition), {
            compression: 'gzip',
            recordsPerBatch: records,
          })
        }
        expect(await program(rig).finally(() => rig.close())).toEqual(result)
      })
    }
  }
}

/** The name and Kafka's `type` of each attempt's error. */
export async function errorsOf(attempts: (() => unknown)[]) {
  const errors: string[] = []
  for (const attempt of attempts) {
    const error = await (async () => attempt())().then(
      () => ({ name: 'none' }),
      (thrown) => thrown,
    )
    errors.push(`${error.name} ${error.type ?? ''}`.trim())
  }
  return errors
}

/** Makes clients, with consumers of one group whose lifecycle events it notes, and disconnects them in the end. */
export class Rig {
  readonly topic = unique('kafkajs')
  readonly groupId = unique('kafkajs')
  readonly library: Library
  readonly #brokers: string[]
  readonly #clients: { disconnect(): Promise<void> }[] = []

  constructor(library: Library, brokers: string) {
    this.library = library
    this.#brokers = brokers.split(',')
  }

  kafka(client: Partial<KafkaConfig> = {}, library = this.library) {
    return new library.Kafka({ brokers: this.#brokers, connectionTimeout: 20_000, logLevel: 0, ...client })
  }

  own<Client extends { disconnect(): Promise<void> }>(client: Client) {
    this.#clients.push(client)
    return client
  }

  async producer(config: ProducerConfig = {}, kafka = this.kafka()) {
    const producer = this.own(kafka.producer(config))
    await producer.connect()
    return producer
  }

  async admin() {
    const admin = this.own(this.kafka().admin())
    await admin.connect()
    return admin
  }

  consumer(config: Partial<ConsumerConfig> = {}, client: Partial<KafkaConfig> = {}, library = this.library) {
    const settings = { groupId: this.groupId, maxWaitTimeInMs: 100, heartbeatInterval: 200, ...config }
    const consumer = this.own(this.kafka(client, library).consumer(settings))
    const lifecycle: string[] = []
    for (const name of LIFECYCLE) consumer.on(consumer.events[name], () => void lifecycle.push(name))
    return Object.assign(consumer, { lifecycle })
  }

  async subscribed(...settings: Parameters<Rig['consumer']>) {
    const consumer = this.consumer(...settings)
    await consumer.connect()
    await consumer.subscribe({ topics: [this.topic], fromBeginning: true })
    return consumer
  }

  async close() {
    await Promise.all(this.#clients.map((client) => client.disconnect()))
  }
}

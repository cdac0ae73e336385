import original from 'kafkajs'
import adapter, { type Consumer, type ConsumerConfig, type KafkaConfig } from 'odradek/kafkajs'
import { unique } from '../support/index.ts'

export type Library = typeof adapter
export const libraries = { kafkajs: original as unknown as Library, odradek: adapter }

const LIFECYCLE = ['CONNECT', 'GROUP_JOIN', 'REBALANCING', 'STOP', 'DISCONNECT', 'CRASH'] as const

export function numbered(count: number, partition = 0) {
  return Array.from({ length: count }, (_, index) => ({ partition, value: `v${index}` }))
}

/** Makes consumers of one group, notes their lifecycle events, and disconnects them in the end. */
export class Rig {
  readonly topic = unique('kafkajs')
  readonly groupId = unique('kafkajs')
  readonly library: Library
  readonly #brokers: string[]
  readonly #consumers: Consumer[] = []

  constructor(library: Library, brokers: string) {
    this.library = library
    this.#brokers = brokers.split(',')
  }

  consumer(config: Partial<ConsumerConfig> = {}, client: Partial<KafkaConfig> = {}, library = this.library) {
    const kafka = new library.Kafka({ brokers: this.#brokers, connectionTimeout: 20_000, logLevel: 0, ...client })
    const consumer = kafka.consumer({ groupId: this.groupId, maxWaitTimeInMs: 100, heartbeatInterval: 200, ...config })
    const lifecycle: string[] = []
    for (const name of LIFECYCLE) consumer.on(consumer.events[name], () => void lifecycle.push(name))
    this.#consumers.push(consumer)
    return Object.assign(consumer, { lifecycle })
  }

  async subscribed(...settings: Parameters<Rig['consumer']>) {
    const consumer = this.consumer(...settings)
    await consumer.connect()
    await consumer.subscribe({ topics: [this.topic], fromBeginning: true })
    return consumer
  }

  async close() {
    await Promise.all(this.#consumers.map((consumer) => consumer.disconnect()))
  }
}

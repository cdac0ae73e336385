import { createAdmin } from './admin/admin.ts'
import type { Admin, AdminConfig } from './admin/types.ts'
import { createConsumer } from './consumer/consumer.ts'
import type { Consumer, MonitoredConsumer } from './consumer/types.ts'
import { translating } from './failures.ts'
import { createLogger } from './logger.ts'
import type { Shared } from './options.ts'
import { createProducer } from './producer/producer.ts'
import type { Producer, ProducerConfig } from './producer/types.ts'
import { TransactionOffsets } from './transaction-offsets.ts'
import type { ConsumerConfig, KafkaConfig, Logger } from './types.ts'

/** The kafkajs client. docs/migrating.md lists the differences. */
export class Kafka {
  readonly #shared: Shared

  constructor(config: KafkaConfig) {
    const logger = createLogger(config.logLevel, config.logCreator)
    this.#shared = { client: { ...config }, logger, transactionOffsets: new TransactionOffsets() }
  }

  consumer(config: ConsumerConfig): MonitoredConsumer
  /** Mocks are typed by the last signature, and have only kafkajs's methods. */
  consumer(config: ConsumerConfig): Consumer
  consumer(config: ConsumerConfig): MonitoredConsumer {
    return translating(() => createConsumer(this.#shared, { ...config }))
  }

  producer(config?: ProducerConfig): Producer {
    return translating(() => createProducer(this.#shared, { ...config }))
  }

  admin(config?: AdminConfig): Admin {
    return translating(() => createAdmin(this.#shared, { ...config }))
  }

  logger(): Logger {
    return this.#shared.logger
  }
}

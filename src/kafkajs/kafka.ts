import { createConsumer } from './consumer/consumer.ts'
import type { Consumer } from './consumer/types.ts'
import { KafkaJSNotImplemented } from './errors.ts'
import { translating } from './failures.ts'
import { createLogger } from './logger.ts'
import type { ConsumerConfig, KafkaConfig, Logger } from './types.ts'

/** The kafkajs client, for consumers only. docs/migrating.md lists the differences. */
export class Kafka {
  readonly #config: KafkaConfig
  readonly #logger: Logger

  constructor(config: KafkaConfig) {
    this.#config = { ...config }
    this.#logger = createLogger(config.logLevel, config.logCreator)
  }

  consumer(config: ConsumerConfig): Consumer {
    return translating(() => createConsumer(this.#config, { ...config }, this.#logger))
  }

  producer(_config?: unknown): never {
    throw onlyConsumes('producer')
  }

  admin(_config?: unknown): never {
    throw onlyConsumes('admin')
  }

  logger(): Logger {
    return this.#logger
  }
}

function onlyConsumes(method: string): KafkaJSNotImplemented {
  return new KafkaJSNotImplemented(
    `odradek/kafkajs only consumes. Keep kafkajs for ${method}(): import its Kafka under another name, and give it the same options`,
  )
}

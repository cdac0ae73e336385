// The transport that 0.1.0 gave as an example, which pairs our consumer with kafkajs's producer. Programs have copies.
import { KafkaLogger, ServerKafka } from '@nestjs/microservices'
import { type ConsumerConfig, Kafka, type KafkaConfig } from 'odradek/kafkajs'

export class OdradekServer extends ServerKafka {
  override async createClient<Client>(): Promise<Client> {
    const kafkajs = await super.createClient<{ producer(config: unknown): unknown }>()
    const odradek = new Kafka({
      logCreator: KafkaLogger.bind(null, this.logger),
      ...this.options.client,
      clientId: this.clientId,
      brokers: this.brokers,
    } as KafkaConfig)
    return {
      consumer: (config: ConsumerConfig) => odradek.consumer(config),
      producer: (config: unknown) => kafkajs.producer(config),
    } as Client
  }
}

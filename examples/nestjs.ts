// A NestJS Kafka transport that consumes with Odradek. Nest always connects a producer, for replies, so kafkajs stays.
//
//   const strategy = new OdradekServer({ client: { brokers: ['localhost:9092'] }, consumer: { groupId: 'billing' } })
//   const app = await NestFactory.createMicroservice(AppModule, { strategy })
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

import { Kafka } from '../../dist/kafkajs/index.js'
import { runKafkajs } from './kafkajs-api.mjs'

export async function consume(job, take) {
  await runKafkajs(new Kafka({ brokers: job.brokers.split(',') }).consumer({ groupId: job.groupId }), job, take)
}

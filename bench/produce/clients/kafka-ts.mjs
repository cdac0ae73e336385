import { createKafkaClient } from 'kafka-ts'
import { addresses } from '../../clients/common.mjs'

/** It takes no bytes. */
export const wantsText = true

export async function open(job) {
  const { topic, settings } = job
  const producer = createKafkaClient({ bootstrapServers: addresses(job) }).createProducer(settings)
  return {
    record: (key, value) => ({ topic, key, value }),
    sendMany: (messages) => producer.send(messages),
  }
}

import kafkajs from 'kafkajs'

export async function open({ brokers, topic }) {
  const { Kafka, logLevel, Partitioners } = kafkajs
  const kafka = new Kafka({ brokers: brokers.split(','), logLevel: logLevel.ERROR })
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  return {
    record: (key, value) => ({ key, value }),
    sendMany: (messages) => producer.send({ topic, messages, acks: -1 }),
  }
}

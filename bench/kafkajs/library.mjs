/** The same program runs on either library. */
export async function clientOf({ library, brokers }) {
  const { Kafka, logLevel } = (await import(library === 'kafkajs' ? 'kafkajs' : '../../dist/kafkajs/index.js')).default
  process.env.KAFKAJS_NO_PARTITIONER_WARNING = '1'
  return new Kafka({ brokers: brokers.split(','), logLevel: logLevel.ERROR })
}

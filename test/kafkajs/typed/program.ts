// Never run. It must compile against kafkajs's types and against ours, and the lines marked as errors against neither.
import {
  AssignerProtocol,
  CompressionCodecs,
  CompressionTypes,
  type Consumer,
  type ConsumerConfig,
  type ConsumerCrashEvent,
  type ConsumerSubscribeTopics,
  type EachBatchPayload,
  type EachMessageHandler,
  type IHeaders,
  Kafka,
  type KafkaConfig,
  KafkaJSNumberOfRetriesExceeded,
  KafkaJSProtocolError,
  type KafkaMessage,
  type LogEntry,
  logLevel,
  type PartitionAssigner,
  PartitionAssigners,
  type SASLOptions,
  type TopicPartitionOffsetAndMetadata,
} from 'kafkajs'

CompressionCodecs[CompressionTypes.Snappy] = () => ({})

const sasl: SASLOptions = { mechanism: 'scram-sha-256', username: 'user', password: 'password' }
const logCreator = (threshold: logLevel) => (entry: LogEntry) => {
  if (entry.level <= threshold) console.log(entry.namespace, entry.label, entry.log.message, entry.log.groupId.length)
}
const client: KafkaConfig = { brokers: ['localhost:9092'], ssl: true, sasl, logLevel: logLevel.WARN, logCreator }

const firstTakesAll: PartitionAssigner = ({ cluster }) => ({
  name: 'FirstTakesAll',
  version: 1,
  async assign({ members, topics }) {
    const partitionsOf = (topic: string) => cluster.findTopicPartitionMetadata(topic).map((each) => each.partitionId)
    const assignment = Object.fromEntries(topics.map((topic) => [topic, partitionsOf(topic)]))
    const share = AssignerProtocol.MemberAssignment.encode({ version: this.version, assignment, userData: Buffer.of() })
    return members.slice(0, 1).map(({ memberId }) => ({ memberId, memberAssignment: share }))
  },
  protocol({ topics }) {
    const metadata = AssignerProtocol.MemberMetadata.encode({ version: this.version, topics, userData: Buffer.of() })
    return { name: this.name, metadata }
  },
})

const config: ConsumerConfig = {
  groupId: 'billing',
  partitionAssigners: [firstTakesAll, PartitionAssigners.roundRobin],
  retry: { retries: 3, restartOnFailure: async (error) => error instanceof KafkaJSNumberOfRetriesExceeded },
}
const consumer: Consumer = new Kafka(client).consumer(config)
const subscription: ConsumerSubscribeTopics = { topics: ['orders', /^audit/], fromBeginning: true }

function describe({ key, value, offset, timestamp, headers }: KafkaMessage): string {
  const all: IHeaders = headers ?? {}
  return [key?.toString(), value?.length, BigInt(offset), Number(timestamp), all.trace?.toString()].join()
}

const eachMessage: EachMessageHandler = async ({ topic, partition, message, heartbeat, pause }) => {
  consumer.logger().info(describe(message), { topic })
  await heartbeat()
  setTimeout(pause(), 1000)
  const next: TopicPartitionOffsetAndMetadata = { topic, partition, offset: `${Number(message.offset) + 1}` }
  await consumer.commitOffsets([next])
}

async function eachBatch({ batch, resolveOffset, isRunning, isStale, ...helpers }: EachBatchPayload): Promise<void> {
  for (const message of batch.messages) if (isRunning() && !isStale()) resolveOffset(message.offset)
  console.log(batch.firstOffset()?.length, batch.lastOffset().length, batch.offsetLag(), batch.highWatermark)
  await helpers.commitOffsetsIfNecessary(helpers.uncommittedOffsets())
}

const { CRASH, GROUP_JOIN, END_BATCH_PROCESS, REQUEST } = consumer.events
consumer.on(CRASH, ({ payload: { error, restart } }: ConsumerCrashEvent) => {
  if (error instanceof KafkaJSProtocolError && !restart) console.log(error.type, error.code, error.retriable)
})
consumer.on(GROUP_JOIN, ({ payload }) => console.log(payload.memberAssignment.orders?.length, payload.isLeader))
consumer.on(END_BATCH_PROCESS, ({ payload, timestamp }) => console.log(payload.duration + timestamp, payload.offsetLag))
const remove: () => void = consumer.on(REQUEST, ({ payload }) => console.log(payload.apiName, payload.broker))
consumer.on('consumer.disconnect', remove)

export async function main(): Promise<void> {
  await consumer.connect()
  await consumer.subscribe(subscription)
  await consumer.subscribe({ topic: 'refunds' })
  await consumer.run({ eachMessage, autoCommit: false, partitionsConsumedConcurrently: 2 })
  consumer.seek({ topic: 'orders', partition: 0, offset: '12' })
  consumer.pause([{ topic: 'orders' }])
  consumer.resume(consumer.paused())
  const { state, members } = await consumer.describeGroup()
  if (state === 'Stable')
    members.map((each) => AssignerProtocol.MemberAssignment.decode(each.memberAssignment)?.assignment)
  await consumer.stop()
  await consumer.run({ eachBatch, eachBatchAutoResolve: false, autoCommitInterval: null })
  await consumer.disconnect()

  // @ts-expect-error Offsets are strings.
  consumer.seek({ topic: 'orders', partition: 0, offset: 12 })
  // @ts-expect-error A group is required.
  new Kafka(client).consumer({})
}

// Never run. It must compile against kafkajs's types and against ours, and the lines marked as errors against neither.
import {
  type AclEntry,
  AclOperationTypes,
  AclPermissionTypes,
  AclResourceTypes,
  type Admin,
  CompressionTypes,
  ConfigResourceTypes,
  ConfigSource,
  type Consumer,
  type ConsumerEvents,
  type ICustomPartitioner,
  type InstrumentationEvent,
  type ITopicConfig,
  Kafka,
  KafkaJSAggregateError,
  KafkaJSConnectionError,
  KafkaJSDeleteGroupsError,
  KafkaJSError,
  KafkaJSNonRetriableError,
  type logLevel,
  type Message,
  Partitioners,
  type Producer,
  type ProducerBatch,
  type ProducerConfig,
  type ProducerRecord,
  type RecordMetadata,
  ResourcePatternTypes,
  type TopicMessages,
  type Transaction,
} from 'kafkajs'

const level: logLevel = Number(process.env.LOG_LEVEL)
const kafka = new Kafka({ brokers: ['localhost:9092'], logLevel: level })

const byTenant: ICustomPartitioner = () => {
  const fallback = Partitioners.DefaultPartitioner()
  return (args) => (args.message.headers?.tenant ? args.partitionMetadata[0].isr.length : fallback(args))
}
const config: ProducerConfig = { createPartitioner: byTenant, idempotent: true, maxInFlightRequests: 1 }
const producer: Producer = kafka.producer(config)
const admin: Admin = kafka.admin({ retry: { retries: 2 } })

/** As a mock is typed. */
export const consumerOf = (mock: Consumer): ReturnType<Kafka['consumer']> => mock

export function logAll(consumer: Consumer, names: ConsumerEvents[keyof ConsumerEvents][]): void {
  for (const name of names) consumer.on(name, ({ payload }) => console.log(payload.groupId))
  for (const name of Object.values(producer.events))
    producer.on(name, (event: InstrumentationEvent<unknown>) => event.id)
  admin.on(admin.events.REQUEST_TIMEOUT, ({ payload }) => console.log(payload.apiName))
}

export async function write(messages: Message[], compression: CompressionTypes = CompressionTypes.GZIP): Promise<void> {
  const record: ProducerRecord = { topic: 'orders', messages, acks: -1, timeout: 1000, compression }
  const [{ topicName, baseOffset, logStartOffset }]: RecordMetadata[] = await producer.send(record)
  const topicMessages: TopicMessages[] = [
    { topic: topicName, messages: [{ key: baseOffset, value: logStartOffset ?? null }] },
  ]
  const batch: ProducerBatch = { topicMessages }
  const transaction: Transaction = await producer.transaction()
  try {
    await transaction.sendBatch(batch)
    const topics = [{ topic: 'orders', partitions: [{ partition: 0, offset: '4' }] }]
    await transaction.sendOffsets({ consumerGroupId: 'billing', topics })
    await transaction.commit()
  } catch (error) {
    if (transaction.isActive()) await transaction.abort()
    if (error instanceof KafkaJSConnectionError) throw new KafkaJSNonRetriableError(error.broker)
    throw new KafkaJSError('failed', { retriable: false, topic: 'orders' })
  }
  // @ts-expect-error A value is required.
  await producer.send({ topic: 'orders', messages: [{ key: 'k' }] })
}

export async function operate(topics: ITopicConfig[]): Promise<void> {
  const created: boolean = await admin.createTopics({ topics, waitForLeaders: true }).catch((error: unknown) => {
    return error instanceof KafkaJSAggregateError && error.errors.length > 0
  })
  await admin.createPartitions({ validateOnly: created, topicPartitions: [{ topic: 'orders', count: 3 }] })
  const [{ high, low, partition }] = await admin.fetchTopicOffsets('orders')
  await admin.setOffsets({ groupId: 'billing', topic: 'orders', partitions: [{ partition, offset: high || low }] })
  const [{ partitions }] = await admin.fetchOffsets({ groupId: 'billing', topics: await admin.listTopics() })
  await admin.deleteTopicRecords({ topic: 'orders', partitions })
  const { groups } = await admin.describeGroups((await admin.listGroups()).groups.map(({ groupId }) => groupId))
  await admin
    .deleteGroups(groups.filter(({ state }) => state === 'Empty').map(({ groupId }) => groupId))
    .catch((error) => {
      if (error instanceof KafkaJSDeleteGroupsError) console.log(error.groups[0].error?.type)
    })
  const resources = [{ type: ConfigResourceTypes.TOPIC, name: 'orders' }]
  const [{ configEntries }] = (await admin.describeConfigs({ resources, includeSynonyms: false })).resources
  console.log(
    configEntries.filter(({ configSource }) => configSource === ConfigSource.TOPIC_CONFIG)[0].configValue.length,
  )
  const acl: AclEntry = {
    resourceType: AclResourceTypes.TOPIC,
    resourceName: 'orders',
    resourcePatternType: ResourcePatternTypes.LITERAL,
    principal: 'User:ada',
    host: '*',
    operation: AclOperationTypes.READ,
    permissionType: AclPermissionTypes.ALLOW,
  }
  await admin.createAcls({ acl: [acl] })
  // @ts-expect-error A group is required.
  await admin.fetchOffsets({ topics: ['orders'] })
}

// Changes to topics. Each goes to the controller, and then waits until the brokers show it.
import { type Body, listOffsets } from '../cluster/index.ts'
import { invalidOption, OdradekError, quote } from '../errors.ts'
import {
  type AnyApi,
  brokerError,
  CreatePartitions,
  CreateTopics,
  DeleteTopics,
  KafkaCode,
  type ResponseOf,
  ZERO_UUID,
} from '../protocol/index.ts'
import type { Call } from './call.ts'
import { askMetadata, checkTopic, describeTopics, onlyResult } from './metadata.ts'
import type { CreateTopicOptions, GrowTopicOptions } from './types.ts'

/** KIP-464 */
const BROKER_DEFAULTS_SINCE = 4
const DELETE_BY_STRUCT_SINCE = 6

export async function createTopic(call: Call, topic: string, options: CreateTopicOptions): Promise<void> {
  const { partitions = -1, replicationFactor = -1, replicas = [], config = {}, validateOnly = false } = options
  if (replicas.length > 0 && (partitions > 0 || replicationFactor > 0)) {
    throw invalidOption('replicas', 'decides "partitions" and "replicationFactor". Leave those out')
  }
  const described = {
    name: topic,
    numPartitions: partitions,
    replicationFactor,
    assignments: replicas.map((brokerIds, partitionIndex) => ({ partitionIndex, brokerIds })),
    configs: Object.entries(config).map(([name, value]) => ({ name, value: String(value) })),
  }
  await call.retry(async () => {
    const repeated = call.changeSent
    const response = await askController(call, CreateTopics, (version) => {
      if (version < BROKER_DEFAULTS_SINCE && replicas.length === 0 && (partitions < 0 || replicationFactor < 0)) {
        throw invalidOption(partitions < 0 ? 'partitions' : 'replicationFactor', 'is required before Kafka 2.4')
      }
      return { topics: [described], timeoutMs: call.sendingChange(), validateOnly }
    })
    const { errorCode, errorMessage } = onlyResult(response.topics)
    if (errorCode === KafkaCode.TOPIC_ALREADY_EXISTS) {
      const doubt = repeated ? '. An earlier attempt of this call, which got no clear answer, may have created it' : ''
      const details = { topic, kafkaCode: 'TOPIC_ALREADY_EXISTS' }
      throw new OdradekError('TOPIC_EXISTS', `Topic ${quote(topic)} exists already${doubt}`, details)
    }
    checkTopic(topic, errorCode, 'create', errorMessage)
  })
  if (!validateOnly) await waitForLeaders(call, topic, Math.max(1, partitions, replicas.length))
}

export async function growTopic(call: Call, topic: string, count: number, options: GrowTopicOptions): Promise<void> {
  const { replicas, validateOnly = false } = options
  const topics = [{ name: topic, count, assignments: replicas?.map((brokerIds) => ({ brokerIds })) ?? null }]
  await call.retry(async () => {
    const repeated = call.changeSent
    const response = await askController(call, CreatePartitions, () => {
      return { topics, timeoutMs: call.sendingChange(), validateOnly }
    })
    const { errorCode, errorMessage } = onlyResult(response.results)
    if (errorCode === KafkaCode.INVALID_PARTITIONS && repeated) {
      // The attempt whose answer was lost may have done it.
      if (onlyResult(await describeTopics(call, [topic])).partitions.length === count) return
    }
    checkTopic(topic, errorCode, 'add partitions to', errorMessage)
  })
  if (!validateOnly) await waitForLeaders(call, topic, count)
}

export async function deleteTopic(call: Call, topic: string): Promise<void> {
  const deletedId = await call.retry(async () => {
    const repeated = call.changeSent
    const response = await askController(call, DeleteTopics, (version) => ({
      ...(version >= DELETE_BY_STRUCT_SINCE ? { topics: [{ name: topic }] } : { topicNames: [topic] }),
      timeoutMs: call.sendingChange(),
    }))
    const { errorCode, errorMessage, topicId } = onlyResult(response.responses)
    const doneBefore = repeated && errorCode === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION
    if (!doneBefore) checkTopic(topic, errorCode, 'delete', errorMessage)
    return topicId
  })
  await call.retry(async () => {
    const { errorCode, topicId } = onlyResult((await askMetadata(call, [topic])).topics)
    const isAnother = deletedId !== ZERO_UUID && topicId !== deletedId
    if (errorCode === KafkaCode.NONE && !isAnother) throw notYet(`Topic ${quote(topic)} is still listed`, topic)
  })
}

async function askController<A extends AnyApi>(call: Call, api: A, body: Body<A>): Promise<ResponseOf<A>> {
  const { controllerId } = await askMetadata(call, [])
  if (controllerId < 0) throw brokerError(KafkaCode.NOT_CONTROLLER, 'Finding the controller')
  return call.cluster.channel(controllerId, 'admin').send(api, body)
}

/** A producer that starts before every leader has its log can fail, so the leaders are asked too. */
async function waitForLeaders(call: Call, topic: string, count: number): Promise<void> {
  const { cluster, signal } = call
  await call.watch([topic])
  await call.retry(async () => {
    const { errorCode, partitions = [] } = cluster.metadata.topic(topic) ?? {}
    // The right to create a topic does not bring the right to see it.
    if (errorCode === KafkaCode.TOPIC_AUTHORIZATION_FAILED) return
    const queries = partitions.map(({ partition }) => ({ topic, partition, timestamp: -1n }))
    const answers = await listOffsets(cluster, queries, { readCommitted: false, signal })
    if (answers.length < count || answers.includes(undefined)) {
      throw notYet(`The new partitions of topic ${quote(topic)} have no leaders yet`, topic)
    }
  })
}

function notYet(message: string, topic: string): OdradekError {
  return new OdradekError('BROKER_ERROR', message, { topic, retriable: true })
}

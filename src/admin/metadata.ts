// Asks a broker each time, and never the cluster's cache: an operator wants the state of now, with the in-sync replicas.
import { OdradekError, quote } from '../errors.ts'
import { brokerError, DescribeConfigs, KafkaCode, Metadata, type ResponseOf, ZERO_UUID } from '../protocol/index.ts'
import type { Call } from './call.ts'
import {
  type ClusterDescription,
  CONFIG_SOURCES,
  type ConfigEntry,
  type ConfigSource,
  type TopicDescription,
} from './types.ts'

type ReportedTopic = ResponseOf<typeof Metadata>['topics'][number]

/** Older versions cannot forbid the creation of a missing topic. */
const MIN_METADATA_VERSION = 4
const RESOURCE_TYPES = { topic: 2, broker: 4 }

/** One attempt. Null asks for every topic that this principal may describe. */
export async function askMetadata(call: Call, names: readonly string[] | null): Promise<ResponseOf<typeof Metadata>> {
  const request = { topics: names && names.map((name) => ({ name })), allowAutoTopicCreation: false }
  const response = await call.cluster.pool.ask((channel) =>
    channel.send(Metadata, request, { minVersion: MIN_METADATA_VERSION }),
  )
  if (response.errorCode === 0 && response.brokers.length > 0) return response
  throw brokerError(response.errorCode || KafkaCode.BROKER_NOT_AVAILABLE, 'Metadata', { retriable: true })
}

export function topicNotFound(topic: string): OdradekError {
  const kafkaCode = 'UNKNOWN_TOPIC_OR_PARTITION'
  return new OdradekError('TOPIC_NOT_FOUND', `Topic ${quote(topic)} does not exist`, { topic, kafkaCode })
}

/** Throws a broker's code about a topic. */
export function checkTopic(topic: string, code: number, what: string, message?: string | null): void {
  if (code === KafkaCode.UNKNOWN_TOPIC_OR_PARTITION) throw topicNotFound(topic)
  if (code !== KafkaCode.NONE) throw brokerError(code, `Cannot ${what} topic ${quote(topic)}`, { topic, message })
}

export async function describeCluster(call: Call): Promise<ClusterDescription> {
  const { clusterId, controllerId, brokers } = await call.retry(() => askMetadata(call, []))
  return {
    clusterId,
    controllerId: controllerId < 0 ? null : controllerId,
    brokers: brokers.toSorted((a, b) => a.nodeId - b.nodeId),
  }
}

/** In the order of `names`, or all by name. */
export function describeTopics(call: Call, names?: readonly string[]): Promise<TopicDescription[]> {
  return call.retry(async () => {
    const { topics } = await askMetadata(call, names ? [...new Set(names)] : null)
    const byName = new Map(topics.map((topic) => [topic.name ?? '', topic]))
    const usable = (name: string): boolean => byName.get(name)?.errorCode === KafkaCode.NONE
    return (names ?? [...byName.keys()].filter(usable).sort()).map((name) => {
      const reported = byName.get(name)
      if (!reported) throw topicNotFound(name)
      checkTopic(name, reported.errorCode, 'describe')
      return readTopic(name, reported)
    })
  })
}

function readTopic(topic: string, { topicId, isInternal, partitions }: ReportedTopic): TopicDescription {
  return {
    topic,
    topicId: topicId === ZERO_UUID ? null : topicId,
    internal: isInternal,
    partitions: partitions
      .map(({ partitionIndex, leaderId, replicaNodes, isrNodes, offlineReplicas }) => ({
        partition: partitionIndex,
        leader: leaderId < 0 ? null : leaderId,
        replicas: replicaNodes,
        inSyncReplicas: isrNodes,
        offlineReplicas: [...offlineReplicas],
      }))
      .sort((a, b) => a.partition - b.partition),
  }
}

export function describeConfig(call: Call, of: { topic: string } | { broker: number }): Promise<ConfigEntry[]> {
  const { cluster } = call
  const resource =
    'topic' in of
      ? { resourceType: RESOURCE_TYPES.topic, resourceName: of.topic }
      : { resourceType: RESOURCE_TYPES.broker, resourceName: String(of.broker) }
  const request = { resources: [{ ...resource, configurationKeys: null }], includeSynonyms: true }
  const sourceOf = (id: number): ConfigSource => CONFIG_SOURCES[id] ?? 'UNKNOWN'
  return call.retry(async () => {
    const { results } = await ('topic' in of
      ? cluster.pool.ask((channel) => channel.send(DescribeConfigs, request))
      : cluster.channel(of.broker, 'admin').send(DescribeConfigs, request))
    const { errorCode, errorMessage, configs } = onlyResult(results)
    if ('topic' in of) checkTopic(of.topic, errorCode, 'read the configuration of', errorMessage)
    else if (errorCode !== KafkaCode.NONE) {
      throw brokerError(errorCode, `Cannot read the configuration of broker ${of.broker}`, { message: errorMessage })
    }
    return configs
      .map(({ name, value, configSource, readOnly, isSensitive, synonyms }) => ({
        name,
        value,
        source: sourceOf(configSource),
        readOnly,
        sensitive: isSensitive,
        synonyms: synonyms.map((synonym) => ({ ...synonym, source: sourceOf(synonym.source) })),
      }))
      .sort((a, b) => (a.name < b.name ? -1 : 1))
  })
}

/** Of a request that asked about one thing. */
export function onlyResult<T>([result]: readonly T[]): T {
  if (result === undefined) throw new OdradekError('MALFORMED_MESSAGE', 'The broker left its result out of a response')
  return result
}

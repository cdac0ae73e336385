import type { Admin, ConfigEntry, CreateTopicOptions } from '../../admin/index.ts'
import { CONFIG_SOURCES } from '../../admin/types.ts'
import { messageOf } from '../../errors.ts'
import { refuse, toList, toTopic } from '../arguments.ts'
import { KafkaJSAggregateError, KafkaJSCreateTopicError, KafkaJSNotImplemented } from '../errors.ts'
import type { Link } from '../link.ts'
import { toPartitionMetadata } from '../topics.ts'
import { ConfigResourceTypes } from './constants.ts'
import { refusalsOf } from './each.ts'
import type {
  ConfigEntries,
  ConfigSynonyms,
  DescribeConfigResponse,
  ITopicConfig,
  ResourceConfigQuery,
  TopicAdmin,
} from './types.ts'

export function topicAdmin(link: Link<Admin>, requestTimeoutMs: number): TopicAdmin {
  // kafkajs's timeout is only the broker's part, so a short one must not cut off the whole call.
  const change = ({ timeout, validateOnly }: { timeout?: number; validateOnly?: boolean }) => {
    return { timeoutMs: Math.max(Number(timeout ?? 0), requestTimeoutMs), validateOnly: Boolean(validateOnly) }
  }
  async function forEach<Item>(items: Item[], work: (admin: Admin, item: Item) => Promise<void>): Promise<void> {
    const [refusal] = await link.use((admin) => refusalsOf(items, (item) => work(admin, item)))
    if (refusal) throw refusal.error
  }

  return {
    listTopics: () => link.use((admin) => admin.listTopics({ internal: true })),

    async createTopics(options) {
      const topics = distinct(options.topics, 'topics').map((each) => [each.topic, toNewTopic(each)] as const)
      const refusals = await link.use((admin) => {
        return refusalsOf(topics, ([topic, settings]) => admin.createTopic(topic, { ...settings, ...change(options) }))
      })
      if (refusals.every(({ error }) => error.type === 'TOPIC_ALREADY_EXISTS')) return refusals.length === 0
      const errors = refusals.map(({ item: [topic], error }) => new KafkaJSCreateTopicError(error, topic))
      throw new KafkaJSAggregateError(`Topic creation errors: ${errors.map(messageOf).join('; ')}`, errors)
    },

    async createPartitions(options) {
      const topics = distinct(options.topicPartitions, 'topic partitions')
      if (topics.length === 0) refuse('Empty topic partitions array')
      await forEach(topics, (admin, { topic, count, assignments }) => {
        const replicas = assignments?.length ? assignments : undefined
        return admin.growTopic(topic, Number(count), { replicas, ...change(options) })
      })
      return true
    },

    async deleteTopics(options) {
      const { timeoutMs } = change(options)
      const topics = new Set(toList(options.topics, 'topics').map(toTopic))
      await forEach([...topics], (admin, topic) => admin.deleteTopic(topic, { timeoutMs }))
    },

    async fetchTopicMetadata(options) {
      const names = toList(options?.topics ?? [], 'topics').map(toTopic)
      const described = await link.use((admin) => admin.describeTopics(names.length > 0 ? names : undefined))
      return {
        topics: described.map(({ topic, partitions }) => ({
          name: topic,
          partitions: partitions.map(toPartitionMetadata),
        })),
      }
    },

    async describeCluster() {
      const { brokers, controllerId, clusterId } = await link.use((admin) => admin.describeCluster())
      return {
        brokers: brokers.map(({ nodeId, host, port }) => ({ nodeId, host, port })),
        controller: controllerId,
        clusterId: clusterId as string,
      }
    },

    async describeConfigs({ resources, includeSynonyms }) {
      if (toList(resources, 'resources').length === 0) refuse('Resources array cannot be empty')
      const described = await link.use((admin) => {
        return Promise.all(resources.map((resource) => describeConfig(admin, resource, includeSynonyms)))
      })
      return { resources: described, throttleTime: 0 }
    },
  }
}

function distinct<Item extends { topic: string }>(given: Item[], what: string): Item[] {
  const names = new Set(toList(given, what).map((each) => toTopic(each?.topic)))
  if (names.size < given.length) refuse(`Invalid ${what} array, it cannot have multiple entries for the same topic`)
  return given
}

function toNewTopic(given: ITopicConfig): CreateTopicOptions {
  const orDefault = (count = -1): number | undefined =>
    count === null || Number(count) === -1 ? undefined : Number(count)
  const assignments = toList(given.replicaAssignment ?? [], 'replicaAssignment')
  const replicas = assignments.toSorted((a, b) => a.partition - b.partition).map((each) => each.replicas)
  const entries = toList(given.configEntries ?? [], 'configEntries').map((entry) => {
    return typeof entry?.name === 'string'
      ? [entry.name, entry.value]
      : refuse(`Invalid configEntries for topic "${given.topic}". Each needs a "name" and a "value"`)
  })
  return {
    partitions: orDefault(given.numPartitions),
    replicationFactor: orDefault(given.replicationFactor),
    replicas: replicas.length > 0 ? replicas : undefined,
    config: Object.fromEntries(entries),
  }
}

async function describeConfig(
  admin: Admin,
  { type, name, configNames }: ResourceConfigQuery,
  includeSynonyms: boolean,
): Promise<DescribeConfigResponse['resources'][number]> {
  const { TOPIC, BROKER, BROKER_LOGGER } = ConfigResourceTypes
  if (type === BROKER_LOGGER) {
    throw new KafkaJSNotImplemented("odradek/kafkajs does not describe BROKER_LOGGER. Use Kafka's kafka-configs.sh")
  }
  if (type !== TOPIC && type !== BROKER) refuse(`Invalid resource type ${messageOf(type)}`)
  if (!name) refuse(`Invalid resource name ${messageOf(name)}`)
  const wanted = toList(configNames ?? [], 'configNames')
  const entries = await admin.describeConfig(type === TOPIC ? { topic: name } : { broker: Number(name) })
  const configEntries = entries
    .filter((entry) => wanted.length === 0 || wanted.includes(entry.name))
    .map((entry): ConfigEntries => {
      return {
        ...toSetting(entry),
        isDefault: entry.source === 'DEFAULT_CONFIG',
        isSensitive: entry.sensitive,
        readOnly: entry.readOnly,
        configSynonyms: includeSynonyms ? entry.synonyms.map(toSetting) : [],
      }
    })
  return { resourceType: type, resourceName: name, errorCode: 0, errorMessage: '', configEntries }
}

function toSetting({ name, value, source }: ConfigEntry['synonyms'][number]): ConfigSynonyms {
  return { configName: name, configValue: value as string, configSource: CONFIG_SOURCES.indexOf(source) }
}

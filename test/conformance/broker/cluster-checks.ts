import { api, field, int8, int16, list } from '../../../src/protocol/schema.ts'
import {
  ApiVersions,
  CreateTopics,
  DeleteTopics,
  DescribeConfigs,
  Fetch,
  InitProducerId,
  ListOffsets,
  Metadata,
  ZERO_UUID,
} from '../../../src/protocol.ts'
import { same } from '../report.ts'
import { type Check, ensure, eventually, expectCode, only, settled } from './check.ts'
import { awaitTopic, deleteTopic, describeTopic, requestTopic } from './topic.ts'

const software = { clientSoftwareName: 'odradek-conformance', clientSoftwareVersion: '1' }
const TOPIC_RESOURCE = 2

// Declared as not flexible, so that only a version 0 answer decodes. The request's one byte is its header's tag count.
const FutureApiVersions = api({
  name: 'ApiVersions',
  key: ApiVersions.key,
  versions: [999, 999],
  request: { tagCount: field(int8) },
  response: { errorCode: int16, apiKeys: list({ apiKey: int16, minVersion: int16, maxVersion: int16 }) },
})

export const clusterChecks: Check[] = [
  {
    api: ApiVersions,
    behaviour: 'lists the APIs that reading needs',
    async run({ client, version }) {
      const { errorCode, apiKeys } = await client.send(client.controllerId, ApiVersions, software, version)
      expectCode(errorCode)
      for (const { key, name } of [Metadata, ListOffsets, Fetch]) {
        ensure(
          apiKeys.some(({ apiKey }) => apiKey === key),
          `${name} is missing`,
        )
      }
    },
  },
  {
    api: FutureApiVersions,
    unoffered: true,
    behaviour: 'refuses a future version in a version 0 body',
    async run({ client, version }) {
      const { errorCode } = await client.send(client.controllerId, FutureApiVersions, {}, version)
      expectCode(errorCode, 'UNSUPPORTED_VERSION')
    },
  },
  {
    api: Metadata,
    behaviour: 'describes a topic and its leaders',
    async run({ client, topic, version }) {
      const { errorCode, name, topicId, partitions, brokers } = await describeTopic(client, topic.name, version)
      expectCode(errorCode)
      same('the name', name, topic.name)
      same('having a topic id', topicId !== ZERO_UUID, version >= 10)
      same(
        'the partitions',
        partitions.map(({ partitionIndex }) => partitionIndex).sort((a, b) => a - b),
        [0, 1],
      )
      for (const { leaderId, replicaNodes } of partitions) {
        ensure(
          brokers.some(({ nodeId }) => nodeId === leaderId),
          `leader ${leaderId} is not among the brokers`,
        )
        ensure(replicaNodes.includes(leaderId), `leader ${leaderId} is not among the replicas`)
      }
    },
  },
  {
    api: Metadata,
    behaviour: 'reports a missing topic when told not to create it',
    since: 4,
    async run({ client, name, version }) {
      expectCode((await describeTopic(client, name, version)).errorCode, 'UNKNOWN_TOPIC_OR_PARTITION')
    },
  },
  {
    api: Metadata,
    behaviour: 'finds a topic by its id',
    since: 12,
    async run({ client, topic, version }) {
      const request = { topics: [{ topicId: topic.id, name: null }], allowAutoTopicCreation: false }
      const { topics } = await client.send(client.controllerId, Metadata, request, version)
      same('the name', only(topics, 'topics').name, topic.name)
    },
  },
  {
    api: CreateTopics,
    behaviour: 'refuses a topic that exists',
    async run({ client, topic, version }) {
      expectCode((await requestTopic(client, topic.name, version)).errorCode, 'TOPIC_ALREADY_EXISTS')
    },
  },
  {
    api: DeleteTopics,
    behaviour: 'removes a topic from metadata',
    async run({ client, name, version }) {
      expectCode((await requestTopic(client, name)).errorCode)
      await awaitTopic(client, name)
      expectCode((await deleteTopic(client, name, version)).errorCode)
      const gone = await eventually(
        () => describeTopic(client, name),
        ({ partitions }) => partitions.length === 0,
      )
      expectCode(gone.errorCode, 'UNKNOWN_TOPIC_OR_PARTITION')
    },
  },
  {
    api: DescribeConfigs,
    behaviour: 'gives a setting that the topic was created with',
    async run({ client, topic, version }) {
      const resources = [
        { resourceType: TOPIC_RESOURCE, resourceName: topic.name, configurationKeys: ['retention.ms'] },
      ]
      const { results } = await client.send(client.controllerId, DescribeConfigs, { resources }, version)
      const { errorCode, configs } = only(results, 'results')
      expectCode(errorCode)
      same('retention.ms', only(configs, 'settings').value, '3600000')
    },
  },
  {
    api: InitProducerId,
    behaviour: 'hands out a producer id',
    async run({ client, version }) {
      const request = { transactionalId: null, transactionTimeoutMs: 60_000 }
      const { errorCode, producerId } = await settled(() =>
        client.send(client.controllerId, InitProducerId, request, version),
      )
      expectCode(errorCode)
      ensure(producerId >= 0n, `the id is ${producerId}`)
    },
  },
]

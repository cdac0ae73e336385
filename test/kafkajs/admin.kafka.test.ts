// Each program runs on kafkajs and on odradek/kafkajs, and both must give the result that follows it.
import type { KafkaJSAggregateError, KafkaJSDeleteGroupsError, KafkaJSProtocolError } from 'odradek/kafkajs'
import { expect } from 'vitest'
import { describeKafka, waitFor } from '../support/index.ts'
import { errorsOf, numbered, onBothLibraries } from './harness.ts'

const byPartition = <T extends { partition: number }>(list: T[]) => list.toSorted((a, b) => a.partition - b.partition)
const offsetsOf = (list: { partition: number; offset: string }[]) => byPartition(list).map(({ offset }) => offset)

describeKafka('kafkajs admin programs', (kafka) => {
  const both = onBothLibraries(kafka)

  both(
    'topics are created, described, grown and deleted',
    { records: 0 },
    async (rig) => {
      const admin = await rig.admin()
      const topic = `${rig.topic}-new`
      const configEntries = [{ name: 'retention.ms', value: '12345678' }]
      const topics = [{ topic, numPartitions: 2, replicationFactor: 1, configEntries }]
      // kafkajs's own wait fails if the broker has yet to hear of the topic.
      const create = (validateOnly: boolean) => admin.createTopics({ topics, validateOnly, waitForLeaders: false })
      const created = [await create(true), await create(false), await create(false)]
      const partitions = async () => (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0]!.partitions
      await waitFor(async () => (await admin.listTopics()).includes(topic))
      const { leader, ...first } = (await partitions()).find(({ partitionId }) => partitionId === 0)!
      const { resources } = await admin.describeConfigs({
        includeSynonyms: true,
        resources: [{ type: rig.library.ConfigResourceTypes.TOPIC, name: topic, configNames: ['retention.ms'] }],
      })
      await admin.createPartitions({ topicPartitions: [{ topic, count: 3 }] })
      await waitFor(async () => (await partitions()).length === 3)
      await admin.deleteTopics({ topics: [topic] })
      await waitFor(async () => !(await admin.listTopics()).includes(topic))
      return {
        created,
        first: { ...first, replicas: first.replicas.join() === `${leader}`, isr: first.isr.join() === `${leader}` },
        resources: resources.map((each) => ({ ...each, resourceName: each.resourceName === topic })),
      }
    },
    {
      created: [true, true, false],
      first: { partitionErrorCode: 0, partitionId: 0, replicas: true, isr: true, offlineReplicas: [] },
      resources: [
        {
          errorCode: 0,
          errorMessage: '',
          resourceType: 2,
          resourceName: true,
          configEntries: [
            {
              configName: 'retention.ms',
              configValue: '12345678',
              configSource: 1,
              isDefault: false,
              isSensitive: false,
              readOnly: false,
              configSynonyms: expect.arrayContaining([
                { configName: 'retention.ms', configValue: '12345678', configSource: 1 },
              ]),
            },
          ],
        },
      ],
    },
  )

  both(
    'the cluster is described, and events tell of the connection',
    { records: 0 },
    async (rig) => {
      const admin = rig.own(rig.kafka().admin())
      const seen = new Set<string>()
      const { CONNECT, DISCONNECT, REQUEST } = admin.events
      for (const name of [CONNECT, DISCONNECT, REQUEST]) admin.on(name, ({ type }) => seen.add(type))
      await admin.connect()
      const { brokers, controller, clusterId } = await admin.describeCluster()
      await admin.disconnect()
      const known = brokers.some(({ nodeId }) => nodeId === controller)
      return [Object.keys(brokers[0]!), known, typeof clusterId, [...seen].sort()]
    },
    [['nodeId', 'host', 'port'], true, 'string', ['admin.connect', 'admin.disconnect', 'admin.network.request']],
  )

  both(
    'offsets are found by end and by time, and records are deleted',
    { partitions: 2, records: 0 },
    async (rig) => {
      const { topic } = rig
      const now = Date.now()
      await kafka.produce(
        topic,
        [0, 1, 2].map((age) => ({ partition: 0, value: 'v', timestamp: now + age * 10 })),
      )
      await kafka.produce(
        topic,
        [0, 1].map(() => ({ partition: 1, value: 'v', timestamp: now })),
      )
      const admin = await rig.admin()
      const at = async (time?: number) => offsetsOf(await admin.fetchTopicOffsetsByTimestamp(topic, time))
      const times = [await at(now + 5), await at(-2), await at()]
      const partitions = ['1', '-1'].map((offset, partition) => ({ partition, offset }))
      await admin.deleteTopicRecords({ topic, partitions })
      return [times, byPartition(await admin.fetchTopicOffsets(topic))]
    },
    [
      [
        ['1', '2'],
        ['0', '0'],
        ['3', '2'],
      ],
      [
        { partition: 0, offset: '3', high: '3', low: '1' },
        { partition: 1, offset: '2', high: '2', low: '2' },
      ],
    ],
  )

  both(
    'an open transaction holds back the end',
    { records: 2 },
    async (rig) => {
      const transaction = await (await rig.producer({ transactionalId: rig.groupId, idempotent: true })).transaction()
      await transaction.send({ topic: rig.topic, messages: numbered(3) })
      const ends = offsetsOf(await (await rig.admin()).fetchTopicOffsets(rig.topic))
      await transaction.abort()
      return ends
    },
    ['2'],
  )

  both(
    'commits are set and read, and a consumer goes on from them',
    { partitions: 2 },
    async (rig) => {
      const { topic, groupId } = rig
      const admin = await rig.admin()
      const commits = async (topics?: string[]) =>
        byPartition((await admin.fetchOffsets({ groupId, topics }))[0]?.partitions ?? [])
      const before = await commits()
      await admin.setOffsets({ groupId, topic, partitions: [{ partition: 1, offset: '3' }] })
      const after = [await commits([topic]), await commits()]
      const consumer = await rig.subscribed()
      const seen: string[] = []
      await consumer.run({
        eachMessage: async ({ partition, message }) => void seen.push(`${partition}:${message.offset}`),
      })
      await waitFor(() => seen.length >= 7)
      const refused = await errorsOf([() => admin.resetOffsets({ groupId, topic, earliest: true })])
      return [before, after, seen.filter((place) => place.startsWith('1')), refused]
    },
    [
      [],
      [
        [
          { partition: 0, offset: '-1', metadata: null },
          { partition: 1, offset: '3', metadata: null },
        ],
        [{ partition: 1, offset: '3', metadata: null }],
      ],
      ['1:3', '1:4'],
      ['KafkaJSNonRetriableError'],
    ],
  )

  both(
    'resetOffsets goes to either end',
    {},
    async (rig) => {
      const { topic, groupId } = rig
      const admin = await rig.admin()
      const reset = async (earliest: boolean) => {
        // A group of its own, since kafkajs leaves a member behind.
        const group = { groupId: `${groupId}-${earliest}` }
        await admin.resetOffsets({ ...group, topic, earliest })
        return offsetsOf((await admin.fetchOffsets({ ...group, topics: [topic], resolveOffsets: true }))[0]!.partitions)
      }
      return [await reset(true), await reset(false)]
    },
    [['0'], ['5']],
  )

  both(
    'groups are listed, described and deleted',
    {},
    async (rig) => {
      const { groupId } = rig
      const admin = await rig.admin()
      const consumer = await rig.subscribed({}, { clientId: 'reader' })
      await consumer.run({ eachMessage: async () => {} })
      const listed = (await admin.listGroups()).groups.find((each) => each.groupId === groupId)
      const { groups } = await admin.describeGroups([groupId, `${groupId}-none`])
      const refusal: KafkaJSDeleteGroupsError = await admin.deleteGroups([groupId]).catch((error) => error)
      await consumer.disconnect()
      return {
        listed: listed?.protocolType,
        described: groups
          .map(
            ({ state, protocol, members }) => `${state} ${protocol} ${members.map(({ clientId }) => clientId).join()}`,
          )
          .sort(),
        refusal: [refusal.name, refusal.groups.map(({ errorCode, error }) => [errorCode, error?.type])],
        deleted: (await admin.deleteGroups([groupId])).map((each) => ({ ...each, groupId: each.groupId === groupId })),
      }
    },
    {
      listed: 'consumer',
      described: ['Dead  ', 'Stable RoundRobinAssigner reader'],
      refusal: ['KafkaJSDeleteGroupsError', [[68, 'NON_EMPTY_GROUP']]],
      deleted: [{ groupId: true, errorCode: 0 }],
    },
  )

  both(
    'mistakes raise the same errors',
    {},
    async (rig) => {
      const { topic, groupId } = rig
      const admin = await rig.admin()
      const tooMany = () => admin.createTopics({ topics: [{ topic: `${topic}-big`, replicationFactor: 99 }] })
      const tooFar = () => admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '99' }] })
      const { errors }: KafkaJSAggregateError = await tooMany().catch((error) => error)
      return errorsOf([
        () => admin.createTopics({} as never),
        () => admin.createTopics({ topics: [{ topic }, { topic }] }),
        () => admin.createPartitions({ topicPartitions: [] }),
        () => admin.fetchTopicOffsets(''),
        () => admin.fetchOffsets({ groupId: '' }),
        () => admin.setOffsets({ groupId, topic, partitions: [] }),
        () => admin.describeConfigs({ resources: [{ type: 77, name: topic }], includeSynonyms: false }),
        () => admin.deleteGroups(groupId as never),
        tooMany,
        () => Promise.reject(errors[0] as KafkaJSProtocolError),
        () => admin.createPartitions({ topicPartitions: [{ topic, count: 1 }] }),
        tooFar,
        () => tooFar().catch(({ cause }) => Promise.reject(cause)),
      ])
    },
    [
      ...Array(8).fill('KafkaJSNonRetriableError'),
      'KafkaJSAggregateError',
      'KafkaJSCreateTopicError INVALID_REPLICATION_FACTOR',
      'KafkaJSProtocolError INVALID_PARTITIONS',
      'KafkaJSNonRetriableError',
      'KafkaJSDeleteTopicRecordsError',
    ],
  )
})

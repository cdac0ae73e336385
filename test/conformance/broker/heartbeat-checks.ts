// KIP-848 groups and share groups (KIP-932).
import { randomBytes } from 'node:crypto'
import {
  ConsumerGroupDescribe,
  ConsumerGroupHeartbeat,
  encodeBatch,
  KafkaCode,
  type ResponseOf,
  ShareAcknowledge,
  ShareFetch,
  ShareGroupHeartbeat,
} from '../../../src/protocol.ts'
import { same } from '../report.ts'
import { type Check, type Context, eventually, expectCode, only } from './check.ts'
import { Skip } from './client.ts'
import { Group } from './group.ts'
import { produce, recordsIn, SCRATCH } from './topic.ts'

type Beat = (memberId: string, memberEpoch: number) => Promise<ResponseOf<typeof ConsumerGroupHeartbeat>>

const ACCEPT = 1
const RELEASE = 2

/** Joins, and heartbeats until the member has both partitions of the topic. */
async function joinAlone(group: Group, beat: Beat) {
  let memberId = randomBytes(16).toString('base64url')
  let memberEpoch = 0
  const assigned = ({ assignment }: Awaited<ReturnType<Beat>>) =>
    assignment?.topicPartitions.flatMap(({ topicId, partitions }) =>
      partitions.map((index) => `${topicId}-${index}`),
    ) ?? []
  const attempt = async () => {
    const reply = await beat(memberId, memberEpoch)
    if (reply.errorCode === KafkaCode.UNSUPPORTED_VERSION) throw new Skip('this group protocol is switched off')
    expectCode(reply.errorCode)
    memberId = reply.memberId ?? memberId
    memberEpoch = reply.memberEpoch
    return assigned(reply).sort()
  }
  const { id } = group.topic
  same('the assignment', await eventually(attempt, ({ length }) => length === 2), [`${id}-0`, `${id}-1`])
  return { memberId, memberEpoch, beat }
}

function joinConsumerGroup(group: Group, version?: number) {
  const { client, nodeId, groupId, topic } = group
  const joining = { rebalanceTimeoutMs: 20_000, subscribedTopicNames: [topic.name], topicPartitions: [] }
  return joinAlone(group, (memberId, memberEpoch) => {
    const request = { groupId, memberId, memberEpoch, ...(memberEpoch === 0 && joining) }
    return client.send(nodeId, ConsumerGroupHeartbeat, request, version)
  })
}

function joinShareGroup(group: Group, version?: number) {
  const { client, nodeId, groupId, topic } = group
  return joinAlone(group, (memberId, memberEpoch) => {
    const request = { groupId, memberId, memberEpoch, subscribedTopicNames: memberEpoch === 0 ? [topic.name] : null }
    return client.send(nodeId, ShareGroupHeartbeat, request, version)
  })
}

function membershipCheck(api: Check['api'], join: typeof joinShareGroup): Check {
  return {
    api,
    behaviour: 'assigns all to a lone member, fences a wrong epoch and lets it leave',
    async run(context) {
      const { memberId, memberEpoch, beat } = await join(await Group.find(context), context.version)
      expectCode((await beat(memberId, memberEpoch + 10)).errorCode, 'FENCED_MEMBER_EPOCH')
      expectCode((await beat(memberId, -1)).errorCode)
      expectCode((await beat(memberId, memberEpoch)).errorCode, 'UNKNOWN_MEMBER_ID')
    },
  }
}

/** Opens a share session on the scratch partition, and writes to it until a record is acquired. */
async function acquire(context: Context, fetchVersion?: number) {
  const { client, topic, name: groupId } = context
  const { memberId } = await joinShareGroup(await Group.find(context))
  const { leaderId } = topic.partitions[SCRATCH]!
  let epoch = 0
  const session = () => ({ groupId, memberId, shareSessionEpoch: epoch++ })

  const fetch = async () => {
    const topics = [{ topicId: topic.id, partitions: [{ partitionIndex: SCRATCH, acknowledgementBatches: [] }] }]
    const limits = { maxWaitMs: 200, minBytes: 1, maxRecords: 500, batchSize: 500 }
    const reply = await client.send(
      leaderId,
      ShareFetch,
      { ...session(), ...limits, topics, forgottenTopicsData: [] },
      fetchVersion,
    )
    expectCode(reply.errorCode)
    const partition = reply.responses[0]?.partitions[0]
    return { acquired: partition?.acquiredRecords ?? [], records: recordsIn(partition?.records ?? null) }
  }
  const acknowledge = async (offset: bigint, type: number, version?: number) => {
    const acknowledgementBatches = [{ firstOffset: offset, lastOffset: offset, acknowledgeTypes: [type] }]
    const topics = [{ topicId: topic.id, partitions: [{ partitionIndex: SCRATCH, acknowledgementBatches }] }]
    const { errorCode, responses } = await client.send(leaderId, ShareAcknowledge, { ...session(), topics }, version)
    return errorCode || only(only(responses, 'topics').partitions, 'partitions').errorCode
  }

  // A share group starts at the end of the log, which is fixed at some time after the first fetch.
  const writeAndFetch = async () => {
    await produce(
      client,
      topic,
      SCRATCH,
      encodeBatch({ records: [{ timestamp: Date.now(), value: Buffer.from(groupId) }] }),
    )
    return fetch()
  }
  const { acquired, records } = await eventually(writeAndFetch, ({ acquired }) => acquired.length > 0)
  same('the first delivery count', acquired[0]?.deliveryCount, 1)
  return { offset: acquired[0]!.firstOffset, records, fetch, acknowledge }
}

export const heartbeatChecks: Check[] = [
  membershipCheck(ConsumerGroupHeartbeat, joinConsumerGroup),
  {
    api: ConsumerGroupDescribe,
    behaviour: 'shows members and their subscriptions',
    async run(context) {
      const { client, topic, name, version } = context
      const group = await Group.find(context)
      const { memberId } = await joinConsumerGroup(group)
      const request = { groupIds: [name], includeAuthorizedOperations: false }
      const { groups } = await client.send(group.nodeId, ConsumerGroupDescribe, request, version)
      const member = only(only(groups, 'groups').members, 'members')
      same('the member', [member.memberId, member.subscribedTopicNames], [memberId, [topic.name]])
    },
  },
  membershipCheck(ShareGroupHeartbeat, joinShareGroup),
  {
    api: ShareFetch,
    behaviour: 'sends the records that it marks as acquired',
    async run(context) {
      const { offset, records } = await acquire(context, context.version)
      same(
        'having the first acquired record',
        records.some((record) => record.offset === offset),
        true,
      )
    },
  },
  {
    api: ShareAcknowledge,
    behaviour: 'redelivers a released record, and accepts only acquired ones',
    async run(context) {
      const { offset, fetch, acknowledge } = await acquire(context)
      expectCode(await acknowledge(offset, RELEASE, context.version))
      expectCode(await acknowledge(offset, ACCEPT, context.version), 'INVALID_RECORD_STATE')
      const again = await eventually(
        async () => (await fetch()).acquired.find(({ firstOffset }) => firstOffset === offset),
        (range) => range !== undefined,
      )
      same('the second delivery count', again?.deliveryCount, 2)
      expectCode(await acknowledge(offset, ACCEPT, context.version))
    },
  },
]

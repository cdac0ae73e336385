import { abortable, persist } from '../async.ts'
import type { Coordinator } from '../cluster/index.ts'
import { quote } from '../errors.ts'
import type { TopicPartition } from '../partitions.ts'
import {
  ConsumerGroupDescribe,
  DescribeGroups,
  decodeAssignment,
  decodeSubscription,
  encodeAssignment,
  encodeSubscription,
  KafkaCode,
} from '../protocol/index.ts'
import { check } from './refusals.ts'
import { flatten } from './topic-lists.ts'

export interface MemberDescription {
  memberId: string
  instanceId: string | null
  clientId: string
  clientHost: string
  assignment: TopicPartition[]
  topics: string[]
  rawMetadata: Buffer
  rawAssignment: Buffer
}

export interface GroupDescription {
  type: 'classic' | 'consumer'
  /** `Dead` for a group that does not exist. */
  state: string
  protocolType: string
  /** Empty while a classic group rebalances, as are its members' topics and assignments. */
  assignor: string
  members: MemberDescription[]
}

const noGroup = (): GroupDescription => ({
  type: 'classic',
  state: 'Dead',
  protocolType: '',
  assignor: '',
  members: [],
})

/** Describes a classic or KIP-848 group without joining it. */
export function describeGroup(
  coordinator: Coordinator,
  groupId: string,
  signal: AbortSignal,
): Promise<GroupDescription> {
  const attempt = async (): Promise<GroupDescription> => {
    const classic = await describeClassicGroup(coordinator, groupId)
    return classic.state === 'Dead' ? describeConsumerGroup(coordinator, groupId) : classic
  }
  return abortable(persist(attempt, signal), signal)
}

/** One attempt. A group of a newer kind looks dead. */
export async function describeClassicGroup(coordinator: Coordinator, groupId: string): Promise<GroupDescription> {
  const [group] = (await coordinator.send(DescribeGroups, { groups: [groupId] })).groups
  if (!group || group.errorCode === KafkaCode.GROUP_ID_NOT_FOUND) return noGroup()
  check(coordinator, group.errorCode, `Cannot describe group ${quote(groupId)}`, { message: group.errorMessage })
  const members = group.members.map((member) => ({
    memberId: member.memberId,
    instanceId: member.groupInstanceId,
    clientId: member.clientId,
    clientHost: member.clientHost,
    assignment: orNothing(() => flatten(decodeAssignment(member.memberAssignment).assignedPartitions)),
    topics: orNothing(() => decodeSubscription(member.memberMetadata).topics),
    rawMetadata: member.memberMetadata,
    rawAssignment: member.memberAssignment,
  }))
  return {
    type: 'classic',
    state: group.groupState,
    protocolType: group.protocolType,
    assignor: group.protocolData,
    members,
  }
}

/** The bytes are opaque to the broker, and groups that are not of consumers put other things in them. */
function orNothing<T>(decode: () => T[]): T[] {
  try {
    return decode()
  } catch {
    return []
  }
}

async function describeConsumerGroup(coordinator: Coordinator, groupId: string): Promise<GroupDescription> {
  if ((await coordinator.version(ConsumerGroupDescribe)) < 0) return noGroup()
  const request = { groupIds: [groupId], includeAuthorizedOperations: false }
  const [group] = (await coordinator.send(ConsumerGroupDescribe, request)).groups
  const absent: number[] = [KafkaCode.GROUP_ID_NOT_FOUND, KafkaCode.UNSUPPORTED_VERSION]
  if (!group || absent.includes(group.errorCode)) return noGroup()
  check(coordinator, group.errorCode, `Cannot describe group ${quote(groupId)}`, { message: group.errorMessage })
  const members = group.members.map(({ memberId, instanceId, clientId, clientHost, ...member }) => {
    const topics = member.subscribedTopicNames
    const lists = member.assignment.topicPartitions.map(({ topicName, partitions }) => ({
      topic: topicName,
      partitions,
    }))
    return {
      memberId,
      instanceId,
      clientId,
      clientHost,
      assignment: flatten(lists),
      topics,
      rawMetadata: encodeSubscription({ topics }),
      rawAssignment: encodeAssignment({ assignedPartitions: lists }),
    }
  })
  return { type: 'consumer', state: group.groupState, protocolType: 'consumer', assignor: group.assignorName, members }
}

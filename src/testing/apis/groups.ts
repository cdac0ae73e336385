import {
  ConsumerGroupDescribe,
  ConsumerGroupHeartbeat,
  DescribeGroups,
  Heartbeat,
  JoinGroup,
  KafkaCode,
  LeaveGroup,
  SyncGroup,
} from '../../protocol/index.ts'
import { ClassicGroup, joinError, syncError } from '../groups/classic.ts'
import { ConsumerGroup } from '../groups/consumer.ts'
import { heartbeatError } from '../groups/membership.ts'
import { nestPartitions } from '../log/topic.ts'
import { type Context, clientOf, coordinated, service } from './service.ts'

const NO_BYTES = Buffer.alloc(0)
/** `memberType` in ConsumerGroupDescribe. */
const CONSUMER_PROTOCOL_MEMBER = 1

function classicGroup(context: Context, groupId: string): ClassicGroup | number {
  const group = coordinated(context, groupId)
  if (typeof group === 'number') return group
  return group.membership instanceof ClassicGroup ? group.membership : KafkaCode.UNKNOWN_MEMBER_ID
}

export const joinGroup = service(JoinGroup, (request, context) => {
  const { groupId, memberId, sessionTimeoutMs } = request
  const group = groupId === '' ? KafkaCode.INVALID_GROUP_ID : coordinated(context, groupId)
  if (typeof group === 'number') return joinError(group, memberId)
  if (sessionTimeoutMs <= 0) return joinError(KafkaCode.INVALID_SESSION_TIMEOUT, memberId)
  if (memberId !== '' && !group.exists) return joinError(KafkaCode.UNKNOWN_MEMBER_ID, memberId)
  const classic = group.adopt(ClassicGroup, () => new ClassicGroup(context.cluster.settings.initialRebalanceDelayMs))
  if (!classic) return joinError(KafkaCode.INCONSISTENT_GROUP_PROTOCOL, memberId)
  return classic.join(request, context.version, clientOf(context))
})

export const syncGroup = service(SyncGroup, (request, context) => {
  const group = classicGroup(context, request.groupId)
  return typeof group === 'number' ? syncError(group) : group.sync(request)
})

export const heartbeat = service(Heartbeat, ({ groupId, memberId, groupInstanceId, generationId }, context) => {
  const group = classicGroup(context, groupId)
  return { errorCode: typeof group === 'number' ? group : group.heartbeat(memberId, groupInstanceId, generationId) }
})

export const leaveGroup = service(LeaveGroup, (request, context) => {
  const group = classicGroup(context, request.groupId)
  if (typeof group === 'number') return { errorCode: group }
  if (context.version < 3) return { errorCode: group.leave(request.memberId, null) }
  const members = request.members.map(({ memberId, groupInstanceId }) => ({
    memberId,
    groupInstanceId,
    errorCode: group.leave(memberId, groupInstanceId),
  }))
  return { errorCode: KafkaCode.NONE, members }
})

export const describeGroups = service(DescribeGroups, ({ groups }, context) => ({
  groups: groups.map((groupId) => {
    const blank = { errorCode: KafkaCode.NONE, groupId, protocolType: '', protocolData: '', members: [] }
    const group = coordinated(context, groupId)
    if (typeof group === 'number') return { ...blank, errorCode: group, groupState: '' }
    const { membership, commits } = group
    if (!membership && !commits.empty) return { ...blank, groupState: 'Empty' }
    if (!(membership instanceof ClassicGroup)) {
      const errorCode = context.version >= 6 ? KafkaCode.GROUP_ID_NOT_FOUND : KafkaCode.NONE
      return { ...blank, errorCode, groupState: 'Dead' }
    }
    // Kafka shows the assignor and the members' data only between rebalances.
    const stable = membership.state === 'Stable'
    return {
      ...blank,
      groupState: membership.state,
      protocolType: membership.protocolType,
      protocolData: stable ? membership.protocolName! : '',
      members: Array.from(membership.members, (member) => ({
        memberId: member.id,
        groupInstanceId: member.join.groupInstanceId,
        clientId: member.clientId,
        clientHost: member.clientHost,
        memberMetadata: stable ? membership.metadataOf(member) : NO_BYTES,
        memberAssignment: stable ? member.assignment : NO_BYTES,
      })),
    }
  }),
}))

export const consumerGroupHeartbeat = service(ConsumerGroupHeartbeat, (request, context) => {
  const group = coordinated(context, request.groupId)
  if (typeof group === 'number') return heartbeatError(group)
  if (request.groupId === '' || (request.memberId === '' && context.version >= 1)) {
    return heartbeatError(KafkaCode.INVALID_REQUEST, 'The group id or member id is empty')
  }
  if (request.memberEpoch !== 0 && !group.exists) return heartbeatError(KafkaCode.GROUP_ID_NOT_FOUND, 'No such group')
  const { topics, settings } = context.cluster
  const consumer = group.adopt(
    ConsumerGroup,
    () => new ConsumerGroup(topics, group.config, settings.strictMemberEpochs),
  )
  if (!consumer) return heartbeatError(KafkaCode.GROUP_ID_NOT_FOUND, 'The group uses another protocol')
  return consumer.heartbeat(request, clientOf(context))
})

export const consumerGroupDescribe = service(ConsumerGroupDescribe, ({ groupIds }, context) => ({
  groups: groupIds.map((groupId) => {
    const group = coordinated(context, groupId)
    if (typeof group === 'number' || !(group.membership instanceof ConsumerGroup)) {
      const errorCode = typeof group === 'number' ? group : KafkaCode.GROUP_ID_NOT_FOUND
      return { errorCode, groupId, groupState: '', groupEpoch: 0, assignmentEpoch: 0, assignorName: '', members: [] }
    }
    const { state, epoch, assignor, members } = group.membership
    return {
      errorCode: KafkaCode.NONE,
      groupId,
      groupState: state,
      groupEpoch: epoch,
      assignmentEpoch: epoch,
      assignorName: assignor,
      members: Array.from(members, (member) => ({
        memberId: member.id,
        instanceId: member.instanceId,
        rackId: member.rackId,
        memberEpoch: member.epoch,
        clientId: member.clientId,
        clientHost: member.clientHost,
        subscribedTopicNames: member.topicNames,
        subscribedTopicRegex: member.regex,
        assignment: { topicPartitions: nestPartitions(member.assigned) },
        targetAssignment: { topicPartitions: nestPartitions(member.target) },
        memberType: CONSUMER_PROTOCOL_MEMBER,
      })),
    }
  }),
}))

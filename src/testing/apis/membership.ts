import {
  ConsumerGroupHeartbeat,
  Heartbeat,
  JoinGroup,
  KafkaCode,
  LeaveGroup,
  ShareGroupHeartbeat,
  SyncGroup,
} from '../../protocol/index.ts'
import { ClassicGroup, joinError, syncError } from '../groups/classic.ts'
import { ConsumerGroup } from '../groups/consumer.ts'
import { heartbeatError } from '../groups/membership.ts'
import { ShareGroup } from '../groups/share.ts'
import { type Context, clientOf, coordinated, service } from './service.ts'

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

export const shareGroupHeartbeat = service(ShareGroupHeartbeat, (request, context) => {
  const { groupId, memberId, memberEpoch, rackId, subscribedTopicNames } = request
  const group = coordinated(context, groupId)
  if (typeof group === 'number') return heartbeatError(group)
  const joins = memberEpoch === 0
  if (
    groupId === '' ||
    memberId === '' ||
    rackId === '' ||
    memberEpoch < -1 ||
    (joins && !subscribedTopicNames?.length)
  ) {
    return heartbeatError(KafkaCode.INVALID_REQUEST, 'An id is empty, the epoch is below -1, or a join names no topics')
  }
  const { topics, changed } = context.cluster
  if (joins) group.adopt(ShareGroup, () => new ShareGroup(topics, group.config, changed))
  if (group.membership instanceof ShareGroup) return group.membership.heartbeat(request, clientOf(context))
  return heartbeatError(
    KafkaCode.GROUP_ID_NOT_FOUND,
    `Group ${groupId} ${group.exists ? 'is not a share group' : 'not found'}.`,
  )
})

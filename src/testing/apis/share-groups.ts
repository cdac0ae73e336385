import { KafkaCode, ShareGroupDescribe, ShareGroupHeartbeat } from '../../protocol/index.ts'
import { heartbeatError } from '../groups/membership.ts'
import { ShareGroup } from '../groups/share.ts'
import { nestPartitions } from '../log/topic.ts'
import { clientOf, coordinated, service } from './service.ts'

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

export const shareGroupDescribe = service(ShareGroupDescribe, ({ groupIds }, context) => ({
  groups: groupIds.map((groupId) => {
    const group = coordinated(context, groupId)
    if (typeof group === 'number' || !(group.membership instanceof ShareGroup)) {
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
      members: Array.from(members.values(), (member) => ({
        memberId: member.id,
        rackId: member.rackId,
        memberEpoch: member.epoch,
        clientId: member.clientId,
        clientHost: member.clientHost,
        subscribedTopicNames: member.topicNames,
        assignment: { topicPartitions: nestPartitions(member.assigned) },
      })),
    }
  }),
}))

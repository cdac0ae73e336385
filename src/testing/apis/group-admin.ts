import {
  ConsumerGroupDescribe,
  DeleteGroups,
  DescribeGroups,
  KafkaCode,
  ListGroups,
  ShareGroupDescribe,
} from '../../protocol/index.ts'
import { ClassicGroup } from '../groups/classic.ts'
import { ConsumerGroup, type ConsumerMember } from '../groups/consumer.ts'
import { ShareGroup, type ShareMember } from '../groups/share.ts'
import { nestPartitions } from '../log/topic.ts'
import { type Context, coordinated, service } from './service.ts'

const NO_BYTES = Buffer.alloc(0)
/** `memberType` in ConsumerGroupDescribe. */
const CONSUMER_PROTOCOL_MEMBER = 1

function passes(filter: string[], value: string): boolean {
  return filter.length === 0 || filter.some((each) => each.toLowerCase() === value.toLowerCase())
}

export const listGroups = service(ListGroups, ({ statesFilter, typesFilter }, { cluster, broker, fault }) => {
  const groups = (fault ? [] : cluster.groups)
    .filter(({ coordinator }) => coordinator === broker.nodeId)
    .map(({ id, membership }) => ({
      groupId: id,
      protocolType: membership?.protocolType ?? '',
      groupState: membership?.state ?? 'Empty',
      groupType: membership?.protocol ?? 'classic',
    }))
    .filter(({ groupState, groupType }) => passes(statesFilter, groupState) && passes(typesFilter, groupType))
  return { errorCode: fault, groups }
})

export const deleteGroups = service(DeleteGroups, ({ groupsNames }, context) => ({
  results: groupsNames.map((groupId) => {
    const group = coordinated(context, groupId)
    if (typeof group === 'number') return { groupId, errorCode: group }
    if (!group.exists) return { groupId, errorCode: KafkaCode.GROUP_ID_NOT_FOUND }
    if (group.membership?.empty === false) return { groupId, errorCode: KafkaCode.NON_EMPTY_GROUP }
    group.delete()
    return { groupId, errorCode: KafkaCode.NONE }
  }),
}))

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

/** What ConsumerGroupDescribe and ShareGroupDescribe both say of a group. */
function describeGroup<G extends ConsumerGroup | ShareGroup, M>(
  groupId: string,
  context: Context,
  kind: new (...args: never[]) => G,
  membersOf: (group: G) => M[],
) {
  const group = coordinated(context, groupId)
  if (typeof group === 'number' || !(group.membership instanceof kind)) {
    const errorCode = typeof group === 'number' ? group : KafkaCode.GROUP_ID_NOT_FOUND
    return { errorCode, groupId, groupState: '', groupEpoch: 0, assignmentEpoch: 0, assignorName: '', members: [] }
  }
  const { state: groupState, epoch, assignor: assignorName } = group.membership
  const members = membersOf(group.membership)
  return {
    errorCode: KafkaCode.NONE,
    groupId,
    groupState,
    groupEpoch: epoch,
    assignmentEpoch: epoch,
    assignorName,
    members,
  }
}

function describeMember({
  id,
  rackId,
  epoch,
  clientId,
  clientHost,
  topicNames,
  assigned,
}: ConsumerMember | ShareMember) {
  const assignment = { topicPartitions: nestPartitions(assigned) }
  return {
    memberId: id,
    rackId,
    memberEpoch: epoch,
    clientId,
    clientHost,
    subscribedTopicNames: topicNames,
    assignment,
  }
}

export const consumerGroupDescribe = service(ConsumerGroupDescribe, ({ groupIds }, context) => ({
  groups: groupIds.map((groupId) =>
    describeGroup(groupId, context, ConsumerGroup, ({ members }) =>
      Array.from(members, (member) => ({
        ...describeMember(member),
        instanceId: member.instanceId,
        subscribedTopicRegex: member.regex,
        targetAssignment: { topicPartitions: nestPartitions(member.target) },
        memberType: CONSUMER_PROTOCOL_MEMBER,
      })),
    ),
  ),
}))

export const shareGroupDescribe = service(ShareGroupDescribe, ({ groupIds }, context) => ({
  groups: groupIds.map((groupId) =>
    describeGroup(groupId, context, ShareGroup, ({ members }) => Array.from(members.values(), describeMember)),
  ),
}))

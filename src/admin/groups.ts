import { Coordinator } from '../cluster/index.ts'
import { OdradekError, quote } from '../errors.ts'
import { check, describeGroup as describeConsumers } from '../group/index.ts'
import { brokerError, DeleteGroups, KafkaCode, ListGroups, ShareGroupDescribe } from '../protocol/index.ts'
import type { Call } from './call.ts'
import { onlyResult } from './metadata.ts'
import type { GroupDescription, GroupListing, GroupMember } from './types.ts'

const MEMBERS_NAMED = 10

/** Each broker knows only the groups that it coordinates, so all must answer. */
export async function listGroups(call: Call): Promise<GroupListing[]> {
  const { cluster } = call
  const ask = async ({ nodeId }: { nodeId: number }): Promise<GroupListing[]> => {
    const channel = cluster.channel(nodeId, 'admin')
    const { errorCode, groups } = await channel.send(ListGroups, {})
    if (errorCode !== KafkaCode.NONE) throw brokerError(errorCode, 'Cannot list groups', { broker: channel.address })
    return groups.map(({ groupId, groupType, protocolType, groupState }) => {
      return { groupId, type: groupType.toLowerCase() || 'classic', protocolType, state: groupState || null }
    })
  }
  await call.watch([])
  const lists = await call.retry(() => Promise.all(Array.from(cluster.metadata.brokers(), ask)))
  // A group whose coordinator is moving can be in two lists.
  const groups = new Map(lists.flat().map((group) => [group.groupId, group]))
  return [...groups.values()].sort((a, b) => (a.groupId < b.groupId ? -1 : 1))
}

/** Undefined if there is no such group. */
export async function findGroup(
  call: Call,
  coordinator: Coordinator,
  groupId: string,
): Promise<GroupDescription | undefined> {
  const group = await describeConsumers(coordinator, groupId, call.signal)
  if (group.state !== 'Dead') return { groupId, ...group }
  return call.retry(() => findShareGroup(coordinator, groupId))
}

export async function describeGroup(call: Call, groupId: string): Promise<GroupDescription> {
  const group = await findGroup(call, new Coordinator(call.cluster, groupId), groupId)
  if (!group) throw groupNotFound(groupId)
  return group
}

async function findShareGroup(coordinator: Coordinator, groupId: string): Promise<GroupDescription | undefined> {
  if ((await coordinator.version(ShareGroupDescribe)) < 0) return undefined
  const request = { groupIds: [groupId], includeAuthorizedOperations: false }
  const group = onlyResult((await coordinator.send(ShareGroupDescribe, request)).groups)
  const absent: number[] = [KafkaCode.GROUP_ID_NOT_FOUND, KafkaCode.UNSUPPORTED_VERSION]
  if (absent.includes(group.errorCode)) return undefined
  check(coordinator, group.errorCode, `Cannot describe group ${quote(groupId)}`, { message: group.errorMessage })
  const members = group.members.map(({ memberId, clientId, clientHost, subscribedTopicNames, assignment }) => ({
    memberId,
    instanceId: null,
    clientId,
    clientHost,
    topics: subscribedTopicNames,
    assignment: assignment.topicPartitions.flatMap(({ topicName: topic, partitions }) =>
      partitions.map((partition) => ({ topic, partition })),
    ),
    rawMetadata: Buffer.alloc(0),
    rawAssignment: Buffer.alloc(0),
  }))
  const { groupState: state, assignorName: assignor } = group
  return { groupId, type: 'share', protocolType: 'share', state, assignor, members }
}

export async function deleteGroup(call: Call, groupId: string): Promise<void> {
  const coordinator = new Coordinator(call.cluster, groupId)
  await call.retry(async () => {
    const repeated = call.changeSent
    const response = await coordinator.send(DeleteGroups, () => {
      call.sendingChange()
      return { groupsNames: [groupId] }
    })
    const { errorCode, errorMessage } = onlyResult(response.results)
    if (errorCode === KafkaCode.NON_EMPTY_GROUP) {
      throw groupNotEmpty(groupId, (await findGroup(call, coordinator, groupId))?.members ?? [])
    }
    if (errorCode !== KafkaCode.GROUP_ID_NOT_FOUND) {
      check(coordinator, errorCode, `Cannot delete group ${quote(groupId)}`, { message: errorMessage })
    } else if (!repeated) throw groupNotFound(groupId)
  })
}

export function groupNotFound(groupId: string): OdradekError {
  const message = `Group ${quote(groupId)} does not exist`
  return new OdradekError('GROUP_NOT_FOUND', message, { kafkaCode: 'GROUP_ID_NOT_FOUND' })
}

export function groupNotEmpty(groupId: string, members: readonly GroupMember[]): OdradekError {
  const names = members.slice(0, MEMBERS_NAMED).map(({ memberId, instanceId, clientId, clientHost }) => {
    return `${quote(instanceId ?? memberId)} (client ${quote(clientId)} on ${quote(clientHost.replace(/^\//, ''))})`
  })
  if (members.length > MEMBERS_NAMED) names.push(`and ${members.length - MEMBERS_NAMED} more`)
  const message =
    `Group ${quote(groupId)} has members${names.length > 0 ? `: ${names.join(', ')}` : ''}. Stop them first. ` +
    'One that crashed, or has an instance id, stays until its session times out'
  return new OdradekError('GROUP_NOT_EMPTY', message, { kafkaCode: 'NON_EMPTY_GROUP' })
}

export function hasNoCommits(groupId: string): OdradekError {
  const message = `Group ${quote(groupId)} is a share group, which has no commits. Use kafka-share-groups.sh`
  return new OdradekError('INVALID_STATE', message)
}

/** Throws unless the group's commits can be set from outside. A group that does not exist yet can be given some. */
export function requireNoMembers(group: GroupDescription | undefined): void {
  if (group?.type === 'share') throw hasNoCommits(group.groupId)
  if (group && group.members.length > 0) throw groupNotEmpty(group.groupId, group.members)
}

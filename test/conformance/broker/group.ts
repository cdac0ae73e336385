// One request of each kind about a group.
import {
  encodeSubscription,
  FindCoordinator,
  Heartbeat,
  JoinGroup,
  KafkaCode,
  LeaveGroup,
  OffsetCommit,
  OffsetFetch,
  type RequestInput,
  SyncGroup,
} from '../../../src/protocol.ts'
import { type Context, expectCode, only, settled } from './check.ts'
import type { Client } from './client.ts'
import { FIXED, type Topic } from './topic.ts'

export interface Member {
  memberId: string
  generationId: number
  groupInstanceId?: string
}

export const NOBODY: Member = { memberId: '', generationId: -1 }
export const ASSIGNMENT = Buffer.from([0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff])

export function findCoordinator(client: Client, key: string, version = client.latest(FindCoordinator)) {
  return settled(async () => {
    const request = version >= 4 ? { coordinatorKeys: [key] } : { key }
    const response = await client.send(client.controllerId, FindCoordinator, request, version)
    return version >= 4 ? only(response.coordinators, 'coordinators') : response
  })
}

export class Group {
  readonly client: Client
  readonly topic: Topic
  readonly groupId: string
  readonly nodeId: number
  readonly subscription: Buffer

  constructor(client: Client, topic: Topic, groupId: string, nodeId: number) {
    this.client = client
    this.topic = topic
    this.groupId = groupId
    this.nodeId = nodeId
    this.subscription = encodeSubscription({ topics: [topic.name] })
  }

  /** The check's own group, once its coordinator is ready. */
  static async find({ client, topic, name }: Context): Promise<Group> {
    const { errorCode, nodeId } = await findCoordinator(client, name)
    expectCode(errorCode)
    const group = new Group(client, topic, name, nodeId)
    await settled(() => group.committed([FIXED]))
    return group
  }

  /** Sends one JoinGroup. */
  knock(change: Partial<RequestInput<typeof JoinGroup>>, version?: number) {
    const protocols = [{ name: 'range', metadata: this.subscription }]
    const request = {
      groupId: this.groupId,
      sessionTimeoutMs: 30_000,
      rebalanceTimeoutMs: 20_000,
      memberId: '',
      protocolType: 'consumer',
      protocols,
    }
    return this.client.send(this.nodeId, JoinGroup, { ...request, ...change }, version)
  }

  async join(change: Partial<RequestInput<typeof JoinGroup>> = {}, version?: number) {
    const first = await this.knock(change, version)
    if (first.errorCode !== KafkaCode.MEMBER_ID_REQUIRED) return first
    return this.knock({ ...change, memberId: first.memberId }, version)
  }

  sync(member: Member, version?: number) {
    const assignments = [{ memberId: member.memberId, assignment: ASSIGNMENT }]
    const request = { groupId: this.groupId, ...member, protocolType: 'consumer', protocolName: 'range', assignments }
    return this.client.send(this.nodeId, SyncGroup, request, version)
  }

  /** Joins as the only member, and completes the rebalance. */
  async settle(groupInstanceId?: string): Promise<Member> {
    const { errorCode, memberId, generationId } = await this.join({ groupInstanceId })
    expectCode(errorCode)
    const member = { memberId, generationId, groupInstanceId }
    expectCode((await this.sync(member)).errorCode)
    return member
  }

  async heartbeat(member: Member, version?: number): Promise<number> {
    return (await this.client.send(this.nodeId, Heartbeat, { groupId: this.groupId, ...member }, version)).errorCode
  }

  async leave({ memberId }: Member, version = this.client.latest(LeaveGroup)): Promise<number> {
    const who = version >= 3 ? { members: [{ memberId }] } : { memberId }
    const { errorCode, members } = await this.client.send(
      this.nodeId,
      LeaveGroup,
      { groupId: this.groupId, ...who },
      version,
    )
    return errorCode || (version >= 3 ? only(members, 'members').errorCode : 0)
  }

  async commit({ memberId, generationId }: Member, committedOffset: bigint, version?: number): Promise<number> {
    const partitions = [{ partitionIndex: FIXED, committedOffset, committedMetadata: 'note' }]
    const topics = [{ name: this.topic.name, topicId: this.topic.id, partitions }]
    const request = { groupId: this.groupId, memberId, generationIdOrMemberEpoch: generationId, topics }
    const response = await this.client.send(this.nodeId, OffsetCommit, request, version)
    return only(only(response.topics, 'topics').partitions, 'partitions').errorCode
  }

  /** With null, asks for all that the group has committed. */
  async committed(partitionIndexes: number[] | null, version = this.client.latest(OffsetFetch)) {
    const { name, id: topicId } = this.topic
    const wanted = { groupId: this.groupId, topics: partitionIndexes && [{ name, topicId, partitionIndexes }] }
    const response = await this.client.send(
      this.nodeId,
      OffsetFetch,
      version >= 8 ? { groups: [wanted] } : wanted,
      version,
    )
    const { errorCode, topics } = version >= 8 ? only(response.groups, 'groups') : response
    const partitions = topics.flatMap((topic) => topic.partitions).sort((a, b) => a.partitionIndex - b.partitionIndex)
    return { errorCode, partitions, offsets: partitions.map(({ committedOffset }) => committedOffset) }
  }
}

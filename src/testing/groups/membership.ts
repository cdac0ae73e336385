import type { TopicPartition } from '../../partitions.ts'
import type { ConsumerGroupHeartbeat, ResponseInput } from '../../protocol/index.ts'
import type { Partition } from '../log/topic.ts'

export interface Client {
  clientId: string
  clientHost: string
}

/** A member of a group, as the test broker has it. */
export interface MemberDescription {
  memberId: string
  instanceId: string | null
  clientId: string
  assignment: TopicPartition[]
}

/** A group, as the test broker has it. */
export interface GroupDescription {
  protocol: 'classic' | 'consumer' | 'share'
  /** Kafka's name for it, such as `Empty`, `PreparingRebalance`, `Reconciling` or `Stable`. */
  state: string
  /** The generation, or the group epoch under the other protocols. */
  generation: number
  assignor: string | null
  members: MemberDescription[]
}

export interface MemberClaim {
  memberId: string
  groupInstanceId: string | null
  /** Or the member epoch. */
  generation: number
  /** Of the request. */
  version: number
  transactional: boolean
  /** What it commits for. */
  partitions: readonly Partition[]
}

/** What the group protocols have in common. */
export interface Membership {
  readonly protocol: GroupDescription['protocol']
  /** As ListGroups gives it. */
  readonly protocolType: string
  readonly state: string
  readonly empty: boolean
  /** If set, commits age from this time and not from their own, as in a classic group that everyone has left. */
  readonly emptySince?: number
  /** The topics whose commits do not expire. Undefined while that is not known, and then none do. */
  subscribedTopics(): ReadonlySet<string> | undefined
  /** The error code for a commit by this member. */
  checkCommit(claim: MemberClaim): number
  /** Removes a member as if its session had expired. */
  expire(memberId: string): boolean
  /** Another broker takes the group over: parked requests fail and sessions start afresh. */
  handOver(): void
  describe(): GroupDescription
  /** Clears every timer. */
  close(): void
}

/** KIP-848 groups and share groups answer a heartbeat alike. */
export type HeartbeatResponse = ResponseInput<typeof ConsumerGroupHeartbeat>

export function heartbeatError(errorCode: number, errorMessage: string | null = null): HeartbeatResponse {
  return { throttleTimeMs: 0, errorCode, errorMessage, memberEpoch: 0, heartbeatIntervalMs: 0 }
}

export function topicPartitionsOf(partitions: Iterable<Partition>): TopicPartition[] {
  return Array.from(partitions, ({ topic, index }) => ({ topic: topic.name, partition: index }))
}

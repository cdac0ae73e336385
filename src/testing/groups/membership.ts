import type { TopicPartition } from '../../partitions.ts'

export interface Client {
  clientId: string
  clientHost: string
}

export interface MemberDescription {
  memberId: string
  instanceId: string | null
  clientId: string
  assignment: TopicPartition[]
}

export interface GroupDescription {
  protocol: 'classic' | 'consumer'
  /** Kafka's name for it, such as `Empty`, `PreparingRebalance`, `Reconciling` or `Stable`. */
  state: string
  /** The generation, or the group epoch under the `consumer` protocol. */
  generation: number
  assignor: string | null
  members: MemberDescription[]
}

export interface MemberClaim {
  memberId: string
  groupInstanceId: string | null
  generationIdOrMemberEpoch: number
}

/** What the two group protocols have in common. */
export interface Membership {
  readonly empty: boolean
  /** The error code for a commit by this member. */
  checkCommit(claim: MemberClaim, version: number): number
  /** Removes a member as if its session had expired. */
  expire(memberId: string): boolean
  /** Another broker takes the group over: parked requests fail and sessions start afresh. */
  handOver(): void
  describe(): GroupDescription
  /** Clears every timer. */
  close(): void
}

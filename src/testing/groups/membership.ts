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

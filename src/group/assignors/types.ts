import type { TopicPartition } from '../../partitions.ts'

/** A member, as an assignor sees it. */
export interface AssignorMember {
  memberId: string
  /** Set for a static member. */
  instanceId: string | null
  topics: readonly string[]
  /** What the member still holds while it joins. Empty in an eager rebalance. */
  owned: readonly TopicPartition[]
  /** The generation in which the member was given `owned`, or -1. */
  generation: number
  rack: string | null
  userData: Buffer | null
}

/** The members and partitions that an assignor is to match. */
export interface AssignorInput {
  members: readonly AssignorMember[]
  /** Has only the topics that exist. */
  partitionCounts: ReadonlyMap<string, number>
  /** The racks that hold a replica of the partition. */
  racksOf?: (partition: TopicPartition) => readonly string[]
}

/** Partitions by member id. */
export type Assignment = Map<string, TopicPartition[]>

/** Shares out a classic group's partitions. It runs in the member that leads the group. */
export interface Assignor {
  /** The protocol name, which all members of a group must have in common. */
  name: string
  /** Whether members keep their partitions while they rejoin. */
  cooperative?: boolean
  /** Bytes that the leader finds in this member's `userData`. */
  userData?(state: {
    topics: readonly string[]
    lastAssignment: readonly TopicPartition[]
    generation: number
  }): Buffer | null
  assign(input: AssignorInput): Assignment | Promise<Assignment>
}

/** The built-in assignors, by the names that they have in a group. */
export type AssignorName = 'cooperative-sticky' | 'sticky' | 'range' | 'roundrobin' | 'RoundRobinAssigner'

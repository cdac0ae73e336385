import type { Client } from '../../client/client.ts'
import { partitionsOf } from '../../client/topics.ts'
import { OdradekError } from '../../errors.ts'
import { describeGroup } from '../../group/index.ts'
import { partitionKey } from '../../partitions.ts'
import type { Group } from '../group.ts'
import type { Assignment } from './assignment.ts'
import type { Rebalance } from './rebalance.ts'

export interface Membership {
  processing: Client
  group: Group | undefined
  assignment: Assignment
  rebalance: Rebalance
}

/**
 * Whether no more partitions of these topics are on their way to this member. Only the coordinator can tell: a newcomer
 * is first given nothing, while the others let go or the broker computes, and that looks like being one too many.
 */
export async function hasFinalAssignment(parts: Membership, topics: Iterable<string>): Promise<boolean> {
  const { processing, group, assignment, rebalance } = parts
  const others = partitionsOf(processing.cluster, topics).filter((tp) => !assignment.get(tp))
  if (!group?.member || others.length === 0) return rebalance.isStable
  const described = await describeGroup(group.coordinator, group.id, processing.cluster.signal).catch(
    (error: unknown) => {
      // Under KIP-848 that needs the right to describe the topics of all members.
      if (error instanceof OdradekError && error.code === 'AUTHORIZATION_FAILED') return undefined
      throw error
    },
  )
  // A broker that cannot describe the group leaves nothing better to go by.
  if (!described || described.state === 'Dead') return rebalance.isStable
  const { state, assignor, members } = described
  const ours = members.find(({ memberId }) => memberId === group.member?.info.memberId)
  if (state !== 'Stable' || !rebalance.isStable || !ours?.assignment.every((tp) => assignment.get(tp))) return false
  // Between its two rounds, a cooperative group is stable with the partitions that move left out.
  const assigned = new Set(members.flatMap((member) => member.assignment.map(partitionKey)))
  return assignor !== 'cooperative-sticky' || others.every((tp) => assigned.has(partitionKey(tp)))
}

import type { Cluster, Coordinator } from '../cluster/index.ts'
import { describeGroup, type Member } from '../group/index.ts'
import { partitionKey } from '../partitions.ts'
import { partitionsOf } from './coverage.ts'
import type { Ownership } from './ownership.ts'

export interface FinalShareHost {
  readonly cluster: Cluster
  readonly coordinator: Coordinator | undefined
  readonly member: Member | undefined
  readonly ownership: Ownership
  /** The assignment is complete, as far as this member can tell. */
  readonly settled: boolean
}

/**
 * Whether no more partitions of these topics are on their way to this member. Only the coordinator can tell: a newcomer
 * is first given nothing, while the others let go or the broker computes, and that looks like being one too many.
 */
export async function hasFinalShare(host: FinalShareHost, topics: Iterable<string>): Promise<boolean> {
  const { cluster, coordinator, member, ownership } = host
  const others = partitionsOf(cluster, topics).filter((tp) => !ownership.get(tp))
  if (!member || !coordinator || others.length === 0) return host.settled
  const { state, assignor, members } = await describeGroup(coordinator, member.options.groupId, cluster.signal)
  // A broker that cannot describe the group leaves nothing better to go by.
  if (state === 'Dead') return host.settled
  const ours = members.find(({ memberId }) => memberId === member.info.memberId)
  if (state !== 'Stable' || !host.settled || !ours?.assignment.every((tp) => ownership.get(tp))) return false
  // Between its two rounds, a cooperative group is stable with the partitions that move left out.
  const assigned = new Set(members.flatMap(({ assignment }) => assignment.map(partitionKey)))
  return assignor !== 'cooperative-sticky' || others.every((tp) => assigned.has(partitionKey(tp)))
}

import { Coordinator } from '../cluster/index.ts'
import { lagOf, OffsetFinder } from '../fetch/index.ts'
import { comparePartitions, partitionKey } from '../partitions.ts'
import type { Call } from './call.ts'
import { storedCommits } from './commits.ts'
import { findGroup, hasNoCommits } from './groups.ts'
import { partitionsOf } from './offsets.ts'
import type { GroupPartitionLag, IsolationOptions } from './types.ts'

export async function readGroupLag(
  call: Call,
  groupId: string,
  named: readonly string[],
  { isolation }: IsolationOptions,
): Promise<GroupPartitionLag[]> {
  const coordinator = new Coordinator(call.cluster, groupId)
  const group = await findGroup(call, coordinator, groupId)
  if (group?.type === 'share') throw hasNoCommits(groupId)
  const stored = await storedCommits(call, coordinator, groupId)
  const commits = new Map(stored.map((commit) => [partitionKey(commit), commit.offset]))
  const owners = new Map<string, GroupPartitionLag['owner']>()
  const topics = new Set([...named, ...stored.map(({ topic }) => topic)])
  for (const { memberId, instanceId, clientId, clientHost, assignment, topics: subscribed } of group?.members ?? []) {
    for (const tp of assignment) owners.set(partitionKey(tp), { memberId, instanceId, clientId, clientHost })
    for (const topic of [...subscribed, ...assignment.map((tp) => tp.topic)]) topics.add(topic)
  }
  const partitions = (await partitionsOf(call, [...topics], named)).sort(comparePartitions)
  const finder = new OffsetFinder(call.cluster, isolation !== 'read_uncommitted')
  const lags = await Promise.all(partitions.map((tp) => lagOf(finder, tp, commits.get(partitionKey(tp)))))
  return lags.flatMap((lag) => (lag ? [{ ...lag, owner: owners.get(partitionKey(lag)) ?? null }] : []))
}

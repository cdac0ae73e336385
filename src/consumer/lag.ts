import { withinTimeout } from '../client/client.ts'
import { lagOf, type OffsetFinder, type PartitionLag } from '../fetch/index.ts'
import { comparePartitions, partitionKey } from '../partitions.ts'
import type { Membership } from './assignment/final-assignment.ts'
import { committed, reachBrokers } from './manual-commit.ts'

/** How far each owned partition's done records are from its end, which is asked of the brokers. */
export async function lag(parts: Membership & { finder: OffsetFinder }): Promise<PartitionLag[]> {
  const { processing, group, assignment, finder } = parts
  await reachBrokers(parts)
  const commits = new Map((group ? await committed(parts) : []).map((each) => [partitionKey(each), each.nextOffset]))
  const lags = Array.from(assignment.partitions, (each) => lagOf(finder, each, commits.get(each.key), each.done))
  const found = await withinTimeout(processing.cluster, 'lag()', Promise.all(lags))
  return found.filter((each) => each !== undefined).sort(comparePartitions)
}

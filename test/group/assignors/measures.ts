// Judges assignments, sharing no logic with the assignors.
import type { Assignment, AssignorInput } from '../../../src/group/assignors/index.ts'
import { partitionKey } from '../../../src/partitions.ts'
import { assignablePartitions } from './groups.ts'

export function ownersIn(assignment: Assignment): Map<string, string> {
  return new Map([...assignment].flatMap(([id, share]) => share.map((each) => [partitionKey(each), id] as const)))
}

/** Whether every partition of a subscribed topic has exactly one owner, who subscribes to it. */
export function isComplete(input: AssignorInput, assignment: Assignment): boolean {
  const given = input.members.flatMap(({ memberId, topics }) => {
    return assignment.get(memberId)!.map((each) => (topics.includes(each.topic) ? partitionKey(each) : 'unwanted'))
  })
  return given.toSorted().join() === assignablePartitions(input).map(partitionKey).toSorted().join()
}

/** The sum of squared shares. */
export function imbalance(assignment: Assignment): number {
  return [...assignment.values()].reduce((sum, share) => sum + share.length ** 2, 0)
}

/** How many partitions have another owner than before. */
export function moves(before: Assignment, after: Assignment): number {
  const owners = ownersIn(before)
  return [...ownersIn(after)].filter(([key, owner]) => (owners.get(key) ?? owner) !== owner).length
}

const MOVE = 1e3
const IMBALANCE = 1e7

/**
 * Whether another assignment is better balanced; or as balanced with fewer moves; or equal in both with more partitions
 * read in their own rack. If one is, then some ring or chain of hand-overs pays, which Floyd-Warshall finds.
 */
export function canBeImproved(input: AssignorInput, before: Assignment, assignment: Assignment): boolean {
  const { members, racksOf } = input
  const owners = ownersIn(before)
  const ends = members.length
  const costs = Array.from({ length: ends + 1 }, () => Array<number>(ends + 1).fill(Infinity))
  members.forEach((giver, from) => {
    const share = assignment.get(giver.memberId)!
    costs[ends]![from] = -(2 * share.length - 1) * IMBALANCE
    costs[from]![ends] = (2 * share.length + 1) * IMBALANCE
    for (const partition of share) {
      const owner = owners.get(partitionKey(partition))
      const racks = racksOf?.(partition) ?? []
      const costWith = ({ memberId, rack }: typeof giver): number => {
        return (owner === memberId ? 0 : MOVE) + (rack && racks.includes(rack) ? 0 : 1)
      }
      members.forEach((taker, to) => {
        if (!taker.topics.includes(partition.topic)) return
        costs[from]![to] = Math.min(costs[from]![to]!, costWith(taker) - costWith(giver))
      })
    }
  })
  for (const [via, fromVia] of costs.entries()) {
    for (const row of costs) {
      for (let to = 0; to <= ends; to++) row[to] = Math.min(row[to]!, row[via]! + fromVia[to]!)
    }
  }
  return costs.some((row, index) => row[index]! < 0)
}

import { messageOf, OdradekError, quote } from '../../errors.ts'
import { partitionKey, type TopicPartition, topicPartition } from '../../partitions.ts'
import { settleClaims } from './claims.ts'
import type { Assignment, Assignor, AssignorInput } from './types.ts'

/** Runs an assignor, which may be the user's, and returns a checked assignment with an entry for every member. */
export async function runAssignor(assignor: Assignor, input: AssignorInput): Promise<Assignment> {
  const failure = (problem: string, cause?: unknown): OdradekError => {
    return new OdradekError('ASSIGNOR_FAILED', `Assignor ${quote(assignor.name)} ${problem}`, { cause })
  }
  let result: unknown
  try {
    result = await assignor.assign(input)
  } catch (error) {
    throw failure(`threw: ${messageOf(error)}`, error)
  }
  const assignment = checked(result, input, failure)
  if (assignor.cooperative) withholdOwned(assignment, input)
  return assignment
}

function checked(result: unknown, input: AssignorInput, failure: (problem: string) => OdradekError): Assignment {
  if (!(result instanceof Map)) throw failure('must return a Map from member id to an array of { topic, partition }')
  const assignment: Assignment = new Map(input.members.map((member) => [member.memberId, []]))
  const given = new Set<string>()
  for (const [memberId, partitions] of result) {
    const share = assignment.get(memberId)
    if (!share) throw failure(`assigned to ${quote(String(memberId))}, which is not the memberId of any member`)
    if (!Array.isArray(partitions) || !Array.from(partitions).every(isTopicPartition)) {
      throw failure(`must give ${quote(memberId)} an array of { topic: string, partition: integer }`)
    }
    for (const partition of partitions) {
      const key = partitionKey(partition)
      if (partition.partition < 0 || partition.partition >= (input.partitionCounts.get(partition.topic) ?? 0)) {
        throw failure(`assigned ${quote(key)}, which does not exist. Assign only what partitionCounts lists`)
      }
      if (given.has(key)) throw failure(`assigned ${quote(key)} twice. Give each partition to one member`)
      given.add(key)
      share.push(topicPartition(partition))
    }
  }
  return assignment
}

function isTopicPartition(value: Partial<TopicPartition> | null | undefined): value is TopicPartition {
  return typeof value?.topic === 'string' && Number.isInteger(value.partition)
}

/** A partition that changes hands goes to nobody at first. Its owner lets go and rejoins, and the next round places it. */
function withholdOwned(assignment: Assignment, { members }: AssignorInput): void {
  const owners = settleClaims(members)
  members.forEach(({ memberId }, index) => {
    const isFree = (partition: TopicPartition): boolean => (owners.get(partitionKey(partition)) ?? index) === index
    assignment.set(memberId, assignment.get(memberId)!.filter(isFree))
  })
}

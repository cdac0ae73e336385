import { type Placement, rosterOf, type Seat, subscriberFrom, toAssignment } from './roster.ts'
import type { Assignment, AssignorInput } from './types.ts'

/** Deals all partitions around the group, passing over members that do not subscribe to the topic. */
export function assignRoundRobin(input: AssignorInput): Assignment {
  const roster = rosterOf(input)
  const placement: Placement = new Map()
  let next: Seat = 0
  for (const topic of roster.topics) {
    const { partitionCount, subscribers } = topic
    const first = subscriberFrom(topic, next)
    const seats = Array.from({ length: partitionCount }, (_, i) => subscribers[(first + i) % subscribers.length]!)
    placement.set(topic, seats)
    next = seats.at(-1)! + 1
  }
  return toAssignment(roster, placement)
}

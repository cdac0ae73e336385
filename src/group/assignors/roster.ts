import { groupBy } from '../../partitions.ts'
import type { Assignment, AssignorInput, AssignorMember } from './types.ts'

/** A member's position in `Roster.members`. */
export type Seat = number

export interface SubscribedTopic {
  name: string
  partitionCount: number
  /** Ascending, and never empty. */
  subscribers: Seat[]
}

export interface Roster {
  members: AssignorMember[]
  /** Those with partitions and subscribers, by name. */
  topics: SubscribedTopic[]
}

/** The member that gets each partition of a topic. */
export type Placement = Map<SubscribedTopic, Seat[]>

/** Puts a group in an order that does not depend on who joined first. */
export function rosterOf(input: AssignorInput): Roster {
  const members = input.members.toSorted(compareMembers)
  const subscribersOf = new Map<string, Seat[]>()
  for (const name of input.partitionCounts.keys()) subscribersOf.set(name, [])
  members.forEach((member, seat) => {
    for (const name of member.topics) {
      const subscribers = subscribersOf.get(name)
      if (subscribers && subscribers.at(-1) !== seat) subscribers.push(seat)
    }
  })
  const topics = Array.from(input.partitionCounts, ([name, partitionCount]) => {
    return { name, partitionCount, subscribers: subscribersOf.get(name)! }
  })
    .filter((topic) => topic.partitionCount > 0 && topic.subscribers.length > 0)
    .toSorted((a, b) => compareText(a.name, b.name))
  return { members, topics }
}

/** Static members go by instance id, so that a restart, which changes the member id, moves nothing. */
function compareMembers(a: AssignorMember, b: AssignorMember): number {
  if (a.instanceId !== null && b.instanceId !== null) return compareText(a.instanceId, b.instanceId)
  if (a.instanceId !== null) return -1
  if (b.instanceId !== null) return 1
  return compareText(a.memberId, b.memberId)
}

function compareText(a: string, b: string): number {
  return a === b ? 0 : a < b ? -1 : 1
}

/** Groups the topics that have exactly the same subscribers. */
export function bySubscribers(topics: readonly SubscribedTopic[]): SubscribedTopic[][] {
  // Several times faster as a key than the seats joined as decimals.
  const groups = groupBy(topics, (topic) => Buffer.from(new Int32Array(topic.subscribers).buffer).toString('latin1'))
  return [...groups.values()]
}

/** The index of the first subscriber at or after `seat`; the number of subscribers if there is none. */
export function subscriberFrom({ subscribers }: SubscribedTopic, seat: Seat): number {
  let low = 0
  let high = subscribers.length
  while (low < high) {
    const middle = (low + high) >>> 1
    if (subscribers[middle]! < seat) low = middle + 1
    else high = middle
  }
  return low
}

export function toAssignment({ members, topics }: Roster, placement: Placement): Assignment {
  const assignment: Assignment = new Map(members.map((member) => [member.memberId, []]))
  for (const topic of topics) {
    placement.get(topic)!.forEach((seat, partition) => {
      assignment.get(members[seat]!.memberId)!.push({ topic: topic.name, partition })
    })
  }
  return assignment
}

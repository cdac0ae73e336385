import { groupBy } from '../../partitions.ts'
import { bySubscribers, type Placement, rosterOf, type Seat, type SubscribedTopic, toAssignment } from './roster.ts'
import type { Assignment, AssignorInput, AssignorMember } from './types.ts'

/**
 * Gives each subscriber a run of each topic's partitions. Topics with the same subscribers and partition count are
 * placed as one, so they stay co-partitioned. The results are those of Java's RangeAssignor, with racks too (KIP-881).
 */
export function assignRange(input: AssignorInput): Assignment {
  const roster = rosterOf(input)
  const racks = replicaRacks(input, roster.members, roster.topics)
  const placement: Placement = new Map()
  const racksMatter = new Set(
    roster.topics.filter((topic) => racks.has(topic) && canGainFromRacks(topic, roster.members, racks.get(topic)!)),
  )
  for (const sameSubscribers of bySubscribers(roster.topics)) {
    for (const topics of groupBy(sameSubscribers, (topic) => topic.partitionCount).values()) {
      const first = topics[0]!
      const shares = new Shares(first)
      const isLocal = (seat: Seat, partition: number): boolean => {
        const { rack } = roster.members[seat]!
        return !rack || topics.every((topic) => racks.get(topic)![partition]!.includes(rack))
      }
      if (topics.length === 1) {
        if (racksMatter.has(first)) shares.fillByMember(isLocal)
      } else if (racksMatter.size > 0 && racks.has(first)) {
        shares.fillByPartition(isLocal)
      }
      shares.fillByMember(() => true)
      for (const topic of topics) placement.set(topic, shares.seats)
    }
  }
  return toAssignment(roster, placement)
}

type RacksByPartition = (readonly string[])[]

/** Only for topics of which some subscriber has a rack. */
function replicaRacks(
  { racksOf }: AssignorInput,
  members: readonly AssignorMember[],
  topics: readonly SubscribedTopic[],
): Map<SubscribedTopic, RacksByPartition> {
  if (!racksOf) return new Map()
  return new Map(
    topics
      .filter((topic) => topic.subscribers.some((seat) => members[seat]!.rack))
      .map((topic) => [
        topic,
        Array.from({ length: topic.partitionCount }, (_, partition) => racksOf({ topic: topic.name, partition })),
      ]),
  )
}

/** Nothing is gained if no subscriber is near any replica, or if all partitions are in the same racks. */
function canGainFromRacks(
  topic: SubscribedTopic,
  members: readonly AssignorMember[],
  racks: RacksByPartition,
): boolean {
  const all = new Set<string | null>(racks.flat())
  return (
    topic.subscribers.some((seat) => all.has(members[seat]!.rack)) &&
    racks.some((ofPartition) => new Set(ofPartition).size < all.size)
  )
}

type Suits = (seat: Seat, partition: number) => boolean

const UNPLACED = -1

/** One topic's partitions, in shares that differ by one at most. The larger shares go to whoever fills them first. */
class Shares {
  readonly seats: Seat[]
  readonly #subscribers: readonly Seat[]
  readonly #counts: Int32Array
  readonly #smallShare: number
  #largeSharesLeft: number

  constructor({ partitionCount, subscribers }: SubscribedTopic) {
    this.seats = Array.from({ length: partitionCount }, () => UNPLACED)
    this.#subscribers = subscribers
    this.#counts = new Int32Array(subscribers.length)
    this.#smallShare = Math.floor(partitionCount / subscribers.length)
    this.#largeSharesLeft = partitionCount % subscribers.length
  }

  /** Each member in turn takes the first free partitions that suit it. */
  fillByMember(suits: Suits): void {
    const { seats } = this
    let firstFree = 0
    this.#subscribers.forEach((seat, index) => {
      while (firstFree < seats.length && seats[firstFree] !== UNPLACED) firstFree++
      for (let partition = firstFree; partition < seats.length && this.#hasRoom(index); partition++) {
        if (seats[partition] === UNPLACED && suits(seat, partition)) this.#give(index, partition)
      }
    })
  }

  /** Each partition in turn goes to the first member with room that it suits. */
  fillByPartition(suits: Suits): void {
    for (let partition = 0; partition < this.seats.length; partition++) {
      const taker = this.#subscribers.findIndex((seat, index) => this.#hasRoom(index) && suits(seat, partition))
      if (taker >= 0) this.#give(taker, partition)
    }
  }

  #hasRoom(index: number): boolean {
    return this.#counts[index]! < this.#smallShare + (this.#largeSharesLeft > 0 ? 1 : 0)
  }

  #give(index: number, partition: number): void {
    this.seats[partition] = this.#subscribers[index]!
    if (++this.#counts[index]! > this.#smallShare) this.#largeSharesLeft--
  }
}

import { groupBy, partitionKey } from '../../partitions.ts'
import { type Claim, DISPUTED, settleClaims } from './claims.ts'
import { type Flow, FlowNetwork, NetworkPlan, SOURCE, UNLIMITED } from './flow-network.ts'
import {
  bySubscribers,
  type Placement,
  type Roster,
  rosterOf,
  type Seat,
  type SubscribedTopic,
  subscriberFrom,
  toAssignment,
} from './roster.ts'
import { Drains, type Pool, splitIntoTiers, type Tier } from './tiers.ts'
import type { Assignment, AssignorInput, AssignorMember } from './types.ts'

/**
 * Of the best-balanced assignments, takes those that move the fewest partitions, and of these one that gives the most
 * partitions to a member in the rack of a replica. All three are exact: this is a minimum-cost flow.
 */
export function assignSticky(input: AssignorInput, claimOf: (member: AssignorMember) => Claim): Assignment {
  const roster = rosterOf(input)
  const placer = new Placer(input, roster, ownersOf(roster, claimOf))
  const pools = bySubscribers(roster.topics).map((topics) => ({
    topics,
    partitionCount: topics.reduce((sum, topic) => sum + topic.partitionCount, 0),
    takers: topics[0]!.subscribers,
  }))
  for (const tier of splitIntoTiers({ pools, seats: [...roster.members.keys()] })) placer.place(tier)
  return toAssignment(roster, placer.placement)
}

/** Only a claim on a topic that the member still reads counts. */
function ownersOf({ members, topics }: Roster, claimOf: (member: AssignorMember) => Claim): Map<string, Seat> {
  const named = new Map(topics.map((topic) => [topic.name, topic]))
  return settleClaims(
    members.map((member, seat) => {
      const { owned, generation } = claimOf(member)
      const reads = (topic?: SubscribedTopic): boolean => topic?.subscribers[subscriberFrom(topic, seat)] === seat
      return { owned: owned.filter(({ topic }) => reads(named.get(topic))), generation }
    }),
  )
}

const NOBODY = DISPUTED

interface Item {
  topic: SubscribedTopic
  partition: number
  owner: Seat
  /** Those of the members' racks that hold a replica. */
  racks: readonly string[]
}

/** The partitions at each node of a network. */
type Cargo = Map<number, Item[]>

class Placer {
  readonly placement: Placement
  readonly #members: readonly AssignorMember[]
  readonly #owners: ReadonlyMap<string, Seat>
  readonly #racksOf: AssignorInput['racksOf']
  readonly #memberRacks: Set<string | null>
  /** One move costs more than all partitions being read across racks, at 1 each. */
  readonly #moveCost: number

  constructor({ racksOf }: AssignorInput, { members, topics }: Roster, owners: ReadonlyMap<string, Seat>) {
    this.placement = new Map(topics.map((topic) => [topic, Array.from({ length: topic.partitionCount }, () => NOBODY)]))
    this.#members = members
    this.#owners = owners
    this.#racksOf = members.some((member) => member.rack) ? racksOf : undefined
    this.#memberRacks = new Set(members.map((member) => member.rack))
    this.#moveCost = topics.reduce((sum, topic) => sum + topic.partitionCount, 1)
  }

  place(tier: Tier): void {
    const plan = new NetworkPlan()
    const drains = new Drains(plan, tier)
    const cargo: Cargo = new Map()
    for (const pool of tier.pools) this.#route(pool, plan, drains, cargo)
    const network = new FlowNetwork(plan)
    drains.fillEvenly(network)

    const flowsFrom = groupBy(network.flows(), (flow) => flow.from)
    const arrived: Cargo = new Map(tier.seats.map((seat) => [drains.nodeOf(seat), []]))
    for (const [node, items] of cargo) {
      deal(items, flowsFrom.get(node) ?? [], (item, to) => (cargo.get(to) ?? arrived.get(to)!).push(item))
    }
    for (const seat of tier.seats) {
      for (const { topic, partition } of arrived.get(drains.nodeOf(seat))!) this.placement.get(topic)![partition] = seat
    }
  }

  /**
   * Interchangeable partitions form a lot. A lot's partitions stay with their owner, or reach the pool's members through
   * the hub of a rack they have a replica in, or through the hub of all racks. Nodes enter `cargo` upstream first.
   */
  #route(pool: Pool, plan: NetworkPlan, drains: Drains, cargo: Cargo): void {
    const items = this.#itemsOf(pool, drains)
    const anyRack = plan.addNode()
    const racksInUse = new Set<string | null>(items.flatMap((item) => item.racks))
    const rackHubs = new Map(Array.from(racksInUse, (rack) => [rack, plan.addNode()]))
    for (const hub of rackHubs.values()) plan.addEdge(anyRack, hub)
    for (const seat of pool.takers) {
      plan.addEdge(rackHubs.get(this.#members[seat]!.rack) ?? anyRack, drains.nodeOf(seat))
    }

    const lots = groupBy(items, ({ owner, racks }) => (racks.length > 0 ? JSON.stringify([owner, racks]) : owner))
    for (const lot of lots.values()) {
      const node = plan.addNode()
      const { owner, racks } = lot[0]!
      cargo.set(node, lot)
      plan.addEdge(SOURCE, node, lot.length)
      if (owner !== NOBODY) {
        const isLocal = racks.some((rack) => rack === this.#members[owner]!.rack)
        plan.addEdge(node, drains.nodeOf(owner), UNLIMITED, isLocal ? 0 : 1)
      }
      const leavingCost = owner === NOBODY ? 0 : this.#moveCost
      for (const rack of racks) plan.addEdge(node, rackHubs.get(rack)!, UNLIMITED, leavingCost)
      plan.addEdge(node, anyRack, UNLIMITED, leavingCost + 1)
    }
    for (const hub of [anyRack, ...rackHubs.values()]) cargo.set(hub, [])
  }

  #itemsOf(pool: Pool, drains: Drains): Item[] {
    const items: Item[] = []
    for (const topic of pool.topics) {
      for (let partition = 0; partition < topic.partitionCount; partition++) {
        const id = { topic: topic.name, partition }
        const owner = this.#owners.get(partitionKey(id)) ?? NOBODY
        const racks = this.#racksOf?.(id).filter((rack) => this.#memberRacks.has(rack)) ?? []
        // An owner in another tier loses the partition in every balanced assignment.
        items.push({ topic, partition, owner: drains.nodeOf(owner) < 0 ? NOBODY : owner, racks: racks.toSorted() })
      }
    }
    return items
  }
}

/** Spaces each flow's partitions evenly over the sorted items, so that a member gets some of every topic. */
function deal(items: Item[], flows: readonly Flow[], send: (item: Item, to: number) => void): void {
  const turns: { at: number; to: number }[] = []
  for (const { to, amount } of flows) {
    for (let i = 0; i < amount; i++) turns.push({ at: (i + 0.5) / amount, to })
  }
  turns.sort((a, b) => a.at - b.at)
  items.sort((a, b) => (a.topic === b.topic ? a.partition - b.partition : a.topic.name < b.topic.name ? -1 : 1))
  items.forEach((item, index) => send(item, turns[index]!.to))
}

import { groupBy, partitionKey } from '../../partitions.ts'
import { type Claim, DISPUTED, settleClaims } from './claims.ts'
import { FlowNetwork, NetworkPlan, SOURCE } from './flow-network.ts'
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

/** A node that partitions pass through. Once the flow is known, it deals them out along its exits. */
interface Junction {
  node: number
  items: Item[]
  exits: { edge: number; to: Junction | Seat }[]
}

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
    const junctions = tier.pools.flatMap((pool) => this.#route(pool, plan, drains))
    const network = new FlowNetwork(plan)
    drains.fillEvenly(network)
    for (const junction of junctions) this.#deal(junction, network)
  }

  /**
   * Interchangeable partitions form a lot. A lot's partitions stay with their owner, or reach the pool's members through
   * the hub of a rack they have a replica in, or through the hub of all racks. Returns the junctions, upstream first.
   */
  #route(pool: Pool, plan: NetworkPlan, drains: Drains): Junction[] {
    const junction = (items: Item[] = []): Junction => ({ node: plan.addNode(), items, exits: [] })
    const connect = (from: Junction, to: Junction | Seat, cost = 0): void => {
      const node = typeof to === 'number' ? drains.nodeOf(to) : to.node
      from.exits.push({ edge: plan.addEdge(from.node, node, undefined, cost), to })
    }

    const items = this.#itemsOf(pool, drains)
    const anyRack = junction()
    const rackHubs = new Map<string | null, Junction>()
    for (const rack of new Set(items.flatMap((item) => item.racks))) {
      const hub = junction()
      rackHubs.set(rack, hub)
      connect(anyRack, hub)
    }
    for (const seat of pool.takers) connect(rackHubs.get(this.#members[seat]!.rack) ?? anyRack, seat)

    const alike = groupBy(items, ({ owner, racks }) => (racks.length > 0 ? JSON.stringify([owner, racks]) : owner))
    const lots = Array.from(alike.values(), (lotItems) => {
      const lot = junction(lotItems)
      const { owner, racks } = lotItems[0]!
      const leavingCost = owner === NOBODY ? 0 : this.#moveCost
      plan.addEdge(SOURCE, lot.node, lotItems.length)
      if (owner !== NOBODY) connect(lot, owner, racks.some((rack) => rack === this.#members[owner]!.rack) ? 0 : 1)
      for (const rack of racks) connect(lot, rackHubs.get(rack)!, leavingCost)
      connect(lot, anyRack, leavingCost + 1)
      return lot
    })
    return [...lots, anyRack, ...rackHubs.values()]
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

  /** Spaces each exit's partitions evenly over the junction's, so that a member gets some of every topic. */
  #deal({ items, exits }: Junction, network: FlowNetwork): void {
    const turns: { at: number; to: Junction | Seat }[] = []
    for (const { edge, to } of exits) {
      const count = network.flowOn(edge)
      for (let i = 0; i < count; i++) turns.push({ at: (i + 0.5) / count, to })
    }
    turns.sort((a, b) => a.at - b.at)
    items.sort((a, b) => (a.topic === b.topic ? a.partition - b.partition : a.topic.name < b.topic.name ? -1 : 1))
    items.forEach((item, index) => {
      const { to } = turns[index]!
      if (typeof to === 'number') this.placement.get(item.topic)![item.partition] = to
      else to.items.push(item)
    })
  }
}

import { FlowNetwork, NetworkPlan, SINK, SOURCE } from './flow-network.ts'
import type { Seat, SubscribedTopic } from './roster.ts'

/** Topics whose partitions can go to the same members. */
export interface Pool {
  topics: SubscribedTopic[]
  partitionCount: number
  takers: Seat[]
}

/** Pools, and the members that share them. */
export interface Tier {
  pools: Pool[]
  seats: Seat[]
}

/** The members' end of a tier's network. Each member drains its share into the sink. */
export class Drains {
  readonly #nodes: Int32Array
  readonly #edges: number[]
  readonly #partitionCount: number
  readonly #smallShare: number

  constructor(plan: NetworkPlan, { pools, seats }: Tier) {
    this.#partitionCount = pools.reduce((sum, pool) => sum + pool.partitionCount, 0)
    this.#smallShare = Math.floor(this.#partitionCount / seats.length)
    this.#nodes = new Int32Array(seats.at(-1)! + 1).fill(-1)
    for (const seat of seats) this.#nodes[seat] = plan.addNode()
    this.#edges = seats.map((seat) => plan.addEdge(this.nodeOf(seat), SINK, this.#smallShare))
  }

  /** -1 for a member of another tier. */
  nodeOf(seat: Seat): number {
    return this.#nodes[seat] ?? -1
  }

  /** Places every partition, in shares that differ by one at most. False if the subscriptions rule that out. */
  fillEvenly(network: FlowNetwork): boolean {
    if (!network.fill(this.#smallShare * this.#edges.length)) return false
    for (const edge of this.#edges) network.widen(edge)
    return network.fill(this.#partitionCount)
  }
}

/**
 * Splits a group into tiers that can each be shared evenly. An assignment has the best balance that the subscriptions
 * allow (the least sum of squared shares) exactly when it is even within every tier.
 *
 * When even shares fail, the members before the bottleneck are overloaded by topics that nobody else reads. Any
 * partition from outside would make that worse, so the two sides are separate problems.
 */
export function splitIntoTiers(group: Tier): Tier[] {
  const tiers: Tier[] = []
  const pending = [group]
  for (let tier = pending.pop(); tier; tier = pending.pop()) {
    if (tier.pools.length === 0) continue
    const plan = new NetworkPlan()
    const drains = new Drains(plan, tier)
    const poolNodes = tier.pools.map((pool) => {
      const node = plan.addNode()
      plan.addEdge(SOURCE, node, pool.partitionCount)
      for (const seat of pool.takers) plan.addEdge(node, drains.nodeOf(seat))
      return node
    })
    const network = new FlowNetwork(plan)
    if (drains.fillEvenly(network)) {
      tiers.push(tier)
      continue
    }
    for (const side of [true, false]) {
      const isOnSide = (seat: Seat): boolean => network.isBeforeBottleneck(drains.nodeOf(seat)) === side
      pending.push({
        seats: tier.seats.filter(isOnSide),
        pools: tier.pools
          .filter((_, index) => network.isBeforeBottleneck(poolNodes[index]!) === side)
          .map((pool) => ({ ...pool, takers: pool.takers.filter(isOnSide) })),
      })
    }
  }
  return tiers
}

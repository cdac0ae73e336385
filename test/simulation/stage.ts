import type { TestCluster } from '../../src/testing/index.ts'
import type { Violation } from '../chaos/checker.ts'
import type { Event, Happening } from '../chaos/history.ts'
import type { Random } from '../chaos/random.ts'
import type { Scenario } from './scenario.ts'
import type { World } from './world.ts'

/** What every part of one simulation shares. */
export class Stage {
  readonly world: World
  readonly cluster: TestCluster
  readonly random: Random
  readonly scenario: Scenario
  readonly events: Event[] = []
  readonly violations: Violation[] = []
  /** Records that always fail, and those that fail until the faults end. */
  readonly bad = new Set<number>()
  readonly stuck = new Set<number>()
  outageUntil = 0
  /** The codes that each client was given and may stop for. */
  readonly refusals = new Set<string>()

  constructor(world: World, cluster: TestCluster, random: Random, scenario: Scenario) {
    this.world = world
    this.cluster = cluster
    this.random = random
    this.scenario = scenario
  }

  tell(happening: Happening, member = 'cluster'): void {
    this.events.push({ at: this.world.now, member, ...happening })
  }

  fails(id: number): boolean {
    return this.world.now < this.outageUntil || this.bad.has(id) || this.stuck.has(id)
  }
}

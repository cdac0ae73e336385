import type { TestCluster } from '../../src/testing/index.ts'
import { Application } from '../chaos/application.ts'
import type { Violation } from '../chaos/checker.ts'
import type { Event, Happening } from '../chaos/history.ts'
import type { Random } from '../chaos/random.ts'
import { Network } from './network.ts'
import { drawPlan, type Scenario } from './scenario.ts'
import { Host, type World } from './world.ts'

/** What every part of one simulation shares. */
export interface Stage {
  world: World
  cluster: TestCluster
  random: Random
  scenario: Scenario
  events: Event[]
  violations: Violation[]
}

/** A real `Consumer` in a simulated process. */
export class Member {
  readonly name: string
  readonly host = new Host()
  readonly network: Network
  ended = false
  #application: Application | undefined
  readonly #stage: Stage

  constructor(stage: Stage, name: string, instanceId: string | undefined) {
    const { world, cluster, random, scenario } = stage
    this.#stage = stage
    this.name = name
    this.network = new Network(world, this.host, cluster, random, scenario.maxLatencyMs)
    const { socketFactory } = this.network
    const plan = drawPlan(random, scenario, { brokers: cluster.brokers, clientId: name, instanceId, socketFactory })
    const sleep = (ms: number) => world.sleep(ms, this.host)
    world.post(this.host, () => {
      this.#application = new Application(plan, { random, sleep, tell: this.tell, unreachable: () => !scenario.calm })
      void this.#application.run().then(() => world.post(this.host, () => this.#exit(), 1))
    })
  }

  get ownsAny(): boolean {
    return Boolean(this.#application?.consumer.assignment().length)
  }

  get health(): string {
    return `${this.name}: ${this.#application?.consumer.health().reason}`
  }

  readonly tell = (happening: Happening): void => {
    this.#stage.events.push({ at: this.#stage.world.now, member: this.name, ...happening })
  }

  /** Acts from inside its process, as a signal handler would. */
  act(action: (application: Application) => unknown, afterMs = 0): void {
    this.#stage.world.post(this.host, () => action(this.#application as Application), afterMs)
  }

  kill(): void {
    this.tell({ type: 'killed' })
    this.network.hangUp()
    this.host.state = 'dead'
    this.ended = true
  }

  #exit(): void {
    // A thawed process is still working through what fell due.
    if (this.host.state === 'frozen') return this.act(() => this.#exit(), 1)
    const left = Array.from(this.host.timers.values(), (callback) => `the timer ${String(callback)}`)
    if (this.network.open > 0) left.push(`${this.network.open} sockets`)
    if (left.length > 0) this.#stage.violations.push({ rule: 'leak', message: `${this.name} left ${left.join(', ')}` })
    this.kill()
  }
}

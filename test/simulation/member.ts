import { type Service, type Surroundings, startService } from '../chaos/applications/index.ts'
import type { Happening } from '../chaos/history.ts'
import { Network } from './network.ts'
import { drawPlan } from './scenario.ts'
import type { Stage } from './stage.ts'
import { Host } from './world.ts'

const SAMPLE_MS = 1000
/** What a client may stop with when it cannot get through at the start. */
const UNREACHABLE = ['BROKERS_UNREACHABLE', 'CONNECTION_FAILED', 'REQUEST_TIMED_OUT']

/** Real clients in a simulated process. */
export class Member {
  readonly name: string
  readonly host = new Host()
  readonly network: Network
  readonly foreign: boolean
  ended = false
  #service: Service | undefined
  #connected = false
  readonly #stage: Stage

  constructor(stage: Stage, name: string, instanceId: string | undefined, foreign: boolean) {
    const { world, cluster, random, scenario } = stage
    this.#stage = stage
    this.name = name
    this.foreign = foreign
    this.network = new Network(stage, this.host)
    const { socketFactory } = this.network
    const plan = drawPlan(
      random,
      scenario,
      { brokers: cluster.brokers, clientId: name, instanceId, socketFactory },
      foreign,
    )
    const around: Surroundings = {
      random,
      tell: this.tell,
      sleep: (ms) => world.sleep(ms, this.host),
      listen: (channel, listener) => world.listen(this.host, channel, listener),
      fails: (id) => stage.fails(id),
      explains: ({ code = '', kafkaCode }) => {
        const unreachable = code === UNREACHABLE[0] || (plan.client === 'kafkajs' && UNREACHABLE.includes(code))
        return (unreachable && !scenario.calm && !this.#connected) || stage.refusals.has(`${name} ${kafkaCode}`)
      },
    }
    world.post(this.host, () => {
      this.#service = startService(plan, around)
      void this.#service.ended.then(() => world.post(this.host, () => this.#exit(), 1))
      this.#sample()
    })
  }

  get ownsAny(): boolean {
    return Boolean(this.#service?.application.assignment().length)
  }

  readonly tell = (happening: Happening): void => {
    this.#connected ||= happening.type === 'connected'
    this.#stage.tell(happening, this.name)
  }

  /** Acts from inside its process, as a signal handler would. */
  act(action: (service: Service) => unknown, afterMs = 0): void {
    this.#stage.world.post(this.host, () => action(this.#service as Service), afterMs)
  }

  kill(): void {
    this.tell({ type: 'killed' })
    this.network.hangUp()
    this.host.state = 'dead'
    this.ended = true
  }

  #sample(): void {
    this.#service?.application.sample()
    this.act(() => this.#sample(), SAMPLE_MS)
  }

  #exit(): void {
    // A thawed process is still working through what fell due.
    if (this.host.state === 'frozen') return this.act(() => this.#exit(), 1)
    const left = Array.from(this.host.timers, ({ callback }) => `the timer ${String(callback)}`)
    if (this.network.open > 0) left.push(`${this.network.open} sockets`)
    if (left.length > 0) this.#stage.violations.push({ rule: 'leak', message: `${this.name} left ${left.join(', ')}` })
    this.kill()
  }
}

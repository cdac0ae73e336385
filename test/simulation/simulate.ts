// One history: real consumers on the in-process cluster, under virtual time, then healed, drained and judged.
import { decodeBatches } from '../../src/protocol/records/index.ts'
import { startCluster, type TestCluster } from '../../src/testing/index.ts'
import { nameOf } from '../chaos/application.ts'
import { check, type Verdict } from '../chaos/checker.ts'
import { describeEvent, type History } from '../chaos/history.ts'
import { Random } from '../chaos/random.ts'
import { Faults } from './faults.ts'
import { Member, type Stage } from './member.ts'
import { DEAD_LETTERS, drawScenario, GROUP, type Scenario } from './scenario.ts'
import { World } from './world.ts'
import { Writer } from './writer.ts'

/** With no commit, record or exit in this long, a healed group has stalled. Timeouts of 30 s may have to pass in turn. */
const STALL_MS = 100_000

export interface Outcome extends Verdict {
  scenario: Scenario
  history: History
}

class Simulation {
  readonly #stage: Stage
  readonly #faults: Faults
  readonly #writer: Writer
  readonly #seats: Member[] = []
  #started = 0
  #setBack = false

  constructor(stage: Stage) {
    this.#stage = stage
    this.#faults = new Faults(stage)
    this.#writer = new Writer(stage)
  }

  async run(): Promise<Outcome> {
    const { world, cluster, random, scenario, events, violations } = this.#stage
    for (const [topic, partitions] of Object.entries(scenario.topics)) cluster.createTopic(topic, { partitions })
    this.#recordCommits()
    this.#recordDeadLetters()
    this.#recordEvictions()
    for (let backlog = random.int(0, 4); backlog > 0; backlog--) this.#writer.step()
    for (let step = 0; step < scenario.steps; step++) {
      this.#fillSeats(0.4)
      if (random.chance(0.7)) this.#writer.step()
      await world.sleep(random.int(0, random.pick([10, 200, 1500])))
      if (random.chance(0.6)) await this.#injectFault()
    }
    this.#writer.finish()
    await this.#drain()
    for (const member of this.#live()) member.act(({ consumer }) => consumer.stop())
    await this.#expect('every member to close', () => this.#live().length === 0)
    const { written, aborted } = this.#writer
    const history = { from: scenario.group.from, written, aborted, events, ends: this.#ends() }
    await cluster.close()
    for (const reason of world.rejections)
      violations.push({ rule: 'rejection', message: String((reason as Error).stack) })
    if (scenario.calm) this.#expectCalm()
    const verdict = check(history)
    return { scenario, history, counts: verdict.counts, violations: [...verdict.violations, ...violations] }
  }

  /** From the broker's own state, whatever the consumer believes it has committed. */
  #recordCommits(): void {
    const { cluster, world, events } = this.#stage
    const known = new Map<string, bigint>()
    cluster.intercept('OffsetCommit', async (call) => {
      await call.next()
      for (const { offset, ...tp } of cluster.committed(GROUP)) {
        const partition = nameOf(tp)
        if (known.get(partition) === offset) continue
        this.#setBack ||= offset < (known.get(partition) ?? 0n)
        known.set(partition, offset)
        events.push({ at: world.now, member: call.clientId, type: 'stored', partition, offset: Number(offset) })
      }
    })
  }

  /** A member that is cut off may close without ever learning that the group has thrown it out. */
  #recordEvictions(): void {
    const { cluster } = this.#stage
    // Every new owner asks for the offsets first.
    cluster.intercept('OffsetFetch', () => {
      const present = cluster.describeGroup(GROUP).members.map(({ clientId }) => clientId)
      for (const member of this.#live()) {
        if (member.ownsAny && !present.includes(member.name)) member.tell({ type: 'excuse', excuse: 'expired' })
      }
    })
  }

  #recordDeadLetters(): void {
    const { cluster, world, events } = this.#stage
    cluster.createTopic(DEAD_LETTERS)
    cluster.intercept('Produce', async (call) => {
      if ((await call.next()).responses[0]?.partitionResponses[0]?.errorCode !== 0) return
      const batches = decodeBatches(call.request.topicData[0]!.partitionData[0]!.records!)
      for (const { value } of batches.flatMap(({ records }) => records)) {
        const { partition, offset } = this.#writer.written.find(({ id }) => id === Number.parseInt(String(value), 10))!
        events.push({ at: world.now, member: call.clientId, type: 'skipped', partition, offset })
      }
    })
  }

  #live(): Member[] {
    return this.#seats.filter((member) => !member.ended)
  }

  #fillSeats(chance: number): void {
    const { random, scenario } = this.#stage
    for (let seat = 0; seat < scenario.seats; seat++) {
      if (this.#seats[seat]?.ended === false || !random.chance(chance)) continue
      const instanceId = scenario.staticMembers ? `seat-${seat}` : undefined
      this.#seats[seat] = new Member(this.#stage, `member-${this.#started++}`, instanceId)
    }
  }

  async #injectFault(): Promise<void> {
    const { random, scenario } = this.#stage
    if (this.#live().length === 0) return
    const member = random.pick(this.#live())
    const kind = scenario.calm || random.chance(0.4) ? 'orderly' : 'failures'
    const [name, inject] = random.pick(Object.entries(this.#faults[kind](member)))
    member.tell({ type: 'note', text: `FAULT ${name}` })
    await inject()
  }

  async #drain(): Promise<void> {
    const { world, cluster } = this.#stage
    await this.#expect('the lag to reach 0', () => {
      this.#fillSeats(1)
      // No consumer can know that a commit landed late and set the offset back. Only its next one mends that.
      if (this.#setBack) this.#writer.writeToEveryPartition()
      this.#setBack = false
      for (const member of this.#live()) member.act((application) => (application.behaves = true))
      const commits = new Map(cluster.committed(GROUP).map((commit) => [nameOf(commit), Number(commit.offset)]))
      const atEnd = Object.entries(this.#ends()).every(([partition, end]) => (commits.get(partition) ?? 0) === end)
      return atEnd && world.now > this.#faults.healedAt
    })
  }

  async #expect(what: string, holds: () => boolean): Promise<void> {
    const { world, events, violations } = this.#stage
    const progress = () => events.filter(({ type }) => type === 'done' || type === 'stored').length
    for (let round = 0, before = -1; round < 10 && before < progress(); round++) {
      before = progress()
      if (await world.until(holds, STALL_MS)) return
    }
    const states = this.#live().map(({ health }) => health)
    violations.push({ rule: 'stall', message: `waited in vain for ${what}. ${states.join('; ')}` })
  }

  /** Without failures there is no excuse, so a consumer cannot explain its repeats by faults of its own making. */
  #expectCalm(): void {
    const { events, violations } = this.#stage
    for (const event of events) {
      if (event.type !== 'lost' && (event.type !== 'excuse' || ['last poll', 'paused'].includes(event.excuse))) continue
      violations.push({ rule: 'owner', message: `nothing failed, and yet: ${describeEvent(event)}` })
    }
  }

  #ends(): Record<string, number> {
    const { cluster, scenario } = this.#stage
    return Object.fromEntries(
      Object.keys(scenario.topics).flatMap((topic) => {
        const { partitions } = cluster.describeTopic(topic)
        return partitions.map(({ partition, endOffset }) => [nameOf({ topic, partition }), Number(endOffset)])
      }),
    )
  }
}

/** `tamper` gets the cluster before anything runs, to plant a bug or to watch. Simulations cannot overlap. */
export function simulate(seed: number, tamper?: (cluster: TestCluster, stage: Stage) => void): Promise<Outcome> {
  const random = new Random(seed)
  const scenario = drawScenario(random)
  const world = new World(new Random(~seed))
  return world.run(async () => {
    const cluster = await startCluster(scenario.cluster)
    const stage = { world, cluster, random, scenario, events: [], violations: [] }
    tamper?.(cluster, stage)
    return new Simulation(stage).run()
  })
}

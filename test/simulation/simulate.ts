// One history: real clients on the in-process cluster, under virtual time, then healed, drained and judged.
import { startCluster, type TestCluster } from '../../src/testing/index.ts'
import { check, type Judged } from '../chaos/checker.ts'
import { describeEvent, type History, nameOf } from '../chaos/history.ts'
import { Random } from '../chaos/random.ts'
import { Faults } from './faults.ts'
import { disguiseForeignMembers } from './foreign.ts'
import { Member } from './member.ts'
import { Recorder } from './recorder.ts'
import {
  COMMIT_RETENTION_MS,
  DEAD_LETTERS,
  drawScenario,
  GROUP,
  OUTPUTS,
  type Scenario,
  SENT,
  type Theme,
} from './scenario.ts'
import { Stage } from './stage.ts'
import { Themes } from './themes.ts'
import { World } from './world.ts'
import { Writer } from './writer.ts'

/** With no commit, record or exit in this long, a healed group has stalled. Timeouts of 30 s may have to pass in turn. */
const STALL_MS = 100_000

export interface Outcome extends Judged {
  scenario: Scenario
  history: History
}

class Simulation {
  readonly #stage: Stage
  readonly #faults: Faults
  readonly #themes: Themes
  readonly #writer: Writer
  readonly #recorder: Recorder
  readonly #seats: Member[] = []
  #started = 0
  /** The chance that a new member is another client's. */
  #foreignChance = 0

  constructor(stage: Stage) {
    const live = () => this.#live()
    this.#stage = stage
    this.#faults = new Faults(stage)
    if (stage.scenario.theme === 'foreign') disguiseForeignMembers(stage)
    this.#writer = new Writer(stage)
    this.#themes = new Themes(stage, this.#writer, this.#faults, live)
    this.#recorder = new Recorder(stage, this.#writer, live)
  }

  async run(): Promise<Outcome> {
    const { world, cluster, scenario, violations } = this.#stage
    await this.#prepare()
    await (scenario.theme === 'job' ? this.#runJobs() : this.#runSteps())
    await this.#drain()
    for (const member of this.#live()) member.act(({ application }) => application.stop())
    await this.#expect('every member to close', () => this.#live().length === 0)
    const written = () => [OUTPUTS, DEAD_LETTERS].flatMap((topic) => cluster.describeTopic(topic).partitions)
    await this.#expect("killed members' transactions to time out", () =>
      written().every((log) => log.lastStableOffset === log.endOffset),
    )
    if (scenario.share && !scenario.calm) this.#recorder.noteSpentRecords()
    const history = this.#history()
    await cluster.close()
    for (const reason of world.rejections)
      violations.push({ rule: 'rejection', message: String((reason as Error).stack) })
    if (scenario.calm) this.#expectCalm()
    const verdict = check(history)
    return { scenario, history, counts: verdict.counts, violations: [...verdict.violations, ...violations] }
  }

  async #prepare(): Promise<void> {
    const { world, cluster, random, scenario } = this.#stage
    const topics = { ...scenario.topics, [DEAD_LETTERS]: 1, [OUTPUTS]: 2, [SENT]: 2 }
    for (const [topic, partitions] of Object.entries(topics)) cluster.createTopic(topic, { partitions })
    if (scenario.share) {
      cluster.configureGroup(GROUP, {
        'share.auto.offset.reset': 'earliest',
        'share.isolation.level': 'read_committed',
        'share.record.lock.duration.ms': random.pick([15_000, 30_000]),
        'share.renew.acknowledge.enable': scenario.calm || random.chance(0.7),
        'share.heartbeat.interval.ms': 1000,
        'share.session.timeout.ms': scenario.group.sessionTimeoutMs,
      })
    }
    if (scenario.theme === 'wide') {
      for (let partition = 0; partition < scenario.topics.orders!; partition++)
        this.#writer.writeCompressible('orders', partition, 20)
    }
    const busy = ['foreign', 'job', 'slow link'].includes(scenario.theme)
    if (busy) this.#writer.write('orders', 60)
    for (let backlog = random.int(0, 4); backlog > 0; backlog--) this.#writer.step()
    this.#writer.othersQuiet = scenario.theme === 'job' || (scenario.theme === 'foreign' && random.chance(0.7))
    await world.sleep(1)
  }

  async #runSteps(): Promise<void> {
    const { world, random, scenario } = this.#stage
    for (let step = 0; step < scenario.steps; step++) {
      // A rolling deploy from the other client.
      if (scenario.theme === 'foreign') this.#foreignChance = step < scenario.steps / 3 ? 1 : 0.2
      this.#fillSeats(0.4)
      if (random.chance(0.7)) this.#writer.step()
      await world.sleep(random.int(0, random.pick([10, 200, 1500])))
      if (random.chance(0.6)) await this.#injectFault()
      // The rules on time need a while with no change.
      if (scenario.calm && random.chance(0.02)) await world.sleep(12_000)
    }
  }

  /** A job runs to the end, again and again, for longer than the broker keeps a commit that nobody renews. */
  async #runJobs(): Promise<void> {
    const { world, random } = this.#stage
    while (world.now < COMMIT_RETENTION_MS * 2) {
      this.#fillSeats(1)
      await this.#expect('the job to end', () => this.#live().length === 0)
      if (random.chance(0.3)) this.#writer.write('orders', 5)
      await world.sleep(random.int(1000, COMMIT_RETENTION_MS / 3))
    }
  }

  #live(): Member[] {
    return this.#seats.filter((member) => !member.ended)
  }

  #fillSeats(chance: number): void {
    const { random, scenario } = this.#stage
    for (let seat = 0; seat < scenario.seats; seat++) {
      if (this.#seats[seat]?.ended === false || !random.chance(chance)) continue
      const instanceId = scenario.staticMembers ? `seat-${seat}` : undefined
      const foreign = random.chance(this.#foreignChance)
      this.#seats[seat] = new Member(
        this.#stage,
        `${foreign ? 'foreign' : 'member'}-${this.#started++}`,
        instanceId,
        foreign,
      )
    }
  }

  async #injectFault(): Promise<void> {
    const { random, scenario } = this.#stage
    if (this.#live().length === 0) return
    const member = random.pick(this.#live())
    const own = Object.entries(random.chance(0.35) ? this.#themes.choices(member) : {})
    const kind = scenario.calm || random.chance(0.4) ? 'orderly' : 'failures'
    const [name, inject] = random.pick(own.length > 0 ? own : Object.entries(this.#faults[kind](member)))
    member.tell({ type: 'note', text: `FAULT ${name}` })
    await inject()
  }

  async #drain(): Promise<void> {
    const stage = this.#stage
    const { world, scenario } = stage
    this.#foreignChance = 0
    this.#writer.endTransactions()
    for (const member of this.#live()) if (member.foreign) member.act(({ application }) => application.stop())
    // A commit can only reach the end of these logs if there is a record there.
    const moved = ['retention', 'truncation', 'recreation', 'lost commits', 'seeks', 'adapter'].includes(scenario.theme)
    this.#recorder.setBack ||= scenario.manualCommits || moved
    // A service that commits by hand does not try again, and has nothing to commit for records that are passed over.
    const rewrites = scenario.manualCommits ? [world.now + 20_000, world.now + 60_000] : []
    await this.#expect('the lag to reach 0', () => {
      if (world.now > (rewrites[0] ?? Infinity)) this.#recorder.setBack = rewrites.shift() !== undefined
      this.#fillSeats(1)
      for (const member of this.#live()) member.act(({ work }) => (work.behaves = true))
      // No consumer can know that a commit landed late and set the offset back. Only its next one mends that.
      if (this.#recorder.setBack) this.#writer.writeToEveryPartition()
      this.#recorder.setBack = false
      return world.now > Math.max(this.#faults.healedAt, stage.outageUntil) && this.#caughtUp()
    })
  }

  #caughtUp(): boolean {
    const { cluster, events, scenario } = this.#stage
    if (scenario.share) {
      const starts = new Map(cluster.describeSharePartitions(GROUP).map((each) => [nameOf(each), each.startOffset]))
      return this.#writer.written.every(({ partition, offset }) => offset < (starts.get(partition) ?? 0))
    }
    const commits = new Map(cluster.committed(GROUP).map((commit) => [nameOf(commit), commit]))
    return Object.entries(this.#ends()).every(([partition, end]) => {
      const { offset = 0n, leaderEpoch = -1 } = commits.get(partition) ?? {}
      if (Number(offset) !== end) return false
      if (scenario.theme !== 'truncation' || leaderEpoch < 0) return true
      // A commit from before a truncation can be at the new end by chance.
      return !events.some(
        (cut) =>
          cut.type === 'truncated' && cut.partition === partition && cut.leaderEpoch > leaderEpoch && cut.end < end,
      )
    })
  }

  async #expect(what: string, holds: () => boolean): Promise<void> {
    const { world, events, violations } = this.#stage
    const progress = () => events.filter(({ type }) => ['done', 'stored', 'skipped'].includes(type)).length
    for (let round = 0, before = -1; round < 10 && before < progress(); round++) {
      before = progress()
      if (await world.until(holds, STALL_MS)) return
    }
    const states = this.#live().map(({ name }) => {
      const sample = events.findLast((event) => event.type === 'sample' && event.member === name)
      return `${name}: ${sample?.type === 'sample' && sample.reason}`
    })
    violations.push({ rule: 'stall', message: `waited in vain for ${what}. ${states.join('; ')}` })
  }

  /** Without failures there is no excuse, so a consumer cannot explain its repeats by faults of its own making. */
  #expectCalm(): void {
    const { events, violations } = this.#stage
    for (const event of events) {
      if (event.type !== 'lost' && (event.type !== 'excuse' || ['last poll', 'overtaken'].includes(event.excuse)))
        continue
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

  #history(): History {
    const { cluster, scenario, events } = this.#stage
    const { theme, calm, share, group, staticMembers } = scenario
    const { written, aborted, batchBytes } = this.#writer
    return {
      ...{ from: group.from, pattern: group.topics instanceof RegExp, share, calm },
      ...{ absenceMs: staticMembers ? group.sessionTimeoutMs : 0, brokers: cluster.nodes.length, batchBytes },
      ...{ written, aborted, events, ends: this.#ends() },
      outputs: theme === 'writes' ? this.#recorder.read(OUTPUTS) : undefined,
      letters: this.#recorder.read(DEAD_LETTERS).map(({ id }) => id),
      sent: this.#recorder.read(SENT),
    }
  }
}

export interface Options {
  /** In place of the one that the seed draws. */
  theme?: Theme
  /** Gets the cluster before anything runs, to plant a bug or to watch. */
  tamper?: (cluster: TestCluster, stage: Stage) => void
}

/** Simulations cannot overlap. */
export function simulate(seed: number, { theme, tamper }: Options = {}): Promise<Outcome> {
  const random = new Random(seed)
  const scenario = drawScenario(random, theme)
  const world = new World(new Random(~seed))
  return world.run(async () => {
    const stage = new Stage(world, await startCluster(scenario.cluster), random, scenario)
    tamper?.(stage.cluster, stage)
    return new Simulation(stage).run()
  })
}

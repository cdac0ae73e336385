// What happens only under one theme.
import { nameOf } from '../chaos/history.ts'
import type { Choices, Faults } from './faults.ts'
import type { Member } from './member.ts'
import { GROUP } from './scenario.ts'
import type { Stage } from './stage.ts'
import { EPOCH } from './world.ts'
import type { Writer } from './writer.ts'

/** Long enough for the rule on starving to have a say. */
const STUCK_MS = 14_000

export class Themes {
  readonly #stage: Stage
  readonly #writer: Writer
  readonly #faults: Faults
  readonly #live: () => Member[]
  /** Each of these takes long, so a history has few. */
  #longLeft = 2

  constructor(stage: Stage, writer: Writer, faults: Faults, live: () => Member[]) {
    this.#stage = stage
    this.#writer = writer
    this.#faults = faults
    this.#live = live
  }

  choices(member: Member): Choices {
    const grow = () => this.#grow()
    const long = (choices: Choices) => (this.#longLeft-- > 0 ? choices : {})
    switch (this.#stage.scenario.theme) {
      case 'growth':
        return { grow, 'grow during a restart': () => this.#whileAllAreStopped(grow) }
      case 'adapter':
        return { grow, seek: () => this.#seek(member) }
      case 'seeks':
        return { seek: () => this.#seek(member), 'put back': () => this.#putBack(member) }
      case 'retention':
        return { trim: () => this.#trim(), 'trim during a restart': () => this.#whileAllAreStopped(() => this.#trim()) }
      case 'truncation':
        return {
          truncate: () => this.#truncate(),
          'truncate during a restart': () => this.#whileAllAreStopped(() => this.#truncate()),
        }
      case 'recreation':
        return long({ recreate: () => this.#recreate() })
      case 'lost commits':
        return long({ 'delete group': () => this.#deleteGroup() })
      case 'stuck':
        return long({ 'stuck records': () => this.#stick() })
      case 'outage':
        return long({ outage: () => this.#outage(), 'bad records': () => this.#writeBad() })
      case 'job':
      case 'wide':
        return {}
      default:
        return this.#stage.random.chance(0.3) ? { grow } : {}
    }
  }

  #anyPartition() {
    const { cluster, random, scenario } = this.#stage
    const topic = random.pick(Object.keys(scenario.topics))
    const described = random.pick(cluster.describeTopic(topic).partitions)
    return { topic, ...described, name: nameOf({ topic, ...described }) }
  }

  #names(topic: string): string[] {
    return this.#stage.cluster.describeTopic(topic).partitions.map(({ partition }) => nameOf({ topic, partition }))
  }

  async #whileAllAreStopped(change: () => void): Promise<void> {
    const { world } = this.#stage
    for (const member of this.#live()) member.act(({ application }) => application.stop())
    await world.until(() => this.#live().length === 0, 10_000)
    this.#writer.step()
    change()
    await world.sleep(10)
  }

  #grow(): void {
    const { cluster, random, scenario } = this.#stage
    const topics = Object.keys(scenario.topics)
    const creates = scenario.group.topics instanceof RegExp && random.chance(0.7)
    const topic = creates ? `orders.${topics.length}` : random.pick(topics)
    const before = creates ? 0 : this.#names(topic).length
    scenario.topics[topic] ??= 2
    if (creates) cluster.createTopic(topic, { partitions: 2 })
    else cluster.addPartitions(topic, before + 1)
    this.#stage.tell({ type: 'partitions added', partitions: this.#names(topic).slice(before) })
    if (random.chance(0.7)) this.#writer.write(topic, 3, before)
  }

  #seek(member: Member): void {
    const { cluster, random } = this.#stage
    member.act(({ application, work }) => {
      const tp = random.pick(application.assignment())
      if (!tp || work.behaves) return
      const { lastStableOffset, endOffset } = cluster.describeTopic(tp.topic).partitions[tp.partition]!
      const end = Number(lastStableOffset)
      const log = this.#writer.written.filter(({ partition, offset }) => partition === nameOf(tp) && offset < end)
      const how = random.pick(['offset', 'offset', 'offset', 'earliest', 'time', 'past the end'])
      if (how === 'earliest') return application.seek?.(tp, how, 0)
      if (how === 'time' && log.length > 0) {
        const { at = 0 } = random.pick(log)
        const earlier = log.filter((record) => (record.at ?? 0) < at).map(({ offset }) => offset + 1)
        return application.seek?.(tp, new Date(EPOCH + at), Math.max(0, ...earlier))
      }
      if (how === 'past the end' && lastStableOffset === endOffset) {
        if (application.seek?.(tp, endOffset + 1n, end) && random.chance(0.5)) application.stop()
        return
      }
      const offset = random.int(Math.max(0, end - 30), end)
      return application.seek?.(tp, BigInt(offset), offset)
    })
  }

  #putBack(member: Member): void {
    const { world } = this.#stage
    member.act(({ work }) => (work.putsBackUntil = world.now + 500))
    this.#writer.step()
  }

  #trim(): void {
    const { cluster, random } = this.#stage
    const { topic, partition, name, startOffset, lastStableOffset } = this.#anyPartition()
    const before = random.pick([Number(lastStableOffset), random.int(Number(startOffset), Number(lastStableOffset))])
    cluster.deleteRecords(topic, partition, before)
    this.#stage.tell({ type: 'trimmed', partition: name, before })
  }

  #truncate(): void {
    const { cluster, random } = this.#stage
    const { topic, partition, name, endOffset, leaderEpoch } = this.#anyPartition()
    const end = random.int(Math.max(0, Number(endOffset) - 20), Number(endOffset))
    cluster.truncate(topic, partition, end)
    this.#writer.cut(name)
    this.#stage.tell({ type: 'truncated', partition: name, end, leaderEpoch: leaderEpoch + 1 })
    // The new leader's log may be past the old end before anybody looks.
    if (random.chance(0.6)) this.#writer.write(topic, random.int(1, 30), partition)
  }

  async #recreate(): Promise<void> {
    const { cluster, random, scenario, world } = this.#stage
    const topic = random.pick(Object.keys(scenario.topics))
    const partitions = this.#names(topic)
    this.#writer.endTransactions()
    this.#writer.write(topic, 10)
    cluster.deleteTopic(topic)
    delete scenario.topics[topic]
    for (const name of partitions) this.#writer.cut(name)
    this.#stage.tell({ type: 'partitions deleted', partitions })
    await world.sleep(random.pick([0, 500, 20_000]))
    scenario.topics[topic] = random.pick([partitions.length, partitions.length, random.int(1, 5)])
    cluster.createTopic(topic, { partitions: scenario.topics[topic] })
    this.#writer.write(topic, random.pick([5, 80]))
  }

  #deleteGroup(): void {
    for (const member of this.#live()) member.tell({ type: 'excuse', excuse: 'expired' })
    this.#stage.cluster.deleteGroup(GROUP)
    this.#stage.tell({ type: 'commits lost' })
  }

  /** Some partitions begin with a record that keeps failing, before more good ones than the budget holds. */
  async #stick(): Promise<void> {
    const { random, world, stuck } = this.#stage
    const ids = Array.from(
      { length: random.int(1, 2) },
      (_, partition) => this.#writer.write('orders', 60, partition)[0]!.id,
    )
    for (const id of ids) stuck.add(id)
    await world.sleep(1000)
    this.#writer.write('orders', 5, 2)
    await world.sleep(STUCK_MS)
    this.#faults.healAfter(20_000, () => ids.forEach((id) => stuck.delete(id)))
  }

  async #outage(): Promise<void> {
    const stage = this.#stage
    const { random, world } = stage
    const ms = random.pick([300, 2000, 10_000, 35_000])
    if (world.now < stage.outageUntil) return
    stage.outageUntil = world.now + ms
    stage.tell({ type: 'outage', ms })
    this.#writer.write('orders', 60)
    // Members may come and go during the rest of it.
    await world.sleep(random.pick([0, ms]))
  }

  #writeBad(): void {
    const { random, bad } = this.#stage
    const scattered = random.chance(0.5)
    const records = this.#writer.write('orders', scattered ? 60 : random.int(2, 8), 0)
    for (const record of records.filter((_, index) => !scattered || index % 15 === 0)) {
      record.bad = true
      bad.add(record.id)
    }
  }
}
